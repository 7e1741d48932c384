#define ROUNDS 12

export void stretch(uniform int begin, uniform int end, uniform int n, void *uniform buffers[]) {
    const uniform uint64 *uniform keys = (const uniform uint64 *uniform)buffers[0];
    uniform uint64 *uniform hashes = (uniform uint64 *uniform)buffers[1];
    foreach (i = begin ... end) {
        uint64 hash = keys[i];
        for (uniform int round = 0; round < ROUNDS; round++) {
            hash += 0x9e3779b97f4a7c15ull;
            hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9ull;
            hash = (hash ^ (hash >> 27)) * 0x94d049bb133111ebull;
            hash ^= hash >> 31;
        }
        hashes[i] = hash;
    }
}
