//! A stream: its commands go to the device's queue, and it keeps its own record of faults.

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use umbel_backend::{Binding, Command, Dispatch, Error, Fault, Result};
use umbel_ir::{FaultKind, Site};
use wgpu::{BufferUsages, TextureUsages};

use super::{
    Queue, Shader,
    batch::Step,
    shader::{Bound, Sites},
    transfers::{bands, covering_words, host_range, pieces},
};
use crate::{
    compile::FaultRecord,
    gpu::lost,
    resource::{Buffer, own},
};

const RECORD: u64 = size_of::<FaultRecord>() as u64;
/// Where the data starts in the buffer that is read back. The fault record comes before it.
const DATA: u64 = 512;

pub(crate) struct Stream {
    queue: Arc<Queue>,
    faults: Buffer,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With work since the last wait, how many of the queue's batches had failed before it.
    busy_since: Option<u64>,
    /// The shaders since the last wait that can fault.
    suspects: FxHashMap<u32, Arc<Sites>>,
    /// A fault that has been read but not yet handed over.
    fault: Option<Fault>,
    readback: Option<wgpu::Buffer>,
}

fn bound<'a>(binding: &Binding<'a>) -> Result<Bound<'a>> {
    Ok(match *binding {
        Binding::Buffer(buffer, ref bytes) => Bound::Buffer(own(&**buffer)?, bytes.clone()),
        Binding::Image(image) => Bound::Image(own(&**image)?),
    })
}

/// One side of a transfer. A batch that wgpu refuses is lost whole, so an application's texture is checked here.
fn side<'a>(binding: &Binding<'a>, usage: TextureUsages) -> Result<Bound<'a>> {
    match bound(binding)? {
        Bound::Image(image) if !image.raw.usage().contains(usage) => {
            Err(Error::Config(format!("this transfer needs the texture to have {usage:?}")))
        }
        bound => Ok(bound),
    }
}

impl Stream {
    pub fn new(queue: Arc<Queue>) -> Result<Self> {
        Ok(Self { faults: Buffer::new(queue.gpu(), queue.bind_groups(), RECORD)?, queue, state: Mutex::default() })
    }

    fn dispatch(&self, state: &mut State, dispatch: &Dispatch<'_>) -> Result<()> {
        let shader: &Shader = own(&**dispatch.shader)?;
        let mut bindings = dispatch.bindings.iter().map(bound).collect::<Result<SmallVec<[_; 8]>>>()?;
        if !shader.sites.checks.is_empty() {
            bindings.push(Bound::Buffer(&self.faults, 0..RECORD));
            state.suspects.entry(shader.identity.id() as u32).or_insert_with(|| shader.sites.clone());
        }
        let gpu = self.queue.gpu();
        let mut prepared = shader.prepare(self.queue.context(), dispatch.size, dispatch.arguments, &bindings)?;
        prepared.parts(gpu).try_for_each(|part| {
            self.queue.record(|open| {
                prepared.record(gpu, &mut open.batch, part);
                Ok(())
            })
        })
    }

    /// Waits for the work so far and for `step`, which copies `size` bytes to [`DATA`] in the buffer that it is given,
    /// and shows those to `take`. The same trip brings back any fault.
    fn fetch(
        &self,
        state: &mut State,
        size: u64,
        step: impl FnOnce(&wgpu::Buffer) -> Option<Step>,
        take: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let (queue, gpu) = (&self.queue, self.queue.gpu());
        let earlier = state.busy_since.take().unwrap_or_else(|| queue.failures());
        if size == 0 && state.suspects.is_empty() {
            return queue.finish().and(queue.check_since(earlier));
        }
        // It is put back only once it is unmapped again.
        let readback = match state.readback.take().filter(|buffer| buffer.size() >= DATA + size) {
            Some(buffer) => buffer,
            None => gpu.create_buffer(
                DATA + size.max(4).next_power_of_two(),
                BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            )?,
        };
        queue.record_quietly(|open| {
            open.batch.steps.extend(step(&readback));
            if !state.suspects.is_empty() {
                open.batch.steps.push(Step::Copy {
                    from: self.faults.raw.clone(),
                    start: 0,
                    to: readback.clone(),
                    bytes: 0..RECORD,
                });
                open.batch.steps.push(Step::Clear(self.faults.raw.clone(), 0..RECORD));
            }
            Ok(())
        })?;
        let submission = queue.submit();
        if let Err(error) = queue.check_since(earlier) {
            // The record may not have been cleared, so the next wait looks at it again.
            state.busy_since = Some(queue.failures());
            return Err(error);
        }
        // Another thread's poll may be the one that runs the callback.
        let (mapped, wait_mapped) = mpsc::sync_channel(1);
        gpu.guard(0, || {
            readback.map_async(wgpu::MapMode::Read, ..DATA + size, move |result| drop(mapped.send(result)))
        })?;
        submission.map_or(Ok(()), |submission| gpu.wait(submission))?;
        wait_mapped.recv().map_err(lost)?.map_err(lost)?;
        let view = readback.get_mapped_range(..DATA + size).map_err(lost)?;
        let record: FaultRecord = bytemuck::pod_read_unaligned(&view[..RECORD as usize]);
        take(&view[DATA as usize..]);
        drop(view);
        gpu.guard(0, || readback.unmap())?;
        state.readback = Some(readback);
        if !state.suspects.is_empty() && record.check != 0 {
            state.fault = state.fault.take().or(fault(&record, &state.suspects));
        }
        state.suspects.clear();
        Ok(())
    }

    fn fetch_words(
        &self,
        state: &mut State,
        from: &wgpu::Buffer,
        words: std::ops::Range<u64>,
        take: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let size = words.end - words.start;
        let copy = |to: &wgpu::Buffer| {
            Some(Step::Copy { from: from.clone(), start: words.start, to: to.clone(), bytes: DATA..DATA + size })
        };
        self.fetch(state, size, copy, take)
    }

    fn settle(&self, state: &mut State) -> Result<Option<Fault>> {
        if state.busy_since.is_some() || !state.suspects.is_empty() {
            self.fetch(state, 0, |_| None, |_| ())?;
        }
        self.queue.gpu().check().map(|()| state.fault.take())
    }

    /// Starts a clock on the device, after the work so far.
    pub fn start_clock(&self) -> Result<wgpu::QuerySet> {
        let gpu = self.queue.gpu();
        if !gpu.abilities.has(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(Error::unsupported("this device lacks timestamp queries"));
        }
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let queries = gpu.guard(0, || gpu.device.create_query_set(&descriptor))?;
        self.queue.step(Step::Timestamp(queries.clone(), None))?;
        Ok(queries)
    }

    /// Waits for the work so far, and gives the device's time since the clock started. A fault stays for the next wait.
    pub fn stop_clock(&self, queries: wgpu::QuerySet) -> Result<Duration> {
        let gpu = self.queue.gpu();
        let results = gpu.create_buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        self.queue.step(Step::Timestamp(queries, Some(results.clone())))?;
        let mut ticks = [0u64; 2];
        self.fetch_words(&mut self.state.lock(), &results, 0..16, |bytes| ticks = bytemuck::pod_read_unaligned(bytes))?;
        let nanoseconds = ticks[1].saturating_sub(ticks[0]) as f64 * f64::from(gpu.queue.get_timestamp_period());
        Ok(Duration::from_nanos(nanoseconds as u64))
    }
}

fn fault(record: &FaultRecord, suspects: &FxHashMap<u32, Arc<Sites>>) -> Option<Fault> {
    let sites = suspects.get(&record.shader)?;
    let &(kind, site) = sites.checks.get(record.check as usize - 1)?;
    Some(Fault {
        source: sites.source.clone(),
        kind: FaultKind::from_code(kind)?,
        site: Site(site),
        thread: record.thread,
        values: record.values.map(|[low, high]| u64::from(high) << 32 | u64::from(low)),
    })
}

impl umbel_backend::Stream for Stream {
    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()> {
        self.queue.gpu().check()?;
        let state = &mut *self.state.lock();
        state.busy_since.get_or_insert_with(|| self.queue.failures());
        commands.iter().try_for_each(|command| match command {
            Command::Dispatch(dispatch) => self.dispatch(state, dispatch),
            Command::Write(to, bytes) => self.queue.write(&side(to, TextureUsages::COPY_DST)?, bytes),
            Command::Copy { from, to } => {
                self.queue.copy(&side(from, TextureUsages::COPY_SRC)?, &side(to, TextureUsages::COPY_DST)?)
            }
            Command::Clear(target) => self.queue.clear(&side(target, TextureUsages::COPY_DST)?),
        })
    }

    unsafe fn read(&self, from: Binding<'_>, bytes: &mut [u8]) -> Result<Option<Fault>> {
        let state = &mut *self.state.lock();
        match side(&from, TextureUsages::COPY_SRC)? {
            Bound::Buffer(buffer, range) => pieces(range.clone()).try_for_each(|piece| {
                let wanted = &mut bytes[host_range(piece.start - range.start..piece.end - range.start)];
                self.fetch_words(state, &buffer.raw, covering_words(&piece), |words| {
                    wanted.copy_from_slice(&words[piece.start as usize % 4..][..wanted.len()]);
                })
            }),
            Bound::Image(image) => bands(image).try_for_each(|band| {
                let copy = |to: &wgpu::Buffer| Some(Step::FromImage(band.rows(image, to, DATA)));
                self.fetch(state, band.size(), copy, |rows| {
                    for (padded, packed) in band.runs() {
                        let run = &mut bytes[host_range(packed)];
                        run.copy_from_slice(&rows[padded as usize..][..run.len()]);
                    }
                })
            }),
        }?;
        self.settle(state)
    }

    fn wait(&self) -> Result<Option<Fault>> {
        self.settle(&mut self.state.lock())
    }
}
