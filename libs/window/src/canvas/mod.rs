//! Draws device buffers by kernels. `raster` leaves a depth, a colour and a normal at each pixel, and `lighting` turns
//! them into the picture.

mod lighting;
mod raster;
mod shapes;
mod view;

use std::fmt;

use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Buffer, Device, DeviceKind, Error, Format, Image, Result, Shader};

use self::{
    lighting::Scene,
    raster::{Raster, Rasters},
    shapes::{Line, Shape},
    view::{Surface, View},
};
use crate::{Camera, swapchain::check_size};

const SHADOW_SIDE: u32 = 1024;
const WIDEST_LINE: f32 = 256.0;

fn require(condition: bool, message: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message())) }
}

/// How a [`Canvas`] sets the scene. Colours are linear, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Style {
    /// The colour where there is nothing.
    pub background: Vec3,
    /// The y of a floor that takes shadows and fades into the background. At first there is none.
    pub floor: Option<f32>,
    /// That floor's colour.
    pub floor_colour: Vec3,
    /// The direction towards the sun.
    pub sun: Vec3,
    /// Each pixel is the mean of this many squared, from 1 to 4. It starts at 2 on a GPU, and at 1 elsewhere.
    pub antialiasing: u32,
}

/// The linear colour of what is drawn.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Paint<'a> {
    /// One for all of it.
    Plain(Vec3),
    /// One for each vertex.
    PerVertex(&'a Buffer<Vec3>),
}

impl From<Vec3> for Paint<'_> {
    fn from(colour: Vec3) -> Self {
        Self::Plain(colour)
    }
}

impl<'a> From<&'a Buffer<Vec3>> for Paint<'a> {
    fn from(colours: &'a Buffer<Vec3>) -> Self {
        Self::PerVertex(colours)
    }
}

type LayFloor = (Uniform<Scene>, Write<Slice<u32>>, Write<Slice<Surface>>);
type Light =
    (Uniform<Scene>, Uniform<u32>, Read<Slice<u32>>, Read<Slice<u32>>, Read<Slice<Surface>>, Write<Image2d<Float4>>);

/// Draws points, lines and meshes straight from device buffers into an image, with shadows, on any device.
pub struct Canvas {
    /// It applies from the next [`begin`](Self::begin).
    pub style: Style,
    device: Device,
    lay_floor: Shader<LayFloor>,
    light: Shader<Light>,
    rasters: Rasters,
    nearest: Buffer<u32>,
    owners: Buffer<u32>,
    surfaces: Buffer<Surface>,
    shadows: Buffer<u32>,
    picture: Image<Float4>,
    no_vectors: Buffer<Vec3>,
}

impl fmt::Debug for Canvas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canvas").field("style", &self.style).finish_non_exhaustive()
    }
}

impl Canvas {
    /// A canvas that works on the device's default stream.
    pub fn new(device: &Device) -> Result<Self> {
        let style = Style {
            background: Vec3::new(0.62, 0.67, 0.74),
            floor: None,
            floor_colour: Vec3::new(0.72, 0.72, 0.73),
            sun: Vec3::new(-0.5, 0.9, 0.55),
            antialiasing: if device.info().kind > DeviceKind::Cpu { 2 } else { 1 },
        };
        Ok(Self {
            style,
            device: device.clone(),
            lay_floor: device.compile(lighting::lay_floor)?,
            light: device.compile(lighting::light)?,
            rasters: Default::default(),
            nearest: device.buffer(0)?,
            owners: device.buffer(0)?,
            surfaces: device.buffer(0)?,
            shadows: device.buffer(SHADOW_SIDE.pow(2) as usize)?,
            picture: device.image(Format::Rgba8Srgb, [0; 2])?,
            no_vectors: device.buffer(0)?,
        })
    }

    /// Starts a picture of `size` pixels. Shadows fall within about the camera's distance of its target.
    pub fn begin(&mut self, camera: &Camera, size: [u32; 2]) -> Result<Drawing<'_>> {
        let Style { background, floor, floor_colour, sun, antialiasing: side } = self.style;
        check_size(size)?;
        require((1..=4).contains(&side), || format!("antialiasing goes from 1 to 4, not {side}"))?;
        require(sun.try_normalize().is_some(), || format!("the sun's direction cannot be {sun}"))?;
        let sees = camera.distance > 0.0 && camera.field_of_view > 0.0 && camera.field_of_view < std::f32::consts::PI;
        require(sees && camera.eye().is_finite(), || {
            format!("a camera must be finite, away from its target, and see less than half a turn: {camera:?}")
        })?;
        let fine = UVec2::from(size) * side;
        let len = fine.x as usize * fine.y as usize;
        if self.nearest.len() != len {
            let device = &self.device;
            (self.nearest, self.owners, self.surfaces) =
                (device.buffer(len)?, device.buffer(len)?, device.buffer(len)?);
        }
        if self.picture.size() != size {
            self.picture = self.device.image(Format::Rgba8Srgb, size)?;
        }
        // From this far the sun's rays are nearly parallel.
        let far_sun = Camera::new(camera.target + sun.normalize() * 8.0 * camera.distance, camera.target);
        let scene = Scene {
            view: View::new(camera, fine),
            sun: View::new(&Camera { field_of_view: 0.17, ..far_sun }, UVec2::splat(SHADOW_SIDE)),
            target: camera.target,
            scale: camera.distance,
            floor_height: floor.unwrap_or(f32::NAN),
            floor_colour,
            background,
        };
        self.shadows.fill(0)?;
        // A drawing that ended in a fault may have left some.
        self.owners.fill(0)?;
        self.lay_floor.dispatch(fine, scene, &self.nearest, &self.surfaces)?;
        Ok(Drawing { canvas: self, scene })
    }
}

/// A picture that is being drawn. A shape with a vertex that is not finite is left out, and an index past the last vertex
/// is a fault.
#[must_use = "a drawing shows nothing until it is finished"]
pub struct Drawing<'a> {
    canvas: &'a mut Canvas,
    scene: Scene,
}

impl fmt::Debug for Drawing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drawing").finish_non_exhaustive()
    }
}

impl Drawing<'_> {
    /// Draws each position as a shaded sphere.
    pub fn points<'p>(&mut self, positions: &Buffer<Vec3>, radius: f32, paint: impl Into<Paint<'p>>) -> Result<()> {
        require(radius >= 0.0 && radius.is_finite(), || {
            format!("a radius must be finite and 0 or more, not {radius}")
        })?;
        self.draw(|rasters| &mut rasters.spheres, positions, None, None, radius, paint.into())
    }

    /// Draws a line for each pair of vertices in `edges`, `width` pixels wide. Lines are not lit, and cast no shadow.
    pub fn lines<'p>(
        &mut self,
        vertices: &Buffer<Vec3>,
        edges: &Buffer<UVec2>,
        width: f32,
        paint: impl Into<Paint<'p>>,
    ) -> Result<()> {
        require((0.0..=WIDEST_LINE).contains(&width), || {
            format!("a line is 0 to {WIDEST_LINE} pixels wide, not {width}")
        })?;
        let width = width * self.canvas.style.antialiasing as f32;
        self.draw(|rasters| &mut rasters.lines, vertices, Some(edges), None, width, paint.into())
    }

    /// Draws both sides of each triangle. With a normal for each vertex it is shaded smoothly.
    pub fn mesh<'p>(
        &mut self,
        vertices: &Buffer<Vec3>,
        triangles: &Buffer<UVec3>,
        normals: Option<&Buffer<Vec3>>,
        paint: impl Into<Paint<'p>>,
    ) -> Result<()> {
        self.draw(|rasters| &mut rasters.triangles, vertices, Some(triangles), normals, 0.0, paint.into())
    }

    fn draw<S: Shape>(
        &mut self,
        raster: fn(&mut Rasters) -> &mut Option<Raster<S>>,
        vertices: &Buffer<Vec3>,
        indices: Option<&Buffer<S::Indices>>,
        normals: Option<&Buffer<Vec3>>,
        size: f32,
        paint: Paint<'_>,
    ) -> Result<()> {
        let Canvas { device, rasters, nearest, owners, surfaces, shadows, no_vectors, .. } = &mut *self.canvas;
        let (colour, colours) = match paint {
            Paint::Plain(colour) => (colour, None),
            Paint::PerVertex(colours) => (Vec3::ZERO, Some(colours)),
        };
        for (name, len) in
            [("colours", colours), ("normals", normals)].map(|(name, given)| (name, given.map(Buffer::len)))
        {
            let len = len.unwrap_or(vertices.len());
            require(len == vertices.len(), || format!("there are {} vertices, but {len} {name}", vertices.len()))?;
        }
        let Raster { cover, paint, no_indices } = match raster(rasters) {
            Some(raster) => raster,
            none => none.insert(Raster::new(device)?),
        };

        // Few shapes may be large ones, so many threads share each.
        let shapes = indices.map_or(vertices.len(), Buffer::len);
        let busy = if device.info().kind > DeviceKind::Cpu { 1 << 20 } else { 1 << 15 };
        let sharers = 1usize << (busy / shapes.max(1)).clamp(1, 1 << 14).ilog2();
        let (Scene { view, sun, .. }, indices) = (self.scene, indices.unwrap_or(no_indices));
        let cover = |view, claim, nearest| {
            cover.dispatch(shapes * sharers, view, size, sharers as u32, claim, vertices, indices, nearest, owners)
        };
        if S::CORNERS != Line::CORNERS {
            cover(sun, false, &*shadows)?;
        }
        cover(view, false, nearest)?;
        cover(view, true, nearest)?;
        let [colours, normals] = [colours, normals].map(|given| given.unwrap_or(no_vectors));
        paint.dispatch(view.size, view, size, colour, vertices, indices, colours, normals, owners, surfaces)
    }

    /// Lights the picture. The image is the canvas's own, which the next drawing writes over.
    pub fn finish(self) -> Result<Image<Float4>> {
        let Canvas { style, light, nearest, shadows, surfaces, picture, .. } = &*self.canvas;
        light.dispatch(picture.size(), self.scene, style.antialiasing, nearest, shadows, surfaces, picture)?;
        Ok(picture.clone())
    }
}
