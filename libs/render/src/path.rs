//! The path of one sample, from the camera to the lights.

use umbel_lang::prelude::*;

use crate::{
    Camera, Projection,
    points::{Points, unit},
    shading::{Bsdf, Shading, Sight},
    sharing::{ReceiverExpr, Sample, SourceExpr},
    world::{Appearance, Spot, World},
};

/// The pairs of dimensions that each segment of a path has. The point in the pixel is the twin of the first `LIGHT`,
/// and the second bounce takes the twin of the first one's `DIRECTION`.
const DIRECTION: u32 = 0;
const LIGHT: u32 = 1;
const CHOICES: u32 = 2;
const PAIRS: u32 = 3;

/// A shadow ray whose weight is below this is traced only that share of the time.
const FAINT_SHADOW: f32 = 1.0 / 16.0;

/// A surface takes part in sharing if its diffuse lobe gets at least this share of its samples.
const LEAST_DIFFUSE: f32 = 0.2;

/// A camera and the size of its picture.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(crate) struct View {
    eye: Vec3,
    forward: Vec3,
    /// From the middle of the picture to its top left corner.
    corner: Vec3,
    /// From one pixel to the next.
    right: Vec3,
    down: Vec3,
    near: f32,
    far: f32,
    is_parallel: bool,
}

impl View {
    pub fn new(camera: &Camera, size: [u32; 2]) -> Self {
        let (axes, size) = (camera.axes(), UVec2::from(size).as_vec2());
        let (height, is_parallel) = match camera.projection {
            Projection::Perspective(angle) => (2.0 * (angle / 2.0).tan(), false),
            Projection::Orthographic(height) => (height, true),
        };
        let pixel = (height / size.y).max(height * camera.aspect.unwrap_or(0.0) / size.x);
        let (right, down) = (axes.x_axis * pixel, axes.y_axis * -pixel);
        let (eye, corner) = (camera.transform.w_axis.truncate(), (right * size.x + down * size.y) * -0.5);
        Self {
            eye,
            forward: -axes.z_axis,
            corner,
            right,
            down,
            near: camera.near.max(0.0),
            far: camera.far,
            is_parallel,
        }
    }
}

#[callable]
impl ViewExpr {
    fn ray(self, pixel: UInt2, points: Points) -> RayExpr {
        let at = pixel.cast::<f32>() + points.twin(LIGHT.lift());
        let across = self.corner + self.right * at.x + self.down * at.y;
        let (origin, direction) =
            select(self.is_parallel, (self.eye + across, self.forward), (self.eye, self.forward + across));
        let length = direction.length();
        RayExpr { origin, t_min: self.near * length, direction: direction / length, t_max: self.far * length }
    }
}

/// Veach's power heuristic: the weight of a sample that has the density `own`, which another way has as `other`.
pub(crate) fn balance(own: Float, other: Float) -> Float {
    (1.0 + (other / own).min(1e18).powi(2)).recip()
}

/// A path that is under way.
#[derive(Clone, Copy, DeviceValue)]
pub(crate) struct Path {
    points: Points,
    ray: RayExpr,
    /// Those that have hit a surface.
    pub segments: UInt,
    /// With which the ray's direction was chosen.
    density: Float,
    throughput: Float3,
    /// What undoes the scaling of the throughput by refractions.
    unsqueeze: Float,
    /// The absorption along the ray.
    medium: Float3,
    sum: Float3,
    /// Along the first bounce, the weight with which what it finds is [offered](crate::sharing). Else 0.
    stake: Float,
    /// As `throughput` and `sum` are to the pixel, these are to the offer.
    offered_throughput: Float3,
    offer: Float3,
}

#[callable]
impl Path {
    pub fn new(view: ViewExpr, pixel: UInt2, points: Points) -> Self {
        Self {
            points,
            ray: view.ray(pixel, points),
            segments: UInt::ZERO,
            // Nothing else could have found what the camera sees.
            density: 1e30f32.lift(),
            throughput: Float3::ONE,
            unsqueeze: Float::ONE,
            medium: Float3::ZERO,
            sum: Float3::ZERO,
            stake: Float::ZERO,
            offered_throughput: Float3::ZERO,
            offer: Float3::ZERO,
        }
    }

    /// The radiance and the offer of a path that has ended.
    pub fn sums(self) -> (Float3, Float3) {
        select(is_finite(self.sum + self.offer), (self.sum, self.offer), (Float3::ZERO, Float3::ZERO))
    }

    fn gather(&mut self, light: Float3) {
        self.sum += self.throughput * light;
        self.offer += self.offered_throughput * light;
    }
}

/// One sample that has overflowed must not spoil a pixel for good, so it counts as 0. This holds under `fast_math`.
#[callable]
pub(crate) fn is_finite(light: Float3) -> Bool {
    light.abs().element_sum().to_bits() < f32::INFINITY.to_bits()
}

/// Russian roulette: the chance that a path goes on after some segments, if it would then have this throughput.
///
/// Stratified samples leave little noise in the first bounces, and roulette there would add more than it saves.
#[callable]
fn survival(throughput: Float, segments: UInt) -> Float {
    let patience = select(segments == 1, Float::from(32.0), select(segments == 2, Float::from(8.0), 2.0));
    // Even a path that loses nothing must end.
    (throughput * patience).min(select(segments < 16, Float::ONE, 0.95))
}

/// What holds for every path of a dispatch.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(crate) struct Rules {
    pub max_depth: u32,
    pub shares: bool,
}

pub(crate) struct Tracer {
    pub world: World,
    pub shading: Shading,
}

#[callable]
impl Tracer {
    fn appearance(&self, spot: Spot, ray: RayExpr, hit: HitExpr) -> Appearance {
        self.world.materials.appearance(spot, -ray.direction, hit.front_face, self.world.bends_normals())
    }

    /// The absorption of what a ray enters as it leaves a surface. `outer` is that of what it came through.
    fn medium(&self, surface: Appearance, direction: Float3, outer: Float3) -> Float3 {
        let crosses = surface.coefficients.solid & (direction.dot(surface.sight.flat) < 0.0);
        select(crosses, select(surface.sight.is_front, surface.absorption, Float3::ZERO), outer)
    }

    /// The light from one sample of the lights, the BSDF for that, and a white diffuse lobe's.
    fn direct(
        &self,
        spot: Spot,
        surface: Appearance,
        bsdf: Bsdf,
        medium: Float3,
        points: Points,
        pair: UInt,
    ) -> (Float3, Float3, Float) {
        let arrival = self.world.sample_light(spot.position, points.bits(pair));
        let (value, density) = self.shading.evaluate(bsdf, arrival.direction);
        let mut weight = select(arrival.density > 0.0, balance(arrival.density, density), 1.0);
        let noise = points.noise(pair);
        if !self.shading.is_matte() {
            weight = select(unit(noise) * FAINT_SHADOW < weight, weight.max(FAINT_SHADOW), 0.0);
        }
        let mut light = arrival.radiance * weight;
        if (light.max_element() > 0.0) & (value.max_element() > 0.0) {
            let (origin, is_near) = (spot.leave(arrival.direction), arrival.end.w > 0.0);
            let direction = arrival.end.xyz() - origin * arrival.end.w;
            if self.shading.has_solids() && is_near {
                light *= (self.medium(surface, direction, medium) * -direction.length()).exp();
            }
            let t_max = select(is_near, Float::from(0.9999), f32::MAX);
            if !self.world.is_blocked(RayExpr { origin, t_min: Float::ZERO, direction, t_max }, noise) {
                return (light, value, bsdf.lambert(arrival.direction));
            }
        }
        (Float3::ZERO, Float3::ZERO, Float::ZERO)
    }

    fn escape(&self, path: &mut Path, noise: UInt, samples: &mut [Sample], slot: UInt) {
        if !self.world.lights.is_dark_outside() {
            let (radiance, density) = self.world.lights.outside(path.ray.direction);
            path.gather(radiance * balance(path.density, density));
            if path.stake > 0.0 {
                path.offer = radiance * path.stake;
                samples[slot].source = SourceExpr::sky(path.ray.direction, density, noise);
            }
        }
    }

    /// Gathers the light at the end of a path's ray, and gives it its next ray. It says whether there is one.
    /// What sharing needs to know of the first two hits goes into a slot of `samples`, which starts as zeros.
    pub fn extend(&self, path: &mut Path, rules: RulesExpr, samples: &mut [Sample], slot: UInt) -> Bool {
        let (world, lights, ray, points) = (&self.world, &self.world.lights, path.ray, path.points);
        let pairs = path.segments * PAIRS;
        let noise = points.noise(pairs + DIRECTION);
        let hit = world.trace(ray, path.segments == 0, noise);
        if !hit.found {
            self.escape(path, noise, samples, slot);
            return Bool::ZERO;
        }
        path.segments += 1;
        let spot = world.geometry.spot(hit);
        let surface = self.appearance(spot, ray, hit);
        if self.shading.has_solids() {
            // Whatever reaches a solid's back was inside it, even if it came out of another solid there.
            path.medium = select(surface.coefficients.solid & !hit.front_face, surface.absorption, path.medium);
            let passed = (path.medium * -hit.t).exp();
            path.throughput *= passed;
            path.offered_throughput *= passed;
            path.stake = select(path.medium == Float3::ZERO, path.stake, 0.0);
        }
        if surface.emission.max_element() > 0.0 {
            let density = lights.density(ray.origin, hit, ray.direction.dot(spot.flat).abs());
            path.gather(surface.emission * balance(path.density, density));
        }
        let bsdf = self.shading.bsdf(surface.coefficients, surface.sight);
        if (path.segments == rules.max_depth) | surface.is_unlit | (bsdf.albedo <= 0.0) {
            return Bool::ZERO;
        }
        let (offered, mut say) = (self.shading.least_diffuse(surface.coefficients) * path.stake, 0.0);
        if path.stake > 0.0 {
            samples[slot].source = SourceExpr::surface(spot, surface.sight, surface.upright, noise);
        }
        if rules.shares & (path.segments == 1) & (path.medium == Float3::ZERO) & (bsdf.diffuse_odds() > LEAST_DIFFUSE) {
            let Sight { flat, normal, .. } = surface.sight;
            let (origin, odds) = (spot.leave(flat), bsdf.diffuse_odds());
            let receiver = ReceiverExpr { origin, odds, flat, normal, diffuse: bsdf.diffuse };
            samples[slot].receiver = receiver;
            say = receiver.say();
        }
        if lights.can_be_sampled() {
            let (light, value, lambert) = self.direct(spot, surface, bsdf, path.medium, points, pairs + LIGHT);
            path.gather(light * value);
            path.offer += offered * light * lambert;
        }

        let most = path.throughput.max(path.offered_throughput).max_element().max(path.stake);
        let survival = survival(most * path.unsqueeze * bsdf.albedo, path.segments);
        let choices = points.pair(pairs + CHOICES);
        if choices.x >= survival {
            return Bool::ZERO;
        }
        let is_second = path.segments == 2;
        let point = points.pair_or_twin(select(is_second, UInt::ZERO, pairs) + DIRECTION, is_second);
        let bounce = self.shading.sample(bsdf, point, choices.y);
        let (value, density) = self.shading.evaluate(bsdf, bounce.direction);
        let (origin, direction) = (spot.leave(bounce.direction), bounce.direction);
        let (scale, lambert) = ((density * survival).recip(), bsdf.lambert(direction));
        path.throughput *= value * scale;
        path.offered_throughput = (path.offered_throughput * value + offered * lambert) * scale;
        path.stake = say * lambert * scale;
        path.unsqueeze *= bounce.unsqueeze;
        path.density = density;
        path.medium = self.medium(surface, direction, path.medium);
        path.ray = RayExpr { origin, t_min: Float::ZERO, direction, t_max: f32::MAX.lift() };
        let carries = path.throughput.max(path.offered_throughput).max_element() > 0.0;
        if !(bounce.is_valid & (density > 0.0) & carries) {
            return Bool::ZERO;
        }
        // The last segment only gathers light, so what it hits matters only if that may glow.
        if path.segments + 1 == rules.max_depth && !lights.may_meet_glow(origin, direction) {
            let noise = points.noise(pairs + PAIRS + DIRECTION);
            if !lights.is_dark_outside() && !world.is_blocked(path.ray, noise) {
                self.escape(path, noise, samples, slot);
            }
            return Bool::ZERO;
        }
        Bool::ONE
    }

    /// One sample of the albedo, the normal and the depth of what a pixel sees first, and 1 if that is anything.
    pub fn layers(&self, view: ViewExpr, pixel: UInt2, points: Points) -> [Float4; 2] {
        let ray = view.ray(pixel, points);
        let hit = self.world.trace(ray, Bool::ONE, points.noise(DIRECTION.lift()));
        if !hit.found {
            return [Float4::ZERO; 2];
        }
        let surface = self.appearance(self.world.geometry.spot(hit), ray, hit);
        let depth = hit.t * ray.direction.dot(view.forward);
        [surface.coefficients.base.saturate().extend(depth), surface.sight.normal.extend(1.0)]
    }
}
