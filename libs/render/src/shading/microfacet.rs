//! Rough surfaces as many small mirrors. Directions are unit vectors that point away from the surface, whose normal is
//! z, and `out` is the one towards the camera.

use std::f32::consts::{FRAC_1_PI, FRAC_PI_4, PI};

use umbel_lang::prelude::*;

/// Shirley and Chiu's map from the unit square to the unit disc, which keeps neighbours together.
#[callable]
pub(super) fn disc(point: Float2) -> Float2 {
    let square = point * 2.0 - 1.0;
    let is_wide = square.x.abs() > square.y.abs();
    let (radius, side) = select(is_wide, (square.x, square.y), (square.y, square.x));
    let angle = select(radius == 0.0, Float::ZERO, side / radius * FRAC_PI_4);
    // Within an eighth of a turn, Taylor's series are exact in `f32` after four terms.
    let square = angle * angle;
    let sine = angle * (1.0 - square * (1.0 / 6.0 - square * (1.0 / 120.0 - square * (1.0 / 5040.0))));
    let cosine = (1.0 - sine * sine).sqrt();
    select(is_wide, float2(cosine, sine), float2(sine, cosine)) * radius
}

/// A direction whose density is its z over π.
pub(super) fn cosine_weighted(disc: Float2) -> Float3 {
    disc.extend((1.0 - disc.length_squared()).max(1e-12).sqrt())
}

/// A direction spread evenly over the cap of this height round z.
pub(super) fn cap(disc: Float2, height: Float) -> Float3 {
    let drop = height * disc.length_squared();
    (disc * (height * (2.0 - drop)).max(0.0).sqrt()).extend(1.0 - drop)
}

/// Schlick's share of the way from the head-on reflectance to the grazing one.
pub(super) fn schlick(cosine: Float) -> Float {
    (1.0 - cosine).saturate().powi(5)
}

/// The reflectance of an interface whose far side has `eta` times the index of the near one.
#[callable]
pub(super) fn fresnel(head_on: Float3, grazing: Float, cosine: Float, eta: Float) -> Float3 {
    let far_squared = 1.0 - (1.0 - cosine * cosine) / (eta * eta);
    // Schlick's curve goes by the angle on the thinner side.
    let thinner = select(eta < 1.0, far_squared.max(0.0).sqrt(), cosine);
    select(far_squared > 0.0, head_on.lerp(grazing, schlick(thinner)), Float3::ONE)
}

pub(super) fn head_on_reflectance(ior: Float) -> Float {
    ((ior - 1.0) / (ior + 1.0)).powi(2)
}

/// How much light goes one way, before Fresnel's share is taken.
#[derive(Clone, Copy, DeviceValue)]
pub(super) struct Lobe {
    /// The BSDF times the cosine of the incoming direction.
    pub value: Float,
    /// The density with which [`Ggx::visible_normal`] leads there.
    pub density: Float,
    /// Between `out` and the facet's normal.
    pub cosine: Float,
}

/// Trowbridge and Reitz's distribution, with Smith's height-correlated masking.
#[derive(Clone, Copy, DeviceValue)]
pub(super) struct Ggx {
    alpha: Float,
}

#[callable]
impl Ggx {
    /// The smoothest surface blurs by a twentieth of a degree, so no lobe is a delta that needs a case of its own.
    pub fn new(roughness: Float) -> Self {
        Self { alpha: (roughness * roughness).max(5e-4) }
    }

    fn normals(self, normal: Float3) -> Float {
        let spread = normal.xy().length_squared() / self.alpha + normal.z * normal.z * self.alpha;
        FRAC_1_PI / (spread * spread)
    }

    fn stretched(self, direction: Float3) -> Float3 {
        (direction.xy() * self.alpha).extend(direction.z)
    }

    /// Samples the facets by the area that they show to `out` (Dupuy and Benyoub, 2023).
    pub fn visible_normal(self, out: Float3, disc: Float2) -> Float3 {
        let out = self.stretched(out).normalize();
        let normal = cap(disc, 1.0 + out.z) + out;
        self.stretched(normal.xy().extend(normal.z.max(1e-7))).normalize()
    }

    /// `scale` is the cosine to the facet, times the facet's solid angle for each of `into`'s.
    fn lobe(self, out: Float3, into: Float3, normal: Float3, scale: Float) -> Lobe {
        let (out_length, into_length) = (self.stretched(out).length(), self.stretched(into).length());
        let (facets, height) = (2.0 * self.normals(normal) * scale, into.z.abs());
        Lobe {
            value: facets * height / (out.z * into_length + height * out_length),
            density: facets / (out.z + out_length),
            cosine: out.dot(normal),
        }
    }

    /// The share of the facets that `out` sees which `into` sees too.
    pub fn unshadowed(self, out: Float3, into: Float3) -> Float {
        let lobe = self.lobe(out, into, Vec3::Z, 1.0);
        lobe.value / lobe.density
    }

    /// For `into` above the surface.
    pub fn reflection(self, out: Float3, into: Float3) -> Lobe {
        self.lobe(out, into, (out + into).normalize(), 0.25)
    }

    /// For `into` below the surface, with no scaling of radiance by `eta`.
    pub fn refraction(self, out: Float3, into: Float3, eta: Float) -> Lobe {
        let sum = out + into * eta;
        let normal = sum.normalize() * sum.z.signum();
        let (near, far) = (out.dot(normal), -into.dot(normal));
        self.lobe(out, into, normal, near.max(0.0) * far.max(0.0) * eta * eta / sum.length_squared())
    }
}

/// Estevez and Kulla's fibres with Ashikhmin's visibility, times the cosine of `into`.
pub(super) fn sheen(out: Float3, into: Float3, roughness: Float) -> Float {
    let sharpness = sheen_roughness(roughness).powi(-2);
    let sine_squared = (out + into).normalize().xy().length_squared().max(1e-12);
    let fibres = (2.0 + sharpness) * sine_squared.powf(sharpness * 0.5) / (2.0 * PI);
    fibres * into.z / (4.0 * (into.z + out.z - into.z * out.z))
}

/// Thinner rims than this are too sharp for the table of albedos.
fn sheen_roughness(roughness: Float) -> Float {
    roughness.max(0.15)
}
