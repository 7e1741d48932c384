struct Arguments { k: u32, n: u32 }
var<immediate> arguments: Arguments;
@group(0) @binding(0) var<storage> state: array<u32>;
@group(0) @binding(1) var<storage, read_write> next: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arguments.n {
        next[id.x] = state[(id.x + 1u) % arguments.n] * 1664525u + arguments.k;
    }
}
