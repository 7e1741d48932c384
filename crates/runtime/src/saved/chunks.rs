//! The container that saved things are kept in. Numbers are little-endian.
//!
//! | Bytes | |
//! | --- | --- |
//! | 10 | [`MAGIC`] |
//! | 4 | the version |
//! | any | chunks: a name of four letters, and a *field*, which is a `u32` and that many bytes |
//! | 32 | the BLAKE3 hash of all before it |
//!
//! A reader skips a chunk that it does not know if its name starts with a small letter, and otherwise refuses the file.

/// As in PNG, it shows a transfer that changed line ends or dropped high bits.
const MAGIC: &[u8; 10] = b"\x89UMBEL\r\n\x1a\n";
const VERSION: u32 = 1;

/// The most bytes in a file.
pub(super) const MAX_SIZE: usize = 256 << 20;
const MAX_CHUNKS: usize = 4096;

pub(super) type Name = [u8; 4];

/// Why bytes are not a saved file.
pub(super) type Parsed<T> = Result<T, String>;

pub(super) fn too_large(what: &str) -> String {
    format!("a {what} may take at most {} MiB", MAX_SIZE >> 20)
}

fn too_many(what: &str) -> String {
    format!("a {what} may have at most {MAX_CHUNKS} parts")
}

/// A field that is too long makes a file that is, which [`write`] refuses.
pub(super) fn put_field(bytes: &mut Vec<u8>, field: &[u8]) {
    bytes.extend((field.len() as u32).to_le_bytes());
    bytes.extend(field);
}

pub(super) fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (field, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    *bytes = rest;
    Some(field)
}

pub(super) fn write(chunks: &[(Name, Vec<u8>)], what: &str) -> Parsed<Vec<u8>> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    for (name, content) in chunks {
        bytes.extend(name);
        put_field(&mut bytes, content);
    }
    bytes.extend(blake3::hash(&bytes).as_bytes());
    match (bytes.len() > MAX_SIZE, chunks.len() > MAX_CHUNKS) {
        (true, _) => Err(too_large(what)),
        (_, true) => Err(too_many(what)),
        _ => Ok(bytes),
    }
}

/// Whether the bytes are meant as a saved file, even a damaged one.
pub(super) fn is_claimed(bytes: &[u8]) -> bool {
    bytes.get(1..6) == Some(&MAGIC[1..6]) && !bytes[0].is_ascii_graphic()
}

/// The chunks that are among `known`. Errors call the file `what`.
pub(super) fn read<'a>(bytes: &'a [u8], known: &[Name], what: &str) -> Parsed<Vec<(Name, &'a [u8])>> {
    let damaged = || format!("this {what} is damaged or cut short; save it again");
    if bytes.len() > MAX_SIZE {
        return Err(too_large(what));
    }
    let Some(rest) = bytes.strip_prefix(MAGIC) else {
        return Err(match is_claimed(bytes) {
            true => format!("this {what} is damaged, perhaps by being copied as text; copy it as binary"),
            false => format!("this is not a {what}"),
        });
    };
    let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let version = u32::from_le_bytes(*version);
    if !(1..=VERSION).contains(&version) {
        return Err(format!(
            "this {what} is of version {version}, and this release of Umbel reads versions 1 to {VERSION}"
        ));
    }
    let (mut rest, hash) = rest.split_last_chunk::<32>().ok_or_else(damaged)?;
    if blake3::hash(&bytes[..bytes.len() - hash.len()]) != *hash {
        return Err(damaged());
    }
    let mut chunks = Vec::new();
    for _ in 0..=MAX_CHUNKS {
        if rest.is_empty() {
            return Ok(chunks);
        }
        let (name, after) = rest.split_first_chunk().ok_or_else(damaged)?;
        rest = after;
        let content = take_field(&mut rest).ok_or_else(damaged)?;
        if known.contains(name) {
            chunks.push((*name, content));
        } else if !name[0].is_ascii_lowercase() {
            return Err(format!(
                "this file has a part `{}`, which needs a later release of Umbel",
                name.escape_ascii()
            ));
        }
    }
    Err(too_many(what))
}
