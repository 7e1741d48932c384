//! Comparisons that fail a case, and say where it is.

use std::{fmt::Debug, panic::Location};

use umbel_runtime::Error;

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
