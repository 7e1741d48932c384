//! A place in a JSON document, which every error names.

use std::fmt;

use jsonc_parser::JsonValue;
use umbel_runtime::{Error, Result};

use crate::invalid;

/// What lies at a path, if anything does. `null` counts as absent.
#[derive(Clone)]
pub(super) struct Json<'a> {
    value: Option<&'a JsonValue<'a>>,
    path: String,
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.path)
    }
}

impl<'a> Json<'a> {
    pub fn root(value: &'a JsonValue<'a>) -> Self {
        Self::new(Some(value), String::new())
    }

    fn new(value: Option<&'a JsonValue<'a>>, path: String) -> Self {
        Self { value: value.filter(|value| !matches!(value, JsonValue::Null)), path }
    }

    pub fn exists(&self) -> bool {
        self.value.is_some()
    }

    pub fn error(&self, complaint: impl fmt::Display) -> Error {
        invalid(format!("{self} {complaint}"))
    }

    pub fn get(&self, key: &str) -> Self {
        let value = if let Some(JsonValue::Object(object)) = self.value { object.get(key) } else { None };
        Self::new(value, if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) })
    }

    pub fn extension(&self, name: &str) -> Self {
        self.get("extensions").get(name)
    }

    pub fn at(&self, index: usize) -> Self {
        let value = if let Some(JsonValue::Array(array)) = self.value { array.get(index) } else { None };
        Self::new(value, format!("{}[{index}]", self.path))
    }

    fn read<T>(&self, kind: &str, read: impl FnOnce(&'a JsonValue<'a>) -> Option<T>) -> Result<Option<T>> {
        self.value.map(|value| read(value).ok_or_else(|| self.error(format!("must be {kind}")))).transpose()
    }

    fn required<T>(&self, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.error("is missing"))
    }

    /// The length of a list; 0 if it is absent.
    pub fn len(&self) -> Result<usize> {
        let len =
            self.read("a list", |value| if let JsonValue::Array(array) = value { Some(array.len()) } else { None });
        Ok(len?.unwrap_or(0))
    }

    pub fn items(&self) -> Result<Vec<Self>> {
        Ok((0..self.len()?).map(|index| self.at(index)).collect())
    }

    pub fn text_or(&self, default: &'a str) -> Result<&'a str> {
        let text =
            self.read("a string", |value| if let JsonValue::String(text) = value { Some(&**text) } else { None });
        Ok(text?.unwrap_or(default))
    }

    pub fn flag_or(&self, default: bool) -> Result<bool> {
        let flag =
            self.read("true or false", |value| if let JsonValue::Boolean(flag) = *value { Some(flag) } else { None });
        Ok(flag?.unwrap_or(default))
    }

    pub fn number_or(&self, default: f32) -> Result<f32> {
        // Some writers mean infinity by the greatest `f64`.
        let number = |value| parse(value).map(|number| number.clamp(f32::MIN.into(), f32::MAX.into()) as f32);
        Ok(self.read("a number", number)?.unwrap_or(default))
    }

    pub fn number(&self) -> Result<f32> {
        self.required(self.value).and_then(|_| self.number_or(0.0))
    }

    pub fn numbers_or<const N: usize>(&self, default: [f32; N]) -> Result<[f32; N]> {
        if !self.exists() {
            return Ok(default);
        }
        self.numbers()?.try_into().map_err(|_| self.error(format!("must have {N} numbers")))
    }

    pub fn numbers(&self) -> Result<Vec<f32>> {
        self.items()?.iter().map(Self::number).collect()
    }

    /// Counts are below 2³², so sums and products of two do not overflow.
    pub fn count_or(&self, default: u64) -> Result<u64> {
        let is_count = |number: &f64| number.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(number);
        let count = self.read("a whole number from 0 to 4294967295", |value| parse(value).filter(is_count));
        Ok(count?.map_or(default, |count| count as u64))
    }

    pub fn count(&self) -> Result<u64> {
        self.required(self.value).and_then(|_| self.count_or(0))
    }

    /// This as an index into a list, and what lies there.
    pub fn follow(&self, list: &Self) -> Result<(usize, Self)> {
        let (index, len) = (self.count()? as usize, list.len()?);
        if index >= len {
            return Err(self.error(format!("is {index}, out of range for the {len} in {list}")));
        }
        Ok((index, list.at(index)))
    }

    pub fn follow_if_present(&self, list: &Self) -> Result<Option<(usize, Self)>> {
        self.exists().then(|| self.follow(list)).transpose()
    }
}

fn parse(value: &JsonValue<'_>) -> Option<f64> {
    if let JsonValue::Number(text) = value { text.parse().ok().filter(|number: &f64| !number.is_nan()) } else { None }
}
