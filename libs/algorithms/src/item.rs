//! Element types as run-time values. A kernel here sees an element only as an [`Item`], and asks its [`ItemType`] to
//! move it. So a binding whose types are not Rust's needs only its own `ItemType`.

use std::{any::Any, cell::RefCell, marker::PhantomData, rc::Rc, sync::Arc};

use umbel_lang::{Captured, prelude::*};
use umbel_runtime::raw::ir::Layout;

/// A device value of any type.
#[derive(Clone)]
pub(crate) struct Item(Rc<dyn Any>);

impl Item {
    pub fn new(value: impl DeviceValue) -> Self {
        Self(Rc::new(value))
    }

    pub fn typed<D: DeviceValue>(&self) -> D {
        *self.0.downcast_ref().expect("an item stays with its own type")
    }
}

/// Items in memory.
pub(crate) trait Row {
    fn get(&self, index: UInt) -> Item;
    fn set(&self, index: UInt, item: &Item);
}

/// Stands for a buffer that each dispatch passes, and gives its parameter a name.
pub(crate) struct Placeholder(pub &'static str);

/// Where a [`Row`] lies.
pub(crate) enum Storage {
    /// A new parameter of the kernel, after those so far.
    Buffer(&'static str),
    Shared(usize),
    Local(usize),
}

/// All that the algorithms need of an element's type.
pub(crate) trait ItemType {
    fn layout(&self) -> Layout;
    fn row(&self, storage: Storage) -> Box<dyn Row>;
    fn select(&self, condition: Bool, then: &Item, otherwise: &Item) -> Item;
    fn shuffle(&self, item: &Item, lane: UInt) -> Item;
}

/// An item that changes in a device loop.
pub(crate) struct Variable(Box<dyn Row>);

impl Variable {
    pub fn new(ty: &dyn ItemType, item: &Item) -> Self {
        let variable = Self(ty.row(Storage::Local(1)));
        variable.set(item);
        variable
    }

    pub fn get(&self) -> Item {
        self.0.get(UInt::ZERO)
    }

    pub fn set(&self, item: &Item) {
        self.0.set(UInt::ZERO, item);
    }
}

/// The [`ItemType`] of a Rust type.
pub(crate) fn type_of<T: Value>() -> &'static dyn ItemType {
    &Typed::<T>(PhantomData)
}

struct Typed<T>(PhantomData<fn() -> T>);

impl<T: Value> ItemType for Typed<T> {
    fn layout(&self) -> Layout {
        T::layout()
    }

    fn row(&self, storage: Storage) -> Box<dyn Row> {
        Box::new(RefCell::new(match storage {
            Storage::Buffer(name) => Captured::<Slice<T>>::new(Arc::new(Placeholder(name))).get(),
            Storage::Shared(len) => shared(len),
            Storage::Local(len) => local(len),
        }))
    }

    fn select(&self, condition: Bool, then: &Item, otherwise: &Item) -> Item {
        Item::new(select(condition, then.typed::<Expr<T>>(), otherwise.typed::<Expr<T>>()))
    }

    fn shuffle(&self, item: &Item, lane: UInt) -> Item {
        Item::new(warp_shuffle(item.typed::<Expr<T>>(), lane))
    }
}

#[callable]
fn load<T: Value>(row: &[T], index: UInt) -> Expr<T> {
    row[index]
}

#[callable]
fn store<T: Value>(row: &mut [T], index: UInt, value: Expr<T>) {
    row[index] = value;
}

impl<T: Value> Row for RefCell<Slice<T>> {
    fn get(&self, index: UInt) -> Item {
        Item::new(load(&self.borrow(), index))
    }

    fn set(&self, index: UInt, item: &Item) {
        store(&mut self.borrow_mut(), index, item.typed());
    }
}
