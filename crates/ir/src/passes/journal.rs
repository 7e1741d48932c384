//! Turns prints into writes to a buffer, the *journal*, which the runtime reads when it waits.

use super::rewrite;
use crate::{
    AtomicOp, Builder, Channel, Descriptor, Exit, Id, InstKind, Kernel, Layout, MAX_MESSAGE_VALUES, Op, Param, ParamId,
    ParamKind, Place, Root, Scalar, Value,
};

/// The positions of the `u32`s in a journal, which starts as zeros.
///
/// A record is the two words of its dispatch's stamp, of which the first is never 0; its site and its message; the
/// thread's position on three axes; and the values, with two words for 64 bits and one for fewer.
pub struct Journal;

impl Journal {
    /// The words that records have taken, or at least all that there are once one did not fit.
    pub const USED: u32 = 0;
    /// The number of records that did not fit.
    pub const DROPPED: u32 = 1;
    /// Whether a thread has taken [`PANIC`](Self::PANIC).
    const CLAIMED: u32 = 2;
    /// Room for the record of one panic, however many threads have one.
    pub const PANIC: u32 = 3;
    /// The other records, in the order of their threads' arrival.
    pub const RECORDS: u32 = Self::PANIC + Self::HEAD + 2 * MAX_MESSAGE_VALUES as u32;
    /// The words of a record before its values.
    pub const HEAD: u32 = 7;

    /// What lowering adds to the parameters of a kernel that prints: the stamp and the journal. Their records are the
    /// last three words of the argument block.
    pub fn params() -> [Param; 2] {
        [
            Param::new("stamp of printed text", ParamKind::Value(Layout::array(Scalar::U32, 2)), false),
            Param::new("printed text", ParamKind::Buffer(Scalar::U32.into()), true),
        ]
    }
}

/// Lowers every print. If there is one, the kernel gains the [parameters](Journal::params) for it.
pub fn write_journal(kernel: &mut Kernel) {
    if !kernel.prints() {
        return;
    }
    let [stamp, journal] = Journal::params().map(|param| kernel.add_param(param));
    let Kernel { functions, main, messages, .. } = kernel;
    for function in functions.iter_mut().chain([main]) {
        rewrite(function, |out, inst| {
            let InstKind::Print(message, values) = inst.kind else { return out.push(inst) };
            let mut words: Vec<Value> =
                [0, 4].map(|offset| out.load(Place::fixed(Root::Argument(stamp), offset), Scalar::U32)).into();
            words.extend([inst.site.0, message.0].map(Value::from));
            words.extend((0..3).map(|axis| out.id(Id::Dispatch(axis))));
            values.iter().for_each(|&value| push_words(out, value, &mut words));
            match messages[message.index()].channel {
                Channel::Panic => claim(out, journal, &words),
                Channel::Output | Channel::Error => append(out, journal, &words),
            }
        });
    }
}

fn push_words(out: &mut Builder<'_>, value: Value, words: &mut Vec<Value>) {
    let ty = value.ty();
    let bits = if ty == Scalar::Bool { value } else { out.bitcast(value, ty.unsigned()) };
    words.push(out.cast(bits, Scalar::U32));
    if ty.bits() == 64 {
        let high = out.op(Op::Shr, [bits, 32u64.into()]);
        words.push(out.cast(high, Scalar::U32));
    }
}

fn atomic(out: &mut Builder<'_>, op: Op, journal: ParamId, at: u32, value: Value) -> Value {
    let place = Place::element(journal, at.into(), 0);
    out.inst(InstKind::Atomic { op: AtomicOp::Apply(op), place, value }, &[Scalar::U32])[0]
}

fn write(out: &mut Builder<'_>, journal: ParamId, start: Value, first: u32, words: &[Value]) {
    for (&word, offset) in words.iter().zip(first..) {
        let at = out.op(Op::Add, [start, offset.into()]);
        out.store(Place::element(journal, at, 0), word);
    }
}

fn claim(out: &mut Builder<'_>, journal: ParamId, words: &[Value]) {
    let claimed = atomic(out, Op::Or, journal, Journal::CLAIMED, 1u32.into());
    let is_first = out.op(Op::Eq, [claimed, 0u32.into()]);
    let first = |out: &mut Builder<'_>, label| {
        write(out, journal, 0u32.into(), Journal::PANIC, words);
        Exit::leave(label)
    };
    out.branch(is_first, &[], first, |_, label| Exit::leave(label));
}

fn append(out: &mut Builder<'_>, journal: ParamId, words: &[Value]) {
    let (len, room) = (words.len() as u32, out.descriptor(journal, Descriptor::LEN));
    let start = atomic(out, Op::Add, journal, Journal::USED, len.into());
    let end = out.op(Op::Add, [start, (Journal::RECORDS + len).into()]);
    let fits = out.op(Op::Le, [end, room]);
    let keep = |out: &mut Builder<'_>, label| {
        write(out, journal, start, Journal::RECORDS, words);
        Exit::leave(label)
    };
    out.branch(fits, &[], keep, |out, label| {
        // Held at the end, the count never wraps round to records that were kept.
        atomic(out, Op::Min, journal, Journal::USED, room);
        atomic(out, Op::Add, journal, Journal::DROPPED, 1u32.into());
        Exit::leave(label)
    });
}
