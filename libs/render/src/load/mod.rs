//! Scenes and environments from files.

mod gltf;
mod obj;
mod pictures;

use std::{
    fs,
    path::{Path, PathBuf},
};

use umbel_runtime::Result;

use crate::{Environment, Scene, within};

impl Scene {
    /// Loads a glTF 2.0, GLB or OBJ file, and gives with it a warning for each thing in it that is left out.
    ///
    /// The files that it names are found beside it. Nothing is fetched from a network.
    pub fn load(path: impl AsRef<Path>) -> Result<(Self, Vec<String>)> {
        let path = path.as_ref();
        let mut source = Source { folder: path.parent().unwrap_or(path).into(), warnings: Vec::new() };
        let is_obj = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("obj"));
        let bytes = read(path)?;
        let scene = if is_obj { obj::load(&bytes, &mut source) } else { gltf::load(&bytes, &mut source) };
        let scene = scene.and_then(|scene| scene.check().map(|()| scene)).map_err(within(path.display()))?;
        if scene.objects.is_empty() {
            source.warn("the scene has no triangles".into());
        }
        Ok((scene, source.warnings))
    }
}

impl Environment {
    /// Loads a [map](Self::Map) from an HDR, EXR, PNG or JPEG file. Values below 0 or not finite become 0.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        pictures::decode(&read(path)?).map(Self::Map).map_err(within(path.display()))
    }
}

/// What the loaders share about the file that they read.
struct Source {
    folder: PathBuf,
    warnings: Vec<String>,
}

impl Source {
    fn warn(&mut self, warning: String) {
        const MOST: usize = 100;
        if self.warnings.len() < MOST && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Finds a file that the scene names, or else gives where it should be.
    fn find(&self, name: &str) -> PathBuf {
        find_in(&self.folder, name).unwrap_or_else(|| self.folder.join(name.replace('\\', "/")))
    }
}

/// Scenes made on Windows have backslashes and names in any case. A path that leads out of the folder, to a place on its
/// author's disk, is cut to the longest end that is there.
fn find_in(folder: &Path, name: &str) -> Option<PathBuf> {
    const LONGEST_END: usize = 4;
    let in_any_case = |parts: &[&str]| {
        parts.iter().try_fold(folder.to_owned(), |folder, part| {
            let exact = folder.join(part);
            if exact.exists() {
                return Some(exact);
            }
            let mut entries = fs::read_dir(folder.join(".")).ok()?.flatten();
            entries.find(|entry| entry.file_name().eq_ignore_ascii_case(part)).map(|entry| entry.path())
        })
    };
    let name = name.replace('\\', "/");
    let parts: Vec<_> = name.split('/').collect();
    let leads_out = name.starts_with('/') || name.get(1..3) == Some(":/") || name.starts_with("../");
    let ends = (parts.len().saturating_sub(LONGEST_END).max(1)..parts.len()).filter(|_| leads_out);
    let exact = Some(folder.join(&name)).filter(|path| path.exists());
    exact.or_else(|| [0].into_iter().chain(ends).find_map(|start| in_any_case(&parts[start..])))
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    umbel_formats::read(path).map_err(within(format_args!("cannot read {}", path.display())))
}
