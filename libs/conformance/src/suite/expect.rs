//! Comparisons that fail a case, and say where it is.

use std::{fmt::Debug, panic::Location};

use umbel_runtime::{Device, Error};

use crate::{Outcome, outcome::Tested};

#[track_caller]
pub fn fail<T>(why: String) -> Tested<T> {
    Err(Outcome::Failed(format!("{why}\n  at {}", Location::caller())))
}

/// The values must be the same, one by one.
#[track_caller]
pub fn all<T: PartialEq + Debug>(found: Vec<T>, wanted: impl IntoIterator<Item = T>) -> Tested {
    let wanted: Vec<T> = wanted.into_iter().collect();
    match found.iter().zip(&wanted).position(|(found, wanted)| found != wanted) {
        Some(at) => fail(format!("element {at} should be {:?}, but is {:?}", wanted[at], found[at])),
        None if found.len() != wanted.len() => fail(format!("{} elements, not {}", found.len(), wanted.len())),
        None => Ok(()),
    }
}

#[track_caller]
pub fn same<T: PartialEq + Debug>(found: T, wanted: T) -> Tested {
    if found == wanted { Ok(()) } else { fail(format!("wanted {wanted:?}, found {found:?}")) }
}

/// There must be an error, and its text must have these words.
#[track_caller]
pub fn error<T>(result: Result<T, Error>, words: &str) -> Tested<Error> {
    match result {
        Err(error) if error.to_string().contains(words) => Ok(error),
        Err(other) => fail(format!("wanted an error that says `{words}`, found: {other}")),
        Ok(_) => fail(format!("wanted an error that says `{words}`, found none")),
    }
}

/// The values must be within `tolerance` of those wanted, relative to the greater of 1 and each of those.
#[track_caller]
pub fn near(found: Vec<f32>, wanted: impl IntoIterator<Item = f32>, tolerance: f32) -> Tested {
    let wanted: Vec<f32> = wanted.into_iter().collect();
    let snap = |at: usize| {
        wanted.get(at).copied().filter(|wanted| (found[at] - wanted).abs() <= tolerance * wanted.abs().max(1.0))
    };
    all((0..found.len()).map(|at| snap(at).unwrap_or(found[at])).collect(), wanted.clone())
}

/// The next wait must give a fault that says `words`, at a line of the caller's file that has `code`. `source` is the
/// text of that file.
#[track_caller]
pub fn fault_at(device: &Device, words: &str, source: &str, code: &str) -> Tested {
    let Error::Fault(fault) = error(device.wait(), words)? else { return fail("no fault".into()) };
    let line = source.lines().nth(fault.position.line as usize - 1).unwrap_or_default();
    let is_there = fault.position.file == Location::caller().file() && line.contains(code) && !line.contains("fault");
    if is_there { Ok(()) } else { fail(format!("the fault should be at `{code}`: {fault}")) }
}
