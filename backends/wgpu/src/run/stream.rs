//! A stream: its commands go to the device's queue, and it keeps its own record of faults.

use std::{
    mem,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use umbel_backend::{Binding, Command, Dispatch, Error, Fault, Order, Result, Timing};
use umbel_ir::{FaultKind, Site};
use wgpu::{BufferUsages, TextureUsages};

use super::{
    Queue, Shaders,
    batch::{Step, WIDEST_PASS},
    queue::Recorder,
    scene::Scene,
    shader::{Bound, Sites},
    transfers::{bands, covering_words, host_range, pieces},
};
use crate::{
    compile::FaultRecord,
    gpu::lost,
    resource::{Buffer, own},
};

const RECORD: u64 = size_of::<FaultRecord>() as u64;
/// Where the data starts in the buffer that is read back. The fault records come before it.
const DATA: u64 = (WIDEST_PASS as u64 * RECORD).next_multiple_of(512);

pub(crate) struct Stream {
    queue: Arc<Queue>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With work since the last wait, how many of the queue's batches had failed before it.
    busy_since: Option<u64>,
    /// The shaders since the last wait that can fault.
    suspects: Suspects,
    /// The fault records, of which each dispatch in a layer takes the next, and how many the suspects were given.
    records: Vec<Buffer>,
    records_in_use: usize,
    ranks: Ranks,
    /// Two for each timed command, and one more.
    queries: Option<wgpu::QuerySet>,
    timed: u32,
    /// A fault that has been read but not yet handed over.
    fault: Option<Fault>,
    readback: Option<wgpu::Buffer>,
}

/// By id, each with how many came before it.
type Suspects = FxHashMap<u32, (usize, Arc<Sites>)>;

/// Gives a stream's commands their ranks in the queue. Other streams' do not matter: the runtime waits between commands
/// of two streams that conflict.
#[derive(Default)]
struct Ranks {
    /// The lowest of the open batch of commands, and one more than the highest so far.
    base: u64,
    end: u64,
    /// For each layer of that batch, how many of its dispatches can fault.
    widths: Vec<usize>,
}

impl Ranks {
    /// A layer's transfers come before its dispatches, since each would end a pass.
    fn of(&mut self, order: Order<'_>, is_dispatch: bool) -> u64 {
        if order.index == 0 {
            self.base = self.end;
            self.widths.clear();
        }
        let rank = self.base + 2 * u64::from(order.layer) + u64::from(is_dispatch);
        self.end = self.end.max(rank + 1);
        rank
    }

    fn after_all(&mut self) -> u64 {
        self.of(Order::default(), false)
    }

    fn next_record(&mut self, layer: usize) -> usize {
        self.widths.resize(self.widths.len().max(layer + 1), 0);
        self.widths[layer] += 1;
        (self.widths[layer] - 1) % WIDEST_PASS
    }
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
        Ok(Self { queue, state: Mutex::default() })
    }

    fn dispatch(
        &self,
        state: &mut State,
        queue: &Recorder<'_>,
        dispatch: &Dispatch<'_>,
        scenes: &[Arc<Scene>],
        layer: u32,
    ) -> Result<()> {
        let shader = own::<Shaders>(&**dispatch.shader)?.choose(&self.queue, dispatch)?;
        let mut bindings = dispatch.bindings.iter().map(bound).collect::<Result<SmallVec<[_; 8]>>>()?;
        if !shader.sites.checks.is_empty() {
            let (record, turn) = (state.ranks.next_record(layer as usize), state.suspects.len());
            while state.records.len() <= record {
                state.records.push(Buffer::new(queue.gpu(), queue.bind_groups(), RECORD)?);
            }
            state.records_in_use = state.records_in_use.max(record + 1);
            bindings.push(Bound::Buffer(&state.records[record], 0..RECORD));
            state.suspects.entry(shader.identity.id() as u32).or_insert_with(|| (turn, shader.sites.clone()));
        }
        let gpu = self.queue.gpu();
        let mut prepared =
            shader.prepare(self.queue.context(), dispatch.size, dispatch.arguments, &bindings, scenes)?;
        prepared.parts(gpu).try_for_each(|part| {
            queue.record(|open| {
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
        let (queue, gpu) = (self.queue.at(state.ranks.after_all()), self.queue.gpu());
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
            for (record, at) in state.records[..state.records_in_use].iter().zip((0..).step_by(RECORD as usize)) {
                let (from, to) = (record.raw.clone(), readback.clone());
                open.batch.steps.push(Step::Copy { from, start: 0, to, bytes: at..at + RECORD });
            }
            Ok(())
        })?;
        let submission = queue.submit();
        if let Err(error) = queue.check_since(earlier) {
            // The records have not been read, so the next wait looks at them again.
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
        let records = view.chunks(RECORD as usize).take(state.records_in_use);
        let records: Vec<FaultRecord> = records.map(bytemuck::pod_read_unaligned).collect();
        take(&view[DATA as usize..]);
        drop(view);
        gpu.guard(0, || readback.unmap())?;
        state.readback = Some(readback);
        state.fault = state.fault.take().or(first_fault(&records, &state.suspects));
        state.suspects.clear();
        state.records_in_use = 0;
        let mut used = state.records.iter().zip(&records).filter(|(_, record)| record.check != 0);
        used.try_for_each(|(buffer, _)| queue.step(Step::Clear(buffer.raw.clone(), 0..RECORD)))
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

    fn fetch_bytes(
        &self,
        state: &mut State,
        buffer: &Buffer,
        range: std::ops::Range<u64>,
        bytes: &mut [u8],
    ) -> Result<()> {
        pieces(range.clone()).try_for_each(|piece| {
            let wanted = &mut bytes[host_range(piece.start - range.start..piece.end - range.start)];
            self.fetch_words(state, &buffer.raw, covering_words(&piece), |words| {
                wanted.copy_from_slice(&words[piece.start as usize % 4..][..wanted.len()]);
            })
        })
    }

    /// Notes the buffers that a command writes, and gives the hardware's form of those that it traces.
    fn scenes(&self, state: &mut State, command: &Command<'_>) -> Result<Vec<Arc<Scene>>> {
        let note_write = |binding| {
            bound(binding).map(|bound| {
                if let Bound::Buffer(buffer, _) = bound {
                    buffer.mirror.note_write()
                }
            })
        };
        let dispatch = match command {
            Command::Write(to, _) | Command::Copy { to, .. } | Command::Clear(to) => {
                return note_write(to).map(|()| Vec::new());
            }
            Command::Dispatch(dispatch) => dispatch,
        };
        let resources = dispatch.shader.source().params.iter().filter(|param| param.is_resource());
        resources
            .zip(dispatch.bindings)
            .filter(|(param, _)| param.writable)
            .try_for_each(|(_, binding)| note_write(binding))?;
        let mut scenes = Vec::new();
        for position in own::<Shaders>(&**dispatch.shader)?.choose(&self.queue, dispatch)?.traced() {
            if let Bound::Buffer(buffer, bytes) = bound(&dispatch.bindings[position])? {
                let mut read = |range, bytes: &mut [u8]| self.fetch_bytes(state, buffer, range, bytes);
                scenes.push(buffer.mirror.scene(&self.queue, bytes, &mut read)?);
            }
        }
        Ok(scenes)
    }

    fn settle(&self, state: &mut State) -> Result<Option<Fault>> {
        if state.busy_since.is_some() || !state.suspects.is_empty() {
            self.fetch(state, 0, |_| None, |_| ())?;
        }
        self.queue.gpu().check().map(|()| state.fault.take())
    }

    fn create_queries(&self, count: u32) -> Result<wgpu::QuerySet> {
        let gpu = self.queue.gpu();
        if !gpu.abilities.has(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(Error::unsupported("this device lacks timestamp queries"));
        }
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        gpu.guard(0, || gpu.device.create_query_set(&descriptor))
    }

    /// Notes the time after the work so far in query `last`, waits, and gives the time from each query up to that one.
    fn ages(&self, state: &mut State, queries: &wgpu::QuerySet, last: u32) -> Result<Vec<Duration>> {
        let (gpu, size) = (self.queue.gpu(), 8 * u64::from(last + 1));
        let results = gpu.create_buffer(size, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        self.queue.at(state.ranks.after_all()).record_quietly(|open| {
            let steps =
                [Step::Timestamp(queries.clone(), last), Step::Resolve(queries.clone(), last + 1, results.clone())];
            open.batch.steps.extend(steps);
            Ok(())
        })?;
        let mut ticks = vec![0u64; last as usize + 1];
        self.fetch_words(state, &results, 0..size, |bytes| {
            bytemuck::cast_slice_mut(&mut ticks).copy_from_slice(bytes)
        })?;
        let period = f64::from(gpu.queue.get_timestamp_period());
        let age =
            |&tick: &u64| Duration::from_nanos((ticks[last as usize].saturating_sub(tick) as f64 * period) as u64);
        Ok(ticks.iter().map(age).collect())
    }

    /// Starts a clock on the device, after the work so far.
    pub fn start_clock(&self) -> Result<wgpu::QuerySet> {
        let queries = self.create_queries(2)?;
        self.queue.at(self.state.lock().ranks.after_all()).step(Step::Timestamp(queries.clone(), 0))?;
        Ok(queries)
    }

    /// Waits for the work so far, and gives the device's time since the clock started. A fault stays for the next wait.
    pub fn stop_clock(&self, queries: wgpu::QuerySet) -> Result<Duration> {
        Ok(self.ages(&mut self.state.lock(), &queries, 1)?[0])
    }
}

/// The fault of the shader that was dispatched first, as the likeliest cause of any others.
fn first_fault(records: &[FaultRecord], suspects: &Suspects) -> Option<Fault> {
    let faults = records.iter().filter(|record| record.check != 0);
    fault(faults.min_by_key(|record| suspects.get(&record.shader).map_or(usize::MAX, |&(turn, _)| turn))?, suspects)
}

fn fault(record: &FaultRecord, suspects: &Suspects) -> Option<Fault> {
    let (_, sites) = suspects.get(&record.shader)?;
    let &(kind, site) = sites.checks.get(record.check as usize - 1)?;
    let values = record.values.map(|[low, high]| u64::from(high) << 32 | u64::from(low));
    Some(Fault::new(sites.source.clone(), FaultKind::from_code(kind)?, Site(site), record.thread, values))
}

impl umbel_backend::Stream for Stream {
    fn native_handle(&self) -> Option<u64> {
        crate::native::queue(&self.queue.gpu().queue)
    }

    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()> {
        // SAFETY: the caller's promise, and each command is a batch of its own.
        commands.iter().try_for_each(|command| unsafe { self.schedule(command, Order::default()) }.map(drop))
    }

    unsafe fn schedule(&self, command: &Command<'_>, order: Order<'_>) -> Result<bool> {
        self.queue.gpu().check()?;
        let state = &mut *self.state.lock();
        let has_ray_units = self.queue.gpu().abilities.has(wgpu::Features::EXPERIMENTAL_RAY_QUERY);
        let scenes = if has_ray_units { self.scenes(state, command)? } else { Vec::new() };
        state.busy_since.get_or_insert_with(|| self.queue.failures());
        let queue = self.queue.at(state.ranks.of(order, matches!(command, Command::Dispatch(_))));
        if order.timed && state.queries.is_none() {
            state.queries = Some(self.create_queries(2 * Timing::MOST as u32 + 1)?);
        }
        let (queries, first) = (state.queries.clone().filter(|_| order.timed), 2 * state.timed);
        let stamp = |index| queries.iter().try_for_each(|queries| queue.step(Step::Timestamp(queries.clone(), index)));
        stamp(first)?;
        match command {
            Command::Dispatch(dispatch) => self.dispatch(state, &queue, dispatch, &scenes, order.layer),
            Command::Write(to, bytes) => queue.write(&side(to, TextureUsages::COPY_DST)?, bytes),
            Command::Copy { from, to } => {
                queue.copy(&side(from, TextureUsages::COPY_SRC)?, &side(to, TextureUsages::COPY_DST)?)
            }
            Command::Clear(target) => queue.clear(&side(target, TextureUsages::COPY_DST)?),
        }?;
        stamp(first + 1)?;
        state.timed += u32::from(order.timed);
        Ok(true)
    }

    fn is_idle(&self) -> bool {
        self.state.lock().busy_since.is_none()
    }

    fn timings(&self) -> Result<Option<Vec<Timing>>> {
        let state = &mut *self.state.lock();
        let Some(queries) = state.queries.clone() else {
            return Ok(self.queue.gpu().abilities.has(wgpu::Features::TIMESTAMP_QUERY).then(Vec::new));
        };
        let last = 2 * mem::take(&mut state.timed);
        let (ages, now) = (self.ages(state, &queries, last)?, Instant::now());
        let timing = |&[start, end]: &[Duration; 2]| Timing {
            start: now.checked_sub(start).unwrap_or(now),
            duration: start.saturating_sub(end),
        };
        Ok(Some(ages.as_chunks().0.iter().map(timing).collect()))
    }

    unsafe fn read(&self, from: Binding<'_>, bytes: &mut [u8]) -> Result<Option<Fault>> {
        let state = &mut *self.state.lock();
        match side(&from, TextureUsages::COPY_SRC)? {
            Bound::Buffer(buffer, range) => self.fetch_bytes(state, buffer, range, bytes),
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
