// What a kernel that was compiled for the host shares with the stand-in driver.
#pragma once

struct Dim3 { unsigned x, y, z; };

// One `__global__` function.
struct StandInEntry {
    void (*call)(void** parameters);
    unsigned count, sizes[1024];
    bool is_pointer[1024];
};

extern "C" {

extern Dim3 threadIdx, blockIdx, blockDim, gridDim;
extern unsigned char stand_in_shared[];

// These wait for other threads.
void stand_in_barrier();
unsigned stand_in_ballot(unsigned mask, bool vote);
unsigned long long stand_in_shuffle(unsigned mask, unsigned long long value, unsigned from);

// Each is the PTX instruction of that name, with its operands in the same order.
void ptx_cvt_rzi_s32_f32(int&, float);
void ptx_cvt_rzi_u32_f32(unsigned&, float);
void ptx_cvt_rzi_s64_f32(long long&, float);
void ptx_cvt_rzi_u64_f32(unsigned long long&, float);
void ptx_cvt_rzi_s32_f64(int&, double);
void ptx_cvt_rzi_u32_f64(unsigned&, double);
void ptx_cvt_rzi_s64_f64(long long&, double);
void ptx_cvt_rzi_u64_f64(unsigned long long&, double);
void ptx_cvt_f32_f16(float&, unsigned short);
void ptx_cvt_rn_f16_f32(unsigned short&, float);
void ptx_cvt_rn_f16_f64(unsigned short&, double);
void ptx_fma_rn_f16(unsigned short&, unsigned short, unsigned short, unsigned short);

}
