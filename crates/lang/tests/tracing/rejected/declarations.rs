use umbel_lang::prelude::*;

#[kernel(unchecked)]
fn not_unsafe() {}

#[kernel(blocksize = 64)]
fn misspelt() {}

#[kernel]
fn returns() -> Float {
    1.0
}

#[callable]
fn syntax(mut v: Float2, k: UInt) -> Option<Float> {
    let mut later;
    v.xx() = v;
    match k {
        0 => None?,
        1 => None,
    };
    None?
}

#[derive(Clone, Copy, Value)]
struct Unordered {
    x: f32,
}

#[derive(Clone, Copy, Value)]
enum Kind {
    Glass,
}

fn main() {
    let _ = kernel_fn!(|out| {});
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Edge {
    ends: [usize; 2],
}
