//! Meshes and points on the host, and in files.

mod obj;
mod ply;
mod stl;

use std::path::Path;

use umbel_formats::{invalid, polygon, require};
use umbel_lang::prelude::*;
use umbel_runtime::{
    Result,
    raw::extension::{file_error, replace_file},
};

/// Triangles that share vertices, on the host. With no triangles it is a cloud of points.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Mesh {
    /// The positions.
    pub vertices: Vec<Vec3>,
    /// Indices of vertices, anticlockwise as seen from the front.
    pub triangles: Vec<UVec3>,
}

struct Format {
    read: fn(&[u8]) -> Result<Mesh>,
    write: fn(&Mesh) -> Result<Vec<u8>>,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("obj") => Ok(Self { read: obj::read, write: obj::write }),
            Some("ply") => Ok(Self { read: ply::read, write: ply::write }),
            Some("stl") => Ok(Self { read: stl::read, write: stl::write }),
            _ => Err(invalid("the name of a mesh's file must end in .obj, .ply or .stl")),
        }
    }
}

impl Mesh {
    /// A mesh with these fields.
    pub fn new(vertices: Vec<Vec3>, triangles: Vec<UVec3>) -> Self {
        Self { vertices, triangles }
    }

    /// Reads an OBJ, PLY or STL file, by its extension. Faces of more corners are cut into triangles, and all but positions
    /// and faces is left out.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let load = || {
            let mesh = (Format::of(path)?.read)(&umbel_formats::read(path)?)?;
            mesh.check().map(|()| mesh)
        };
        load().map_err(|error| file_error(path, error))
    }

    /// Writes OBJ, binary PLY or binary STL, by the extension. It replaces the file whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let bytes = self.check().and_then(|()| (Format::of(path)?.write)(self));
        replace_file(path, &bytes.map_err(|error| file_error(path, error))?)
    }

    fn check(&self) -> Result<()> {
        let count = self.vertices.len();
        for (index, vertex) in self.vertices.iter().enumerate() {
            require!(vertex.is_finite(), "vertex {index} is {vertex}, which is not finite");
        }
        for (index, corner) in self.triangles.iter().map(|triangle| triangle.max_element()).enumerate() {
            require!((corner as usize) < count, "triangle {index} names vertex {corner}, but there are {count}");
        }
        Ok(())
    }

    /// Adds the triangles of a face whose corners are in range.
    fn add_face(&mut self, corners: &[usize]) -> Result<()> {
        polygon::check(corners.len())?;
        let points: Vec<_> = corners.iter().map(|&corner| self.vertices[corner]).collect();
        polygon::cut(&points, |triangle| self.triangles.push(triangle.map(|k| corners[k] as u32).into()));
        Ok(())
    }
}
