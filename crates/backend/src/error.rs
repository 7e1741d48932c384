//! What can go wrong in a back end.

use umbel_ir::Site;

/// A back end's failure. Each text says what happened and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A driver, library or adapter is missing.
    #[error("{0}")]
    Unavailable(String),
    /// An option or a selector is wrong.
    #[error("{0}")]
    Config(String),
    /// The request is past a limit, or needs a feature that the device lacks.
    #[error("{message}")]
    Unsupported {
        /// Names the limit or the feature.
        message: String,
        /// Where the kernel asks for it.
        site: Option<Site>,
    },
    /// An allocation failed.
    #[error("the device has no room for {bytes} more bytes")]
    OutOfMemory {
        /// The size asked for.
        bytes: u64,
    },
    /// The work was cancelled before it ended.
    #[error("the work was cancelled")]
    Cancelled,
    /// The device cannot be used any more.
    #[error("the device was lost: {0}")]
    Lost(String),
    /// A compiler or driver refused what Umbel gave it.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// A limit or a missing feature that no one line of a kernel is to blame for.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::Unsupported { message: message.into(), site: None }
    }
}

/// The result of a call into a back end.
pub type Result<T> = std::result::Result<T, Error>;
