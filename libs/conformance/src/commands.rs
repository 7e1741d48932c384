//! Seeded random lists of commands, over overlapping views and several streams, compared with running them one by one on
//! the host. The kernels are compiled once, so a list costs little more than its commands.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

use fastrand::Rng;
use umbel_lang::{prelude::*, signature};
use umbel_runtime::{Buffer, Device, Event, Result, Shader, Stream};

use crate::{Outcome, Summary, outcome::Tested};

const STREAMS: usize = 3;
const BUFFERS: usize = 4;
const LEN: usize = 768;

/// Its length is not known before it runs, so no device takes it for a small one.
#[kernel]
fn churn(from: &[u32], to: &mut [u32], key: UInt, rounds: UInt) {
    let i = dispatch_id().x;
    let mut value = to[i];
    for round in 0..rounds {
        value = value * 31 + from[(i + round) % from.len()] + key;
    }
    to[i] = value;
}

#[kernel]
fn mirror(from: &[u32], to: &mut [u32], key: UInt) {
    let i = dispatch_id().x;
    to[i] = from[from.len() - 1 - i % from.len()] * 5 + key;
}

#[kernel]
fn tally(from: &[u32], to: &mut [u32], key: UInt) {
    let value = from[dispatch_id().x];
    to[value % to.len()].fetch_add(value + key);
}

type Source = signature::Read<umbel_lang::Slice<u32>>;
type Target = signature::Write<umbel_lang::Slice<u32>>;
type Number = signature::Uniform<u32>;

/// What every list shares.
struct Bench {
    device: Device,
    churn: Shader<(Source, Target, Number, Number)>,
    mirror: Shader<(Source, Target, Number)>,
    tally: Shader<(Source, Target, Number)>,
    streams: Vec<Stream>,
}

#[derive(Clone, Debug)]
struct View {
    buffer: usize,
    range: Range<usize>,
}

impl View {
    /// Most views start and end on a coarse grid, so that they often touch without overlapping.
    fn random(rng: &mut Rng, len: Option<usize>) -> Self {
        let step = [1, 64, 64, 192][rng.usize(..4)];
        let longest = if rng.bool() { LEN } else { 192 };
        let len = len.unwrap_or_else(|| step * rng.usize(1..=longest / step));
        let start = rng.usize(..=(LEN - len) / step) * step;
        Self { buffer: rng.usize(..BUFFERS), range: start..start + len }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.buffer == other.buffer && self.range.start < other.range.end && other.range.start < self.range.end
    }
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Churn { rounds: u32 },
    Mirror,
    Tally,
    Copy,
    Write,
    Fill,
    Clear,
}

#[derive(Clone, Debug)]
struct Command {
    action: Action,
    from: View,
    to: View,
    key: u32,
}

impl Command {
    fn random(rng: &mut Rng, copies_may_overlap: bool) -> Self {
        let rounds = rng.u32(1..24);
        let kernels = [Action::Churn { rounds }, Action::Churn { rounds: 1 }, Action::Mirror, Action::Tally];
        let transfers = [Action::Copy, Action::Copy, Action::Write, Action::Fill, Action::Clear];
        let action = if rng.u8(..3) > 0 { kernels[rng.usize(..4)] } else { transfers[rng.usize(..5)] };
        let (to, is_copy) = (View::random(rng, None), matches!(action, Action::Copy));
        loop {
            // A kernel whose arguments overlapped would race with itself.
            let from = View::random(rng, is_copy.then(|| to.range.len()));
            if is_copy && copies_may_overlap || !from.overlaps(&to) {
                return Self { action, from, to, key: rng.u32(1..) };
            }
        }
    }

    fn written(&self) -> Vec<u32> {
        (0..self.to.range.len() as u32).map(|index| self.key.wrapping_mul(index + 1)).collect()
    }

    fn apply(&self, model: &mut [Vec<u32>]) {
        let (from, key) = (model[self.from.buffer][self.from.range.clone()].to_vec(), self.key);
        let to = &mut model[self.to.buffer][self.to.range.clone()];
        match self.action {
            Action::Churn { rounds } => {
                for (index, value) in to.iter_mut().enumerate() {
                    for round in 0..rounds as usize {
                        *value =
                            value.wrapping_mul(31).wrapping_add(from[(index + round) % from.len()]).wrapping_add(key);
                    }
                }
            }
            Action::Mirror => {
                let mirrored = from.iter().rev().cycle().map(|value| value.wrapping_mul(5).wrapping_add(key));
                to.iter_mut().zip(mirrored).for_each(|(to, value)| *to = value);
            }
            Action::Tally => {
                for value in from {
                    let bin = value as usize % to.len();
                    to[bin] = to[bin].wrapping_add(value).wrapping_add(key);
                }
            }
            Action::Copy => to.copy_from_slice(&from),
            Action::Write => to.copy_from_slice(&self.written()),
            Action::Fill => to.fill(key),
            Action::Clear => to.fill(0),
        }
    }

    fn is_kernel(&self) -> bool {
        matches!(self.action, Action::Churn { .. } | Action::Mirror | Action::Tally)
    }

    fn queue(&self, bench: &Bench, buffers: &[Buffer<u32>], stream: &Stream) -> Result<()> {
        let view = |view: &View| buffers[view.buffer].slice(view.range.clone());
        let (from, to, key) = (&view(&self.from)?, &view(&self.to)?, self.key);
        match self.action {
            Action::Churn { rounds } => bench.churn.dispatch_on(stream, to.len(), from, to, key, rounds),
            Action::Mirror => bench.mirror.dispatch_on(stream, to.len(), from, to, key),
            Action::Tally => bench.tally.dispatch_on(stream, from.len(), from, to, key),
            Action::Copy => to.copy_from_on(stream, from),
            Action::Write => to.write_on(stream, &self.written()),
            Action::Fill => to.fill_on(stream, key),
            Action::Clear => to.fill_on(stream, 0),
        }
    }
}

/// One list, as it is made up and run.
struct List<'a> {
    bench: &'a Bench,
    rng: Rng,
    buffers: Vec<Buffer<u32>>,
    model: Vec<Vec<u32>>,
    event: Event,
    /// The highest value whose signal is queued.
    signalled: u64,
    /// A stream that waits for the next value, and the commands since. They count as called when that is signalled.
    parked: Option<(usize, Vec<Command>)>,
    /// For each stream, the numbers of the callbacks that have run, and how many were queued.
    callbacks: [(Arc<Mutex<Vec<u32>>>, u32); STREAMS],
}

impl List<'_> {
    fn expect(&mut self, stream: usize, command: Command) {
        match &mut self.parked {
            Some((parked, commands)) if *parked == stream => commands.push(command),
            _ => command.apply(&mut self.model),
        }
    }

    fn command(&mut self) -> Command {
        Command::random(&mut self.rng, !self.bench.device.validates())
    }

    /// Signals the next value, from a stream that is free to or from the host.
    fn signal(&mut self, stream: usize) -> Result<()> {
        self.signalled += 1;
        let (parked, commands) = self.parked.take().unwrap_or((STREAMS, Vec::new()));
        commands.iter().for_each(|command| command.apply(&mut self.model));
        if parked == stream {
            self.event.signal(self.signalled);
            return Ok(());
        }
        self.bench.streams[stream].signal(&self.event, self.signalled)
    }

    /// Records a few commands, and runs them as they are and then with two buffers swapped and a new key.
    fn graph(&mut self, stream: usize) -> Result<()> {
        let (bench, mut commands) = (self.bench, (0..self.rng.usize(1..8)).map(|_| self.command()).collect::<Vec<_>>());
        let device = &bench.device;
        let queue = |command: &Command| command.queue(bench, &self.buffers, device.default_stream());
        let mut graph = device.record(|| commands.iter().try_for_each(queue))?;
        graph.run_on(&bench.streams[stream])?;
        commands.iter().for_each(|command| self.expect(stream, command.clone()));

        let reads = |command: &Command| command.is_kernel() || matches!(command.action, Action::Copy);
        let swapped = |buffer: usize| if buffer < 2 { 1 - buffer } else { buffer };
        for buffer in 0..2 {
            if commands.iter().any(|one| one.to.buffer == buffer || reads(one) && one.from.buffer == buffer) {
                graph.replace(&self.buffers[buffer], &self.buffers[swapped(buffer)])?;
            }
        }
        let (key, stream) = (self.rng.u32(..), self.rng.usize(..STREAMS));
        if commands.iter().any(Command::is_kernel) {
            graph.set("key", key)?;
        }
        graph.run_on(&bench.streams[stream])?;
        for mut command in commands.drain(..) {
            (command.from.buffer, command.to.buffer) = (swapped(command.from.buffer), swapped(command.to.buffer));
            command.key = if command.is_kernel() { key } else { command.key };
            self.expect(stream, command);
        }
        Ok(())
    }

    fn compare(&mut self, view: View, when: &str) -> Tested {
        if let Some((stream, _)) = self.parked {
            self.signal(stream)?;
        }
        let found = self.buffers[view.buffer].slice(view.range.clone())?.to_vec()?;
        let wanted = &self.model[view.buffer][view.range.clone()];
        let Some(at) = found.iter().zip(wanted).position(|(found, wanted)| found != wanted) else { return Ok(()) };
        let (element, buffer) = (view.range.start + at, view.buffer);
        Err(Outcome::Failed(format!(
            "{when}, element {element} of buffer {buffer} is {}, not {}",
            found[at], wanted[at]
        )))
    }

    fn run(&mut self) -> Tested {
        // Long runs on one stream exercise its scheduler, and frequent changes the order between streams.
        let (stickiness, mut stream) = ([1, 4, 16, 1000][self.rng.usize(..4)], self.rng.usize(..STREAMS));
        let bench = self.bench;
        for step in 0..self.rng.usize(8..80) {
            if self.rng.usize(..stickiness) == 0 {
                stream = self.rng.usize(..STREAMS);
            }
            match self.rng.u8(..80) {
                0 | 1 => self.signal(stream)?,
                2 => bench.streams[stream].wait_for(&self.event, self.rng.u64(..=self.signalled))?,
                3 if self.parked.is_none() => {
                    bench.streams[stream].wait_for(&self.event, self.signalled + 1)?;
                    self.parked = Some((stream, Vec::new()));
                }
                4 => {
                    let (log, count) = &mut self.callbacks[stream];
                    let (log, number) = (log.clone(), *count);
                    *count += 1;
                    bench.streams[stream].callback(move || log.lock().iter_mut().for_each(|log| log.push(number)))?;
                }
                5 | 6 => self.graph(stream)?,
                7 => {
                    let view = View::random(&mut self.rng, None);
                    self.compare(view, &format!("before step {step}"))?;
                }
                _ => {
                    let command = self.command();
                    command.queue(bench, &self.buffers, &bench.streams[stream])?;
                    self.expect(stream, command);
                }
            }
        }
        (0..BUFFERS).try_for_each(|buffer| self.compare(View { buffer, range: 0..LEN }, "at the end"))?;
        bench.streams.iter().try_for_each(Stream::wait)?;
        let ran =
            |(log, count): &(Arc<Mutex<Vec<u32>>>, u32)| log.lock().is_ok_and(|log| log.iter().copied().eq(0..*count));
        if self.callbacks.iter().all(ran) && self.event.value() == self.signalled {
            return Ok(());
        }
        Err(Outcome::Failed("a callback or a signal was missed, or came out of order".into()))
    }
}

impl Bench {
    fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            churn: device.compile(churn)?,
            mirror: device.compile(mirror)?,
            tally: device.compile(tally)?,
            streams: vec![device.default_stream().clone(), device.create_stream()?, device.create_stream()?],
        })
    }

    fn check(&self, seed: u64) -> Tested {
        let mut rng = Rng::with_seed(seed);
        let model: Vec<Vec<u32>> = (0..BUFFERS).map(|_| (0..LEN).map(|_| rng.u32(..)).collect()).collect();
        let buffers = model.iter().map(|values| self.device.buffer_from(values)).collect::<Result<_>>()?;
        let (event, callbacks) = (self.device.create_event(), Default::default());
        let outcome = List { bench: self, rng, buffers, model, event, signalled: 0, parked: None, callbacks }.run();
        // What a failed list leaves behind is not the next one's.
        self.streams.iter().filter(|_| outcome.is_err()).for_each(|stream| drop(stream.wait()));
        outcome
    }
}

/// Runs the list of each seed on `device`, and tells `report` of each.
pub fn run(device: &Device, seeds: Range<u64>, report: &mut dyn FnMut(&str, &Outcome)) -> Summary {
    let (bench, mut summary) = (Bench::new(device), Summary::default());
    for seed in seeds {
        let outcome = Outcome::of(|| bench.as_ref().map_err(Clone::clone)?.check(seed));
        summary.count(&outcome);
        report(&format!("commands/{seed}"), &outcome);
    }
    summary
}
