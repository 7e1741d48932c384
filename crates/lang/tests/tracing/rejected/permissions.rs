use umbel_lang::prelude::*;

#[kernel]
fn read_only(input: &[f32], x: Float) {
    input[0] = x;
    x = x * x;
}

fn main() {
    let _ = kernel_fn!(unchecked, || {});
}
