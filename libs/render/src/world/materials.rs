//! The materials and their textures at a point of a surface.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use umbel_lang::prelude::*;
use umbel_runtime::{BindlessArray, Buffer, Device, Result};

use super::{Spot, upload};
use crate::{
    Alpha, Channel, Material, Scene, Texture,
    shading::{Coefficients, CoefficientsExpr, Sight},
};

/// The slot of a channel that has no texture.
const NONE: u32 = u32::MAX;
/// The cutoffs of alpha that stand for the modes that have none.
const OPAQUE: f32 = -1.0;
const BLEND: f32 = 3e38;

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Record {
    coefficients: Coefficients,
    emission: Vec3,
    double_sided: bool,
    shows_back: bool,
    unlit: bool,
    alpha: f32,
    cutoff: f32,
    /// 0 with no map.
    normal_scale: f32,
    coat_normal_scale: f32,
    absorption: Vec3,
}

impl From<&Material> for Record {
    fn from(material: &Material) -> Self {
        let scale = |channel, scale| if material.textures.contains_key(&channel) { scale } else { 0.0 };
        Self {
            coefficients: material.into(),
            emission: if material.unlit { Vec3::ZERO } else { material.emission },
            double_sided: material.double_sided,
            shows_back: material.shows_back(),
            unlit: material.unlit,
            alpha: material.base_colour.w,
            cutoff: match material.alpha {
                Alpha::Opaque => OPAQUE,
                Alpha::Mask(cutoff) => cutoff.clamp(0.0, BLEND / 2.0),
                Alpha::Blend => BLEND,
            },
            normal_scale: scale(Channel::Normal, material.normal_scale),
            coat_normal_scale: scale(Channel::ClearcoatNormal, material.clearcoat_normal_scale),
            absorption: if material.is_solid_glass() { material.absorption } else { Vec3::ZERO },
        }
    }
}

/// The texture of one channel of one material.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Lookup {
    slot: u32,
    sampler: Sampler,
    offset: Vec2,
    /// Each takes both sets of coordinates to one of the picture's.
    rows: [Vec4; 2],
}

/// What a ray finds at a surface.
#[derive(Clone, Copy, DeviceValue)]
pub(crate) struct Appearance {
    pub coefficients: CoefficientsExpr,
    pub sight: Sight,
    /// The shading normal as it is from a view for which it [is upright](is_upright).
    pub upright: Float3,
    /// Towards the ray.
    pub emission: Float3,
    pub is_unlit: Bool,
    pub absorption: Float3,
}

/// The materials that some object has.
pub(super) fn used(scene: &Scene) -> Vec<&Material> {
    let indices: BTreeSet<_> = scene.objects.iter().map(|object| object.material).collect();
    indices.into_iter().map(|index| &scene.materials[index]).collect()
}

pub(crate) struct Materials {
    records: Buffer<Record>,
    /// For each material, one for each of `channels`.
    lookups: Buffer<Lookup>,
    pictures: BindlessArray,
    /// Those that any material has a texture for.
    channels: Vec<Channel>,
    /// If every texture has the same.
    sampler: Option<Sampler>,
    have_unlit: bool,
    pub have_holes: bool,
    pub hide_backs: bool,
}

impl Materials {
    pub(super) fn new(device: &Device, scene: &Scene) -> Result<Self> {
        let used = used(scene);
        let textures = || used.iter().flat_map(|material| &material.textures);
        let channels: Vec<_> = textures().map(|(&channel, _)| channel).collect::<BTreeSet<_>>().into_iter().collect();
        let sampler = textures().next().map(|(_, texture)| texture.sampler);

        let mut slots = FxHashMap::default();
        for (channel, texture) in textures() {
            let next = slots.len() as u32;
            slots.entry((texture.picture, channel.is_colour())).or_insert(next);
        }
        let pictures = device.bindless_array(slots.len().max(1))?;
        for (&(picture, is_colour), &slot) in &slots {
            pictures.set(slot as usize, &scene.pictures[picture].upload(device, is_colour)?)?;
        }
        let lookup = |material: &Material, channel: &Channel| {
            let texture = material.textures.get(channel);
            let slot = texture.and_then(|texture| slots.get(&(texture.picture, channel.is_colour())));
            let Texture { sampler, second_set, transform, .. } = texture.copied().unwrap_or(Texture::new(0));
            let spread = |row: Vec3| if second_set { [0.0, 0.0, row.x, row.y] } else { [row.x, row.y, 0.0, 0.0] };
            let rows = [0, 1].map(|row| spread(transform.row(row)).into());
            Lookup { slot: slot.copied().unwrap_or(NONE), sampler, offset: transform.z_axis.truncate(), rows }
        };
        let lookups =
            scene.materials.iter().flat_map(|material| channels.iter().map(|channel| lookup(material, channel)));
        Ok(Self {
            records: upload(device, &scene.materials.iter().map(Record::from).collect::<Vec<_>>())?,
            lookups: upload(device, &lookups.collect::<Vec<_>>())?,
            pictures,
            channels,
            sampler: sampler.filter(|&first| textures().all(|(_, texture)| texture.sampler == first)),
            have_unlit: used.iter().any(|material| material.unlit),
            have_holes: used.iter().any(|material| material.alpha != Alpha::Opaque),
            hide_backs: used.iter().any(|material| !material.shows_back()),
        })
    }

    fn place(&self, channel: Channel) -> Option<u32> {
        self.channels.iter().position(|&other| other == channel).map(|place| place as u32)
    }

    pub fn map_normals(&self) -> bool {
        self.place(Channel::Normal).or(self.place(Channel::ClearcoatNormal)).is_some()
    }

    fn lookup(&self, spot: Spot, place: UInt) -> LookupExpr {
        self.lookups[spot.material * self.channels.len() as u32 + place].lift()
    }

    /// White where the material has no texture.
    fn channel(&self, spot: Spot, channel: Channel) -> Float4 {
        self.place(channel).map_or(Float4::ONE, |place| self.texel(spot, place))
    }
}

/// How far the mirror image of `out` falls short of clearing the triangle.
fn shortfall(normal: Float3, flat: Float3, out: Float3) -> Float {
    (0.5 * out.dot(flat)).min(0.02) + out.reflect(normal).dot(flat)
}

/// Whether [`keep_visible`] leaves a normal as it is.
#[callable]
pub(crate) fn is_upright(normal: Float3, flat: Float3, out: Float3) -> Bool {
    (shortfall(normal, flat, out) <= 0.0) & (normal.dot(out) > 0.0)
}

/// Leans a normal just enough that a mirror with it would not reflect `out` into the triangle (Keller and others, 2017).
#[callable]
fn keep_visible(normal: Float3, flat: Float3, out: Float3) -> Float3 {
    let (mirrored, lift) = (-out.reflect(normal), shortfall(normal, flat, out));
    let leant = (out + (mirrored + flat * lift).normalize()).normalize_or_zero();
    let normal = select(lift > 0.0, leant, normal);
    select(normal.dot(out) > 0.0, normal, flat)
}

#[callable]
impl Materials {
    fn texel(&self, spot: Spot, place: UInt) -> Float4 {
        let lookup = self.lookup(spot, place);
        if lookup.slot == NONE {
            return Float4::ONE;
        }
        let at = float2(lookup.rows[0].dot(spot.uv), lookup.rows[1].dot(spot.uv)) + lookup.offset;
        let sampler = self.sampler.map_or(lookup.sampler, Lift::lift);
        self.pictures.capture().image::<Float4>(lookup.slot).sample(sampler, at)
    }

    pub fn shows_back(&self, material: UInt) -> Bool {
        self.records[material].shows_back
    }

    /// The share of rays that stop at a spot.
    pub fn coverage(&self, spot: Spot) -> Float {
        let record = self.records[spot.material];
        if !self.have_holes || record.cutoff == OPAQUE {
            return Float::ONE;
        }
        let textures = self.channel(spot, Channel::BaseColour).w * self.channel(spot, Channel::Opacity).x;
        let alpha = record.alpha * spot.colour.w * textures;
        select(record.cutoff == BLEND, alpha.saturate(), (alpha >= record.cutoff) as f32)
    }

    /// The radiance that a side gives off, with its holes averaged in.
    pub fn emission(&self, spot: Spot, is_front: Bool) -> Float3 {
        let record = self.records[spot.material];
        let share = (is_front | record.double_sided) as f32 * self.coverage(spot);
        record.emission * self.channel(spot, Channel::Emission).xyz() * share
    }

    /// The normal on the front, as a channel's map turns it.
    fn mapped(&self, spot: Spot, normal: Float3, channel: Channel, texel: Float4, scale: Float) -> Float3 {
        let Some(place) = self.place(channel) else { return normal };
        let rows = self.lookup(spot, place.lift()).rows;
        let first = float2(rows[0].dot(spot.uv_edges[0]), rows[1].dot(spot.uv_edges[0]));
        let second = float2(rows[0].dot(spot.uv_edges[1]), rows[1].dot(spot.uv_edges[1]));
        let sign = first.perp_dot(second).signum();
        let right = (spot.edges[0] * second.y - spot.edges[1] * first.y) * sign;
        let down = (spot.edges[1] * first.x - spot.edges[0] * second.x) * sign;
        let derived = right.extend(-normal.cross(right).dot(down));
        let tangent = select(spot.tangent.xyz().length_squared() > 0.0, spot.tangent, derived);

        let x = (tangent.xyz() - normal * normal.dot(tangent.xyz())).normalize_or_zero();
        let (y, local) = (normal.cross(x) * tangent.w.signum(), texel.xyz() * 2.0 - 1.0);
        (x * (local.x * scale) + y * (local.y * scale) + normal * local.z.max(1e-3)).normalize()
    }

    /// `out` points back along the ray. `bends` says whether any normal may differ from its triangle's.
    pub fn appearance(&self, spot: Spot, out: Float3, is_front: Bool, bends: bool) -> Appearance {
        // The loop keeps one copy of the filter's code.
        let mut texels = local::<Vec4>(self.channels.len().max(1));
        if !self.channels.is_empty() {
            for place in 0..self.channels.len() as u32 {
                texels[place] = self.texel(spot, place);
            }
        }
        let texel = |channel| match self.place(channel) {
            Some(place) => texels[place],
            None => Float4::ONE,
        };

        let record = self.records[spot.material];
        let mut coefficients = record.coefficients;
        coefficients.base *= texel(Channel::BaseColour).xyz() * spot.colour.xyz();
        coefficients.metallic *= texel(Channel::Metallic).z.min(1.0);
        let roughness = coefficients.roughness * texel(Channel::Roughness).y;
        coefficients.roughness = (1.0 - (1.0 - roughness) * texel(Channel::Glossiness).w).saturate();
        coefficients.specular *= texel(Channel::Specular).w.min(1.0);
        coefficients.specular_colour *= texel(Channel::SpecularColour).xyz();
        coefficients.transmission *= texel(Channel::Transmission).x.min(1.0);
        coefficients.sheen *= texel(Channel::Sheen).xyz().min(1.0);
        coefficients.sheen_roughness *= texel(Channel::SheenRoughness).w.min(1.0);
        coefficients.coat *= texel(Channel::Clearcoat).x.min(1.0);
        coefficients.coat_roughness *= texel(Channel::ClearcoatRoughness).y.min(1.0);

        let side = select(is_front, Float::ONE, -1.0);
        let flat = spot.flat * side;
        let mut sight = Sight { out, flat, normal: flat, coat_normal: flat, is_front };
        let mut upright = flat;
        if bends {
            // Some files have normals on the other side than their winding says.
            let lean = spot.normal.dot(spot.flat);
            let smooth = select(lean.abs() > 1e-12, spot.normal.normalize() * lean.signum(), spot.flat);
            let shaded = |channel, scale| self.mapped(spot, smooth, channel, texel(channel), scale) * side;
            upright = shaded(Channel::Normal, record.normal_scale);
            sight.normal = keep_visible(upright, flat, out);
            sight.coat_normal = keep_visible(shaded(Channel::ClearcoatNormal, record.coat_normal_scale), flat, out);
        }

        let is_unlit = if self.have_unlit { record.unlit } else { Bool::ZERO };
        let emission = select(is_unlit, coefficients.base, record.emission * texel(Channel::Emission).xyz());
        let emission = select(is_front | record.double_sided, emission, Float3::ZERO);
        Appearance { coefficients, sight, upright, emission, is_unlit, absorption: record.absorption }
    }
}
