//! STL. It repeats a vertex for each of its triangles, so equal ones are joined again.

use rustc_hash::FxHashMap;
use umbel_formats::{finite, invalid, lines, require, text, within};
use umbel_lang::{bytes, prelude::*};
use umbel_runtime::Result;

use super::Mesh;

/// The bytes before the count of a binary file, and those of each triangle.
const TITLE: usize = 80;
const RECORD: usize = 50;

#[derive(Default)]
struct Welder {
    mesh: Mesh,
    places: FxHashMap<[u32; 3], usize>,
}

impl Welder {
    fn place(&mut self, vertex: Vec3) -> usize {
        // Adding 0 makes -0 the same as 0.
        *self.places.entry((vertex + 0.0).to_array().map(f32::to_bits)).or_insert_with(|| {
            self.mesh.vertices.push(vertex);
            self.mesh.vertices.len() - 1
        })
    }
}

pub fn read(bytes: &[u8]) -> Result<Mesh> {
    let count = bytes.get(TITLE..TITLE + 4).map(u32::read);
    let size = count.map_or(u64::MAX, |count| TITLE as u64 + 4 + u64::from(count) * RECORD as u64);
    // Binary files often start with `solid` too. Four characters of text make a count far past the file's size.
    if size <= bytes.len() as u64 {
        let (mut welder, records) = (Welder::default(), &bytes[TITLE + 4..]);
        require!(
            records.len() - (size as usize - TITLE - 4) < RECORD,
            "it says that it has {} triangles, but it has the bytes of {}",
            count.unwrap_or(0),
            records.len() / RECORD
        );
        for record in records.as_chunks::<RECORD>().0 {
            let corners = [12, 24, 36].map(|start| welder.place(Vec3::read(&record[start..])) as u32);
            welder.mesh.triangles.push(corners.into());
        }
        return Ok(welder.mesh);
    }
    let text = text(bytes);
    require!(
        !text.contains('\0') && text.trim_start().get(..5).is_some_and(|word| word.eq_ignore_ascii_case("solid")),
        "it is not an STL file, or it is cut short"
    );
    read_text(&text)
}

fn read_text(text: &str) -> Result<Mesh> {
    let (mut welder, mut corners, mut has_ended) = (Welder::default(), Vec::new(), false);
    for (index, line) in lines(text).enumerate().filter(|(_, line)| !line.is_empty()) {
        let mut words = line.split_whitespace();
        let keyword = words.next().unwrap_or_default().to_ascii_lowercase();
        has_ended = keyword.starts_with("endsolid")
            || keyword == "end" && words.next().is_some_and(|word| word.eq_ignore_ascii_case("solid"));
        let read = || match &*keyword {
            "vertex" => {
                let numbers = words.map(finite).collect::<Result<Vec<_>>>()?;
                require!(numbers.len() == 3, "a vertex needs 3 numbers, and this has {}", numbers.len());
                corners.push(welder.place(Vec3::from_slice(&numbers)));
                Ok(())
            }
            "endloop" => welder.mesh.add_face(&std::mem::take(&mut corners)),
            _ if !corners.is_empty() => Err(invalid(format!("`{keyword}` comes before `endloop`"))),
            "facet" | "outer" | "endfacet" | "color" => Ok(()),
            _ if has_ended || keyword.starts_with("solid") => Ok(()),
            _ => Err(invalid(format!("`{keyword}` is no word of STL"))),
        };
        read().map_err(within(format_args!("line {}", index + 1)))?;
    }
    require!(has_ended, "it is cut short before `endsolid`");
    Ok(welder.mesh)
}

pub fn write(mesh: &Mesh) -> Result<Vec<u8>> {
    require!(
        mesh.vertices.is_empty() || !mesh.triangles.is_empty(),
        "STL holds only triangles, so save points as PLY or OBJ"
    );
    let mut file = format!("{:TITLE$}", "binary STL").into_bytes();
    file.extend(u32::try_from(mesh.triangles.len()).map_err(invalid)?.to_le_bytes());
    for triangle in &mesh.triangles {
        let [a, b, c] = triangle.to_array().map(|corner| mesh.vertices[corner as usize]);
        file.extend_from_slice(&bytes::of(&[(b - a).cross(c - a).normalize_or_zero(), a, b, c]));
        file.extend([0, 0]);
    }
    Ok(file)
}
