//! What the libraries' readers of files share: text, the statements of OBJ, polygons, and errors that say where. It is
//! no part of the public API. Start reading at [`obj`].

pub mod obj;
pub mod polygon;

use std::{borrow::Cow, fmt::Display, fs, path::Path};

pub use umbel_runtime::Error;
use umbel_runtime::Result;

/// The most bytes in a file.
const MAX_SIZE: u64 = 1 << 32;

/// Returns [`Error::Invalid`] with the formatted message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::invalid(format!($($message)+)));
        }
    };
}

/// An [`Error::Invalid`].
pub fn invalid(message: impl Display) -> Error {
    Error::Invalid(message.to_string())
}

/// Says where an error arose: `.map_err(within(path.display()))`.
pub fn within<E: Display>(place: impl Display) -> impl FnOnce(E) -> Error {
    move |error| invalid(format!("{place}: {error}"))
}

/// The bytes of a file. An error does not name it.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    // A device or a pipe might never end.
    let metadata = fs::metadata(path).map_err(invalid)?;
    require!(metadata.is_file(), "it is not a file");
    require!(metadata.len() <= MAX_SIZE, "there are {} bytes in a file, and the limit is {MAX_SIZE}", metadata.len());
    fs::read(path).map_err(invalid)
}

/// Bytes as UTF-8, or as what their byte order mark says.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The lines, however they end, without the space around them.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r')).map(str::trim)
}

/// A word as a number.
pub fn finite(word: &str) -> Result<f32> {
    let number = word.parse().ok().filter(|number: &f32| number.is_finite());
    number.ok_or_else(|| invalid(format!("`{word}` is not a finite number")))
}
