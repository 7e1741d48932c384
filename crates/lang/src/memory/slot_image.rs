//! Reads the pixels of an image whose format is known only on the device.
//!
//! The branches go by the size of a channel, not by format, and each fetches all the pixels that a filter needs. So a
//! warp whose threads use many formats takes at most three.

use half::f16;
use umbel_ir::{self as ir, Constant, Op, Slot, srgb_to_linear};

use super::table;
use crate::{
    Scalar, select,
    tracer::{Handle, with},
};

type UInt = Scalar<u32>;
type Float = Scalar<f32>;

/// The words of a [`Slot`] that is known to hold an image.
#[derive(Clone, Copy)]
pub(super) struct SlotImage(pub [UInt; 4]);

/// One of the fields of a tag.
pub(super) fn field(tag: UInt, (lowest, width): (u32, u32)) -> UInt {
    tag >> lowest & ((1 << width) - 1)
}

/// A device `if` whose arms give any number of scalars.
fn branch(condition: Scalar<bool>, then: impl Fn() -> Vec<Handle>, otherwise: impl Fn() -> Vec<Handle>) -> Vec<Handle> {
    let arm = |body: &dyn Fn() -> Vec<Handle>| {
        let label = with(|tracer| Ok(tracer.open_arm()));
        let results = body();
        with(|tracer| tracer.close_arm(label, &results))
    };
    let (then, otherwise) = (arm(&then), arm(&otherwise));
    with(|tracer| {
        let condition = tracer.value(condition.0)?;
        Ok(tracer.branch(condition, then, otherwise)?.unwrap_or_default())
    })
}

/// A stored integer of 8 or 16 bits over its greatest value, correctly rounded with no division: the first product is
/// exact.
fn unorm(stored: UInt, bits: u32) -> Float {
    let (stored, greatest) = (stored.cast::<i32>().cast::<f32>(), f64::from((1 << bits) - 1));
    let head = (65536.0 / greatest).floor() / 65536.0;
    stored * head as f32 + stored * (greatest.recip() - head) as f32
}

/// A stored channel of 8 or 16 bits that has no curve and is no float.
fn widen(stored: UInt, bits: u32, texel: ir::Scalar) -> Handle {
    match texel {
        ir::Scalar::U32 => stored.0,
        ir::Scalar::I32 => ((stored << (32 - bits)).cast::<i32>() >> (32 - bits)).0,
        _ => unorm(stored, bits).0,
    }
}

impl SlotImage {
    fn field(self, which: (u32, u32)) -> UInt {
        field(self.0[Slot::TAG], which)
    }

    pub fn levels(self) -> UInt {
        self.field(Slot::LEVELS)
    }

    pub fn extent(self, axis: usize) -> UInt {
        (if axis < 2 { field(self.0[Slot::SIZE], (16 * axis as u32, 16)) } else { self.field(Slot::DEPTH) }) + 1
    }

    fn word(self, index: UInt) -> UInt {
        let index = self.0[Slot::FIRST] + index;
        UInt::new(with(|tracer| {
            let pool = tracer.pool(Slot::texels())?;
            let mut word = tracer.element_leaves(pool, index.0)?;
            tracer.read(&mut word, None).map(|()| word[0])
        }))
    }

    /// The first `channels` of each of these pixels, which count through all the levels.
    pub fn fetch(self, pixels: &[UInt], texel: ir::Scalar, channels: u32) -> Vec<Handle> {
        let pixels: Vec<_> = pixels.iter().map(|&pixel| self.0[Slot::LEN] + pixel).collect();
        let (size, stored) = (self.field(Slot::CHANNEL_SIZE), self.field(Slot::CHANNELS));
        let wider =
            || branch(size.cmpeq(1), || self.shorts(&pixels, texel, channels), || self.words(&pixels, texel, channels));
        let found = branch(size.cmpeq(0), || self.bytes(&pixels, texel, channels), wider);
        let has = [0u32, 1, 2, 2].map(|least| stored.cmpge(least));
        let or_missing = |(found, channel): (Handle, usize)| {
            let missing = Constant::from_int(texel, (channel == 3).into()).into();
            if channel == 0 { found } else { with(|tracer| tracer.op(Op::Select, &[has[channel].0, found, missing])) }
        };
        found.into_iter().zip((0..channels as usize).cycle()).map(or_missing).collect()
    }

    fn bytes(self, pixels: &[UInt], texel: ir::Scalar, channels: u32) -> Vec<Handle> {
        let stored = self.field(Slot::CHANNELS);
        let pixel = |&pixel: &UInt| self.word(pixel >> (2 - stored)) >> (pixel << (stored + 3) & 24);
        let words: Vec<_> = pixels.iter().map(pixel).collect();
        let decode = |decode: &dyn Fn(UInt, u32) -> Handle| -> Vec<Handle> {
            words.iter().flat_map(|&word| (0..channels).map(move |at| decode(word >> (8 * at) & 255, at))).collect()
        };
        let plain = || decode(&|byte, _| widen(byte, 8, texel));
        if texel != ir::Scalar::F32 {
            return plain();
        }
        let linear = table(&(0..=u8::MAX).map(srgb_to_linear).collect::<Vec<_>>());
        let curved = || decode(&|byte, at| if at < 3 { linear[byte].cast::<f32>().0 } else { unorm(byte, 8).0 });
        branch(self.field(Slot::SPECIAL).cmpne(0), curved, plain)
    }

    fn shorts(self, pixels: &[UInt], texel: ir::Scalar, channels: u32) -> Vec<Handle> {
        let (stored, is_half) = (self.field(Slot::CHANNELS), self.field(Slot::SPECIAL).cmpne(0));
        let decode = |bits: UInt| match texel {
            ir::Scalar::F32 => select(is_half, bits.cast::<u16>().bitcast::<f16>().cast::<f32>(), unorm(bits, 16)).0,
            _ => widen(bits, 16, texel),
        };
        let pixel = |&pixel: &UInt| {
            let index = select(stored.cmpeq(0), pixel >> 1u32, pixel << (stored >> 1u32));
            let mut words = vec![self.word(index) >> (pixel << (stored + 4) & 16)];
            words.extend((channels > 2).then(|| self.word(index + (stored >> 1u32))));
            (0..channels).map(|at| decode(words[at as usize / 2] >> (at % 2 * 16) & 0xffff)).collect::<Vec<_>>()
        };
        pixels.iter().flat_map(pixel).collect()
    }

    fn words(self, pixels: &[UInt], texel: ir::Scalar, channels: u32) -> Vec<Handle> {
        let stored = self.field(Slot::CHANNELS);
        let last = (UInt::ONE << stored) - 1;
        let channel = |pixel: UInt, at: u32| {
            let word = self.word((pixel << stored) + (last & at));
            with(|tracer| tracer.convert(Op::Bitcast, word.0, texel))
        };
        pixels.iter().flat_map(|&pixel| (0..channels).map(move |at| channel(pixel, at))).collect()
    }
}
