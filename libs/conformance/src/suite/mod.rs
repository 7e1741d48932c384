//! The named cases. Expected values come from plain Rust, never from another device.
//!
//! Tables of every operation at every type are built as IR, which costs `rustc` nothing for each type. All else is
//! written in the language.

mod accuracy;
mod bindless;
mod buffers;
mod builtins;
mod choices;
mod control;
mod decompositions;
mod derivatives;
mod every_atomic;
mod every_cast;
mod every_format;
mod every_operation;
mod every_warp_operation;
mod expect;
mod external;
mod faults;
mod grids;
mod images;
mod indirect;
mod language;
mod layouts;
mod methods;
mod printing;
mod rays;
mod refusals;
mod scheduling;
mod streams;
mod table;
mod tapes;
mod texture;
mod threads;

use umbel_runtime::Device;

use crate::{Outcome, Summary, outcome::Tested};

type Test = Box<dyn Fn(&Device) -> Tested>;

#[derive(Default)]
struct Cases(Vec<(String, Test)>);

impl Cases {
    fn add(&mut self, name: impl Into<String>, test: impl Fn(&Device) -> Tested + 'static) {
        self.0.push((name.into(), Box::new(test)));
    }
}

/// Defines a module's `add`, with a case for each of these functions.
macro_rules! cases {
    ($group:literal: $($test:ident),+ $(,)?) => {
        pub fn add(cases: &mut Cases) {
            $(cases.add(concat!($group, "/", stringify!($test)), $test);)+
        }
    };
}
use cases;

/// Runs the cases whose names contain `filter`, and tells `report` of each. They use the default stream.
pub fn run_suite(device: &Device, filter: &str, report: &mut dyn FnMut(&str, &Outcome)) -> Summary {
    let mut cases = Cases::default();
    for add in [
        every_operation::add,
        every_cast::add,
        every_atomic::add,
        every_warp_operation::add,
        every_format::add,
        accuracy::add,
        control::add,
        methods::add,
        builtins::add,
        decompositions::add,
        language::add,
        choices::add,
        printing::add,
        buffers::add,
        external::add,
        grids::add,
        images::add,
        bindless::add,
        layouts::add,
        indirect::add,
        threads::add,
        streams::add,
        scheduling::add,
        faults::add,
        refusals::add,
        derivatives::add,
        tapes::add,
        rays::add,
    ] {
        add(&mut cases);
    }
    let mut summary = Summary::default();
    for (name, test) in cases.0.iter().filter(|(name, _)| name.contains(filter)) {
        let outcome = Outcome::of(|| test(device));
        // A fault that the case left behind is its own, not the next one's.
        let outcome = match (outcome, device.wait()) {
            (Outcome::Passed, Err(error)) => Outcome::Failed(error.to_string()),
            (outcome, _) => outcome,
        };
        summary.count(&outcome);
        report(name, &outcome);
    }
    summary
}
