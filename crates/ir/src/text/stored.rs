//! The text form as files and plugins get it: after a line that gives its version.

use super::{NOWHERE, ParseError, declarations};
use crate::{Kernel, Param, ParamKind};

/// The version of the text form that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

const HEADING: &str = "umbel_ir ";

/// The text form, with its version.
///
/// Stored text must mean the same in every later release. So the syntax only grows: a word is never renamed, dropped or
/// given another meaning, and neither is an offset in a resource's [record](crate::Descriptor), since traced code reads
/// those. A change that cannot keep to this raises [`VERSION`], and [`from_stored`] translates the older versions.
pub fn to_stored(kernel: &Kernel) -> String {
    format!("{HEADING}{VERSION}\n{kernel}")
}

/// Reads what any release's [`to_stored`] wrote, up to this one. It stops after `most_instructions`, and does not
/// [verify](crate::verify).
pub fn from_stored(bytes: &[u8], most_instructions: u64) -> Result<Kernel, ParseError> {
    let at_start = |message| ParseError { message, line: 1, column: 1 };
    let text = str::from_utf8(bytes).map_err(|error| at_start(format!("the text is not UTF-8: {error}")))?;
    // The line break stays, so that errors count lines from the heading.
    let (heading, body) = text.split_at(text.find('\n').unwrap_or(text.len()));
    match heading.strip_prefix(HEADING).and_then(|version| version.trim().parse::<u32>().ok()) {
        Some(1..=VERSION) => declarations::parse(body, most_instructions),
        Some(version @ 1..) => Err(at_start(format!(
            "the IR is of version {version}, and this release of Umbel reads up to version {VERSION}"
        ))),
        _ => Err(at_start(format!("expected `{HEADING}VERSION`"))),
    }
}

impl Param {
    /// Its type as the text form writes it, without what depends on the argument: `mut buffer f32`, say.
    pub fn declared_type(&self) -> String {
        let mut param = Self { name: "p".into(), aliases: None, ..self.clone() };
        match &mut param.kind {
            ParamKind::Array { unit_axis, .. } => *unit_axis = None,
            ParamKind::Image { format, native, .. } => (*format, *native) = (None, false),
            _ => {}
        }
        let text = Kernel { params: vec![param], ..Kernel::new("k", NOWHERE) }.to_string();
        text.lines().find_map(|line| line.strip_prefix("param $p: ")).unwrap_or_default().into()
    }
}
