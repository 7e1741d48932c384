//! Builds ISPC source for each target that suits this processor, and runs it on every core.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use rayon::prelude::*;

/// Does the items from `begin` up to `end` of a problem with `extent` elements along each axis.
type Entry = unsafe extern "C" fn(begin: i32, end: i32, extent: i32, buffers: *const u64);

/// Calls of one exported function that cover `items` rows or elements.
pub struct Launch {
    pub function: &'static str,
    pub items: usize,
    pub extent: usize,
    pub buffers: Vec<u64>,
}

pub struct Build {
    pub target: &'static str,
    library: Library,
}

fn targets() -> &'static [&'static str] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vl") {
        &["avx512skx-x8", "avx512skx-x16", "avx512skx-x32", "avx2-i32x8", "avx2-i32x16"]
    } else if is_x86_feature_detected!("avx2") {
        &["avx2-i64x4", "avx2-i32x4", "avx2-i32x8", "avx2-i32x16"]
    } else {
        &["sse2-i32x4", "sse2-i32x8"]
    }
    #[cfg(not(target_arch = "x86_64"))]
    &["neon-i32x4", "neon-i32x8"]
}

fn execute(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot start `{program}`"))?;
    ensure!(output.status.success(), "`{program}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

impl Build {
    pub fn for_each_target(compiler: &Path, source: &str) -> Result<Vec<Self>> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("kernel.ispc");
        fs::write(&file, source)?;
        let build = |&target: &&'static str| {
            let [object, library] = ["o", "so"].map(|extension| folder.path().join(target).with_extension(extension));
            let flags = ["-O3", "--pic", "--woff", "--opt=fast-math", "--math-lib=fast", &format!("--target={target}")];
            execute(Command::new(compiler).args(flags).arg(&file).arg("-o").arg(&object))?;
            execute(Command::new("cc").arg("-shared").arg(&object).arg("-o").arg(&library))?;
            // SAFETY: ISPC's code has no initialisers.
            Ok(Self { target, library: unsafe { Library::new(&library) }? })
        };
        targets().par_iter().map(build).collect()
    }

    /// # Safety
    ///
    /// The function is an [`Entry`] for these buffers, nothing else is using them, and no two items write one place.
    pub unsafe fn run(&self, launch: &Launch) -> Result<()> {
        let Launch { function, items, extent, ref buffers } = *launch;
        // SAFETY: the caller's promise.
        let entry = *unsafe { self.library.get::<Entry>(function) }?;
        let share = items.div_ceil(32 * rayon::current_num_threads());
        // Long shares start on a cache line.
        let share = if share > 256 { share.next_multiple_of(64) } else { share };
        (0..items).into_par_iter().step_by(share).with_max_len(1).for_each(|begin| {
            // SAFETY: the caller's promise.
            unsafe { entry(begin as i32, items.min(begin + share) as i32, extent as i32, buffers.as_ptr()) }
        });
        Ok(())
    }
}
