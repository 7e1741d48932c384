//! A kernel's body as statements. Exits are `goto`s, and a thread that returns or faults really ends: barriers and
//! warp operations do not wait for threads that have.
//!
//! # Which lanes run together
//!
//! The hardware may let the lanes of a warp drift apart, but a warp operation must act on exactly the lanes that the
//! IR's structure brings to it. So the code keeps them in `mask`. A branch narrows it by a ballot, and where the paths
//! meet again it is put back. If some lanes may have left for an outer label meanwhile, the others must learn which:
//! the leavers note their destination in `jump`, come to the meeting too, vote, and only then go on.
//!
//! Lanes that wait at a meeting and lanes that wait at a barrier would wait for each other for ever. So a meeting that
//! has a barrier inside it starts with a roll call, which lanes at that barrier answer as well. If they hear any lane
//! that is at the meeting, the barrier is divergent, and they fault.
//!
//! All this is written only where a warp operation may follow.

use rustc_hash::FxHashMap;
use umbel_backend::{Error, Result};
use umbel_ir::{Exit, FaultKind, Id, Inst, InstKind, Kernel, Label, Region, Scalar, Value, Var, proof::Proved};

use super::{
    AXES, WARP_SIZE,
    expression::{atomic, operand, operation, to_bits, warp},
    place::Memory,
    text::Text,
};

/// Whether the code that was written can record a fault.
#[derive(Default)]
pub(super) struct Faults {
    pub at_all: bool,
    pub when_proved: bool,
}

pub(super) fn write_body(kernel: &Kernel, memory: &Memory<'_>, proved: &Proved, text: &mut Text<'_>) -> Result<Faults> {
    let body = &kernel.main.body;
    let mut summaries = FxHashMap::default();
    let has_warp = summarise(body, &mut FxHashMap::default(), 0, &mut summaries).has_warp;
    if has_warp {
        text.statement("u32 mask = ~0u, jump = 0;".into());
    }
    let mut writer =
        Writer { memory, proved, text, summaries, scopes: Vec::new(), count: 0, faults: Faults::default() };
    writer.enter(vec![Destination::Break(body.label)], Vec::new(), Meeting::None, true);
    writer.region(body, Context { keeps_mask: has_warp, warp_follows: false })?;
    Ok(writer.faults)
}

/// What a region holds, at any depth.
#[derive(Clone, Copy, Default)]
struct Summary {
    has_warp: bool,
    has_barrier: bool,
    /// How many levels above it the furthest exit goes, returns apart.
    escape: u32,
    /// Whether it is a loop's body that something breaks from.
    is_broken: bool,
}

impl Summary {
    fn merge(self, other: Self) -> Self {
        Self {
            has_warp: self.has_warp || other.has_warp,
            has_barrier: self.has_barrier || other.has_barrier,
            escape: self.escape.max(other.escape),
            is_broken: false,
        }
    }
}

/// `open` has the depth of each region around this one, and whether anything has broken from it.
fn summarise(
    region: &Region,
    open: &mut FxHashMap<Label, (u32, bool)>,
    depth: u32,
    summaries: &mut FxHashMap<Label, Summary>,
) -> Summary {
    open.insert(region.label, (depth, false));
    let mut summary = Summary::default();
    for inst in &region.insts {
        summary.has_warp |= matches!(inst.kind, InstKind::Warp(..));
        summary.has_barrier |= matches!(inst.kind, InstKind::Barrier);
        for inner in inst.kind.regions() {
            let inner = summarise(inner, open, depth + 1, summaries);
            summary = summary.merge(Summary { escape: inner.escape.saturating_sub(1), ..inner });
        }
    }
    if let Some((target, is_broken)) = region.exit.label().and_then(|label| open.get_mut(&label))
        && *target > 0
    {
        summary.escape = summary.escape.max(depth - *target);
        *is_broken |= matches!(region.exit, Exit::Break(..));
    }
    summary.is_broken = open[&region.label].1;
    summaries.insert(region.label, summary);
    summary
}

#[derive(Clone, Copy)]
struct Context {
    /// Whether `mask` has to be right here.
    keeps_mask: bool,
    /// Whether a warp operation may come after.
    warp_follows: bool,
}

/// What an exit names.
#[derive(Clone, Copy, PartialEq)]
enum Destination {
    Break(Label),
    Continue(Label),
}

/// What the lanes do about `mask` at the end of a scope.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Meeting {
    None,
    /// All that entered arrive, or have ended.
    Restore,
    /// Some may be on their way further out.
    Vote,
    /// Some may be at a barrier.
    RollCall,
}

impl Meeting {
    fn after(summary: Summary, has_leavers: bool, context: Context) -> Self {
        match summary {
            _ if !context.keeps_mask || !context.warp_follows => Self::None,
            Summary { has_barrier: true, .. } => Self::RollCall,
            _ if has_leavers => Self::Vote,
            Summary { has_warp: true, .. } => Self::Restore,
            _ => Self::None,
        }
    }
}

/// An instruction with regions, or one round of a loop. Exits go to its end.
struct Scope {
    /// Names its C++ label, its saved mask and its value of `jump`.
    number: u32,
    destinations: Vec<Destination>,
    /// The variables that an exit's values go to.
    variables: Vec<String>,
    meeting: Meeting,
    /// Whether the thread ends straight after it.
    is_last: bool,
    is_jumped_to: bool,
    /// The outer scopes that lanes may be bound for when they come to its meeting.
    passing: Vec<usize>,
}

struct Writer<'w, 'k> {
    memory: &'w Memory<'w>,
    proved: &'w Proved,
    text: &'w mut Text<'k>,
    summaries: FxHashMap<Label, Summary>,
    scopes: Vec<Scope>,
    count: u32,
    faults: Faults,
}

impl Writer<'_, '_> {
    fn summary(&self, inst: &Inst) -> Summary {
        let own = Summary { has_warp: matches!(inst.kind, InstKind::Warp(..)), ..Summary::default() };
        inst.kind.regions().map(|region| self.summaries[&region.label]).fold(own, Summary::merge)
    }

    fn enter(&mut self, destinations: Vec<Destination>, variables: Vec<String>, meeting: Meeting, is_last: bool) {
        let number = self.count;
        self.count += 1;
        if meeting != Meeting::None {
            self.text.statement(format!("const u32 mask{number} = mask;"));
        }
        self.scopes.push(Scope {
            number,
            destinations,
            variables,
            meeting,
            is_last,
            is_jumped_to: false,
            passing: vec![],
        });
    }

    fn leave(&mut self) {
        let Scope { number, meeting, is_jumped_to, passing, .. } = self.scopes.pop().expect("a scope was entered");
        if is_jumped_to {
            self.text.line(format!("end{number}:;"));
        }
        match meeting {
            Meeting::None => {}
            Meeting::Restore => self.text.statement(format!("mask = mask{number};")),
            Meeting::Vote => self.text.statement(format!("mask = __ballot_sync(mask{number}, jump == 0);")),
            Meeting::RollCall => {
                self.text.statement(format!("mask = __ballot_sync(__ballot_sync(mask{number}, true), jump == 0);"));
            }
        }
        for target in passing {
            let goto = self.route(target, true);
            self.text.statement(format!("if (jump == {}) {{ {goto} }}", self.scopes[target].number));
        }
    }

    /// The statements that take a lane to a scope's end, by way of each vote between here and there.
    fn route(&mut self, target: usize, is_jumping: bool) -> String {
        let stop = (target + 1..self.scopes.len()).rfind(|&index| self.scopes[index].meeting >= Meeting::Vote);
        let note = match (stop, is_jumping) {
            (Some(_), false) => format!("jump = {}; ", self.scopes[target].number),
            (None, true) => "jump = 0; ".into(),
            _ => String::new(),
        };
        let scope = &mut self.scopes[stop.unwrap_or(target)];
        scope.is_jumped_to = true;
        if stop.is_some() && !scope.passing.contains(&target) {
            scope.passing.push(target);
        }
        format!("{note}goto end{};", scope.number)
    }

    /// The index of the scope that an exit goes to.
    fn target(&self, exit: &Exit) -> Option<usize> {
        let destination = match *exit {
            Exit::Break(label, _) => Destination::Break(label),
            Exit::Continue(label, _) => Destination::Continue(label),
            Exit::Unreachable => return None,
        };
        self.scopes.iter().rposition(|scope| scope.destinations.contains(&destination))
    }

    fn region(&mut self, region: &Region, context: Context) -> Result<()> {
        let target = self.target(&region.exit).filter(|&target| !self.scopes[target].is_last);
        let last_warp = region.insts.iter().rposition(|inst| self.summary(inst).has_warp);
        for (index, inst) in region.insts.iter().enumerate() {
            let is_last = index + 1 == region.insts.len() && target.is_none();
            let warp_follows = !is_last && (context.warp_follows || Some(index) < last_warp);
            self.text.locate(inst.site);
            self.instruction(inst, Context { warp_follows, ..context }, is_last)?;
        }
        let Some(target) = target else {
            if self.scopes.len() > 1 {
                self.text.statement("return;".into());
            }
            return Ok(());
        };
        for (variable, &value) in self.scopes[target].variables.iter().zip(region.exit.values()) {
            self.text.statement(format!("{variable} = {};", operand(value)));
        }
        if target + 1 < self.scopes.len() {
            let goto = self.route(target, false);
            self.text.statement(goto);
        }
        Ok(())
    }

    fn instruction(&mut self, inst: &Inst, context: Context, is_last: bool) -> Result<()> {
        let ty = || inst.results[0].ty;
        let expression = match &inst.kind {
            InstKind::Op(op, operands) => operation(*op, operands, ty())?,
            InstKind::Id(id) => id_expression(*id),
            InstKind::Load(place) if ty() == Scalar::Bool => format!("{} != 0", self.memory.lvalue(place, ty())),
            InstKind::Load(place) if self.proved.settles(inst) => {
                format!("proved ? 0 : {}", self.memory.lvalue(place, ty()))
            }
            InstKind::Load(place) => self.memory.lvalue(place, ty()),
            InstKind::Atomic { op, place, value } => atomic(*op, &self.memory.lvalue(place, ty()), *value)?,
            InstKind::Warp(op, value) => warp(*op, *value)?,
            InstKind::Declare(local) => self.memory.declare(*local),
            InstKind::Store(place, value) => {
                format!("{} = {};", self.memory.lvalue(place, value.ty()), operand(*value))
            }
            InstKind::Check { ok, fault, values } => {
                let is_proved = self.proved.settles(inst);
                let condition = format!("{}!{}", if is_proved { "!proved && " } else { "" }, operand(*ok));
                self.fault_if(&condition, is_proved, *fault, inst, *values)
            }
            InstKind::Barrier => self.barrier(inst),
            InstKind::If { .. } | InstKind::Block(_) | InstKind::Loop { .. } | InstKind::For { .. } => {
                return self.construct(inst, context, is_last);
            }
            InstKind::Call(..)
            | InstKind::Print(..)
            | InstKind::Trace { .. }
            | InstKind::ImageRead { .. }
            | InstKind::ImageWrite { .. } => {
                return Err(Error::Internal("a call, a print or an image was not lowered for CUDA".into()));
            }
        };
        self.text.statement(match inst.results.first() {
            Some(&result) => format!("const {} {} = {expression};", result.ty, name(result)),
            None => expression,
        });
        Ok(())
    }

    fn fault_if(
        &mut self,
        condition: &str,
        is_proved: bool,
        kind: FaultKind,
        inst: &Inst,
        values: [Value; 2],
    ) -> String {
        self.faults.at_all = true;
        self.faults.when_proved |= !is_proved;
        let [a, b] = values.map(|value| to_bits(value.ty(), &operand(value)));
        format!("if ({condition}) FAULT({:#x}, {}, {a}, {b});", kind.code(), inst.site.0)
    }

    fn barrier(&mut self, inst: &Inst) -> String {
        let meetings = self.scopes.iter().rev().filter(|scope| scope.meeting == Meeting::RollCall);
        let calls: Vec<_> = meetings.map(|scope| format!("__ballot_sync(mask{}, false)", scope.number)).collect();
        if !calls.is_empty() {
            let check = self.fault_if(&calls.join(" || "), false, FaultKind::DivergentBarrier, inst, [0u32.into(); 2]);
            self.text.statement(check);
        }
        // Unlike `__syncthreads`, this is defined when the lanes of a warp do not come to it together.
        "__barrier_sync(0);".into()
    }

    fn construct(&mut self, inst: &Inst, context: Context, is_last: bool) -> Result<()> {
        let summary = self.summary(inst);
        let results: Vec<_> = inst.results.iter().map(|&result| name(result)).collect();
        let initial: &[Value] = if let InstKind::For { init, .. } = &inst.kind { init } else { &[] };
        for (index, result) in inst.results.iter().enumerate() {
            let value = initial.get(index).map_or(String::new(), |&value| format!(" = {}", operand(value)));
            self.text.statement(format!("{} {}{value};", result.ty, name(*result)));
        }
        let destinations = inst.kind.regions().map(|region| Destination::Break(region.label)).collect();
        let meeting = Meeting::after(summary, summary.escape > 0, context);
        self.enter(destinations, results.clone(), meeting, is_last);
        let inner = Context { keeps_mask: summary.has_warp, ..context };
        match &inst.kind {
            InstKind::If { condition, then, otherwise } => {
                let condition = operand(*condition);
                if summary.has_warp {
                    self.text
                        .statement(format!("mask &= __ballot_sync(mask, {condition}) ^ ({condition} ? 0u : ~0u);"));
                }
                self.text.open(format!("if ({condition})"));
                self.region(then, inner)?;
                if !otherwise.insts.is_empty() || otherwise.exit != Exit::leave(otherwise.label) {
                    self.text.otherwise();
                    self.region(otherwise, inner)?;
                }
            }
            InstKind::Block(body) => {
                self.text.open(String::new());
                self.region(body, inner)?;
            }
            InstKind::Loop { init, body } => {
                let carried: Vec<_> = body.params.iter().map(|&param| format!("next_{}", name(param))).collect();
                for (variable, &value) in carried.iter().zip(init) {
                    self.text.statement(format!("{} {variable} = {};", value.ty(), operand(value)));
                }
                self.text.open("for (;;)".into());
                // C++ lets a compiler assume that a loop with no effects ends.
                self.text.statement("asm volatile(\"\");".into());
                self.round(body, &body.params, carried, inner)?;
            }
            InstKind::For { start, end, body, .. } => {
                let (ty, counter) = (start.ty(), name(body.params[0]));
                let mut test = format!("{counter} < {}", operand(*end));
                if summary.has_warp {
                    test = format!("mask = __ballot_sync(mask, {test}), {test}");
                }
                self.text.open(format!("for ({ty} {counter} = {}; {test}; ++{counter})", operand(*start)));
                self.round(body, &body.params[1..], results, inner)?;
            }
            _ => unreachable!("only these have regions"),
        }
        self.text.close();
        self.leave();
        Ok(())
    }

    /// The body of a loop. Its `params` are copies of the `carried` variables, so an exit may assign those in any order.
    fn round(&mut self, body: &Region, params: &[Var], carried: Vec<String>, context: Context) -> Result<()> {
        for (&param, variable) in params.iter().zip(&carried) {
            self.text.statement(format!("const {} {} = {variable};", param.ty, name(param)));
        }
        let summary = self.summaries[&body.label];
        let context = Context { warp_follows: context.warp_follows || summary.has_warp, ..context };
        let meeting = Meeting::after(summary, summary.escape > 0 || summary.is_broken, context);
        self.enter(vec![Destination::Continue(body.label)], carried, meeting, false);
        self.text.open(String::new());
        self.region(body, context)?;
        self.text.close();
        self.leave();
        Ok(())
    }
}

fn name(var: Var) -> String {
    operand(var.into())
}

fn id_expression(id: Id) -> String {
    match id {
        Id::Dispatch(axis) => AXES[usize::from(axis)].into(),
        Id::Size(axis) => format!("launch.size[{axis}]"),
        Id::Block(axis) => format!("block_{}", AXES[usize::from(axis)]),
        Id::Thread(axis) => format!("threadIdx.{}", AXES[usize::from(axis)]),
        Id::Lane => "lane()".into(),
        Id::WarpSize => WARP_SIZE.to_string(),
    }
}
