//! Calls a kernel's code on part of a dispatch, and reads the fault that it may leave.

use std::{
    mem::MaybeUninit,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
};

use umbel_backend::{Fault, Result, Shader};
use umbel_ir::{FaultKind, Site};

use super::{memory::Memory, shader::CpuShader};
use crate::abi::{FaultRecord, Header, Launch, Mapping, Slot, Status};

/// A dispatch as a grid of items: warps, or blocks. Items are numbered with x fastest.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub size: [u32; 3],
    /// The threads of an item.
    item: [u32; 3],
    count: [u32; 3],
}

impl Grid {
    pub fn new(header: &Header, size: [u32; 3]) -> Self {
        let item = match header.mapping {
            Mapping::Rows => [header.lanes, 1, 1],
            Mapping::Tiles => {
                let square = 1 << (header.lanes.ilog2() / 2);
                let narrow = header.lanes / size[0].min(header.lanes).next_power_of_two();
                let height = narrow.max(square).min(size[1].min(header.lanes).next_power_of_two());
                [header.lanes / height, height, 1]
            }
            Mapping::Blocks(shape) => shape,
        };
        Self { size, item, count: std::array::from_fn(|axis| size[axis].div_ceil(item[axis])) }
    }

    pub fn items(&self) -> u64 {
        self.count.iter().map(|&count| u64::from(count)).product()
    }

    pub fn threads_per_item(&self) -> u64 {
        self.item.iter().map(|&extent| u64::from(extent)).product()
    }
}

/// One thread's memory for running kernels.
#[derive(Default)]
pub(super) struct Scratch(Option<Memory>);

impl Scratch {
    fn at_least(&mut self, size: u64) -> Result<usize> {
        let memory = match self.0.take().filter(|memory| memory.size as u64 >= size) {
            Some(memory) => memory,
            None => Memory::new(size)?,
        };
        Ok(self.0.insert(memory).address)
    }
}

/// What every part of a dispatch shares.
pub(super) struct Call<'a> {
    pub shader: &'a CpuShader,
    pub grid: Grid,
    /// With [`PADDING`](crate::abi::PADDING) after the block.
    pub arguments: &'a [u8],
    pub slots: &'a [Slot],
    pub stop: &'a AtomicBool,
}

impl Call<'_> {
    /// Runs some items, until one faults or the dispatch is stopped.
    ///
    /// # Safety
    ///
    /// The arguments and slots are valid for the shader, and the memory of the slots is alive.
    pub unsafe fn run(&self, items: Range<u64>, scratch: &mut Scratch) -> Result<Option<Fault>> {
        let (header, Grid { size, item, count }) = (&self.shader.header, self.grid);
        let mut record = MaybeUninit::<FaultRecord>::uninit();
        let mut launch = Launch {
            arguments: self.arguments.as_ptr(),
            slots: self.slots.as_ptr(),
            scratch: scratch.at_least(header.scratch_size)? as *mut u8,
            stop: self.stop.as_ptr().cast(),
            fault: record.as_mut_ptr(),
            size,
            tile_shift: item[0].trailing_zeros(),
        };
        let row = items.start / u64::from(count[0]);
        let (mut x, mut y, mut z) = (
            (items.start % u64::from(count[0])) as u32,
            (row % u64::from(count[1])) as u32,
            (row / u64::from(count[1])) as u32,
        );
        let mut left = items.end - items.start;
        while left > 0 && !self.stop.load(Ordering::Relaxed) {
            let blocks = matches!(header.mapping, Mapping::Blocks(_));
            let span = if blocks { 1 } else { left.min((count[0] - x).into()) as u32 };
            // SAFETY: the caller's promise; and the scratch memory starts with the block's shared memory.
            let status = unsafe {
                if blocks {
                    launch.scratch.write_bytes(0, header.shared_size as usize);
                    (self.shader.entry)(&mut launch, x, 0, y, z)
                } else {
                    let end = (x + span).saturating_mul(item[0]).min(size[0]);
                    (self.shader.entry)(&mut launch, x * item[0], end, y * item[1], z)
                }
            };
            if status == Status::Faulted as u32 {
                // SAFETY: the code has filled in the record.
                return Ok(unsafe { self.fault(record.as_ptr(), [x * item[0], y * item[1], z * item[2]]) });
            }
            (x, left) = (x + span, left - u64::from(span));
            if x == count[0] {
                (x, y, z) = if y + 1 == count[1] { (0, 0, z + 1) } else { (0, y + 1, z) };
            }
        }
        Ok(None)
    }

    /// The fault of the lowest lane. `origin` is the first thread of the call.
    ///
    /// # Safety
    ///
    /// The record was written by a failed check. That leaves the values of the lanes that failed, and no more.
    unsafe fn fault(&self, record: *const FaultRecord, mut origin: [u32; 3]) -> Option<Fault> {
        // SAFETY: every check writes these.
        let (lanes, site, code, shapes, warp) =
            unsafe { ((*record).lanes, (*record).site, (*record).code, (*record).shapes, (*record).warp) };
        let lane = lanes.trailing_zeros();
        let values = std::array::from_fn(|index| {
            let shape = shapes >> (8 * index) & 0xff;
            let size = (shape & !FaultRecord::PER_LANE) as usize;
            let start = if shape & FaultRecord::PER_LANE == 0 { 0 } else { lane as usize * size };
            let mut bytes = [0; 8];
            // SAFETY: the shape says that these bytes were written.
            unsafe { bytes.as_mut_ptr().copy_from((&raw const (*record).values[index]).cast::<u8>().add(start), size) };
            u64::from_le_bytes(bytes)
        });
        let header = &self.shader.header;
        let mut linear = lane;
        match header.mapping {
            Mapping::Blocks(_) => linear += warp * header.lanes,
            _ => origin[0] = warp,
        }
        let thread = std::array::from_fn(|axis| {
            let offset = linear % self.grid.item[axis];
            linear /= self.grid.item[axis];
            origin[axis] + offset
        });
        let source = self.shader.source().clone();
        Some(Fault::new(source, FaultKind::from_code(code)?, Site(site), thread, values))
    }
}
