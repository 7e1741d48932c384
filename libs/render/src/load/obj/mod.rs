//! Wavefront OBJ. The faces of each material become one mesh.

mod mtl;

use rustc_hash::FxHashMap;
use umbel_formats::{
    obj::{self, Statement, resolve},
    polygon, text,
};
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::{Source, find_in, read};
use crate::{
    Mesh, Object, Scene, require,
    scene::{Limit, srgb_to_linear},
    within,
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Normal {
    Flat,
    Given(usize),
    /// The mean of the faces in this smoothing group.
    Mean(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Corner {
    position: usize,
    uv: Option<usize>,
    normal: Normal,
}

/// The faces of one material.
#[derive(Default)]
struct Group {
    material: Option<String>,
    corners: Vec<Corner>,
    places: FxHashMap<Corner, u32>,
    triangles: Vec<UVec3>,
}

#[derive(Default)]
struct Reader {
    positions: Vec<Vec3>,
    /// As long as it needs to be.
    colours: Vec<Option<Vec3>>,
    uvs: Vec<Vec2>,
    normals: Vec<Vec3>,
    means: FxHashMap<(usize, u32), Vec3>,
    groups: Vec<Group>,
    group_places: FxHashMap<String, usize>,
    group: usize,
    smoothing: u32,
    triangles: usize,
    library: mtl::Library,
}

pub(super) fn load(bytes: &[u8], source: &mut Source) -> Result<Scene> {
    let mut reader = Reader { groups: vec![Group::default()], ..Reader::default() };
    obj::for_each(&text(bytes), |statement| reader.read(statement, source))?;
    require!(!reader.positions.is_empty(), "it has no vertices, so it is not an OBJ file");

    let (mut scene, mut descriptions, plain) = (Scene::default(), Vec::new(), mtl::Description::default());
    // Colours go up to 1 or to 255.
    let scale = if reader.colours.iter().flatten().any(|colour| colour.max_element() > 1.01) { 255.0 } else { 1.0 };
    for (index, group) in reader.groups.iter().filter(|group| !group.triangles.is_empty()).enumerate() {
        let description = group.material.as_ref().and_then(|name| reader.library.get(name));
        if let (Some(name), None) = (&group.material, description) {
            source.warn(format!("no library has the material `{name}`, so it is grey"));
        }
        descriptions.push(description.unwrap_or(&plain));
        scene.meshes.push(reader.mesh(group, scale));
        scene.objects.push(Object::new(index, index, Mat4::IDENTITY));
    }
    mtl::add(&descriptions, &mut scene, source)?;
    Ok(scene)
}

impl Reader {
    fn read(&mut self, statement: Statement<'_>, source: &mut Source) -> Result<()> {
        match statement.keyword {
            "v" => {
                let numbers = statement.numbers(3)?;
                if numbers.len() >= 6 {
                    self.colours.resize(self.positions.len(), None);
                    self.colours.push(Some(Vec3::from_slice(&numbers[3..]).max(Vec3::ZERO)));
                }
                self.positions.push(Vec3::from_slice(&numbers));
            }
            // Writers print NaN for the normal and the coordinates of a face with no area.
            "vt" if statement.has_nan() => self.uvs.push(Vec2::ZERO),
            "vn" if statement.has_nan() => self.normals.push(Vec3::ZERO),
            "vt" => {
                let numbers = statement.numbers(1)?;
                self.uvs.push(Vec2::new(numbers[0], 1.0 - numbers.get(1).unwrap_or(&0.0)));
            }
            "vn" => self.normals.push(Vec3::from_slice(&statement.numbers(3)?)),
            "f" => self.face(&statement)?,
            "s" => {
                self.smoothing =
                    statement.words().next().map_or(0, |word| word.parse().unwrap_or((word == "on").into()))
            }
            "usemtl" => {
                self.group = *self.group_places.entry(statement.rest.into()).or_insert(self.groups.len());
                if self.group == self.groups.len() {
                    self.groups.push(Group { material: Some(statement.rest.into()), ..Group::default() });
                }
            }
            "mtllib" => self.read_libraries(statement.rest, source)?,
            "p" | "l" => source.warn("points and lines have no area, and are left out".into()),
            "curv" | "surf" => source.warn("free-form curves and surfaces are left out".into()),
            _ => {}
        }
        Limit::VERTICES.check(self.positions.len().max(self.uvs.len()).max(self.normals.len()))
    }

    /// The line has one name with spaces in it, or several names.
    fn read_libraries(&mut self, line: &str, source: &mut Source) -> Result<()> {
        let (whole, parts) =
            (source.find(line.trim_matches('"')), line.split_whitespace().map(|name| source.find(name)));
        let parts: Vec<_> = parts.collect();
        let is_list = !whole.exists() && parts.iter().any(|path| path.exists());
        for path in if is_list { parts } else { vec![whole] } {
            // Writers differ on whether a texture's path starts at the library or at the scene.
            let find = |name: &str| find_in(path.parent().unwrap_or(&path), name).unwrap_or_else(|| source.find(name));
            match read(&path) {
                Ok(bytes) => mtl::parse(&bytes, &find, &mut self.library).map_err(within(path.display()))?,
                Err(error) => source.warn(error.to_string()),
            }
        }
        Ok(())
    }

    fn corner(&self, word: &str) -> Result<Corner> {
        let mut indices = word.split('/');
        let position = resolve(indices.next().unwrap_or_default(), self.positions.len(), "vertices")?;
        let mut next = |count, what| {
            indices.next().filter(|word| !word.is_empty()).map(|word| resolve(word, count, what)).transpose()
        };
        let uv = next(self.uvs.len(), "texture coordinates")?;
        let normal = match (next(self.normals.len(), "normals")?, self.smoothing) {
            (Some(index), _) => Normal::Given(index),
            (None, 0) => Normal::Flat,
            (None, group) => Normal::Mean(group),
        };
        Ok(Corner { position, uv, normal })
    }

    fn face(&mut self, statement: &Statement<'_>) -> Result<()> {
        let corners = statement.words().map(|word| self.corner(word)).collect::<Result<Vec<_>>>()?;
        polygon::check(corners.len())?;
        self.triangles += corners.len() - 2;
        Limit::TRIANGLES.check(self.triangles)?;

        let points: Vec<_> = corners.iter().map(|corner| self.positions[corner.position]).collect();
        let normal = polygon::normal(&points);
        let group = &mut self.groups[self.group];
        let mut places = Vec::new();
        for corner in corners {
            if let Normal::Mean(smoothing) = corner.normal {
                *self.means.entry((corner.position, smoothing)).or_default() += normal;
            }
            places.push(*group.places.entry(corner).or_insert_with(|| {
                group.corners.push(corner);
                group.corners.len() as u32 - 1
            }));
        }
        polygon::cut(&points, |triangle| group.triangles.push(triangle.map(|k| places[k]).into()));
        Ok(())
    }

    fn mesh(&self, group: &Group, colour_scale: f32) -> Mesh {
        /// A value for each corner, or none if no corner has one.
        fn each<T: Copy>(group: &Group, blank: T, value: impl Fn(&Corner) -> Option<T>) -> Vec<T> {
            let values = group.corners.iter().map(value);
            let values: Vec<_> = values.collect();
            let len = if values.iter().any(Option::is_some) { values.len() } else { 0 };
            values[..len].iter().map(|value| value.unwrap_or(blank)).collect()
        }
        let colour = |corner: &Corner| self.colours.get(corner.position).copied().flatten();
        Mesh {
            normals: each(group, Vec3::ZERO, |corner| match corner.normal {
                Normal::Flat => None,
                Normal::Given(index) => Some(self.normals[index]),
                Normal::Mean(smoothing) => Some(self.means[&(corner.position, smoothing)].normalize_or_zero()),
            }),
            uvs: each(group, Vec2::ZERO, |corner| corner.uv.map(|index| self.uvs[index])),
            colours: each(group, Vec4::ONE, |corner| {
                Some((colour(corner)? / colour_scale).map(srgb_to_linear).extend(1.0))
            }),
            ..Mesh::new(
                group.corners.iter().map(|corner| self.positions[corner.position]).collect(),
                group.triangles.clone(),
            )
        }
    }
}
