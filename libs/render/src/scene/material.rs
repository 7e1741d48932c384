//! What surfaces are made of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::{Mesh, Picture, check_colour, luminance};
use crate::{require, stored::one};

/// What the alpha of the base colour does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Alpha {
    /// Nothing.
    Opaque,
    /// There is a hole where it is below this.
    Mask(f32),
    /// It is the share of rays that meet the surface.
    Blend,
}

/// What a [`Texture`] multiplies, and with which of its channels. They are glTF's, but for the last two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Channel {
    /// By colour and alpha.
    BaseColour,
    /// By blue.
    Metallic,
    /// By green.
    Roughness,
    /// A normal map, with green up.
    Normal,
    /// By colour.
    Emission,
    /// By alpha.
    Specular,
    /// By colour.
    SpecularColour,
    /// By red.
    Transmission,
    /// By red.
    Clearcoat,
    /// By green.
    ClearcoatRoughness,
    /// A normal map for the coat alone.
    ClearcoatNormal,
    /// By colour.
    Sheen,
    /// By alpha.
    SheenRoughness,
    /// The base colour's alpha, by red.
    Opacity,
    /// One less the roughness, by alpha.
    Glossiness,
}

impl Channel {
    pub(crate) fn is_colour(self) -> bool {
        matches!(self, Self::BaseColour | Self::Emission | Self::SpecularColour | Self::Sheen)
    }
}

/// How a picture lies on a surface.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Texture {
    /// Its index in [`Scene::pictures`](crate::Scene::pictures).
    pub picture: usize,
    /// Pictures have no mip levels, since a pixel's samples average them.
    #[serde(with = "one")]
    pub sampler: Sampler,
    /// Whether it goes by [`Mesh::second_uvs`].
    pub second_set: bool,
    /// From the mesh's coordinates, with 1 as the third, to the picture's.
    #[serde(with = "one")]
    pub transform: Mat3,
}

impl Texture {
    /// The picture, filtered and repeated.
    pub fn new(picture: usize) -> Self {
        let sampler = Sampler::new(Filter::Linear, Address::Repeat);
        Self { picture, sampler, second_set: false, transform: Mat3::IDENTITY }
    }
}

/// glTF's metallic-roughness material with its extensions. Shares and roughnesses are clamped to 0..=1.
///
/// The default is white, opaque, double-sided plastic with a roughness of 0.5.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Material {
    /// What a metal reflects, and anything else scatters or lets through; and alpha.
    #[serde(with = "one")]
    pub base_colour: Vec4,
    /// The share that is metal.
    pub metallic: f32,
    /// 0 is a mirror. GGX's α is its square.
    pub roughness: f32,
    /// The radiance that it gives off.
    #[serde(with = "one")]
    pub emission: Vec3,
    /// What alpha does.
    pub alpha: Alpha,
    /// If not, its back gives no light and the camera sees through that.
    pub double_sided: bool,
    /// Whether it shows its base colour whatever the light, and reflects nothing.
    pub unlit: bool,
    /// The index of refraction, from 1 up.
    pub ior: f32,
    /// Scales the reflection of what is not metal.
    pub specular: f32,
    /// Tints that reflection, less so at grazing angles.
    #[serde(with = "one")]
    pub specular_colour: Vec3,
    /// The share of what is not metal that is glass.
    pub transmission: f32,
    /// Whether that glass fills the mesh and bends light. If not, it is a thin wall.
    pub solid: bool,
    /// A length `d` inside a solid lets `exp(-absorption * d)` through.
    #[serde(with = "one")]
    pub absorption: Vec3,
    /// The share that has a clear coat.
    pub clearcoat: f32,
    /// The coat's own roughness.
    pub clearcoat_roughness: f32,
    /// The colour of a cloth's fibres.
    #[serde(with = "one")]
    pub sheen: Vec3,
    /// Low values keep the sheen to the outline.
    pub sheen_roughness: f32,
    /// Scales the slopes of the normal map.
    pub normal_scale: f32,
    /// The same for the coat's.
    pub clearcoat_normal_scale: f32,
    /// What varies across the surface.
    pub textures: BTreeMap<Channel, Texture>,
}

impl Default for Material {
    fn default() -> Self {
        Self {
            base_colour: Vec4::ONE,
            metallic: 0.0,
            roughness: 0.5,
            emission: Vec3::ZERO,
            alpha: Alpha::Opaque,
            double_sided: true,
            unlit: false,
            ior: 1.5,
            specular: 1.0,
            specular_colour: Vec3::ONE,
            transmission: 0.0,
            solid: false,
            absorption: Vec3::ZERO,
            clearcoat: 0.0,
            clearcoat_roughness: 0.0,
            sheen: Vec3::ZERO,
            sheen_roughness: 0.0,
            normal_scale: 1.0,
            clearcoat_normal_scale: 1.0,
            textures: BTreeMap::new(),
        }
    }
}

impl Material {
    /// A Lambertian surface.
    pub fn matte(colour: Vec3) -> Self {
        Self { specular: 0.0, ..Self::plastic(colour, 1.0) }
    }

    /// A coloured surface with white highlights.
    pub fn plastic(colour: Vec3, roughness: f32) -> Self {
        Self { base_colour: colour.extend(1.0), roughness, ..Self::default() }
    }

    /// A metal.
    pub fn metal(colour: Vec3, roughness: f32) -> Self {
        Self { metallic: 1.0, ..Self::plastic(colour, roughness) }
    }

    /// A clear solid, for a closed mesh.
    pub fn glass(ior: f32, roughness: f32) -> Self {
        Self { transmission: 1.0, solid: true, ior, roughness, ..Self::default() }
    }

    /// A black surface whose front gives off this radiance.
    pub fn lamp(radiance: Vec3) -> Self {
        Self { emission: radiance, double_sided: false, ..Self::matte(Vec3::ZERO) }
    }

    pub(crate) fn emits(&self) -> bool {
        !self.unlit && self.emission != Vec3::ZERO
    }

    pub(crate) fn is_solid_glass(&self) -> bool {
        self.solid && self.transmission > 0.0
    }

    /// Whether the camera sees its back, as it must from inside a solid.
    pub(crate) fn shows_back(&self) -> bool {
        self.double_sided || self.is_solid_glass()
    }

    /// An estimate of the mean luminance that it gives off over one triangle.
    pub(crate) fn glow(&self, mesh: &Mesh, triangle: &UVec3, pictures: &[Picture]) -> f32 {
        const SIDE: u32 = 4;
        let Some(texture) = self.textures.get(&Channel::Emission) else { return luminance(self.emission) };
        let (uvs, picture) =
            (if texture.second_set { &mesh.second_uvs } else { &mesh.uvs }, &pictures[texture.picture]);
        let [a, b, c] = triangle.to_array().map(|corner| uvs.get(corner as usize).copied().unwrap_or_default());
        let texel = |index: u32| {
            let square = (UVec2::new(index % SIDE, index / SIDE).as_vec2() + Vec2::new(0.3, 0.45)) / SIDE as f32;
            let inside = if square.element_sum() > 1.0 { 1.0 - square } else { square };
            let uv = texture.transform.transform_point2(a + (b - a) * inside.x + (c - a) * inside.y).fract_gl();
            let at = (uv * UVec2::from(picture.size).as_vec2()).as_uvec2().min(UVec2::from(picture.size) - 1);
            picture.colour(at.x, at.y)
        };
        luminance(self.emission * (0..SIDE * SIDE).map(texel).sum::<Vec3>()) / (SIDE * SIDE) as f32
    }

    pub(crate) fn check(&self, pictures: usize) -> Result<()> {
        for (name, colour) in [
            ("base colour", self.base_colour.truncate()),
            ("emission", self.emission),
            ("specular colour", self.specular_colour),
            ("absorption", self.absorption),
            ("sheen", self.sheen),
        ] {
            check_colour(name, colour)?;
        }
        for (name, value) in [
            ("alpha", self.base_colour.w),
            ("alpha cutoff", if let Alpha::Mask(cutoff) = self.alpha { cutoff } else { 0.0 }),
            ("metallic share", self.metallic),
            ("roughness", self.roughness),
            ("index of refraction", self.ior),
            ("specular share", self.specular),
            ("transmission", self.transmission),
            ("clearcoat", self.clearcoat),
            ("clearcoat roughness", self.clearcoat_roughness),
            ("sheen roughness", self.sheen_roughness),
            ("normal scale", self.normal_scale),
            ("clearcoat normal scale", self.clearcoat_normal_scale),
        ] {
            require!(value.is_finite(), "its {name} is {value}, which is not finite");
        }
        for (channel, &Texture { picture, transform, .. }) in &self.textures {
            require!(picture < pictures, "its `{channel:?}` texture has picture {picture}, but there are {pictures}");
            require!(transform.is_finite(), "the transform of its `{channel:?}` texture is not finite");
        }
        Ok(())
    }
}
