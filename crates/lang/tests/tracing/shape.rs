//! The IR that tracing makes.

use umbel_ir::{Inst, InstKind, Kernel, Op, verify};
use umbel_lang::{Routine, Traced, prelude::*};

fn ir<S>(kernel: impl FnOnce() -> Traced<S>) -> Kernel {
    let kernel = kernel().into_recording().unwrap().kernel;
    verify(&kernel).unwrap();
    kernel
}

fn insts(kernel: &Kernel) -> Vec<&Inst> {
    let mut all = Vec::new();
    kernel
        .functions
        .iter()
        .chain([&kernel.main])
        .for_each(|function| function.body.for_each_inst(&mut |inst| all.push(inst)));
    all
}

fn count(kernel: &Kernel, is: impl Fn(&InstKind) -> bool) -> usize {
    insts(kernel).into_iter().filter(|inst| is(&inst.kind)).count()
}

#[callable]
fn grow(x: &mut Float, by: Float) {
    if *x > 0.0 {
        *x *= by;
    }
}

#[callable]
fn load(from: &[f32], at: UInt) -> Float {
    from[at]
}

#[test]
fn a_callable_is_one_function_for_each_body_and_resource() {
    let kernel = ir(kernel_fn!(|a: &mut [f32], b: &[f32]| {
        let (mut x, mut v) = (load(a, 0) + load(a, dispatch_id().x), Float3::splat(load(b, 1)));
        for k in unroll(0..50) {
            grow(&mut x, k as f32);
            grow(&mut v.y, x);
            grow(&mut a[k], v.y);
        }
    }));
    let names: Vec<_> = kernel.functions.iter().map(|function| &function.name).collect();
    assert_eq!(names, ["load", "load", "grow"]);
    assert_eq!(count(&kernel, |kind| matches!(kind, InstKind::Call(..))), 153);
}

#[test]
fn types_decide_the_stage() {
    let loops = |kernel: &Kernel| count(kernel, |kind| matches!(kind, InstKind::For { .. }));
    let stores = |kernel: &Kernel| count(kernel, |kind| matches!(kind, InstKind::Store(..)));
    let device = ir(kernel_fn!(|out: &mut [u32]| {
        for k in 0..1_000_000 {
            out[k] = 1;
        }
        for k in (0..=out.len()).step_by(2).rev() {
            out[k] = 2;
        }
    }));
    assert_eq!((loops(&device), stores(&device)), (2, 2));
    let host = ir(kernel_fn!(|out: &mut [u32]| {
        for k in 0..4usize {
            if k != 2 {
                out[k] = 1;
            }
        }
    }));
    assert_eq!((insts(&host).len(), stores(&host)), (3, 3));
}

#[test]
fn a_long_array_takes_few_instructions() {
    let kernel = ir(kernel_fn!(|out: &mut [u32], weights: [u32; 1024]| {
        let (mut zeros, i) = (local::<u32>(1 << 20), out[0]);
        let mut ones = [1; 4096];
        zeros[i] = weights[i];
        ones[i] += zeros[i + 1];
        out[0] = ones[i + 2];
    }));
    assert!(insts(&kernel).len() < 30, "{kernel}");
}

#[test]
fn every_instruction_has_the_users_line() {
    let first = line!();
    let kernel = ir(kernel_fn!(|out: &mut [Vec3], m: Float4x4| {
        let mut v = out[dispatch_id().x].normalize().refract(Vec3::Y, 1.5).smoothstep(0.0, 1.0);
        while v.length() > 1.0 && v != Vec3::ONE {
            v.xy() = m.inverse().transform_point3(v).yx().powi(3);
        }
        let total: Float = v.to_array().into_iter().sum();
        out[0] = v.clamp(0.0, total) * v.x.sinh();
    }));
    let last = line!();
    let position = |inst: &Inst| &kernel.positions[inst.site.index()];
    for inst in insts(&kernel) {
        assert!(position(inst).file == file!() && (first..last).contains(&position(inst).line), "{}", position(inst));
    }
    let sinh = insts(&kernel).into_iter().find(|inst| matches!(inst.kind, InstKind::Op(Op::Sinh, _))).unwrap();
    assert_eq!((position(sinh).line, position(sinh).column), (last - 2, 44));
}

#[test]
fn options() {
    #[kernel(block_size = (4, 2), fast_math, unchecked)]
    unsafe fn chosen() {}

    #[kernel]
    fn waits() {
        barrier();
    }

    // SAFETY: the kernel has no index.
    let options = ir(|| unsafe { chosen() }).options;
    assert_eq!((options.block_size, options.fast_math, options.unchecked), (Some([4, 2, 1]), true, true));
    assert_eq!(ir(waits).options.block_size, Some([64, 1, 1]));
    assert_eq!(ir(kernel_fn!(|| {})).options, Default::default());
}

#[test]
fn an_endless_loop_is_traced_once() {
    let kernel = ir(kernel_fn!(|out: &mut [u32]| {
        if out[0] == 1 {
            loop {
                out[1] += 1;
            }
        }
    }));
    assert_eq!(count(&kernel, |kind| matches!(kind, InstKind::Loop { .. })), 1);
}

#[test]
fn a_routine_stands_alone() {
    #[callable]
    fn look_up(k: UInt, mut x: Float) -> Float2 {
        grow(&mut x, [1.0, 2.0][k]);
        float2(x, 1.0)
    }
    let routine = Routine::trace("look_up", |(k, x): (UInt, Float)| look_up(k, x)).unwrap();
    assert_eq!((routine.function.body.params.len(), routine.function.results.len(), routine.tables.len()), (2, 2, 1));
    let host = ir(kernel_fn!(|| {}));
    verify(&Kernel { functions: vec![routine.function], tables: routine.tables, ..host }).unwrap();
}
