//! NumPy arrays as arguments: each is lent to the device for one dispatch.

use std::{ops::Range, ptr::NonNull};

use numpy::{
    PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods,
    npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE},
};
use pyo3::prelude::*;
use smallvec::SmallVec;
use umbel::{
    Device, Result,
    raw::{
        self, Element, Loan, MAX_RANK,
        extension::backend_device,
        ir::{Param, ParamKind},
    },
};

use crate::argument::Held;

/// The arrays that a buffer or an array parameter takes as they are.
pub struct Taker {
    /// The dtype of the array, and the last axes, which together make one element.
    dtype: Py<PyArrayDescr>,
    last_axes: Vec<usize>,
    element: Element,
    /// A buffer has none.
    rank: Option<usize>,
    is_written: bool,
}

/// Where an array's elements lie.
pub struct View<'a> {
    taker: &'a Taker,
    /// Which argument it is.
    index: usize,
    /// From the lowest element to the end of the highest.
    bytes: Range<usize>,
    first: usize,
    shape: SmallVec<[usize; MAX_RANK]>,
    strides: SmallVec<[i64; MAX_RANK]>,
}

impl Taker {
    /// `dtype` is that of one element. It gives nothing for a parameter of another kind or size.
    pub fn new(param: &Param, dtype: &Bound<'_, PyArrayDescr>) -> Option<Self> {
        let (layout, rank) = match &param.kind {
            ParamKind::Buffer(element) => (element, None),
            ParamKind::Array { element, rank, .. } => (element, Some(usize::from(*rank))),
            _ => return None,
        };
        let (mut base, mut last_axes) = (dtype.clone(), Vec::new());
        while base.has_subarray() {
            last_axes.extend(base.shape());
            base = base.base();
        }
        let (element, size) = (Element::from(layout.clone()), dtype.itemsize());
        (size == element.size() as usize && size > 0 && !dtype.has_object()).then(|| Self {
            dtype: base.unbind(),
            last_axes,
            element,
            rank,
            is_written: param.writable,
        })
    }

    /// It gives nothing for an array that is wrong, or that has to be copied first.
    pub fn view(&self, array: &Bound<'_, PyUntypedArray>, index: usize) -> Option<View<'_>> {
        // SAFETY: it is an array, which no other thread changes while this one is attached.
        let (first, flags) = unsafe {
            let fields = &*_PyArray_GET_ITEM_DATA(array.as_array_ptr());
            (fields.data.expose_provenance(), fields.flags)
        };
        let (size, rank) = (self.element.size() as usize, array.ndim().checked_sub(self.last_axes.len())?);
        let ((shape, last_axes), (steps, last_steps)) = (array.shape().split_at(rank), array.strides().split_at(rank));
        let fits = *last_axes == *self.last_axes
            && array.dtype().is_equiv_to(self.dtype.bind(array.py()))
            && (flags & NPY_ARRAY_WRITEABLE != 0 || !self.is_written)
            && self.rank.map_or_else(|| array.is_c_contiguous(), |expected| expected == rank);
        if !fits {
            return None;
        }
        let count: usize = shape.iter().product();
        let mut view =
            View { taker: self, index, bytes: first..first, first, shape: shape.into(), strides: SmallVec::new() };
        if self.rank.is_none() || count == 0 {
            view.bytes.end += count * size;
            view.strides.resize(rank, 0);
            return Some(view);
        }
        let mut packed = size;
        for (&extent, &step) in last_axes.iter().zip(last_steps) {
            packed /= extent;
            if extent > 1 && step != packed as isize {
                return None;
            }
        }
        view.bytes.end += size;
        for (&extent, &step) in shape.iter().zip(steps) {
            if extent > 1 && step % size as isize != 0 {
                return None;
            }
            let side = if step < 0 { &mut view.bytes.start } else { &mut view.bytes.end };
            *side = side.checked_add_signed(step.checked_mul(extent as isize - 1)?)?;
            view.strides.push((step / size as isize) as i64);
        }
        Some(view)
    }
}

impl View<'_> {
    fn size(&self) -> usize {
        self.taker.element.size() as usize
    }

    fn has_gaps(&self) -> bool {
        self.bytes.len() > self.shape.iter().product::<usize>().saturating_mul(self.size())
    }

    /// The argument, within a buffer that starts at `start`.
    fn within(&self, buffer: &raw::Buffer, start: usize) -> Result<Held> {
        let at = |address: usize| (address - start) / self.size();
        match self.taker.rank {
            None => buffer.slice(at(self.bytes.start)..at(self.bytes.end)).map(Held::Buffer),
            Some(_) => raw::Array::strided(buffer, &self.shape, &self.strides, at(self.first)).map(Held::Array),
        }
    }
}

/// The loans of one dispatch.
pub type Loans = SmallVec<[Loan; 4]>;

/// Lends the views and puts them among the arguments, or else gives the index of one that has to be copied first.
///
/// Views that overlap share a loan if any of them is written, so that the kernel is compiled for that overlap.
///
/// # Safety
///
/// The arrays outlive the loans.
pub unsafe fn lend(device: &Device, views: &mut [View<'_>], arguments: &mut [Held]) -> Result<Result<Loans, usize>> {
    views.sort_unstable_by_key(|view| view.bytes.start);
    let (mut groups, mut rest) = (SmallVec::<[_; 4]>::new(), &*views);
    while let Some(lowest) = rest.first() {
        let (mut bytes, mut len) = (lowest.bytes.clone(), 1);
        while let Some(next) = rest.get(len).filter(|next| next.bytes.start < bytes.end) {
            (bytes.end, len) = (bytes.end.max(next.bytes.end), len + 1);
        }
        let group;
        (group, rest) = rest.split_at(len);
        if group.iter().any(|view| view.taker.is_written) {
            groups.push((group, bytes, true));
        } else {
            groups.extend(group.chunks(1).map(|alone| (alone, alone[0].bytes.clone(), false)));
        }
    }
    if let Some(index) = groups.iter().find_map(|(group, bytes, _)| misfit(device, group, bytes)) {
        return Ok(Err(index));
    }
    let mut loans = Loans::new();
    for (group, bytes, is_written) in groups {
        let start = NonNull::new(std::ptr::with_exposed_provenance_mut(bytes.start)).unwrap_or(NonNull::dangling());
        let memory = NonNull::slice_from_raw_parts(start, bytes.len());
        // SAFETY: the bytes lie within the arrays, which NumPy lets be written if the kernel does, and which hold no
        // objects. No other loan of this dispatch shares written bytes. As with NumPy's own functions, it is for the
        // program to keep its other threads off them meanwhile.
        let loan = unsafe { Loan::new(device, group[0].taker.element.clone(), memory, is_written) }?;
        for view in group {
            arguments[view.index] = view.within(loan.buffer(), bytes.start)?;
        }
        loans.push(loan);
    }
    Ok(Ok(loans))
}

/// A view that cannot be part of one loan of `bytes`.
fn misfit(device: &Device, group: &[View<'_>], bytes: &Range<usize>) -> Option<usize> {
    let element = &group[0].taker.element;
    let is_foreign = |view: &&View<'_>| {
        view.taker.element != *element || !(view.bytes.start - bytes.start).is_multiple_of(view.size())
    };
    // A loan that is a copy would carry the gaps too, and put them back over what other threads have written there.
    let is_in_place = || {
        bytes.start.is_multiple_of(element.layout().align() as usize)
            && u32::try_from(bytes.len() / element.size() as usize).is_ok()
            // SAFETY: the buffer is dropped unused.
            && matches!(unsafe { backend_device(device).wrap_host_memory(bytes.start, bytes.len()) }, Ok(Some(_)))
    };
    let gapped = || group.iter().find(|view| view.has_gaps()).filter(|_| !is_in_place());
    group.iter().find(is_foreign).or_else(gapped).map(|view| view.index)
}
