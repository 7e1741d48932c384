//! Three kernels, traced and by hand, and a count of their PTX.

use umbel::{cuda::Export, prelude::*};

pub const BY_HAND: &str = include_str!("by_hand.cu");
/// What `fast_math` gives the traced kernels.
pub const OPTIONS: &[&str] = &["--use_fast_math"];

#[kernel(fast_math)]
pub fn saxpy(a: Float, x: &[f32], y: &[f32], out: &mut [f32]) {
    let i = dispatch_id().x;
    out[i] = a * x[i] + y[i];
}

#[kernel(fast_math)]
pub fn nbody(position: &[Vec3], mass: &[f32], accel: &mut [Vec3]) {
    let i = dispatch_id().x;
    let here = position[i];
    let mut sum = float3(0.0, 0.0, 0.0);
    for j in 0..position.len() {
        let d = position[j] - here;
        let inverse = (d.dot(d) + 0.001).rsqrt();
        sum += d * (mass[j] * inverse * inverse * inverse);
    }
    accel[i] = sum;
}

#[kernel(fast_math)]
pub fn stencil(u: &Array2<f32>, next: &mut Array2<f32>) {
    let at = dispatch_id().xy();
    let before = at.max(uint2(1, 1)) - 1;
    let after = (at + 1).min(dispatch_size().xy() - 1);
    let around = u[[at.x, before.y]] + u[[at.x, after.y]] + u[[before.x, at.y]] + u[[after.x, at.y]];
    next[at] = u[at] + 0.2 * (around - 4.0 * u[at]);
}

/// The PTX of one kernel both ways. Instructions are counted for one element or one round of the hot loop.
pub struct Count {
    pub name: &'static str,
    /// In the entry that a dispatch within its buffers runs.
    pub traced: f64,
    pub by_hand: f64,
    /// In either traced entry.
    pub has_local_memory: bool,
}

pub fn count(capability: u32) -> umbel::Result<Vec<Count>> {
    let by_hand = umbel_cuda::native_ptx(BY_HAND, OPTIONS, capability)?;
    let kernels = [("saxpy", Export::of(saxpy)?), ("nbody", Export::of(nbody)?), ("stencil", Export::of(stencil)?)];
    let count = |(name, export): (&'static str, Export)| {
        let ptx = export.ptx(capability)?;
        let (traced, by_hand) = (hot_path(&ptx, &format!("umbel_{name}_proved")), hot_path(&by_hand, name));
        Ok(Count { name, traced, by_hand, has_local_memory: ptx.contains(".local") })
    };
    kernels.into_iter().map(count).collect()
}

/// The instructions of an entry with no loop, or else those of its most unrolled loop for each round. A round of the
/// only loop here has one `rsqrt`.
fn hot_path(ptx: &str, entry: &str) -> f64 {
    let body = ptx.split(&format!(".entry {entry}(")).nth(1).expect("the PTX has the entry");
    let lines: Vec<_> = body.lines().take_while(|&line| line != "}").map(str::trim).collect();
    let instructions =
        |lines: &[&str]| lines.iter().filter(|line| line.ends_with(';') && !line.starts_with('.')).count();
    let loops = lines.iter().enumerate().filter_map(|(end, line)| {
        let label = line.split_once("bra")?.1.split_whitespace().last()?.replace(';', ":");
        Some(&lines[lines[..end].iter().position(|&line| line == label)?..=end])
    });
    let rounds = |lines: &[&str]| lines.iter().filter(|line| line.starts_with("rsqrt")).count();
    match loops.max_by_key(|&lines| rounds(lines)) {
        Some(hottest) => instructions(hottest) as f64 / rounds(hottest) as f64,
        None => instructions(&lines) as f64,
    }
}
