//! The tape with Rust's types on it.

use std::marker::PhantomData;

use umbel_lang::{Texel, Value, bytes, glam::Vec4, signature::Uniform};

use super::{Arguments, Array, Buffer, DispatchSize, Image, Parameter, Shader, sealed::AsArgument};
use crate::{
    Device, Result,
    raw::{self, Argument, GradientCheck},
};

/// Runs dispatches and copies on a device's default stream, and records them so as to differentiate them.
///
/// [Watch](Self::watch) the inputs, run each kernel with its shader's `record`, and call [`backward`](Self::backward).
/// Whatever lies between the inputs and the output is followed without being marked, and saved if it is overwritten.
#[derive(Debug)]
pub struct Tape(raw::Tape);

/// The gradients that a [`Tape`] found.
#[derive(Debug)]
pub struct Gradients(raw::Gradients);

/// A value that a [`Tape`] watches. Its dispatches take a reference to it in place of the value.
#[derive(Debug)]
pub struct Variable<T>(raw::Buffer, PhantomData<T>);

/// What can have a gradient: a buffer, an array, an image or a [`Variable`].
pub trait Differentiable: AsArgument {
    /// The same type for a buffer or an array, the value's for a variable, and for an image an array of `Vec4` with
    /// the axes in reverse order: rows, then columns. That is by its first mip level.
    type Gradient;

    #[doc(hidden)]
    fn gradient(raw: raw::Array) -> Result<Self::Gradient>;
}

/// A buffer or an array.
pub trait Elements: Differentiable<Gradient = Self> {
    /// The type of each element.
    type Element: Value;

    #[doc(hidden)]
    fn array(&self) -> Result<raw::Array>;
}

impl<T: Value> Differentiable for Buffer<T> {
    type Gradient = Self;

    fn gradient(raw: raw::Array) -> Result<Self> {
        Array::<T, 1>::from_raw(raw)?.flatten()
    }
}

impl<T: Value> Elements for Buffer<T> {
    type Element = T;

    fn array(&self) -> Result<raw::Array> {
        raw::Array::from_buffer(self.as_raw(), &[self.len()])
    }
}

impl<T: Value, const N: usize> Differentiable for Array<T, N> {
    type Gradient = Self;

    fn gradient(raw: raw::Array) -> Result<Self> {
        Self::from_raw(raw)
    }
}

impl<T: Value, const N: usize> Elements for Array<T, N> {
    type Element = T;

    fn array(&self) -> Result<raw::Array> {
        Ok(self.as_raw().clone())
    }
}

impl<X: Texel, const N: usize> Differentiable for Image<X, N> {
    type Gradient = Array<Vec4, N>;

    fn gradient(raw: raw::Array) -> Result<Self::Gradient> {
        Array::from_raw(raw)
    }
}

impl<T> AsArgument for Variable<T> {
    fn as_argument(&self) -> Argument<'_> {
        Argument::Buffer(&self.0)
    }
}

impl<T: Value> Differentiable for Variable<T> {
    type Gradient = T;

    fn gradient(raw: raw::Array) -> Result<T> {
        Ok(T::read(&raw.to_bytes()?))
    }
}

impl Tape {
    /// A tape that saves whatever its way back will need.
    pub fn new(device: &Device) -> Self {
        Self(raw::Tape::new(device))
    }

    /// A tape that saves at most `bytes`, and runs commands again instead. It needs room for two copies of all that its
    /// commands write, and for what one of them saves. The gradients do not count.
    pub fn with_budget(device: &Device, bytes: u64) -> Self {
        Self(raw::Tape::with_budget(device, bytes))
    }

    /// Asks for the gradient by what `input` holds when the tape first uses it, which must be after this.
    pub fn watch(&mut self, input: &impl Differentiable) -> Result<()> {
        self.0.watch(input.as_argument())
    }

    /// A watched value, to pass for a kernel's parameter.
    pub fn variable<T: Value>(&mut self, value: T) -> Result<Variable<T>> {
        Ok(Variable(self.0.variable(T::layout(), &bytes::of(&[value]))?, PhantomData))
    }

    /// Queues a copy between buffers or arrays of one shape.
    pub fn copy<E: Elements>(&mut self, from: &E, to: &E) -> Result<()> {
        self.0.copy(&from.array()?, &to.array()?)
    }

    /// Queues setting every element to a constant.
    pub fn fill<E: Elements>(&mut self, elements: &E, value: E::Element) -> Result<()> {
        self.0.fill(&elements.array()?, &bytes::of(&[value]))
    }

    /// Queues generating the mip levels of an image, so that their gradients reach the first.
    pub fn generate_mips<X: Texel, const N: usize>(&mut self, image: &Image<X, N>) -> Result<()> {
        self.0.generate_mips(image.as_raw())
    }

    /// The same tape in the untyped layer.
    #[doc(hidden)]
    pub fn as_raw_mut(&mut self) -> &mut raw::Tape {
        &mut self.0
    }

    /// The gradients of the sum of the floats in `output`, as the last command left them.
    pub fn backward(self, output: &impl Differentiable) -> Result<Gradients> {
        self.0.backward(&[(output.as_argument(), None)]).map(Gradients)
    }

    /// As [`backward`](Self::backward), with a weight for each float.
    pub fn backward_with<D: Differentiable<Gradient: Elements>>(
        self,
        output: &D,
        weights: &D::Gradient,
    ) -> Result<Gradients> {
        self.0.backward(&[(output.as_argument(), Some(&weights.array()?))]).map(Gradients)
    }
}

impl Gradients {
    /// The gradient by something that the tape watched, or by any view of its memory. That by a variable waits for the
    /// device.
    pub fn of<D: Differentiable>(&self, input: &D) -> Result<D::Gradient> {
        D::gradient(self.0.of(input.as_argument())?)
    }
}

/// Compares the gradient by `input` of the sum of what `record` gives with central differences, moving up to 64 of its
/// floats by `step` each way. `record` runs many times, and must reset whatever else it changes.
pub fn check_gradient<E: Elements>(
    input: &impl Elements,
    step: f64,
    mut record: impl FnMut(&mut Tape) -> Result<E>,
) -> Result<GradientCheck> {
    let input = input.array()?;
    raw::check_gradient(&input, step, |raw| {
        let mut tape = Tape(std::mem::replace(raw, raw::Tape::new(input.device())));
        let output = record(&mut tape);
        *raw = tape.0;
        output?.array()
    })
}

/// What a recorded dispatch takes for the parameter `P`: what any dispatch does, or a [`Variable`] for a value.
pub trait Recordable<P: Parameter> {
    #[doc(hidden)]
    fn push<'a>(&'a self, room: &'a mut P::Room, list: &mut Arguments<'a>);
}

impl<T: Value> Recordable<Uniform<T>> for T {
    fn push<'a>(&'a self, room: &'a mut <Uniform<T> as Parameter>::Room, list: &mut Arguments<'a>) {
        Uniform::push(*self, room, list);
    }
}

impl<T: Value> Recordable<Uniform<T>> for &Variable<T> {
    fn push<'a>(&'a self, _: &'a mut <Uniform<T> as Parameter>::Room, list: &mut Arguments<'a>) {
        list.push(self.as_argument());
    }
}

macro_rules! records {
    ([$($name:ident $parameter:ident)*] $($rest:ident)*) => {
        #[allow(clippy::too_many_arguments, reason = "there is one for each of the kernel's parameters")]
        impl<$($parameter: Parameter),*> Shader<($($parameter,)*)> {
            /// As `dispatch`, on a tape. It refuses a kernel that has no derivative, with the line at fault.
            pub fn record(&self, tape: &mut Tape, size: impl DispatchSize, $($name: impl Recordable<$parameter>),*) -> Result<()> {
                $(let mut $name = ($name, $parameter::Room::default());)*
                #[allow(unused_mut, reason = "there may be no parameters")]
                let mut list = Arguments::new();
                $($name.0.push(&mut $name.1, &mut list);)*
                self.with_captured(&list, |arguments| {
                    tape.0.dispatch(self.as_raw(), size.extents()?, arguments)
                })
            }
        }

        records!(@next [$($name $parameter)*] $($rest)*);
    };
    (@next [$($done:ident)*]) => {};
    (@next [$($done:ident)*] $name:ident $parameter:ident $($rest:ident)*) => {
        records!([$($done)* $name $parameter] $($rest)*);
    };
}

records!([] a A b B c C d D e E f F g G h H i I j J k K l L m M n N o O p P);
