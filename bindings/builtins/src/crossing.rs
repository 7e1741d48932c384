//! What a row can take and give.

use std::{
    any::{Any, type_name},
    cell::{RefCell, RefMut},
    marker::PhantomData,
    rc::Rc,
};

use umbel_ir::{self as ir, Label, Layout};
use umbel_lang::{
    DeviceValue, Primitive, Query, Scalar,
    untyped::{Handle, build, leaves},
};

/// The type of a parameter or a result.
#[derive(Clone, Debug)]
pub enum Shape {
    /// A device value. A tuple is a struct.
    Value(Layout),
    /// Any number of scalars.
    Scalars(ir::Scalar),
    /// A Rust object, by the name of its type.
    Opaque(&'static str),
    /// A function from one device value to another.
    Function(Layout, Layout),
    /// A search whose loop variable has this shape.
    Query(Box<Shape>),
}

/// An argument or a result. A row panics at one that is not of its [`Shape`].
#[derive(Clone)]
pub enum Dynamic {
    /// Of a value, or any number of them.
    Scalars(Vec<Handle>),
    /// An [`Opaque`]'s cell, and the name of its type.
    Opaque(Rc<dyn Any>, &'static str),
    /// Traces a function of these scalars.
    Function(Rc<dyn Fn(Vec<Handle>) -> Vec<Handle>>),
    /// Makes an open block the search's loop, and gives its variable.
    Query(Rc<dyn Fn(Label) -> Dynamic>),
}

impl Dynamic {
    fn into_scalars(self) -> Vec<Handle> {
        let Self::Scalars(scalars) = self else { panic!("a device value was expected") };
        scalars
    }
}

/// A type that a row can take or give.
pub trait Crossing: Sized + 'static {
    /// How the other language knows it.
    fn shape() -> Shape;

    /// Makes one of an argument.
    fn take(_: Dynamic) -> Self {
        panic!("a `{}` is only a result", type_name::<Self>())
    }

    /// Makes a result of it.
    fn give(self) -> Dynamic {
        panic!("a `{}` is only an argument", type_name::<Self>())
    }
}

impl<D: DeviceValue> Crossing for D {
    fn shape() -> Shape {
        Shape::Value(D::variable_layout())
    }

    fn take(argument: Dynamic) -> Self {
        build(&argument.into_scalars())
    }

    fn give(self) -> Dynamic {
        Dynamic::Scalars(leaves(&self))
    }
}

/// A value whose size is not in its Rust type.
pub struct Scalars<T>(pub Vec<Scalar<T>>);

impl<T: Primitive> Crossing for Scalars<T> {
    fn shape() -> Shape {
        Shape::Scalars(T::SCALAR)
    }

    fn take(argument: Dynamic) -> Self {
        Self(argument.into_scalars().chunks(1).map(build).collect())
    }

    fn give(self) -> Dynamic {
        Dynamic::Scalars(self.0.iter().flat_map(leaves).collect())
    }
}

/// A Rust object that the other language only holds and hands back.
pub struct Opaque<T>(Rc<RefCell<T>>);

impl<T> Opaque<T> {
    /// Wraps it.
    pub fn new(object: T) -> Self {
        Self(Rc::new(RefCell::new(object)))
    }

    /// The object.
    pub fn get(&self) -> RefMut<'_, T> {
        self.0.borrow_mut()
    }
}

impl<T: 'static> Crossing for Opaque<T> {
    fn shape() -> Shape {
        Shape::Opaque(type_name::<T>())
    }

    fn take(argument: Dynamic) -> Self {
        let Dynamic::Opaque(cell, _) = argument else { panic!("a `{}` was expected", type_name::<T>()) };
        Self(cell.downcast().unwrap_or_else(|_| panic!("a `{}` was expected", type_name::<T>())))
    }

    fn give(self) -> Dynamic {
        Dynamic::Opaque(self.0, type_name::<T>())
    }
}

/// A function of the other language's.
pub struct Function<A, R>(Rc<dyn Fn(Vec<Handle>) -> Vec<Handle>>, PhantomData<fn(A) -> R>);

impl<A: DeviceValue, R: DeviceValue> Function<A, R> {
    /// Traces it.
    pub fn call(&self, argument: A) -> R {
        build(&self.0(leaves(&argument)))
    }
}

impl<A: DeviceValue, R: DeviceValue> Crossing for Function<A, R> {
    fn shape() -> Shape {
        Shape::Function(A::variable_layout(), R::variable_layout())
    }

    fn take(argument: Dynamic) -> Self {
        let Dynamic::Function(function) = argument else { panic!("a function was expected") };
        Self(function, PhantomData)
    }
}

/// A [`Query`] as a result.
pub struct Search<S, T>(pub Query<S, T>);

impl<S: 'static, T: Crossing> Crossing for Search<S, T> {
    fn shape() -> Shape {
        Shape::Query(Box::new(T::shape()))
    }

    fn give(self) -> Dynamic {
        let query = RefCell::new(self.0);
        Dynamic::Query(Rc::new(move |label| query.borrow_mut().begin(label).give()))
    }
}
