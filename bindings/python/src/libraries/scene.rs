//! The renderer's scenes and settings. They are plain data in Python too, and are copied for each call.

use std::{collections::BTreeMap, path::PathBuf};

use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    pybacked::PyBackedBytes,
    types::{PyByteArray, PyDict},
};
use umbel::{
    lang::bytes,
    prelude::{Mat4, Vec3},
    render::{
        Alpha, Camera, Channel, Environment, Light, LightKind, Material, Mesh, Object, Picture, Pixels, Projection,
        Scene, Settings, Texture,
    },
};

use super::plain::{
    Any, Plain, case, expect_class, helper, list_from_python, list_to_python, named, new_case, no_such_case, records,
};
use crate::{errors::OrRaise, waiting::queue};

const MODULE: &str = "umbel.render";

records! { "umbel.render":
    Scene = Scene::default() => { meshes materials pictures objects lights environment cameras }
    Mesh = Mesh::default() => { vertices triangles normals tangents uvs second_uvs colours }
    Material = Material::default() => {
        base_colour metallic roughness emission alpha double_sided unlit ior specular specular_colour transmission solid
        absorption clearcoat clearcoat_roughness sheen sheen_roughness normal_scale clearcoat_normal_scale textures
    }
    Texture = Texture::new(0) => { picture sampler second_set transform }
    Light = Light::new(LightKind::Point, Vec3::ZERO, Vec3::ZERO, Vec3::ZERO) => { kind intensity position direction range }
    Camera = Camera::new(Vec3::Z, Vec3::ZERO, Projection::Perspective(1.0)) => { name transform projection aspect near far }
    Settings = Settings::new([1, 1]) => { size max_depth seed camera layers }
    Object = Object::new(0, 0, Mat4::IDENTITY) => { mesh material transform }
}

/// A case that this file has not caught up with.
fn unknown<T>(case: &impl std::fmt::Debug) -> PyResult<T> {
    no_such_case(&format!("{case:?}"))
}

impl Plain for Alpha {
    fn from_python(object: &Any<'_>) -> PyResult<Self> {
        let (name, values) = case(object, MODULE, "Alpha")?;
        match &*name {
            "Opaque" => Ok(Self::Opaque),
            "Mask" => values.get_item(0)?.extract().map(Self::Mask),
            "Blend" => Ok(Self::Blend),
            _ => no_such_case(&name),
        }
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        match self {
            Self::Opaque => new_case(py, [MODULE, "Alpha", "Opaque"], []),
            Self::Mask(cutoff) => new_case(py, [MODULE, "Alpha", "Mask"], [cutoff.to_python(py)]),
            Self::Blend => new_case(py, [MODULE, "Alpha", "Blend"], []),
            _ => unknown(self),
        }
    }
}

impl Plain for Projection {
    fn from_python(object: &Any<'_>) -> PyResult<Self> {
        let (name, values) = case(object, MODULE, "Projection")?;
        match &*name {
            "Perspective" => values.get_item(0)?.extract().map(Self::Perspective),
            "Orthographic" => values.get_item(0)?.extract().map(Self::Orthographic),
            _ => no_such_case(&name),
        }
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        match self {
            Self::Perspective(angle) => new_case(py, [MODULE, "Projection", "Perspective"], [angle.to_python(py)]),
            Self::Orthographic(height) => new_case(py, [MODULE, "Projection", "Orthographic"], [height.to_python(py)]),
            _ => unknown(self),
        }
    }
}

impl Plain for LightKind {
    fn from_python(object: &Any<'_>) -> PyResult<Self> {
        let (name, values) = case(object, MODULE, "LightKind")?;
        match &*name {
            "Point" => Ok(Self::Point),
            "Spot" => values.extract().map(|(inner, outer)| Self::Spot { inner, outer }),
            "Directional" => Ok(Self::Directional),
            _ => no_such_case(&name),
        }
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        match *self {
            Self::Point => new_case(py, [MODULE, "LightKind", "Point"], []),
            Self::Spot { inner, outer } => {
                new_case(py, [MODULE, "LightKind", "Spot"], [inner, outer].map(|angle| angle.to_python(py)))
            }
            Self::Directional => new_case(py, [MODULE, "LightKind", "Directional"], []),
            _ => unknown(self),
        }
    }
}

impl Plain for Environment {
    fn from_python(object: &Any<'_>) -> PyResult<Self> {
        let (name, values) = case(object, MODULE, "Environment")?;
        match &*name {
            "Constant" => Plain::from_python(&values.get_item(0)?).map(Self::Constant),
            "Map" => Plain::from_python(&values.get_item(0)?).map(Self::Map),
            _ => no_such_case(&name),
        }
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        match self {
            Self::Constant(radiance) => new_case(py, [MODULE, "Environment", "Constant"], [radiance.to_python(py)]),
            Self::Map(picture) => new_case(py, [MODULE, "Environment", "Map"], [picture.to_python(py)]),
            _ => unknown(self),
        }
    }
}

impl Plain for Picture {
    fn from_python(object: &Any<'_>) -> PyResult<Self> {
        expect_class(object, MODULE, "Picture")?;
        let packed = helper(object.py(), "pack_pixels")?.call1((object.getattr("pixels")?,))?;
        let (size, is_bytes, data): (_, bool, PyBackedBytes) = packed.extract()?;
        Ok(Self::new(size, if is_bytes { Pixels::Bytes(data.to_vec()) } else { Pixels::Floats(bytes::to_vec(&data)) }))
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let (is_bytes, data) = match &self.pixels {
            Pixels::Bytes(values) => (true, PyByteArray::new(py, values)),
            Pixels::Floats(values) => (false, PyByteArray::new(py, &bytes::of(values))),
            _ => return unknown(self),
        };
        let pixels = helper(py, "unpack_pixels")?.call1((self.size, is_bytes, data))?;
        py.import(MODULE)?.getattr("Picture")?.call1((pixels,))
    }
}

impl Plain for Vec<Picture> {
    fn from_python(object: &Any<'_>) -> PyResult<Self> {
        list_from_python(object)
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        list_to_python(py, self)
    }
}

const CHANNELS: [Channel; 15] = {
    use Channel::*;
    [
        BaseColour,
        Metallic,
        Roughness,
        Normal,
        Emission,
        Specular,
        SpecularColour,
        Transmission,
        Clearcoat,
        ClearcoatRoughness,
        ClearcoatNormal,
        Sheen,
        SheenRoughness,
        Opacity,
        Glossiness,
    ]
};

impl Plain for BTreeMap<Channel, Texture> {
    fn from_python(object: &Any<'_>) -> PyResult<Self> {
        let entry = |(key, texture): (Any<'_>, Any<'_>)| {
            expect_class(&key, MODULE, "Channel")?;
            let name: String = key.getattr("name")?.extract()?;
            let channel = CHANNELS.into_iter().find(|channel| format!("{channel:?}") == name);
            Ok((channel.map_or_else(|| no_such_case(&name), Ok)?, named(name, &texture)?))
        };
        object
            .cast::<PyDict>()
            .map_err(|_| PyTypeError::new_err("expected a dict"))?
            .copy()?
            .iter()
            .map(entry)
            .collect()
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let (channels, textures) = (py.import(MODULE)?.getattr("Channel")?, PyDict::new(py));
        for (channel, texture) in self {
            textures.set_item(channels.getattr(format!("{channel:?}"))?, texture.to_python(py)?)?;
        }
        Ok(textures.into_any())
    }
}

/// Reads a scene. A matrix that NumPy's users give by rows would lose its translation, so it is refused.
pub fn read(scene: &Any<'_>) -> PyResult<Scene> {
    let scene = Scene::from_python(scene)?;
    let objects = scene.objects.iter().map(|object| object.transform).enumerate().map(|placed| ("object", placed));
    let cameras = scene.cameras.iter().map(|camera| camera.transform).enumerate().map(|placed| ("camera", placed));
    let is_by_rows = |matrix: &Mat4| matrix.w_axis.truncate() == Vec3::ZERO && matrix.row(3).truncate().length() > 1e-4;
    match objects.chain(cameras).find(|(_, (_, transform))| is_by_rows(transform)) {
        Some((kind, (index, _))) => Err(PyValueError::new_err(format!(
            "the transform of {kind} {index} has its translation in the last row. A matrix's axes are [column, row], so \
             pass the transpose (`.T`) of one that is written by rows"
        ))),
        None => Ok(scene),
    }
}

/// The functions of scenes and their parts.
#[pyclass(frozen, module = "umbel._native")]
struct Scenes;

#[pymethods]
impl Scenes {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<(Any<'_>, Vec<String>)> {
        let (scene, warnings) = queue(py, || Scene::load(path))?;
        Ok((scene.to_python(py)?, warnings))
    }

    #[staticmethod]
    fn showcase(py: Python<'_>) -> PyResult<Any<'_>> {
        py.detach(Scene::showcase).to_python(py)
    }

    #[staticmethod]
    fn to_bytes(py: Python<'_>, scene: Any<'_>) -> PyResult<Vec<u8>> {
        let scene = read(&scene)?;
        Ok(py.detach(|| scene.to_bytes()))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: PyBackedBytes) -> PyResult<Any<'_>> {
        queue(py, || Scene::from_bytes(&data))?.to_python(py)
    }

    #[staticmethod]
    fn bounds(scene: Any<'_>) -> PyResult<Any<'_>> {
        read(&scene)?.bounds().to_python(scene.py())
    }

    #[staticmethod]
    fn has_light(scene: Any<'_>) -> PyResult<bool> {
        Ok(read(&scene)?.has_light())
    }

    #[staticmethod]
    fn framing<'py>(scene: Any<'py>, size: Any<'py>) -> PyResult<Any<'py>> {
        read(&scene)?.framing(named("size", &size)?).to_python(scene.py())
    }

    #[staticmethod]
    fn smoothed(mesh: Any<'_>) -> PyResult<Any<'_>> {
        Mesh::from_python(&mesh)?.smoothed().to_python(mesh.py())
    }

    #[staticmethod]
    fn matte(colour: Any<'_>) -> PyResult<Any<'_>> {
        Material::matte(named("colour", &colour)?).to_python(colour.py())
    }

    #[staticmethod]
    fn plastic(colour: Any<'_>, roughness: f32) -> PyResult<Any<'_>> {
        Material::plastic(named("colour", &colour)?, roughness).to_python(colour.py())
    }

    #[staticmethod]
    fn metal(colour: Any<'_>, roughness: f32) -> PyResult<Any<'_>> {
        Material::metal(named("colour", &colour)?, roughness).to_python(colour.py())
    }

    #[staticmethod]
    fn glass(py: Python<'_>, ior: f32, roughness: f32) -> PyResult<Any<'_>> {
        Material::glass(ior, roughness).to_python(py)
    }

    #[staticmethod]
    fn lamp(radiance: Any<'_>) -> PyResult<Any<'_>> {
        Material::lamp(named("radiance", &radiance)?).to_python(radiance.py())
    }

    #[staticmethod]
    fn camera<'py>(eye: Any<'py>, target: Any<'py>, projection: Any<'py>) -> PyResult<Any<'py>> {
        Camera::new(named("eye", &eye)?, named("target", &target)?, named("projection", &projection)?)
            .to_python(eye.py())
    }

    #[staticmethod]
    fn sky(py: Python<'_>) -> PyResult<Any<'_>> {
        Environment::sky().to_python(py)
    }

    #[staticmethod]
    fn load_environment(py: Python<'_>, path: PathBuf) -> PyResult<Any<'_>> {
        queue(py, || Environment::load(path))?.to_python(py)
    }

    #[staticmethod]
    fn check_settings(settings: Any<'_>) -> PyResult<()> {
        Settings::from_python(&settings)?.check().or_raise()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Scenes>()
}
