//! Callables that belong to no kernel, so that they can be saved, and called from a kernel in any language.

use std::{fmt, marker::PhantomData, panic::Location, sync::Arc};

use umbel_ir::{
    Constant, FaultKind, Function, FunctionId, Inst, InstKind, Kernel, Layout, Param, ParamKind, Position, Root,
    Scalar, Site,
};

use crate::{
    DeviceValue, IntoDevice, Lift, Recording, TraceError,
    record::record,
    tracer::{Handle, with, without_site},
    values::{build, leaves},
};

/// A verified callable that takes and returns values.
///
/// It is kept as a kernel, so that it has the IR's text form and verifier. The callable is the kernel's last function.
/// The kernel has a value parameter for each of the callable's, and then one that stands for the result. Its entry
/// calls the callable once, with zeros, which holds that to the verifier's limits.
#[derive(Clone, Debug)]
pub struct Standalone(Arc<Kernel>);

/// The tuple of a callable's parameters.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of device values",
    note = "write a single parameter as `(Float,)`"
)]
pub trait Parameters: DeviceValue {
    #[doc(hidden)]
    fn layouts() -> Vec<Layout>;
}

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        impl<$($first: DeviceValue, $($rest: DeviceValue),*)?> Parameters for ($($first, $($rest),*)?) {
            fn layouts() -> Vec<Layout> {
                vec![$($first::variable_layout(), $($rest::variable_layout()),*)?]
            }
        }
        $(tuples!($($rest)*);)?
    };
}

tuples!(A B C D E F G H);

/// The same scalars with no padding of the user's. A callable's values are never in memory.
fn shape(layout: &Layout) -> Layout {
    match layout {
        Layout::Scalar(_) => layout.clone(),
        Layout::Array { element, len } => Layout::array(shape(element), *len),
        Layout::Struct { fields, .. } => Layout::structure(fields.iter().map(|field| shape(&field.layout))),
    }
}

/// Whether a verified layout starts with these scalars, which it takes. It stops at the first that differs.
fn takes(layout: &Layout, scalars: &mut dyn Iterator<Item = Scalar>) -> bool {
    match layout {
        Layout::Scalar(scalar) => scalars.next() == Some(*scalar),
        Layout::Array { element, len } => (0..*len).all(|_| takes(element, scalars)),
        Layout::Struct { fields, .. } => fields.iter().all(|field| takes(&field.layout, scalars)),
    }
}

fn call_with_zeros(entry: &mut Function, id: FunctionId, callable: &Function) -> Inst {
    let zeros = callable.body.params.iter().map(|param| Constant::from_bits(param.ty, 0).into()).collect();
    let results = callable.results.iter().map(|&ty| entry.new_var(ty)).collect();
    Inst { kind: InstKind::Call(id, zeros), results, site: Site::default() }
}

impl Standalone {
    /// Traces `body` into the kernel that [`new`](Self::new) takes. It is given the scalars of all the parameters, and
    /// gives the layout and the scalars of the result.
    pub fn record(
        name: &str,
        position: Position,
        params: &[(String, Layout)],
        body: impl FnOnce(&[Handle]) -> (Layout, Vec<Handle>),
    ) -> Result<Kernel, TraceError> {
        let mut result = Layout::structure([]);
        let Recording { mut kernel, .. } = record(Kernel::new(name, position), || {
            let mut inputs = Vec::new();
            without_site(|tracer| {
                params
                    .iter()
                    .for_each(|(_, layout)| layout.for_each_scalar(&mut |_, ty| inputs.push(tracer.input(ty))));
                Ok(())
            });
            let outputs;
            (result, outputs) = body(&inputs);
            (inputs, outputs)
        })?;
        if !kernel.params.is_empty() {
            let message = "a callable that is saved cannot use a resource; pass it the values that it needs".into();
            return Err(TraceError { kernel: name.into(), position: kernel.positions[0].clone(), message });
        }
        let declared = params.iter().map(|(name, layout)| (&**name, layout)).chain([("return", &result)]);
        kernel.params.extend(declared.map(|(name, layout)| Param::new(name, ParamKind::Value(shape(layout)), false)));
        let callable = std::mem::replace(&mut kernel.main, Function::new(name));
        let call = call_with_zeros(&mut kernel.main, FunctionId(kernel.functions.len() as u32), &callable);
        kernel.main.body.insts.push(call);
        kernel.functions.push(callable);
        Ok(kernel)
    }

    /// As [`record`](Self::record), with Rust's types.
    #[track_caller]
    pub fn trace<A: Parameters, R: Lift>(name: &str, body: impl FnOnce(A) -> R) -> Result<Kernel, TraceError> {
        let params: Vec<_> = (0..).zip(A::layouts()).map(|(index, layout)| (format!("_{index}"), layout)).collect();
        Self::record(name, Location::caller().into(), &params, |inputs| {
            (R::Expr::variable_layout(), leaves(&body(build(inputs)).lift()))
        })
    }

    /// Checks that a kernel from anywhere is valid and has this form.
    pub fn new(kernel: Kernel) -> Result<Self, String> {
        umbel_ir::verify(&kernel).map_err(|error| error.message)?;
        let whole = Self(kernel.into());
        let (Kernel { params, functions, main, .. }, layouts) = (&*whole.0, whole.layouts());
        let (Some(callable), Some((result, inputs))) = (functions.last(), layouts.split_last()) else {
            return Err("it has no function, or no result".into());
        };
        let agree = |layouts: &[&Layout], scalars: &mut dyn Iterator<Item = Scalar>| {
            layouts.iter().all(|layout| takes(layout, scalars)) && scalars.next().is_none()
        };
        if layouts.len() != params.len()
            || !agree(inputs, &mut callable.body.params.iter().map(|param| param.ty))
            || !agree(&[result], &mut callable.results.iter().copied())
        {
            return Err("its function does not have its signature".into());
        }
        let last = FunctionId(functions.len() as u32 - 1);
        if !matches!(&main.body.insts[..], [Inst { kind: InstKind::Call(id, _), .. }] if *id == last) {
            return Err("its entry is not one call of it".into());
        }
        let mut names_param = false;
        for function in functions {
            function.body.for_each_inst(&mut |inst| {
                names_param |= matches!(inst.kind, InstKind::Check { fault: FaultKind::Bounds { .. }, .. })
                    || inst.kind.place().is_some_and(|place| matches!(place.root, Root::Argument(_)));
            });
        }
        if names_param { Err("it uses the arguments of a kernel".into()) } else { Ok(whole) }
    }

    /// The kernel that it is kept as.
    pub fn kernel(&self) -> &Kernel {
        &self.0
    }

    /// Those of the parameters, and then of the result.
    fn layouts(&self) -> Vec<&Layout> {
        let values = self.0.params.iter().filter_map(|param| match &param.kind {
            ParamKind::Value(layout) => Some(layout),
            _ => None,
        });
        values.collect()
    }

    /// As in `([f32; 3], u32) -> f32`.
    pub fn signature(&self) -> String {
        signature(self.layouts().into_iter())
    }

    /// Says what differs, unless it takes and returns values of these shapes.
    pub fn check(&self, params: &[Layout], result: &Layout) -> Result<(), String> {
        let (found, expected) = (self.signature(), signature(params.iter().chain([result])));
        if found == expected {
            return Ok(());
        }
        Err(format!("callable `{}` is `{found}`, but the program expects `{expected}`", self.0.name()))
    }

    /// As [`check`](Self::check), with Rust's types.
    pub fn typed<A: Parameters, R: DeviceValue>(&self) -> Result<LoadedCallable<A, R>, String> {
        self.check(&A::layouts(), &R::variable_layout()).map(|()| LoadedCallable(self.clone(), PhantomData))
    }
}

fn signature<'a>(layouts: impl Iterator<Item = &'a Layout>) -> String {
    let mut shapes: Vec<_> = layouts.map(|layout| shape(layout).to_string()).collect();
    let result = shapes.pop().unwrap_or_default();
    format!("({}) -> {result}", shapes.join(", "))
}

/// A saved callable whose signature has been checked: it takes the tuple `A`, and returns `R`.
pub struct LoadedCallable<A, R>(Standalone, PhantomData<fn(A) -> R>);

impl<A: Parameters, R: DeviceValue> LoadedCallable<A, R> {
    /// Calls it from the kernel that is being traced.
    #[track_caller]
    pub fn call(&self, arguments: impl IntoDevice<A>) -> R {
        let arguments = leaves(&arguments.into_device());
        build(&with(|tracer| tracer.call_standalone(&self.0, &arguments)))
    }
}

impl<A, R> Clone for LoadedCallable<A, R> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<A, R> fmt::Debug for LoadedCallable<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LoadedCallable({}{})", self.0.kernel().name(), self.0.signature())
    }
}
