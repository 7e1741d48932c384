// The PTX instructions that Umbel writes as inline assembly.

#include <cmath>
#include <limits>

#include "abi.h"

namespace {

template <class Integer, class Float> Integer truncate(Float x) {
    using Limits = std::numeric_limits<Integer>;
    // PTX gives 0 for NaN only when both types are narrower than 64 bits.
    if (x != x) return sizeof(Integer) < 8 && sizeof(Float) < 8 ? 0 : Integer(1ull << (8 * sizeof(Integer) - 1));
    return x <= Float(Limits::min()) ? Limits::min() : x >= Float(Limits::max()) ? Limits::max() : Integer(x);
}

double widen(unsigned short half) { return __builtin_bit_cast(_Float16, half); }
unsigned short narrow(double x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

}

void ptx_cvt_rzi_s32_f32(int& r, float x) { r = truncate<int>(x); }
void ptx_cvt_rzi_u32_f32(unsigned& r, float x) { r = truncate<unsigned>(x); }
void ptx_cvt_rzi_s64_f32(long long& r, float x) { r = truncate<long long>(x); }
void ptx_cvt_rzi_u64_f32(unsigned long long& r, float x) { r = truncate<unsigned long long>(x); }
void ptx_cvt_rzi_s32_f64(int& r, double x) { r = truncate<int>(x); }
void ptx_cvt_rzi_u32_f64(unsigned& r, double x) { r = truncate<unsigned>(x); }
void ptx_cvt_rzi_s64_f64(long long& r, double x) { r = truncate<long long>(x); }
void ptx_cvt_rzi_u64_f64(unsigned long long& r, double x) { r = truncate<unsigned long long>(x); }
void ptx_cvt_f32_f16(float& r, unsigned short x) { r = widen(x); }
void ptx_cvt_rn_f16_f32(unsigned short& r, float x) { r = narrow(x); }
void ptx_cvt_rn_f16_f64(unsigned short& r, double x) { r = narrow(x); }

void ptx_fma_rn_f16(unsigned short& r, unsigned short a, unsigned short b, unsigned short c) {
    r = narrow(std::fma(widen(a), widen(b), widen(c)));
}
