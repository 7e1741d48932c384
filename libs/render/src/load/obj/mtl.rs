//! MTL libraries: Phong's materials as the nearest physical ones, and the keywords for physical ones.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::statement::{self, Statement};
use crate::{
    Alpha, Channel, Material, Picture, Pixels, Scene, Texture,
    load::{
        Source,
        pictures::{Encoded, decode_all},
        read, text,
    },
    within,
};

/// What a library says of one material, by keyword in lower case.
#[derive(Default)]
pub(super) struct Description {
    numbers: FxHashMap<String, Vec3>,
    maps: Vec<Map>,
}

struct Map {
    channel: Channel,
    file: PathBuf,
    texture: Texture,
    strength: f32,
}

pub(super) type Library = FxHashMap<String, Description>;

pub(super) fn parse(bytes: &[u8], source: &Source, library: &mut Library) -> Result<()> {
    let mut name = String::new();
    statement::for_each(&text(bytes), |statement| {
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
            _ => return Ok(()),
        };
        library.entry(name.clone()).or_default().maps.extend(map(channel, statement.rest, source));
        Ok(())
    })
}

/// Reads the options of a texture, and then its file's name, which may have spaces.
fn map(channel: Channel, mut rest: &str, source: &Source) -> Option<Map> {
    const WITH_A_WORD: [&str; 6] = ["-blendu", "-blendv", "-cc", "-clamp", "-imfchan", "-type"];
    const WITH_NUMBERS: [&str; 7] = ["-bm", "-boost", "-mm", "-o", "-s", "-t", "-texres"];
    fn split(text: &str) -> Option<(&str, &str)> {
        text.split_once(char::is_whitespace).map(|(word, rest)| (word, rest.trim_start()))
    }
    let (mut texture, mut strength, mut offset, mut scale) = (Texture::new(0), 1.0, Vec2::ZERO, Vec2::ONE);
    while let Some((option, after)) = split(rest) {
        if WITH_A_WORD.contains(&option) {
            let (word, after) = split(after)?;
            if (option, word) == ("-clamp", "on") {
                texture.sampler = Sampler::new(Filter::Linear, Address::Clamp);
            }
            rest = after;
        } else if WITH_NUMBERS.contains(&option) {
            let mut numbers = Vec::new();
            rest = after;
            while let Some((Ok(number), after)) = split(rest).map(|(word, after)| (word.parse::<f32>(), after)) {
                numbers.push(number);
                rest = after;
            }
            let pair = |default: f32| Vec2::from([0, 1].map(|at| numbers.get(at).copied().unwrap_or(default)));
            match option {
                "-bm" => strength = pair(1.0).x,
                "-o" => offset = pair(0.0),
                "-s" => scale = pair(1.0),
                _ => {}
            }
        } else {
            break;
        }
    }
    // The options count v upwards.
    texture.transform = Mat3::from_scale_angle_translation(scale, 0.0, Vec2::new(offset.x, 1.0 - scale.y - offset.y));
    (!rest.is_empty()).then(|| Map { channel, file: source.find(rest.trim_matches('"')), texture, strength })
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
    for description in descriptions {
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
                    let pixels = Pixels::Bytes(pixels.iter().flat_map(|pixel| [pixel[3]; 4]).collect());
                    scene.pictures.push(Picture { size: *size, pixels });
                    picture = scene.pictures.len() - 1;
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
