//! Materials, with their extensions and textures.

use rustc_hash::FxHashMap;
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::{
    data::{Data, fetch, file_of},
    json::Json,
};
use crate::{
    Alpha, Channel, Material, Picture, Texture,
    load::{
        Source,
        pictures::{Encoded, decode_all},
    },
    within,
};

/// What an index of refraction of 0 stands for: every ray is reflected.
const INFINITE_IOR: f32 = 1e6;

/// Reads materials, and gathers the images that they use.
pub(super) struct Materials<'d, 'a> {
    data: &'d Data<'a>,
    source: &'d mut Source,
    files: Vec<Encoded>,
    /// For each image that is used, its place in `files`.
    places: FxHashMap<Origin<'a>, usize>,
}

/// An image's URI and its buffer view. Some writers repeat an image for each material that uses it.
type Origin<'a> = (&'a str, u64);

fn origin<'a>(image: &Json<'a>) -> Result<Origin<'a>> {
    Ok((image.get("uri").text_or("")?, image.get("bufferView").count_or(u64::MAX)?))
}

fn colour(json: Json<'_>, default: f32) -> Result<Vec3> {
    json.numbers_or([default; 3]).map(Vec3::from)
}

/// The textures that a material has, with those that show most first.
fn textures<'a>(json: &Json<'a>) -> impl Iterator<Item = (Channel, Json<'a>)> + use<'a> {
    let extension = |name: &str| json.extension(&format!("KHR_materials_{name}"));
    let [specular, transmission, coat, sheen, glossy] =
        ["specular", "transmission", "clearcoat", "sheen", "pbrSpecularGlossiness"].map(extension);
    let pbr = json.get("pbrMetallicRoughness");
    let (base, pair, both) = match glossy.exists() {
        true => {
            let both = [Channel::SpecularColour, Channel::Glossiness];
            (glossy.get("diffuseTexture"), glossy.get("specularGlossinessTexture"), both)
        }
        false => {
            let both = [Channel::Metallic, Channel::Roughness];
            (pbr.get("baseColorTexture"), pbr.get("metallicRoughnessTexture"), both)
        }
    };
    let all = [
        (Channel::BaseColour, base),
        (Channel::Normal, json.get("normalTexture")),
        (Channel::Emission, json.get("emissiveTexture")),
        (both[0], pair.clone()),
        (both[1], pair),
        (Channel::Specular, specular.get("specularTexture")),
        (Channel::SpecularColour, specular.get("specularColorTexture")),
        (Channel::Transmission, transmission.get("transmissionTexture")),
        (Channel::Clearcoat, coat.get("clearcoatTexture")),
        (Channel::ClearcoatRoughness, coat.get("clearcoatRoughnessTexture")),
        (Channel::ClearcoatNormal, coat.get("clearcoatNormalTexture")),
        (Channel::Sheen, sheen.get("sheenColorTexture")),
        (Channel::SheenRoughness, sheen.get("sheenRoughnessTexture")),
    ];
    all.into_iter().filter(|(_, info)| info.exists())
}

fn coordinate_set(info: &Json<'_>) -> Result<u64> {
    info.extension("KHR_texture_transform").get("texCoord").count_or(info.get("texCoord").count_or(0)?)
}

/// Which of a primitive's sets of texture coordinates become a mesh's two, under this material.
pub(super) fn coordinate_sets(json: &Json<'_>) -> Result<[u64; 2]> {
    let used = textures(json).map(|(_, info)| coordinate_set(&info)).collect::<Result<Vec<_>>>()?;
    let mut sets = used.into_iter().chain([0, 1]);
    let first = sets.next().unwrap_or(0);
    let second = sets.find(|&set| set != first).unwrap_or(1);
    Ok([first.min(second), first.max(second)])
}

impl<'d, 'a> Materials<'d, 'a> {
    pub fn new(data: &'d Data<'a>, source: &'d mut Source) -> Self {
        Self { data, source, files: Vec::new(), places: FxHashMap::default() }
    }

    /// Where `json` is absent, this gives glTF's default material. `sets` are its [`coordinate_sets`].
    pub fn read(&mut self, json: &Json<'a>, sets: [u64; 2]) -> Result<Material> {
        let extension = |name: &str| json.extension(&format!("KHR_materials_{name}"));
        let [specular, transmission, volume, coat, sheen, glossy] =
            ["specular", "transmission", "volume", "clearcoat", "sheen", "pbrSpecularGlossiness"].map(extension);
        let (pbr, mode) = (json.get("pbrMetallicRoughness"), json.get("alphaMode"));
        let strength = extension("emissive_strength").get("emissiveStrength").number_or(1.0)?;
        let ior = extension("ior").get("ior").number_or(1.5)?;
        let left = colour(volume.get("attenuationColor"), 1.0)?.clamp(Vec3::splat(1e-20), Vec3::ONE);
        let distance = Some(volume.get("attenuationDistance").number_or(0.0)?).filter(|&distance| distance > 0.0);
        let mut material = Material {
            base_colour: pbr.get("baseColorFactor").numbers_or([1.0; 4])?.into(),
            metallic: pbr.get("metallicFactor").number_or(1.0)?,
            roughness: pbr.get("roughnessFactor").number_or(1.0)?,
            emission: colour(json.get("emissiveFactor"), 0.0)? * strength,
            alpha: match mode.text_or("OPAQUE")? {
                "OPAQUE" => Alpha::Opaque,
                "MASK" => Alpha::Mask(json.get("alphaCutoff").number_or(0.5)?),
                "BLEND" => Alpha::Blend,
                other => return Err(mode.error(format!("is `{other}`, not OPAQUE, MASK or BLEND"))),
            },
            double_sided: json.get("doubleSided").flag_or(false)?,
            unlit: extension("unlit").exists(),
            ior: if ior == 0.0 { INFINITE_IOR } else { ior },
            specular: specular.get("specularFactor").number_or(1.0)?,
            specular_colour: colour(specular.get("specularColorFactor"), 1.0)?,
            transmission: transmission.get("transmissionFactor").number_or(0.0)?,
            solid: volume.get("thicknessFactor").number_or(0.0)? > 0.0,
            absorption: distance.map_or(Vec3::ZERO, |distance| left.map(|share| share.ln().abs() / distance)),
            clearcoat: coat.get("clearcoatFactor").number_or(0.0)?,
            clearcoat_roughness: coat.get("clearcoatRoughnessFactor").number_or(0.0)?,
            sheen: colour(sheen.get("sheenColorFactor"), 0.0)?,
            sheen_roughness: sheen.get("sheenRoughnessFactor").number_or(0.0)?,
            normal_scale: json.get("normalTexture").get("scale").number_or(1.0)?,
            clearcoat_normal_scale: coat.get("clearcoatNormalTexture").get("scale").number_or(1.0)?,
            textures: Default::default(),
        };
        if glossy.exists() {
            material.base_colour = glossy.get("diffuseFactor").numbers_or([1.0; 4])?.into();
            material.specular_colour = colour(glossy.get("specularFactor"), 1.0)?;
            material.roughness = 1.0 - glossy.get("glossinessFactor").number_or(1.0)?;
            (material.metallic, material.ior) = (0.0, INFINITE_IOR);
        }
        for (channel, info) in textures(json) {
            material.textures.extend(self.texture(&info, sets)?.map(|texture| (channel, texture)));
        }
        material.check(self.files.len()).map_err(within(json))?;
        Ok(material)
    }

    fn texture(&mut self, info: &Json<'a>, sets: [u64; 2]) -> Result<Option<Texture>> {
        let root = &self.data.root;
        let (_, texture) = info.get("index").follow(&root.get("textures"))?;
        let Some((_, json)) = texture.get("source").follow_if_present(&root.get("images"))? else {
            self.source.warn(format!("{texture} has no PNG or JPEG image, and is left out"));
            return Ok(None);
        };
        let image = origin(&json)?;
        if !self.places.contains_key(&image) {
            let (uri, name) = (json.get("uri"), json.get("uri").text_or("data:")?);
            let bytes = if uri.exists() { fetch(&uri, self.source)? } else { self.data.view(&json)?.0.to_vec() };
            let name = if name.starts_with("data:") { json.to_string() } else { format!("{json} ({name})") };
            self.places.insert(image, self.files.len());
            self.files.push(Encoded { name, bytes });
        }

        let mut result = Texture::new(self.places[&image]);
        if let Some((_, sampler)) = texture.get("sampler").follow_if_present(&root.get("samplers"))? {
            let address = |axis: &str| match sampler.get(axis).count_or(10497)? {
                33071 => Ok(Address::Clamp),
                33648 => Ok(Address::Mirror),
                10497 => Ok(Address::Repeat),
                other => Err(sampler.get(axis).error(format!("is {other}, which is no wrapping mode of glTF's"))),
            };
            let filter = if sampler.get("magFilter").count_or(0)? == 9728 { Filter::Nearest } else { Filter::Linear };
            result.sampler = Sampler::per_axis(filter, [address("wrapS")?, address("wrapT")?]);
        }
        let transform = info.extension("KHR_texture_transform");
        // The angle turns the coordinates anticlockwise on a picture whose y points down.
        result.transform = Mat3::from_scale_angle_translation(
            transform.get("scale").numbers_or([1.0; 2])?.into(),
            -transform.get("rotation").number_or(0.0)?,
            transform.get("offset").numbers_or([0.0; 2])?.into(),
        );
        let (set, first) = (coordinate_set(info)?, sets[0]);
        if !sets.contains(&set) {
            let why = "a material can use only two sets";
            self.source.warn(format!("{info} takes TEXCOORD_{first} in place of TEXCOORD_{set}, as {why}"));
        }
        result.second_set = set == sets[1];
        Ok(Some(result))
    }

    pub fn pictures(self) -> Result<Vec<Picture>> {
        for image in self.data.root.get("images").items()? {
            let uri = image.get("uri").text_or("data:")?;
            let is_used = self.places.contains_key(&origin(&image)?);
            if !is_used && !uri.starts_with("data:") && !file_of(uri, self.source).exists() {
                self.source.warn(format!("{image} ({uri}) is missing, but the picture does not need it"));
            }
        }
        decode_all(&self.files)
    }
}
