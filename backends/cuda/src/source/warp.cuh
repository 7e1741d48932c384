// In these, `mask` has the lanes that make the call together, and perhaps some that have ended.

INLINE u32 lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

template <class T> INLINE T shuffle(u32 mask, T value, u32 from) { return (T)__shfl_sync(mask, (u32)value, from % 32); }
template <> __device__ __forceinline__ i64 shuffle(u32 mask, i64 value, u32 from) { return __shfl_sync(mask, value, from % 32); }
template <> __device__ __forceinline__ u64 shuffle(u32 mask, u64 value, u32 from) { return __shfl_sync(mask, value, from % 32); }
template <> __device__ __forceinline__ f32 shuffle(u32 mask, f32 value, u32 from) { return __shfl_sync(mask, value, from % 32); }
template <> __device__ __forceinline__ f64 shuffle(u32 mask, f64 value, u32 from) { return __shfl_sync(mask, value, from % 32); }

template <class T> INLINE T warp_first(u32 mask, T value) {
    return shuffle(mask, value, __ffs(__ballot_sync(mask, true)) - 1);
}

// The nearest of `lanes` below this one, or this one if it is the lowest.
INLINE u32 lane_below(u32 lanes) {
    const u32 lower = lanes & ((1u << lane()) - 1);
    return lower ? 31 - __clz(lower) : lane();
}

// Combines this lane's value with those of the lower `lanes`, which may have gaps. Each round doubles the run.
template <class T, class F> INLINE T scan(u32 lanes, T value, F combine) {
    u32 from = lane_below(lanes);
    for (u32 round = 0; round < 5; ++round) {
        const T other = shuffle(lanes, value, from);
        const u32 beyond = shuffle(lanes, from, from);
        if (from != lane()) value = combine(other, value);
        from = beyond == from ? lane() : beyond;
    }
    return value;
}

template <class T, class F> INLINE T warp_prefix(u32 mask, T value, T identity, F combine) {
    const u32 lanes = __ballot_sync(mask, true), from = lane_below(lanes);
    const T before = shuffle(lanes, scan(lanes, value, combine), from);
    return from == lane() ? identity : before;
}

template <class T, class F> INLINE T warp_reduce(u32 mask, T value, F combine) {
    const u32 lanes = __ballot_sync(mask, true);
    if (lanes != ~0u) return shuffle(lanes, scan(lanes, value, combine), 31 - __clz(lanes));
    for (u32 step = 16; step > 0; step /= 2) value = combine(value, shuffle(~0u, value, lane() ^ step));
    return value;
}
