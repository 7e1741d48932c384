//! Element types as run-time values. A kernel here sees an element only as an [`Item`], and asks its [`ItemType`] to
//! move it. So the kernels are not generic, and serve a binding whose types are not Rust's.

use std::{any::Any, rc::Rc, sync::Arc};

use umbel_lang::{
    prelude::*,
    untyped::{Handle, Memory, Outcome, Tracer, build, leaves, with},
};
use umbel_runtime::raw::ir::{InstKind, Layout, Op, ParamKind, Role, WarpOp};

/// A device value of any type, as its scalars.
#[derive(Clone)]
pub struct Item(pub Rc<[Handle]>);

impl Item {
    /// Forgets a value's type.
    pub fn new(value: impl DeviceValue) -> Self {
        Self(leaves(&value).into())
    }

    /// The value, which is of this type.
    pub fn typed<D: DeviceValue>(&self) -> D {
        build(&self.0)
    }
}

/// Items in memory.
pub(crate) struct Row(Memory);

impl Row {
    fn leaves(&self, tracer: &mut Tracer, index: UInt) -> Outcome<Vec<Handle>> {
        let (place, layout) = tracer.element(self.0, &leaves(&index))?;
        Ok(tracer.leaves(place, 0, &layout))
    }

    pub fn get(&self, index: UInt) -> Item {
        with(|tracer| {
            let mut scalars = self.leaves(tracer, index)?;
            tracer.read(&mut scalars, None).map(|()| Item(scalars.into()))
        })
    }

    pub fn set(&self, index: UInt, item: &Item) {
        with(|tracer| {
            let mut scalars = self.leaves(tracer, index)?;
            tracer.store(&mut scalars, &item.0)
        });
    }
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
#[derive(Clone)]
pub struct ItemType(pub Layout);

impl ItemType {
    pub(crate) fn layout(&self) -> Layout {
        self.0.clone()
    }

    pub(crate) fn row(&self, storage: Storage) -> Row {
        let array = |len: usize| Layout::array(self.layout(), len as u32);
        Row(with(|tracer| match storage {
            Storage::Buffer(name) => {
                let placeholder: Arc<dyn Any + Send + Sync> = Arc::new(Placeholder(name));
                Ok(tracer.capture(&placeholder, ParamKind::Buffer(self.layout()), Role::Plain))
            }
            Storage::Shared(len) => tracer.shared(array(len)),
            Storage::Local(len) => tracer.local(array(len)),
        }))
    }

    pub(crate) fn select(&self, condition: Bool, then: &Item, otherwise: &Item) -> Item {
        let (condition, pairs) = (leaves(&condition)[0], then.0.iter().zip(otherwise.0.iter()));
        Item(with(|tracer| {
            pairs.map(|(&then, &otherwise)| tracer.op(Op::Select, &[condition, then, otherwise])).collect()
        }))
    }

    pub(crate) fn shuffle(&self, item: &Item, lane: UInt) -> Item {
        Item(with(|tracer| {
            let op = WarpOp::Shuffle(tracer.value(leaves(&lane)[0])?);
            let values = tracer.values(&item.0)?.into_iter();
            values.map(|value| tracer.single(InstKind::Warp(op, value), value.ty())).collect()
        }))
    }
}

/// An item that changes in a device loop.
pub(crate) struct Variable(Row);

impl Variable {
    pub fn new(ty: &ItemType, item: &Item) -> Self {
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
pub(crate) fn type_of<T: Value>() -> ItemType {
    ItemType(T::layout())
}
