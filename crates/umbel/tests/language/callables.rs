//! Callables: functions, methods, generics and trait objects.

use umbel::prelude::*;

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Random {
    state: u32,
}

pub struct Scale(f32);
pub struct Offset(Float);
pub struct Chain(Vec<Box<dyn traced::Material>>);

mod plain_types {
    pub(super) use super::{Random as RandomExpr, Scale};
    pub struct Offset(pub f32);
    pub struct Chain(pub Vec<Box<dyn super::plain::Material>>);
}

twice! {
    shared {
        fn bump(a: &mut Float, by: Float) {
            if *a > 1.0 { *a = 0.0; return; }
            *a += by;
        }

        fn bump_twice(a: &mut Float) {
            bump(a, 0.25);
            if *a > 0.0 { bump(a, *a); }
        }

        fn halve(mut x: Float, times: UInt) -> (Float, Bool) {
            for _ in 0..times { x *= 0.5; if x.abs() < 0.1 { return (0.0, false); } }
            (x, true)
        }

        fn apply(x: Float, times: usize, f: impl Fn(Float) -> Float) -> Float {
            let mut y = x;
            for _ in 0..times { y = f(y); }
            y
        }

        fn powers(x: Float) -> Vec<Float> {
            vec![x, if x > 0.0 { x * x } else { 0.0 }]
        }

        fn append(list: &mut Vec<Float>, x: Float) {
            list.push(x + 1.0);
        }

        impl RandomExpr {
            fn new(seed: UInt) -> Self {
                Self { state: seed * 7 + 1 }
            }

            fn next(&mut self, below: UInt) -> UInt {
                self.state = self.state * 13 + 7;
                if self.state > 1000 { self.state %= 997; }
                self.state % below
            }

            fn skipped(mut self, count: UInt) -> Self {
                for _ in 0..count { self.next(2); }
                self
            }
        }

        pub trait Material {
            fn shade(&self, x: Float) -> Float;

            fn shade_positive(&self, x: Float) -> Float {
                if x > 0.0 { self.shade(x) } else { x }
            }
        }

        impl Material for Scale {
            fn shade(&self, x: Float) -> Float { x * self.0 }
        }

        impl Material for Offset {
            fn shade(&self, x: Float) -> Float { if x > 2.0 { return 2.0; } x + self.0 }
        }

        impl Material for Chain {
            fn shade(&self, mut x: Float) -> Float {
                for material in &self.0 { x = material.shade_positive(x); if x > 3.0 { break; } }
                x
            }
        }
    }

    fn mutable_parameters(i, x) {
        let mut a = x;
        let before = a;
        bump(&mut a, 0.25);
        let mut list = [a, x];
        for _ in 0..i % 4 { bump_twice(&mut list[1]); }
        let first = &mut list[0];
        bump(first, 1.0);
        a + before * 8.0 + list[0] * 64.0 + list[1]
    }

    fn a_parameter_is_a_copy(i, x) {
        let mut a = x;
        let (b, left) = halve(a, i % 5);
        if left { a += halve(3.0, 1).0; }
        a + b
    }

    fn closures_reach_the_callers_variables(i, x) {
        let mut bias = x;
        if i > 20 { bias = 1.0; }
        apply(x, 3, |v| if v > bias { v - bias } else { v * 2.0 + i as f32 })
    }

    fn host_results(i, x) {
        let mut list = powers(x + i as f32);
        append(&mut list, x);
        list.iter().sum()
    }

    fn methods(i, x) {
        let (mut a, mut b) = (RandomExpr::new(i), RandomExpr { state: 5 });
        let mut sum = 0;
        for _ in 0..i % 6 { sum += a.next(10) + b.next(3); }
        let mut c = a.skipped(i % 3);
        (sum + c.next(100) + a.state) as f32 + x
    }

    fn trait_objects(i, x) {
        let inner = Chain(vec![Box::new(Scale(0.5)), Box::new(Offset(i as f32 / 16.0))]);
        Chain(vec![Box::new(Scale(1.5)), Box::new(inner), Box::new(Offset(x)), Box::new(Scale(2.0))]).shade(x)
    }
}

#[test]
fn generics() {
    #[callable]
    fn squared_max<T: Number>(a: Scalar<T>, b: Scalar<T>) -> Scalar<T> {
        let mut most = a;
        if b > most {
            most = b;
        }
        most * most + Scalar::<T>::constant(2.0)
    }

    #[callable]
    fn either<D: DeviceValue>(first: Bool, a: D, b: D) -> D {
        if first { a } else { b }
    }

    #[kernel]
    fn axpy<T: Number, const TIMES: u32>(a: Expr<T>, x: &[T], y: &mut [T]) {
        let i = dispatch_id().x;
        for _ in 0..TIMES {
            y[i] += a * squared_max(x[i], either(i == 0, (a, i), (y[i], i)).0);
        }
    }

    let device = crate::twice::device();
    let (x, y) = (device.buffer_from(&[1i16, 2]).unwrap(), device.buffer_from(&[0i16, 1]).unwrap());
    device.compile(axpy::<i16, 2>).unwrap().dispatch(2, 3, &x, &y).unwrap();
    assert_eq!(y.to_vec().unwrap(), [66, 19 + 3 * (19 * 19 + 2)]);
}
