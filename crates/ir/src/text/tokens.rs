//! Words, punctuation, strings and constants.

use std::str::FromStr;

use crate::{Constant, Scalar};

/// Why a text is not a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
#[non_exhaustive]
pub struct ParseError {
    /// What is wrong.
    pub message: String,
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, in characters.
    pub column: usize,
}

pub type Parsed<T> = Result<T, ParseError>;

/// A text, one token ahead. A token is a slice of the text, so it knows where it is. The last one is empty.
pub struct Tokens<'t> {
    text: &'t str,
    next: &'t str,
    rest: &'t str,
}

fn token_len(text: &str) -> usize {
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    let bytes = text.as_bytes();
    let pair_at = |at: usize| matches!(bytes.get(at..at + 2), Some(b".." | b"->"));
    match bytes.first() {
        Some(_) if pair_at(0) => 2,
        Some(b'"') => {
            let mut escaped = false;
            let closes = |&byte: &u8| {
                let closes = byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
                closes
            };
            bytes[1..].iter().position(closes).map_or(1, |len| len + 2)
        }
        Some(&first) if in_word(first) || b"%$'@".contains(&first) => {
            (1..bytes.len()).find(|&at| !in_word(bytes[at]) || pair_at(at)).unwrap_or(bytes.len())
        }
        _ => text.chars().next().map_or(0, char::len_utf8),
    }
}

impl<'t> Tokens<'t> {
    pub fn new(text: &'t str) -> Self {
        let mut tokens = Self { text, next: text, rest: text };
        tokens.take();
        tokens
    }

    pub fn peek(&self) -> &'t str {
        self.next
    }

    pub fn take(&mut self) -> &'t str {
        let mut rest = self.rest.trim_start();
        while rest.starts_with("//") {
            rest = rest[rest.find('\n').unwrap_or(rest.len())..].trim_start();
        }
        let taken = self.next;
        (self.next, self.rest) = rest.split_at(token_len(rest));
        taken
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.next == token;
        if found {
            self.take();
        }
        found
    }

    pub fn error(&self, token: &'t str, message: impl Into<String>) -> ParseError {
        let before = &self.text[..token.as_ptr().addr() - self.text.as_ptr().addr()];
        let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
        ParseError { message: message.into(), line: before.matches('\n').count() + 1, column }
    }

    pub fn unexpected(&self, token: &'t str, wanted: &str) -> ParseError {
        match token {
            "" => self.error(token, format!("expected {wanted}, but the text ends")),
            _ => self.error(token, format!("expected {wanted}, not `{token:.40}`")),
        }
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(self.next, &format!("`{token}`"))) }
    }

    /// Takes a token, which `read` must make sense of.
    pub fn read<T>(&mut self, wanted: &str, read: impl FnOnce(&'t str) -> Option<T>) -> Parsed<T> {
        let token = self.take();
        read(token).ok_or_else(|| self.unexpected(token, wanted))
    }

    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        self.read("a number in range", |token| token.parse().ok())
    }

    pub fn scalar(&mut self) -> Parsed<Scalar> {
        self.read("a type", |token| Scalar::ALL.into_iter().find(|ty| ty.name() == token))
    }

    pub fn constant(&mut self) -> Parsed<Constant> {
        self.read("a value", constant)
    }

    /// A name with no sigil.
    pub fn word(&mut self) -> Parsed<&'t str> {
        self.read("a name", |token| is_identifier(token).then_some(token))
    }

    /// A name with its sigil.
    pub fn named(&mut self, sigil: char) -> Parsed<&'t str> {
        let token = self.take();
        if token.len() > 1 && token.starts_with(sigil) {
            return Ok(token);
        }
        Err(self.unexpected(token, &format!("`{sigil}name`")))
    }

    /// A quoted string, if one is next.
    pub fn string(&mut self) -> Parsed<Option<String>> {
        if self.next.starts_with('"') {
            self.read("a closed string with Rust's escapes", unquote).map(Some)
        } else {
            Ok(None)
        }
    }
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Undoes `{:?}`.
fn unquote(token: &str) -> Option<String> {
    let mut letters = token.strip_prefix('"')?.strip_suffix('"')?.chars();
    let mut text = String::new();
    while let Some(letter) = letters.next() {
        if letter != '\\' {
            text.push(letter);
            continue;
        }
        text.push(match letters.next()? {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            '0' => '\0',
            'u' => {
                let (digits, rest) = letters.as_str().strip_prefix('{')?.split_once('}')?;
                letters = rest.chars();
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
            }
            same @ ('\\' | '"' | '\'') => same,
            _ => return None,
        });
    }
    Some(text)
}

fn constant(token: &str) -> Option<Constant> {
    if let Ok(truth) = token.parse::<bool>() {
        return Some(truth.into());
    }
    let typed = Scalar::ALL[1..].iter().find_map(|&ty| {
        let digits = token.strip_suffix(ty.name())?;
        // Bits such as 0x1f32 only seem to end in a type.
        digits.strip_suffix('_').or((!digits.starts_with("0x")).then_some(digits)).map(|digits| (digits, ty))
    });
    let whole = token.starts_with("0x") || token.parse::<i128>().is_ok();
    let (digits, ty) = typed.unwrap_or((token, if whole { Scalar::U32 } else { Scalar::F32 }));
    if let Some(digits) = digits.strip_prefix("0x") {
        let bits = u64::from_str_radix(digits, 16).ok()?;
        return Some(Constant::from_bits(ty, bits)).filter(|constant| constant.bits() == bits);
    }
    match ty {
        Scalar::F32 => digits.parse::<f32>().ok().map(Constant::from),
        Scalar::F16 | Scalar::F64 => digits.parse().ok().map(|value| Constant::from_float(ty, value)),
        _ => {
            let (least, greatest) = ty.range();
            digits.parse().ok().filter(|value| (least..=greatest).contains(value)).map(|v| Constant::from_int(ty, v))
        }
    }
}
