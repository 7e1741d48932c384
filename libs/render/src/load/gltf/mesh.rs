//! The primitives of meshes, in their default pose.

use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::{data::Data, json::Json};
use crate::{Mesh, scene::normal_matrix, within};

pub(super) const TRIANGLES: u64 = 4;
const STRIP: u64 = 5;
const FAN: u64 = 6;

const ATTRIBUTES: [&str; 6] = ["POSITION", "NORMAL", "TANGENT", "TEXCOORD_0", "TEXCOORD_1", "COLOR_0"];

/// A primitive as one node uses it.
pub(super) struct Part<'a> {
    pub primitive: Json<'a>,
    /// One for each morph target.
    pub weights: Vec<f32>,
    /// The index of the skin that poses it.
    pub skin: Option<usize>,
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
        let attributes = self.primitive.get("attributes");
        let fields = ATTRIBUTES.map(|name| attributes.get(name)).into_iter();
        let fields = fields.chain(["indices", "mode"].map(|name| self.primitive.get(name)));
        let is_posed = self.skin.is_some() || self.weights.iter().any(|&weight| weight != 0.0);
        let weights = self.weights.iter().map(|weight| weight.to_bits());
        Ok(Key {
            numbers: fields.map(|field| field.count_or(u64::MAX)).collect::<Result<_>>()?,
            pose: is_posed.then(|| (self.primitive.to_string(), weights.collect(), self.skin)),
        })
    }

    /// The vertices and triangles that it claims.
    pub fn size(&self, data: &Data<'a>) -> Result<[u64; 2]> {
        let (vertices, indices) = (data.count(&self.attribute("POSITION"))?, self.primitive.get("indices"));
        let corners = if indices.exists() { data.count(&indices)? } else { vertices };
        Ok([vertices, if self.mode()? == TRIANGLES { corners / 3 } else { corners }])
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
        let count = data.count(&self.attribute("POSITION"))?;
        let vertices = Vertices { data, count };
        let mut mesh = Mesh {
            positions: vertices.read(&self.attribute("POSITION"), &["VEC3"], [0.0; 3])?,
            triangles: self.triangles(data, count)?,
            normals: vertices.read(&self.attribute("NORMAL"), &["VEC3"], [0.0; 3])?,
            tangents: vertices.read(&self.attribute("TANGENT"), &["VEC4", "VEC3"], [1.0; 4])?,
            uvs: vertices.read(&self.attribute("TEXCOORD_0"), &["VEC2"], [0.0; 2])?,
            second_uvs: vertices.read(&self.attribute("TEXCOORD_1"), &["VEC2"], [0.0; 2])?,
            colours: vertices.read(&self.attribute("COLOR_0"), &["VEC3", "VEC4"], [1.0; 4])?,
        };
        if mesh.normals.is_empty() {
            mesh.tangents.clear();
        }
        for (target, &weight) in self.primitive.get("targets").items()?.iter().zip(&self.weights) {
            if weight != 0.0 {
                vertices.morph::<3, _>(&mut mesh.positions, &target.get("POSITION"), &["VEC3"], weight)?;
                vertices.morph::<3, _>(&mut mesh.normals, &target.get("NORMAL"), &["VEC3"], weight)?;
                vertices.morph::<4, _>(&mut mesh.tangents, &target.get("TANGENT"), &["VEC3"], weight)?;
                vertices.morph::<2, _>(&mut mesh.uvs, &target.get("TEXCOORD_0"), &["VEC2"], weight)?;
                vertices.morph::<2, _>(&mut mesh.second_uvs, &target.get("TEXCOORD_1"), &["VEC2"], weight)?;
                vertices.morph::<4, _>(&mut mesh.colours, &target.get("COLOR_0"), &["VEC3", "VEC4"], weight)?;
            }
        }
        if let Some(joints) = joints {
            self.pose(&mut mesh, &vertices, joints)?;
        }
        mesh.check().map_err(within(&self.primitive))?;
        Ok(mesh)
    }

    fn triangles(&self, data: &Data<'a>, vertices: u64) -> Result<Vec<[u32; 3]>> {
        let indices = self.primitive.get("indices");
        let at = if indices.exists() { data.indices(&indices)? } else { (0..vertices as u32).collect() };
        Ok(match self.mode()? {
            STRIP => (2..at.len()).map(|k| [at[k - 2], at[k - 1 + k % 2], at[k - k % 2]]).collect(),
            FAN => (2..at.len()).map(|k| [at[k - 1], at[k], at[0]]).collect(),
            _ => at.as_chunks().0.to_vec(),
        })
    }

    fn pose(&self, mesh: &mut Mesh, vertices: &Vertices<'_, 'a>, joints: &[Mat4]) -> Result<()> {
        let mut sums = vec![Mat4::ZERO; mesh.positions.len()];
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
            mesh.positions[index] = (pose * mesh.positions[index].extend(1.0)).truncate();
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

/// Reads accessors that must all have one length.
pub(super) struct Vertices<'d, 'a> {
    pub data: &'d Data<'a>,
    pub count: u64,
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
            count if count == self.count => self.data.floats(attribute, types, blank),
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
