//! Branches, loops and labelled blocks, and which host changes they allow.

use std::ops;

use umbel_ir::{Constant, Exit, Inst, InstKind, Label, Region, Scalar, Site, Value, Values, Var, Vars};

use super::{Handle, Outcome, Tracer};

/// Where threads go that have panicked. The IR has no such exit, so each region that they would leave gets a plain one,
/// which no thread takes.
const STOPPED: Label = Label(u32::MAX);

fn zeros(types: &[Scalar]) -> Values {
    types.iter().map(|&ty| Value::from(Constant::zero(ty))).collect()
}

/// A region that is still being traced.
pub(super) struct Frame {
    label: Label,
    kind: FrameKind,
    /// Where its part of the tracer's `insts`, `defined` and `hosts` starts.
    pub(super) first_inst: usize,
    first_var: usize,
    first_host: usize,
    /// The types that device code breaks to it with, once some does. Until then a block exists only on the host.
    results: Option<Vec<Scalar>>,
    pub(super) site: Site,
    /// Where it last changed host data from outside it.
    host_change: Option<Site>,
}

#[derive(Clone, Copy, PartialEq)]
enum FrameKind {
    Block,
    Arm,
    Loop,
    For { start: Value, end: Value, counter: Var },
}

/// How a block or loop ended.
pub enum End {
    /// The host alone decided the way out, so there is no region, and the block's values are still visible.
    Dissolved,
    /// The results of its instruction.
    Results(Vec<Handle>),
    /// No thread reaches the code after it.
    Left,
}

/// One arm of a device branch, and the types of its results if some thread finishes it.
pub struct Arm(Box<Region>, Option<Vec<Scalar>>);

/// A mutable variable of the host.
pub(super) struct HostVariable {
    addresses: ops::Range<usize>,
    depth: usize,
}

impl Tracer {
    fn open(&mut self, kind: FrameKind) -> Label {
        let label = self.kernel.main.new_label();
        let (first_inst, first_var, first_host) = (self.insts.len(), self.defined.len(), self.hosts.len());
        self.frames.push(Frame {
            label,
            kind,
            first_inst,
            first_var,
            first_host,
            results: None,
            site: self.site,
            host_change: None,
        });
        label
    }

    /// Opens a block, which may yet become a loop.
    pub fn open_block(&mut self) -> Outcome<Label> {
        self.step()?;
        Ok(self.open(FrameKind::Block))
    }

    pub fn open_arm(&mut self) -> Label {
        self.open(FrameKind::Arm)
    }

    fn frame(&mut self, label: Label) -> Outcome<&mut Frame> {
        self.frames.iter_mut().rev().find(|frame| frame.label == label).ok_or_else(unbalanced)
    }

    pub(super) fn pop(&mut self, label: Label) -> Outcome<Frame> {
        let frame = self.frames.pop_if(|frame| frame.label == label).ok_or_else(unbalanced)?;
        self.hosts.truncate(frame.first_host);
        Ok(frame)
    }

    /// Makes a block a loop, with all that it already holds in the body.
    pub fn make_loop(&mut self, label: Label) -> Outcome<()> {
        let frame = self.frame(label)?;
        frame.kind = FrameKind::Loop;
        let Some(site) = frame.host_change else { return Ok(()) };
        self.site = site;
        Err(host_changed())
    }

    /// Moves what a block holds so far to before it.
    pub(super) fn restart(&mut self, label: Label) -> Outcome<()> {
        let (first_inst, first_var) = (self.insts.len(), self.defined.len());
        let frame = self.frame(label)?;
        (frame.first_inst, frame.first_var) = (first_inst, first_var);
        Ok(())
    }

    /// Makes the rest of a block the body of a counted loop, and gives the counter.
    pub(super) fn make_for(&mut self, label: Label, start: Handle, end: Handle) -> Outcome<Handle> {
        let (start, end) = (self.value(start)?, self.value(end)?);
        self.restart(label)?;
        let counter = self.new_var(start.ty());
        self.frame(label)?.kind = FrameKind::For { start, end, counter };
        Ok(self.handle(counter.into()))
    }

    pub fn is_loop(&mut self, label: Label) -> Outcome<bool> {
        Ok(self.frame(label)?.kind != FrameKind::Block)
    }

    /// Whether an exit was taken, so that the host must skip what follows.
    pub fn is_leaving(&self) -> bool {
        self.jump.is_some()
    }

    /// Breaks to `label`. The handles become values.
    pub fn leave(&mut self, label: Label, handles: &mut [Handle]) -> Outcome<()> {
        self.read(handles, None)?;
        self.jump = Some(Exit::Break(label, self.values(handles)?));
        Ok(())
    }

    /// Whether the device decides which threads of the innermost callable come here.
    pub fn is_conditional(&self) -> bool {
        self.frames[self.calls.depth()..].iter().any(|frame| frame.kind != FrameKind::Block || frame.results.is_some())
    }

    /// Says that a check has ended every thread that came here.
    pub fn stop(&mut self) {
        self.jump = Some(Exit::leave(STOPPED));
    }

    /// Starts the next round of a device loop.
    pub fn repeat(&mut self, label: Label) {
        self.jump = Some(Exit::Continue(label, Values::new()));
    }

    /// Breaks to `label` in the threads where `condition` is false.
    pub fn leave_unless(&mut self, condition: Handle, label: Label) -> Outcome<()> {
        let condition = self.value(condition)?;
        let stay = self.open_arm();
        let stay = self.close_arm(stay, &[])?;
        let go = self.open_arm();
        self.leave(label, &mut [])?;
        let go = self.close_arm(go, &[])?;
        self.branch(condition, stay, go).map(drop)
    }

    /// Takes a frame's instructions. Its values are out of sight from here on.
    pub(super) fn take(&mut self, frame: &Frame) -> Vec<Inst> {
        self.defined.drain(frame.first_var..).for_each(|id| self.visible[id as usize] = false);
        self.insts.split_off(frame.first_inst)
    }

    /// Makes a region of a frame. It ends with the exit that was taken, or else with `end`.
    fn seal(&mut self, frame: &mut Frame, params: Vars, end: Exit) -> Outcome<Box<Region>> {
        let exit = match (self.jump.take(), frame.kind) {
            (Some(exit), FrameKind::Block) if exit.label() == Some(STOPPED) => {
                Exit::Break(frame.label, zeros(frame.results.as_deref().unwrap_or_default()))
            }
            (Some(exit), kind) if exit.label() != Some(STOPPED) || kind == FrameKind::Arm => exit,
            _ => end,
        };
        let region = Region { label: frame.label, params, insts: self.take(frame), exit };
        if let Exit::Break(label, values) = &region.exit
            && *label != STOPPED
        {
            let target = if *label == frame.label { frame } else { self.frame(*label)? };
            target.results = Some(values.iter().map(|value| value.ty()).collect());
        }
        Ok(Box::new(region))
    }

    /// Ends an arm, which gives `results` unless an exit was taken.
    pub fn close_arm(&mut self, label: Label, results: &[Handle]) -> Outcome<Arm> {
        let end = Exit::Break(label, self.values(results)?);
        let mut frame = self.pop(label)?;
        Ok(Arm(self.seal(&mut frame, Vars::new(), end)?, frame.results))
    }

    /// Appends a device branch, and gives its results unless both arms leave.
    pub fn branch(&mut self, condition: Value, then: Arm, otherwise: Arm) -> Outcome<Option<Vec<Handle>>> {
        let (types, mut arms, mut has_stopped) = (then.1.or(otherwise.1), [then.0, otherwise.0], false);
        for arm in arms.iter_mut().filter(|arm| arm.exit.label() == Some(STOPPED)) {
            (arm.exit, has_stopped) = (Exit::Break(arm.label, zeros(types.as_deref().unwrap_or_default())), true);
        }
        let [then, otherwise] = arms;
        let results = self.control(InstKind::If { condition, then, otherwise }, types)?;
        if has_stopped && results.is_none() {
            self.stop();
        }
        Ok(results)
    }

    fn control(&mut self, kind: InstKind, types: Option<Vec<Scalar>>) -> Outcome<Option<Vec<Handle>>> {
        let results = self.inst(kind, types.as_deref().unwrap_or_default())?;
        if types.is_none() {
            self.jump = Some(Exit::Unreachable);
        }
        Ok(types.map(|_| results))
    }

    /// Ends a block or a loop.
    pub fn close(&mut self, label: Label) -> Outcome<End> {
        let mut frame = self.pop(label)?;
        let again = Exit::Continue(label, Values::new());
        let kind = match frame.kind {
            FrameKind::Block if frame.results.is_none() => {
                self.jump.take_if(|exit| exit.label() == Some(label));
                return Ok(if self.is_leaving() { End::Left } else { End::Dissolved });
            }
            FrameKind::Block => InstKind::Block(self.seal(&mut frame, Vars::new(), Exit::leave(label))?),
            FrameKind::Loop => InstKind::Loop { init: Values::new(), body: self.seal(&mut frame, Vars::new(), again)? },
            FrameKind::For { start, end, counter } => {
                frame.results = Some(Vec::new());
                let body = self.seal(&mut frame, Vars::from_slice(&[counter]), again)?;
                InstKind::For { start, end, init: Values::new(), body }
            }
            FrameKind::Arm => return Err(unbalanced()),
        };
        self.site = frame.site;
        Ok(self.control(kind, frame.results)?.map_or(End::Left, End::Results))
    }

    pub(super) fn check_closed(&self) -> Outcome<()> {
        if self.frames.is_empty() { Ok(()) } else { Err(unbalanced()) }
    }

    /// Lets tracing go on after code that no thread finishes.
    pub fn resume(&mut self) {
        self.jump = None;
    }

    /// Records a mutable host variable, and gives its depth.
    pub fn declare_host(&mut self, addresses: ops::Range<usize>) -> usize {
        self.hosts.push(HostVariable { addresses, depth: self.frames.len() });
        self.frames.len()
    }

    /// The depth of the host variable that holds this address.
    pub fn host_depth(&self, address: usize) -> Option<usize> {
        self.hosts.iter().rev().find(|host| host.addresses.contains(&address)).map(|host| host.depth)
    }

    /// Allows a change to host data of this depth only if every thread that may see the change has passed it once.
    pub fn change_host(&mut self, depth: usize) -> Outcome<()> {
        self.calls.note_host_change(depth);
        // The outermost frame does not count: a thread that has left it sees nothing more.
        for frame in self.frames.iter_mut().skip(depth.max(1)) {
            if frame.kind != FrameKind::Block || frame.results.is_some() {
                return Err(host_changed());
            }
            frame.host_change = Some(self.site);
        }
        Ok(())
    }
}

fn host_changed() -> String {
    "a host variable is changed under a device condition or in a device loop, where tracing passes just once; make it \
     a device variable, such as `let mut count = 0`"
        .into()
}

fn unbalanced() -> String {
    "control flow left a traced block unseen; a macro in a kernel cannot hide `return`, `break`, `continue` or `?`"
        .into()
}
