//! Transfers to and from arrays. Elements that are not in order in memory are moved by a kernel.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    panic::Location,
    sync::Arc,
};

use parking_lot::Mutex;
use umbel_ir::{Builder, Coords, Descriptor, Id, Kernel, Layout, Op, Param, ParamKind, Place, Root};

use super::{Argument, Array, Buffer, MAX_RANK, shader::Program};
use crate::{Device, Result, Stream, error::require};

/// A device's copying kernels, by element and by whether they take buffers.
#[derive(Default)]
pub(crate) struct Copiers(Mutex<HashMap<(Layout, bool), Arc<Program>>>);

impl Copiers {
    pub(super) fn get(&self, device: &Device, element: &Layout, is_row: bool) -> Result<Arc<Program>> {
        Ok(match self.0.lock().entry((element.clone(), is_row)) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(Program::new(device, copy_kernel(element, is_row))?.into()).clone(),
        })
    }
}

impl Array {
    /// Waits for the stream that wrote it last, fills `bytes` with the last axis fastest, and reports any fault.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.packed()?.read(bytes)
    }

    /// As [`read`](Self::read), into a new vector.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.packed()?.to_bytes()
    }

    /// Queues a copy of `bytes`, with the last axis fastest, into all of it.
    pub fn write(&self, stream: &Stream, bytes: &[u8]) -> Result<()> {
        if let Some(buffer) = self.as_buffer() {
            return buffer.write(stream, bytes);
        }
        let spare = self.spare()?;
        spare.write(stream, bytes)?;
        self.copy_from(stream, &spare)
    }

    /// Queues setting every element to `value`, the bytes of one.
    pub fn fill(&self, stream: &Stream, value: &[u8]) -> Result<()> {
        if let Some(buffer) = self.as_buffer() {
            return buffer.fill(stream, value);
        }
        let one = Buffer::new(self.device(), self.element().clone(), 1)?;
        one.fill(stream, value)?;
        self.copy_from(stream, &Self::strided(&one, self.shape(), &[0; MAX_RANK][..self.shape().len()], 0)?)
    }

    /// Queues a copy from an array of the same type and shape. The two may overlap.
    pub fn copy_from(&self, stream: &Stream, from: &Self) -> Result<()> {
        self.check_copy(from)?;
        if let (Some(to), Some(from)) = (self.as_buffer(), from.as_buffer()) {
            return to.copy_from(stream, from);
        }
        [self, from].iter().try_for_each(|array| array.bound().span().check_owner(stream))?;
        require!(!self.may_repeat(), "cannot write {self:?}, whose elements may overlap each other");
        if self.bound().span().overlaps(&from.bound().span()) {
            if self.device().validates() && self.shares_an_element(from) {
                self.bound().span().check_overlap(&from.bound().span())?;
            }
            let spare = self.spare()?;
            spare.copy_from(stream, from)?;
            return self.copy_from(stream, &spare);
        }
        let (device, from, to) = (self.device(), from.with_every_axis()?, self.with_every_axis()?);
        let program = device.0.copiers.get(device, self.element().layout(), false)?;
        program.dispatch(device, stream, to.copy_size(), &[Argument::Array(&from), Argument::Array(&to)])
    }

    /// Whether two different views of one memory have an element in common. Two columns of a grid have none, though
    /// their bytes interleave.
    fn shares_an_element(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.element_offsets(), other.element_offsets());
        let sorted: BTreeSet<_> = ours.iter().collect();
        ours != theirs && theirs.iter().any(|offset| sorted.contains(offset))
    }

    /// Where each element starts in its memory.
    fn element_offsets(&self) -> Vec<i64> {
        let size = i64::from(self.element().size());
        let first = self.bound().span().bytes.start as i64 + i64::from(self.first()) * size;
        self.shape().iter().zip(self.strides()).fold(vec![first], |starts, (&extent, &stride)| {
            starts.iter().flat_map(|start| (0..extent as i64).map(move |step| start + step * stride * size)).collect()
        })
    }

    pub(super) fn check_copy(&self, from: &Self) -> Result<()> {
        require!(self.shape() == from.shape(), "cannot copy the shape {:?} to {:?}", from.shape(), self.shape());
        require!(
            self.element() == from.element(),
            "cannot copy elements of `{}` to `{}`",
            from.element(),
            self.element()
        );
        Ok(())
    }

    /// The size of the dispatch that copies an array with every axis.
    pub(super) fn copy_size(&self) -> [u32; 3] {
        let extent = |axis: usize| self.shape()[axis] as u32;
        [extent(3), extent(2), extent(1) * extent(0)]
    }

    pub(super) fn spare(&self) -> Result<Self> {
        Self::new(self.device(), self.element().clone(), self.shape())
    }

    /// The elements in order, copied on the stream that wrote them if they are not so already.
    pub(super) fn packed(&self) -> Result<Buffer> {
        if let Some(buffer) = self.as_buffer() {
            return Ok(buffer.clone());
        }
        self.bound().span().memory.catch_up()?;
        let spare = self.spare()?;
        spare.copy_from(&self.bound().span().reader()?, self)?;
        Ok(spare.bound().clone())
    }
}

/// Copies between buffers, or between arrays of four axes, whose first two share the dispatch's z.
fn copy_kernel(element: &Layout, is_row: bool) -> Kernel {
    let mut kernel = Kernel::new("copy_array", Location::caller().into());
    let grid = ParamKind::Array { element: element.clone(), rank: MAX_RANK as u8, unit_axis: None };
    let kind = if is_row { ParamKind::Buffer(element.clone()) } else { grid };
    let from = kernel.add_param(Param::new("from", kind.clone(), false));
    let to = kernel.add_param(Param::new("to", kind.clone(), true));
    let mut builder = Builder::new(&mut kernel.main);
    let [x, y, z] = [0, 1, 2].map(|axis| builder.id(Id::Dispatch(axis)));
    let coords = if is_row {
        [x].into()
    } else {
        let extent = builder.descriptor(to, Descriptor::extent(&kind, 1));
        Coords::from_slice(&[builder.op(Op::Div, [z, extent]), builder.op(Op::Rem, [z, extent]), y, x])
    };
    let start = Place { root: Root::Resource(from), coords, indices: vec![], offset: 0 };
    builder.for_each_scalar(element, start, &mut |builder, place, ty| {
        let value = builder.load(place.clone(), ty);
        builder.store(Place { root: Root::Resource(to), ..place }, value);
    });
    kernel.main.body.insts = builder.finish();
    kernel
}
