// The kernels of `kernels.rs` as a CUDA programmer would write them: one thread to an element, and no bounds checks.

extern "C" __global__ void saxpy(int n, float a, const float* __restrict__ x, const float* __restrict__ y, float* __restrict__ out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}

struct Vec3 { float x, y, z; };

extern "C" __global__ void nbody(int n, const Vec3* __restrict__ position, const float* __restrict__ mass, Vec3* __restrict__ accel) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const Vec3 here = position[i];
    Vec3 sum = {0, 0, 0};
    for (int j = 0; j < n; ++j) {
        const float x = position[j].x - here.x, y = position[j].y - here.y, z = position[j].z - here.z;
        const float inverse = rsqrtf(x * x + y * y + z * z + 0.001f);
        const float pull = mass[j] * inverse * inverse * inverse;
        sum.x += x * pull, sum.y += y * pull, sum.z += z * pull;
    }
    accel[i] = sum;
}

extern "C" __global__ void stencil(int height, int width, const float* __restrict__ u, float* __restrict__ next) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;
    const int left = max(column - 1, 0), right = min(column + 1, width - 1);
    const int up = max(row - 1, 0), down = min(row + 1, height - 1);
    const float here = u[row * width + column];
    const float around = u[row * width + left] + u[row * width + right] + u[up * width + column] + u[down * width + column];
    next[row * width + column] = here + 0.2f * (around - 4.0f * here);
}
