//! Finds the points near a point.
//!
//! The cell (x, y, z) has the bucket `x + y * a + z * b`, modulo their number, and the points are sorted by bucket. So
//! space has no bounds, and a row of cells along x is one run of points. `a` and `b` keep the rows of one query apart,
//! so no point is met twice; points of other cells that share a bucket fail the test of distance.

use std::fmt;

use umbel_lang::{IntoDevice, Query, prelude::*, signature::*};
use umbel_runtime::{Buffer, Device, Error, Result, Shader, Stream};

use crate::{Operator, Precision, Scan, SortByKey, pass::require};

/// The most cells that a query covers on an axis. It is three but for rounding.
const SPAN: u32 = 4;
const FEWEST_BUCKETS: u32 = 1 << 10;
const MOST_POINTS: usize = 1 << 30;

/// In a buffer, so that kernels do not depend on it.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Cells<T: Precision> {
    radius: T,
    per_length: T,
    mask: u32,
    strides: UVec2,
}

impl<T: Precision> CellsExpr<T> {
    /// It never falls as the position rises, so the cells of a box's corners bound those of all points in it. The clamp
    /// keeps rounding far below one cell.
    fn cell(self, position: Vector3<T>) -> Int3 {
        let limit = Scalar::<T>::constant(if size_of::<T>() == 4 { 1 << 20 } else { 1 << 30 }.into());
        (position * self.per_length).max(-limit).min(limit).floor().cast()
    }

    fn bucket(self, cell: Int3) -> UInt {
        let cell = cell.cast::<u32>();
        (cell.x + cell.yz().dot(self.strides)) & self.mask
    }
}

/// Multiples of the plastic number's inverse and of its square spread a plane's points most evenly.
fn strides(buckets: u32) -> UVec2 {
    let [y, z] = [0.754_877_666_246_693, 0.569_840_290_998_053].map(|share| (share * f64::from(buckets)) as u32);
    UVec2::new(y, z)
}

/// The first buckets are counted again after the last, so that a row which wraps round is still one run.
#[kernel]
fn classify<T: Precision>(
    cells: &[Cells<T>],
    positions: &[T::Vec3],
    buckets: &mut [u32],
    order: &mut [u32],
    counts: &mut [u32],
    first_bad: &mut [u32],
) {
    let (i, cells) = (dispatch_id().x, cells[0]);
    let position = positions[i];
    if !position.is_finite().all() {
        first_bad[0].fetch_min(i);
    }
    let bucket = cells.bucket(cells.cell(position));
    buckets[i] = bucket;
    order[i] = i;
    counts[bucket].fetch_add(1);
    if bucket < SPAN {
        counts[cells.mask + 1 + bucket].fetch_add(1);
    }
}

#[kernel]
fn gather<T: Precision>(positions: &[T::Vec3], order: &[u32], sorted: &mut [T::Vec3]) {
    let slot = dispatch_id().x;
    sorted[slot] = positions[order[slot]];
}

/// A point that a query found.
#[derive(Clone, Copy, DeviceValue)]
#[non_exhaustive]
pub struct Neighbour<T: Precision> {
    /// Its index in the positions that the grid was built from.
    pub index: UInt,
    /// Its place in [`HashGrid::order`]. Data in that order is quicker to read.
    pub slot: UInt,
    /// From the centre of the query to it.
    pub offset: Vector3<T>,
    /// The square of that offset's length.
    pub distance_squared: Scalar<T>,
}

/// What [`HashGrid::neighbours`] gives a `for` loop.
pub type Neighbours<T> = Query<Search<T>, Neighbour<T>>;

/// Where one thread is in a query.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Cursor {
    /// The y and z of the next row.
    row: IVec2,
    next: u32,
    end: u32,
}

pub struct Search<T: Precision> {
    cells: CellsExpr<T>,
    starts: Slice<u32>,
    order: Slice<u32>,
    sorted: Slice<T::Vec3>,
    len: UInt,
    centre: Vector3<T>,
    low: Int3,
    high: Int3,
    cursor: Slice<Cursor>,
}

#[callable]
impl<T: Precision> Search<T> {
    fn begin(grid: &HashGrid<T>, centre: Vector3<T>) -> Self {
        let (cells, starts) = (grid.cells[0], grid.starts.capture());
        let low = cells.cell(centre - cells.radius);
        let high = cells.cell(centre + cells.radius).min(low + (SPAN as i32 - 1));
        let mut cursor = local::<Cursor>(1);
        cursor[0].row = low.yz();
        let (order, sorted, len) = (grid.order.capture(), grid.sorted.capture(), starts[cells.mask + 1]);
        Self { cells, starts, order, sorted, len, centre, low, high, cursor }
    }

    fn advance(&mut self) -> Bool {
        let mut at = self.cursor[0];
        while at.next == at.end && at.row.y <= self.high.z {
            let bucket = self.cells.bucket(int3(self.low.x, at.row.x, at.row.y));
            at.next = self.starts[bucket];
            at.end = self.starts[bucket + (self.high.x - self.low.x + 1) as u32];
            at.row = select(at.row.x < self.high.y, at.row + int2(1, 0), int2(self.low.y, at.row.y + 1));
        }
        let found = at.next < at.end;
        at.next += 1;
        self.cursor[0] = at;
        found
    }

    fn inspect(&self) -> (Bool, Neighbour<T>) {
        let unwrapped = self.cursor[0].next - 1;
        let slot = unwrapped.min(unwrapped - self.len);
        let offset = self.sorted[slot] - self.centre;
        let distance_squared = offset.length_squared();
        let near = distance_squared <= self.cells.radius * self.cells.radius;
        (near, Neighbour { index: self.order[slot], slot, offset, distance_squared })
    }
}

type Classify<T> = (
    Read<Slice<Cells<T>>>,
    Read<Slice<<T as Primitive>::Vec3>>,
    Write<Slice<u32>>,
    Write<Slice<u32>>,
    Write<Slice<u32>>,
    Write<Slice<u32>>,
);
type Gather<V> = (Read<Slice<V>>, Read<Slice<u32>>, Write<Slice<V>>);

/// Points in unbounded space, arranged so that a kernel can loop over those within a radius of any position.
///
/// ```
/// # use {umbel_algorithms::HashGrid, umbel_lang::prelude::*, umbel_runtime::*};
/// # fn run(device: &Device, positions: &Buffer<Vec3>, crowding: &Buffer<f32>) -> Result<()> {
/// let mut grid = HashGrid::<f32>::new(device, positions.len(), 0.1)?;
/// let crowd = device.compile(kernel_fn!(|positions: &[Vec3], crowding: &mut [f32]| {
///     let i = dispatch_id().x;
///     for neighbour in grid.neighbours(positions[i]) {
///         crowding[i] += 0.1 - neighbour.offset.length();
///     }
/// }))?;
/// grid.build(positions)?;
/// crowd.dispatch(positions.len(), positions, crowding)
/// # }
/// ```
pub struct HashGrid<T: Precision> {
    stream: Stream,
    classify: Shader<Classify<T>>,
    gather: Shader<Gather<T::Vec3>>,
    sort: SortByKey<u32, u32>,
    scan: Scan<u32>,
    cells: Buffer<Cells<T>>,
    buckets: Buffer<u32>,
    counts: Buffer<u32>,
    starts: Buffer<u32>,
    order: Buffer<u32>,
    sorted: Buffer<T::Vec3>,
    first_bad: Buffer<u32>,
}

impl<T: Precision> fmt::Debug for HashGrid<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HashGrid").finish_non_exhaustive()
    }
}

impl<T: Precision> HashGrid<T> {
    /// An empty grid with room for `capacity` points, up to 2^30.
    pub fn new(device: &Device, capacity: usize, radius: T) -> Result<Self> {
        require(capacity <= MOST_POINTS, || format!("a grid holds up to {MOST_POINTS} points, not {capacity}"))?;
        let length = radius.to_f64();
        let in_range = |value: f64| (f64::MIN_POSITIVE..f64::INFINITY).contains(&T::from_f64(value).to_f64());
        require(length > 0.0 && in_range(length * length) && in_range(1.0 / (length * length)), || {
            format!("a grid's radius must be positive, with a square that its type can hold, not {radius:?}")
        })?;
        let buckets = (capacity as u32).next_power_of_two().max(FEWEST_BUCKETS);
        let cells =
            Cells { radius, per_length: T::from_f64(1.0 / length), mask: buckets - 1, strides: strides(buckets) };
        Ok(Self {
            stream: device.default_stream().clone(),
            classify: device.compile(classify::<T>)?,
            gather: device.compile(gather::<T>)?,
            sort: SortByKey::new(device)?.with_bits(buckets.ilog2()),
            scan: Scan::new(device, Operator::sum())?,
            cells: device.buffer_from(&[cells])?,
            buckets: device.buffer(capacity)?,
            counts: device.buffer((buckets + SPAN) as usize)?,
            starts: device.buffer((buckets + SPAN) as usize)?,
            order: device.buffer(capacity)?,
            sorted: device.buffer(capacity)?,
            first_bad: device.buffer_from(&[u32::MAX])?,
        })
    }

    /// Makes it use this stream in place of the default one.
    #[must_use]
    pub fn on(self, stream: &Stream) -> Self {
        Self { stream: stream.clone(), sort: self.sort.on(stream), scan: self.scan.on(stream), ..self }
    }

    /// Replaces its points with a copy of these, and waits. The error for a position that is not finite names the first.
    pub fn build(&mut self, positions: &Buffer<T::Vec3>) -> Result<()> {
        self.queue(positions)?;
        self.check()
    }

    /// As [`build`](Self::build), but it does not wait. No query finds a point that is not finite.
    pub fn queue(&mut self, positions: &Buffer<T::Vec3>) -> Result<()> {
        let (stream, len, capacity) = (&self.stream, positions.len(), self.order.len());
        require(len <= capacity, || format!("cannot put {len} points in a grid with room for {capacity}"))?;
        let (buckets, order) = (self.buckets.slice(..len)?, self.order.slice(..len)?);
        self.counts.fill_on(stream, 0)?;
        self.classify.dispatch_on(
            stream,
            len,
            &self.cells,
            positions,
            &buckets,
            &order,
            &self.counts,
            &self.first_bad,
        )?;
        self.scan.exclusive(&self.counts, &self.starts)?;
        self.sort.run(&buckets, &order)?;
        self.gather.dispatch_on(stream, len, positions, &order, &self.sorted)
    }

    /// Waits, and reports a position that was not finite in any [`queue`](Self::queue) since the last check.
    pub fn check(&mut self) -> Result<()> {
        match self.first_bad.to_vec()?[0] {
            u32::MAX => Ok(()),
            index => {
                self.first_bad.fill_on(&self.stream, u32::MAX)?;
                Err(Error::Invalid(format!("the position of point {index} is not finite")))
            }
        }
    }

    /// Inside a kernel, the points no further than the radius from `centre`: each once, a point at `centre` too, and in
    /// the same order every time. The kernel captures the grid, and sees each later build.
    #[track_caller]
    pub fn neighbours(&self, centre: impl IntoDevice<Vector3<T>>) -> Neighbours<T> {
        Query::new(Search::begin(self, centre.into_device()), Search::advance, Search::inspect)
    }

    /// The index of the point in each slot. A kernel runs fastest when its threads query in this order. It is as long
    /// as the capacity, and the points of the last build come first.
    pub fn order(&self) -> &Buffer<u32> {
        &self.order
    }

    /// The position of the point in each slot.
    pub fn positions(&self) -> &Buffer<T::Vec3> {
        &self.sorted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rows_of_a_query_never_share_a_bucket() {
        for buckets in (FEWEST_BUCKETS.ilog2()..=MOST_POINTS.ilog2()).map(|bits| 1u32 << bits) {
            let rows = (0..SPAN * SPAN).map(|row| UVec2::new(row % SPAN, row / SPAN).as_u64vec2());
            let starts = rows.map(|row| row.dot(strides(buckets).as_u64vec2()));
            let met: std::collections::HashSet<_> =
                starts.flat_map(|start| (start..start + u64::from(SPAN)).map(|at| at % u64::from(buckets))).collect();
            assert_eq!(met.len() as u32, SPAN.pow(3), "with {buckets} buckets");
        }
    }
}
