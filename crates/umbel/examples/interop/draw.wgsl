// Draws each star as a small square that adds its light to the picture.

struct Corner {
    @builtin(position) position: vec4<f32>,
    @location(0) colour: vec3<f32>,
}

@vertex
fn corner(@builtin(vertex_index) index: u32, @location(0) centre: vec2<f32>) -> Corner {
    let offset = (vec2(f32(index & 1u), f32(index >> 1u)) - 0.5) * 0.006;
    let colour = mix(vec3(1.0, 0.6, 0.2), vec3(0.2, 0.4, 1.0), saturate(1.5 * length(centre)));
    return Corner(vec4(centre + offset, 0.0, 1.0), 0.06 * colour);
}

@fragment
fn light(corner: Corner) -> @location(0) vec4<f32> {
    return vec4(corner.colour, 0.0);
}
