//! The form that scenes and films are stored in: a name of 8 bytes, a version of 4, the value in CBOR, and a BLAKE3 hash
//! of all that. The version and the bytes of values are little-endian.
//!
//! Fields and cases go by name, so the types can grow within a version. A new field comes with `#[serde(default)]` and is
//! left out while it has that default. Then older files still open, and their scenes keep the [`fingerprint`] that
//! checkpoints hold, which also depends on the order of fields and of [`Channel`](crate::Channel)s. An older release refuses
//! what it does not know.

use std::io::{BufWriter, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use umbel_lang::{Value, bytes};
use umbel_runtime::Result;

use crate::{invalid, require};

pub(crate) struct Format {
    pub magic: &'static [u8; 8],
    pub version: u32,
    /// What messages call it.
    pub name: &'static str,
}

impl Format {
    pub fn write(&self, value: &impl Serialize) -> Vec<u8> {
        let mut bytes = [&self.magic[..], &self.version.to_le_bytes()].concat();
        encode(value, &mut bytes);
        bytes.extend(blake3::hash(&bytes).as_bytes());
        bytes
    }

    pub fn read<T: de::DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        let Self { magic, version, name } = *self;
        let damaged = || invalid(format!("the {name} is cut off or damaged"));
        let rest = bytes.strip_prefix(magic).ok_or_else(|| invalid(format!("it is not a {name} of Umbel's")))?;
        let (found, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let found = u32::from_le_bytes(*found);
        require!(found == version, "the {name} has version {found}, and this release reads version {version}");
        let (body, hash) = rest.split_last_chunk::<32>().ok_or_else(damaged)?;
        if blake3::hash(&bytes[..bytes.len() - hash.len()]) != *hash {
            return Err(damaged());
        }
        ciborium::from_reader(body).map_err(|error| match error {
            ciborium::de::Error::Semantic(_, what) => invalid(format!("the {name} may need a later release: {what}")),
            _ => damaged(),
        })
    }
}

fn encode(value: &impl Serialize, to: impl Write) {
    ciborium::into_writer(value, BufWriter::new(to)).expect("vectors and hashers take any bytes");
}

pub(crate) fn fingerprint(value: &impl Serialize) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    encode(value, &mut hasher);
    hasher.finalize().into()
}

/// For `#[serde(with)]`: a list of values as the bytes that a device would hold.
pub(crate) mod many {
    use super::*;

    pub fn serialize<T: Value, S: Serializer>(values: &[T], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&bytes::of(values))
    }

    pub fn deserialize<'a, T: Value, D: Deserializer<'a>>(deserializer: D) -> Result<Vec<T>, D::Error> {
        serde_bytes::ByteBuf::deserialize(deserializer).map(|stored| bytes::to_vec(&stored))
    }
}

/// The same for one value.
pub(crate) mod one {
    use super::*;

    pub fn serialize<T: Value, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        many::serialize(std::slice::from_ref(value), serializer)
    }

    pub fn deserialize<'a, T: Value, D: Deserializer<'a>>(deserializer: D) -> Result<T, D::Error> {
        many::deserialize(deserializer)?.pop().ok_or_else(|| de::Error::custom("a value is cut off"))
    }
}
