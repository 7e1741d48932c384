//! Where the host keeps an element's leaves. Rust's `Index` must return a reference, so they need a cell that outlives it.

use std::{
    any::{Any, TypeId},
    ptr::NonNull,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use rustc_hash::FxHashMap;

use crate::{
    DeviceValue,
    tracer::{Handle, Memory, PlaceId, Tracer, fingerprint, try_with, with},
    values::{address_of, build, leaves},
};

/// Tells the tracer that the leaves of `place` live in `home`.
pub(crate) fn settle<D: DeviceValue>(tracer: &mut Tracer, place: PlaceId, home: &D) {
    let (start, mut offsets) = (address_of(home), vec![0; size_of::<D>() / size_of::<Handle>()]);
    home.visit_leaves(&mut |leaf| {
        offsets[(address_of(leaf) - start) / size_of::<Handle>()] = leaf.leaf().map_or(0, |(_, offset)| offset);
    });
    tracer.settle(place, start, offsets);
}

/// The cell for an element that is only read.
///
/// Nothing bounds the reference's life, so the cell is never freed. It names its place by number alone and so serves
/// every later trace: there are only as many cells as the largest kernel needs.
pub(super) fn share<D: DeviceValue>(tracer: &mut Tracer, place: PlaceId, leaves: Vec<Handle>) -> &'static D {
    type Key = (TypeId, Vec<Option<(PlaceId, u32)>>);
    static CELLS: LazyLock<Mutex<FxHashMap<Key, &'static (dyn Any + Send + Sync)>>> = LazyLock::new(Mutex::default);

    let key = (TypeId::of::<D>(), leaves.iter().map(|leaf| leaf.leaf()).collect());
    let cell: &'static dyn Any =
        *CELLS.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(|| {
            Box::leak(Box::new(build::<D>(&leaves.into_iter().map(Handle::for_any_trace).collect::<Vec<_>>())))
        });
    let cell = cell.downcast_ref().expect("the key holds the type");
    tracer.share(place);
    settle(tracer, place, cell);
    cell
}

/// The element of `memory` at `coords`, to read.
#[track_caller]
pub(super) fn element<D: DeviceValue>(memory: Memory, coords: &[Handle]) -> &'static D {
    with(|tracer| {
        let (place, layout) = tracer.element(memory, coords)?;
        Ok(share(tracer, place, tracer.leaves(place, 0, &layout)))
    })
}

trait Lent: Send + Sync {
    fn leaves(&self) -> Vec<Handle>;
}

impl<D: DeviceValue> Lent for D {
    fn leaves(&self) -> Vec<Handle> {
        leaves(self)
    }
}

/// A cell that was lent mutably. It is a raw `Box`, so that moving it does not disturb the borrower.
struct Cell {
    value: NonNull<dyn Lent>,
    first: Option<Handle>,
    fingerprint: u64,
}

// SAFETY: the cell owns a value that is `Send`.
unsafe impl Send for Cell {}

impl Drop for Cell {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box`, and each caller of `lend` keeps the cell until its reference is dead.
        let value = unsafe { Box::from_raw(self.value.as_ptr()) };
        if let Some(first) = self.first {
            try_with(|tracer| tracer.give_back(first, fingerprint(&value.leaves()) == self.fingerprint));
        }
    }
}

/// The cells of one place and of the elements inside it.
type Cells = Mutex<Vec<Cell>>;

/// A new cell for these leaves of `place`. It lives as long as the place's loan, which this starts if there is none.
pub(super) fn lend<D: DeviceValue>(tracer: &mut Tracer, place: PlaceId, leaves: &[Handle]) -> NonNull<D> {
    let value = NonNull::from(Box::leak(Box::new(build::<D>(leaves))));
    // SAFETY: nothing else has the pointer yet.
    settle(tracer, place, unsafe { value.as_ref() });
    if !leaves.is_empty() {
        tracer.lend(place);
    }
    let cell = Cell { value, first: leaves.first().copied(), fingerprint: fingerprint(leaves) };
    let loan = tracer.loan(place).get_or_insert_with(|| Arc::new(Cells::default()));
    let cells: &Cells = loan.downcast_ref().expect("every loan is made here");
    cells.lock().unwrap_or_else(PoisonError::into_inner).push(cell);
    value
}

/// Keeps the element that a resource lent last. The resource may outlive the trace.
#[derive(Default)]
pub(super) struct Lender(Option<Arc<dyn Any + Send + Sync>>);

impl Lender {
    /// The element of `memory` at `coords`, to write.
    #[track_caller]
    pub fn element<D: DeviceValue>(&mut self, memory: Memory, coords: &[Handle]) -> &mut D {
        let (mut cell, loan) = with(|tracer| {
            let (place, layout) = tracer.element(memory, coords)?;
            Ok((lend(tracer, place, &tracer.leaves(place, 0, &layout)), tracer.loan(place).clone()))
        });
        self.0 = loan;
        // SAFETY: the cell is new, and `self` holds its loan for as long as the reference borrows `self`.
        unsafe { cell.as_mut() }
    }
}
