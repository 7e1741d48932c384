//! What the simulations share: a window to watch them in, or with `--output` a folder of frames.

#![allow(dead_code, reason = "no one example uses all of it")]

use std::{fs, path::PathBuf};

use clap::{Args, CommandFactory, FromArgMatches, Parser};
use indicatif::{ProgressBar, ProgressStyle};
use umbel::{
    geometry::Mesh,
    prelude::*,
    window::{Camera, Canvas, Drawing, Input, KeyCode, Window},
};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The simulated seconds from one frame to the next.
pub const FRAME_TIME: f32 = 1.0 / 60.0;

/// Runs on the best device, or on the one that UMBEL_DEVICE names. In the window, drag to orbit or pan and scroll to zoom;
/// space pauses, and escape quits.
#[derive(Parser)]
struct Options {
    /// Stop after this many frames, of which 60 are a simulated second.
    #[arg(long)]
    frames: Option<u64>,
    /// Open no window, and write each frame to this folder: a PNG, and a PLY if there are particles or a surface.
    #[arg(long, value_name = "DIR", requires = "frames")]
    output: Option<PathBuf>,
    /// Show or write only one frame in this many.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    every: u64,
    /// The picture's width and height in pixels.
    #[arg(long, num_args = 2, value_names = ["WIDTH", "HEIGHT"], default_values_t = [960, 600],
          value_parser = clap::value_parser!(u32).range(1..=4096))]
    size: Vec<u32>,
    /// Scales the particles or cells along each axis, in percent.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(40..=400))]
    detail: u32,
}

pub struct Show {
    pub device: Device,
    /// What the user has done since the last frame. With no window, nothing.
    pub input: Input,
    options: Options,
    window: Option<Window>,
    canvas: Option<Canvas>,
    progress: ProgressBar,
    frame: u64,
    paused: bool,
}

/// Runs an example, and prints any error as its message.
pub fn run(title: &str, example: impl FnOnce(Show) -> Result) -> std::process::ExitCode {
    run_with(title, |show, ()| example(show))
}

/// The same for an example that has options of its own.
pub fn run_with<Own: Args>(title: &str, example: impl FnOnce(Show, Own) -> Result) -> std::process::ExitCode {
    let given = Own::augment_args(Options::command()).get_matches();
    let start = || example(Show::new(title, Options::from_arg_matches(&given)?)?, Own::from_arg_matches(&given)?);
    match start() {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            std::process::ExitCode::FAILURE
        }
    }
}

impl Show {
    fn new(title: &str, options: Options) -> Result<Self> {
        let device = Device::best()?;
        let (mut window, mut progress) = (None, ProgressBar::hidden());
        if let Some(folder) = &options.output {
            fs::create_dir_all(folder).map_err(|error| format!("cannot make {}: {error}", folder.display()))?;
            let style = ProgressStyle::with_template("{wide_bar} frame {pos} of {len}, {eta} left")?;
            progress = ProgressBar::new(options.frames.unwrap_or(0)).with_style(style);
        } else {
            let title = format!("{title} on {}", device.info().id);
            let opened = Window::new(&device, &title, [options.size[0], options.size[1]]);
            window =
                Some(opened.map_err(|error| format!("{error}\nTo write pictures, pass --frames N --output DIR."))?);
        }
        Ok(Self { device, input: Input::default(), options, window, canvas: None, progress, frame: 0, paused: false })
    }

    /// A count along one axis, at the chosen detail.
    pub fn detail(&self, usual: u32) -> u32 {
        usual * self.options.detail / 100
    }

    /// The simulated time.
    pub fn time(&self) -> f32 {
        self.frame as f32 * FRAME_TIME
    }

    /// Calls `step` for each frame up to the next that is shown, and says whether there is one.
    pub fn advance(&mut self, mut step: impl FnMut(&Self) -> umbel::Result<()>) -> Result<bool> {
        let left = self.options.frames.map_or(u64::MAX, |frames| frames - self.frame);
        if let Some(window) = &mut self.window {
            let Some(input) = window.update()?.filter(|input| !input.was_pressed(KeyCode::Escape)) else {
                return Ok(false);
            };
            self.paused ^= input.was_pressed(KeyCode::Space);
            self.input = input;
        }
        for _ in 0..if self.paused { 0 } else { left.min(self.options.every) } {
            step(self)?;
            self.frame += 1;
            self.progress.inc(1);
        }
        if left == 0 {
            self.progress.finish();
        }
        Ok(left > 0)
    }

    pub fn size(&self) -> [u32; 2] {
        if self.window.is_some() { self.input.size() } else { [self.options.size[0], self.options.size[1]] }
    }

    /// Shows a scene on a floor, through a camera that follows the mouse.
    pub fn draw(&mut self, camera: &mut Camera, scene: impl FnOnce(&mut Drawing<'_>) -> umbel::Result<()>) -> Result {
        camera.control(&self.input);
        let size = self.size();
        let canvas = match &mut self.canvas {
            Some(canvas) => canvas,
            none => none.insert(Canvas::new(&self.device)?),
        };
        canvas.style.floor = Some(0.0);
        if self.window.is_none() {
            canvas.style.antialiasing = 2;
        }
        let mut drawing = canvas.begin(camera, size)?;
        scene(&mut drawing)?;
        let picture = drawing.finish()?;
        self.present(&picture)
    }

    fn path(&self, extension: &str) -> Option<PathBuf> {
        Some(self.options.output.as_ref()?.join(format!("{:05}.{extension}", self.frame)))
    }

    pub fn present(&mut self, picture: &Image<Float4>) -> Result {
        if let Some(path) = self.path("png") {
            picture.save(path)?;
        }
        if let Some(window) = &mut self.window {
            window.present(picture)?;
        }
        // This reports any fault in the frame.
        Ok(self.device.wait()?)
    }

    /// With `--output`, writes the frame's particles.
    pub fn save_particles(&self, positions: &Buffer<Vec3>) -> Result {
        self.path("ply").map_or(Ok(()), |_| self.save_mesh(&Mesh::new(positions.to_vec()?, Vec::new())))
    }

    /// With `--output`, writes the frame's mesh.
    pub fn save_mesh(&self, mesh: &Mesh) -> Result {
        Ok(self.path("ply").map_or(Ok(()), |path| mesh.save(path))?)
    }
}
