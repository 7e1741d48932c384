//! How a surface scatters light: glTF's material as a sum of lobes.
//!
//! From the top, the layers are a clear coat, a sheen, and a mix of metal, solid glass, and a dielectric over a diffuse
//! or thin transmitting base. Each passes on what it does not reflect towards the camera, so a white material loses
//! nothing. One lobe is sampled, and all are evaluated for that direction.

mod albedo;
mod microfacet;
#[cfg(test)]
mod tests;

use std::f32::consts::{FRAC_1_PI, TAU};

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Result};

use self::{
    albedo::{Albedos, DENSEST},
    microfacet::{Ggx, cap, cosine_weighted, disc, fresnel, head_on_reflectance, schlick, sheen},
};
use crate::{Material, points::ALMOST_ONE};

const DIFFUSE: usize = 0;
const SPECULAR: usize = 1;
const THIN: usize = 2;
const SOLID: usize = 3;
const SHEEN: usize = 4;
const COAT: usize = 5;
const LOBES: usize = 6;

/// The head-on reflectance of a clear coat.
const COAT_REFLECTANCE: f32 = 0.04;

/// The numbers of a [`Material`] that say how it scatters.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(crate) struct Coefficients {
    pub base: Vec3,
    pub metallic: f32,
    pub roughness: f32,
    pub ior: f32,
    pub specular: f32,
    pub transmission: f32,
    pub specular_colour: Vec3,
    pub solid: bool,
    pub sheen: Vec3,
    pub sheen_roughness: f32,
    pub coat: f32,
    pub coat_roughness: f32,
}

impl From<&Material> for Coefficients {
    fn from(material: &Material) -> Self {
        let share = |value: f32| value.clamp(0.0, 1.0);
        let solid = material.is_solid_glass();
        Self {
            base: material.base_colour.truncate(),
            metallic: share(material.metallic),
            roughness: share(material.roughness),
            // At 1, the facet that refracts one direction into another is not defined.
            ior: if solid { material.ior.clamp(1.01, DENSEST) } else { material.ior.clamp(1.0, 1e6) },
            specular: share(material.specular),
            transmission: share(material.transmission),
            specular_colour: material.specular_colour,
            solid,
            sheen: material.sheen.min(Vec3::ONE),
            sheen_roughness: share(material.sheen_roughness),
            coat: share(material.clearcoat),
            coat_roughness: share(material.clearcoat_roughness),
        }
    }
}

/// Unit vectors at a point of a surface, all on the side that is seen.
#[derive(Clone, Copy, DeviceValue)]
pub(crate) struct Sight {
    /// Towards the camera.
    pub out: Float3,
    /// The triangle's own normal.
    pub flat: Float3,
    pub normal: Float3,
    pub coat_normal: Float3,
    pub is_front: Bool,
}

/// The lobes at one point, weighted for one direction of view.
#[derive(Clone, Copy, DeviceValue)]
pub(crate) struct Bsdf {
    /// The columns end with the normal.
    frame: Float3x3,
    /// In that frame.
    out: Float3,
    flat: Float3,
    /// The chance that each lobe is sampled.
    odds: [Float; LOBES],
    /// The greatest share of the light that it scatters in any colour, roughly.
    pub albedo: Float,
    /// The albedo of that lobe.
    pub diffuse: Float3,
    ggx: Ggx,
    head_on: Float3,
    grazing: Float3,
    thin: Float3,
    thin_ggx: Ggx,
    solid: Solid,
    sheen: Float3,
    sheen_roughness: Float,
    coat: Coat,
}

#[derive(Clone, Copy, DeviceValue)]
struct Solid {
    weight: Float,
    tint: Float3,
    head_on: Float3,
    grazing: Float,
    eta: Float,
}

#[derive(Clone, Copy, DeviceValue)]
struct Coat {
    weight: Float,
    frame: Float3x3,
    out: Float3,
    ggx: Ggx,
}

#[callable]
impl Bsdf {
    pub fn diffuse_odds(self) -> Float {
        self.odds[DIFFUSE]
    }

    /// What [`Shading::evaluate`] gives for a white diffuse lobe.
    pub fn lambert(self, direction: Float3) -> Float {
        select(direction.dot(self.flat) > 0.0, direction.dot(self.frame.z_axis).max(0.0) * FRAC_1_PI, 0.0)
    }
}

/// A sampled direction for light to come from.
#[derive(Clone, Copy, DeviceValue)]
pub(crate) struct Bounce {
    pub direction: Float3,
    /// If not, the sample is lost.
    pub is_valid: Bool,
    /// What undoes the scaling of radiance by a refraction.
    pub unsqueeze: Float,
}

/// Duff and others' (2017) axes round a normal.
fn frame_of(normal: Float3) -> Float3x3 {
    let sign = Float::ONE.copysign(normal.z);
    let scale = -(sign + normal.z).recip();
    let both = normal.x * normal.y * scale;
    let x = float3(1.0 + sign * normal.x * normal.x * scale, sign * both, -sign * normal.x);
    Float3x3::from_cols(x, float3(both, sign + normal.y * normal.y * scale, -normal.y), normal)
}

fn local_out(frame: Float3x3, out: Float3) -> Float3 {
    let local = frame.transpose() * out;
    local.xy().extend(local.z.max(1e-5))
}

/// The lobes that some materials need. The others are not traced.
pub(crate) struct Shading {
    has: [bool; LOBES],
    albedos: Albedos,
}

impl Shading {
    pub fn new(device: &Device, materials: &[&Material]) -> Result<Self> {
        let any = |has: fn(&Material) -> bool| materials.iter().any(|material| !material.unlit && has(material));
        let mut has = [true; LOBES];
        has[SPECULAR] = any(|material| material.metallic > 0.0 || material.specular > 0.0);
        has[THIN] = any(|material| material.transmission > 0.0 && !material.solid);
        has[SOLID] = any(Material::is_solid_glass);
        has[SHEEN] = any(|material| material.sheen != Vec3::ZERO);
        has[COAT] = any(|material| material.clearcoat > 0.0);
        let reflects = [SPECULAR, THIN, SHEEN, COAT].iter().any(|&lobe| has[lobe]);
        Ok(Self { has, albedos: Albedos::new(device, reflects, has[SOLID])? })
    }

    pub fn is_matte(&self) -> bool {
        self.lobes().count() == 1
    }

    pub fn has_solids(&self) -> bool {
        self.has[SOLID]
    }

    fn lobes(&self) -> impl Iterator<Item = usize> {
        (0..LOBES).filter(|&lobe| self.has[lobe])
    }
}

#[callable]
impl Shading {
    pub fn bsdf(&self, material: CoefficientsExpr, sight: Sight) -> Bsdf {
        let (frame, coat_frame) = (frame_of(sight.normal), frame_of(sight.coat_normal));
        let (out, coat_out) = (local_out(frame, sight.out), local_out(coat_frame, sight.out));
        let (base, roughness) = (material.base.saturate(), material.roughness);
        let mut albedos = [Float::ZERO; LOBES];
        // The share of the light that reaches the next layer down.
        let mut left = 1.0;

        let mut coat = 0.0;
        if self.has[COAT] {
            let parts = self.albedos.reflection(coat_out.z, material.coat_roughness);
            coat = select(material.solid && !sight.is_front, Float::ZERO, material.coat);
            albedos[COAT] = coat * (COAT_REFLECTANCE * parts.x + parts.y);
            left -= albedos[COAT];
        }
        let mut sheen = Float3::ZERO;
        if self.has[SHEEN] {
            let white = self.albedos.reflection(out.z, material.sheen_roughness).z;
            sheen = material.sheen * (left / white.max(1.0));
            albedos[SHEEN] = sheen.max_element() * white;
            left -= albedos[SHEEN];
        }

        let reflectance = (material.specular_colour * head_on_reflectance(material.ior)).min(1.0) * material.specular;
        let metal = if self.has[SPECULAR] { left * material.metallic } else { Float::ZERO };
        left -= metal;
        let eta = select(sight.is_front, material.ior, material.ior.recip());
        let mut solid =
            Solid { weight: Float::ZERO, tint: base, head_on: reflectance, grazing: material.specular, eta };
        if self.has[SOLID] && material.solid {
            albedos[SOLID] = left * material.transmission;
            solid.weight = albedos[SOLID] / self.albedos.glass(out.z, roughness, eta, material.specular);
            left -= albedos[SOLID];
        }

        let (mut head_on, mut grazing) = (Float3::ZERO, Float3::ZERO);
        if self.has[SPECULAR] {
            let parts = self.albedos.reflection(out.z, roughness);
            let lost = (parts.x + parts.y).recip() - 1.0;
            let (as_metal, as_dielectric) = ((1.0 + base * lost) * metal, 1.0 + reflectance * lost);
            head_on = as_metal * base + as_dielectric * reflectance * left;
            grazing = as_metal + as_dielectric * (material.specular * left);
            albedos[SPECULAR] = (head_on * parts.x + grazing * parts.y).max_element();
            left *= 1.0 - (as_dielectric * (reflectance * parts.x + material.specular * parts.y)).max_element();
        }
        left = left.max(0.0);

        // A wall blurs less as its index nears the air's.
        let thin_roughness = roughness * (2.0 * material.ior - 2.0).saturate().sqrt();
        let mut thin = Float3::ZERO;
        if self.has[THIN] && !material.solid && material.transmission > 0.0 {
            let passed = base * (left * material.transmission);
            thin = passed / self.albedos.reflection(out.z, thin_roughness).xy().element_sum();
            albedos[THIN] = passed.max_element();
            left *= 1.0 - material.transmission;
        }
        let diffuse = base * left;
        albedos[DIFFUSE] = diffuse.max_element();

        // Roots favour faint lobes, which are often sharp and so give most of the noise.
        let mut odds = [Float::ONE; LOBES];
        let (mut albedo, mut total) = (0.0, 1e-20);
        for lobe in self.lobes() {
            albedo += albedos[lobe];
            odds[lobe] = albedos[lobe].max(0.0).sqrt();
            total += odds[lobe];
        }
        for lobe in self.lobes() {
            odds[lobe] = if self.is_matte() { Float::ONE } else { odds[lobe] / total };
        }
        Bsdf {
            frame,
            out,
            flat: sight.flat,
            odds,
            albedo,
            diffuse,
            ggx: Ggx::new(roughness),
            head_on,
            grazing,
            thin,
            thin_ggx: Ggx::new(thin_roughness),
            solid,
            sheen,
            sheen_roughness: material.sheen_roughness,
            coat: Coat { weight: coat, frame: coat_frame, out: coat_out, ggx: Ggx::new(material.coat_roughness) },
        }
    }

    /// Times [`diffuse_share`](Self::diffuse_share), this is a little less than the diffuse albedo from any view.
    pub fn least_diffuse(&self, material: CoefficientsExpr) -> Float3 {
        if self.is_matte() {
            return material.base.saturate();
        }
        let reflectance = (material.specular_colour.max_element() * head_on_reflectance(material.ior)).min(1.0);
        let taken = [
            material.coat * (1.5 * COAT_REFLECTANCE),
            material.sheen.max_element(),
            material.metallic,
            (1.5 * reflectance * material.specular).min(1.0),
            material.transmission,
        ];
        let mut least = material.base.saturate();
        for layer in taken {
            least *= 1.0 - layer;
        }
        least
    }

    /// About what the glossy layers let down to the diffuse one, for a view at this cosine.
    pub fn diffuse_share(&self, cosine: Float) -> Float {
        (1.0 - schlick(cosine)).powi(i32::from(self.has[SPECULAR]) + i32::from(self.has[COAT]))
    }

    /// The BSDF times the cosine for light from a direction, and the density with which that is sampled.
    pub fn evaluate(&self, bsdf: Bsdf, direction: Float3) -> (Float3, Float) {
        let (out, into, odds, solid) = (bsdf.out, bsdf.frame.transpose() * direction, bsdf.odds, bsdf.solid);
        let (mut reflected, mut passed, mut density) = (Float3::ZERO, Float3::ZERO, 0.0);
        if into.z > 0.0 {
            reflected = bsdf.diffuse * (into.z * FRAC_1_PI);
            density = odds[DIFFUSE] * into.z * FRAC_1_PI;
            let lobe = bsdf.ggx.reflection(out, into);
            if self.has[SPECULAR] {
                reflected += bsdf.head_on.lerp(bsdf.grazing, schlick(lobe.cosine)) * lobe.value;
                density += odds[SPECULAR] * lobe.density;
            }
            if self.has[SOLID] {
                let share = fresnel(solid.head_on, solid.grazing, lobe.cosine, solid.eta);
                reflected += share * (solid.weight * lobe.value);
                density += odds[SOLID] * share.max_element() * lobe.density;
            }
            if self.has[SHEEN] && odds[SHEEN] > 0.0 {
                reflected += bsdf.sheen * sheen(out, into, bsdf.sheen_roughness);
                density += odds[SHEEN] / TAU;
            }
        } else {
            if self.has[THIN] && odds[THIN] > 0.0 {
                let lobe = bsdf.thin_ggx.reflection(out, into.xy().extend(-into.z));
                passed = bsdf.thin * lobe.value;
                density = odds[THIN] * lobe.density;
            }
            if self.has[SOLID] && odds[SOLID] > 0.0 {
                let lobe = bsdf.ggx.refraction(out, into, solid.eta);
                let share = 1.0 - fresnel(solid.head_on, solid.grazing, lobe.cosine, solid.eta).max_element();
                passed = solid.tint * (solid.weight * share * lobe.value / (solid.eta * solid.eta));
                density = odds[SOLID] * share * lobe.density;
            }
        }
        let (coat, over_coat) = (bsdf.coat, bsdf.coat.frame.transpose() * direction);
        if self.has[COAT] && odds[COAT] > 0.0 && over_coat.z > 0.0 {
            let lobe = coat.ggx.reflection(coat.out, over_coat);
            reflected += coat.weight * lobe.value * Float::from(COAT_REFLECTANCE).lerp(1.0, schlick(lobe.cosine));
            density += odds[COAT] * lobe.density;
        }
        // A leaning normal must not let light through the triangle.
        (select(direction.dot(bsdf.flat) > 0.0, reflected, passed), density)
    }

    /// `choice` decides between a solid's reflection and its refraction.
    pub fn sample(&self, bsdf: Bsdf, mut point: Float2, choice: Float) -> Bounce {
        let (mut chosen, mut start, mut width) = (DIFFUSE as u32, 0.0, bsdf.odds[DIFFUSE]);
        let mut sum = width;
        for lobe in self.lobes().skip(1) {
            if point.x >= sum && bsdf.odds[lobe] > 0.0 {
                (chosen, start, width) = ((lobe as u32).lift(), sum, bsdf.odds[lobe]);
            }
            sum += bsdf.odds[lobe];
        }
        point.x = ((point.x - start) / width).min(ALMOST_ONE);
        let is = |lobe: usize| if self.has[lobe] { chosen == lobe as u32 } else { Bool::ZERO };
        let (is_thin, is_solid, is_sheen, is_coat) = (is(THIN), is(SOLID), is(SHEEN), is(COAT));

        let point = disc(point);
        let mut into = select(is_sheen, cap(point, Float::ONE), cosine_weighted(point));
        let (mut is_valid, mut unsqueeze) = (true, 1.0);
        if is(SPECULAR) | is_thin | is_solid | is_coat {
            let ggx = select(is_coat, bsdf.coat.ggx, select(is_thin, bsdf.thin_ggx, bsdf.ggx));
            let (out, solid) = (select(is_coat, bsdf.coat.out, bsdf.out), bsdf.solid);
            let normal = ggx.visible_normal(out, point);
            into = -out.reflect(normal);
            is_valid = into.z > 0.0;
            if is_thin {
                into.z = -into.z;
            }
            if is_solid && choice >= fresnel(solid.head_on, solid.grazing, out.dot(normal), solid.eta).max_element() {
                into = (-out).refract(normal, solid.eta.recip());
                (is_valid, unsqueeze) = (into.z < 0.0, solid.eta * solid.eta);
            }
        }
        let direction = select(is_coat, bsdf.coat.frame, bsdf.frame) * into;
        Bounce { direction: if self.is_matte() { direction } else { direction.normalize() }, is_valid, unsqueeze }
    }
}
