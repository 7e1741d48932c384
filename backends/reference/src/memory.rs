//! Buffers, and all the memory that one dispatch can reach.

use std::{
    ops::Range,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use umbel_backend::{Buffer, Error};
use umbel_ir::{Constant, Descriptor, FaultKind, Format, Param, ParamId, ParamKind, Scalar};

use crate::{
    arithmetic::{Registers, Slot},
    machine::Halt,
    program::{Address, Program, Register, Space},
};

pub fn zeros<T: bytemuck::Zeroable>(len: u64) -> Result<Vec<T>, Error> {
    let zeros = usize::try_from(len).ok().and_then(|len| bytemuck::try_zeroed_vec(len).ok());
    zeros.ok_or(Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>() as u64) })
}

/// Streams may use different bytes of one buffer at once, so buffers are locked in the order of their addresses.
pub struct HostBuffer(RwLock<Vec<u8>>);

impl Buffer for HostBuffer {}

impl HostBuffer {
    pub fn new(size: u64) -> Result<Self, Error> {
        zeros(size).map(RwLock::new).map(Self)
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Vec<u8>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Vec<u8>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Some bytes of a buffer.
#[derive(Clone)]
pub struct Span {
    pub buffer: Arc<HostBuffer>,
    pub range: Range<usize>,
}

enum Guard<'a> {
    Read(RwLockReadGuard<'a, Vec<u8>>),
    Write(RwLockWriteGuard<'a, Vec<u8>>),
}

/// Any resource, seen as a strided array.
#[derive(Default)]
struct View {
    guard: usize,
    range: Range<usize>,
    element_size: usize,
    len: u32,
    rank: usize,
    first: u32,
    extents: [u32; 4],
    strides: [u32; 4],
}

impl View {
    fn new(param: &Param, record: &[u8], lowered: bool) -> Self {
        let word = |offset: u32| Constant::read(Scalar::U32, &record[offset as usize..]).bits() as u32;
        let mut view = Self {
            element_size: param.element().map_or(0, |layout| layout.size() as usize),
            len: word(Descriptor::LEN),
            rank: param.rank().into(),
            extents: [word(Descriptor::LEN); 4],
            strides: [1; 4],
            ..Self::default()
        };
        if lowered {
            return view;
        }
        let mut packed = 1u32;
        for axis in 0..param.rank() {
            let extent = word(Descriptor::extent(&param.kind, axis));
            view.extents[usize::from(axis)] = extent;
            (view.strides[usize::from(axis)], view.first) = match param.kind {
                ParamKind::Array { rank, .. } => (word(Descriptor::stride(rank, axis)), word(Descriptor::first(rank))),
                _ => (packed, 0),
            };
            packed = packed.wrapping_mul(extent);
        }
        view
    }
}

/// The memory of one dispatch, with the locals and shared memory of its current batch.
pub struct Memory<'a> {
    program: &'a Program,
    arguments: &'a [u8],
    /// One for each distinct buffer.
    guards: Vec<Guard<'a>>,
    /// One for each parameter.
    views: Vec<View>,
    locals: Vec<u8>,
    shared: Vec<u8>,
}

impl<'a> Memory<'a> {
    pub fn new(program: &'a Program, arguments: &'a [u8], spans: &'a [Span], slots: usize) -> Result<Self, Error> {
        let mut views: Vec<View> = program.params.iter().map(|_| View::default()).collect();
        let mut buffers: Vec<(&Arc<HostBuffer>, bool)> = spans.iter().map(|span| (&span.buffer, false)).collect();
        buffers.sort_by_key(|(buffer, _)| Arc::as_ptr(buffer));
        buffers.dedup_by_key(|(buffer, _)| Arc::as_ptr(buffer));
        let resources = program.params.iter().enumerate().filter(|(_, param)| param.is_resource());
        for ((index, param), span) in resources.zip(spans) {
            let guard = buffers.partition_point(|(buffer, _)| Arc::as_ptr(buffer) < Arc::as_ptr(&span.buffer));
            buffers[guard].1 |= param.writable;
            let record = &arguments[program.records[index] as usize..];
            views[index] = View { guard, range: span.range.clone(), ..View::new(param, record, program.lowered) };
        }
        let lock = |(buffer, written): (&'a Arc<HostBuffer>, bool)| match written {
            true => Guard::Write(buffer.write()),
            false => Guard::Read(buffer.read()),
        };
        let (locals, shared) = (zeros(program.locals_size as u64 * slots as u64)?, zeros(program.shared_size as u64)?);
        Ok(Self { program, arguments, guards: buffers.into_iter().map(lock).collect(), views, locals, shared })
    }

    pub fn clear_shared(&mut self) {
        self.shared.fill(0);
    }

    pub fn clear_locals(&mut self, range: Range<usize>, slot: Slot) {
        self.locals[slot * self.program.locals_size..][range].fill(0);
    }

    /// Which of the dispatch's buffers a resource lies in, if any argument may write that buffer.
    pub fn written_buffer(&self, param: ParamId) -> Option<usize> {
        Some(self.views[param.index()].guard).filter(|&guard| matches!(self.guards[guard], Guard::Write(_)))
    }

    /// The index in a resource's bound range of the element that holds a position.
    pub fn element_at(&self, param: ParamId, position: usize) -> u32 {
        let view = &self.views[param.index()];
        ((position - view.range.start) / view.element_size) as u32
    }

    /// The format of the image that an address is in.
    pub fn format(&self, address: &Address) -> Result<Format, Halt> {
        if let Space::Resource(param) = address.space
            && let ParamKind::Image { format: Some(format), .. } = self.program.params[param.index()].kind
        {
            return Ok(format);
        }
        Err(Halt::Broken("an image has no format".into()))
    }

    pub fn load(
        &self,
        address: &Address,
        result: Register,
        registers: &mut Registers,
        active: &[Slot],
    ) -> Result<(), Halt> {
        let bytes = self.bytes(address.space);
        for &slot in active {
            let at = self.locate(address, registers, slot, false)?;
            // Most values are words, and a copy of a known size is no call.
            match bytes[at..].first_chunk() {
                Some(&word) if result.ty.size() == 4 => {
                    registers.set_bits(result, slot, u32::from_le_bytes(word).into())
                }
                _ => registers.set(result, slot, Constant::read(result.ty, &bytes[at..])),
            }
        }
        Ok(())
    }

    pub fn store(
        &mut self,
        address: &Address,
        value: Register,
        registers: &Registers,
        active: &[Slot],
    ) -> Result<(), Halt> {
        for &slot in active {
            let at = self.locate(address, registers, slot, true)?;
            let bytes = &mut self.bytes_mut(address.space)[at..];
            match bytes.first_chunk_mut() {
                Some(word) if value.ty.size() == 4 => *word = (registers.bits(value, slot) as u32).to_le_bytes(),
                _ => registers.get(value, slot).write(bytes),
            }
        }
        Ok(())
    }

    /// Checks a thread's coordinates and indices, and gives the position of its scalar in the address's space.
    #[inline(always)]
    pub fn locate(&self, address: &Address, registers: &Registers, slot: Slot, write: bool) -> Result<usize, Halt> {
        let below = |register, bound: u32, kind| match registers.bits(register, slot) {
            index if index < bound.into() => Ok(index as u32),
            index => Err(Halt::Implicit { slot, kind, values: [index, bound.into()] }),
        };
        let mut position = address.offset;
        match address.space {
            Space::Locals => position += slot * self.program.locals_size,
            Space::Resource(param) => {
                let view = &self.views[param.index()];
                let mut element = view.first;
                for (axis, &coord) in address.coords.iter().enumerate() {
                    // One coordinate into an image counts the pixels of all its levels.
                    let extent = if address.coords.len() < view.rank { view.len } else { view.extents[axis] };
                    let coord = below(coord, extent, FaultKind::Bounds { param, axis: axis as u8, write })?;
                    element = element.wrapping_add(coord.wrapping_mul(view.strides[axis]));
                }
                let start = view.range.start + element as usize * view.element_size;
                if start + view.element_size > view.range.end {
                    return Err(Halt::Broken("an argument's record does not describe its binding".into()));
                }
                position += start;
            }
            _ => {}
        }
        for subscript in &address.subscripts {
            position += below(subscript.index, subscript.len, FaultKind::Index)? as usize * subscript.stride as usize;
        }
        Ok(position)
    }

    #[inline]
    pub fn bytes(&self, space: Space) -> &[u8] {
        match space {
            Space::Arguments => self.arguments,
            Space::Locals => &self.locals,
            Space::Shared => &self.shared,
            Space::Table(table) => &self.program.tables[table].bytes,
            Space::Resource(param) => match &self.guards[self.views[param.index()].guard] {
                Guard::Read(bytes) => bytes,
                Guard::Write(bytes) => bytes,
            },
        }
    }

    #[inline]
    pub fn bytes_mut(&mut self, space: Space) -> &mut [u8] {
        match space {
            Space::Locals => &mut self.locals,
            Space::Shared => &mut self.shared,
            Space::Resource(param) => match &mut self.guards[self.views[param.index()].guard] {
                Guard::Write(bytes) => bytes,
                Guard::Read(_) => unreachable!("the verifier refuses a write to a read-only resource"),
            },
            Space::Arguments | Space::Table(_) => unreachable!("the verifier refuses a write to read-only memory"),
        }
    }
}
