//! Compiles a scene's kernels, and runs them for ranges of samples.

use std::{
    fmt,
    ops::Range,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Buffer, Device, Result, Shader};

use crate::{
    Camera, Film, Scene,
    job::Job,
    path::{Rules, Tracer, View},
    require,
    scene::Limit,
    sharing::BLOCK,
    stored::fingerprint,
    trial::{self, Tally},
    within,
    world::World,
};

const PIXELS: Limit = Limit(1 << 25, "pixels in the picture");
const DEEPEST: u32 = 1 << 16;

/// A device adds up this many samples in order, in `f32`, and the film adds those sums in `f64`. So how the work is cut
/// into dispatches changes no bit.
const RUN: u32 = 64;
/// The most pixels in a dispatch, and how long it should take. A GPU that is busy for seconds is reset.
const BAND: u32 = 1 << 20;
const PACE: Duration = Duration::from_millis(150);

/// What decides a picture, beside the scene and the samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The width and the height in pixels.
    pub size: [u32; 2],
    /// The most segments in a path. 1 shows only what gives light, and 2 adds direct lighting.
    pub max_depth: u32,
    /// Other seeds give independent noise.
    pub seed: u64,
    /// By default the scene's first, or else its [framing](Scene::framing).
    pub camera: Option<Camera>,
    /// Whether films get the albedo, normal and depth [layers](crate::Layer).
    pub layers: bool,
}

impl Settings {
    /// A depth of 12, the seed 0, the scene's own camera and no layers.
    pub fn new(size: [u32; 2]) -> Self {
        Self { size, max_depth: 12, seed: 0, camera: None, layers: false }
    }

    /// Finds what a [`Renderer`] would refuse in them.
    pub fn check(&self) -> Result<()> {
        let Self { size: [width, height], max_depth, .. } = *self;
        require!(width > 0 && height > 0, "a picture of {width} x {height} has no pixels");
        Limit::SIDE.check(width.max(height))?;
        PIXELS.check(self.pixels())?;
        require!((1..=DEEPEST).contains(&max_depth), "the depth must be from 1 to {DEEPEST}, not {max_depth}");
        self.camera.iter().try_for_each(Camera::check).map_err(within("the camera"))
    }

    pub(crate) fn pixels(&self) -> usize {
        self.size[0] as usize * self.size[1] as usize
    }
}

type Adding<const N: usize> = (Uniform<Job>, Write<Slice<[f32; N]>>);

/// A kernel that adds samples to `N` sums for each pixel.
struct Pass<const N: usize> {
    shader: Shader<Adding<N>>,
    sums: Buffer<[f32; N]>,
}

impl Pass<3> {
    fn radiance(device: &Device, tracer: &Tracer, mut tallies: Buffer<Tally>) -> Result<Self> {
        Self::new(device.compile(kernel_fn!(fast_math, block_size = BLOCK, |job: Job, sums: &mut [[f32; 3]]| {
            let index = job.place().0;
            let tally = job.tally(tracer, if job.is_trial { Float3::ZERO } else { Float3::from(sums[index]) });
            if job.is_trial {
                tallies[index] = tally;
            } else {
                sums[index] = tally.radiance.to_array();
            }
        }))?)
    }
}

impl Pass<8> {
    fn layers(device: &Device, tracer: &Tracer) -> Result<Self> {
        Self::new(device.compile(kernel_fn!(fast_math, |job: Job, sums: &mut [[f32; 8]]| {
            let (index, pixel) = job.place();
            for sample in 0..job.samples {
                let values = tracer.layers(job.view, pixel, job.points(pixel, sample)).map(Float4::to_array);
                for channel in 0..8usize {
                    sums[index][channel] += values[channel / 4][channel % 4];
                }
            }
        }))?)
    }
}

impl<const N: usize> Pass<N> {
    fn new(shader: Shader<Adding<N>>) -> Result<Self> {
        let pass = Self { sums: shader.device().buffer(1)?, shader };
        // What the first dispatch compiles or copies belongs to setting up.
        pass.shader.dispatch([1, 1], umbel_lang::bytes::zeroed::<Job>(), &pass.sums)?;
        pass.shader.device().wait().map(|()| pass)
    }

    fn clear(&mut self, pixels: usize) -> Result<()> {
        if self.sums.len() == pixels {
            return self.sums.fill([0.0; N]);
        }
        self.sums = self.sums.device().buffer(pixels)?;
        Ok(())
    }

    fn run(&self, job: Job, [width, height]: [u32; 2]) -> Result<()> {
        let most = BAND / width / BLOCK[1] * BLOCK[1];
        for first_row in (0..height).step_by(most as usize) {
            let rows = most.min(height - first_row);
            let sums = self.sums.slice((first_row * width) as usize..((first_row + rows) * width) as usize)?;
            self.shader.dispatch([width, rows], Job { first_row, ..job }, &sums)?;
            self.sums.device().wait()?;
        }
        Ok(())
    }
}

/// A scene on a device, with a kernel that holds only what that scene uses.
pub struct Renderer {
    device: Device,
    tracer: Tracer,
    scene: [u8; 32],
    /// For settings that have none.
    camera: Camera,
    settings: Settings,
    radiance: Pass<3>,
    layers: Option<Pass<8>>,
    tallies: Buffer<Tally>,
    /// Whether pixels share their paths, once a trial of these settings has decided that.
    pub(crate) shares: Option<bool>,
    /// The samples of every pixel that a dispatch has time for.
    batch: u32,
    compile_time: Duration,
}

impl fmt::Debug for Renderer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renderer").field("settings", &self.settings).finish_non_exhaustive()
    }
}

impl Renderer {
    /// Checks the scene, copies it to the device, builds its acceleration structure and compiles its kernel.
    pub fn new(device: &Device, scene: &Scene, settings: &Settings) -> Result<Self> {
        settings.check()?;
        scene.check()?;
        let world = World::new(device, scene)?;
        device.wait()?;
        let start = Instant::now();
        let tracer = Tracer { world, shading: World::shading(device, scene)? };
        let tallies = trial::tallies(device)?;
        let radiance = Pass::radiance(device, &tracer, tallies.clone())?;
        let mut renderer = Self {
            compile_time: start.elapsed(),
            device: device.clone(),
            tracer,
            scene: fingerprint(scene),
            camera: scene.cameras.first().cloned().unwrap_or_else(|| scene.framing(settings.size)),
            settings: settings.clone(),
            radiance,
            layers: None,
            tallies,
            shares: None,
            batch: 1,
        };
        renderer.set_settings(settings).map(|()| renderer)
    }

    /// Changes the settings. That compiles nothing, but for the first time that they ask for layers. A scene with no
    /// camera stays framed for the first size.
    pub fn set_settings(&mut self, settings: &Settings) -> Result<()> {
        settings.check()?;
        if settings.layers && self.layers.is_none() {
            let start = Instant::now();
            self.layers = Some(Pass::layers(&self.device, &self.tracer)?);
            self.compile_time += start.elapsed();
        }
        let camera = settings.camera.clone().unwrap_or_else(|| self.camera.clone());
        (self.settings, self.batch) = (Settings { camera: Some(camera), ..settings.clone() }, 1);
        self.shares = None;
        Ok(())
    }

    /// The settings, with the camera filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The time that went into tracing and compiling kernels, or loading them from the cache.
    pub fn compile_time(&self) -> Duration {
        self.compile_time
    }

    /// A film with no samples, for this scene and these settings.
    pub fn film(&self) -> Film {
        Film::new(self.scene, self.settings.clone())
    }

    /// A film with these samples of every pixel. Ranges whose ends are multiples of a large power of 2 are spread best.
    pub fn render(&mut self, samples: Range<u32>) -> Result<Film> {
        let mut film = self.film();
        self.add(&mut film, samples, |_| true).map(|()| film)
    }

    fn sharing_pays(&self, job: Job) -> Result<bool> {
        trial::sharing_pays(self.settings.pixels(), &self.tallies, |size, seed, samples| {
            self.radiance.shader.dispatch(size, Job { seed, samples, is_trial: true, ..job }, &self.radiance.sums)
        })
    }

    /// Adds those of these samples that a film lacks.
    ///
    /// Several times a second, `go_on` is told how many samples the film has by then. If it gives `false`, the rest are
    /// left out.
    pub fn add(&mut self, film: &mut Film, samples: Range<u32>, mut go_on: impl FnMut(u32) -> bool) -> Result<()> {
        film.check_matches(self.scene, &self.settings)?;
        let Settings { size, max_depth, seed, .. } = self.settings;
        let view = View::new(self.settings.camera.as_ref().unwrap_or(&self.camera), size);
        let hash = fingerprint(&seed);
        let seed = UVec2::from([0, 1].map(|word| u32::from_le_bytes(hash.as_chunks().0[word])));
        let rules = Rules { max_depth, shares: true };
        let mut job =
            Job { view, size: size.into(), seed, rules, is_trial: false, first_row: 0, first_sample: 0, samples: 0 };
        job.rules.shares = self.shares.map_or_else(|| self.sharing_pays(job), Ok)?;
        self.shares = Some(job.rules.shares);
        let mut layers = self.layers.as_mut().filter(|_| self.settings.layers);

        while let Some(Range { start, end }) = film.first_gap(&samples) {
            let end = end.min((start - start % RUN).saturating_add(RUN));
            self.radiance.clear(self.settings.pixels())?;
            layers.iter_mut().try_for_each(|layers| layers.clear(self.settings.pixels()))?;
            let (mut next, mut goes_on) = (start, true);
            while goes_on && next < end {
                let (samples, began) = (self.batch.min(end - next), Instant::now());
                let job = Job { first_sample: next, samples, ..job };
                self.radiance.run(job, size)?;
                layers.iter().try_for_each(|layers| layers.run(job, size))?;
                self.batch = ((PACE.div_duration_f32(began.elapsed()) * samples as f32) as u32).clamp(1, RUN);
                next += samples;
                goes_on = go_on(film.samples() + (next - start));
            }
            let extra = layers.as_ref().map_or(Ok(Vec::new()), |layers| layers.sums.to_vec())?;
            film.expose(start..next, self.radiance.sums.to_vec()?.as_flattened(), extra.as_flattened());
            if !goes_on {
                break;
            }
        }
        Ok(())
    }
}
