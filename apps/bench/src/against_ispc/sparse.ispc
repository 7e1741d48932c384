export void multiply(uniform int begin, uniform int end, uniform int n, void *uniform buffers[]) {
    const uniform int *uniform starts = (const uniform int *uniform)buffers[0];
    const uniform int *uniform columns = (const uniform int *uniform)buffers[1];
    const uniform float *uniform values = (const uniform float *uniform)buffers[2];
    const uniform float *uniform x = (const uniform float *uniform)buffers[3];
    uniform float *uniform y = (uniform float *uniform)buffers[4];
    foreach (row = begin ... end) {
        float sum = 0;
        int last = starts[row + 1];
        for (int entry = starts[row]; entry < last; entry++)
            sum += values[entry] * x[columns[entry]];
        y[row] = sum;
    }
}
