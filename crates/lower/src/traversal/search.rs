//! What every way of finding a candidate shares: the structure, the ray in each space, and the best so far.

use umbel_ir::{
    Trace, TraceMode,
    accel::{INSTANCE_QUADS, MIN_DIRECTION, MIN_SLOPE, NODE_MARGIN, NODE_QUADS},
};
use umbel_lang::prelude::*;

/// A trace's operands.
#[derive(Clone, Copy, DeviceValue)]
pub struct Request {
    pub ray: RayExpr,
    pub mask: UInt,
    pub from_t: Float,
    pub from_instance: UInt,
    pub from_primitive: UInt,
}

/// The first of a trace's results. While there is no candidate, `t` is the ray's end.
#[derive(Clone, Copy, DeviceValue)]
pub struct Best {
    pub t: Float,
    pub uv: Float2,
    pub instance: UInt,
    pub id: UInt,
    pub primitive: UInt,
    pub flags: UInt,
}

/// The instance that a ray is in.
#[derive(Clone, Copy, DeviceValue)]
pub struct Inside {
    pub instance: UInt,
    pub root: UInt,
    pub flags: UInt,
    pub id: UInt,
    pub geometry: UInt,
}

/// A ray in one space, ready for boxes and for triangles.
#[derive(Clone, Copy, DeviceValue)]
pub struct Aim {
    pub is_valid: Bool,
    pub origin: Float3,
    /// A plane at `p` on an axis is met at `p * inverse + near` or `+ far`, with a margin either way.
    pub inverse: Float3,
    pub near: Float3,
    pub far: Float3,
    /// The axes in turn, with that along which the ray goes fastest last.
    pub axes: UInt3,
    /// The origin on those axes.
    pub turned: Float3,
    /// The slopes of the first two against the last, and the reciprocal of the direction on that.
    pub shear: Float3,
}

/// By the bits, since `fast_math` may take every float for finite.
fn is_finite(vector: Float3) -> Bool {
    (vector.to_bits() & 0x7fff_ffff).max_element().cmplt(f32::INFINITY.to_bits())
}

impl Aim {
    pub fn new(origin: Float3, direction: Float3) -> Self {
        let speeds = direction.abs();
        let speed = speeds.max_element();
        let size = speeds.max(speed * MIN_SLOPE).recip();
        let inverse = select(direction.cmplt(0.0), -size, size);
        let (at_zero, slack) = (-origin * inverse, size * (origin.abs().max_element() * NODE_MARGIN));

        let (is_x, is_y) = (speeds.x.cmpge(speeds.y) & speeds.x.cmpge(speeds.z), speeds.y.cmpge(speeds.z));
        let turn = |vector: Float3| select(is_x, vector.yzx(), select(is_y, vector.zxy(), vector));
        let (turned, scale) = (turn(direction), turn(direction).z.recip());
        Self {
            is_valid: is_finite(origin) & is_finite(direction) & speed.cmpge(MIN_DIRECTION),
            origin,
            inverse,
            near: at_zero - slack,
            far: at_zero + slack,
            axes: select(is_x, uint3(1, 2, 0), select(is_y, uint3(2, 0, 1), uint3(0, 1, 2))),
            turned: turn(origin),
            shear: float3(turned.x * scale, turned.y * scale, scale),
        }
    }
}

/// The buffer. It has at least a node's length.
pub struct Structure(pub Slice<UVec4>);

impl Structure {
    /// The address, or else one from which as much as a node can be read.
    pub fn clamp(&self, address: UInt) -> UInt {
        address.min(self.0.len() - NODE_QUADS)
    }

    /// At less than a node's length past an address that was clamped.
    pub fn words(&self, address: UInt) -> UInt4 {
        self.0[address].to_array().into()
    }

    pub fn floats(&self, address: UInt) -> Float4 {
        self.words(address).bitcast()
    }

    pub fn header(&self) -> UInt4 {
        self.words(UInt::ZERO)
    }

    fn record(&self, instance: UInt) -> UInt {
        self.clamp(self.header().x + instance * INSTANCE_QUADS)
    }

    pub fn inside(&self, instance: UInt) -> Inside {
        let [root, flags, id, geometry] = self.words(self.record(instance) + 3).to_array();
        Inside { instance, root, flags, id, geometry }
    }

    /// The origin and the direction in an instance's space.
    pub fn object_ray(&self, instance: UInt, ray: RayExpr) -> (Float3, Float3) {
        let record = self.record(instance);
        let [x, y, z] = [0u32, 1, 2].map(|column| self.floats(record + column));
        let turn = |vector: Float3| x.xyz() * vector.x + y.xyz() * vector.y + z.xyz() * vector.z;
        (turn(ray.origin - float3(x.w, y.w, z.w)), turn(ray.direction))
    }
}

/// One trace.
pub struct Search {
    pub structure: Structure,
    pub mode: TraceMode,
    pub request: Request,
}

#[callable]
impl Search {
    /// `find` improves on no candidate.
    pub fn results(&self, find: fn(&Self, Best) -> Best) -> (Best, Float3, Float3) {
        let ray = self.request.ray;
        let nothing = Best {
            t: Float::ZERO,
            uv: Float2::ZERO,
            instance: UInt::ZERO,
            id: UInt::ZERO,
            primitive: UInt::ZERO,
            flags: UInt::ZERO,
        };
        if (self.structure.0.len() >= NODE_QUADS) & (ray.t_min <= ray.t_max) {
            let best =
                find(self, Best { t: ray.t_max, instance: u32::MAX.lift(), primitive: u32::MAX.lift(), ..nothing });
            if best.flags != 0 {
                let (origin, direction) = self.structure.object_ray(best.instance, ray);
                return (best, origin, direction);
            }
        }
        (nothing, Float3::ZERO, Float3::ZERO)
    }
}

impl Search {
    /// The least `t` that counts.
    pub fn start(&self) -> Float {
        let t_min = self.request.ray.t_min;
        if self.mode.is_query() { t_min.max(self.request.from_t) } else { t_min }
    }

    pub fn sees(&self, inside: Inside) -> Bool {
        let is_wanted = (inside.flags & Trace::BOX).cmpeq(0) | self.mode.is_query();
        (inside.flags & self.request.mask & 0xff).cmpne(0) & is_wanted
    }

    /// Whether nothing further need be looked at.
    pub fn is_settled(&self, best: Best) -> Bool {
        match self.mode {
            TraceMode::Any => best.flags.cmpne(0),
            TraceMode::NextOrOpaque => (best.flags & (Trace::OPAQUE | Trace::BOX)).cmpeq(Trace::OPAQUE),
            TraceMode::Closest | TraceMode::Next => Bool::ZERO,
        }
    }

    /// `candidate` if it counts and comes before `best`.
    pub fn first(&self, is_met: Bool, candidate: Best, best: Best) -> Best {
        let precedes = |t: Float, instance: UInt, primitive: UInt| {
            let by_number = candidate.instance.cmplt(instance)
                | candidate.instance.cmpeq(instance) & candidate.primitive.cmplt(primitive);
            candidate.t.cmplt(t) | candidate.t.cmpeq(t) & by_number
        };
        let Request { from_t, from_instance, from_primitive, .. } = self.request;
        let is_early = precedes(from_t, from_instance, from_primitive) & self.mode.is_query();
        select(is_met & !is_early & precedes(best.t, best.instance, best.primitive), candidate, best)
    }
}
