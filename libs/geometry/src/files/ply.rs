//! PLY, as text or in either byte order. `ply_rs_bw` reads the header and binary rows. Rows of text are read here,
//! because it refuses numbers such as `.5` and the `nan` of a missing normal.

use ply_rs_bw::{
    parser::Parser,
    ply::{ElementDef, Encoding, Property, PropertyAccess, PropertyAccessResult, PropertyType},
};
use umbel_formats::{invalid, lines, require, text, within};
use umbel_lang::{bytes, prelude::*};
use umbel_runtime::Result;

use super::Mesh;

const END: &[u8] = b"end_header";
const AXES: [&str; 3] = ["x", "y", "z"];
const CORNERS: [&str; 2] = ["vertex_indices", "vertex_index"];

/// What matters of one row of any element.
#[derive(Default)]
struct Row {
    position: Vec3,
    corners: Vec<f64>,
}

impl Row {
    fn set(&mut self, name: &str, numbers: &[f64]) {
        if let (Some(axis), [number]) = (AXES.iter().position(|&axis| axis == name), numbers) {
            self.position[axis] = *number as f32;
        } else if CORNERS.contains(&name) {
            self.corners = numbers.into();
        }
    }

    fn parse(line: &str, element: &ElementDef) -> Result<Self> {
        let (mut row, mut words) = (Self::default(), line.split_whitespace());
        for (name, property) in &element.properties {
            let mut number = || {
                let word = words.next().ok_or_else(|| invalid(format!("it ends before its `{name}`")))?;
                word.parse::<f64>().map_err(|_| invalid(format!("`{word}` is not a number")))
            };
            let count = if let PropertyType::List(..) = property.data_type { number()? as usize } else { 1 };
            row.set(name, &(0..count).map(|_| number()).collect::<Result<Vec<_>>>()?);
        }
        require!(words.next().is_none(), "it has more numbers than the header says");
        Ok(row)
    }
}

impl PropertyAccess for Row {
    fn new() -> Self {
        Self::default()
    }

    fn set_property(&mut self, name: &str, property: Property) -> PropertyAccessResult {
        fn widen<T: Into<f64>>(list: Vec<T>) -> Vec<f64> {
            list.into_iter().map(Into::into).collect()
        }
        match property {
            Property::ListChar(list) => self.set(name, &widen(list)),
            Property::ListUChar(list) => self.set(name, &widen(list)),
            Property::ListShort(list) => self.set(name, &widen(list)),
            Property::ListUShort(list) => self.set(name, &widen(list)),
            Property::ListInt(list) => self.set(name, &widen(list)),
            Property::ListUInt(list) => self.set(name, &widen(list)),
            Property::ListFloat(list) => self.set(name, &widen(list)),
            Property::ListDouble(list) => self.set(name, &list),
            scalar => self.set(name, scalar.to_f32_lossy().map(f64::from).as_slice()),
        }
        PropertyAccessResult::Set
    }
}

/// The header with plain lines, and the bytes after it.
fn split(bytes: &[u8]) -> Result<(String, &[u8])> {
    let starts_line = |&at: &usize| matches!(bytes[at - 1], b'\n' | b'\r') && bytes[at..].starts_with(END);
    let end =
        (1..bytes.len()).find(starts_line).ok_or_else(|| invalid("it has no `end_header`, so it is not a PLY file"))?;
    let (header, rest) = bytes.split_at(end + END.len());
    let rest = &rest[rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()..];
    // Where lines end in `\r` alone, a `\n` is the first byte of binary data.
    let is_pair = bytes[end - 1] == b'\n' && rest.starts_with(b"\r\n");
    let ending = if is_pair { 2 } else { usize::from(matches!(rest.first(), Some(b'\n' | b'\r'))) };
    let header = lines(&text(header)).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect();
    Ok((header, &rest[ending..]))
}

pub fn read(bytes: &[u8]) -> Result<Mesh> {
    let (parser, (header, mut rest)) = (Parser::<Row>::new(), split(bytes)?);
    let header = parser.read_ply_header(&mut header.as_bytes()).map_err(|error| {
        // After the line at fault comes the state of the crate's parser.
        let message =
            error.to_string().split("\tError").next().unwrap_or_default().replace('\n', "").replace("\tString:", "");
        invalid(format!("its header: {message}"))
    })?;
    let has = |element: &ElementDef, name: &&str| element.properties.contains_key(*name);
    let body = text(if header.encoding == Encoding::Ascii { rest } else { &[] });
    let mut rows = lines(&body).filter(|line| !line.is_empty());

    let (mut mesh, mut faces) = (Mesh::default(), Vec::new());
    for (name, element) in header.elements.iter().filter(|(_, element)| element.count > 0) {
        match &**name {
            "vertex" => {
                require!(AXES.iter().all(|axis| has(element, axis)), "its vertices lack `x`, `y` or `z`");
            }
            "face" => {
                require!(CORNERS.iter().any(|name| has(element, name)), "its faces lack `vertex_indices`");
            }
            "tristrips" => return Err(invalid("it has strips of triangles; save it with plain faces")),
            _ if element.properties.is_empty() => continue,
            _ => {}
        }
        for index in 0..element.count {
            let row = match header.encoding {
                Encoding::Ascii => rows.next().map(|line| Row::parse(line, element)),
                Encoding::BinaryBigEndian => parser.read_big_endian_element(&mut rest, element).ok().map(Ok),
                Encoding::BinaryLittleEndian => parser.read_little_endian_element(&mut rest, element).ok().map(Ok),
            };
            let row = row.unwrap_or_else(|| Err(invalid("the file is cut short or damaged")));
            let row = row.map_err(within(format_args!("{name} {index} of {}", element.count)))?;
            match &**name {
                "vertex" => mesh.vertices.push(row.position),
                "face" => faces.push(row.corners),
                _ => {}
            }
        }
    }
    let has_more =
        if header.encoding == Encoding::Ascii { rows.next().is_some() } else { !rest.trim_ascii().is_empty() };
    require!(!has_more, "it has more rows than its header says");

    let count = mesh.vertices.len();
    for (index, face) in faces.into_iter().enumerate() {
        let corner = |number: f64| {
            require!(
                number.fract() == 0.0 && (0.0..count as f64).contains(&number),
                "it names vertex {number}, but there are {count}"
            );
            Ok(number as usize)
        };
        let corners = face.into_iter().map(corner).collect::<Result<Vec<_>>>();
        corners.and_then(|corners| mesh.add_face(&corners)).map_err(within(format_args!("face {index}")))?;
    }
    Ok(mesh)
}

pub fn write(mesh: &Mesh) -> Result<Vec<u8>> {
    let mut header = format!("ply\nformat binary_little_endian 1.0\nelement vertex {}\n", mesh.vertices.len());
    header.extend(AXES.map(|axis| format!("property float {axis}\n")));
    if !mesh.triangles.is_empty() {
        header += &format!("element face {}\nproperty list uchar int vertex_indices\n", mesh.triangles.len());
    }
    let mut file = [header.as_bytes(), END, b"\n", &bytes::of(&mesh.vertices)].concat();
    for triangle in &mesh.triangles {
        file.push(3);
        file.extend(triangle.to_array().map(u32::to_le_bytes).as_flattened());
    }
    Ok(file)
}
