//! The tree of nodes, and the cameras, lights, skins and copies that hang from it.

use std::f32::consts::FRAC_PI_4;

use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::{data::Data, json::Json, mesh::Vertices};
use crate::{Camera, Light, LightKind, Projection, load::Source, require};

pub(super) struct Node<'a> {
    pub json: Json<'a>,
    pub to_world: Mat4,
    /// Whether it is in the scene that is rendered.
    pub is_present: bool,
    pub is_visible: bool,
}

fn compose(translation: [f32; 3], rotation: [f32; 4], scale: [f32; 3]) -> Mat4 {
    let rotation =
        Quat::from_vec4(Vec4::from(rotation).normalize_or(if rotation == [0.0; 4] { Vec4::W } else { Vec4::NAN }));
    Mat4::from_scale_rotation_translation(scale.into(), rotation, translation.into())
}

fn local_transform(node: &Json<'_>) -> Result<Mat4> {
    let matrix = Mat4::from_cols_array(&node.get("matrix").numbers_or(Mat4::IDENTITY.to_cols_array())?);
    if matrix != Mat4::IDENTITY {
        return Ok(matrix);
    }
    let (translation, scale) = (node.get("translation").numbers_or([0.0; 3])?, node.get("scale").numbers_or([1.0; 3])?);
    Ok(compose(translation, node.get("rotation").numbers_or([0.0, 0.0, 0.0, 1.0])?, scale))
}

/// Places every node of the file, since the joints of a skin need not be in the scene.
pub(super) fn place<'a>(root: &Json<'a>) -> Result<Vec<Node<'a>>> {
    let (list, scenes) = (root.get("nodes"), root.get("scenes"));
    let indices = |references: Json<'a>| -> Result<Vec<usize>> {
        references.items()?.iter().map(|reference| Ok(reference.follow(&list)?.0)).collect()
    };
    let children = list.items()?.iter().map(|node| indices(node.get("children"))).collect::<Result<Vec<_>>>()?;
    let parents = parents(&children)?;

    let scene = root.get("scene").follow_if_present(&scenes)?.map_or(scenes.at(0), |(_, scene)| scene);
    let node = |json| Node { json, to_world: Mat4::IDENTITY, is_present: !scene.exists(), is_visible: true };
    let mut nodes: Vec<_> = list.items()?.into_iter().map(node).collect();
    indices(scene.get("nodes"))?.into_iter().for_each(|index| nodes[index].is_present = true);

    let mut pending: Vec<_> = (0..nodes.len()).filter(|&index| parents[index].is_none()).collect();
    while let Some(index) = pending.pop() {
        let inherited = |parent: usize| (nodes[parent].to_world, nodes[parent].is_present, nodes[parent].is_visible);
        let (above, is_present, is_visible) = parents[index].map_or((Mat4::IDENTITY, false, true), inherited);
        let node = &mut nodes[index];
        node.to_world = above * local_transform(&node.json)?;
        node.is_present |= is_present;
        node.is_visible = is_visible && node.json.extension("KHR_node_visibility").get("visible").flag_or(true)?;
        require!(node.to_world.is_finite(), "the transform of {} is not finite", node.json);
        pending.extend(children[index].iter());
    }
    Ok(nodes)
}

/// Each node's parent, if the nodes form trees.
fn parents(children: &[Vec<usize>]) -> Result<Vec<Option<usize>>> {
    // Taking away nodes that have no parent left leaves only cycles, and what hangs from them.
    let mut above = vec![Vec::new(); children.len()];
    (0..children.len()).for_each(|parent| children[parent].iter().for_each(|&child| above[child].push(parent)));
    let mut left: Vec<_> = above.iter().map(Vec::len).collect();
    let mut free: Vec<_> = (0..left.len()).filter(|&node| left[node] == 0).collect();
    while let Some(node) = free.pop() {
        for &child in &children[node] {
            left[child] -= 1;
            free.extend((left[child] == 0).then_some(child));
        }
    }
    if let Some(mut node) = left.iter().position(|&count| count > 0) {
        let mut seen = vec![false; left.len()];
        while !std::mem::replace(&mut seen[node], true) {
            node = above[node].iter().copied().find(|&parent| left[parent] > 0).unwrap_or(node);
        }
        return Err(crate::invalid(format!("the nodes form a cycle: `nodes[{node}]` is its own ancestor")));
    }
    for (node, parents) in above.iter().enumerate() {
        require!(parents.len() < 2, "`nodes[{node}]` is a child of both node {} and node {}", parents[0], parents[1]);
    }
    Ok(above.into_iter().map(|parents| parents.first().copied()).collect())
}

impl<'a> Node<'a> {
    pub fn camera(&self, root: &Json<'a>, source: &mut Source) -> Result<Option<Camera>> {
        let Some((_, json)) = self.json.get("camera").follow_if_present(&root.get("cameras"))? else { return Ok(None) };
        let kind = json.get("type").text_or("")?;
        let lens = json.get(kind);
        let (projection, aspect) = match kind {
            "perspective" => {
                (Projection::Perspective(lens.get("yfov").number()?), lens.get("aspectRatio").number_or(0.0)?)
            }
            "orthographic" => {
                let (x, y) = (lens.get("xmag").number()?.abs(), lens.get("ymag").number()?.abs());
                (Projection::Orthographic(2.0 * y), x / y)
            }
            _ => return Err(json.get("type").error("must be `perspective` or `orthographic`")),
        };
        let camera = Camera {
            name: self.json.get("name").text_or(json.get("name").text_or("")?)?.into(),
            transform: self.to_world,
            projection,
            aspect: Some(aspect).filter(|&aspect| aspect != 0.0),
            near: lens.get("znear").number_or(0.0)?,
            far: lens.get("zfar").number_or(f32::INFINITY)?,
        };
        Ok(self.can_use(&json, camera.check(), source).then_some(camera))
    }

    pub fn light(&self, root: &Json<'a>, source: &mut Source) -> Result<Option<Light>> {
        const NAME: &str = "KHR_lights_punctual";
        let (reference, lights) = (self.json.extension(NAME).get("light"), root.extension(NAME).get("lights"));
        let Some((_, json)) = reference.follow_if_present(&lights)? else { return Ok(None) };
        let kind = match json.get("type").text_or("")? {
            "point" => LightKind::Point,
            "directional" => LightKind::Directional,
            "spot" => LightKind::Spot {
                inner: json.get("spot").get("innerConeAngle").number_or(0.0)?,
                outer: json.get("spot").get("outerConeAngle").number_or(FRAC_PI_4)?,
            },
            _ => return Err(json.get("type").error("must be `point`, `spot` or `directional`")),
        };
        let intensity = Vec3::from(json.get("color").numbers_or([1.0; 3])?) * json.get("intensity").number_or(1.0)?;
        let light = Light::new(kind, intensity, self.to_world.w_axis.truncate(), -self.to_world.z_axis.truncate());
        let range = json.get("range").number_or(0.0)?;
        let light = if range > 0.0 { Light { range, ..light } } else { light };
        Ok(self.can_use(&json, light.check(), source).then_some(light))
    }

    /// A camera or a light that cannot work, as when an animation starts it at a scale of 0, spoils nothing else.
    fn can_use(&self, what: &Json<'a>, check: Result<()>, source: &mut Source) -> bool {
        check.map_err(|why| source.warn(format!("{what} on {} is left out: {why}", self.json))).is_ok()
    }

    fn copy_attributes(&self) -> [Json<'a>; 3] {
        let attributes = self.json.extension("EXT_mesh_gpu_instancing").get("attributes");
        ["TRANSLATION", "ROTATION", "SCALE"].map(|name| attributes.get(name))
    }

    /// How many times it claims to draw its mesh.
    pub fn copy_count(&self, data: &Data<'a>) -> Result<u64> {
        self.copy_attributes().iter().find(|attribute| attribute.exists()).map_or(Ok(1), |first| data.count(first))
    }

    /// The transform of each of those.
    pub fn copies(&self, data: &Data<'a>) -> Result<Vec<Mat4>> {
        let ([translations, rotations, scales], count) = (self.copy_attributes(), self.copy_count(data)?);
        let reader = Vertices { data, count, chosen: None };
        let translations: Vec<[f32; 3]> = reader.read(&translations, &["VEC3"], [0.0; 3])?;
        let rotations: Vec<[f32; 4]> = reader.read(&rotations, &["VEC4"], [0.0; 4])?;
        let scales: Vec<[f32; 3]> = reader.read(&scales, &["VEC3"], [0.0; 3])?;
        let copy = |index: usize| {
            let (translation, rotation) = (translations.get(index).copied(), rotations.get(index).copied());
            let scale = scales.get(index).copied().unwrap_or([1.0; 3]);
            self.to_world * compose(translation.unwrap_or_default(), rotation.unwrap_or_default(), scale)
        };
        Ok((0..count as usize).map(copy).collect())
    }
}

/// For each joint of a skin, the transform from the mesh's space to the world.
pub(super) fn joints<'a>(skin: &Json<'a>, nodes: &[Node<'a>], data: &Data<'a>) -> Result<Vec<Mat4>> {
    let (joints, binds) = (skin.get("joints").items()?, skin.get("inverseBindMatrices"));
    let mut inverses = vec![Mat4::IDENTITY.to_cols_array(); joints.len()];
    if binds.exists() {
        let count = data.count(&binds)?;
        if count < joints.len() as u64 || count > (nodes.len() as u64).max(1 << 16) {
            return Err(binds.error(format!("has {count} matrices for {} joints", joints.len())));
        }
        inverses = data.floats(&binds, &["MAT4"], [0.0; 16], None)?;
    }
    let list = data.root.get("nodes");
    let pose = |(joint, inverse): (&Json<'a>, &[f32; 16])| {
        Ok(nodes[joint.follow(&list)?.0].to_world * Mat4::from_cols_array(inverse))
    };
    joints.iter().zip(&inverses).map(pose).collect()
}
