use umbel_reference::ReferenceBackend;
use umbel_runtime::{
    Buffer, Config,
    raw::{
        Argument,
        backend::{Backend, Command},
        extension,
        ir::Scalar,
    },
};

use crate::refused;

#[test]
fn a_back_ends_own_objects_work_in_order_with_the_runtimes() {
    let own = ReferenceBackend.create_device(None, &Default::default()).unwrap();
    refused(extension::wrap_device(own.clone(), &Config::new().with("warp_size", 8)), &["no option `warp_size`"]);
    let device = extension::wrap_device(own, &Config::new()).unwrap();
    let memory = extension::backend_device(&device).create_buffer(3).unwrap();
    // SAFETY: the memory is new, of this device, and holds three bytes.
    let bytes =
        Buffer::<u8>::from_raw(unsafe { extension::wrap_buffer(&device, memory, Scalar::U8, 3) }.unwrap()).unwrap();
    bytes.fill(1).unwrap();

    let (tail, stream) = (bytes.slice(1..).unwrap(), device.create_stream().unwrap());
    let tail = Argument::Buffer(tail.as_raw());
    let write = [Command::Write(extension::binding(tail).unwrap(), &[2, 3])];
    // SAFETY: the binding is of this device and two bytes long, and the runtime orders the streams.
    extension::with_backend_stream(&stream, &[tail], |stream| unsafe { stream.submit(&write) }).unwrap().unwrap();
    assert_eq!(bytes.to_vec().unwrap(), [1, 2, 3]);
    refused(extension::with_backend_stream(crate::device().default_stream(), &[tail], |_| ()), &["another device"]);
}
