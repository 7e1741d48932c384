//! The triangles. Most objects are moved into one mesh in the world's space, which is quickest to trace, and only large
//! meshes that are used often stay as instances.

use umbel_lang::prelude::*;
use umbel_runtime::{AccelerationStructure, Buffer, Device, Result};

use super::upload;
use crate::{
    Alpha, Channel, Material, Mesh, Object, Scene,
    scene::{Limit, normal_matrix},
};

/// The most triangles that copying may add to a scene.
const COPIED_TRIANGLES: usize = 1 << 19;

/// A bound on how far rounding moves a point off its triangle, for each unit of the coordinates involved.
const ROUNDING: f32 = 8.0 * f32::EPSILON;

/// What an instance of the acceleration structure stands for.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Placement {
    first_triangle: u32,
    first_vertex: u32,
    /// Not for the world's own mesh, where each triangle has one.
    material: u32,
    /// -1 if it mirrors.
    handedness: f32,
    linear: Mat3,
    translation: Vec3,
}

/// A triangle of the world's own mesh that gives light. They are the first of that mesh.
pub(super) struct Emitter {
    pub corners: [Vec3; 3],
    pub area: f32,
    /// The luminance of its sides together.
    pub glow: f32,
    /// Its normal, or zero if both sides give light.
    pub facing: Vec3,
}

/// A point of a triangle. Directions are in the world's space, and on the triangle's front.
#[derive(Clone, Copy, DeviceValue)]
pub(crate) struct Spot {
    pub position: Float3,
    /// How far `position` may lie off the triangle.
    pub error: Float,
    pub flat: Float3,
    pub material: UInt,
    /// Not of unit length, and zero if the mesh has none.
    pub normal: Float3,
    /// The same, with the handedness.
    pub tangent: Float4,
    pub colour: Float4,
    /// Both sets.
    pub uv: Float4,
    /// From the first corner to the others.
    pub edges: [Float3; 2],
    pub uv_edges: [Float4; 2],
}

/// Where each attribute lies among the rows of a vertex, if any mesh needs it.
#[derive(Clone, Copy, Default)]
struct Rows {
    normal: Option<u32>,
    tangent: Option<u32>,
    colour: Option<u32>,
    uv: Option<u32>,
    count: u32,
}

impl Rows {
    fn of(scene: &Scene) -> Self {
        let mut count = 0;
        let mut row = |needs: fn(&Mesh, &Material) -> bool| {
            let needs = |object: &Object| needs(&scene.meshes[object.mesh], &scene.materials[object.material]);
            let row = scene.objects.iter().any(needs).then_some(count);
            count += u32::from(row.is_some());
            row
        };
        let normal = row(|mesh, _| !mesh.normals.is_empty());
        let tangent = row(|mesh, material| {
            let maps = [Channel::Normal, Channel::ClearcoatNormal];
            !mesh.tangents.is_empty() && maps.iter().any(|map| material.textures.contains_key(map))
        });
        let (colour, uv) = (row(|mesh, _| !mesh.colours.is_empty()), row(|_, material| !material.textures.is_empty()));
        Self { normal, tangent, colour, uv, count }
    }
}

#[derive(Default)]
struct Arrays {
    positions: Vec<Vec3>,
    attributes: Vec<Vec4>,
    triangles: Vec<UVec3>,
}

impl Arrays {
    /// The indices count from `first_vertex`.
    fn add(&mut self, mesh: &Mesh, transform: &Mat4, rows: Rows, first_vertex: usize) {
        let (shift, to_normal) = ((self.positions.len() - first_vertex) as u32, normal_matrix(transform));
        let handedness = handedness(transform);
        let turn =
            |&UVec3 { x, y, z }: &UVec3| if handedness < 0.0 { UVec3::new(x, z, y) } else { UVec3::new(x, y, z) };
        self.triangles.extend(mesh.triangles.iter().map(|triangle| turn(triangle) + shift));
        self.positions.extend(mesh.vertices.iter().map(|&position| transform.transform_point3(position)));
        for index in (0..mesh.vertices.len()).take_while(|_| rows.count > 0) {
            let normal = |&normal: &Vec3| (to_normal * normal).normalize_or_zero().extend(0.0);
            let tangent = |tangent: &Vec4| {
                let along = transform.transform_vector3(tangent.truncate()).normalize_or_zero();
                along.extend(tangent.w.signum() * handedness)
            };
            let [uv, second] = [&mesh.uvs, &mesh.second_uvs].map(|uvs| uvs.get(index).copied().unwrap_or_default());
            let values = [
                rows.normal.map(|_| mesh.normals.get(index).map_or(Vec4::ZERO, normal)),
                rows.tangent.map(|_| mesh.tangents.get(index).map_or(Vec4::ZERO, tangent)),
                rows.colour.map(|_| mesh.colours.get(index).map_or(Vec4::ONE, |colour| colour.max(Vec4::ZERO))),
                rows.uv.map(|_| Vec4::new(uv.x, uv.y, second.x, second.y)),
            ];
            self.attributes
                .extend(values.into_iter().flatten().map(|row| if row.is_finite() { row } else { Vec4::ZERO }));
        }
    }
}

fn handedness(transform: &Mat4) -> f32 {
    if Mat3::from_mat4(*transform).as_dmat3().determinant() < 0.0 { -1.0 } else { 1.0 }
}

/// Splits the objects into those that are copied, with the ones that give light first, and those that are instances.
fn split(scene: &Scene) -> (Vec<&Object>, Vec<&Object>) {
    let mut added = vec![None; scene.meshes.len()];
    for object in &scene.objects {
        let mesh = &scene.meshes[object.mesh];
        let size = mesh.triangles.len().max(mesh.vertices.len() / 3);
        added[object.mesh] = Some(added[object.mesh].map_or(0, |added| added + size));
    }
    let (mut order, mut total): (Vec<_>, _) = ((0..added.len()).collect(), 0);
    order.sort_by_key(|&mesh| added[mesh]);
    let mut is_copied = vec![false; added.len()];
    for mesh in order {
        total += added[mesh].unwrap_or(0);
        is_copied[mesh] = total <= COPIED_TRIANGLES;
    }
    let emits = |object: &Object| scene.materials[object.material].emits();
    // An instance's rays go through its inverse, and a flat one has none.
    let is_flat = |object: &Object| Mat3::from_mat4(object.transform).as_dmat3().determinant() == 0.0;
    let objects = scene.objects.iter().filter(|object| !scene.meshes[object.mesh].triangles.is_empty());
    let (mut copied, placed): (Vec<&Object>, Vec<&Object>) =
        objects.partition(|object| is_copied[object.mesh] || emits(object) || is_flat(object));
    copied.sort_by_key(|object| !emits(object));
    (copied, placed)
}

pub(crate) struct Geometry {
    pub structure: AccelerationStructure,
    positions: Buffer<Vec3>,
    attributes: Buffer<Vec4>,
    triangles: Buffer<UVec3>,
    /// Of the triangles of the world's own mesh, which is instance 0.
    materials: Buffer<u32>,
    placements: Buffer<Placement>,
    rows: Rows,
}

impl Geometry {
    pub(super) fn new(device: &Device, scene: &Scene) -> Result<(Self, Vec<Emitter>)> {
        let (rows, (copied, placed)) = (Rows::of(scene), split(scene));
        let total =
            |size: fn(&Mesh) -> usize| copied.iter().map(|object| size(&scene.meshes[object.mesh])).sum::<usize>();
        Limit::TRIANGLES.check(total(|mesh| mesh.triangles.len()))?;
        Limit::VERTICES.check(total(|mesh| mesh.vertices.len()))?;

        let (mut arrays, mut materials, mut emitters) = (Arrays::default(), Vec::new(), Vec::new());
        for object in &copied {
            let (mesh, material) = (&scene.meshes[object.mesh], &scene.materials[object.material]);
            arrays.add(mesh, &object.transform, rows, 0);
            materials.resize(arrays.triangles.len(), object.material as u32);
            let placed = &arrays.triangles[arrays.triangles.len() - mesh.triangles.len()..];
            for (triangle, placed) in mesh.triangles.iter().zip(placed).take_while(|_| material.emits()) {
                let corners @ [a, b, c] = placed.to_array().map(|corner| arrays.positions[corner as usize]);
                let (normal, glow) = ((b - a).cross(c - a), material.glow(mesh, triangle, &scene.pictures));
                let (glow, facing) = if material.double_sided { (2.0 * glow, Vec3::ZERO) } else { (glow, normal) };
                emitters.push(Emitter {
                    corners,
                    area: normal.length() / 2.0,
                    glow,
                    facing: facing.normalize_or_zero(),
                });
            }
        }

        let is_opaque = |object: &&Object| {
            let material = &scene.materials[object.material];
            material.alpha == Alpha::Opaque && material.shows_back()
        };
        let mut ranges = vec![(0..arrays.positions.len(), 0..arrays.triangles.len())];
        let mut instances = vec![Instance { opaque: copied.iter().all(is_opaque), ..Instance::new(0) }];
        let (linear, translation) = (Mat3::IDENTITY, Vec3::ZERO);
        let mut placements =
            vec![Placement { first_triangle: 0, first_vertex: 0, material: 0, handedness: 1.0, linear, translation }];
        let mut geometries = vec![None; scene.meshes.len()];
        for object in &placed {
            let geometry = *geometries[object.mesh].get_or_insert_with(|| {
                let (vertex, triangle) = (arrays.positions.len(), arrays.triangles.len());
                arrays.add(&scene.meshes[object.mesh], &Mat4::IDENTITY, rows, vertex);
                ranges.push((vertex..arrays.positions.len(), triangle..arrays.triangles.len()));
                ranges.len() - 1
            });
            let (linear, translation) = (Mat3::from_mat4(object.transform), object.transform.w_axis.truncate());
            let transform = Mat4::from_mat3_translation(linear, translation);
            instances.push(Instance { transform, opaque: is_opaque(object), ..Instance::new(geometry as u32) });
            placements.push(Placement {
                first_triangle: ranges[geometry].1.start as u32,
                first_vertex: ranges[geometry].0.start as u32,
                material: object.material as u32,
                handedness: handedness(&transform),
                linear,
                translation,
            });
        }

        let geometry = Self {
            structure: device.acceleration_structure(),
            positions: upload(device, &arrays.positions)?,
            attributes: upload(device, &arrays.attributes)?,
            triangles: upload(device, &arrays.triangles)?,
            materials: upload(device, &materials)?,
            placements: upload(device, &placements)?,
            rows,
        };
        for (vertices, triangles) in ranges {
            geometry.structure.add_mesh(&geometry.positions.slice(vertices)?, &geometry.triangles.slice(triangles)?)?;
        }
        geometry.structure.build(&device.buffer_from(&instances)?)?;
        Ok((geometry, emitters))
    }
}

#[callable]
impl Geometry {
    /// One attribute at a point, and its changes along the two edges.
    fn attribute(&self, row: Option<u32>, blank: f32, corners: UInt3, at: Float2) -> (Float4, [Float4; 2]) {
        let Some(row) = row else { return (Float4::splat(blank), [Float4::ZERO; 2]) };
        let rows = corners * self.rows.count + row;
        let first = self.attributes[rows.x];
        let edges = [self.attributes[rows.y] - first, self.attributes[rows.z] - first];
        (first + edges[0] * at.x + edges[1] * at.y, edges)
    }

    /// In the space of the triangle's mesh, and with no material.
    fn local_spot(&self, corners: UInt3, at: Float2) -> Spot {
        let (a, b, c) = (self.positions[corners.x], self.positions[corners.y], self.positions[corners.z]);
        let (uv, uv_edges) = self.attribute(self.rows.uv, 0.0, corners, at);
        Spot {
            position: a + (b - a) * at.x + (c - a) * at.y,
            error: a.abs().max(b.abs()).max(c.abs()).max_element() * ROUNDING,
            flat: (b - a).cross(c - a).normalize(),
            material: UInt::ZERO,
            normal: self.attribute(self.rows.normal, 0.0, corners, at).0.xyz(),
            tangent: self.attribute(self.rows.tangent, 0.0, corners, at).0,
            colour: self.attribute(self.rows.colour, 1.0, corners, at).0,
            uv,
            edges: [b - a, c - a],
            uv_edges,
        }
    }

    /// A point of a triangle of the world's own mesh.
    pub fn world_spot(&self, triangle: UInt, at: Float2) -> Spot {
        Spot { material: self.materials[triangle], ..self.local_spot(self.triangles[triangle], at) }
    }

    pub fn spot(&self, hit: HitExpr) -> Spot {
        if self.placements.len() == 1 {
            return self.world_spot(hit.primitive, hit.uv);
        }
        let placement = self.placements[hit.instance];
        let corners = self.triangles[placement.first_triangle + hit.primitive] + placement.first_vertex;
        let (local, linear, sign) = (self.local_spot(corners, hit.uv), placement.linear, placement.handedness);
        let (x, y, z) = (linear.x_axis, linear.y_axis, linear.z_axis);
        let stretch = (x.abs() + y.abs() + z.abs()).max_element();
        let to_normal = Float3x3::from_cols(y.cross(z), z.cross(x), x.cross(y)) * (sign / (stretch * stretch));
        Spot {
            position: linear * local.position + placement.translation,
            error: local.error * stretch + placement.translation.abs().max_element() * ROUNDING,
            flat: (to_normal * local.flat).normalize(),
            material: if hit.instance == 0 { self.materials[hit.primitive] } else { placement.material },
            normal: to_normal * local.normal,
            tangent: (linear * local.tangent.xyz()).extend(local.tangent.w * sign),
            edges: [linear * local.edges[0], linear * local.edges[1]],
            ..local
        }
    }

    pub fn has_normals(&self) -> bool {
        self.rows.normal.is_some()
    }
}

#[callable]
impl Spot {
    /// A point that is surely off the surface, on the side that a direction goes to.
    pub fn leave(self, direction: Float3) -> Float3 {
        self.position + self.flat * self.error.copysign(direction.dot(self.flat))
    }
}
