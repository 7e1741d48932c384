//! Triangles and their vertices.

use serde::{Deserialize, Serialize};
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use crate::{require, stored::many};

/// Triangles that share vertices. Each list after `triangles` is empty, or has an entry for each vertex.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Mesh {
    /// Where the vertices are.
    #[serde(with = "many")]
    pub vertices: Vec<Vec3>,
    /// Indices of vertices, anticlockwise as seen from the front.
    #[serde(with = "many")]
    pub triangles: Vec<UVec3>,
    /// Where there are none, or they are zero, shading is flat.
    #[serde(with = "many")]
    pub normals: Vec<Vec3>,
    /// The x of normal maps; their y is `normal.cross(xyz) * w`. Where there are none, the texture's axes are taken.
    #[serde(with = "many")]
    pub tangents: Vec<Vec4>,
    /// Positions in textures, from the top left.
    #[serde(with = "many")]
    pub uvs: Vec<Vec2>,
    /// The same for textures that ask for the second set.
    #[serde(with = "many")]
    pub second_uvs: Vec<Vec2>,
    /// They multiply the base colour and its alpha.
    #[serde(with = "many")]
    pub colours: Vec<Vec4>,
}

impl Mesh {
    /// A flat-shaded mesh.
    pub fn new(vertices: Vec<Vec3>, triangles: Vec<UVec3>) -> Self {
        Self { vertices, triangles, ..Self::default() }
    }

    /// Gives each vertex the mean of its triangles' normals, by area.
    pub fn smoothed(mut self) -> Self {
        let mut sums = vec![Vec3::ZERO; self.vertices.len()];
        for triangle in self.triangles.iter().filter(|triangle| is_within(triangle, self.vertices.len())) {
            let [a, b, c] = self.corners(triangle);
            triangle.to_array().iter().for_each(|&corner| sums[corner as usize] += (b - a).cross(c - a));
        }
        self.normals = sums.into_iter().map(Vec3::normalize_or_zero).collect();
        self
    }

    pub(crate) fn corners(&self, triangle: &UVec3) -> [Vec3; 3] {
        triangle.to_array().map(|corner| self.vertices[corner as usize])
    }

    pub(crate) fn area(&self, triangle: &UVec3, transform: &Mat4) -> f32 {
        let [a, b, c] = self.corners(triangle);
        transform.transform_vector3(b - a).cross(transform.transform_vector3(c - a)).length() / 2.0
    }

    pub(crate) fn check(&self) -> Result<()> {
        let count = self.vertices.len();
        for (name, len) in [
            ("normals", self.normals.len()),
            ("tangents", self.tangents.len()),
            ("texture coordinates", self.uvs.len()),
            ("second texture coordinates", self.second_uvs.len()),
            ("colours", self.colours.len()),
        ] {
            require!(len == 0 || len == count, "it has {count} vertices but {len} {name}");
        }
        for (index, vertex) in self.vertices.iter().enumerate() {
            require!(vertex.is_finite(), "vertex {index} is {vertex}, which is not finite");
        }
        check_indices(&self.triangles, count)
    }
}

pub(crate) fn check_indices(triangles: &[UVec3], count: usize) -> Result<()> {
    for (index, triangle) in triangles.iter().enumerate() {
        require!(
            is_within(triangle, count),
            "triangle {index} has the indices {triangle}, out of range for {count} vertices"
        );
    }
    Ok(())
}

fn is_within(triangle: &UVec3, count: usize) -> bool {
    (triangle.max_element() as usize) < count
}

pub(crate) fn bounds(points: impl Iterator<Item = Vec3>) -> Option<[Vec3; 2]> {
    points.map(|point| [point; 2]).reduce(|[low, high], [point, _]| [low.min(point), high.max(point)])
}

/// The inverse transpose up to a positive factor, which a flattening transform has too.
pub(crate) fn normal_matrix(transform: &Mat4) -> Mat3 {
    let linear = Mat3::from_mat4(*transform);
    let longest = linear.x_axis.length().max(linear.y_axis.length()).max(linear.z_axis.length());
    let Mat3 { x_axis: x, y_axis: y, z_axis: z } = linear / longest;
    Mat3::from_cols(y.cross(z), z.cross(x), x.cross(y)) * if x.dot(y.cross(z)) < 0.0 { -1.0 } else { 1.0 }
}
