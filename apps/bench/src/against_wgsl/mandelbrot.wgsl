struct Arguments { corner: vec2<f32>, size: vec2<u32>, pitch: f32, limit: u32 }
var<immediate> arguments: Arguments;
@group(0) @binding(0) var<storage, read_write> counts: array<u32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if any(id.xy >= arguments.size) {
        return;
    }
    let c = arguments.corner + vec2<f32>(id.xy) * arguments.pitch;
    var z = vec2(0.0);
    var count = 0u;
    while count < arguments.limit && dot(z, z) <= 4.0 {
        z = vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        count++;
    }
    counts[id.y * arguments.size.x + id.x] = count;
}
