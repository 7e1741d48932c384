//! The function around a kernel's body: its loop over warps, and where each lane's thread is.

use std::mem::offset_of;

use umbel_ir::{ArgumentLayout, Id, Op, Scalar, Site, Variable};

use super::{
    Emitter, Module,
    barrier::{FINISHED, has_barrier},
    lanes::Lanes,
    reg::{Elem, Reg, Ty},
    writer::{Odds, Writer},
};
use crate::{
    abi::{FaultRecord, Header, Launch, Mapping, Status},
    plan::{Plan, id_varies},
};

pub(super) const LAUNCH: Reg = Reg::named(Ty::PTR, "launch");
pub(super) const SPILL: Reg = Reg::named(Ty::PTR, "lanes");
const START: [Reg; 3] = [Reg::named(Ty::I32, "x"), Reg::named(Ty::I32, "y"), Reg::named(Ty::I32, "z")];
const END: Reg = Reg::named(Ty::I32, "end");
/// Known only once the body is written.
pub(super) const FRAME_SIZE: Reg = Reg::named(Ty::I64, "frame.size");

/// Where the current warp is.
pub(super) struct Position {
    /// The x of its first thread, or its index in its block.
    warp: Reg,
    /// Its locals, and what it keeps across barriers.
    pub frame: Reg,
}

/// The offset of each variable when it is repeated `times`, and then their end.
fn lay_out(variables: &[Variable], start: u64, times: u32) -> Vec<u64> {
    let sizes = variables.iter().map(|variable| u64::from(variable.layout.size()) * u64::from(times));
    sizes.fold(vec![start], |mut offsets, size| {
        offsets.push(offsets[offsets.len() - 1] + size.next_multiple_of(64));
        offsets
    })
}

impl<'p> Emitter<'p> {
    pub(super) fn new(plan: &'p Plan<'p>) -> Self {
        let mut w = Writer::default();
        w.segments.push(String::new());
        let locals = lay_out(&plan.main.locals, 64, plan.lanes);
        let mut definitions = vec![None; plan.main.var_count as usize];
        plan.main.body.for_each_inst(&mut |inst| {
            inst.results.iter().for_each(|result| definitions[result.index()] = Some(&inst.kind));
        });
        Self {
            plan,
            lanes: plan.lanes,
            arguments: ArgumentLayout::of(&plan.kernel.params),
            values: vec![None; plan.main.var_count as usize],
            definitions,
            moved: Default::default(),
            spans: Default::default(),
            site: Site::default(),
            findings: Vec::new(),
            mask: Lanes::Uniform(Reg::TRUE),
            row: None,
            open: Vec::new(),
            position: Position { warp: START[0], frame: LAUNCH },
            shared: lay_out(&plan.kernel.shared, 0, 1),
            frame_size: locals[locals.len() - 1],
            locals,
            spill_size: 0,
            resumes: Vec::new(),
            attendance: None,
            waiting: w.slot(Reg::TRUE.ty),
            part_weight: 0,
            is_whole: false,
            next_width: None,
            next_warp: w.new_block(),
            faulted: w.new_block(),
            stopped: w.new_block(),
            w,
        }
    }

    fn shared_size(&self) -> u64 {
        self.shared[self.shared.len() - 1]
    }

    pub(super) fn module(mut self) -> Module {
        let frames = match self.plan.mapping {
            Mapping::Blocks(shape) => self.run_block(shape),
            _ => self.run_row(),
        };
        self.w.line(format_args!("ret i32 {}", Status::Done as u32));
        self.w.enter(self.faulted);
        self.record(offset_of!(FaultRecord, warp), self.position.warp);
        self.w.line(format_args!("ret i32 {}", Status::Faulted as u32));
        self.w.enter(self.stopped);
        self.w.line(format_args!("ret i32 {}", Status::Stopped as u32));

        let body = self.join_segments();
        let (texts, scratch_size) = self.modules(body, self.shared_size() + u64::from(frames) * self.frame_size);
        let usage = self.plan.kernel.params.iter().zip(&self.plan.usage).filter(|(param, _)| param.is_resource());
        let header = Header {
            lanes: self.lanes,
            mapping: self.plan.mapping,
            shared_size: self.shared_size(),
            scratch_size,
            cost: self.plan.cost,
            usage: usage.map(|(_, usage)| usage.clone()).collect(),
        };
        Module { texts, header, findings: self.findings }
    }

    fn launch_word(&mut self, offset: usize) -> Reg {
        self.w.load_constant(Ty::I32, LAUNCH, offset)
    }

    fn size(&mut self, axis: u8) -> Reg {
        self.launch_word(offset_of!(Launch, size) + 4 * usize::from(axis))
    }

    fn word_op(&mut self, op: Op, a: Lanes, b: Reg) -> Lanes {
        let result = if op == Op::Lt { Scalar::Bool } else { Scalar::U32 };
        self.apply(op, &[a, Lanes::Uniform(b)], Scalar::U32, result)
    }

    /// Keeps only the lanes whose `offset` from `start` is before `end`.
    fn clip(&mut self, offset: Lanes, start: Reg, end: Reg) {
        let room = self.w.binary("sub", end, start);
        let inside = self.word_op(Op::Lt, offset, room);
        self.mask = self.restrict(&inside, true);
    }

    /// Returns the number of frames.
    fn run_row(&mut self) -> u32 {
        let tiles = self.plan.mapping == Mapping::Tiles;
        let mut full = Reg::i32(self.lanes);
        if tiles {
            let shift = self.launch_word(offset_of!(Launch, tile_shift));
            full = self.w.binary("shl", Reg::i32(1), shift);
        }
        let (x, next_width, head) = (self.w.slot_with(START[0]), self.w.slot_with(full), self.w.new_block());
        self.cut();
        self.w.jump(head);
        self.w.enter(head);
        self.position = Position { warp: self.w.get(x), frame: self.scratch() };
        let (width, room) = (self.w.get(next_width), self.w.binary("sub", END, self.position.warp));
        self.w.set(next_width, full);
        self.next_width = (!tiles).then_some(next_width);
        let (across, threads) = (self.offset(0), self.w.intrinsic("umin", "", &[room, width]));
        self.clip(across, Reg::i32(0), threads);
        self.row = (!tiles).then(|| (self.mask.clone(), threads));
        if tiles {
            let (down, height) = (self.offset(1), self.size(1));
            self.clip(down, START[1], height);
        }
        self.block(&self.plan.main.body, &[]);
        let next = self.w.binary("add", self.position.warp, width);
        self.w.set(x, next);
        let (more, done) = (self.w.compare("icmp ugt", room, width), self.w.new_block());
        self.w.branch(more, head, done, Odds::Even);
        self.w.enter(done);
        1
    }

    /// Gives each warp a turn until none waits at a barrier. Returns the number of frames.
    fn run_block(&mut self, shape: [u32; 3]) -> u32 {
        let threads: u32 = shape.iter().product();
        let (warps, barriers) = (threads.div_ceil(self.lanes), has_barrier(&self.plan.main.body));
        let [round, head, resume, start, finished] = [(); 5].map(|()| self.w.new_block());
        let (warp, fresh) = (self.w.slot(Ty::I32), self.w.slot_with(Reg::TRUE));
        self.cut();
        self.w.jump(round);
        self.w.enter(round);
        self.w.set(warp, Reg::i32(0));
        self.w.set(self.waiting, Reg::FALSE);
        self.w.jump(head);
        self.w.enter(head);
        let (index, scratch) = (self.w.get(warp), self.scratch());
        let mut frame = self.w.offset(scratch, Reg::i64(self.shared_size() as i64));
        if barriers {
            let index = self.w.convert("zext", index, Elem::I64);
            let offset = self.w.binary("mul", index, FRAME_SIZE);
            frame = self.w.offset(frame, offset);
        }
        self.position = Position { warp: index, frame };
        self.cut();
        let is_fresh = self.w.get(fresh);
        self.w.branch(is_fresh, start, resume, Odds::Even);

        self.w.segments.push(String::new());
        self.w.enter(start);
        if !threads.is_multiple_of(self.lanes) {
            let linear = self.linear_thread();
            self.clip(linear, Reg::i32(0), Reg::i32(threads));
        }
        for axis in (0..3).filter(|&axis| shape[usize::from(axis)] > 1) {
            let (offset, origin, size) = (self.offset(axis), self.origin(axis), self.size(axis));
            self.clip(offset, origin, size);
        }
        let mask = self.active();
        let any = self.any(mask);
        self.w.proceed_if(any, finished, Odds::Likely);
        self.attendance = barriers.then(|| self.w.slot_with(mask));
        self.block(&self.plan.main.body, &[]);
        self.w.jump(finished);
        self.w.enter(finished);
        self.w.store(Reg::i32(FINISHED), frame);
        self.w.jump(self.next_warp);

        self.w.enter(resume);
        let state = self.w.load(Ty::I32, frame);
        let cases: String = (1..).zip(&self.resumes).map(|(number, block)| format!(" i32 {number}, {block}")).collect();
        let next_warp = self.next_warp;
        self.w.line(format_args!("switch {state}, {next_warp} [{cases} ]"));

        self.w.enter(next_warp);
        let next = self.w.binary("add", index, Reg::i32(1));
        self.w.set(warp, next);
        let all_ran = self.w.compare("icmp eq", next, Reg::i32(warps));
        self.w.proceed_if(all_ran, head, Odds::Even);
        self.w.set(fresh, Reg::FALSE);
        let waiting = self.w.get(self.waiting);
        let all_ended = self.w.not(waiting);
        self.w.proceed_if(all_ended, round, Odds::Even);
        if barriers { warps } else { 1 }
    }

    /// Each lane's index in its block.
    fn linear_thread(&mut self) -> Lanes {
        Lanes::exact_line(self.w.binary("mul", self.position.warp, Reg::i32(self.lanes)), 1)
    }

    /// The dispatch id from which lanes are [offset](Self::offset).
    fn origin(&mut self, axis: u8) -> Reg {
        let axis = usize::from(axis);
        match self.plan.mapping {
            Mapping::Blocks(shape) => self.w.binary("mul", START[axis], Reg::i32(shape[axis])),
            _ if axis == 0 => self.position.warp,
            _ => START[axis],
        }
    }

    /// Each lane's position in its row, tile or block.
    fn offset(&mut self, axis: u8) -> Lanes {
        let (lanes, lane) = (self.lanes, Lanes::exact_line(Reg::i32(0), 1));
        match (self.plan.mapping, axis) {
            (Mapping::Rows, 0) => lane,
            (Mapping::Tiles, 0 | 1) => {
                let shift = self.launch_word(offset_of!(Launch, tile_shift));
                let shift = self.w.splat(shift, lanes);
                let row = self.w.binary("lshr", Reg::ramp(lanes, 1), shift);
                let row_start = self.w.binary("shl", row, shift);
                Lanes::Vector(if axis == 1 { row } else { self.w.binary("sub", Reg::ramp(lanes, 1), row_start) })
            }
            (Mapping::Blocks(shape), _) if shape[usize::from(axis)] > 1 => {
                let (step, extent) = (shape[..usize::from(axis)].iter().product(), shape[usize::from(axis)]);
                let in_one_row = step == 1 && (extent.is_multiple_of(lanes) || extent == shape.iter().product());
                let linear = self.linear_thread();
                let first = linear.line().map_or(Reg::i32(0), |line| line.base);
                let varies = id_varies(self.plan.mapping, lanes, Id::Thread(axis));
                let linear = if varies && !in_one_row { self.vector(&linear) } else { first };
                let rows = self.w.binary("udiv", linear, Reg::int(linear.ty, u32::into(step)));
                let position = self.w.binary("urem", rows, Reg::int(linear.ty, extent.into()));
                if in_one_row { Lanes::exact_line(position, 1) } else { Lanes::of(position) }
            }
            _ => Lanes::Uniform(Reg::i32(0)),
        }
    }

    pub(super) fn id(&mut self, id: Id) -> Lanes {
        match id {
            Id::Dispatch(axis) => {
                let (offset, origin) = (self.offset(axis), self.origin(axis));
                self.word_op(Op::Add, offset, origin)
            }
            Id::Size(axis) => Lanes::Uniform(self.size(axis)),
            Id::Block(axis) => Lanes::Uniform(START[usize::from(axis)]),
            Id::Thread(axis) => self.offset(axis),
            Id::Lane => Lanes::exact_line(Reg::i32(0), 1),
            Id::WarpSize => Lanes::Uniform(Reg::i32(self.lanes)),
        }
    }
}
