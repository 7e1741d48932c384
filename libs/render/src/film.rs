//! The sums of the samples so far, which are also the checkpoint.

use std::{fmt, ops::Range, path::Path};

use serde::{Deserialize, Serialize};
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use crate::{
    Settings, invalid, load, output, require,
    stored::{Format, many},
    within,
};

const FORMAT: Format = Format { magic: b"UMBELFLM", version: 1, name: "checkpoint" };

/// The albedo, the depth, the normal, and the count of hits.
const LAYER_SUMS: usize = 8;

/// What a film knows of each pixel. All but the first are of the surface that the camera sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layer {
    /// The mean linear radiance.
    Radiance,
    /// The mean base colour, with 0 for the background.
    Albedo,
    /// The mean shading normal in the world's space, with 0 for the background.
    Normal,
    /// In every channel, the mean distance along the camera's axis of the samples that hit; infinite if none did.
    Depth,
}

/// Some samples of every pixel of one scene. It remembers which, so none is ever counted twice.
#[derive(Clone, PartialEq)]
pub struct Film {
    scene: [u8; 32],
    settings: Settings,
    /// In order, and none touches the next.
    ranges: Vec<Range<u32>>,
    radiance: Vec<f64>,
    layers: Vec<f64>,
}

/// How a film is stored. It is no `Deserialize` itself, since that would go round the checks.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Film", deny_unknown_fields)]
struct Fields {
    #[serde(with = "serde_bytes")]
    scene: [u8; 32],
    settings: Settings,
    ranges: Vec<Range<u32>>,
    #[serde(with = "many")]
    radiance: Vec<f64>,
    #[serde(with = "many")]
    layers: Vec<f64>,
}

#[derive(Serialize)]
struct Written<'a>(#[serde(with = "Fields")] &'a Film);

#[derive(Deserialize)]
struct Read(#[serde(with = "Fields")] Film);

fn lengths(settings: &Settings) -> [usize; 2] {
    [3, if settings.layers { LAYER_SUMS } else { 0 }].map(|sums| sums * settings.pixels())
}

impl Film {
    pub(crate) fn new(scene: [u8; 32], settings: Settings) -> Self {
        let [radiance, layers] = lengths(&settings).map(|len| vec![0.0; len]);
        Self { scene, settings, ranges: Vec::new(), radiance, layers }
    }

    /// What it was rendered with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The number of samples of each pixel.
    pub fn samples(&self) -> u32 {
        self.ranges.iter().map(|range| range.end - range.start).sum()
    }

    /// Which samples those are, in order.
    pub fn ranges(&self) -> &[Range<u32>] {
        &self.ranges
    }

    /// The first of the wanted samples that it lacks, with those that follow.
    pub(crate) fn first_gap(&self, wanted: &Range<u32>) -> Option<Range<u32>> {
        let start = self.ranges.iter().find(|held| held.contains(&wanted.start)).map_or(wanted.start, |held| held.end);
        let end = self.ranges.iter().map(|held| held.start).find(|&next| next > start).unwrap_or(u32::MAX);
        Some(start..end.min(wanted.end)).filter(|gap| !gap.is_empty())
    }

    pub(crate) fn check_matches(&self, scene: [u8; 32], other: &Settings) -> Result<()> {
        let own = &self.settings;
        let differs = |what: &str, own: &dyn fmt::Display, other: &dyn fmt::Display| {
            Err(invalid(format!("it was rendered with {what} {own}, not {other}")))
        };
        let size = |Settings { size: [width, height], .. }: &Settings| format!("{width} x {height}");
        require!(self.scene == scene, "it was rendered from another scene or environment");
        if own.size != other.size {
            return differs("the size", &size(own), &size(other));
        } else if own.seed != other.seed {
            return differs("the seed", &own.seed, &other.seed);
        } else if own.max_depth != other.max_depth {
            return differs("a depth of", &own.max_depth, &other.max_depth);
        }
        require!(own.layers == other.layers, "it was rendered {} layers", if own.layers { "with" } else { "without" });
        require!(own.camera == other.camera, "it was rendered with another camera");
        Ok(())
    }

    /// Adds the sums of samples that it lacks.
    pub(crate) fn expose<T: Copy + Into<f64>>(&mut self, samples: Range<u32>, radiance: &[T], layers: &[T]) {
        for (sums, values) in [(&mut self.radiance, radiance), (&mut self.layers, layers)] {
            sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += value.into());
        }
        self.ranges.extend(Some(samples).filter(|samples| !samples.is_empty()));
        self.ranges.sort_by_key(|range| range.start);
        self.ranges.dedup_by(|next, earlier| {
            let touches = earlier.end == next.start;
            earlier.end = if touches { next.end } else { earlier.end };
            touches
        });
    }

    /// Adds the samples of another film of the same scene and settings. If the two share a sample, nothing changes.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        other.check_matches(self.scene, &self.settings)?;
        for Range { start, end } in other.ranges.iter().cloned() {
            require!(
                self.first_gap(&(start..end)) == Some(start..end),
                "some of its samples {start}..{end} are there already"
            );
        }
        self.expose(0..0, &other.radiance, &other.layers);
        other.ranges.iter().for_each(|range| self.expose::<f64>(range.clone(), &[], &[]));
        Ok(())
    }

    /// The pixels of a layer, in rows from the top. It is an error to ask for one that the settings did not.
    pub fn pixels(&self, layer: Layer) -> Result<Vec<Vec3>> {
        require!(layer == Layer::Radiance || self.settings.layers, "the film was rendered without layers");
        let count = f64::from(self.samples().max(1));
        let (mean, layers) =
            (|sums: &[f64]| (DVec3::from_slice(sums) / count).as_vec3(), self.layers.chunks(LAYER_SUMS));
        let depth = |sums: &[f64]| Vec3::splat(if sums[7] > 0.0 { (sums[3] / sums[7]) as f32 } else { f32::INFINITY });
        Ok(match layer {
            Layer::Radiance => self.radiance.chunks(3).map(mean).map(|pixel| pixel.min(Vec3::MAX)).collect(),
            Layer::Albedo => layers.map(mean).collect(),
            Layer::Normal => layers.map(|sums| mean(&sums[4..])).collect(),
            Layer::Depth => layers.map(depth).collect(),
        })
    }

    /// The whole film in a versioned form. It is what a checkpoint file holds.
    pub fn to_bytes(&self) -> Vec<u8> {
        FORMAT.write(&Written(self))
    }

    /// The film that [`to_bytes`](Self::to_bytes) was called on.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let Read(film) = FORMAT.read(bytes)?;
        film.settings.check()?;
        let ends = film.ranges.iter().flat_map(|range| [range.start, range.end]);
        let is_whole = lengths(&film.settings) == [film.radiance.len(), film.layers.len()];
        require!(is_whole && ends.is_sorted_by(|a, b| a < b), "the checkpoint contradicts itself");
        Ok(film)
    }

    /// Writes a checkpoint. The file is replaced whole or not at all.
    pub fn save_checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        output::replace(path.as_ref(), &self.to_bytes())
    }

    /// Reads a checkpoint.
    pub fn load_checkpoint(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&load::read(path.as_ref())?).map_err(within(path.as_ref().display()))
    }
}

impl fmt::Debug for Film {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Film").field("settings", &self.settings).field("ranges", &self.ranges).finish_non_exhaustive()
    }
}
