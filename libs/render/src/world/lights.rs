//! Chooses a point of a light to aim a shadow ray at.

use std::f64::consts::{PI, TAU};

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Result};

use super::{
    World,
    distribution::Distribution,
    environment::Surroundings,
    geometry::Emitter,
    light_tree::{LightTree, Source},
    upload,
};
use crate::{
    Light, LightKind, Scene,
    points::{mix, unit},
    scene::{bounds, luminance},
};

/// The least weight of a light with no size, as a share of its row's. No ray could find it by chance.
const LEAST_SHARE: f64 = 1e-4;
const TWO_TO_32: f32 = 4_294_967_296.0;

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Punctual {
    /// A position with 1, or the direction towards the light with 0.
    place: Vec4,
    intensity: Vec3,
    per_range_squared: f32,
    /// Its dot product with the direction to the light, extended by 1, is the root of the share that goes that way.
    cone: Vec4,
}

impl From<&Light> for Punctual {
    fn from(light: &Light) -> Self {
        let (axis, place) = (-light.direction.normalize_or_zero(), light.position.extend(1.0));
        let all_round =
            Self { place, intensity: light.intensity, per_range_squared: light.range.powi(-2), cone: Vec4::W };
        match light.kind {
            LightKind::Point => all_round,
            LightKind::Directional => Self { place: axis.extend(0.0), per_range_squared: 0.0, ..all_round },
            LightKind::Spot { inner, outer } => {
                Self { cone: axis.extend(-outer.cos()) / (inner.cos() - outer.cos()).max(1e-6), ..all_round }
            }
        }
    }
}

/// Light that reaches a point unless something is in the way.
#[derive(Clone, Copy, DeviceValue)]
pub(crate) struct Arrival {
    pub direction: Float3,
    /// Where a shadow ray ends: a position with 1, or a direction with 0.
    pub end: Float4,
    /// Over the density of the choice.
    pub radiance: Float3,
    /// That density, by solid angle. It is 0 for a light that has no size.
    pub density: Float,
}

/// How a triangle that gives light is found.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Odds {
    /// Its chance within its cluster, over its area.
    density: f32,
    trail: u32,
}

/// Lights are numbered: the triangles, then those with no size, then any peaks of the environment.
///
/// Near and distant lights cannot be compared, so each kind gets half the samples.
pub(crate) struct Lights {
    surroundings: Surroundings,
    tree: LightTree,
    /// A row for each cluster of near lights, and then one of the distant lights.
    choices: Distribution,
    /// The light of each choice.
    numbers: Buffer<u32>,
    clusters: u32,
    /// The chances of a near and of a distant light.
    shares: [f32; 2],
    odds: Buffer<Odds>,
    triangles: u32,
    punctual: Buffer<Punctual>,
    punctuals: u32,
    environment_chance: f32,
    /// A box round every surface that gives light, if any does.
    glowing: Option<[Vec3; 2]>,
}

fn near_sources(emitters: &[Emitter], lights: &[&Light]) -> Vec<Source> {
    let surface = |emitter: &Emitter| {
        let power = PI * f64::from(emitter.area) * f64::from(emitter.glow);
        (bounds(emitter.corners.into_iter()).unwrap_or_default(), emitter.facing, power)
    };
    let punctual = |light: &&Light| {
        let (facing, spread) = match light.kind {
            LightKind::Point => (Vec3::ZERO, 2.0 * TAU),
            LightKind::Spot { .. } => (light.direction.normalize(), PI),
            LightKind::Directional => (Vec3::ZERO, 0.0),
        };
        ([light.position; 2], facing, spread * f64::from(luminance(light.intensity)))
    };
    let all = emitters.iter().map(surface).chain(lights.iter().map(punctual));
    let total: f64 = all.clone().map(|(.., power)| power).sum();
    let source = |((bounds, facing, power), number): ((_, _, f64), u32)| Source {
        number,
        bounds,
        power: (power / total) as f32,
        facing,
    };
    all.zip(0..).filter(|((.., power), _)| *power > 0.0).map(source).collect()
}

impl Lights {
    pub(super) fn new(device: &Device, scene: &Scene, emitters: &[Emitter]) -> Result<Self> {
        let surroundings = Surroundings::new(device, &scene.environment)?;
        let lights: Vec<_> = scene.lights.iter().filter(|light| light.intensity != Vec3::ZERO).collect();
        let (triangles, punctuals) = (emitters.len() as u32, lights.len() as u32);
        let mut sources = near_sources(emitters, &lights);
        let (tree, clusters) = LightTree::new(device, &mut sources)?;

        let near = sources.iter().map(|source| (source.number, f64::from(source.power)));
        let suns = (triangles..).zip(&lights).filter(|(_, light)| light.kind == LightKind::Directional);
        let suns = suns.map(|(number, light)| (number, f64::from(luminance(light.intensity))));
        let peaks = surroundings.peaks().map(|peaks| (triangles + punctuals, peaks.power));
        let (numbers, mut weights): (Vec<_>, Vec<_>) = near.chain(suns).chain(peaks).unzip();
        let rows = || {
            clusters.iter().map(|cluster| cluster.sources.clone()).chain(std::iter::once(sources.len()..numbers.len()))
        };
        for row in rows() {
            let least = LEAST_SHARE * weights[row.clone()].iter().sum::<f64>();
            row.filter(|&at| numbers[at] >= triangles).for_each(|at| weights[at] = weights[at].max(least));
        }
        let (choices, chances) = Distribution::new(device, rows().map(|row| &weights[row]))?;
        let kinds = [!sources.is_empty(), numbers.len() > sources.len()].map(f32::from);
        let shares = kinds.map(|kind| kind / (kinds[0] + kinds[1]).max(1.0));

        let mut odds = vec![Odds { density: 0.0, trail: 0 }; emitters.len()];
        for (cluster, at) in clusters.iter().flat_map(|cluster| cluster.sources.clone().map(move |at| (cluster, at))) {
            if let Some(emitter) = emitters.get(numbers[at] as usize) {
                odds[numbers[at] as usize] = Odds { density: chances[at] / emitter.area, trail: cluster.trail };
            }
        }
        let has_unlit = scene.objects.iter().any(|object| scene.materials[object.material].unlit);
        let glowing =
            if has_unlit { scene.bounds() } else { bounds(emitters.iter().flat_map(|emitter| emitter.corners)) };
        let widen = |[low, high]: [Vec3; 2]| {
            let margin = low.abs().max(high.abs()).max_element() * 1e-4;
            [low - margin, high + margin]
        };
        Ok(Self {
            environment_chance: peaks.and(chances.last()).map_or(0.0, |chance| chance * shares[1]),
            surroundings,
            tree,
            choices,
            numbers: upload(device, &numbers)?,
            clusters: clusters.len() as u32,
            shares,
            odds: upload(device, &odds)?,
            triangles,
            punctual: upload(device, &lights.iter().map(|&light| light.into()).collect::<Vec<_>>())?,
            punctuals,
            glowing: glowing.map(widen),
        })
    }

    pub fn can_be_sampled(&self) -> bool {
        self.shares != [0.0; 2]
    }

    pub fn samples_outside(&self) -> bool {
        self.environment_chance > 0.0
    }

    pub fn is_dark_outside(&self) -> bool {
        self.surroundings.is_black()
    }
}

/// Heitz's (2019) map from the unit square to barycentric coordinates, which distorts little.
#[callable]
fn triangle_point(point: Float2) -> Float2 {
    let half = point.min_element() * 0.5;
    point - half
}

#[callable]
impl Lights {
    /// The radiance of a ray that leaves, and the density with which light sampling finds it.
    pub fn outside(&self, direction: Float3) -> (Float3, Float) {
        let (radiance, density) = self.surroundings.look(direction);
        (radiance, density * self.environment_chance)
    }

    /// The density by solid angle with which light sampling finds a hit from `origin`, which it faces at this cosine.
    pub fn density(&self, origin: Float3, hit: HitExpr, cosine: Float) -> Float {
        if self.triangles == 0 || hit.instance != 0 || hit.primitive >= self.triangles {
            return Float::ZERO;
        }
        let odds = self.odds[hit.primitive];
        let chance = if self.tree.has_branches() { self.tree.chance(origin, odds.trail) } else { Float::ONE };
        self.shares[0] * chance * odds.density * hit.t * hit.t / cosine.max(1e-12)
    }

    /// A row of the choices, its chance, and what is left of the fraction of 2³² that chose it.
    fn choose_row(&self, position: Float3, mut bits: UInt) -> (UInt, Float, UInt) {
        let mut is_near = self.shares[0] > 0.0;
        if self.shares[0] == self.shares[1] {
            is_near = bits >> 31 == 0;
            bits <<= 1;
        }
        let share = self.shares[0].max(self.shares[1]).lift();
        if self.tree.has_branches() && is_near {
            let (cluster, chance, rest) = self.tree.choose(position, unit(bits));
            // Noise fills in for the low bits that the descent has used up.
            let noise = unit(mix(bits)) * (1024.0 / chance).min(TWO_TO_32);
            return (cluster, share * chance, (rest * TWO_TO_32) as u32 + noise as u32);
        }
        (select(is_near, UInt::ZERO, self.clusters), share, bits)
    }

    /// False only if the ray cannot hit a surface that gives light.
    pub fn may_meet_glow(&self, origin: Float3, direction: Float3) -> Bool {
        let Some([low, high]) = self.glowing else { return Bool::ZERO };
        let slowness = direction.abs().max(1e-20).copysign(direction).recip();
        let (first, second) = ((low - origin) * slowness, (high - origin) * slowness);
        first.min(second).max_element().max(0.0) <= first.max(second).min_element() * 1.0001
    }

    fn arrival_of_punctual(&self, index: UInt, chance: Float, position: Float3) -> Arrival {
        let light = self.punctual[index];
        let offset = light.place.xyz() - position * light.place.w;
        let (squared, direction) = (offset.length_squared(), offset.normalize());
        let window = (1.0 - (squared * light.per_range_squared).powi(2)).max(0.0);
        let share = light.cone.dot(direction.extend(1.0)).saturate().powi(2) * window / (squared * chance);
        Arrival { direction, end: light.place, radiance: light.intensity * share, density: Float::ZERO }
    }
}

#[callable]
impl World {
    /// `chance` is that of its cluster.
    fn arrival_of_triangle(&self, triangle: UInt, chance: Float, point: Float2, position: Float3) -> Arrival {
        let spot = self.geometry.world_spot(triangle, triangle_point(point));
        let offset = spot.position - position;
        let direction = offset.normalize();
        let cosine = -direction.dot(spot.flat);
        let density = chance * self.lights.odds[triangle].density * offset.length_squared() / cosine.abs();
        let radiance = self.materials.emission(spot, cosine > 0.0) / density;
        let radiance = select(cosine.abs() > 1e-6 && density > 0.0, radiance, Float3::ZERO);
        Arrival { direction, end: spot.leave(-direction).extend(1.0), radiance, density }
    }

    /// `bits` are fractions of 2³².
    pub fn sample_light(&self, position: Float3, bits: UInt2) -> Arrival {
        let lights = &self.lights;
        let (direction, end) = (Vec3::Y.lift(), Vec4::Y.lift());
        let mut arrival = Arrival { direction, end, radiance: Float3::ZERO, density: Float::ZERO };
        let (row, row_chance, rest) = lights.choose_row(position, bits.x);
        let choice = lights.choices.choose(row, rest);
        let (number, chance) = (lights.numbers[choice.index], row_chance * choice.chance);
        if lights.triangles > 0 && number < lights.triangles {
            arrival = self.arrival_of_triangle(number, row_chance, float2(choice.remainder, unit(bits.y)), position);
        } else if lights.punctuals > 0 && number < lights.triangles + lights.punctuals {
            arrival = lights.arrival_of_punctual(number - lights.triangles, chance, position);
        } else if let Some(peaks) = lights.surroundings.peaks() {
            let bits = uint2((choice.remainder * TWO_TO_32) as u32, bits.y);
            let (direction, radiance, density) = lights.surroundings.sample(peaks, bits);
            let density = density * chance;
            arrival = Arrival { direction, end: direction.extend(0.0), radiance: radiance / density, density };
        }
        arrival
    }
}
