//! The Rust side of `tests/test_saved.py`. In the folder that it is given, it runs the kernel and the callable that
//! Python saved, prints what they give and what a wrong signature does, and saves one of each for Python.

use std::path::PathBuf;

use umbel::{
    SavedCallable, SavedKernel,
    lang::signature::{Uniform, Write},
    prelude::*,
};

#[derive(Clone, Copy, Debug, Value)]
#[repr(C)]
struct Body {
    position: Vec3,
    is_fixed: bool,
    mass: f64,
}

#[kernel]
fn shift(bodies: &mut [Body], by: Float3) {
    let i = dispatch_id().x;
    if !bodies[i].is_fixed {
        bodies[i].position += by;
    }
}

#[callable]
fn energy(body: Expr<Body>, stiffness: Float) -> Float {
    stiffness * body.position.dot(body.position) + body.mass as f32
}

fn main() -> umbel::Result<()> {
    let (folder, device) = (PathBuf::from(std::env::args_os().nth(1).unwrap_or_default()), Device::new("reference")?);
    SavedKernel::new(shift)?.save(folder.join("rust-kernel.umbel"))?;
    SavedCallable::new("energy", |(body, k): (Expr<Body>, Float)| energy(body, k))?
        .save(folder.join("rust-callable.umbel"))?;

    let bodies = [false, true].map(|is_fixed| Body { position: Vec3::X, is_fixed, mass: 0.5 });
    let bodies = device.buffer_from(&bodies)?;
    let saved = SavedKernel::open(folder.join("python-kernel.umbel"))?;
    device.load::<(Write<Slice<Body>>, Uniform<Vec3>)>(&saved)?.dispatch(2, &bodies, Vec3::ONE)?;
    println!("{:?}", bodies.to_vec()?.iter().map(|body| body.position.to_array()).collect::<Vec<_>>());
    println!("{:?}", device.load::<(Write<Slice<Body>>, Uniform<f32>)>(&saved).err());

    let saved = SavedCallable::open(folder.join("python-callable.umbel"))?;
    let (loaded, out) = (saved.load::<(Expr<Body>, Float), Float>()?, device.buffer::<f32>(2)?);
    let measure = kernel_fn!(|bodies: &[Body], out: &mut [f32]| {
        let body = bodies[0];
        out[0] = loaded.call((body, 2.0));
        out[1] = gradient(|stiffness: Float| loaded.call((body, stiffness)), 2.0);
    });
    device.compile(measure)?.dispatch(1, &bodies, &out)?;
    println!("{:?}", out.to_vec()?);
    println!("{:?}", saved.load::<(Expr<Body>, Float), Float2>().err());
    Ok(())
}
