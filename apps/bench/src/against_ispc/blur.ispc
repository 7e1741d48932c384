#define RADIUS 4

static const uniform float WEIGHTS[9] = {0.02f, 0.06f, 0.12f, 0.19f, 0.22f, 0.19f, 0.12f, 0.06f, 0.02f};

struct Sum {
    float r, g, b, a;
};

static inline void add(Sum &sum, int pixel, uniform float weight) {
    sum.r += weight * (pixel & 255), sum.g += weight * (pixel >> 8 & 255);
    sum.b += weight * (pixel >> 16 & 255), sum.a += weight * (pixel >> 24 & 255);
}

static inline int level(float value) {
    return (int)clamp(value + 0.5f, 0.0f, 255.0f);
}

#define BLUR(pixel)                                                                                    \
    {                                                                                                  \
        Sum sum = {0, 0, 0, 0};                                                                        \
        for (uniform int tap = -RADIUS; tap <= RADIUS; tap++)                                          \
            add(sum, pixel, WEIGHTS[tap + RADIUS]);                                                    \
        output[y * n + x] = level(sum.r) | level(sum.g) << 8 | level(sum.b) << 16 | level(sum.a) << 24; \
    }

// The edge columns are peeled off, so that the rest is not gathered.
export void across(uniform int begin, uniform int end, uniform int n, void *uniform buffers[]) {
    const uniform int *uniform input = (const uniform int *uniform)buffers[0];
    uniform int *uniform output = (uniform int *uniform)buffers[1];
    for (uniform int y = begin; y < end; y++) {
        foreach (x = 0 ... RADIUS) BLUR(input[y * n + max(x + tap, 0)])
        foreach (x = RADIUS ... n - RADIUS) BLUR(input[y * n + x + tap])
        foreach (x = n - RADIUS ... n) BLUR(input[y * n + min(x + tap, n - 1)])
    }
}

export void down(uniform int begin, uniform int end, uniform int n, void *uniform buffers[]) {
    const uniform int *uniform input = (const uniform int *uniform)buffers[0];
    uniform int *uniform output = (uniform int *uniform)buffers[1];
    for (uniform int y = begin; y < end; y++)
        foreach (x = 0 ... n) BLUR(input[clamp(y + tap, 0, n - 1) * n + x])
}
