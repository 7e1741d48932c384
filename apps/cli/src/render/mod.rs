//! `umbel render`.

mod view;

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context as _, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::{consts, flag};
use umbel::{
    Device, DeviceKind,
    prelude::Vec3,
    render::{Camera, Environment, Film, Renderer, Scene, Settings},
};

/// What shells give a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(60);
/// The longer side of a picture whose size is not given.
const USUAL_SIDE: f32 = 800.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// A glTF, GLB or OBJ file. By default, a built-in still life.
    scene: Option<PathBuf>,
    /// The picture to write: a tone-mapped .png, or a linear .exr.
    #[arg(long, short, value_name = "FILE", default_value = "render.png")]
    output: PathBuf,
    /// In pixels. By default it follows from the height and the camera's shape, or the longer side is 800.
    #[arg(long, value_name = "W")]
    width: Option<u32>,
    /// In pixels. By default it follows from the width and the camera's shape, or 4:3.
    #[arg(long, value_name = "H")]
    height: Option<u32>,
    /// Samples of each pixel. Powers of 2 are spread best.
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..))]
    spp: u32,
    /// The most segments in a path: 1 shows only what gives light, and 2 adds direct lighting.
    #[arg(long, value_name = "D", default_value_t = Settings::new([1, 1]).max_depth)]
    max_depth: u32,
    /// One seed gives one picture.
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Such as `cpu` or `vulkan:1`. By default the best, or what UMBEL_DEVICE names.
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// One of the scene's cameras, by its name or its number from 0, or `auto` to frame the scene. By default the first.
    #[arg(long, value_name = "NAME")]
    camera: Option<String>,
    /// The radiance of every ray that leaves the scene. By default black, or a sky if nothing gives light.
    #[arg(long, value_name = "R,G,B", value_parser = colour, allow_hyphen_values = true)]
    background: Option<Vec3>,
    /// Light from all round: an HDR, EXR, PNG or JPEG file by longitude and latitude, or `sky`.
    #[arg(long, value_name = "FILE", conflicts_with = "background")]
    environment: Option<PathBuf>,
    /// Brightens a PNG by this many stops. By default 0, unless that would leave it all but white or black.
    #[arg(long, value_name = "STOPS", value_parser = stops, allow_hyphen_values = true)]
    exposure: Option<f32>,
    /// Also write albedo, normal and depth: as channels of an EXR, or beside a PNG.
    #[arg(long)]
    layers: bool,
    /// Show the picture as it converges. Drag to orbit or pan, scroll to zoom; closing the window saves the picture.
    #[arg(long, conflicts_with_all = ["checkpoint", "resume", "first_sample", "stats"])]
    view: bool,
    /// Write a checkpoint here every minute and at the end. If the file exists, it must also be resumed. By default
    /// only Ctrl-C writes one, beside the output.
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Start from a checkpoint's samples, and render only the rest. Repeat it to merge ranges that were rendered apart.
    #[arg(long, value_name = "FILE")]
    resume: Vec<PathBuf>,
    /// The number of the first of the samples.
    #[arg(long, value_name = "N", default_value_t = 0)]
    first_sample: u32,
    /// Write the seconds spent loading, compiling and rendering as JSON.
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
}

fn colour(text: &str) -> Result<Vec3, &'static str> {
    let channel = |word: &str| word.trim().parse().ok().filter(|value: &f32| (0.0..f32::INFINITY).contains(value));
    match text.split(',').map(channel).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[red, green, blue]) => Ok(Vec3::new(red, green, blue)),
        _ => Err("it must be three numbers of 0 or more, such as 0.8,0.9,1"),
    }
}

fn stops(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|stops: &f32| stops.abs() <= 100.0).ok_or("it must be a number from -100 to 100")
}

impl Arguments {
    fn load(&self) -> anyhow::Result<Scene> {
        let (mut scene, warnings) =
            self.scene.as_ref().map_or_else(|| Ok((Scene::showcase(), Vec::new())), Scene::load)?;
        warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        scene.environment = match (&self.environment, self.background) {
            (Some(name), _) if name == Path::new("sky") => Environment::sky(),
            (Some(path), _) => Environment::load(path)?,
            (_, Some(radiance)) => Environment::Constant(radiance),
            _ if scene.has_light() => return Ok(scene),
            _ => {
                eprintln!("note: the scene has no light, so a sky is added; --background or --environment replaces it");
                Environment::sky()
            }
        };
        Ok(scene)
    }

    /// `None` frames the scene.
    fn camera<'s>(&self, scene: &'s Scene) -> anyhow::Result<Option<&'s Camera>> {
        let Some(name) = &self.camera else { return Ok(scene.cameras.first()) };
        let numbered = name.parse().ok().and_then(|number: usize| scene.cameras.get(number));
        let camera = numbered.or(scene.cameras.iter().find(|camera| camera.name == *name));
        if camera.is_none() && name != "auto" {
            let entry = |(number, camera): (usize, &Camera)| format!("\n  {number} {}", camera.name);
            let choices: String = scene.cameras.iter().enumerate().map(entry).collect();
            bail!("the scene has no camera `{name}`; the choices are:\n  auto{choices}");
        }
        Ok(camera)
    }

    fn settings(&self, scene: &Scene) -> anyhow::Result<Settings> {
        let camera = self.camera(scene)?;
        let aspect = camera.and_then(|camera| camera.aspect).unwrap_or(4.0 / 3.0);
        let whole = |side: f32| (side.round() as u32).max(1);
        let mut settings = Settings::new(match (self.width, self.height) {
            (Some(width), Some(height)) => [width, height],
            (Some(width), None) => [width, whole(width as f32 / aspect)],
            (None, Some(height)) => [whole(height as f32 * aspect), height],
            (None, None) => [aspect, aspect.recip()].map(|ratio| whole(USUAL_SIDE * ratio.min(1.0))),
        });
        (settings.max_depth, settings.seed, settings.layers) = (self.max_depth, self.seed, self.layers);
        settings.camera = Some(camera.cloned().unwrap_or_else(|| scene.framing(settings.size)));
        settings.check()?;
        Ok(settings)
    }

    fn check_paths(&self) -> anyhow::Result<()> {
        Film::check_path(&self.output)?;
        let outputs: Vec<_> =
            [Some(&self.output), self.checkpoint.as_ref(), self.stats.as_ref()].into_iter().flatten().collect();
        let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        for (index, path) in outputs.iter().enumerate() {
            let has_folder = path.parent().is_some_and(|folder| folder.join(".").is_dir());
            ensure!(
                has_folder && !path.is_dir(),
                "cannot save {}: its folder is missing, or it is one",
                path.display()
            );
            let mut others = self.scene.iter().chain(&self.environment).chain(outputs[..index].iter().copied());
            ensure!(others.all(|other| real(other) != real(path)), "{} is given for two things", path.display());
        }
        if let Some(path) = self.checkpoint.as_ref().filter(|path| path.exists()) {
            let (is_resumed, name) = (self.resume.iter().any(|resumed| real(resumed) == real(path)), path.display());
            ensure!(
                is_resumed,
                "{name} exists and would be lost; add `--resume {name}` to go on from it, or remove it"
            );
        }
        Ok(())
    }

    fn save(&self, film: &Film) -> anyhow::Result<()> {
        let exposure = self.exposure.unwrap_or_else(|| film.suggested_exposure());
        let is_png = self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
        if is_png && self.exposure.is_none() && exposure != 0.0 {
            eprintln!("note: the picture is very bright or dark, so it is saved with --exposure {exposure}");
        }
        Ok(film.save(&self.output, exposure)?)
    }
}

/// From now on the first Ctrl-C only sets the flag, and a second ends the program.
fn catch_interrupts() -> anyhow::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    flag::register_conditional_default(consts::SIGINT, interrupted.clone())?;
    for signal in [consts::SIGINT, consts::SIGTERM] {
        flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}

/// Renders the samples that the film lacks, and says whether it came to their end.
fn expose(
    renderer: &mut Renderer,
    film: &mut Film,
    wanted: Range<u32>,
    checkpoint: Option<&Path>,
) -> anyhow::Result<bool> {
    /// Pausing only at multiples of this changes no bit of the picture.
    const RUN: u32 = 64;
    let interrupted = catch_interrupts()?;
    let is_wanted = |held: &Range<u32>| held.end.min(wanted.end).saturating_sub(held.start.max(wanted.start));
    let total = film.samples() + (wanted.end - wanted.start - film.ranges().iter().map(is_wanted).sum::<u32>());
    let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} samples, {eta} left")?;
    let bar = ProgressBar::new(total.into()).with_style(style).with_position(film.samples().into());
    let (mut end, mut saved) = (wanted.start, Instant::now());
    while end < wanted.end && !interrupted.load(Ordering::Relaxed) {
        end = (end - end % RUN).saturating_add(RUN).min(wanted.end);
        renderer.add(film, wanted.start..end, |samples| {
            bar.set_position(samples.into());
            !interrupted.load(Ordering::Relaxed)
        })?;
        if let Some(path) = checkpoint.filter(|_| saved.elapsed() > CHECKPOINT_PERIOD) {
            // The work goes on, since the picture may yet be saved.
            film.save_checkpoint(path).unwrap_or_else(|error| bar.suspend(|| eprintln!("warning: {error}")));
            saved = Instant::now();
        }
    }
    bar.finish_and_clear();
    Ok(film.samples() == total)
}

pub fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    let start = Instant::now();
    let end =
        arguments.first_sample.checked_add(arguments.spp).context("--first-sample plus --spp must be below 2^32")?;
    arguments.check_paths()?;
    let scene = arguments.load()?;
    let settings = arguments.settings(&scene)?;
    let device = arguments.device.as_deref().map_or_else(Device::best, Device::new)?;
    if device.info().kind == DeviceKind::Interpreter {
        eprintln!(
            "note: this device tests every triangle for each ray and may take hours; `umbel devices` lists others"
        );
    }
    if arguments.view {
        arguments.save(&view::show(&device, &scene, settings, arguments)?)?;
        println!("wrote {}", arguments.output.display());
        return Ok(0);
    }
    let mut renderer = Renderer::new(&device, &scene, &settings)?;
    drop(scene);
    let mut film = renderer.film();
    for path in &arguments.resume {
        film.merge(&Film::load_checkpoint(path)?).with_context(|| format!("cannot resume {}", path.display()))?;
    }

    let (compile, ready) = (renderer.compile_time(), start.elapsed());
    let is_done = expose(&mut renderer, &mut film, arguments.first_sample..end, arguments.checkpoint.as_deref())?;
    let seconds = (start.elapsed() - ready).as_secs_f64();

    // If one of the two files cannot be written, the other still holds the work.
    let checkpoint =
        arguments.checkpoint.clone().or((!is_done).then(|| arguments.output.with_added_extension("checkpoint")));
    let kept = checkpoint.iter().try_for_each(|path| film.save_checkpoint(path));
    arguments.save(&film)?;
    kept?;
    let ([width, height], samples, device) = (settings.size, film.samples(), &device.info().id);
    if let Some(path) = &arguments.stats {
        let stats = serde_json::json!({
            "render_s": seconds,
            "compile_s": compile.as_secs_f64(),
            "load_s": (ready - compile).as_secs_f64(),
            "device": device.to_string(),
            "width": width,
            "height": height,
            "spp": samples,
        });
        fs::write(path, format!("{stats:#}\n")).with_context(|| format!("cannot save {}", path.display()))?;
    }
    println!(
        "wrote {}: {width} x {height}, {samples} samples in {seconds:.1} s on {device}",
        arguments.output.display()
    );
    if let Some(path) = checkpoint.filter(|_| !is_done) {
        eprintln!("stopped early; to go on, run the same command with --resume {}", path.display());
        return Ok(INTERRUPTED);
    }
    Ok(0)
}
