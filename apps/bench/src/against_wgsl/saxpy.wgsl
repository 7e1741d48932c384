struct Arguments { a: f32, n: u32 }
var<immediate> arguments: Arguments;
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage> y: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

// There are too many groups for one axis, so they lie in rows of 1024.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.y * (1024u * 256u) + id.x;
    if i < arguments.n {
        out[i] = arguments.a * x[i] + y[i];
    }
}
