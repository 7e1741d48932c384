use umbel_lang::prelude::*;

#[kernel]
fn mixed(out: &mut [f32]) {
    let i = dispatch_id().x;
    out[0] = out[1] * i;
    out[2] = i;
    out[3] = out[4] + 1;
    out[out[5]] = 0.0;
    out[i as usize] = 0.0;
}

#[kernel]
fn conditions(out: &mut [f32], v: Float3) {
    if dispatch_id().x {}
    if v < v {}
    out[0] = if v.x > 0.0 { v.x } else { v };
    let _ = if v.x > 0.0 { "yes" } else { "no" };
}

#[kernel]
fn rank(grid: &mut Array2<f32>) {
    grid[dispatch_id()] = 0.0;
}

fn main() {}
