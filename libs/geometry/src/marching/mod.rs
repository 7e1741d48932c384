//! From a field to a mesh: count, scan, and write.
//!
//! The field lies in a layer of samples that are outside. There is a thread for each *point*: each sample, and each of
//! the layer's that comes before one. A point has the cube whose lowest corner it is, and the vertices on its three edges.

mod table;

use std::fmt;

use umbel_algorithms::{Operator, Scan};
use umbel_formats::require;
use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Array, Buffer, Device, Result, Shader};

/// So that the triangles can be counted in a `u32`.
const MOST_POINTS: u128 = 1 << 29;

type Row = [u32; table::MOST + 1];

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Grid {
    origin: Vec3,
    spacing: Vec3,
    level: f32,
    closed: bool,
}

fn corner(number: u32) -> UVec3 {
    UVec3::new(number & 1, number >> 1 & 1, number >> 2)
}

/// The sample at a point, or the nearest; and whether the point has one.
#[callable]
fn sample(field: &Array3<f32>, point: UInt3) -> (Float, Bool) {
    let index = (point.max(1) - 1).min(field.shape() - 1);
    (field[index], (index + 1).cmpeq(point).all())
}

/// A point's word has its cube's case, and from bit 8 on which of its edges have a vertex.
#[kernel]
fn classify(grid: Grid, rows: &[Row], field: &Array3<f32>, words: &mut Array3<u32>, counts: &mut Array3<UVec2>) {
    let point = dispatch_id();
    let mut case = UInt::ZERO;
    let mut real = UInt::ZERO;
    for number in unroll(0..8u32) {
        let (value, is_real) = sample(field, point + corner(number));
        case |= ((is_real & (value < grid.level)) as u32) << number;
        real |= ((is_real | grid.closed) as u32) << number;
    }
    let mut edges = UInt::ZERO;
    for axis in unroll(0..3u32) {
        let end = 1u32 << axis;
        edges |= ((case ^ case >> end) & real & real >> end & 1) << axis;
    }
    case = select(real == 255, case, 0u32);
    words[point] = case | edges << 8u32;
    counts[point] = uint2(edges.count_ones(), rows[case][0usize]);
}

/// `ends` has the vertices and the triangles up to and with each point.
#[kernel]
fn emit(
    grid: Grid,
    rows: &[Row],
    field: &Array3<f32>,
    words: &Array3<u32>,
    ends: &Array3<UVec2>,
    vertices: &mut [Vec3],
    triangles: &mut [UVec3],
) {
    let point = dispatch_id();
    let word = words[point];
    if (word == 0) | (word == 255) {
        return;
    }
    let vertex = |point: UInt3, axis: UInt| ends[point].x - (words[point] >> (axis + 8)).count_ones();
    for axis in unroll(0..3u32) {
        if word >> (8 + axis) & 1 == 1 {
            let step = corner(1 << axis);
            let ((from, has_from), (to, has_to)) = (sample(field, point), sample(field, point + step));
            // Beside a sample that is missing or not finite, the vertex lies on the other.
            let is_usable = bool2(has_from & from.is_finite(), has_to & to.is_finite());
            let beside = select(
                has_from & has_to & !is_usable.any(),
                0.5.lift(),
                (!has_from | is_usable.y & has_to) as u32 as f32,
            );
            let between = ((0.5 * grid.level - 0.5 * from) / (0.5 * to - 0.5 * from)).saturate();
            let place = point.cast::<f32>() - 1.0 + select(is_usable.all(), between, beside) * step.as_vec3();
            vertices[vertex(point, axis.lift())] = grid.origin + place * grid.spacing;
        }
    }
    let count = rows[word & 255][0usize];
    for index in 0..count {
        let edges = rows[word & 255][index + 1];
        let on = |edge: UInt| vertex(point + (uint3(edge >> 2u32, edge >> 3u32, edge >> 4u32) & 1), edge & 3);
        triangles[ends[point].y - count + index] = uint3(on(edges), on(edges >> 5u32), on(edges >> 10u32));
    }
}

type Classify = (Uniform<Grid>, Read<Slice<Row>>, Read<Array3<f32>>, Write<Array3<u32>>, Write<Array3<UVec2>>);
type Emit = (
    Uniform<Grid>,
    Read<Slice<Row>>,
    Read<Array3<f32>>,
    Read<Array3<u32>>,
    Read<Array3<UVec2>>,
    Write<Slice<Vec3>>,
    Write<Slice<UVec3>>,
);

/// Meshes the surface where a field has some level. Triangles share their vertices, and face the higher values.
///
/// ```
/// # use {umbel_geometry::MarchingCubes, umbel_lang::prelude::*};
/// # fn run(device: &umbel_runtime::Device, distances: &umbel_runtime::Array<f32, 3>) -> umbel_runtime::Result<()> {
/// let mut cubes = MarchingCubes::new(device)?;
/// cubes.spacing = Vec3::splat(0.01);
/// let (vertices, triangles) = cubes.run(distances, 0.0)?;
/// # Ok(())
/// # }
/// ```
pub struct MarchingCubes {
    /// Where `field[[0, 0, 0]]` lies. At first zero.
    pub origin: Vec3,
    /// From one sample to the next, where the array's axes are x, y and z. At first 1.
    pub spacing: Vec3,
    /// Whether a surface that reaches the array's sides is closed along them, as it is at first.
    pub closed: bool,
    rows: Buffer<Row>,
    classify: Shader<Classify>,
    scan: Scan<UVec2>,
    emit: Shader<Emit>,
    words: Buffer<u32>,
    ends: Buffer<UVec2>,
}

impl fmt::Debug for MarchingCubes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MarchingCubes")
            .field("origin", &self.origin)
            .field("spacing", &self.spacing)
            .field("closed", &self.closed)
            .finish_non_exhaustive()
    }
}

impl MarchingCubes {
    /// Compiles it.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            origin: Vec3::ZERO,
            spacing: Vec3::ONE,
            closed: true,
            rows: device.buffer_from(&table::rows())?,
            classify: device.compile(classify)?,
            scan: Scan::new(device, Operator::sum())?,
            emit: device.compile(emit)?,
            words: device.buffer(0)?,
            ends: device.buffer(0)?,
        })
    }

    /// The vertices and the triangles round the samples that are below `level`. It waits for their numbers.
    pub fn run(&mut self, field: &Array<f32, 3>, level: f32) -> Result<(Buffer<Vec3>, Buffer<UVec3>)> {
        let (Self { origin, spacing, closed, .. }, device) = (&*self, &self.rows.device().clone());
        let grid = Grid { origin: *origin, spacing: *spacing, level, closed: *closed };
        require!(level.is_finite(), "the level of a surface must be finite, not {level}");
        require!(origin.is_finite(), "the origin of a field must be finite, not {origin}");
        require!(
            spacing.is_finite() && spacing.min_element() > 0.0,
            "the spacing of a field must be positive and finite, not {spacing}"
        );
        if field.is_empty() {
            return Ok((device.buffer(0)?, device.buffer(0)?));
        }
        let shape = field.shape().map(|extent| extent + 1);
        let len: u128 = shape.iter().map(|&extent| extent as u128).product();
        require!(
            len <= MOST_POINTS,
            "a field of shape {:?} has more than {MOST_POINTS} cubes, the limit",
            field.shape()
        );
        let len = len as usize;
        if self.words.len() < len {
            (self.words, self.ends) = (device.buffer(len)?, device.buffer(len)?);
        }

        let (words, ends) = (self.words.slice(..len)?.reshape(shape)?, self.ends.slice(..len)?);
        self.classify.dispatch(shape, grid, &self.rows, field, &words, &ends.reshape(shape)?)?;
        self.scan.inclusive(&ends, &ends)?;
        let totals = ends.slice(len - 1..)?.to_vec()?[0];
        let (vertices, triangles) = (device.buffer(totals.x as usize)?, device.buffer(totals.y as usize)?);
        self.emit.dispatch(shape, grid, &self.rows, field, &words, &ends.reshape(shape)?, &vertices, &triangles)?;
        Ok((vertices, triangles))
    }
}
