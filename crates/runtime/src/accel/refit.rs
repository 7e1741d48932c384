//! The kernels that bring a built structure up to date: first the leaves, then each level of nodes from the lowest.

use std::sync::OnceLock;

use umbel_ir::{
    Trace,
    accel::{
        AFFINE_TOLERANCE, CHILDREN, HIDDEN, INSTANCE, INSTANCE_MARGIN, INSTANCE_QUADS, LEAF, LEAF_QUADS,
        MAX_COORDINATE, NODE, NODE_MARGIN, NODE_QUADS, NONE, PRIMITIVES, Quad, REFIT, TOP,
    },
};
use umbel_lang::{Traced, prelude::*};

use super::{
    Accel,
    build::{Built, Extent, Source},
};
use crate::{
    Result, Stream,
    error::require,
    raw::{self, Argument},
    typed::trace,
};

/// Each is compiled when it is first needed.
#[derive(Default)]
pub(super) struct Kernels {
    triangles: OnceLock<raw::Shader>,
    boxes: OnceLock<raw::Shader>,
    nodes: OnceLock<raw::Shader>,
    instances: OnceLock<raw::Shader>,
}

pub(super) fn queue(accel: &Accel, built: &Built, stream: &Stream, geometries: &[u32]) -> Result<()> {
    let count = built.geometries.len();
    for &geometry in geometries {
        require!(
            (geometry as usize) < count,
            "geometry {geometry} cannot be refitted: the structure was built with {count}"
        );
    }
    let (queue, kernels) = (Queue { accel, stream }, &accel.0.kernels);
    for &number in geometries {
        let geometry = &built.geometries[number as usize];
        let Extent { root, leaves, .. } = geometry.extent;
        let inputs: Vec<_> = geometry.source.buffers().into_iter().map(|(buffer, _)| buffer).collect();
        let numbers = [geometry.extent.first_leaf(), number];
        built.forget(number);
        match geometry.source {
            Source::Mesh(..) => queue.run(&kernels.triangles, refit_triangles, 4 * leaves, numbers, &inputs),
            Source::Boxes(_) => queue.run(&kernels.boxes, refit_boxes, 4 * leaves, numbers, &inputs),
        }?;
        for level in geometry.extent.levels.iter().rev() {
            queue.run(&kernels.nodes, refit_nodes, 8 * level.len() as u32, [root, level.start], &[])?;
        }
        geometry.summaries.lock().iter().try_for_each(|summary| summary.update(stream))?;
    }
    for level in built.top.levels.iter().rev() {
        let (threads, instances) = (8 * level.len() as u32, built.instances.as_raw());
        queue.run(&kernels.instances, update_instances, threads, [TOP, level.start], &[instances])?;
    }
    Ok(())
}

struct Queue<'a> {
    accel: &'a Accel,
    stream: &'a Stream,
}

impl Queue<'_> {
    /// Each kernel takes the structure, two numbers, and its inputs.
    fn run<S>(
        &self,
        slot: &OnceLock<raw::Shader>,
        kernel: fn() -> Traced<S>,
        threads: u32,
        numbers: [u32; 2],
        inputs: &[&raw::Buffer],
    ) -> Result<()> {
        let shader = match slot.get() {
            Some(shader) => shader,
            None => {
                let shader = raw::Shader::new(&self.accel.0.device, trace(kernel)?.kernel)?;
                slot.get_or_init(|| shader)
            }
        };
        let mut arguments = vec![Argument::Accel(self.accel), Argument::Value(bytemuck::bytes_of(&numbers))];
        arguments.extend(inputs.iter().copied().map(Argument::Buffer));
        shader.dispatch(self.stream, [threads, 1, 1], &arguments)
    }
}

/// The least and the greatest corner of a box.
type Bounds = (Float3, Float3);

fn empty() -> Bounds {
    (Float3::splat(f32::INFINITY), Float3::splat(f32::NEG_INFINITY))
}

fn union(a: Bounds, b: Bounds) -> Bounds {
    (a.0.min(b.0), a.1.max(b.1))
}

fn is_in_range(point: Float3) -> Bool {
    point.abs().cmple(MAX_COORDINATE).all()
}

/// The thread's leaf, and its lane there. The first thread counts the refit.
#[callable]
fn own_lane(structure: &mut [Quad], leaves_and_geometry: UInt2) -> (UInt, UInt) {
    if dispatch_id().x == 0 {
        let record = structure[0][2] + leaves_and_geometry.y;
        structure[record][3] += REFIT;
    }
    (leaves_and_geometry.x + dispatch_id().x / 4 * LEAF_QUADS, dispatch_id().x % 4)
}

#[callable]
fn set_corners(structure: &mut [Quad], leaf: UInt, lane: UInt, corners: [Float3; 3], primitive: UInt, is_hidden: Bool) {
    for (coordinate, row) in corners.into_iter().flat_map(Float3::to_array).zip(0u32..) {
        structure[leaf + row][lane] = coordinate.to_bits();
    }
    structure[leaf + PRIMITIVES][lane] = select(is_hidden, primitive | HIDDEN, primitive);
}

#[callable]
fn corner(vertices: &[Vec3], vertex: UInt, geometry: UInt) -> Float3 {
    assert!(vertex < vertices.len(), "a triangle of geometry {} names vertex {}, which it lacks", geometry, vertex);
    let point = vertices[vertex];
    assert!(is_in_range(point), "vertex {} of geometry {} is not finite, or is past 1e18", vertex, geometry);
    point
}

#[kernel]
fn refit_triangles(structure: &mut [Quad], leaves_and_geometry: UInt2, vertices: &[Vec3], triangles: &[UVec3]) {
    let (leaf, lane) = own_lane(structure, leaves_and_geometry);
    let number = structure[leaf + PRIMITIVES][lane];
    if number != NONE {
        let (triangle, geometry) = (triangles[number & !HIDDEN], leaves_and_geometry.y);
        let a = corner(vertices, triangle.x, geometry);
        let b = corner(vertices, triangle.y, geometry);
        let c = corner(vertices, triangle.z, geometry);
        set_corners(structure, leaf, lane, [a, b, c], number & !HIDDEN, (b - a).cross(c - a).cmpeq(0.0).all());
    }
}

#[kernel]
fn refit_boxes(structure: &mut [Quad], leaves_and_geometry: UInt2, boxes: &[Aabb]) {
    let (leaf, lane) = own_lane(structure, leaves_and_geometry);
    let number = structure[leaf + PRIMITIVES][lane];
    if number != NONE {
        let (primitive, geometry) = (number & !HIDDEN, leaves_and_geometry.y);
        let (low, high) = (boxes[primitive].min, boxes[primitive].max);
        let is_empty = low.cmpgt(high).any();
        let is_sound = select(is_empty, !(low.is_nan() | high.is_nan()).any(), is_in_range(low) & is_in_range(high));
        assert!(is_sound, "a corner of box {} of geometry {} is not finite, or is past 1e18", primitive, geometry);
        let low = select(is_in_range(low), low, Float3::ZERO);
        set_corners(structure, leaf, lane, [low, select(is_empty, low, high), low], primitive, is_empty);
    }
}

/// The thread's node, its slot there, and the reference in that.
#[callable]
fn own_slot(structure: &[Quad], root_and_first: UInt2) -> (UInt, UInt, UInt) {
    let (node, slot) = (root_and_first.x + (root_and_first.y + dispatch_id().x / 8) * NODE_QUADS, dispatch_id().x % 8);
    (node, slot, structure[node + CHILDREN + slot / 4][slot % 4])
}

#[callable]
fn slot_bounds(structure: &[Quad], node: UInt, slot: UInt) -> Bounds {
    let plane = |row: u32| Float::from_bits(structure[node + slot / 4 + row][slot % 4]);
    (float3(plane(0), plane(4), plane(8)), float3(plane(2), plane(6), plane(10)))
}

#[callable]
fn set_slot_bounds(structure: &mut [Quad], node: UInt, slot: UInt, bounds: Bounds) {
    for (plane, row) in bounds.0.to_array().into_iter().chain(bounds.1.to_array()).zip([0u32, 4, 8, 2, 6, 10]) {
        structure[node + slot / 4 + row][slot % 4] = plane.to_bits();
    }
}

/// Its children have their margins already.
#[callable]
fn node_bounds(structure: &[Quad], node: UInt) -> Bounds {
    let mut bounds = empty();
    for slot in 0..8u32 {
        bounds = union(bounds, slot_bounds(structure, node, slot));
    }
    bounds
}

#[callable]
fn leaf_bounds(structure: &[Quad], leaf: UInt) -> Bounds {
    let mut bounds = empty();
    for lane in 0..4u32 {
        if structure[leaf + PRIMITIVES][lane] != NONE {
            for first in [0u32, 3, 6] {
                let coordinate = |axis: u32| Float::from_bits(structure[leaf + first + axis][lane]);
                let point = float3(coordinate(0), coordinate(1), coordinate(2));
                bounds = union(bounds, (point, point));
            }
        }
    }
    let (low, high) = bounds;
    let margin = low.abs().max(high.abs()).max_element() * NODE_MARGIN;
    (low - margin, high + margin)
}

#[kernel]
fn refit_nodes(structure: &mut [Quad], root_and_first: UInt2) {
    let (node, slot, child) = own_slot(structure, root_and_first);
    let address = root_and_first.x + (child >> 2u32);
    if child != NONE {
        let bounds = if child & 3 == LEAF { leaf_bounds(structure, address) } else { node_bounds(structure, address) };
        set_slot_bounds(structure, node, slot, bounds);
    }
}

/// Writes an instance's record, and gives its box in the world. A build does the same on the host.
#[callable]
fn place(structure: &mut [Quad], index: UInt, instance: InstanceExpr) -> Bounds {
    let (header, transform) = (structure[0], instance.transform);
    assert!(
        instance.geometry < header[3],
        "instance {} is of geometry {}, which the structure lacks",
        index,
        instance.geometry
    );
    let geometry = structure[header[2] + instance.geometry];
    let (linear, shift) = (Float3x3::from_mat4(transform), transform.w_axis.xyz());
    let is_finite = (linear.x_axis.is_finite() & linear.y_axis.is_finite() & linear.z_axis.is_finite()).all();
    let is_affine = (transform.transpose().w_axis - Vec4::W).abs().cmple(AFFINE_TOLERANCE).all();
    assert!(
        is_finite & shift.is_finite().all() & is_affine,
        "the transform of instance {} is not finite and affine",
        index
    );

    let sizes = Float3x3::from_cols(linear.x_axis.abs(), linear.y_axis.abs(), linear.z_axis.abs());
    let mut bounds = empty();
    for slot in 0..8u32 {
        let (low, high) = slot_bounds(structure, geometry[0], slot);
        if low.x <= high.x {
            let (centre, reach) = ((low + high) * 0.5, sizes * ((high - low) * 0.5));
            let magnitude = (sizes * centre.abs() + reach + shift.abs()).max_element();
            assert!(
                magnitude <= 2.0 * MAX_COORDINATE,
                "the transform of instance {} takes coordinates past 1e18",
                index
            );
            let (centre, reach) = (linear * centre + shift, reach + magnitude * (INSTANCE_MARGIN + NODE_MARGIN));
            bounds = union(bounds, (centre - reach, centre + reach));
        }
    }

    let scale = sizes.x_axis.max(sizes.y_axis).max(sizes.z_axis).max_element();
    let inverse = Float3x3::from_cols(linear.x_axis / scale, linear.y_axis / scale, linear.z_axis / scale).inverse();
    let (x, y, z) = (inverse.x_axis / scale, inverse.y_axis / scale, inverse.z_axis / scale);
    let has_inverse = (x.is_finite() & y.is_finite() & z.is_finite()).all();
    let record = header[0] + index * INSTANCE_QUADS;
    for (column, row) in [x.extend(shift.x), y.extend(shift.y), z.extend(shift.z)].into_iter().zip(0u32..) {
        structure[record + row] = select(has_inverse, column, Float4::ZERO).to_bits().to_array();
    }
    let flags = select(has_inverse, instance.mask.cast::<u32>(), 0) | instance.opaque.cast::<u32>() * Trace::OPAQUE;
    structure[record + 3] = [geometry[0], flags | geometry[3] & Trace::BOX, instance.id, instance.geometry];
    bounds
}

#[kernel]
fn update_instances(structure: &mut [Quad], root_and_first: UInt2, instances: &[Instance]) {
    let (node, slot, child) = own_slot(structure, root_and_first);
    if child & 3 == INSTANCE {
        let bounds = place(structure, child >> 2u32, instances[child >> 2u32]);
        set_slot_bounds(structure, node, slot, bounds);
    } else if child & 3 == NODE {
        let bounds = node_bounds(structure, root_and_first.x + (child >> 2u32));
        set_slot_bounds(structure, node, slot, bounds);
    }
}
