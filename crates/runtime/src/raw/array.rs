//! Elements on a grid with strides.

use std::{fmt, ops::RangeBounds};

use smallvec::SmallVec;

use super::{
    Buffer, Element,
    buffer::{checked_len, resolve},
};
use crate::{Device, Error, Result, error::require};

/// The most axes that an array has.
pub const MAX_RANK: usize = 4;

type PerAxis<T> = SmallVec<[T; MAX_RANK]>;

/// A view of a buffer as a grid. A clone, and every view of it, shares the memory.
#[derive(Clone)]
pub struct Array {
    /// From the lowest element to the highest.
    buffer: Buffer,
    shape: PerAxis<usize>,
    strides: PerAxis<i64>,
    first: u32,
    unit_axis: Option<u8>,
    may_repeat: bool,
}

/// The number of elements in a shape that an array can have.
fn count(shape: &[usize]) -> Result<usize> {
    require!((1..=MAX_RANK).contains(&shape.len()), "an array has 1 to {MAX_RANK} axes, not {}", shape.len());
    let product = shape.iter().try_fold(1, |product, &extent| {
        checked_len(extent as u128, "an axis").map(|extent| product * u128::from(extent))
    })?;
    Ok(checked_len(product, "an array")? as usize)
}

impl Array {
    /// Zeros, with the last axis adjacent in memory.
    pub fn new(device: &Device, element: impl Into<Element>, shape: &[usize]) -> Result<Self> {
        Self::from_buffer(&Buffer::new(device, element, count(shape)?)?, shape)
    }

    /// A view of all of `buffer`, with the last axis adjacent in memory.
    pub fn from_buffer(buffer: &Buffer, shape: &[usize]) -> Result<Self> {
        let needed = count(shape)?;
        require!(needed == buffer.len(), "the shape {shape:?} has {needed} elements, not {}", buffer.len());
        let stride = |axis: usize| if needed == 0 { 0 } else { shape[axis + 1..].iter().product::<usize>() as i64 };
        Self::strided(buffer, shape, &(0..shape.len()).map(stride).collect::<PerAxis<_>>(), 0)
    }

    /// The view whose elements are those of `buffer` at `first + Σ coordinate × stride`. If two coordinates may give
    /// one element, as with a stride of 0, it can only be read.
    pub fn strided(buffer: &Buffer, shape: &[usize], strides: &[i64], first: usize) -> Result<Self> {
        let is_empty = count(shape)? == 0;
        require!(shape.len() == strides.len(), "the shape {shape:?} does not go with the strides {strides:?}");
        let (mut low, mut high) = (first as i128, first as i128);
        let moves = |axis: usize| !is_empty && shape[axis] > 1;
        for axis in (0..shape.len()).filter(|&axis| moves(axis)) {
            let reach = i128::from(strides[axis]) * (shape[axis] - 1) as i128;
            *(if reach < 0 { &mut low } else { &mut high }) += reach;
        }
        require!(
            is_empty || (low >= 0 && high < buffer.len() as i128),
            "the view reaches from element {low} to {high} of a buffer of {}",
            buffer.len()
        );
        let buffer = if is_empty { buffer.slice(0..0) } else { buffer.slice(low as usize..=high as usize) }?;

        // An axis that never moves can have any stride. With 1, an array of one element or none shares a compiled
        // variant with the usual ones. Otherwise only an axis that moves is worth walking in order.
        let strides: PerAxis<_> = (0..shape.len()).map(|axis| if moves(axis) { strides[axis] } else { 1 }).collect();
        let unit_axis = (0..shape.len()).rfind(|&axis| strides[axis] == 1 && (moves(axis) || low == high));

        // Elements are distinct if each stride steps over all that the smaller ones reach.
        let mut axes: PerAxis<_> = (0..shape.len()).filter(|&axis| moves(axis)).collect();
        axes.sort_by_key(|&axis| strides[axis].abs());
        let reach = axes.iter().try_fold(0, |reach, &axis| {
            let stride = strides[axis].abs();
            (stride > reach).then(|| reach + stride * (shape[axis] - 1) as i64)
        });
        Ok(Self {
            buffer,
            shape: shape.into(),
            strides,
            first: (first as i128 - low) as u32,
            unit_axis: unit_axis.map(|axis| axis as u8),
            may_repeat: reach.is_none(),
        })
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.buffer.device()
    }

    /// The type of its elements.
    pub fn element(&self) -> &Element {
        self.buffer.element()
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements in memory from one coordinate to the next, on each axis.
    pub fn strides(&self) -> &[i64] {
        &self.strides
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.shape.iter().product() }
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// The same elements as a buffer, if they lie in order with no gaps.
    pub fn as_buffer(&self) -> Option<&Buffer> {
        let in_order = |axis: usize| {
            self.shape[axis] == 1 || self.strides[axis] == self.shape[axis + 1..].iter().product::<usize>() as i64
        };
        (self.is_empty() || (0..self.shape.len()).all(in_order)).then_some(&self.buffer)
    }

    /// As [`as_buffer`](Self::as_buffer), with an error that says what to do.
    pub(crate) fn flatten(&self) -> Result<&Buffer> {
        let message = || format!("the elements of {self:?} are not in order in memory; copy it to a new array first");
        self.as_buffer().ok_or_else(|| Error::Invalid(message()))
    }

    /// A view with another shape, of an array whose elements lie in order with no gaps.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Self::from_buffer(self.flatten()?, shape)
    }

    /// A view of part of one axis.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = resolve(range, self.extent(axis)? as u32)?;
        self.along(axis, range.start as usize, range.len(), 1)
    }

    /// A view of every `step`th coordinate of one axis, from 0.
    pub fn step_by(&self, axis: usize, step: usize) -> Result<Self> {
        require!(step > 0, "cannot step through an axis by 0");
        let extent = self.extent(axis)?;
        self.along(axis, 0, extent.div_ceil(step), step.min(extent) as i64)
    }

    /// A view with one axis backwards.
    pub fn reverse(&self, axis: usize) -> Result<Self> {
        let extent = self.extent(axis)?;
        self.along(axis, extent.saturating_sub(1), extent, -1)
    }

    /// A view whose axis `k` is this one's `axes[k]`.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        let is_permutation = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
        require!(is_permutation, "{axes:?} does not name each of {rank} axes once");
        let (shape, strides): (PerAxis<_>, PerAxis<_>) =
            axes.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Self::strided(&self.buffer, &shape, &strides, self.first as usize)
    }

    /// A view with one axis fewer: the elements whose coordinate on `axis` is `index`.
    pub fn index_axis(&self, axis: usize, index: usize) -> Result<Self> {
        let Self { buffer, mut shape, mut strides, first, .. } = self.slice(axis, index..=index)?;
        shape.remove(axis);
        strides.remove(axis);
        Self::strided(&buffer, &shape, &strides, first as usize)
    }

    fn extent(&self, axis: usize) -> Result<usize> {
        require!(axis < self.shape.len(), "there is no axis {axis} in an array of shape {:?}", self.shape);
        Ok(self.shape[axis])
    }

    fn along(&self, axis: usize, start: usize, extent: usize, step: i64) -> Result<Self> {
        let (mut shape, mut strides) = (self.shape.clone(), self.strides.clone());
        // An empty view may start outside the buffer, where `strided` does not look at `first`.
        let first = i64::from(self.first) + start as i64 * strides[axis];
        shape[axis] = extent;
        strides[axis] *= step;
        Self::strided(&self.buffer, &shape, &strides, first.max(0) as usize)
    }

    /// The same view, with axes of extent 1 in front up to [`MAX_RANK`].
    pub(super) fn with_every_axis(&self) -> Result<Self> {
        let (mut shape, mut strides) = (self.shape.clone(), self.strides.clone());
        shape.insert_many(0, std::iter::repeat_n(1, MAX_RANK - self.shape.len()));
        strides.insert_many(0, std::iter::repeat_n(1, MAX_RANK - self.shape.len()));
        Self::strided(&self.buffer, &shape, &strides, self.first as usize)
    }

    /// The elements from its lowest to its highest, which is what a kernel is given.
    pub(super) fn bound(&self) -> &Buffer {
        &self.buffer
    }

    /// The same view of a buffer that is like its [bound](Self::bound) one.
    pub(super) fn moved_to(&self, buffer: &Buffer) -> Result<Self> {
        Self::strided(buffer, &self.shape, &self.strides, self.first as usize)
    }

    pub(super) fn first(&self) -> u32 {
        self.first
    }

    pub(super) fn unit_axis(&self) -> Option<u8> {
        self.unit_axis
    }

    /// Whether two coordinates may give one element.
    pub(super) fn may_repeat(&self) -> bool {
        self.may_repeat
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { shape, strides, .. }, device) = (self, &self.device().info().id);
        write!(f, "Array({shape:?} of {} with strides {strides:?} on {device})", self.element())
    }
}
