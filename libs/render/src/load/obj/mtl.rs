//! MTL libraries: Phong's materials as the nearest physical ones, and the keywords for physical ones.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use umbel_formats::{
    obj::{self, Statement},
    text,
};
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use crate::{
    Alpha, Channel, Material, Picture, Pixels, Scene, Texture,
    load::{
        Source,
        pictures::{Encoded, decode_all},
        read,
    },
    within,
};

/// What a library says of one material, by keyword in lower case.
#[derive(Default)]
pub(super) struct Description {
    numbers: FxHashMap<String, Vec3>,
    maps: Vec<Map>,
    /// The keywords of maps that have no channel here.
    left_out: Vec<String>,
}

struct Map {
    channel: Channel,
    file: PathBuf,
    texture: Texture,
    strength: f32,
}

pub(super) type Library = FxHashMap<String, Description>;

pub(super) fn parse(bytes: &[u8], find: &dyn Fn(&str) -> PathBuf, library: &mut Library) -> Result<()> {
    let mut name = String::new();
    obj::for_each(&text(bytes), |statement| {
        let keyword = statement.keyword.to_ascii_lowercase();
        let channel = match &*keyword {
            "newmtl" => {
                name = statement.rest.into();
                library.insert(name.clone(), Description::default());
                return Ok(());
            }
            "kd" | "ks" | "ke" | "tf" | "ns" | "ni" | "d" | "tr" | "illum" | "pr" | "pm" | "ps" | "pc" | "pcr" => {
                let rest = statement.rest.trim_start_matches("-halo").trim_start_matches("xyz");
                if !rest.starts_with("spectral") {
                    let numbers = Statement { rest, ..statement }.numbers(1)?;
                    let value = if numbers.len() < 3 { Vec3::splat(numbers[0]) } else { Vec3::from_slice(&numbers) };
                    library.entry(name.clone()).or_default().numbers.insert(keyword, value.max(Vec3::ZERO));
                }
                return Ok(());
            }
            "map_kd" => Channel::BaseColour,
            "map_ke" => Channel::Emission,
            "map_ks" => Channel::SpecularColour,
            "map_d" => Channel::Opacity,
            "map_pr" => Channel::Roughness,
            "map_pm" => Channel::Metallic,
            "norm" | "bump" | "map_bump" => Channel::Normal,
            "map_ns" | "map_ps" | "map_tr" | "map_refl" | "refl" | "disp" | "decal" => {
                library.entry(name.clone()).or_default().left_out.push(statement.keyword.into());
                return Ok(());
            }
            _ => return Ok(()),
        };
        library.entry(name.clone()).or_default().maps.extend(map(channel, statement.rest, find));
        Ok(())
    })
}

/// Reads a texture's options, and its file's name. That may have spaces, and options on either side.
fn map(channel: Channel, mut rest: &str, find: &dyn Fn(&str) -> PathBuf) -> Option<Map> {
    /// The most words that an option takes. Any after the first are numbers.
    fn arity(option: &str) -> Option<usize> {
        match option {
            "-blendu" | "-blendv" | "-cc" | "-clamp" | "-imfchan" | "-type" | "-bm" | "-boost" | "-texres" => Some(1),
            "-mm" => Some(2),
            "-o" | "-s" | "-t" => Some(3),
            _ => None,
        }
    }
    fn split(text: &str) -> (&str, &str) {
        text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
    }
    let (mut texture, mut strength, mut offset, mut scale) = (Texture::new(0), 1.0, Vec2::ZERO, Vec2::ONE);
    let mut name = String::new();
    while !rest.is_empty() {
        let (option, after) = split(rest);
        let Some(most) = arity(option) else {
            name += &rest[..rest.len() - after.len()];
            rest = after;
            continue;
        };
        let first;
        (first, rest) = split(after);
        let mut numbers = Vec::from_iter(first.parse::<f32>().ok());
        while let (Ok(number), true) = (split(rest).0.parse(), (1..most).contains(&numbers.len())) {
            numbers.push(number);
            rest = split(rest).1;
        }
        let pair = |default: f32| Vec2::from([0, 1].map(|at| numbers.get(at).copied().unwrap_or(default)));
        match option {
            "-clamp" if first == "on" => texture.sampler = Sampler::new(Filter::Linear, Address::Clamp),
            "-bm" => strength = pair(1.0).x,
            "-o" => offset = pair(0.0),
            "-s" => scale = pair(1.0),
            _ => {}
        }
    }
    // The options count v upwards.
    texture.transform = Mat3::from_scale_angle_translation(scale, 0.0, Vec2::new(offset.x, 1.0 - scale.y - offset.y));
    let name = name.trim_end().trim_matches('"');
    (!name.is_empty()).then(|| Map { channel, file: find(name), texture, strength })
}

impl Description {
    fn material(&self) -> Material {
        let colour = |key: &str| self.numbers.get(key).copied();
        let number = |key: &str| colour(key).map(|value| value.x);
        let has = |channel| self.maps.iter().any(|map| map.channel == channel);
        // Writers give a mapped colour as black or not at all, and mean the map alone.
        let mapped = |key: &str, channel, default: f32| match colour(key) {
            None | Some(Vec3::ZERO) if has(channel) => Vec3::ONE,
            value => value.unwrap_or(Vec3::splat(default)),
        };
        let (diffuse, specular) = (mapped("kd", Channel::BaseColour, 0.8), mapped("ks", Channel::SpecularColour, 0.0));
        // `Tr 1` is how some old writers say opaque.
        let opacity = number("d").or(number("tr").filter(|&clear| clear < 1.0).map(|clear| 1.0 - clear)).unwrap_or(1.0);
        let (model, phong) = (number("illum").unwrap_or(2.0) as u32, number("ns").unwrap_or(30.0));
        let is_physical = number("pr").is_some() || has(Channel::Roughness);
        let mut material = Material {
            base_colour: diffuse.extend(opacity),
            metallic: mapped("pm", Channel::Metallic, 0.0).x,
            roughness: mapped("pr", Channel::Roughness, (2.0 / (phong + 2.0)).powf(0.25)).x,
            emission: mapped("ke", Channel::Emission, 0.0),
            alpha: if opacity < 1.0 || has(Channel::Opacity) { Alpha::Blend } else { Alpha::Opaque },
            ior: number("ni").filter(|&ior| ior > 1.0).unwrap_or(1.5),
            specular: if is_physical { 1.0 } else { f32::from(model >= 2) * 2.0 * specular.max_element() },
            clearcoat: number("pc").unwrap_or(0.0),
            clearcoat_roughness: number("pcr").unwrap_or(0.0),
            sheen: colour("ps").unwrap_or_default(),
            sheen_roughness: 0.5,
            ..Material::default()
        };
        if matches!(model, 6 | 7) && opacity == 1.0 {
            material.base_colour = colour("tf").unwrap_or(Vec3::ONE).extend(1.0);
            (material.transmission, material.solid, material.specular) = (1.0, true, 1.0);
        } else if matches!(model, 3 | 5) && number("pm").is_none() && specular.max_element() > diffuse.max_element() {
            (material.base_colour, material.metallic) = (specular.extend(opacity), 1.0);
        }
        material
    }
}

/// Gives the scene these materials, and their pictures.
pub(super) fn add(descriptions: &[&Description], scene: &mut Scene, source: &mut Source) -> Result<()> {
    let (mut files, mut places) = (Vec::new(), FxHashMap::default());
    for Map { file, .. } in descriptions.iter().flat_map(|description| &description.maps) {
        if *places.entry(file).or_insert(files.len()) == files.len() {
            files.push(Encoded { name: file.display().to_string(), bytes: read(file).map_err(within("a texture"))? });
        }
    }
    scene.pictures = decode_all(&files)?;
    let mut opacities = FxHashMap::default();
    for description in descriptions {
        description.left_out.iter().for_each(|keyword| source.warn(format!("`{keyword}` textures are left out")));
        let mut material = description.material();
        let base = description.maps.iter().find(|map| map.channel == Channel::BaseColour).map(|map| &map.file);
        for Map { channel, file, texture, strength } in &description.maps {
            let mut picture = places[file];
            let Picture { size, pixels } = &scene.pictures[picture];
            let pixels = if let Pixels::Bytes(bytes) = pixels { bytes.as_chunks::<4>().0 } else { &[] };
            match channel {
                // A map of opacity is grey, or else has it as alpha.
                Channel::Opacity if pixels.iter().any(|pixel| pixel[3] < u8::MAX) => {
                    if base == Some(file) {
                        continue;
                    }
                    picture = *opacities.entry(file).or_insert(scene.pictures.len());
                    if picture == scene.pictures.len() {
                        let pixels = Pixels::Bytes(pixels.iter().flat_map(|pixel| [pixel[3]; 4]).collect());
                        scene.pictures.push(Picture { size: *size, pixels });
                    }
                }
                Channel::Opacity if base == Some(file) => continue,
                Channel::Normal if pixels.iter().all(|pixel| pixel[0].abs_diff(pixel[2]) < 16) => {
                    source.warn(format!("{} is a map of heights, not of normals, and is left out", file.display()));
                    continue;
                }
                Channel::Normal => material.normal_scale = *strength,
                _ => {}
            }
            material.textures.insert(*channel, Texture { picture, ..*texture });
        }
        scene.materials.push(material);
    }
    Ok(())
}
