//! The plugin's side: a Rust back end behind the C functions. Only [`export!`](crate::export) calls this.
//!
//! Every `unsafe` block here rests on the same promise: the host passes only objects that this side made and has not
//! freed, and keeps the terms of the contract's method.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    slice,
    sync::Arc,
};

use serde::Serialize;
use smallvec::SmallVec;
use umbel_backend::{
    Backend, Binding, Buffer, Command, Config, Device, Dispatch, Error, Image, Order, Result, Shader, Stream,
};
use umbel_ir::{ArgumentLayout, text};

use crate::{
    abi::{self, Functions, List, Object, Sink, Status},
    messages::{Failure, Fault, Info, Opened, Request, Shape, Source, Target, decode, encode, misread},
};

/// What an [`Object`] points to.
enum Owned {
    Device(Arc<dyn Device>),
    Buffer(Arc<dyn Buffer>),
    Image(Arc<dyn Image>),
    Shader(Arc<dyn Shader>),
    Stream(Box<dyn Stream>),
}

impl Owned {
    fn give(self) -> Object {
        Object(Box::into_raw(Box::new(self)).cast())
    }

    unsafe fn of<'a>(object: Object) -> &'a Self {
        // SAFETY: see the module.
        unsafe { &*object.0.cast() }
    }
}

/// The object, if it is of this kind.
macro_rules! expect {
    ($kind:ident, $object:expr) => {
        match Owned::of($object) {
            Owned::$kind(object) => object,
            _ => return Err(misread("an object is of the wrong kind")),
        }
    };
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Internal(format!("the plugin panicked: {}", text.unwrap_or("no message"))))
    })
}

/// Does the work of one function, and replies with its result if it has one.
fn answer<T: Serialize>(mut reply: Sink<'_>, work: impl FnOnce() -> Result<Option<T>>) -> Status {
    match guarded(work) {
        Ok(result) => {
            result.iter().for_each(|result| reply.append(&encode(result)));
            Status::DONE
        }
        Err(error) => {
            reply.append(&encode(&Failure::from(error)));
            Status::FAILED
        }
    }
}

fn run(reply: Sink<'_>, work: impl FnOnce() -> Result<()>) -> Status {
    answer::<()>(reply, || work().map(|()| None))
}

fn create(result: &mut Object, reply: Sink<'_>, work: impl FnOnce() -> Result<Option<Owned>>) -> Status {
    run(reply, || work().map(|owned| *result = owned.map_or(Object::NONE, Owned::give)))
}

pub fn list_devices<B: Backend>(backend: fn() -> B, reply: Sink<'_>) -> Status {
    answer(reply, || Ok(Some(backend().devices()?.iter().map(Info::of).collect::<Vec<_>>())))
}

pub fn create_device<B: Backend>(
    backend: fn() -> B,
    request: List<'_, u8>,
    result: &mut Object,
    functions: &mut *const Functions,
    reply: Sink<'_>,
) -> Status {
    answer(reply, || {
        let Request { selector, options } = decode(request.get())?;
        let device = backend().create_device(selector.as_deref(), &Config(options))?;
        let opened = Opened {
            info: Info::of(device.info()),
            target: Target::of(device.target()),
            // The plugin has its own copy of the passes, which the host's key does not cover.
            fingerprint: device.fingerprint().map(|own| format!("{own} {}", umbel_ir::SOURCE_HASH)),
            saved_code_tags: device.saved_code_tags(),
        };
        (*result, *functions) = (Owned::Device(device).give(), &FUNCTIONS);
        Ok(Some(opened))
    })
}

static FUNCTIONS: Functions = Functions {
    size: size_of::<Functions>(),
    release,
    native_handle,
    create_buffer,
    wrap_host_memory,
    wrap_device_memory,
    create_image,
    compile,
    load,
    create_stream,
    submit,
    schedule,
    is_idle,
    read,
    wait,
    cancel,
};

unsafe extern "C" fn release(object: Object) {
    // SAFETY: see the module.
    let owned = unsafe { Box::from_raw(object.0.cast::<Owned>()) };
    // Nothing is left to report a panic to.
    let _ = catch_unwind(AssertUnwindSafe(|| drop(owned)));
}

unsafe extern "C" fn native_handle(object: Object, result: &mut u64) -> bool {
    let handle = guarded(|| {
        // SAFETY: see the module.
        Ok(match unsafe { Owned::of(object) } {
            Owned::Device(device) => device.native_handle(),
            Owned::Buffer(buffer) => buffer.native_handle(),
            Owned::Image(image) => image.native_handle(),
            Owned::Stream(stream) => stream.native_handle(),
            Owned::Shader(_) => None,
        })
    });
    handle.ok().flatten().map(|handle| *result = handle).is_some()
}

unsafe extern "C" fn create_buffer(device: Object, size: u64, result: &mut Object, reply: Sink<'_>) -> Status {
    // SAFETY: see the module.
    create(result, reply, || unsafe { Ok(Some(Owned::Buffer(expect!(Device, device).create_buffer(size)?))) })
}

unsafe extern "C" fn wrap_host_memory(
    device: Object,
    address: usize,
    size: usize,
    result: &mut Object,
    reply: Sink<'_>,
) -> Status {
    // SAFETY: see the module.
    create(result, reply, || unsafe { Ok(expect!(Device, device).wrap_host_memory(address, size)?.map(Owned::Buffer)) })
}

unsafe extern "C" fn wrap_device_memory(
    device: Object,
    address: u64,
    size: u64,
    result: &mut Object,
    reply: Sink<'_>,
) -> Status {
    // SAFETY: see the module.
    create(result, reply, || unsafe {
        Ok(Some(Owned::Buffer(expect!(Device, device).wrap_device_memory(address, size)?)))
    })
}

unsafe extern "C" fn create_image(device: Object, shape: List<'_, u8>, result: &mut Object, reply: Sink<'_>) -> Status {
    // SAFETY: see the module.
    create(result, reply, || unsafe {
        // The host can pack a format that this side has never heard of.
        let Ok(shape) = decode::<Shape>(shape.get())?.get() else { return Ok(None) };
        Ok(expect!(Device, device).create_image(shape)?.map(Owned::Image))
    })
}

unsafe extern "C" fn compile(
    device: Object,
    kernel: List<'_, u8>,
    argument_size: u32,
    with_listings: bool,
    mut code: Sink<'_>,
    reply: Sink<'_>,
) -> Status {
    answer(reply, || {
        // SAFETY: see the module.
        let device = unsafe { expect!(Device, device) };
        let kernel = text::from_stored(kernel.get(), u64::MAX).map_err(misread)?;
        match device.target().interprets {
            true => umbel_ir::verify(&kernel).map_err(misread)?,
            false => umbel_ir::verify_lowered(&kernel, device.target()).map_err(misread)?,
        }
        if ArgumentLayout::of(&kernel.params).size != argument_size {
            return Err(misread("they lay out the arguments differently"));
        }
        let compiled = device.compile(&kernel, with_listings)?;
        code.append(&compiled.code);
        Ok(Some(compiled.listings))
    })
}

unsafe extern "C" fn load(
    device: Object,
    code: List<'_, u8>,
    source: List<'_, u8>,
    result: &mut Object,
    reply: Sink<'_>,
) -> Status {
    // SAFETY: see the module.
    create(result, reply, || unsafe {
        Ok(Some(Owned::Shader(expect!(Device, device).load(code.get(), decode::<Source>(source.get())?.get()?)?)))
    })
}

unsafe extern "C" fn create_stream(device: Object, result: &mut Object, reply: Sink<'_>) -> Status {
    // SAFETY: see the module.
    create(result, reply, || unsafe { Ok(Some(Owned::Stream(expect!(Device, device).create_stream()?))) })
}

unsafe fn binding<'a>(binding: &abi::Binding) -> Result<Binding<'a>> {
    // SAFETY: see the module.
    unsafe {
        match Owned::of(binding.resource) {
            Owned::Image(image) => Ok(Binding::Image(image)),
            _ => Ok(Binding::Buffer(expect!(Buffer, binding.resource), binding.start..binding.end)),
        }
    }
}

/// Calls `work` with the contract's form of a command.
unsafe fn with_command<T>(command: &abi::Command<'_>, work: impl FnOnce(Command<'_>) -> Result<T>) -> Result<T> {
    // SAFETY: see the module.
    let bindings = command.bindings.get().iter().map(|theirs| unsafe { binding(theirs) });
    let (bindings, bytes) = (bindings.collect::<Result<SmallVec<[_; 16]>>>()?, command.bytes.get());
    work(match (command.kind, &bindings[..]) {
        (abi::Command::DISPATCH, bindings) => {
            // SAFETY: see the module.
            let shader = unsafe { expect!(Shader, command.shader) };
            Command::Dispatch(Dispatch::new(shader, command.size, bytes, bindings))
        }
        (abi::Command::WRITE, [to]) => Command::Write(to.clone(), bytes),
        (abi::Command::COPY, [to, from]) => Command::Copy { from: from.clone(), to: to.clone() },
        (abi::Command::CLEAR, [to]) => Command::Clear(to.clone()),
        (kind, _) => return Err(misread(format!("command {kind} is unknown"))),
    })
}

unsafe extern "C" fn submit(stream: Object, commands: List<'_, abi::Command<'_>>, reply: Sink<'_>) -> Status {
    // SAFETY: see the module.
    run(reply, || unsafe {
        let stream = expect!(Stream, stream);
        commands.get().iter().try_for_each(|command| with_command(command, |command| stream.submit(&[command])))
    })
}

unsafe extern "C" fn schedule(
    stream: Object,
    command: &abi::Command<'_>,
    order: &abi::Order<'_>,
    stays_open: &mut bool,
    reply: Sink<'_>,
) -> Status {
    let order = Order::new(order.index, order.layer, order.after.get());
    // SAFETY: see the module.
    run(reply, || unsafe {
        let stream = expect!(Stream, stream);
        with_command(command, |command| stream.schedule(&command, order)).map(|open| *stays_open = open)
    })
}

unsafe extern "C" fn is_idle(stream: Object) -> bool {
    // SAFETY: see the module.
    guarded(|| unsafe { Ok(expect!(Stream, stream).is_idle()) }).unwrap_or(false)
}

unsafe extern "C" fn read(stream: Object, from: &abi::Binding, bytes: *mut u8, len: usize, reply: Sink<'_>) -> Status {
    // SAFETY: see the module.
    answer(reply, || unsafe {
        Ok(expect!(Stream, stream).read(binding(from)?, slice::from_raw_parts_mut(bytes, len))?.map(Fault::of))
    })
}

unsafe extern "C" fn wait(stream: Object, reply: Sink<'_>) -> Status {
    // SAFETY: see the module.
    answer(reply, || unsafe { Ok(expect!(Stream, stream).wait()?.map(Fault::of)) })
}

unsafe extern "C" fn cancel(stream: Object, reply: Sink<'_>) -> Status {
    // SAFETY: see the module.
    run(reply, || unsafe { expect!(Stream, stream).cancel() })
}

#[cfg(test)]
mod tests {
    use umbel_backend::DeviceInfo;

    use super::*;

    struct Broken;

    impl Backend for Broken {
        fn name(&self) -> &str {
            "broken"
        }

        fn devices(&self) -> Result<Vec<DeviceInfo>> {
            panic!("out of {}", "luck")
        }

        fn create_device(&self, _: Option<&str>, _: &Config) -> Result<Arc<dyn Device>> {
            Err(Error::Cancelled)
        }
    }

    #[test]
    fn a_panic_becomes_an_error() {
        let mut reply = Vec::new();
        assert_eq!(list_devices(|| Broken, Sink::new(&mut reply)), Status::FAILED);
        let error = Error::from(decode::<Failure>(&reply).unwrap());
        assert_eq!(error, Error::Internal("the plugin panicked: out of luck".into()));
    }
}
