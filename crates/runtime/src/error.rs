//! What can go wrong.

use std::{fmt, path::PathBuf};

use umbel_backend as backend;
use umbel_ir::Position;

use crate::Fault;

/// A failure. Its text says what happened, where in the user's code, and what to do. After any but
/// [`Lost`](Self::Lost) the device is still usable.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no such back end, or it lacks a driver, a library or its hardware.
    #[error("{0}")]
    Unavailable(String),
    /// An option, a size, a range or an argument is wrong.
    #[error("{0}")]
    Invalid(String),
    /// A kernel has a mistake in it.
    #[error("{message}\n  at {position}")]
    #[non_exhaustive]
    Compile {
        /// What is wrong.
        message: String,
        /// Where.
        position: Box<Position>,
    },
    /// The request is past one of the device's [`Limits`](crate::Limits), or needs a feature that it lacks.
    #[error("{message}{}", position.as_ref().map(|position| format!("\n  at {position}")).unwrap_or_default())]
    #[non_exhaustive]
    Unsupported {
        /// Names the limit or the feature.
        message: String,
        /// Where a kernel asks for it.
        position: Option<Box<Position>>,
    },
    /// An allocation failed.
    #[error("out of memory: there is no room for {bytes} more bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size asked for.
        bytes: u64,
    },
    /// A thread of a dispatch was stopped.
    #[error("{0}")]
    Fault(Box<Fault>),
    /// The work was cancelled before it ended.
    #[error("the work was cancelled")]
    Cancelled,
    /// The device cannot be used any more.
    #[error("the device was lost: {0}")]
    Lost(String),
    /// A file could not be read or written.
    #[error("{}: {message}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// Why not.
        message: String,
    },
    /// A bug in Umbel or in a driver.
    #[error("internal error: {0}")]
    Internal(String),
}

impl Error {
    pub(crate) fn unsupported(message: String) -> Self {
        Self::Unsupported { message, position: None }
    }

    pub(crate) fn file(path: impl Into<PathBuf>, cause: impl fmt::Display) -> Self {
        Self::File { path: path.into(), message: cause.to_string() }
    }
}

/// The message itself, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<backend::Error> for Error {
    fn from(error: backend::Error) -> Self {
        match error {
            backend::Error::Unavailable(message) => Self::Unavailable(message),
            backend::Error::Config(message) => Self::Invalid(message),
            backend::Error::Unsupported { message, .. } => Self::unsupported(message),
            backend::Error::OutOfMemory { bytes } => Self::OutOfMemory { bytes },
            backend::Error::Cancelled => Self::Cancelled,
            backend::Error::Lost(message) => Self::Lost(message),
            other => Self::Internal(other.to_string()),
        }
    }
}

/// The result of a call into Umbel.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns [`Error::Invalid`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
