//! Arguments that a tape owns, and memory that stands in for theirs.

use std::collections::HashMap;

use umbel_ir::{Layout, Scalar};

use crate::{
    Device, Error, Result,
    accel::Edition,
    raw::{Accel, Argument, Array, Bindless, Buffer, Image, memory::Span},
};

/// Tells one memory from every other that is alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(usize);

#[derive(Clone)]
pub enum Operand {
    /// With the buffer that stands for it, if it is a variable.
    Value(Box<[u8]>, Option<Buffer>),
    Buffer(Buffer),
    Array(Array),
    Image(Image),
    /// The tape counts what it holds as constant.
    Bindless(Bindless),
    /// With the build that it had then. A tape keeps that build's buffer instead.
    Accel(Accel, Edition),
}

impl From<Argument<'_>> for Operand {
    fn from(argument: Argument<'_>) -> Self {
        match argument {
            Argument::Value(bytes) => Self::Value(bytes.into(), None),
            Argument::Buffer(buffer) => Self::Buffer(buffer.clone()),
            Argument::Array(array) => Self::Array(array.clone()),
            Argument::Image(image) => Self::Image(image.clone()),
            Argument::Bindless(array) => Self::Bindless(array.clone()),
            Argument::Accel(accel) => Self::Accel(accel.clone(), accel.edition()),
        }
    }
}

impl Operand {
    pub fn argument(&self) -> Argument<'_> {
        match self {
            Self::Value(bytes, _) => Argument::Value(bytes),
            Self::Buffer(buffer) => Argument::Buffer(buffer),
            Self::Array(array) => Argument::Array(array),
            Self::Image(image) => Argument::Image(image),
            Self::Bindless(array) => Argument::Bindless(array),
            Self::Accel(accel, _) => Argument::Accel(accel),
        }
    }

    /// The elements that it covers, unless it is an image or a constant.
    pub fn row(&self) -> Option<&Buffer> {
        match self {
            Self::Value(_, variable) => variable.as_ref(),
            Self::Buffer(buffer) => Some(buffer),
            Self::Array(array) => Some(array.bound()),
            Self::Image(_) | Self::Bindless(_) | Self::Accel(..) => None,
        }
    }

    pub fn span(&self) -> Option<Span<'_>> {
        self.row().map(Buffer::span).or_else(|| self.argument().span())
    }

    pub fn key(&self) -> Option<Key> {
        self.span().map(|span| Key(std::ptr::from_ref(span.memory).addr()))
    }

    pub fn size(&self) -> u64 {
        self.span().map_or(0, |span| span.size())
    }

    pub fn has_floats(&self) -> bool {
        let mut found = matches!(self, Self::Image(image) if image.format().texel().is_float());
        self.row().iter().for_each(|row| row.element().layout().for_each_scalar(&mut |_, ty| found |= ty.is_float()));
        found
    }

    /// All of its memory.
    pub fn whole(&self) -> Self {
        match self {
            Self::Image(image) => Self::Image(image.whole()),
            _ => self.row().map_or_else(|| self.clone(), |row| Self::Buffer(row.whole())),
        }
    }

    /// The same view of a twin of its whole memory. In a shadow that of an image is an array of its first level.
    pub fn within(&self, twin: &Self) -> Result<Self> {
        match (self, self.row(), twin) {
            (_, Some(row), Self::Buffer(whole)) => self.moved_to(&Self::Buffer(row.within(whole)?)),
            (Self::Image(image), _, Self::Image(whole)) => Ok(Self::Image(image.within(whole.memory(), 0))),
            (Self::Image(image), _, Self::Buffer(shadow)) => {
                let shape: Vec<_> = image.size().iter().rev().map(|&extent| extent as usize).collect();
                Array::from_buffer(&levels_in(image, shadow)?.slice(..image.pixels() as usize)?, &shape)
                    .map(Self::Array)
            }
            _ => Ok(twin.clone()),
        }
    }

    /// The same view of a copy of just what it covers.
    pub fn moved_to(&self, copy: &Self) -> Result<Self> {
        match (self, copy) {
            (Self::Array(array), Self::Buffer(row)) => array.moved_to(row).map(Self::Array),
            _ => Ok(copy.clone()),
        }
    }

    /// A copy of what it covers: a buffer or an image.
    pub fn saved(&self, device: &Device) -> Result<Self> {
        let copy = match (self, self.row()) {
            (Self::Image(image), _) => {
                Self::Image(Image::with_levels(device, image.format(), image.size(), image.levels())?)
            }
            (_, Some(row)) => Self::Buffer(Buffer::new(device, row.element().clone(), row.len())?),
            _ => self.clone(),
        };
        copy.restore(device, self)?;
        Ok(copy)
    }

    /// Queues a copy from something that covers as much.
    pub fn restore(&self, device: &Device, from: &Self) -> Result<()> {
        self.span().zip(from.span()).map_or(Ok(()), |(to, from)| to.copy_from(device.default_stream(), &from))
    }

    /// Zeros for the cotangents of a whole memory.
    pub fn shadow(&self, device: &Device) -> Result<Self> {
        match (self, self.row()) {
            (Self::Image(image), _) => {
                Buffer::new(device, Layout::array(Scalar::F32, 4), image.all_pixels() as usize).map(Self::Buffer)
            }
            (_, Some(row)) => Buffer::new(device, row.element().clone(), row.len()).map(Self::Buffer),
            _ => Ok(self.clone()),
        }
    }

    pub fn into_array(self) -> Result<Array> {
        match self {
            Self::Array(array) => Ok(array),
            Self::Buffer(buffer) => Array::from_buffer(&buffer, &[buffer.len()]),
            _ => Err(Error::Internal("the tape took an image or a value for an array".into())),
        }
    }
}

/// The part of a shadow that belongs to all the levels of an image.
pub fn levels_in(image: &Image, shadow: &Buffer) -> Result<Buffer> {
    shadow.slice(image.start() as usize..)?.slice(..image.all_pixels() as usize)
}

/// For each of some memories, another that is like it. It keeps both alive.
#[derive(Default)]
pub struct Twins {
    pairs: HashMap<Key, (Operand, Operand)>,
    size: u64,
}

impl Twins {
    pub fn insert(&mut self, original: &Operand, twin: Operand) {
        self.size += twin.size();
        self.pairs.extend(original.key().map(|key| (key, (original.clone(), twin))));
    }

    pub fn get(&self, original: &Operand) -> Option<&Operand> {
        self.pairs.get(&original.key()?).map(|(_, twin)| twin)
    }

    /// The same view of the twin, if there is one.
    pub fn view(&self, original: &Operand) -> Result<Operand> {
        self.get(original).map_or_else(|| Ok(original.clone()), |twin| original.within(twin))
    }

    pub fn retain(&mut self, keep: impl Fn(Key) -> bool) {
        self.pairs.retain(|&key, _| keep(key));
        self.size = self.pairs.values().map(|(_, twin)| twin.size()).sum();
    }

    /// The bytes in the twins.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// More twins of the same memories, that hold what these do.
    pub fn saved(&self, device: &Device) -> Result<Self> {
        let mut copies = Self::default();
        for (original, twin) in self.pairs.values() {
            copies.insert(original, twin.saved(device)?);
        }
        Ok(copies)
    }

    pub fn restore(&self, device: &Device, from: &Self) -> Result<()> {
        self.pairs.iter().try_for_each(|(key, (_, twin))| twin.restore(device, &from.pairs[key].1))
    }
}
