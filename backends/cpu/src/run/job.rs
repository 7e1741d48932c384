//! A queued command, which any number of threads can work on together.

use std::{
    any::Any,
    ops::Range,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use smallvec::SmallVec;
use umbel_backend::{Binding, Buffer, Dispatch, Fault, Result, Shader};
use umbel_ir::{Role, passes::size_axes};

use super::{
    launch::{Call, Grid, Scratch},
    lock,
    memory::{CpuBuffer, Memory},
    shader::CpuShader,
    sums::{self, Spares},
};
use crate::abi::{Header, PADDING, Slot, Usage};

/// Bytes of a buffer.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub address: usize,
    pub size: usize,
}

impl Span {
    pub fn of(binding: &Binding<'_>) -> Self {
        let Binding::Buffer(buffer, range) = binding else { unreachable!("this device makes no images") };
        let buffer: &CpuBuffer = (&***buffer as &dyn Any).downcast_ref().expect("the runtime checks ownership");
        Self { address: buffer.0.address + range.start as usize, size: (range.end - range.start) as usize }
    }

    /// Copies from an address, or with none writes zeros.
    ///
    /// # Safety
    ///
    /// Both are alive and distinct, and no other thread is using `range` of the span.
    pub unsafe fn fill(self, range: Range<usize>, from: Option<usize>) {
        let to = (self.address + range.start) as *mut u8;
        // SAFETY: the caller's promise.
        unsafe {
            match from {
                Some(from) => to.copy_from_nonoverlapping((from + range.start) as *const u8, range.len()),
                None => to.write_bytes(0, range.len()),
            }
        }
    }
}

pub(super) fn cpu_shader(shader: &Arc<dyn Shader>) -> &CpuShader {
    (&**shader as &dyn Any).downcast_ref().expect("the runtime checks ownership")
}

/// The slots of a dispatch that `workers` threads may share.
#[inline]
pub(super) fn slots(dispatch: &Dispatch<'_>, header: &Header, workers: usize) -> impl Iterator<Item = Slot> {
    /// An output this large would leave the cache before anything read it.
    const UNCACHED_BYTES: usize = 24 << 20;
    let threads = dispatch.size.iter().map(|&extent| u64::from(extent)).product();
    // A few threads can write a great deal only in loops.
    let may_write_much = threads >= (UNCACHED_BYTES / 64) as u64 || header.cost.is_none();
    let slot = move |(binding, usage): (&Binding<'_>, &Usage)| {
        let Span { address, size } = Span::of(binding);
        let streams = size >= UNCACHED_BYTES && may_write_much;
        Slot { address, private: sums::pay_off(usage, size, threads, workers).into(), cached: (!streams).into() }
    };
    dispatch.bindings.iter().zip(&header.usage).map(slot)
}

type PerBinding<T> = SmallVec<[T; 6]>;

#[allow(clippy::large_enum_variant, reason = "a job is one allocation, since another thread frees it and that is slow")]
enum Task {
    Run {
        shader: Arc<dyn Shader>,
        grid: Grid,
        arguments: SmallVec<[u8; 128]>,
        slots: PerBinding<Slot>,
        spans: PerBinding<Span>,
    },
    Fill {
        to: Span,
        from: Option<usize>,
    },
}

/// The bytes that one item of a copy moves.
const COPY_ITEM: usize = 1 << 18;

/// The operations that are worth another thread's attention.
pub(super) const SMALLEST_SHARE: u64 = 1 << 15;

pub(super) struct Job {
    task: Task,
    _buffers: PerBinding<Arc<dyn Buffer>>,
    /// An indirect dispatch has fewer once it has started.
    items: AtomicU64,
    started: OnceLock<Option<Grid>>,
    /// The fewest items to take at a time.
    least: u64,
    workers: u64,
    taken: AtomicU64,
    stop: AtomicBool,
    /// Whether a worker is adding to the buffers themselves.
    has_first: AtomicBool,
    /// Each other worker's sums, with their slot.
    partials: Mutex<Vec<(usize, Memory)>>,
}

impl Job {
    fn new(task: Task, bindings: &[Binding<'_>], items: u64, least: u64, workers: usize) -> Self {
        let buffer =
            |binding: &Binding<'_>| if let Binding::Buffer(buffer, _) = *binding { Some(buffer.clone()) } else { None };
        Self {
            task,
            _buffers: bindings.iter().filter_map(buffer).collect(),
            items: items.into(),
            started: OnceLock::new(),
            least,
            workers: workers as u64,
            taken: 0.into(),
            stop: false.into(),
            has_first: false.into(),
            partials: Mutex::default(),
        }
    }

    pub fn dispatch(dispatch: &Dispatch<'_>, workers: usize) -> Self {
        let header = &cpu_shader(dispatch.shader).header;
        let grid = Grid::new(header, dispatch.size);
        let least = header.cost.map_or(1, |cost| SMALLEST_SHARE / cost.saturating_mul(grid.threads_per_item())).max(1);
        let mut arguments = SmallVec::from_elem(0, dispatch.arguments.len() + PADDING);
        arguments[..dispatch.arguments.len()].copy_from_slice(dispatch.arguments);
        let task = Task::Run {
            shader: dispatch.shader.clone(),
            grid,
            arguments,
            slots: slots(dispatch, header, workers).collect(),
            spans: dispatch.bindings.iter().map(Span::of).collect(),
        };
        Self::new(task, dispatch.bindings, grid.items(), least, workers)
    }

    /// Fills the first binding from the second, or with zeros.
    pub fn fill(bindings: &[Binding<'_>], workers: usize) -> Self {
        let (to, from) = (Span::of(&bindings[0]), bindings.get(1).map(|from| Span::of(from).address));
        Self::new(Task::Fill { to, from }, bindings, to.size.div_ceil(COPY_ITEM).max(1) as u64, 1, workers)
    }

    fn items(&self) -> u64 {
        self.items.load(Relaxed)
    }

    /// The part of the grid that an indirect dispatch needs. It is never empty, since the kernel checks the size.
    ///
    /// # Safety
    ///
    /// As for [`work`](Self::work), which no thread has got further in.
    unsafe fn shrink(&self) -> Option<Grid> {
        let Task::Run { shader, grid, spans, .. } = &self.task else { return None };
        let source = shader.source();
        let resources = source.params.iter().filter(|param| param.is_resource());
        let (param, span) = resources.zip(spans).find(|(param, _)| param.role == Role::Size)?;
        let axes = size_axes(&param.element()?).filter(|&axes| span.size >= 4 * usize::from(axes))?;
        let mut size = grid.size;
        for (extent, axis) in size.iter_mut().zip(source.axes).filter(|&(_, axis)| axis < axes) {
            // SAFETY: the job keeps the buffer alive, the word lies in the span, and nothing is writing it.
            *extent = unsafe { (span.address as *const u32).add(axis.into()).read_unaligned() }.clamp(1, *extent);
        }
        let grid = Grid::new(&cpu_shader(shader).header, size);
        self.items.store(grid.items(), Relaxed);
        Some(grid)
    }

    /// How many threads could have a share.
    pub fn shares(&self) -> u64 {
        self.items().div_ceil(self.least)
    }

    pub fn has_work(&self) -> bool {
        self.taken.load(Relaxed) < self.items()
    }

    /// Stops a dispatch, and tells whether it is one.
    pub fn cancel(&self) -> bool {
        self.stop.store(true, Relaxed);
        matches!(self.task, Task::Run { .. })
    }

    /// Shares shrink as the job nears its end, so that the threads finish together.
    fn take(&self) -> Option<Range<u64>> {
        const MOST: u64 = 1 << 15;
        let items = self.items();
        let end = |start: u64| {
            let share = ((items - start) / (4 * self.workers)).min(MOST).max(self.least);
            items.min(start + share)
        };
        let start = self.taken.fetch_update(Relaxed, Relaxed, |start| (start < items).then(|| end(start))).ok()?;
        Some(start..end(start))
    }

    /// Takes shares until there are none.
    ///
    /// # Safety
    ///
    /// The command was valid, and no other job is using its memory.
    pub unsafe fn work(&self, scratch: &mut Scratch, spares: &Spares) -> Result<Option<Fault>> {
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.take_shares(scratch, spares) };
        if !matches!(outcome, Ok(None)) {
            self.stop.store(true, Relaxed);
        }
        self.taken.store(u64::MAX, Relaxed);
        // SAFETY: every x86-64 has SSE. The fence orders the stores that bypassed the cache.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
        outcome
    }

    /// # Safety
    ///
    /// As for [`work`](Self::work).
    unsafe fn take_shares(&self, scratch: &mut Scratch, spares: &Spares) -> Result<Option<Fault>> {
        // SAFETY: the caller's promise, and the other threads wait here.
        let shrunk = *self.started.get_or_init(|| unsafe { self.shrink() });
        let mut shares = std::iter::from_fn(|| self.take()).peekable();
        match &self.task {
            Task::Fill { to, from } => {
                for share in shares {
                    let bytes = share.start as usize * COPY_ITEM..to.size.min(share.end as usize * COPY_ITEM);
                    // SAFETY: the job keeps the buffers alive, and this share is ours alone.
                    unsafe { to.fill(bytes, *from) };
                }
            }
            Task::Run { .. } if shares.peek().is_none() => {}
            Task::Run { shader, grid, arguments, slots, spans } => {
                let mut slots = SmallVec::<[Slot; 8]>::from_slice(slots);
                if self.has_first.swap(true, Relaxed) {
                    for (index, slot) in slots.iter_mut().enumerate().filter(|(_, slot)| slot.private != 0) {
                        let zeros = spares.take(spans[index].size)?;
                        slot.address = zeros.address;
                        lock(&self.partials).push((index, zeros));
                    }
                }
                let call = Call {
                    shader: cpu_shader(shader),
                    grid: shrunk.unwrap_or(*grid),
                    arguments,
                    slots: &slots,
                    stop: &self.stop,
                };
                for share in shares.take_while(|_| !self.stop.load(Relaxed)) {
                    // SAFETY: the job keeps the buffers and the sums alive.
                    if let Some(fault) = unsafe { call.run(share, scratch) }? {
                        return Ok(Some(fault));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Whether [`finish`](Self::finish) has anything to do.
    pub fn has_partials(&self) -> bool {
        !lock(&self.partials).is_empty()
    }

    /// Adds up the workers' sums.
    ///
    /// # Safety
    ///
    /// As for [`work`](Self::work), which every thread has left.
    pub unsafe fn finish(&self, spares: &Spares) {
        let Task::Run { shader, spans, .. } = &self.task else { return };
        for (index, partial) in lock(&self.partials).drain(..) {
            // SAFETY: the caller's promise.
            unsafe { sums::merge(&cpu_shader(shader).header.usage[index], spans[index].address, &partial) };
            spares.give(partial);
        }
    }
}
