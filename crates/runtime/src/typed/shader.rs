//! A compiled kernel with the types of its parameters.

use std::{any::Any, fmt, marker::PhantomData, sync::Arc};

use smallvec::SmallVec;
use umbel_lang::{
    Bindless, Bytes, Recording, Slice, Soa, Texel, Traced, Value,
    signature::{Read, Uniform, Write},
};

use super::{Array, BindlessArray, Buffer, ByteBuffer, DispatchSize, Image, Recordable, SoaBuffer, sealed::Sealed};
use crate::{
    Device, Error, Result, Stream,
    raw::{self, Argument},
};

type Capture = Arc<dyn Any + Send + Sync>;

/// A kernel that is ready to run on one device. `S` is the tuple of its [parameters](Parameter), and `dispatch` takes
/// one argument for each, after the [size](DispatchSize). A clone is a handle to the same code.
///
/// ```
/// # use umbel_lang::prelude::*;
/// #[kernel]
/// fn scale(values: &mut [f32], factor: Float) {
///     values[dispatch_id().x] *= factor;
/// }
///
/// # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
/// device.compile(scale)?.dispatch(8, &device.buffer::<f32>(8)?, 0.5)
/// # }
/// ```
///
/// A wrong argument does not compile:
///
/// ```compile_fail,E0308
/// # use umbel_lang::prelude::*;
/// # #[kernel]
/// # fn scale(values: &mut [f32], factor: Float) {}
/// # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
/// device.compile(scale)?.dispatch(8, &device.buffer::<u32>(8)?, 0.5)
/// # }
/// ```
pub struct Shader<S> {
    raw: raw::Shader,
    captured: Arc<[Capture]>,
    signature: PhantomData<fn(S)>,
}

impl Device {
    /// Traces a kernel, checks it and compiles it, or takes it from the cache.
    ///
    /// Code depends on the arguments in three ways: which of them overlap, which axis of an array is adjacent in
    /// memory, and an image's format. This compiles for the likeliest, unless the kernel takes an image. Any other is
    /// compiled by the first dispatch that needs it.
    pub fn compile<S>(&self, kernel: impl FnOnce() -> Traced<S>) -> Result<Shader<S>> {
        Shader::of_recording(self, trace(kernel)?)
    }
}

/// Traces a kernel for no device in particular.
pub fn trace<S>(kernel: impl FnOnce() -> Traced<S>) -> Result<Recording> {
    kernel().into_recording().map_err(|error| Error::Compile {
        message: format!("kernel `{}`: {}", error.kernel, error.message),
        position: error.position.into(),
    })
}

fn captured_argument(resource: &Capture) -> Result<Argument<'_>> {
    (resource.downcast_ref().map(Argument::Buffer))
        .or_else(|| resource.downcast_ref().map(Argument::Array))
        .or_else(|| resource.downcast_ref().map(Argument::Image))
        .or_else(|| resource.downcast_ref().map(Argument::Bindless))
        .or_else(|| resource.downcast_ref().map(Argument::Accel))
        .ok_or_else(|| Error::Invalid("the kernel captured something that is no resource of a device".into()))
}

impl<S> Shader<S> {
    /// `S` must be the kernel's signature.
    pub(super) fn over(raw: raw::Shader) -> Self {
        Self { raw, captured: Arc::new([]), signature: PhantomData }
    }

    /// `S` must be the kernel's signature before the shader is dispatched.
    pub(super) fn of_recording(device: &Device, recording: Recording) -> Result<Self> {
        let captured: Arc<[Capture]> = recording.captured.into();
        let last = captured.iter().map(captured_argument).collect::<Result<Vec<_>>>()?;
        let raw = raw::Shader::expecting(device, recording.kernel, &last)?;
        Ok(Self { raw, captured, signature: PhantomData })
    }

    /// `T` must be the kernel's signature.
    pub(super) fn retyped<T>(&self) -> Shader<T> {
        Shader { raw: self.raw.clone(), captured: self.captured.clone(), signature: PhantomData }
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        self.raw.device()
    }

    /// The same shader without its type. The resources that the kernel captured are its last parameters.
    #[doc(hidden)]
    pub fn as_raw(&self) -> &raw::Shader {
        &self.raw
    }

    /// The same kernel for indirect dispatch: it takes its size from `size`, one `u32`, `UVec2` or `UVec3`, when it
    /// runs. So an earlier kernel can write that, and the host does not wait for it.
    ///
    /// The size that it is dispatched with is a limit, past which it faults, and gives the axes that `size` lacks.
    pub fn sized_by<T: Value>(&self, size: &Buffer<T>) -> Result<Self> {
        crate::error::require!(size.len() == 1, "the size of a dispatch is one element, so pass a slice of {size:?}");
        let size = size.as_raw();
        let captured = self.captured.iter().cloned().chain([Arc::new(size.clone()) as Capture]).collect();
        Ok(Self { raw: self.raw.sized_by(size.element())?, captured, signature: PhantomData })
    }

    #[inline]
    fn launch(&self, stream: &Stream, size: [u32; 3], declared: &[Argument<'_>]) -> Result<()> {
        self.with_captured(declared, |arguments| self.raw.dispatch(stream, size, arguments))
    }

    /// Calls `run` with the declared arguments and then the captured ones.
    #[inline]
    pub(super) fn with_captured(
        &self,
        declared: &[Argument<'_>],
        run: impl FnOnce(&[Argument<'_>]) -> Result<()>,
    ) -> Result<()> {
        if self.captured.is_empty() {
            return run(declared);
        }
        let mut arguments = SmallVec::<[_; 32]>::from_slice(declared);
        for resource in self.captured.iter() {
            arguments.push(captured_argument(resource)?);
        }
        run(&arguments)
    }
}

impl<S> Clone for Shader<S> {
    fn clone(&self) -> Self {
        self.retyped()
    }
}

impl<S> fmt::Debug for Shader<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}

/// One parameter in a [`Shader`]'s type.
///
/// | In the kernel | Parameter | Argument |
/// | --- | --- | --- |
/// | `Float`, `UInt2`, … | `Uniform<f32>`, `Uniform<UVec2>`, … | `f32`, `UVec2`, … |
/// | `&[T]`, `&mut [T]` | `Read<Slice<T>>`, `Write<Slice<T>>` | `&Buffer<T>` |
/// | `&Array2<T>`, `&mut Array2<T>` | `Read<Array2<T>>`, `Write<Array2<T>>` | `&Array<T, 2>` |
/// | `&Image2d<X>`, `&mut Image2d<X>` | `Read<Image2d<X>>`, `Write<Image2d<X>>` | `&Image<X>` |
/// | `&Bindless`, `&Bytes`, `&Soa<T>`, and `&mut` | `Read<Bindless>`, … | `&BindlessArray`, `&ByteBuffer`, `&SoaBuffer<T>` |
/// | `&Accel` | `Read<Accel>` | `&AccelerationStructure` |
/// | `&Scene`, with `#[derive(Resources)]` | `Read<Scene>`, `Write<Scene>` | `SceneArguments` |
pub trait Parameter: Sealed {
    /// What a dispatch passes for it.
    type Argument<'a>: Copy;

    /// Room for an argument's bytes during the dispatch.
    #[doc(hidden)]
    type Room: Default;

    /// Adds an untyped argument for each of its parameters in the IR.
    #[doc(hidden)]
    fn push<'a: 'b, 'b>(argument: Self::Argument<'a>, room: &'b mut Self::Room, list: &mut Arguments<'b>);
}

/// The untyped arguments of one dispatch.
pub type Arguments<'a> = SmallVec<[Argument<'a>; 16]>;

impl<T: Value> Parameter for Uniform<T> {
    type Argument<'a> = T;
    type Room = SmallVec<[u8; 512]>;

    #[inline]
    fn push<'a: 'b, 'b>(value: Self::Argument<'a>, room: &'b mut Self::Room, list: &mut Arguments<'b>) {
        room.resize(size_of::<T>(), 0);
        value.write(room);
        list.push(Argument::Value(room));
    }
}

/// What [`Parameter`] is for `Read<Self>` and `Write<Self>`, which another crate cannot implement it for.
#[allow(missing_docs, reason = "they are `Parameter`'s")]
pub trait Bind {
    type Argument<'a>: Copy;
    type Room: Default;

    fn push<'a: 'b, 'b>(argument: Self::Argument<'a>, room: &'b mut Self::Room, list: &mut Arguments<'b>);
}

macro_rules! references {
    ($($access:ident)*) => {$(
        impl<R: Bind> Parameter for $access<R> {
            type Argument<'a> = R::Argument<'a>;
            type Room = R::Room;

            #[inline]
            fn push<'a: 'b, 'b>(argument: Self::Argument<'a>, room: &'b mut R::Room, list: &mut Arguments<'b>) {
                R::push(argument, room, list);
            }
        }
    )*};
}

references!(Read Write);

macro_rules! resources {
    ($([$($generics:tt)*] $kernel:ty => $host:ty, |$resource:ident| $arguments:expr;)*) => {$(
        impl<$($generics)*> Bind for $kernel {
            type Argument<'a> = &'a $host;
            type Room = ();

            #[inline]
            fn push<'a: 'b, 'b>($resource: Self::Argument<'a>, (): &'b mut (), list: &mut Arguments<'b>) {
                for argument in $arguments {
                    list.push(argument);
                }
            }
        }

        resources!(@recordable [$($generics)*] Read<$kernel> => $host);
        resources!(@recordable [$($generics)*] Write<$kernel> => $host);
    )*};
    (@recordable [$($generics:tt)*] $parameter:ty => $host:ty) => {
        impl<$($generics)*> Recordable<$parameter> for &$host {
            fn push<'a>(&'a self, room: &'a mut (), list: &mut Arguments<'a>) {
                <$parameter as Parameter>::push(*self, room, list);
            }
        }
    };
}

resources! {
    [T: Value] Slice<T> => Buffer<T>, |buffer| [Argument::Buffer(buffer.as_raw())];
    [T: Value, const N: usize] umbel_lang::Array<T, N> => Array<T, N>, |array| [Argument::Array(array.as_raw())];
    [X: Texel + 'static, const N: usize] umbel_lang::Image<X, N> => Image<X, N>, |image| [Argument::Image(image.as_raw())];
    [] Bindless => BindlessArray, |array| [Argument::Bindless(array.as_raw())];
    [] umbel_lang::Accel => crate::AccelerationStructure, |structure| [Argument::Accel(structure.as_raw())];
    [] Bytes => ByteBuffer, |bytes| [Argument::Buffer(bytes.words().as_raw())];
    [T: Value] Soa<T> => SoaBuffer<T>, |soa| soa.as_raw().iter().map(Argument::Array);
}

macro_rules! dispatches {
    ([$($name:ident $parameter:ident)*] $($next:ident $next_parameter:ident $($rest:ident)*)?) => {
        #[allow(clippy::too_many_arguments, reason = "there is one for each of the kernel's parameters")]
        impl<$($parameter: Parameter),*> Shader<($($parameter,)*)> {
            /// Queues a run of `size` threads on the default stream. The next wait reports any fault.
            #[inline]
            pub fn dispatch(&self, size: impl DispatchSize, $($name: $parameter::Argument<'_>),*) -> Result<()> {
                self.dispatch_on(self.device().default_stream(), size, $($name),*)
            }

            /// As `dispatch`, on a chosen stream.
            #[inline]
            pub fn dispatch_on(
                &self,
                stream: &Stream,
                size: impl DispatchSize,
                $($name: $parameter::Argument<'_>),*
            ) -> Result<()> {
                $(let mut $name = ($name, $parameter::Room::default());)*
                #[allow(unused_mut, reason = "there may be no parameters")]
                let mut list = Arguments::new();
                $($parameter::push($name.0, &mut $name.1, &mut list);)*
                self.launch(stream, size.extents()?, &list)
            }
        }

        dispatches!(@next [$($name $parameter)*] $($next $next_parameter $($rest)*)?);
    };
    (@next [$($done:ident)*]) => {};
    (@next [$($done:ident)*] $name:ident $parameter:ident $($rest:ident)*) => {
        dispatches!([$($done)* $name $parameter] $($rest)*);
    };
}

dispatches!([] a A b B c C d D e E f F g G h H i I j J k K l L m M n N o O p P);
