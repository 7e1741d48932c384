//! Which pixels a sphere, a line or a triangle covers. Each is tested against a pixel's ray, so little needs clipping.

use umbel_lang::prelude::*;

use super::view::ViewExpr;

/// A shape at one pixel.
#[derive(Clone, Copy, DeviceValue)]
pub(super) struct Hit {
    /// One over the depth, or 0 for a miss. Its bits rise with it, so an atomic maximum keeps the nearest.
    pub closeness: Float,
    /// How much each corner counts.
    pub weights: Float3,
    pub normal: Float3,
}

/// Pixels that include all those of a shape: columns that each start `slope` lower than the one before.
#[derive(Clone, Copy, DeviceValue)]
pub(super) struct Footprint {
    first: Int,
    top: Float,
    slope: Float,
    size: UInt2,
    /// Whether x and y have changed places.
    transposed: Bool,
}

#[callable]
impl Footprint {
    /// The pixels whose middles lie between these slopes from the eye. It is empty unless `visible`.
    fn between(view: ViewExpr, low: Float2, high: Float2, visible: Bool) -> Self {
        let first = (view.project(low) - 0.51).ceil().max(0.0);
        let end = (view.project(high) + 0.51).floor().min(view.size.cast::<f32>());
        let size = select(visible, (end - first).cast::<u32>(), UInt2::ZERO);
        Self { first: first.x as i32, top: first.y, slope: Float::ZERO, size, transposed: Bool::ZERO }
    }

    pub fn len(self) -> UInt {
        self.size.element_product()
    }

    pub fn pixel(self, index: UInt) -> Int2 {
        let (row, column) = (index / self.size.x, index % self.size.x);
        let at = int2(self.first + column as i32, (self.top + self.slope * column as f32).floor() as i32 + row as i32);
        select(self.transposed, at.yx(), at)
    }
}

pub(super) trait Shape: DeviceValue {
    /// What a buffer holds for each shape.
    type Indices: Value;
    const CORNERS: u32;

    /// The vertices of a shape. One with fewer than three repeats its last.
    fn corners(indices: &Slice<Self::Indices>, shape: UInt) -> [UInt; 3];

    /// The corners are in the view's space, and finite if it is `valid`. `size` is the shape's own measure.
    fn new(view: ViewExpr, corners: [Float3; 3], size: Float, valid: Bool) -> (Self, Footprint);

    fn hit(self, view: ViewExpr, pixel: Int2) -> Hit;
}

#[derive(Clone, Copy, DeviceValue)]
pub(super) struct Sphere {
    centre: Float3,
    radius: Float,
}

#[callable]
impl Shape for Sphere {
    type Indices = u32;
    const CORNERS: u32 = 1;

    /// There is one at every vertex.
    fn corners(_: &Slice<u32>, shape: UInt) -> [UInt; 3] {
        [shape; 3]
    }

    fn new(view: ViewExpr, corners: [Float3; 3], size: Float, valid: Bool) -> (Self, Footprint) {
        let centre = corners[0];
        // However far away it is, it covers a pixel.
        let radius = size.max(0.75 * centre.z / view.focal);
        let (low, high, front, back) =
            (centre.xy() - radius, centre.xy() + radius, centre.z - radius, centre.z + radius);
        let (low, high) = ((low / front).min(low / back), (high / front).max(high / back));
        (Self { centre, radius }, Footprint::between(view, low, high, valid & (front > view.near)))
    }

    fn hit(self, view: ViewExpr, pixel: Int2) -> Hit {
        let ray = view.ray(pixel);
        let nearest = self.centre.dot(ray) / ray.length_squared();
        let inside = self.radius * self.radius - self.centre.distance_squared(ray * nearest);
        let depth = nearest - (inside / ray.length_squared()).sqrt();
        let normal = (ray * depth - self.centre) / self.radius;
        Hit { closeness: select(inside >= 0.0, depth.recip(), 0.0), weights: Vec3::X.lift(), normal }
    }
}

#[derive(Clone, Copy, DeviceValue)]
pub(super) struct Line {
    /// Each end's pixel and closeness, and how far it is along the whole line. All but the last are linear on the screen.
    ends: [Float4; 2],
}

#[callable]
impl Shape for Line {
    type Indices = UVec2;
    const CORNERS: u32 = 2;

    fn corners(edges: &Slice<UVec2>, shape: UInt) -> [UInt; 3] {
        let edge = edges[shape];
        [edge.x, edge.y, edge.y]
    }

    fn new(view: ViewExpr, corners: [Float3; 3], size: Float, valid: Bool) -> (Self, Footprint) {
        let (a, b) = (corners[0], corners[1]);
        let crossing = (view.near - a.z) / (b.z - a.z);
        let ends =
            [select(a.z < view.near, crossing, 0.0), select(b.z < view.near, crossing, 1.0)].map(|along: Float| {
                let point = a.lerp(b, along);
                view.project(point.xy() / point.z).extend(point.z.recip()).extend(along)
            });
        let run = ends[1].xy() - ends[0].xy();
        let transposed = run.y.abs() > run.x.abs();
        let [start, run, screen] =
            [ends[0].xy(), run, view.size.cast::<f32>()].map(|v: Float2| select(transposed, v.yx(), v));
        let first = (start.x.min(start.x + run.x) - 0.5).ceil().max(0.0);
        let end = (start.x.max(start.x + run.x) + 0.5).floor().min(screen.x);
        let slope = run.y / run.x;
        let thickness = (size * slope.hypot(1.0)).round().max(1.0);
        let top = start.y + slope * (first + 0.5 - start.x) - 0.5 * thickness + 0.5;
        let visible = valid & (a.z.max(b.z) > view.near) & top.is_finite();
        let size = select(visible, float2(end - first, thickness).cast::<u32>(), UInt2::ZERO);
        (Self { ends }, Footprint { first: first as i32, top, slope, size, transposed })
    }

    fn hit(self, _: ViewExpr, pixel: Int2) -> Hit {
        let [start, end] = self.ends;
        let run = end.xy() - start.xy();
        let share = ((pixel.cast::<f32>() + 0.5 - start.xy()).dot(run) / run.length_squared()).saturate();
        let closeness = start.z.lerp(end.z, share);
        let along = start.w.lerp(end.w, share * end.z / closeness);
        // A line that lies on a surface wins.
        Hit { closeness: closeness * 1.002, weights: float3(1.0 - along, along, 0.0), normal: Float3::ZERO }
    }
}

#[derive(Clone, Copy, DeviceValue)]
pub(super) struct Triangle {
    /// Its rows are the normals of the planes through the eye and each edge. Two triangles get the same normal for the
    /// edge that they share but for its sign, so no pixel falls between them.
    edges: Float3x3,
    /// Its plane is where the dot product with this is 1.
    plane: Float3,
}

#[callable]
impl Shape for Triangle {
    type Indices = UVec3;
    const CORNERS: u32 = 3;

    fn corners(triangles: &Slice<UVec3>, shape: UInt) -> [UInt; 3] {
        let triangle = triangles[shape];
        [triangle.x, triangle.y, triangle.z]
    }

    fn new(view: ViewExpr, corners: [Float3; 3], _: Float, valid: Bool) -> (Self, Footprint) {
        let [a, b, c] = corners;
        let normal = (b - a).cross(c - a);
        let edges = Float3x3::from_cols(b.cross(c), c.cross(a), a.cross(b)).transpose() * normal.dot(a).signum();
        let [p, q, r] = corners.map(|corner: Float3| corner.xy() / corner.z);
        let (depths, plane) = (float3(a.z, b.z, c.z), normal / normal.dot(a));
        // One that passes the eye may cover any pixel.
        let passes = depths.min_element() < view.near;
        let everywhere = Float2::splat(f32::INFINITY);
        let (low, high) = (select(passes, -everywhere, p.min(q).min(r)), select(passes, everywhere, p.max(q).max(r)));
        let visible = valid & (depths.max_element() > view.near) & plane.is_finite().all();
        (Self { edges, plane }, Footprint::between(view, low, high, visible))
    }

    fn hit(self, view: ViewExpr, pixel: Int2) -> Hit {
        let ray = view.ray(pixel);
        let (weights, closeness) = (self.edges * ray, self.plane.dot(ray));
        let inside = weights.cmpge(0.0).all() & (closeness * view.near < 1.0);
        Hit {
            closeness: select(inside, closeness, 0.0),
            weights: weights / weights.element_sum(),
            normal: -self.plane.normalize(),
        }
    }
}
