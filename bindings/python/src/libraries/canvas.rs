//! The canvas and its camera.

use pyo3::{exceptions::PyValueError, prelude::*};
use self_cell::{MutBorrow, self_cell};
use umbel::{
    Result,
    prelude::Vec3,
    window::{self, Camera, Drawing, Paint, Style},
};

use super::{
    plain::{Any, Plain, named, records},
    window::Input,
    worker::typed,
};
use crate::{device::Device, errors::OrRaise, image::Image, resource::Buffer, waiting::queue};

records! { "umbel.window":
    Camera = Camera::new(Vec3::Z, Vec3::ZERO) => { target distance yaw pitch field_of_view }
}

/// The functions of cameras.
#[pyclass(frozen, module = "umbel._native")]
struct Cameras;

#[pymethods]
impl Cameras {
    #[staticmethod]
    fn looking<'py>(eye: Any<'py>, target: Any<'py>) -> PyResult<Any<'py>> {
        Camera::new(named("eye", &eye)?, named("target", &target)?).to_python(eye.py())
    }

    #[staticmethod]
    fn eye(camera: Any<'_>) -> PyResult<Any<'_>> {
        Camera::from_python(&camera)?.eye().to_python(camera.py())
    }

    #[staticmethod]
    fn axes(camera: Any<'_>) -> PyResult<Any<'_>> {
        Camera::from_python(&camera)?.axes().to_python(camera.py())
    }

    #[staticmethod]
    fn controlled<'py>(camera: Any<'py>, input: &Input) -> PyResult<Any<'py>> {
        let mut moved = Camera::from_python(&camera)?;
        moved.control(&input.0);
        moved.to_python(camera.py())
    }
}

type Unfinished<'a> = Option<Drawing<'a>>;

self_cell! {
    /// A canvas, with the drawing that borrows it.
    struct Easel {
        owner: MutBorrow<window::Canvas>,
        #[not_covariant]
        dependent: Unfinished,
    }
}

#[pyclass(module = "umbel._native")]
struct Canvas {
    /// It is empty only during `begin`.
    easel: Option<Easel>,
    first_style: Style,
}

impl Canvas {
    fn with<R: Send>(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut Unfinished<'_>) -> Option<R> + Send,
    ) -> PyResult<R> {
        let done = py.detach(|| self.easel.as_mut()?.with_dependent_mut(|_, drawing| work(drawing)));
        done.ok_or_else(|| PyValueError::new_err("the drawing is finished; `begin` starts another"))
    }

    /// `paint` is a buffer or one colour.
    fn draw(
        &mut self,
        paint: &Any<'_>,
        draw: impl FnOnce(&mut Drawing<'_>, Paint<'_>) -> Result<()> + Send,
    ) -> PyResult<()> {
        let colours = paint.extract().ok().map(|colours: Py<Buffer>| typed(&colours)).transpose().or_raise()?;
        let (py, paint) = (
            paint.py(),
            match &colours {
                Some(colours) => Paint::PerVertex(colours),
                None => Paint::Plain(named("paint", paint)?),
            },
        );
        self.with(py, |drawing| Some(draw(drawing.as_mut()?, paint)))?.or_raise()
    }
}

#[pymethods]
impl Canvas {
    #[new]
    fn new(py: Python<'_>, device: &Device) -> PyResult<Self> {
        let canvas = queue(py, || window::Canvas::new(&device.0))?;
        Ok(Self { first_style: canvas.style, easel: Some(Easel::new(MutBorrow::new(canvas), |_| None)) })
    }

    /// The fields of the style that it starts with.
    fn style<'py>(&self, py: Python<'py>) -> PyResult<[Any<'py>; 5]> {
        let Style { background, floor, floor_colour, sun, antialiasing, .. } = self.first_style;
        let [background, floor_colour, sun] = [background, floor_colour, sun].map(|vector| vector.to_python(py));
        Ok([background?, floor.to_python(py)?, floor_colour?, sun?, antialiasing.to_python(py)?])
    }

    fn begin(&mut self, py: Python<'_>, style: Any<'_>, camera: Any<'_>, size: Any<'_>) -> PyResult<()> {
        let (camera, size, mut chosen) = (named("camera", &camera)?, named("size", &size)?, self.first_style);
        macro_rules! read {
            ($($field:ident)*) => {
                $(chosen.$field = named(concat!("Style.", stringify!($field)), &style.getattr(stringify!($field))?)?;)*
            };
        }
        read!(background floor floor_colour sun antialiasing);
        queue(py, || {
            let mut canvas = self.easel.take().expect("it was put back").into_owner().into_inner();
            canvas.style = chosen;
            let mut outcome = Ok(());
            self.easel = Some(Easel::new(MutBorrow::new(canvas), |canvas| {
                canvas.borrow_mut().begin(&camera, size).map_err(|error| outcome = Err(error)).ok()
            }));
            outcome
        })
    }

    fn points(&mut self, positions: Py<Buffer>, radius: f32, paint: Any<'_>) -> PyResult<()> {
        self.draw(&paint, |drawing, paint| drawing.points(&typed(&positions)?, radius, paint))
    }

    fn lines(&mut self, vertices: Py<Buffer>, edges: Py<Buffer>, width: f32, paint: Any<'_>) -> PyResult<()> {
        self.draw(&paint, |drawing, paint| drawing.lines(&typed(&vertices)?, &typed(&edges)?, width, paint))
    }

    fn mesh(
        &mut self,
        vertices: Py<Buffer>,
        triangles: Py<Buffer>,
        normals: Option<Py<Buffer>>,
        paint: Any<'_>,
    ) -> PyResult<()> {
        self.draw(&paint, |drawing, paint| {
            let normals = normals.as_ref().map(typed).transpose()?;
            drawing.mesh(&typed(&vertices)?, &typed(&triangles)?, normals.as_ref(), paint)
        })
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<Image> {
        let image = self.with(py, |drawing| drawing.take().map(Drawing::finish))?.or_raise()?;
        Ok(Image(image.as_raw().clone()))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Cameras>()?;
    module.add_class::<Canvas>()
}
