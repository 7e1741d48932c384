//! The form that scenes and films are stored in: a name of 8 bytes, a version of 4, the value as `postcard` writes it,
//! and a BLAKE3 hash of all that. Numbers are little-endian.

use serde::{Deserializer, Serialize, Serializer, de};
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
        let header = [&self.magic[..], &self.version.to_le_bytes()].concat();
        let mut bytes = postcard::to_io(value, header).expect("a vector takes any bytes");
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
        postcard::from_bytes(body).map_err(|_| damaged())
    }
}

pub(crate) fn fingerprint(value: &impl Serialize) -> [u8; 32] {
    postcard::to_io(value, blake3::Hasher::new()).expect("a hasher takes any bytes").finalize().into()
}

/// For `#[serde(with)]`: a list of values as the bytes that a device would hold.
pub(crate) mod many {
    use super::*;

    pub fn serialize<T: Value, S: Serializer>(values: &[T], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&bytes::of(values))
    }

    pub fn deserialize<'a, T: Value, D: Deserializer<'a>>(deserializer: D) -> Result<Vec<T>, D::Error> {
        <&[u8] as de::Deserialize>::deserialize(deserializer).map(bytes::to_vec)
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
