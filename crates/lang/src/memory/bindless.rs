//! Buffers and images that each thread chooses by a number.

use umbel_ir::{FaultKind, Layout, ParamKind, Role, Slot};

use super::{
    Bytes, Image, Image2d, Image3d, IntoIndex, Resource, Slice, Texel,
    index::{check, unsigned},
    slot_image::{SlotImage, field},
};
use crate::{
    Scalar, Value,
    tracer::{Handle, Memory, at_caller, with},
    values::build,
};

type UInt = Scalar<u32>;

/// A bindless array inside a kernel: numbered slots, each empty or holding a buffer or an image. Threads may use
/// different slots.
///
/// Using a slot that is out of range, is empty or holds another type is a fault. Its buffers can be written if the
/// parameter is `&mut`; its images are only read.
pub struct Bindless(Memory);

impl Bindless {
    /// The number of slots.
    #[track_caller]
    pub fn len(&self) -> UInt {
        UInt::new(with(|tracer| tracer.length(self.0)))
    }

    /// Whether there are no slots.
    #[track_caller]
    pub fn is_empty(&self) -> Scalar<bool> {
        self.len().cmpeq(0)
    }

    /// Whether a slot holds anything.
    #[track_caller]
    pub fn is_set(&self, slot: impl IntoIndex) -> Scalar<bool> {
        at_caller(|| self.words(unsigned(slot.into_index()))[Slot::TAG].cmpne(0))
    }

    /// The buffer of `T` in a slot.
    #[track_caller]
    pub fn buffer<T: Value>(&self, slot: impl IntoIndex) -> Slice<T> {
        Slice::new(self.window(T::layout(), slot.into_index()))
    }

    /// The byte buffer, or the buffer of `u32`, in a slot.
    #[track_caller]
    pub fn bytes(&self, slot: impl IntoIndex) -> Bytes {
        Bytes::new(self.window(u32::layout(), slot.into_index()))
    }

    /// The 2D image in a slot. It may have any format whose channels read as `X`'s.
    #[track_caller]
    pub fn image<X: Texel>(&self, slot: impl IntoIndex) -> Image2d<X> {
        at_caller(|| self.any_image(slot))
    }

    /// The 3D image in a slot.
    #[track_caller]
    pub fn image_3d<X: Texel>(&self, slot: impl IntoIndex) -> Image3d<X> {
        at_caller(|| self.any_image(slot))
    }

    fn words(&self, slot: UInt) -> [UInt; 4] {
        build(&with(|tracer| {
            let mut words = tracer.element_leaves(self.0, slot.0)?;
            tracer.read(&mut words, None).map(|()| words)
        }))
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn window(&self, element: Layout, slot: Handle) -> Memory {
        at_caller(|| {
            let slot = unsigned(slot);
            let words = self.words(slot);
            check(words[Slot::TAG].cmpeq(Slot::buffer_tag(&element)), FaultKind::Slot, [slot, words[Slot::TAG]]);
            with(|tracer| tracer.window(self.0, element, words[Slot::FIRST].0, words[Slot::LEN].0))
        })
    }

    fn any_image<X: Texel, const N: usize>(&self, slot: impl IntoIndex) -> Image<X, N> {
        let slot = unsigned(slot.into_index());
        let words = self.words(slot);
        let is_wanted = field(words[Slot::TAG], Slot::KIND).cmpeq(Slot::image_tag(X::SCALAR, N as u8));
        check(is_wanted, FaultKind::Slot, [slot, words[Slot::TAG]]);
        Image::in_slot(SlotImage(words))
    }
}

impl Resource for Bindless {
    const ROLE: Role = Role::Slots;

    fn kind() -> ParamKind {
        ParamKind::Buffer(Slot::layout())
    }

    fn new(memory: Memory) -> Self {
        Self(memory)
    }
}
