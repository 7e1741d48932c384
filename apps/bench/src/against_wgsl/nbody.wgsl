var<immediate> n: u32;
@group(0) @binding(0) var<storage> position: array<array<f32, 3>>;
@group(0) @binding(1) var<storage> mass: array<f32>;
@group(0) @binding(2) var<storage, read_write> accel: array<array<f32, 3>>;

fn at(i: u32) -> vec3<f32> {
    return vec3(position[i][0], position[i][1], position[i][2]);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= n {
        return;
    }
    let here = at(id.x);
    var sum = vec3(0.0);
    for (var j = 0u; j < n; j++) {
        let d = at(j) - here;
        let inverse = inverseSqrt(dot(d, d) + 0.001);
        sum += d * (mass[j] * inverse * inverse * inverse);
    }
    accel[id.x] = array(sum.x, sum.y, sum.z);
}
