//! Makes a kernel take the size of its dispatch from a buffer. The size that it is dispatched with becomes a limit.

use super::{pools_last, rewrite};
use crate::{Builder, Exit, FaultKind, Id, InstKind, Kernel, Layout, Op, Param, ParamKind, Place, Role, Scalar, Value};

/// The number of axes that an element gives the size of, if it is a `u32` or an array of up to three.
pub fn size_axes(element: &Layout) -> Option<u8> {
    match element {
        Layout::Scalar(Scalar::U32) => Some(1),
        Layout::Array { element, len: len @ 1..=3 } if **element == Scalar::U32.into() => Some(*len as u8),
        _ => None,
    }
}

/// Gives a traced kernel one more argument, a buffer with the [role](Role::Size) of its size and with an element that
/// has [axes](size_axes).
pub fn size_from_memory(kernel: &mut Kernel, element: Layout) {
    let axes = size_axes(&element).unwrap_or(0);
    let param = Param { role: Role::Size, ..Param::new("size of the dispatch", ParamKind::Buffer(element), false) };
    let param = kernel.add_param(param);
    let size = |builder: &mut Builder<'_>, axis: u8| -> Value {
        builder.load(Place::element(param, 0u32.into(), 4 * u32::from(axis)), Scalar::U32)
    };
    for function in kernel.functions.iter_mut().chain([&mut kernel.main]) {
        rewrite(function, |out, inst| match inst.kind {
            InstKind::Id(Id::Size(axis)) if axis < axes => {
                let size = size(out, axis);
                out.replace(&inst.results, &[size]);
            }
            _ => out.push(inst),
        });
    }

    let main = kernel.main.body.label;
    let mut builder = Builder::new(&mut kernel.main);
    let mut is_past = Value::from(false);
    for axis in 0..axes {
        let (size, limit, id) = (size(&mut builder, axis), builder.id(Id::Size(axis)), builder.id(Id::Dispatch(axis)));
        let fits = builder.op(Op::Le, [size, limit]);
        builder.check(fits, FaultKind::Size, [size, limit]);
        let past = builder.op(Op::Le, [size, id]);
        is_past = builder.op(Op::Or, [is_past, past]);
    }
    builder.exit_if(is_past, Exit::leave(main));
    let prologue = builder.finish();
    kernel.main.body.insts.splice(..0, prologue);
    pools_last(kernel);
}
