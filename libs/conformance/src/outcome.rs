//! How a test ended, and the count of many.

use std::{
    fmt,
    ops::AddAssign,
    panic::{self, AssertUnwindSafe},
};

use umbel_runtime::Error;

/// How one case or random program ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The device did what it should.
    Passed,
    /// It did not. The text says how.
    Failed(String),
    /// The device refused a feature by name, or something past a stated limit. The text is its own.
    Skipped(String),
}

/// A test's result. Anything but a pass ends it early.
pub(crate) type Tested<T = ()> = Result<T, Outcome>;

impl Outcome {
    /// Runs a test. A panic is a failure.
    pub(crate) fn of(test: impl FnOnce() -> Tested) -> Self {
        match panic::catch_unwind(AssertUnwindSafe(test)) {
            Ok(result) => result.err().unwrap_or(Self::Passed),
            Err(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                Self::Failed(format!("panicked: {}", text.or(payload.downcast_ref().copied()).unwrap_or_default()))
            }
        }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::Unsupported { message, .. } => Self::Skipped(message),
            other => Self::Failed(other.to_string()),
        }
    }
}

/// How many tests ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "each counts the outcome of its name")]
pub struct Summary {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl Summary {
    pub(crate) fn count(&mut self, outcome: &Outcome) {
        *match outcome {
            Outcome::Passed => &mut self.passed,
            Outcome::Failed(_) => &mut self.failed,
            Outcome::Skipped(_) => &mut self.skipped,
        } += 1;
    }
}

impl AddAssign for Summary {
    fn add_assign(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.skipped += other.skipped;
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}
