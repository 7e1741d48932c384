//! Functions by name and by the types of their parameters.

use std::collections::HashMap;

use crate::{Crossing, Dynamic, Shape};

/// One function at one set of types.
pub struct Row {
    signature: fn() -> (Vec<Shape>, Shape),
    body: Box<dyn Fn(Vec<Dynamic>) -> Dynamic + Send + Sync>,
}

impl Row {
    /// The parameters and the result.
    pub fn signature(&self) -> (Vec<Shape>, Shape) {
        (self.signature)()
    }

    /// Traces a call.
    pub fn call(&self, arguments: Vec<Dynamic>) -> Dynamic {
        (self.body)(arguments)
    }
}

/// A function of up to six parameters, whose types are the tuple `A`.
pub trait IntoRow<A> {
    fn into_row(self) -> Row;
}

macro_rules! arities {
    ($($first:ident $($rest:ident)*)?) => {
        arities!(@ $($first $($rest)*)?);
        $(arities!($($rest)*);)?
    };
    (@ $($parameter:ident)*) => {
        impl<Body, R: Crossing, $($parameter: Crossing),*> IntoRow<($($parameter,)*)> for Body
        where
            Body: Fn($($parameter),*) -> R + Send + Sync + 'static,
        {
            fn into_row(self) -> Row {
                #[allow(unused, reason = "there may be no parameters")]
                let body = move |mut arguments: Vec<Dynamic>| self($($parameter::take(next(&mut arguments))),*).give();
                Row { signature: || (vec![$($parameter::shape()),*], R::shape()), body: Box::new(body) }
            }
        }
    };
}

arities!(A B C D E F);

fn next(arguments: &mut Vec<Dynamic>) -> Dynamic {
    arguments.remove(0)
}

/// Rows by name.
#[derive(Default)]
pub struct Table(HashMap<String, Vec<Row>>);

impl Table {
    /// Adds a row after the others of its name.
    pub fn add<A>(&mut self, name: &str, body: impl IntoRow<A>) {
        self.push(name, body.into_row());
    }

    fn push(&mut self, name: &str, row: Row) {
        self.0.entry(name.into()).or_default().push(row);
    }

    /// The rows of a name.
    pub fn rows(&self, name: &str) -> &[Row] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }
}

/// Adds a row for each method of a type, named `prefix` and then as the method is. Each lists its parameters' types.
#[macro_export]
macro_rules! methods {
    ($table:expr, $prefix:literal, $owner:ty: $($method:ident($($name:ident: $parameter:ty),*))*) => {$(
        $table.add(concat!($prefix, stringify!($method)), |$($name: $parameter),*| <$owner>::$method($($name),*));
    )*};
}
