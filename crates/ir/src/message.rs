//! What a kernel prints, or says when it panics.

use std::fmt::{self, Write};

use crate::{Constant, Scalar};

/// The most scalars in one message.
pub const MAX_MESSAGE_VALUES: usize = 1024;

/// Where a message goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    /// That of `print!`.
    Output,
    /// That of `eprint!`.
    Error,
    /// Into the fault that the thread is about to have.
    Panic,
}

/// Text with holes for device values. It never reaches generated code: the host fills it in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    /// Where it goes.
    pub channel: Channel,
    /// A format string of Rust's whose holes take the values in order, with no names or positions. What lies between
    /// `{(}`, which takes a `bool`, and its `{)}` is shown only if that is true.
    pub format: String,
    /// The type of each value.
    pub types: Vec<Scalar>,
}

impl Message {
    /// Whether its values fit in those of a [check](crate::InstKind::Check).
    pub fn fits_check(&self) -> bool {
        self.types.len() <= 2
    }

    /// The text, from the bits of each value. A hole that has no value, or that is malformed, shows `?`.
    pub fn fill(&self, bits: &[u64]) -> String {
        let mut values = self.types.iter().zip(bits).map(|(&ty, &bits)| Constant::from_bits(ty, bits));
        // `hidden` counts the open sections from the first that is not shown.
        let (mut text, mut rest, mut hidden) = (String::new(), self.format.as_str(), 0usize);
        while let Some(piece) = Piece::take(&mut rest) {
            match piece {
                Piece::Open => hidden += usize::from(!values.next().is_some_and(Constant::is_true) || hidden > 0),
                Piece::Close => hidden = hidden.saturating_sub(1),
                Piece::Text(part) => text.push_str(if hidden == 0 { part } else { "" }),
                Piece::Hole(spec) => match spec.zip(values.next()) {
                    _ if hidden > 0 => {}
                    Some((spec, value)) => text.push_str(&spec.apply(value)),
                    None => text.push('?'),
                },
            }
        }
        text
    }
}

enum Piece<'a> {
    Text(&'a str),
    Hole(Option<Spec>),
    Open,
    Close,
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

impl<'a> Piece<'a> {
    fn take(rest: &mut &'a str) -> Option<Self> {
        let fixed = [("{{", Self::Text("{")), ("}}", Self::Text("}")), ("{(}", Self::Open), ("{)}", Self::Close)];
        if let Some((_, piece)) = fixed.into_iter().find(|(spelling, _)| eat(rest, spelling)) {
            return Some(piece);
        }
        if eat(rest, "{") {
            return Some(Self::Hole(Spec::take(rest)));
        }
        let first = rest.chars().next()?.len_utf8();
        let text;
        (text, *rest) = rest.split_at(rest[first..].find(['{', '}']).map_or(rest.len(), |len| first + len));
        Some(Self::Text(text))
    }
}

/// All that follows the colon in a hole.
#[derive(Default)]
struct Spec {
    padding: Option<(char, char)>,
    plus: bool,
    alternate: bool,
    zeros: bool,
    width: u16,
    precision: Option<u16>,
    style: Option<char>,
}

impl Spec {
    fn take(rest: &mut &str) -> Option<Self> {
        let number = |rest: &mut &str| {
            let digits;
            (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            digits.parse::<u16>().ok()
        };
        let mut spec = Self::default();
        if eat(rest, ":") {
            let mut letters = rest.chars();
            (spec.padding, *rest) = match (letters.next()?, letters.next()) {
                (fill, Some(side @ ('<' | '^' | '>'))) => (Some((fill, side)), letters.as_str()),
                (side @ ('<' | '^' | '>'), _) => (Some((' ', side)), &rest[1..]),
                _ => (None, *rest),
            };
            (spec.plus, spec.alternate, spec.zeros) = (eat(rest, "+"), eat(rest, "#"), eat(rest, "0"));
            spec.width = number(rest).unwrap_or(0);
            // `{:e}` asks for one digit more than its precision, and panics if that count does not fit.
            spec.precision = if eat(rest, ".") { Some(number(rest)?.min(u16::MAX - 1)) } else { None };
            spec.style = rest.chars().next().filter(|style| "?xXobeE".contains(*style));
            *rest = &rest[spec.style.map_or(0, char::len_utf8)..];
        }
        eat(rest, "}").then_some(spec)
    }

    fn apply(&self, value: Constant) -> String {
        // Zeros overrule a fill, which is the one option that a format string cannot take at run time.
        let padding = self.padding.filter(|_| !self.zeros || value.ty() == Scalar::Bool);
        let (value, mut text) = (Styled(value, self.style), String::new());
        let width = if padding.is_some() { 0 } else { usize::from(self.width) };
        macro_rules! with_flags {
            ($($flags:pat => $spelling:literal,)*) => {
                match ((self.plus, self.alternate, self.zeros), self.precision.map(usize::from)) {$(
                    ($flags, None) => write!(text, concat!("{:", $spelling, "1$}"), value, width),
                    ($flags, Some(digits)) => write!(text, concat!("{:", $spelling, "1$.2$}"), value, width, digits),
                )*}
            };
        }
        let _ = with_flags! {
            (false, false, false) => "", (false, false, true) => "0", (false, true, false) => "#",
            (false, true, true) => "#0", (true, false, false) => "+", (true, false, true) => "+0",
            (true, true, false) => "+#", (true, true, true) => "+#0",
        };
        let Some((fill, side)) = padding else { return text };
        let spare = usize::from(self.width).saturating_sub(text.len());
        let before = match side {
            '<' => 0,
            '^' => spare / 2,
            _ => spare,
        };
        [fill.to_string().repeat(before), text, fill.to_string().repeat(spare - before)].concat()
    }
}

/// A value that displays through the formatting trait which a letter names.
struct Styled(Constant, Option<char>);

impl fmt::Display for Styled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn number<T>(value: T, style: Option<char>, f: &mut fmt::Formatter<'_>) -> fmt::Result
        where
            T: fmt::Display + fmt::Debug + fmt::LowerExp + fmt::UpperExp,
        {
            match style {
                Some('?') => fmt::Debug::fmt(&value, f),
                Some('e') => fmt::LowerExp::fmt(&value, f),
                Some('E') => fmt::UpperExp::fmt(&value, f),
                _ => fmt::Display::fmt(&value, f),
            }
        }
        let Self(value, style) = *self;
        match (value.ty(), style) {
            (Scalar::Bool, _) => fmt::Display::fmt(&value.is_true(), f),
            (Scalar::F16 | Scalar::F32, _) => number(value.float() as f32, style, f),
            (Scalar::F64, _) => number(value.float(), style, f),
            (_, Some('x')) => fmt::LowerHex::fmt(&value.bits(), f),
            (_, Some('X')) => fmt::UpperHex::fmt(&value.bits(), f),
            (_, Some('o')) => fmt::Octal::fmt(&value.bits(), f),
            (_, Some('b')) => fmt::Binary::fmt(&value.bits(), f),
            _ => number(value.int(), style, f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(format: &str, values: &[Constant]) -> String {
        let (types, bits): (_, Vec<_>) = values.iter().map(|value| (value.ty(), value.bits())).unzip();
        Message { channel: Channel::Output, format: format.into(), types }.fill(&bits)
    }

    #[test]
    fn sections_nest_and_skip_their_values() {
        let values = |a: bool, b: bool| [a.into(), 1u32.into(), b.into(), 2u32.into(), 3u32.into()];
        let format = "{(}a{}{(}b{}{)}c{)}{}";
        assert_eq!(fill(format, &values(true, true)), "a1b2c3");
        assert_eq!(fill(format, &values(true, false)), "a1c3");
        assert_eq!(fill(format, &values(false, true)), "3");
    }

    #[test]
    fn a_malformed_format_does_no_harm() {
        assert_eq!(fill("{} {}", &[7u32.into()]), "7 ?");
        for format in ["{", "}", "é{:", "{:é", "{:.}", "{:99999999}", "{)}", "{(}", "{:.65535e}", "{:65535.65535?}"] {
            assert!(fill(format, &[1.5f32.into()]).len() < 1 << 17, "{format}");
        }
    }
}
