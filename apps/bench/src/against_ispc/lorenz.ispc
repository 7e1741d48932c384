#define STEPS 400
#define DT 0.002d

struct Point {
    double x, y, z;
};

static inline Point slope(Point p) {
    Point k = {10.0d * (p.y - p.x), p.x * (28.0d - p.z) - p.y, p.x * p.y - 8.0d / 3.0d * p.z};
    return k;
}

static inline Point along(Point p, Point k, uniform double amount) {
    Point moved = {p.x + k.x * amount, p.y + k.y * amount, p.z + k.z * amount};
    return moved;
}

export void integrate(uniform int begin, uniform int end, uniform int n, void *uniform buffers[]) {
    const uniform Point *uniform starts = (const uniform Point *uniform)buffers[0];
    uniform Point *uniform ends = (uniform Point *uniform)buffers[1];
    foreach (i = begin ... end) {
        Point p = starts[i];
        for (uniform int step = 0; step < STEPS; step++) {
            Point k1 = slope(p);
            Point k2 = slope(along(p, k1, DT / 2));
            Point k3 = slope(along(p, k2, DT / 2));
            Point k4 = slope(along(p, k3, DT));
            p = along(p, along(along(along(k1, k2, 2.0d), k3, 2.0d), k4, 1.0d), DT / 6);
        }
        ends[i] = p;
    }
}
