//! Transfers to and from arrays. Elements that are not in order in memory are moved by a kernel.

use std::{collections::HashMap, panic::Location, sync::Arc};

use parking_lot::Mutex;
use umbel_ir::{
    Builder, Coords, Descriptor, Exit, Id, Index, InstKind, Kernel, Layout, Op, Param, ParamId, ParamKind, Place, Root,
    Scalar, Values,
};

use super::{Argument, Array, Buffer, MAX_RANK, shader::Program};
use crate::{Device, Result, Stream, error::require};

/// A device's copying kernels, by element.
#[derive(Default)]
pub(crate) struct Copiers(Mutex<HashMap<Layout, Arc<Program>>>);

impl Copiers {
    fn get(&self, device: &Device, element: &Layout) -> Result<Arc<Program>> {
        let mut programs = self.0.lock();
        if !programs.contains_key(element) {
            programs.insert(element.clone(), Program::new(device, copy_kernel(element))?.into());
        }
        Ok(programs[element].clone())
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
        require!(self.shape() == from.shape(), "cannot copy the shape {:?} to {:?}", from.shape(), self.shape());
        require!(
            self.element() == from.element(),
            "cannot copy elements of `{}` to `{}`",
            from.element(),
            self.element()
        );
        if let (Some(to), Some(from)) = (self.as_buffer(), from.as_buffer()) {
            return to.copy_from(stream, from);
        }
        [self, from].iter().try_for_each(|array| array.bound().span().check_owner(stream))?;
        require!(!self.may_repeat(), "cannot write {self:?}, whose elements may overlap each other");
        if self.bound().span().overlaps(&from.bound().span()) {
            let spare = self.spare()?;
            spare.copy_from(stream, from)?;
            return self.copy_from(stream, &spare);
        }
        let (device, from, to) = (self.device(), from.with_every_axis()?, self.with_every_axis()?);
        let extent = |axis: usize| to.shape()[axis] as u32;
        let size = [extent(3), extent(2), extent(1) * extent(0)];
        let program = device.0.copiers.get(device, self.element().layout())?;
        program.dispatch(device, stream, size, &[Argument::Array(&from), Argument::Array(&to)])
    }

    fn spare(&self) -> Result<Self> {
        Self::new(self.device(), self.element().clone(), self.shape())
    }

    /// The elements in order, copied on the stream that wrote them if they are not so already.
    pub(crate) fn packed(&self) -> Result<Buffer> {
        if let Some(buffer) = self.as_buffer() {
            return Ok(buffer.clone());
        }
        let (spare, writer) = (self.spare()?, self.bound().span().memory.usage.writer());
        spare.copy_from(writer.as_ref().unwrap_or(self.device().default_stream()), self)?;
        Ok(spare.bound().clone())
    }
}

/// Copies between arrays of four axes. The first two share the dispatch's z.
fn copy_kernel(element: &Layout) -> Kernel {
    let mut kernel = Kernel::new("copy_array", Location::caller().into());
    let kind = ParamKind::Array { element: element.clone(), rank: MAX_RANK as u8, unit_axis: None };
    let from = kernel.add_param(Param::new("from", kind.clone(), false));
    let to = kernel.add_param(Param::new("to", kind.clone(), true));
    let mut builder = Builder::new(&mut kernel.main);
    let [x, y, z] = [0, 1, 2].map(|axis| builder.id(Id::Dispatch(axis)));
    let extent = builder.descriptor(to, Descriptor::extent(&kind, 1));
    let coords = Coords::from_slice(&[builder.op(Op::Div, [z, extent]), builder.op(Op::Rem, [z, extent]), y, x]);
    copy_part(&mut builder, element, Place { root: Root::Resource(from), coords, indices: vec![], offset: 0 }, to);
    kernel.main.body.insts = builder.finish();
    kernel
}

/// Copies the part of an element at `from` to the same place in `to`.
fn copy_part(builder: &mut Builder<'_>, layout: &Layout, mut from: Place, to: ParamId) {
    match layout {
        Layout::Scalar(ty) => {
            let value = builder.load(from.clone(), *ty);
            builder.store(Place { root: Root::Resource(to), ..from }, value);
        }
        Layout::Struct { fields, .. } => {
            for field in fields.iter() {
                copy_part(builder, &field.layout, Place { offset: from.offset + field.offset, ..from.clone() }, to);
            }
        }
        Layout::Array { element, len } => {
            let body = builder.region(&[Scalar::U32], |builder, label, counter| {
                from.indices.push(Index { value: counter[0], stride: element.size(), len: *len });
                copy_part(builder, element, from, to);
                Exit::Continue(label, Values::new())
            });
            builder.inst(InstKind::For { start: 0u32.into(), end: (*len).into(), init: Values::new(), body }, &[]);
        }
    }
}
