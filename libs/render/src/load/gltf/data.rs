//! The binary side of a glTF file: the GLB container, URIs, buffer views and accessors.

use std::{borrow::Cow, cell::OnceCell, path::PathBuf};

use percent_encoding::percent_decode_str;
use umbel_runtime::Result;

use super::json::Json;
use crate::{
    invalid,
    load::{Source, read},
    require, within,
};

/// The JSON of a file, and the binary chunk if it is a GLB that has one.
pub(super) fn split(file: &[u8]) -> Result<(&[u8], Option<&[u8]>)> {
    if !file.starts_with(b"glTF") {
        return Ok((file, None));
    }
    let cut = |wanted: usize| invalid(format!("the file is cut off: it has {} of {wanted} bytes", file.len()));
    let range = |start: usize, len: usize| file.get(start..start + len).ok_or_else(|| cut(start + len));
    let word = |at: usize| range(at, 4).map(|bytes| unsigned(bytes) as usize);
    let (version, len) = (word(4)?, word(8)?);
    require!(version == 2, "it is version {version} of GLB, and only version 2 is read");
    range(0, len)?;
    let (mut json, mut binary, mut at) = (None, None, 12);
    while at + 8 <= len {
        let chunk = range(at + 8, word(at)?)?;
        match range(at + 4, 4)? {
            b"JSON" => json = json.or(Some(chunk)),
            b"BIN\0" => binary = binary.or(Some(chunk)),
            _ => {}
        }
        at += 8 + chunk.len();
    }
    Ok((json.ok_or_else(|| invalid("the GLB file has no JSON chunk"))?, binary))
}

fn unsigned(bytes: &[u8]) -> u32 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte))
}

/// The file that a URI names. Some writers do not escape names, so `100%25.png` may be meant as it stands.
pub(super) fn file_of(uri: &str, source: &Source) -> PathBuf {
    let uri = uri.strip_prefix("file:///").map_or(uri.into(), |path| format!("/{path}"));
    let (decoded, literal) = (source.find(&percent_decode_str(&uri).decode_utf8_lossy()), source.find(&uri));
    if !decoded.exists() && literal.exists() { literal } else { decoded }
}

pub(super) fn fetch(uri: &Json<'_>, source: &Source) -> Result<Vec<u8>> {
    let text = uri.text_or("")?;
    if let Ok(data) = data_url::DataUrl::process(text) {
        return data.decode_to_vec().map(|(bytes, _)| bytes).map_err(|_| uri.error("has damaged base64"));
    }
    if text.is_empty() {
        return Err(uri.error("is missing"));
    }
    if text.contains("://") && !text.starts_with("file:") {
        return Err(uri.error(format!("is {text}, and nothing is fetched from a network; save it beside the scene")));
    }
    read(&file_of(text, source)).map_err(within(uri))
}

/// How one number of an accessor is stored.
#[derive(Clone, Copy, PartialEq)]
enum Component {
    Signed(usize),
    Unsigned(usize),
    Float,
}

impl Component {
    fn of(owner: &Json<'_>) -> Result<Self> {
        let code = owner.get("componentType");
        Ok(match code.count()? {
            5120 => Self::Signed(1),
            5121 => Self::Unsigned(1),
            5122 => Self::Signed(2),
            5123 => Self::Unsigned(2),
            5125 => Self::Unsigned(4),
            5126 => Self::Float,
            other => return Err(code.error(format!("is {other}, which is no type of glTF's"))),
        })
    }

    fn size(self) -> usize {
        if let Self::Signed(size) | Self::Unsigned(size) = self { size } else { 4 }
    }

    fn float(self, bytes: &[u8], is_normalised: bool) -> f32 {
        let (bits, unused) = (unsigned(bytes), 32 - 8 * self.size());
        let (value, greatest) = match self {
            Self::Float => return f32::from_bits(bits),
            Self::Unsigned(_) => (bits as f32, u32::MAX >> unused),
            Self::Signed(_) => (((bits << unused) as i32 >> unused) as f32, u32::MAX >> (unused + 1)),
        };
        if is_normalised { (value / greatest as f32).max(-1.0) } else { value }
    }
}

/// A document with its buffers, which are read when first needed.
pub(super) struct Data<'a> {
    pub root: Json<'a>,
    source: Source,
    chunk: Option<&'a [u8]>,
    buffers: Vec<OnceCell<Cow<'a, [u8]>>>,
}

impl<'a> Data<'a> {
    pub fn new(root: Json<'a>, chunk: Option<&'a [u8]>, source: &Source) -> Result<Self> {
        let buffers = vec![OnceCell::new(); root.get("buffers").len()?];
        Ok(Self { root, source: Source { folder: source.folder.clone(), warnings: Vec::new() }, chunk, buffers })
    }

    fn buffer(&self, reference: &Json<'a>) -> Result<&[u8]> {
        let (index, buffer) = reference.follow(&self.root.get("buffers"))?;
        if let Some(bytes) = self.buffers[index].get() {
            return Ok(bytes);
        }
        let (uri, wanted) = (buffer.get("uri"), buffer.get("byteLength").count_or(0)?);
        let bytes = match self.chunk {
            Some(chunk) if !uri.exists() => Cow::Borrowed(chunk),
            _ => Cow::Owned(fetch(&uri, &self.source)?),
        };
        if (bytes.len() as u64) < wanted {
            let name = Some(uri.text_or("")?).filter(|name| !name.is_empty() && !name.starts_with("data:"));
            let name = name.map_or(String::new(), |name| format!("({name}) "));
            return Err(buffer.error(format!("{name}is cut off: it has {} of {wanted} bytes", bytes.len())));
        }
        Ok(self.buffers[index].get_or_init(|| bytes))
    }

    /// The bytes of the buffer view that `owner` names, and its stride or 0.
    pub fn view(&self, owner: &Json<'a>) -> Result<(&[u8], u64)> {
        let (_, view) = owner.get("bufferView").follow(&self.root.get("bufferViews"))?;
        let (buffer, start) = (self.buffer(&view.get("buffer"))?, view.get("byteOffset").count_or(0)?);
        let end = start + view.get("byteLength").count()?;
        if end > buffer.len() as u64 {
            return Err(view.error(format!("ends at byte {end}, but its buffer has {}", buffer.len())));
        }
        Ok((&buffer[start as usize..end as usize], view.get("byteStride").count_or(0)?))
    }

    /// Gives the bytes of any of `count` elements of `size` in the view that `owner` names.
    fn elements<'s>(&'s self, owner: &Json<'a>, count: u64, size: usize) -> Result<impl Fn(u64) -> &'s [u8] + use<'s>> {
        let ((bytes, stride), start) = (self.view(owner)?, owner.get("byteOffset").count_or(0)?);
        let stride = if stride == 0 { size as u64 } else { stride };
        let end = count.checked_sub(1).map_or(0, |last| (last * stride).saturating_add(start + size as u64));
        if end > bytes.len() as u64 {
            return Err(owner.error(format!("ends at byte {end}, but its buffer view has {}", bytes.len())));
        }
        Ok(move |index: u64| &bytes[(start + index * stride) as usize..][..size])
    }

    pub fn accessor(&self, reference: &Json<'a>) -> Result<Json<'a>> {
        Ok(reference.follow(&self.root.get("accessors"))?.1)
    }

    /// The number of elements that an accessor claims. Check it against a limit before reading them.
    pub fn count(&self, reference: &Json<'a>) -> Result<u64> {
        self.accessor(reference)?.get("count").count()
    }

    fn read<T: Clone>(
        &self,
        accessor: &Json<'a>,
        size: usize,
        chosen: Option<&[u32]>,
        decode: impl Fn(&[u8]) -> T,
    ) -> Result<Vec<T>> {
        let (count, sparse) = (accessor.get("count").count()?, accessor.get("sparse"));
        let element = accessor.get("bufferView").exists().then(|| self.elements(accessor, count, size)).transpose()?;
        let mut values = match (element, chosen) {
            (Some(element), Some(chosen)) => chosen.iter().map(|&index| decode(element(index.into()))).collect(),
            (Some(element), None) => (0..count).map(|index| decode(element(index))).collect(),
            (None, _) => vec![decode(&vec![0; size]); chosen.map_or(count as usize, <[u32]>::len)],
        };
        if sparse.exists() {
            let (changed, indices) = (sparse.get("count").count()?, sparse.get("indices"));
            let place = self.elements(&indices, changed, Component::of(&indices)?.size())?;
            let value = self.elements(&sparse.get("values"), changed, size)?;
            for (place, bytes) in (0..changed).map(|index| (unsigned(place(index)), value(index))) {
                if u64::from(place) >= count {
                    return Err(indices.error(format!("holds {place}, out of range for {count} elements")));
                }
                if let Ok(at) = chosen.map_or(Ok(place as usize), |chosen| chosen.binary_search(&place)) {
                    values[at] = decode(bytes);
                }
            }
        }
        Ok(values)
    }

    /// The elements of an accessor that has one of these types. `blank` has the components that the type lacks.
    /// If only some are `chosen`, their indices rise, and are in range.
    pub fn floats<const N: usize, T: From<[f32; N]> + Clone>(
        &self,
        reference: &Json<'a>,
        types: &[&str],
        blank: [f32; N],
        chosen: Option<&[u32]>,
    ) -> Result<Vec<T>> {
        let accessor = self.accessor(reference)?;
        let (kind, component) = (accessor.get("type").text_or("")?, Component::of(&accessor)?);
        if !types.contains(&kind) {
            return Err(accessor.error(format!("has the type `{kind}`, but {reference} needs {}", types.join(" or "))));
        }
        let width = kind.strip_prefix("VEC").and_then(|width| width.parse().ok()).unwrap_or(N);
        let is_normalised = accessor.get("normalized").flag_or(false)?;
        self.read(&accessor, width * component.size(), chosen, |bytes| {
            let mut element = blank;
            for (value, bytes) in element.iter_mut().zip(bytes.chunks(component.size())) {
                *value = component.float(bytes, is_normalised);
            }
            element.into()
        })
    }

    pub fn indices(&self, reference: &Json<'a>) -> Result<Vec<u32>> {
        let accessor = self.accessor(reference)?;
        match (accessor.get("type").text_or("")?, Component::of(&accessor)?) {
            ("SCALAR", Component::Unsigned(size)) => self.read(&accessor, size, None, unsigned),
            _ => Err(accessor.error(format!("must hold unsigned scalars for {reference}"))),
        }
    }
}
