//! Tables of how much light each lobe scatters in all. They let a layer pass on just what it does not reflect, and
//! restore the light that facets would bounce more than once (Turquin, 2019).

use std::f32::consts::TAU;

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Format, Image, Result};

use super::microfacet::{Ggx, cap, disc, fresnel, head_on_reflectance, schlick, sheen};

/// Entries for the root of the cosine, for the roughness, and for the ratio of indices.
const SIZE: [u32; 3] = [32, 24, 24];
const SAMPLER: Sampler = Sampler::new(Filter::Linear, Address::Clamp);
/// The greatest index of refraction of a solid.
pub(super) const DENSEST: f32 = 4.0;
/// The square root of its head-on reflectance.
const SPAN: f32 = (DENSEST - 1.0) / (DENSEST + 1.0);

/// A point of a Fibonacci lattice on the unit disc.
fn lattice(index: UInt, [step, count]: [u32; 2]) -> Float2 {
    disc((uint2(index, index * step % count).cast::<f32>() + 0.5) / count as f32)
}

/// The direction and the roughness of this thread's entry.
fn entry() -> (Float3, Float) {
    let at = dispatch_id().xy().cast::<f32>() / Vec2::new(SIZE[0] as f32 - 1.0, SIZE[1] as f32 - 1.0);
    let cosine = (at.x * at.x).max(1e-4);
    (float3((1.0 - cosine * cosine).max(0.0).sqrt(), 0.0, cosine), at.y)
}

#[kernel(fast_math)]
fn integrate_reflection(table: &mut Image2d<Float4>) {
    const LATTICE: [u32; 2] = [610, 987];
    let (out, roughness) = entry();
    let ggx = Ggx::new(roughness);
    let mut sum = Float3::ZERO;
    for index in 0..LATTICE[1] {
        let point = lattice(index, LATTICE);
        let into = -out.reflect(ggx.visible_normal(out, point));
        if into.z > 0.0 {
            let lobe = ggx.reflection(out, into);
            sum += float3(1.0 - schlick(lobe.cosine), schlick(lobe.cosine), 0.0) * (lobe.value / lobe.density);
        }
        // Sheen is brightest near the horizon, so the cosines are squared to put more points there.
        let even = cap(point, Float::ONE);
        let low = (even.xy() * (1.0 + even.z * even.z).sqrt()).extend(even.z * even.z);
        sum.z += sheen(out, low, roughness) * (2.0 * TAU) * even.z;
    }
    table.write(dispatch_id().xy(), (sum / LATTICE[1] as f32).extend(0.0));
}

#[kernel(fast_math)]
fn integrate_glass(table: &mut Image3d<Float4>) {
    const LATTICE: [u32; 2] = [144, 233];
    let (out, roughness) = entry();
    let contrast = (dispatch_id().z as f32 / (SIZE[2] - 1) as f32 * 2.0 - 1.0) * SPAN;
    let (ggx, eta) = (Ggx::new(roughness), (1.0 + contrast) / (1.0 - contrast));
    let mut sum = Float2::ZERO;
    for index in 0..LATTICE[1] {
        let normal = ggx.visible_normal(out, lattice(index, LATTICE));
        let reflectance = |specular: f32| {
            fresnel(Float3::splat(head_on_reflectance(eta) * specular), specular, out.dot(normal), eta).x
        };
        let shares = float2(reflectance(0.0), reflectance(1.0));
        let (reflected, refracted) = (-out.reflect(normal), (-out).refract(normal, eta.recip()));
        if reflected.z > 0.0 {
            sum += shares * ggx.unshadowed(out, reflected);
        }
        if refracted.z < 0.0 {
            sum += (1.0 - shares) * ggx.unshadowed(out, refracted);
        }
    }
    table.write(dispatch_id(), (sum / LATTICE[1] as f32).extend(0.0).extend(0.0));
}

/// A table that no lobe needs is not made.
pub(super) struct Albedos {
    reflection: Option<Image<Float4>>,
    glass: Option<Image<Float4, 3>>,
}

/// The position in a table whose first and last entries stand for 0 and 1.
fn position(cosine: Float, roughness: Float, third: Float) -> Float3 {
    let size = UVec3::from(SIZE).as_vec3();
    (float3(cosine.sqrt(), roughness, third) * (size - 1.0) + 0.5) / size
}

impl Albedos {
    pub fn new(device: &Device, reflection: bool, glass: bool) -> Result<Self> {
        let mut tables = Self { reflection: None, glass: None };
        if reflection {
            let table = tables.reflection.insert(device.image(Format::Rgba32Float, [SIZE[0], SIZE[1]])?);
            device.compile(integrate_reflection)?.dispatch(table.size(), table)?;
        }
        if glass {
            let table = tables.glass.insert(device.image_3d(Format::Rgba32Float, SIZE)?);
            device.compile(integrate_glass)?.dispatch(table.size(), table)?;
        }
        Ok(tables)
    }

    /// Of a GGX reflection whose reflectance falls from 1 head-on to 0 at a graze; of one that does the opposite; and
    /// of a white sheen.
    pub fn reflection(&self, cosine: Float, roughness: Float) -> Float3 {
        let Some(table) = &self.reflection else { return Float3::ONE };
        table.capture().sample(SAMPLER, position(cosine, roughness, Float::ZERO).xy()).xyz()
    }

    /// Of the reflection and the refraction of a rough interface together.
    pub fn glass(&self, cosine: Float, roughness: Float, eta: Float, specular: Float) -> Float {
        let Some(table) = &self.glass else { return Float::ONE };
        let contrast = (eta - 1.0) / (eta + 1.0);
        let ends = table.capture().sample(SAMPLER, position(cosine, roughness, contrast / (2.0 * SPAN) + 0.5));
        ends.x.lerp(ends.y, specular)
    }
}
