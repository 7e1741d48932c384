#define TWIST 3.0f

static inline float mix(float a, float b, float part) {
    return a + (b - a) * part;
}

export void swirl(uniform int begin, uniform int end, uniform int n, void *uniform buffers[]) {
    const uniform int *uniform input = (const uniform int *uniform)buffers[0];
    uniform int *uniform output = (uniform int *uniform)buffers[1];
    uniform float pitch = 1.0f / n;
    for (uniform int y = begin; y < end; y++)
        foreach (x = 0 ... n) {
            float px = (x + 0.5f) * pitch - 0.5f, py = (y + 0.5f) * pitch - 0.5f, sine, cosine;
            sincos(TWIST * sqrt(px * px + py * py), &sine, &cosine);
            float u = (cosine * px - sine * py + 0.5f) * n - 0.5f, v = (sine * px + cosine * py + 0.5f) * n - 0.5f;
            float low_u = floor(u), low_v = floor(v);
            int left = clamp((int)low_u, 0, n - 1), right = clamp((int)low_u + 1, 0, n - 1);
            int top = clamp((int)low_v, 0, n - 1) * n, bottom = clamp((int)low_v + 1, 0, n - 1) * n;
            int a = input[top + left], b = input[top + right], c = input[bottom + left], d = input[bottom + right];
            int pixel = 0;
#pragma unroll
            for (uniform int shift = 0; shift < 32; shift += 8) {
                float above = mix(a >> shift & 255, b >> shift & 255, u - low_u);
                float below = mix(c >> shift & 255, d >> shift & 255, u - low_u);
                pixel |= (int)(mix(above, below, v - low_v) + 0.5f) << shift;
            }
            output[y * n + x] = pixel;
        }
}
