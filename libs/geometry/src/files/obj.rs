//! Wavefront OBJ. Vertices keep their order, whatever their normals and texture coordinates are.

use umbel_formats::{obj, require, text};
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::Mesh;

pub fn read(bytes: &[u8]) -> Result<Mesh> {
    let (mut mesh, mut is_blank) = (Mesh::default(), true);
    obj::for_each(&text(bytes), |statement| {
        match statement.keyword {
            "v" => mesh.vertices.push(Vec3::from_slice(&statement.numbers(3)?)),
            "f" => {
                let corner =
                    |word: &str| obj::resolve(word.split('/').next().unwrap_or(word), mesh.vertices.len(), "vertices");
                mesh.add_face(&statement.words().map(corner).collect::<Result<Vec<_>>>()?)?;
            }
            "" | "o" | "g" | "mtllib" => {}
            keyword => is_blank &= keyword.starts_with('#'),
        }
        Ok(())
    })?;
    require!(is_blank || !mesh.vertices.is_empty(), "it has no vertices, so it is not an OBJ file");
    Ok(mesh)
}

pub fn write(mesh: &Mesh) -> Result<Vec<u8>> {
    let vertices = mesh.vertices.iter().map(|Vec3 { x, y, z }| format!("v {x} {y} {z}\n"));
    let faces = mesh.triangles.iter().map(|UVec3 { x, y, z }| format!("f {} {} {}\n", x + 1, y + 1, z + 1));
    Ok(vertices.chain(faces).collect::<String>().into())
}
