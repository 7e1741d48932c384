//! Values of any type at offsets in bytes, kept in 32-bit words since some devices address nothing smaller.

use umbel_ir::{self as ir, AtomicOp, FaultKind, Layout, Op, ParamKind};

use super::{
    IntoIndex, Resource, Slice,
    index::{check, unsigned},
};
use crate::{
    IntoDevice, Lift, Scalar, Value,
    tracer::{Handle, Memory, at_caller, with},
    values::{build, leaves},
};

type UInt = Scalar<u32>;

/// A byte buffer inside a kernel. It holds values of any type, in the host's layout, at offsets that are multiples of the
/// type's alignment or of 4.
///
/// Any other offset, or a value that ends past the buffer, is a fault.
pub struct Bytes(Memory);

impl Bytes {
    /// The bytes of a buffer of `u32`.
    #[track_caller]
    pub fn from_words(words: Slice<u32>) -> Self {
        with(|tracer| tracer.param(words.memory));
        Self(words.memory)
    }

    /// The number of bytes, a multiple of 4.
    #[track_caller]
    pub fn len(&self) -> UInt {
        self.words().len().min(u32::MAX / 4) * 4
    }

    /// Whether there are no bytes.
    #[track_caller]
    pub fn is_empty(&self) -> Scalar<bool> {
        self.words().is_empty()
    }

    /// The same memory as `u32`s, for atomics: `bytes.words()[offset / 4].fetch_add(1)`.
    pub fn words(&self) -> Slice<u32> {
        Slice::new(self.0)
    }

    /// The value that starts at `offset`.
    #[track_caller]
    pub fn load<T: Value>(&self, offset: impl IntoIndex) -> T::Expr {
        build(&self.load_scalars(&T::layout(), offset.into_index()))
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn load_scalars(&self, layout: &Layout, offset: Handle) -> Vec<Handle> {
        at_caller(|| {
            let (start, mut scalars) = (self.locate(layout, offset), Vec::new());
            layout.for_each_scalar(&mut |offset, ty| {
                let (index, shift) = start.scalar(offset);
                let word = |index| self.word(index) >> shift;
                scalars.push(match ty.size() {
                    8 => from_bits((word(index).cast::<u64>() | word(index + 1).cast::<u64>() << 32u32).0, ty),
                    _ => from_bits(word(index).0, ty),
                });
            });
            scalars
        })
    }

    /// Writes a value that starts at `offset`. Threads may write neighbouring values at once, however small.
    #[track_caller]
    pub fn store<T: Value>(&mut self, offset: impl IntoIndex, value: impl IntoDevice<T::Expr>) {
        self.store_scalars(&T::layout(), offset.into_index(), leaves(&value.into_device()));
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn store_scalars(&mut self, layout: &Layout, offset: Handle, scalars: Vec<Handle>) {
        at_caller(|| {
            let (start, mut scalars) = (self.locate(layout, offset), scalars.into_iter());
            // The words of an aligned value are all its own, and so is their padding.
            let mut words = vec![None::<UInt>; if start.is_aligned { layout.size() as usize / 4 } else { 0 }];
            layout.for_each_scalar(&mut |offset, ty| {
                let bits = to_bits(scalars.next().expect("a handle for each scalar"));
                let (index, shift) = start.scalar(offset);
                if start.is_aligned {
                    for (word, bits) in words[offset as usize / 4..].iter_mut().zip(bits) {
                        *word = Some(word.map_or(bits << shift, |word| word | bits << shift));
                    }
                    return;
                }
                // Neither step touches a bit that is already right, so threads that race to write one value agree.
                let others = !((u32::MAX >> (32 - 8 * ty.size())).lift() << shift);
                for (op, value) in [(Op::And, others | bits[0] << shift), (Op::Or, bits[0] << shift)] {
                    with(|tracer| {
                        let word = tracer.element_leaves(self.0, index.0)?[0];
                        tracer.atomic(AtomicOp::Apply(op), word, value.0)
                    });
                }
            });
            for (word, at) in words.into_iter().zip(0u32..).filter_map(|(word, at)| Some((word?, at))) {
                let index = start.scalar(4 * at).0;
                with(|tracer| {
                    let mut leaves = tracer.element_leaves(self.0, index.0)?;
                    tracer.store(&mut leaves, &[word.0])
                });
            }
        })
    }

    fn word(&self, index: UInt) -> UInt {
        UInt::new(with(|tracer| Ok(tracer.element_leaves(self.0, index.0)?[0])))
    }

    fn locate(&self, layout: &Layout, offset: Handle) -> Start {
        let (offset, len) = (unsigned(offset), self.len());
        let align = layout.align().min(4);
        check((offset & (align - 1)).cmpeq(0), FaultKind::Misaligned, [offset, align.lift()]);
        check(offset.cmple(len) & (len - offset).cmpge(layout.size()), FaultKind::Bytes, [offset, len]);
        Start { offset, is_aligned: align == 4 }
    }
}

/// Where a value starts.
struct Start {
    offset: UInt,
    /// Whether that is surely on a word.
    is_aligned: bool,
}

impl Start {
    /// The word and the bit at which the value's byte `offset` lies.
    fn scalar(&self, offset: u32) -> (UInt, UInt) {
        if self.is_aligned {
            return ((self.offset >> 2u32) + offset / 4, (offset % 4 * 8).lift());
        }
        let at = self.offset + offset;
        (at >> 2u32, (at & 3) * 8)
    }
}

/// The scalar in the low bits of an integer.
fn from_bits(bits: Handle, ty: ir::Scalar) -> Handle {
    with(|tracer| {
        let bits =
            tracer.convert(Op::Cast, bits, if ty == ir::Scalar::Bool { ir::Scalar::U8 } else { ty.unsigned() })?;
        tracer.convert(if ty == ir::Scalar::Bool { Op::Cast } else { Op::Bitcast }, bits, ty)
    })
}

/// The one or two words that hold a scalar, extended with zeros.
fn to_bits(scalar: Handle) -> Vec<UInt> {
    let ty = scalar.ty();
    let bits =
        if ty == ir::Scalar::Bool { scalar } else { with(|tracer| tracer.convert(Op::Bitcast, scalar, ty.unsigned())) };
    let low = UInt::new(with(|tracer| tracer.convert(Op::Cast, bits, ir::Scalar::U32)));
    if ty.size() == 8 { vec![low, (Scalar::<u64>::new(bits) >> 32u32).cast()] } else { vec![low] }
}

impl Resource for Bytes {
    fn kind() -> ParamKind {
        ParamKind::Buffer(ir::Scalar::U32.into())
    }

    fn new(memory: Memory) -> Self {
        Self(memory)
    }
}
