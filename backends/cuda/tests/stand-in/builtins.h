// CUDA's built-ins for the host. It goes before every kernel, so it includes no standard header: those would take
// most of the time to compile. One thread runs at a time, so atomics are plain code.

#include "abi.h"

#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define __syncthreads() stand_in_barrier()
#define __barrier_sync(number) stand_in_barrier()
#define __ballot_sync stand_in_ballot
#define __float_as_uint(x) __builtin_bit_cast(unsigned, float(x))
#define __uint_as_float(x) __builtin_bit_cast(float, unsigned(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, double(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))

#define MATHS1(name) extern "C" float name##f(float); extern "C" double name(double);
#define MATHS2(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
MATHS1(fabs) MATHS1(sqrt) MATHS1(floor) MATHS1(ceil) MATHS1(trunc) MATHS1(rint) MATHS1(round)
MATHS1(exp) MATHS1(exp2) MATHS1(log) MATHS1(log2) MATHS2(copysign) MATHS2(fmod)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);
inline float rsqrtf(float x) { return 1 / sqrt(x); }

// Unlike the C library's, these ignore a signalling NaN too.
template <class T> T min(T a, T b) { return a < b || b != b ? a : b; }
template <class T> T max(T a, T b) { return a > b || b != b ? a : b; }
#define fminf min<float>
#define fmaxf max<float>
#define fmin min<double>
#define fmax max<double>

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __popc(x) + __popc(x >> 32); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
    return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

template <class T> T __shfl_sync(unsigned mask, T value, unsigned from) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = stand_in_shuffle(mask, bits, from);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

#define ATOMIC(name, updated) template <class T> T name(T* place, T value) { const T old = *place; *place = updated; return old; }
ATOMIC(atomicAdd, old + value) ATOMIC(atomicAnd, old & value) ATOMIC(atomicOr, old | value) ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicMin, min(old, value)) ATOMIC(atomicMax, max(old, value)) ATOMIC(atomicExch, value)
// As on a GPU's global memory, this one flushes subnormals.
inline float stand_in_flush(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
inline float atomicAdd(float* place, float value) { return atomicExch(place, stand_in_flush(stand_in_flush(*place) + stand_in_flush(value))); }
template <class T> T atomicCAS(T* place, T expected, T value) { return atomicExch(place, *place == expected ? value : *place); }

template <class T> constexpr bool stand_in_is_pointer = false;
template <class T> constexpr bool stand_in_is_pointer<T*> = true;

template <auto kernel, class = decltype(kernel)> struct StandIn;
template <auto kernel, class... Parameter> struct StandIn<kernel, void (*)(Parameter...)> {
    template <int... index> static void call(void** parameters) { kernel(*(Parameter*)parameters[index]...); }
    static constexpr int count = sizeof...(Parameter);
    static constexpr StandInEntry entry = {call<__integer_pack(count)...>, count, {sizeof(Parameter)...}, {stand_in_is_pointer<Parameter>...}};
};
