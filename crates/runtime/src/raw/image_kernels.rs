//! What kernels do for images: generating mip levels, and copying regions.

use std::{collections::HashMap, panic::Location, sync::Arc};

use parking_lot::Mutex;
use umbel_ir::{Builder, Id, InstKind, Kernel, Layout, Op, Param, ParamKind, Scalar, Values};
use umbel_lang::prelude::{Float, Float4, Image2d, Image3d, UInt, callable, dispatch_id, kernel, select};

use super::{Argument, Image, shader::Program};
use crate::{Device, Result, Stream, error::require, typed::trace};

/// A device's kernels for images.
#[derive(Default)]
pub(crate) struct ImageKernels(Mutex<HashMap<Task, Arc<Program>>>);

/// Each has the number of axes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Task {
    Halve(u8),
    Copy(u8, Scalar),
}

impl ImageKernels {
    fn get(&self, device: &Device, task: Task) -> Result<Arc<Program>> {
        let mut programs = self.0.lock();
        if let Some(program) = programs.get(&task) {
            return Ok(program.clone());
        }
        let kernel = match task {
            Task::Halve(2) => trace(halve_2d)?.kernel,
            Task::Halve(_) => trace(halve_3d)?.kernel,
            Task::Copy(rank, texel) => copy_kernel(rank, texel),
        };
        Ok(programs.entry(task).or_insert(Program::new(device, kernel)?.into()).clone())
    }
}

fn three(axes: &[u32], otherwise: u32) -> [u32; 3] {
    [0, 1, 2].map(|axis| axes.get(axis).copied().unwrap_or(otherwise))
}

impl Image {
    /// Queues setting each mip level after the first to the average of the one before, weighted by area.
    pub fn generate_mips(&self, stream: &Stream) -> Result<()> {
        self.for_each_halving(|program, size, [from, to]| {
            program.dispatch(self.device(), stream, size, &[Argument::Image(&from), Argument::Image(&to)])
        })
    }

    /// Calls `run` with the kernel, the size and the arguments of each dispatch that generates a level.
    pub(super) fn for_each_halving(
        &self,
        mut run: impl FnMut(&Arc<Program>, [u32; 3], [Self; 2]) -> Result<()>,
    ) -> Result<()> {
        let format = self.format();
        require!(format.texel().is_float(), "mip levels are averages, which the integers of `{format:?}` cannot hold");
        let program = self.device().0.image_kernels.get(self.device(), Task::Halve(self.size().len() as u8))?;
        (1..self.levels()).try_for_each(|level| {
            let (from, to) = (self.level(level - 1)?, self.level(level)?);
            run(&program, three(to.size(), 1), [from, to])
        })
    }

    /// Queues a copy of the `size` pixels at `origin` in `from` to `at` in this image. The two may overlap. Between
    /// formats it converts as a kernel's read and write would.
    pub fn copy_region(&self, stream: &Stream, at: &[u32], from: &Self, origin: &[u32], size: &[u32]) -> Result<()> {
        for (image, corner) in [(self, at), (from, origin)] {
            let extents = image.size();
            let fits = |axis: usize| corner[axis].checked_add(size[axis]).is_some_and(|end| end <= extents[axis]);
            require!(
                corner.len() == extents.len() && size.len() == extents.len() && (0..extents.len()).all(fits),
                "a region of size {size:?} at {corner:?} does not lie in {image:?}"
            );
        }
        let texel = self.format().texel();
        require!(
            from.format().texel() == texel,
            "cannot copy {from:?} to {self:?}: their channels read as different types"
        );
        let (mut from, mut to) = (from.level(0)?, self.level(0)?);
        if to.span().overlaps(&from.span()) {
            let (spare, zero) = (Self::new(self.device(), from.format(), size)?, &[0; 3][..size.len()]);
            spare.copy_region(stream, zero, &from, origin, size)?;
            return to.copy_region(stream, at, &spare, zero, size);
        }
        if from.format() == to.format() {
            (from, to) = (from.without_curve(), to.without_curve());
        }
        let program = self.device().0.image_kernels.get(self.device(), Task::Copy(size.len() as u8, texel))?;
        let corners = [three(origin, 0), three(at, 0)];
        let arguments = [Argument::Image(&from), Argument::Image(&to), Argument::Value(bytemuck::bytes_of(&corners))];
        program.dispatch(self.device(), stream, three(size, 1), &arguments)
    }
}

fn copy_kernel(rank: u8, texel: Scalar) -> Kernel {
    let mut kernel = Kernel::new("copy_region", Location::caller().into());
    let kind = ParamKind::Image { texel, rank, format: None, native: false };
    let from = kernel.add_param(Param::new("from", kind.clone(), false));
    let to = kernel.add_param(Param::new("to", kind, true));
    let corners = kernel.add_param(Param::new("corners", ParamKind::Value(Layout::array(Scalar::U32, 6)), false));
    let mut builder = Builder::new(&mut kernel.main);
    let [origin, at] = [0, 12].map(|corner| {
        let coord = |axis: u8| {
            let (start, id) =
                (builder.descriptor(corners, corner + 4 * u32::from(axis)), builder.id(Id::Dispatch(axis)));
            builder.op(Op::Add, [start, id])
        };
        (0..rank).map(coord).collect::<Values>()
    });
    let pixel = builder.inst(InstKind::ImageRead { image: from, coords: origin }, &[texel; 4]);
    builder
        .inst(InstKind::ImageWrite { image: to, coords: at, texel: Box::new([0, 1, 2, 3].map(|at| pixel[at])) }, &[]);
    kernel.main.body.insts = builder.finish();
    kernel
}

/// How many pixels of an axis of this extent one pixel of the next level covers, if only in part.
fn taps(extent: UInt) -> UInt {
    extent.min((extent & 1) + 2)
}

/// The share of pixel `2 * at + tap` in pixel `at` of the next level.
#[callable]
fn share(extent: UInt, at: UInt, tap: UInt) -> Float {
    let half = (extent / 2).max(1);
    let covered = select(tap == 0, half - at, select(tap == 1, half, at + 1));
    if extent % 2 == 0 { 0.5 } else { covered as f32 / extent as f32 }
}

#[kernel]
fn halve_2d(from: &Image2d<Float4>, to: &mut Image2d<Float4>) {
    let (at, size) = (dispatch_id().xy(), from.size());
    let mut sum = Float4::ZERO;
    for y in 0..taps(size.y) {
        for x in 0..taps(size.x) {
            sum += from.read([2 * at.x + x, 2 * at.y + y]) * (share(size.x, at.x, x) * share(size.y, at.y, y));
        }
    }
    to.write(at, sum);
}

#[kernel]
fn halve_3d(from: &Image3d<Float4>, to: &mut Image3d<Float4>) {
    let (at, size) = (dispatch_id(), from.size());
    let mut sum = Float4::ZERO;
    for z in 0..taps(size.z) {
        for y in 0..taps(size.y) {
            let outer = share(size.y, at.y, y) * share(size.z, at.z, z);
            for x in 0..taps(size.x) {
                sum += from.read([2 * at.x + x, 2 * at.y + y, 2 * at.z + z]) * (share(size.x, at.x, x) * outer);
            }
        }
    }
    to.write(at, sum);
}
