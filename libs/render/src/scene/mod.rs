//! A scene as plain data on the host.

mod camera;
mod light;
mod material;
mod mesh;
mod picture;
mod showcase;

use serde::{Deserialize, Serialize};
use umbel_lang::prelude::*;
use umbel_runtime::Result;

pub use self::{
    camera::{Camera, Projection},
    light::{Environment, Light, LightKind},
    material::{Alpha, Channel, Material, Texture},
    mesh::Mesh,
    picture::{Picture, Pixels},
};
pub(crate) use self::{
    mesh::{bounds, check_indices, normal_matrix},
    picture::srgb_to_linear,
};
use crate::{
    require,
    stored::{Format, one},
    within,
};

const FORMAT: Format = Format { magic: b"UMBELSCN", version: 1, name: "scene" };

/// A size that a scene may not pass.
#[derive(Clone, Copy)]
pub(crate) struct Limit(pub u64, pub &'static str);

impl Limit {
    pub const TRIANGLES: Self = Self(1 << 26, "triangles");
    pub const VERTICES: Self = Self(1 << 26, "vertices");
    pub const OBJECTS: Self = Self(1 << 22, "objects");
    pub const LIGHTS: Self = Self(1 << 20, "lights");
    pub const SIDE: Self = Self(1 << 14, "pixels on a side");
    pub const TEXELS: Self = Self(1 << 30, "pixels of textures");

    pub fn check(self, count: impl TryInto<u64>) -> Result<()> {
        let (Self(most, what), count) = (self, count.try_into().unwrap_or(u64::MAX));
        require!(count <= most, "there are {count} {what}, and the limit is {most}");
        Ok(())
    }
}

/// A mesh in one place, with one material.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Object {
    /// Its index in [`Scene::meshes`].
    pub mesh: usize,
    /// Its index in [`Scene::materials`].
    pub material: usize,
    /// From the mesh's space to the world. A mirrored mesh keeps its front outside.
    #[serde(with = "one")]
    pub transform: Mat4,
}

impl Object {
    /// An object with these fields.
    pub fn new(mesh: usize, material: usize, transform: Mat4) -> Self {
        Self { mesh, material, transform }
    }
}

/// What to render. Y is up, and colours are linear with the primaries of sRGB.
///
/// ```
/// # use {umbel_lang::prelude::*, umbel_render::*};
/// let mut scene = Scene::default();
/// let triangle = Mesh::new(vec![Vec3::ZERO, Vec3::X, Vec3::Y], vec![UVec3::new(0, 1, 2)]);
/// scene.add(triangle, Material::matte(Vec3::new(0.8, 0.1, 0.1)), Mat4::IDENTITY);
/// scene.environment = Environment::sky();
/// assert_eq!(Scene::from_bytes(&scene.to_bytes()).unwrap(), scene);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Scene {
    /// Only those that an object names are seen.
    pub meshes: Vec<Mesh>,
    /// Only those that an object names are compiled.
    pub materials: Vec<Material>,
    /// The pixels of the materials' textures.
    pub pictures: Vec<Picture>,
    /// What is seen.
    pub objects: Vec<Object>,
    /// The lights that have no size. Materials and the environment can give light too.
    pub lights: Vec<Light>,
    /// The light of every ray that leaves the scene.
    pub environment: Environment,
    /// The first is the default.
    pub cameras: Vec<Camera>,
}

impl Scene {
    /// Adds a mesh and a material, and gives the object that joins them.
    pub fn add(&mut self, mesh: Mesh, material: Material, transform: Mat4) -> Object {
        let object = Object::new(self.meshes.len(), self.materials.len(), transform);
        self.meshes.push(mesh);
        self.materials.push(material);
        self.objects.push(object);
        object
    }

    /// The whole scene in a versioned form, as for another process.
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT.write(self)
    }

    /// The scene that [`to_bytes`](Self::to_bytes) was called on.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        FORMAT.read(bytes)
    }

    /// The least and the greatest corner of a box round all the objects, if there are any.
    pub fn bounds(&self) -> Option<[Vec3; 2]> {
        mesh::bounds(self.corners())
    }

    /// The corners of a box round each object.
    fn corners(&self) -> impl Iterator<Item = Vec3> {
        let boxes: Vec<_> = self.meshes.iter().map(|mesh| mesh::bounds(mesh.vertices.iter().copied())).collect();
        let placed = move |object: &Object| Some(((*boxes.get(object.mesh)?)?, object.transform));
        self.objects.iter().filter_map(placed).flat_map(|([low, high], transform)| {
            let corner = move |k: u32| Vec3::select(BVec3::new(k & 1 > 0, k & 2 > 0, k & 4 > 0), high, low);
            (0..8).map(move |k| transform.transform_point3(corner(k)))
        })
    }

    /// Finds the first index that is out of range, number that is not finite or size past a limit.
    pub(crate) fn check(&self) -> Result<()> {
        Limit::TRIANGLES.check(self.meshes.iter().map(|mesh| mesh.triangles.len()).sum::<usize>())?;
        Limit::VERTICES.check(self.meshes.iter().map(|mesh| mesh.vertices.len()).sum::<usize>())?;
        Limit::OBJECTS.check(self.objects.len())?;
        Limit::LIGHTS.check(self.lights.len())?;
        check_each("mesh", &self.meshes, Mesh::check)?;
        check_each("picture", &self.pictures, Picture::check)?;
        Limit::TEXELS.check(self.pictures.iter().map(|picture| picture.len() as u64).sum::<u64>())?;
        check_each("material", &self.materials, |material| material.check(self.pictures.len()))?;
        check_each("light", &self.lights, Light::check)?;
        check_each("camera", &self.cameras, Camera::check)?;
        check_each("object", &self.objects, |&Object { mesh, material, transform }| {
            let (meshes, materials) = (self.meshes.len(), self.materials.len());
            require!(mesh < meshes, "its mesh is {mesh}, but there are {meshes}");
            require!(material < materials, "its material is {material}, but there are {materials}");
            require!(transform.is_finite(), "its transform is not finite");
            Ok(())
        })?;
        // Areas are squared on the way to normals.
        const FARTHEST: f32 = 1e9;
        let is_near = |corner: Vec3| corner.abs().cmple(Vec3::splat(FARTHEST)).all();
        require!(self.corners().all(is_near), "a mesh reaches further than {FARTHEST:e} from the origin, the limit");
        self.environment.check().map_err(within("the environment"))
    }
}

fn check_each<T>(name: &str, items: &[T], check: impl Fn(&T) -> Result<()>) -> Result<()> {
    items.iter().enumerate().try_for_each(|(index, item)| check(item).map_err(within(format_args!("{name} {index}"))))
}

/// How bright a colour looks.
pub(crate) fn luminance(colour: Vec3) -> f32 {
    colour.dot(Vec3::new(0.2126, 0.7152, 0.0722))
}

fn check_colour(name: &str, colour: Vec3) -> Result<()> {
    require!(
        colour.is_finite() && colour.min_element() >= 0.0,
        "its {name} must be finite and 0 or more, not {colour}"
    );
    Ok(())
}
