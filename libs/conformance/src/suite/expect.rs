//! Comparisons that fail a case, and say where it is.

use std::{fmt::Debug, panic::Location};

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
