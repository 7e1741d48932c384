//! glTF 2.0 and GLB. All sizes are added up from the JSON before any accessor is read.

mod data;
mod json;
mod material;
mod mesh;
mod nodes;

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use umbel_formats::text;
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use self::{data::Data, json::Json, material::Materials, mesh::Part, nodes::Node};
use super::Source;
use crate::{Object, Scene, invalid, require, scene::Limit};

const EXTENSIONS: &[&str] = &[
    "EXT_mesh_gpu_instancing",
    "KHR_lights_punctual",
    "KHR_materials_clearcoat",
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_sheen",
    "KHR_materials_specular",
    "KHR_materials_transmission",
    "KHR_materials_unlit",
    "KHR_materials_volume",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
    // These change nothing in a still picture of the default variant.
    "KHR_animation_pointer",
    "KHR_materials_variants",
    "KHR_xmp_json_ld",
];

pub(super) fn load(file: &[u8], source: &mut Source) -> Result<Scene> {
    let (json, chunk) = data::split(file)?;
    let json = text(json);
    // Some writers pad the chunk with zeros in place of spaces.
    let json = json.trim_end_matches('\0').trim_start();
    require!(!json.is_empty(), "it is empty");
    require!(json.starts_with('{'), "it is not a glTF or GLB file, and its name does not end in .obj");
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    let document = jsonc_parser::parse_to_value(json, &options);
    let document = document.map_err(|error| invalid(format!("its JSON is cut off or damaged: {error}")))?;
    let root = Json::root(document.as_ref().ok_or_else(|| invalid("it is empty"))?);
    check_version(&root, source)?;

    let data = Data::new(root.clone(), chunk, source)?;
    let nodes = nodes::place(&root)?;
    let (mut scene, mut plan) = (Scene::default(), Plan::default());
    for node in nodes.iter().filter(|node| node.is_present) {
        scene.cameras.extend(node.camera(&root, source)?);
        if node.is_visible {
            scene.lights.extend(node.light(&root, source)?);
            plan.add(node, &data, source)?;
        }
    }

    let mut skins = FxHashMap::default();
    for part in &plan.parts {
        let joints = match part.skin.map(|skin| (skin, skins.entry(skin))) {
            Some((skin, Entry::Vacant(entry))) => {
                Some(entry.insert(nodes::joints(&root.get("skins").at(skin), &nodes, &data)?))
            }
            Some((_, Entry::Occupied(entry))) => Some(entry.into_mut()),
            None => None,
        };
        scene.meshes.push(part.read(&data, joints.map(|joints| &joints[..]))?);
    }
    for (node, mesh, material) in plan.uses {
        // The joints alone place a skinned mesh.
        let copies = if plan.parts[mesh].skin.is_some() { vec![Mat4::IDENTITY] } else { node.copies(&data)? };
        scene.objects.extend(copies.into_iter().map(|transform| Object { mesh, material, transform }));
    }
    let mut materials = Materials::new(&data, source);
    scene.materials = plan.materials.iter().map(|(json, sets)| materials.read(json, *sets)).collect::<Result<_>>()?;
    scene.pictures = materials.pictures()?;
    Ok(scene)
}

fn check_version(root: &Json<'_>, source: &mut Source) -> Result<()> {
    let asset = root.get("asset");
    let (version, least) = (asset.get("version").text_or("")?, asset.get("minVersion").text_or("2.0")?);
    require!(!version.is_empty(), "it is not a glTF file: it has no `asset.version`");
    require!(version.split('.').next() == Some("2"), "it is glTF {version}, and only glTF 2.0 is read");
    require!(least == "2.0", "it needs glTF {least}, and only glTF 2.0 is read");
    let unknown = |list: &str| -> Result<Vec<_>> {
        let names = root.get(list).items()?.iter().map(|name| name.text_or("")).collect::<Result<Vec<_>>>()?;
        Ok(names.into_iter().filter(|name| !EXTENSIONS.contains(name)).collect())
    };
    let required = unknown("extensionsRequired")?.join(" and ");
    require!(required.is_empty(), "it requires the unsupported extension {required}; export it again without that");
    for name in unknown("extensionsUsed")? {
        source.warn(format!("the extension {name} is not supported, and is ignored"));
    }
    Ok(())
}

/// What the scene's nodes use, each thing once.
#[derive(Default)]
struct Plan<'n, 'a> {
    parts: Vec<Part<'a>>,
    part_places: FxHashMap<mesh::Key, usize>,
    /// With the sets of texture coordinates that each needs.
    materials: Vec<(Json<'a>, [u64; 2])>,
    material_places: FxHashMap<Option<usize>, usize>,
    /// With a place in `parts` and one in `materials`.
    uses: Vec<(&'n Node<'a>, usize, usize)>,
    vertices: u64,
    triangles: u64,
    objects: u64,
}

impl<'n, 'a> Plan<'n, 'a> {
    fn add(&mut self, node: &'n Node<'a>, data: &Data<'a>, source: &mut Source) -> Result<()> {
        let root = &data.root;
        let Some((_, mesh)) = node.json.get("mesh").follow_if_present(&root.get("meshes"))? else { return Ok(()) };
        let skin = node.json.get("skin").follow_if_present(&root.get("skins"))?.map(|(index, _)| index);
        let weights = if node.json.get("weights").exists() { &node.json } else { &mesh }.get("weights").numbers()?;
        for primitive in mesh.get("primitives").items()? {
            let material = primitive.get("material").follow_if_present(&root.get("materials"))?;
            let skin = skin.filter(|_| primitive.get("attributes").get("JOINTS_0").exists());
            let mut part = Part { primitive, weights: weights.clone(), skin, sets: [0, 1] };
            if part.mode()? < mesh::TRIANGLES {
                source.warn("points and lines have no area, and are left out".into());
                continue;
            }
            if !part.attribute("POSITION").exists() {
                source.warn(format!("{} has no positions, and is left out", part.primitive));
                continue;
            }
            let (index, json) =
                material.map_or((None, root.get("the default material")), |(at, json)| (Some(at), json));
            let material = *self.material_places.entry(index).or_insert(self.materials.len());
            if material == self.materials.len() {
                let sets = material::coordinate_sets(&json)?;
                self.materials.push((json, sets));
            }
            part.sets = self.materials[material].1;

            let place = *self.part_places.entry(part.key()?).or_insert(self.parts.len());
            if place == self.parts.len() {
                let [vertices, triangles] = part.size(data)?;
                (self.vertices, self.triangles) = (self.vertices + vertices, self.triangles + triangles);
                Limit::VERTICES.check(self.vertices)?;
                Limit::TRIANGLES.check(self.triangles)?;
                self.parts.push(part);
            }
            self.objects += node.copy_count(data)?;
            Limit::OBJECTS.check(self.objects)?;
            self.uses.push((node, place, material));
        }
        Ok(())
    }
}
