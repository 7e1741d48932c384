var<immediate> size: vec2<u32>;
@group(0) @binding(0) var<storage> u: array<f32>;
@group(0) @binding(1) var<storage, read_write> next: array<f32>;

@compute @workgroup_size(32, 8)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if any(id.xy >= size) {
        return;
    }
    let before = max(id.xy, vec2(1u)) - 1u;
    let after = min(id.xy + 1u, size - 1u);
    let row = id.y * size.x;
    let around = u[row + before.x] + u[row + after.x] + u[before.y * size.x + id.x] + u[after.y * size.x + id.x];
    let here = u[row + id.x];
    next[row + id.x] = here + 0.2 * (around - 4.0 * here);
}
