//! What surrounds a kernel on a GPU: where its thread is, how a fault is recorded, and zeros in shared memory.

use std::{collections::BTreeSet, mem};

use bytemuck::{Pod, Zeroable};
use umbel_ir::{
    ArgumentLayout, AtomicOp, Builder, Constant, Exit, Function, Id, Index, Inst, InstKind, Kernel, Layout, Op, Param,
    ParamId, ParamKind, Place, Region, Root,
    Scalar::{I32, U32, U64},
    Value, Values, WarpOp,
    passes::rewrite,
};

use super::translate::words;

/// What the stream adds to each dispatch's arguments.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Launch {
    /// The size of the whole dispatch.
    pub size: [u32; 3],
    /// The first block of this part of it.
    pub origin: [u32; 3],
    /// Names the shader to its stream.
    pub shader: u32,
    /// A zero that no compiler can see through.
    pub zero: u32,
}

/// What the first thread to fault leaves for the host.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct FaultRecord {
    /// One of the program's checks, counted from 1; 0 until there is a fault.
    pub check: u32,
    pub shader: u32,
    /// The low and the high half of each.
    pub values: [[u32; 2]; 2],
    pub thread: [u32; 3],
}

/// Where things are among the words that a shader gets as arguments. The argument block comes first.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    pub launch: usize,
    /// For each parameter, the byte at which its range starts in its binding.
    pub starts: usize,
    pub len: usize,
}

impl Frame {
    pub fn of(params: &[Param]) -> Self {
        let launch = ArgumentLayout::of(params).size as usize / 4;
        // The launch and the fault record are parameters too, and the second has a length.
        let starts = launch + size_of::<Launch>() / 4 + 1;
        Self { launch, starts, len: starts + params.len() + 2 }
    }
}

/// Reads [`Launch::zero`].
pub(super) fn hidden_zero(builder: &mut Builder, launch: ParamId) -> Value {
    builder.descriptor(launch, mem::offset_of!(Launch, zero) as u32)
}

/// The same value, after an `Or` or `Xor` of its bits with a [hidden zero](hidden_zero).
pub(super) fn hide(builder: &mut Builder, op: Op, value: Value, zero: Value) -> Value {
    let bits = builder.bitcast(value, value.ty().unsigned());
    let zero = builder.cast(zero, bits.ty());
    let bits = builder.op(op, [bits, zero]);
    builder.bitcast(bits, value.ty())
}

pub(super) struct Entry {
    pub launch: ParamId,
    faults: ParamId,
    pub block: [u32; 3],
    pub workgroup: [u32; 3],
    pub checks: Vec<(u32, u32)>,
    /// The locals that hold a thread's fault until its end: the check, and the halves of its values.
    noted: Vec<Place>,
    /// Their declarations.
    prologue: Vec<Inst>,
}

impl Entry {
    /// Adds the parameters, and settles the shape of a block.
    pub fn new(kernel: &mut Kernel, limits: &wgpu::Limits) -> Self {
        let (mut rank, mut uses_warps) = (1, false);
        kernel.main.body.for_each_inst(&mut |inst| match inst.kind {
            InstKind::Id(Id::Dispatch(axis)) => rank = rank.max(usize::from(axis) + 1),
            InstKind::Id(Id::Lane) | InstKind::Warp(..) => uses_warps = true,
            _ => {}
        });
        let usual = match limits.max_compute_invocations_per_workgroup {
            256.. => [[256, 1, 1], [32, 8, 1], [16, 4, 4]],
            _ => [[64, 1, 1], [8, 8, 1], [4, 4, 4]],
        };
        let block = kernel.options.block_size.unwrap_or(usual[rank - 1]);
        // Only in a single row are warps sure to be consecutive threads.
        let as_row = uses_warps
            || block[1] > limits.max_compute_workgroup_size_y
            || block[2] > limits.max_compute_workgroup_size_z;
        let workgroup = if as_row { [block.iter().product(), 1, 1] } else { block };
        kernel.options.block_size = Some(workgroup);
        let launch = ParamKind::Value(Layout::array(U32, size_of::<Launch>() as u32 / 4));
        Self {
            launch: kernel.add_param(Param::new("launch", launch, false)),
            faults: kernel.add_param(Param::new("faults", ParamKind::Buffer(U32.into()), true)),
            block,
            workgroup,
            checks: Vec::new(),
            noted: Vec::new(),
            prologue: Vec::new(),
        }
    }

    /// For each axis the ids `Dispatch`, `Size`, `Block` and `Thread`, from the API's own two; and whether the thread
    /// lies past the dispatch's edge.
    fn ids(&self, builder: &mut Builder) -> ([[Value; 4]; 3], Option<Value>) {
        let mut outside = None;
        let mut below = 1;
        let axes = [0, 1, 2].map(|axis: u8| {
            let (at, extent) = (4 * u32::from(axis), self.block[usize::from(axis)]);
            let size = builder.descriptor(self.launch, mem::offset_of!(Launch, size) as u32 + at);
            let origin = builder.descriptor(self.launch, mem::offset_of!(Launch, origin) as u32 + at);
            let block = builder.id(Id::Block(axis));
            let block = builder.op(Op::Add, [block, origin]);
            if extent == 1 {
                return [block, size, block, 0u32.into()];
            }
            let thread = if self.workgroup == self.block {
                builder.id(Id::Thread(axis))
            } else {
                let index = builder.id(Id::Thread(0));
                let index = builder.op(Op::Div, [index, below.into()]);
                builder.op(Op::Rem, [index, extent.into()])
            };
            below *= extent;
            // The thread's own id could wrap round; its block's first cannot.
            let first = builder.op(Op::Mul, [block, extent.into()]);
            let room = builder.op(Op::Sub, [size, first]);
            let past = builder.op(Op::Le, [room, thread]);
            outside = Some(outside.map_or(past, |outside| builder.op(Op::Or, [outside, past])));
            [builder.op(Op::Add, [first, thread]), size, block, thread]
        });
        (axes, outside)
    }

    /// Ends the threads that lie past the dispatch's edge. From here on `Block` and `Thread` are the API's own ids.
    pub fn place_threads(&self, kernel: &mut Kernel) {
        let main = kernel.main.body.label;
        let mut builder = Builder::new(&mut kernel.main);
        let (axes, outside) = self.ids(&mut builder);
        if let Some(outside) = outside {
            builder.exit_if(outside, Exit::leave(main));
        }
        let prologue = builder.finish();
        rewrite(&mut kernel.main, |out, inst| {
            let (axis, which) = match inst.kind {
                InstKind::Id(Id::Dispatch(axis)) => (axis, 0),
                InstKind::Id(Id::Size(axis)) => (axis, 1),
                InstKind::Id(Id::Block(axis)) => (axis, 2),
                InstKind::Id(Id::Thread(axis)) => (axis, 3),
                _ => return out.push(inst),
            };
            out.replace(&inst.results, &[axes[usize::from(axis)][which]]);
        });
        kernel.main.body.insts.splice(0..0, prologue);
    }

    /// A shader compiler may assume that every loop ends, and drop checks by that reasoning. So each uncounted loop
    /// gets an exit that is never taken, though no compiler can tell: an even counter meets an odd argument.
    pub fn keep_loops_finite(&self, function: &mut Function) {
        let main = function.body.label;
        rewrite(function, |out, mut inst| {
            if let InstKind::Loop { body, .. } = &mut inst.kind {
                let counter = Place::fixed(Root::Local(out.local(U32.into())), 0);
                let zero = hidden_zero(out, self.launch);
                let odd = out.op(Op::Add, [zero, 1u32.into()]);
                let mut builder = Builder::new(out.function);
                let even = builder.load(counter.clone(), U32);
                let met = builder.op(Op::Eq, [even, odd]);
                builder.exit_if(met, Exit::leave(main));
                let next = builder.op(Op::Add, [even, 2u32.into()]);
                builder.store(counter, next);
                body.insts.splice(0..0, builder.finish());
            }
            out.push(inst);
        });
    }

    /// NVIDIA's driver 580 drops the negation of an integer when it fuses the `min` and `max` after it.
    pub fn hide_negations(&self, function: &mut Function) {
        rewrite(function, |out, inst| match &inst.kind {
            InstKind::Op(Op::Neg, x) if matches!(x[0].ty(), I32 | U32) => {
                let zero = hidden_zero(out, self.launch);
                let zero = out.bitcast(zero, x[0].ty());
                let negated = out.op(Op::Sub, [zero, x[0]]);
                out.replace(&inst.results, &[negated]);
            }
            _ => out.push(inst),
        });
    }

    /// If a value is the same in all lanes, lavapipe gives every lane what the first one shuffled, even where that came
    /// from a lane that takes no part. So each value seems to depend on its lane.
    pub fn vary_shuffles(&self, function: &mut Function) {
        rewrite(function, |out, mut inst| {
            if let InstKind::Warp(WarpOp::Shuffle(_), value) = &mut inst.kind {
                let (zero, lane) = (hidden_zero(out, self.launch), out.id(Id::Lane));
                let zero = out.op(Op::And, [zero, lane]);
                *value = hide(out, Op::Or, *value, zero);
            }
            out.push(inst);
        });
    }

    /// Makes each check a branch that notes the fault and returns.
    pub fn note_faults(&mut self, function: &mut Function) {
        let main = function.body.label;
        let mut builder = Builder::new(function);
        self.noted = (0..5).map(|_| Place::fixed(Root::Local(builder.local(U32.into())), 0)).collect();
        self.prologue = builder.finish();
        rewrite(function, |out, inst| {
            let InstKind::Check { ok, fault, values } = inst.kind else { return out.push(inst) };
            self.checks.push((fault.code(), inst.site.0));
            let note = |builder: &mut Builder, _| {
                builder.store(self.noted[0].clone(), (self.checks.len() as u32).into());
                for (value, halves) in values.into_iter().zip(self.noted[1..].chunks(2)) {
                    let bits = builder.cast(value, value.ty().unsigned());
                    let low = builder.cast(bits, U32);
                    builder.store(halves[0].clone(), low);
                    if bits.ty() == U64 {
                        let high = builder.op(Op::Shr, [bits, 32u64.into()]);
                        let high = builder.cast(high, U32);
                        builder.store(halves[1].clone(), high);
                    }
                }
                Exit::leave(main)
            };
            out.branch(ok, &[], |_, label| Exit::leave(label), note);
        });
    }

    /// Sends every return through the one piece of code that records a noted fault.
    pub fn record_faults(&mut self, function: &mut Function) {
        if self.checks.is_empty() {
            return;
        }
        let outer = Function::new("").body;
        let label = function.new_label();
        let inner = mem::replace(&mut function.body, Region { label, exit: Exit::leave(label), ..outer });
        let mut builder = Builder::new(function);
        mem::take(&mut self.prologue).into_iter().for_each(|inst| builder.push(inst));
        builder.inst(InstKind::Block(Box::new(inner)), &[]);
        let word = |at: usize| Place::element(self.faults, (at as u32).into(), 0);
        let leave = |_: &mut Builder, label| Exit::leave(label);
        let check = builder.load(self.noted[0].clone(), U32);
        let passed = builder.op(Op::Eq, [check, 0u32.into()]);
        builder.exit_if(passed, Exit::leave(label));
        let claim = InstKind::Atomic { op: AtomicOp::CompareExchange(0u32.into()), place: word(0), value: check };
        let earlier = builder.inst(claim, &[U32])[0];
        let first = builder.op(Op::Eq, [earlier, 0u32.into()]);
        let record = |builder: &mut Builder, label| {
            let mut words = vec![builder.descriptor(self.launch, mem::offset_of!(Launch, shader) as u32)];
            words.extend(self.noted[1..].iter().map(|place| builder.load(place.clone(), U32)));
            words.extend(self.ids(builder).0.map(|ids| ids[0]));
            words.into_iter().zip(1..).for_each(|(value, at)| builder.store(word(at), value));
            Exit::leave(label)
        };
        builder.branch(first, &[], record, leave);
        function.body.insts = builder.finish();
    }

    /// Starts the block by clearing its shared words together. wgpu would leave that to one thread.
    pub fn clear_shared_memory(&self, kernel: &mut Kernel) {
        let mut used = BTreeSet::new();
        kernel.main.body.for_each_inst(&mut |inst| {
            if let Some(Place { root: Root::Shared(shared), .. }) = inst.kind.place() {
                used.insert(*shared);
            }
        });
        if used.is_empty() {
            return;
        }
        let mut builder = Builder::new(&mut kernel.main);
        let own = (0..3).rev().fold(0u32.into(), |outer, axis| {
            let (start, thread) = (builder.op(Op::Mul, [outer, self.workgroup[axis].into()]), Id::Thread(axis as u8));
            let thread = builder.id(thread);
            builder.op(Op::Add, [start, thread])
        });
        let threads: u32 = self.workgroup.iter().product();
        for shared in used {
            let (word, len) = words(&kernel.shared[shared.index()].layout);
            let body = builder.region(&[U32], |builder, label, round| {
                let start = builder.op(Op::Mul, [round[0], threads.into()]);
                let value = builder.op(Op::Add, [start, own]);
                let past = builder.op(Op::Le, [len.into(), value]);
                builder.exit_if(past, Exit::leave(label));
                let indices = vec![Index { value, stride: word.size(), len }];
                builder.store(Place { indices, ..Place::fixed(Root::Shared(shared), 0) }, Constant::zero(word).into());
                Exit::Continue(label, Values::new())
            });
            let (start, end) = (0u32.into(), len.div_ceil(threads).into());
            builder.inst(InstKind::For { start, end, init: Values::new(), body }, &[]);
        }
        builder.inst(InstKind::Barrier, &[]);
        let clearing = builder.finish();
        kernel.main.body.insts.splice(0..0, clearing);
    }
}
