//! Random numbers inside kernels.

use umbel::{
    algorithms::{Rng, philox, scrambled_sobol, sobol},
    prelude::*,
};
use umbel_builtins::Table;

pub fn add_rows(table: &mut Table) {
    table.add("philox", |counter: UInt4, key: UInt2| philox(counter, key));
    table.add("sobol", |index: UInt, dimension: UInt| sobol(index, dimension));
    table.add("scrambled_sobol", |index: UInt, seed: UInt| scrambled_sobol(index, seed));
    table.add("Rng.new", |seed: ULong, stream: UInt| Rng::new(seed, stream));
    /// Each gives its result, and the generator after it. Only a callable can change one in a device branch or loop.
    macro_rules! methods {
        ($($method:ident($($name:ident: $ty:ty)?) -> $result:ty;)*) => {$(
            #[callable]
            fn $method(mut rng: Rng $(, $name: $ty)?) -> ($result, Rng) {
                let result = rng.$method($($name)?);
                (result, rng)
            }
            table.add(concat!("Rng.", stringify!($method)), |rng: Rng $(, $name: $ty)?| $method(rng $(, $name)?));
        )*};
    }
    methods! {
        skip(calls: ULong) -> ();
        bits() -> UInt4;
        below(end: UInt) -> UInt;
        uniform() -> Float;
        uniform4() -> Float4;
        uniform_double() -> Double;
        normal() -> Float;
        normal4() -> Float4;
    }
}
