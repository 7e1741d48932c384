#define Q 19
#define RELAXATION 1.2f

struct Cell {
    float populations[Q];
};

static const uniform int DIRECTIONS[Q][3] = {
    {0, 0, 0},  {1, 0, 0},   {-1, 0, 0}, {0, 1, 0},  {0, -1, 0},  {0, 0, 1},  {0, 0, -1},
    {1, 1, 0},  {-1, -1, 0}, {1, -1, 0}, {-1, 1, 0}, {1, 0, 1},   {-1, 0, -1},
    {1, 0, -1}, {-1, 0, 1},  {0, 1, 1},  {0, -1, -1}, {0, 1, -1}, {0, -1, 1},
};

// A varying `%` would divide one lane at a time.
#define WRAP(at) ((at) < 0 ? (at) + n : (at) >= n ? (at) - n : (at))

export void stream_and_collide(uniform int begin, uniform int end, uniform int n, void *uniform buffers[]) {
    const uniform Cell *uniform from = (const uniform Cell *uniform)buffers[0];
    uniform Cell *uniform to = (uniform Cell *uniform)buffers[1];
    for (uniform int row = begin; row < end; row++) {
        uniform int x = row / n, y = row % n;
        foreach (z = 0 ... n) {
            float f[Q], density = 0, ux = 0, uy = 0, uz = 0;
#pragma unroll
            for (uniform int q = 0; q < Q; q++) {
                uniform int source = (WRAP(x - DIRECTIONS[q][0]) * n + WRAP(y - DIRECTIONS[q][1])) * n;
                f[q] = from[source + WRAP(z - DIRECTIONS[q][2])].populations[q];
                density += f[q];
                ux += f[q] * DIRECTIONS[q][0], uy += f[q] * DIRECTIONS[q][1], uz += f[q] * DIRECTIONS[q][2];
            }
            float inverse = 1 / density;
            ux *= inverse, uy *= inverse, uz *= inverse;
            float rest = 1 - 1.5f * (ux * ux + uy * uy + uz * uz);
#pragma unroll
            for (uniform int q = 0; q < Q; q++) {
                uniform float weight = q == 0 ? 1.0f / 3 : q < 7 ? 1.0f / 18 : 1.0f / 36;
                float along = ux * DIRECTIONS[q][0] + uy * DIRECTIONS[q][1] + uz * DIRECTIONS[q][2];
                float equilibrium = weight * density * (rest + 3 * along + 4.5f * along * along);
                to[row * n + z].populations[q] = f[q] + RELAXATION * (equilibrium - f[q]);
            }
        }
    }
}
