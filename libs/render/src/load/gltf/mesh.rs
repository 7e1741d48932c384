//! The primitives of meshes, in their default pose.

use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::{data::Data, json::Json};
use crate::{
    Mesh,
    scene::{Limit, check_indices, normal_matrix},
    within,
};

pub(super) const TRIANGLES: u64 = 4;
const STRIP: u64 = 5;
const FAN: u64 = 6;

/// A primitive as one node uses it.
pub(super) struct Part<'a> {
    pub primitive: Json<'a>,
    /// One for each morph target.
    pub weights: Vec<f32>,
    /// The index of the skin that poses it.
    pub skin: Option<usize>,
    /// The sets of texture coordinates that its material needs.
    pub sets: [u64; 2],
}

/// Parts with equal keys have the same vertices and triangles.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// The accessors, and then the mode.
    numbers: Vec<u64>,
    pose: Option<(String, Vec<u32>, Option<usize>)>,
}

impl<'a> Part<'a> {
    pub fn key(&self) -> Result<Key> {
        let [first, second] = self.set_names();
        let fields = ["POSITION", "NORMAL", "TANGENT", &first, &second, "COLOR_0"].map(|name| self.attribute(name));
        let fields = fields.into_iter().chain(["indices", "mode"].map(|name| self.primitive.get(name)));
        let is_posed = self.skin.is_some() || self.weights.iter().any(|&weight| weight != 0.0);
        let weights = self.weights.iter().map(|weight| weight.to_bits());
        Ok(Key {
            numbers: fields.map(|field| field.count_or(u64::MAX)).collect::<Result<_>>()?,
            pose: is_posed.then(|| (self.primitive.to_string(), weights.collect(), self.skin)),
        })
    }

    fn set_names(&self) -> [String; 2] {
        self.sets.map(|set| format!("TEXCOORD_{set}"))
    }

    /// The vertices and the corners that it claims.
    fn counts(&self, data: &Data<'a>) -> Result<[u64; 2]> {
        let (vertices, indices) = (data.count(&self.attribute("POSITION"))?, self.primitive.get("indices"));
        Limit::VERTICES.check(vertices)?;
        Ok([vertices, if indices.exists() { data.count(&indices)? } else { vertices }])
    }

    /// The most vertices and triangles that reading it can give.
    pub fn size(&self, data: &Data<'a>) -> Result<[u64; 2]> {
        let [vertices, corners] = self.counts(data)?;
        Ok([vertices.min(corners), if self.mode()? == TRIANGLES { corners / 3 } else { corners }])
    }

    pub fn mode(&self) -> Result<u64> {
        let mode = self.primitive.get("mode");
        Some(mode.count_or(TRIANGLES)?).filter(|&mode| mode <= FAN).ok_or_else(|| mode.error("must be from 0 to 6"))
    }

    pub fn attribute(&self, name: &str) -> Json<'a> {
        self.primitive.get("attributes").get(name)
    }

    /// `joints` has the matrices of its skin.
    pub fn read(&self, data: &Data<'a>, joints: Option<&[Mat4]>) -> Result<Mesh> {
        let ([count, corners], [first, second]) = (self.counts(data)?, self.set_names());
        let mut triangles = self.triangles(data, count)?;
        check_indices(&triangles, count as usize).map_err(within(&self.primitive))?;
        // Some writers give a model one list of vertices, of which each material's primitive uses a few.
        let used = (corners < count).then(|| renumber(&mut triangles));
        let vertices = Vertices { data, count, chosen: used.as_deref() };
        let mut mesh = Mesh {
            vertices: vertices.read(&self.attribute("POSITION"), &["VEC3"], [0.0; 3])?,
            triangles,
            normals: vertices.read(&self.attribute("NORMAL"), &["VEC3"], [0.0; 3])?,
            tangents: vertices.read(&self.attribute("TANGENT"), &["VEC4", "VEC3"], [1.0; 4])?,
            uvs: vertices.read(&self.attribute(&first), &["VEC2"], [0.0; 2])?,
            second_uvs: vertices.read(&self.attribute(&second), &["VEC2"], [0.0; 2])?,
            colours: vertices.read(&self.attribute("COLOR_0"), &["VEC3", "VEC4"], [1.0; 4])?,
        };
        if mesh.normals.is_empty() {
            mesh.tangents.clear();
        }
        for (target, &weight) in self.primitive.get("targets").items()?.iter().zip(&self.weights) {
            if weight != 0.0 {
                vertices.morph::<3, _>(&mut mesh.vertices, &target.get("POSITION"), &["VEC3"], weight)?;
                vertices.morph::<3, _>(&mut mesh.normals, &target.get("NORMAL"), &["VEC3"], weight)?;
                vertices.morph::<4, _>(&mut mesh.tangents, &target.get("TANGENT"), &["VEC3"], weight)?;
                vertices.morph::<2, _>(&mut mesh.uvs, &target.get(&first), &["VEC2"], weight)?;
                vertices.morph::<2, _>(&mut mesh.second_uvs, &target.get(&second), &["VEC2"], weight)?;
                vertices.morph::<4, _>(&mut mesh.colours, &target.get("COLOR_0"), &["VEC3", "VEC4"], weight)?;
            }
        }
        if let Some(joints) = joints {
            self.pose(&mut mesh, &vertices, joints)?;
        }
        let numbering = if used.is_some() { ", counting only the vertices that it uses" } else { "" };
        mesh.check().map_err(within(format_args!("{}{numbering}", self.primitive)))?;
        Ok(mesh)
    }

    fn triangles(&self, data: &Data<'a>, vertices: u64) -> Result<Vec<UVec3>> {
        let indices = self.primitive.get("indices");
        let at = if indices.exists() { data.indices(&indices)? } else { (0..vertices as u32).collect() };
        Ok(match self.mode()? {
            STRIP => (2..at.len()).map(|k| UVec3::new(at[k - 2], at[k - 1 + k % 2], at[k - k % 2])).collect(),
            FAN => (2..at.len()).map(|k| UVec3::new(at[k - 1], at[k], at[0])).collect(),
            _ => at.chunks_exact(3).map(UVec3::from_slice).collect(),
        })
    }

    fn pose(&self, mesh: &mut Mesh, vertices: &Vertices<'_, 'a>, joints: &[Mat4]) -> Result<()> {
        let mut sums = vec![Mat4::ZERO; mesh.vertices.len()];
        let sets = (0..).map(|set| ["JOINTS", "WEIGHTS"].map(|name| self.attribute(&format!("{name}_{set}"))));
        for [indices, weights] in sets.take_while(|pair| pair.iter().all(Json::exists)) {
            let read = |attribute| vertices.read::<4, [f32; 4]>(attribute, &["VEC4"], [0.0; 4]);
            for ((sum, chosen), weights) in sums.iter_mut().zip(read(&indices)?).zip(read(&weights)?) {
                for (joint, weight) in chosen.into_iter().zip(weights).filter(|&(_, weight)| weight > 0.0) {
                    let outside = || indices.error(format!("holds {joint}, out of range for {} joints", joints.len()));
                    *sum += *joints.get(joint as usize).ok_or_else(outside)? * weight;
                }
            }
        }
        // The last entry of a sum is that of its weights, which quantising moves from 1.
        for (index, sum) in sums.into_iter().enumerate().filter(|(_, sum)| sum.w_axis.w > 0.0) {
            let pose = sum / sum.w_axis.w;
            mesh.vertices[index] = (pose * mesh.vertices[index].extend(1.0)).truncate();
            if let Some(normal) = mesh.normals.get_mut(index) {
                *normal = normal_matrix(&pose) * *normal;
            }
            if let Some(tangent) = mesh.tangents.get_mut(index) {
                *tangent = (Mat3::from_mat4(pose) * tangent.truncate()).extend(tangent.w);
            }
        }
        Ok(())
    }
}

/// Gives the vertices that the triangles use, in order, and makes their corners places in that list.
fn renumber(triangles: &mut [UVec3]) -> Vec<u32> {
    let mut used: Vec<_> = triangles.iter().flat_map(UVec3::to_array).collect();
    used.sort_unstable();
    used.dedup();
    for corner in triangles.iter_mut().flat_map(|UVec3 { x, y, z }| [x, y, z]) {
        *corner = used.partition_point(|vertex| vertex < corner) as u32;
    }
    used
}

/// Reads accessors that must all have one length.
pub(super) struct Vertices<'d, 'a> {
    pub data: &'d Data<'a>,
    pub count: u64,
    /// The elements to read, if not all.
    pub chosen: Option<&'d [u32]>,
}

impl<'a> Vertices<'_, 'a> {
    /// Gives nothing if the attribute is absent.
    pub fn read<const N: usize, T: From<[f32; N]> + Clone>(
        &self,
        attribute: &Json<'a>,
        types: &[&str],
        blank: [f32; N],
    ) -> Result<Vec<T>> {
        if !attribute.exists() {
            return Ok(Vec::new());
        }
        match self.data.count(attribute)? {
            count if count == self.count => self.data.floats(attribute, types, blank, self.chosen),
            count => Err(attribute.error(format!("has {count} elements, where {} are needed", self.count))),
        }
    }

    fn morph<const N: usize, T>(&self, values: &mut [T], target: &Json<'a>, types: &[&str], weight: f32) -> Result<()>
    where
        T: From<[f32; N]> + Copy + std::ops::AddAssign + std::ops::Mul<f32, Output = T>,
    {
        let changes: Vec<T> = self.read(target, types, [0.0; N])?;
        values.iter_mut().zip(changes).for_each(|(value, change)| *value += change * weight);
        Ok(())
    }
}
