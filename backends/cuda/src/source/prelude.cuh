typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE static __device__ __forceinline__

// NVRTC 13.0 drops a negation of an integer when it fuses the `min` and `max` after it. A subtraction from this is safe.
__constant__ u32 hidden_zero;

// Why the first thread of a stream was stopped. `code` is 0 until one is.
struct Fault { u32 code, site, thread[3]; u64 shader, values[2]; };

// A dispatch that is too large for one grid takes several launches, each from its own `first_block`.
struct Launch { u32 size[3], first_block[3]; Fault* fault; u64 shader; };

// Out of line, so that a check costs the code around it only a comparison and a branch.
static __device__ __noinline__ void record(Fault* fault, u64 shader, u32 code, u32 site, u32 x, u32 y, u32 z, u64 a, u64 b) {
    if (*(volatile u32*)&fault->code == 0 && atomicCAS(&fault->code, 0u, code) == 0) {
        fault->site = site, fault->shader = shader, fault->values[0] = a, fault->values[1] = b;
        fault->thread[0] = x, fault->thread[1] = y, fault->thread[2] = z;
    }
}
#define FAULT(code, site, a, b) return record(launch.fault, launch.shader, code, site, x, y, z, a, b)

// C++ leaves a cast of a float out of range undefined. These saturate, and give 0 for NaN.
INLINE i32 to_i32(f32 x) { i32 r; asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(r) : "f"(x)); return r; }
INLINE u32 to_u32(f32 x) { u32 r; asm("cvt.rzi.u32.f32 %0, %1;" : "=r"(r) : "f"(x)); return r; }
INLINE i64 to_i64(f32 x) { i64 r; asm("cvt.rzi.s64.f32 %0, %1;" : "=l"(r) : "f"(x)); return x == x ? r : 0; }
INLINE u64 to_u64(f32 x) { u64 r; asm("cvt.rzi.u64.f32 %0, %1;" : "=l"(r) : "f"(x)); return x == x ? r : 0; }
INLINE i32 to_i32(f64 x) { i32 r; asm("cvt.rzi.s32.f64 %0, %1;" : "=r"(r) : "d"(x)); return x == x ? r : 0; }
INLINE u32 to_u32(f64 x) { u32 r; asm("cvt.rzi.u32.f64 %0, %1;" : "=r"(r) : "d"(x)); return x == x ? r : 0; }
INLINE i64 to_i64(f64 x) { i64 r; asm("cvt.rzi.s64.f64 %0, %1;" : "=l"(r) : "d"(x)); return x == x ? r : 0; }
INLINE u64 to_u64(f64 x) { u64 r; asm("cvt.rzi.u64.f64 %0, %1;" : "=l"(r) : "d"(x)); return x == x ? r : 0; }

// An atomic that the hardware lacks.
template <class T, class F> INLINE T atomic_update(T* place, F update) {
    // The first read may be the only one, and is of another type than this thread's earlier stores to the place.
    asm volatile("" ::: "memory");
    for (T old = *(volatile T*)place;;) {
        const T updated = update(old), seen = updated == old ? old : atomicCAS(place, old, updated);
        if (seen == old) return old;
        old = seen;
    }
}

// The hardware's addition flushes subnormals. From 2^-100 up, an addend hides a subnormal and can never leave one.
INLINE f32 atomic_add(f32* place, f32 value) {
    if (!(fabsf(value) < 0x1p-100f)) return atomicAdd(place, value);
    return __uint_as_float(atomic_update((u32*)place, [=](u32 old) { return __float_as_uint(__uint_as_float(old) + value); }));
}
