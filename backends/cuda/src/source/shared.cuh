struct alignas(16) Chunk { u64 halves[2]; };
extern __shared__ Chunk shared_memory[];

// Every thread of the block calls this, even those past the dispatch's edge.
INLINE void zero_shared_memory(u32 chunks) {
    const u32 thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    for (u32 i = thread; i < chunks; i += blockDim.x * blockDim.y * blockDim.z) shared_memory[i] = {};
    __syncthreads();
}
