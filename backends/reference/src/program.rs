//! Flattens a kernel into steps on registers.
//!
//! Calls are expanded in place. Every jump goes forward, but for the one at the end of each loop. So if the threads
//! that are furthest behind always run first, they meet again just where the structure says: after each branch, at the
//! end of each round of a loop, and after the loop.

use std::ops::Range;

use rustc_hash::FxHashMap;
use umbel_backend::{Error, Result};
use umbel_ir::{
    ArgumentLayout, AtomicOp, Constant, Exit, FaultKind, Function, Id, Inst, InstKind, Kernel, Label, Op, Param,
    ParamId, Place, Region, Root, Scalar, Site, Table, Value, Var, Variable, WarpOp,
};

use crate::sanitizer::Checks;

/// The most bytes that the registers and locals of one block may take.
const MAX_BLOCK_STATE: u64 = 1 << 31;

/// Holds one value for each thread, as bits extended with zeros.
#[derive(Clone, Copy)]
pub struct Register {
    pub index: u32,
    pub ty: Scalar,
}

/// Names a step, through [`Program::marks`].
#[derive(Clone, Copy)]
pub struct Mark(pub u32);

#[derive(Clone, Copy)]
pub enum Space {
    Arguments,
    Locals,
    Shared,
    Table(usize),
    Resource(ParamId),
}

/// An index into an array of fixed length.
pub struct Subscript {
    pub index: Register,
    pub stride: u32,
    pub len: u32,
}

pub struct Address {
    pub space: Space,
    pub coords: Vec<Register>,
    pub subscripts: Vec<Subscript>,
    /// From the start of the space, or of a resource's element.
    pub offset: usize,
}

#[derive(Clone, Copy)]
pub enum Update {
    Apply(Op),
    Exchange,
    CompareExchange(Register),
}

#[derive(Clone, Copy)]
pub enum Exchange {
    Reduce(Op),
    Prefix(Op),
    Ballot,
    First,
    Shuffle(Register),
}

pub enum Step {
    /// An operation of fewer than three operands repeats its last.
    Op {
        op: Op,
        result: Register,
        operands: [Register; 3],
    },
    Id {
        id: Id,
        result: Register,
    },
    Move {
        to: Register,
        from: Register,
    },
    /// Fills these bytes of the locals with zeros.
    Zero(Range<usize>),
    Load {
        address: Address,
        result: Register,
    },
    Store {
        address: Address,
        value: Register,
    },
    Atomic {
        update: Update,
        address: Address,
        value: Register,
        result: Register,
    },
    ImageRead {
        address: Address,
        texel: [Register; 4],
    },
    ImageWrite {
        address: Address,
        texel: [Register; 4],
    },
    Check {
        ok: Register,
        fault: FaultKind,
        values: [Register; 2],
    },
    Warp {
        exchange: Exchange,
        value: Register,
        result: Register,
    },
    Barrier,
    Jump(Mark),
    JumpUnless(Register, Mark),
    End,
}

/// A kernel as the machine runs it.
#[derive(Default)]
pub struct Program {
    pub steps: Vec<(Step, Site)>,
    /// The position in `steps` of each mark.
    pub marks: Vec<usize>,
    pub registers: u32,
    /// The registers that hold constants.
    pub constants: FxHashMap<Constant, Register>,
    pub params: Vec<Param>,
    /// Where each parameter's record is in the argument block.
    pub records: Vec<u32>,
    pub tables: Vec<Table>,
    pub locals_size: usize,
    pub shared_size: usize,
    /// The shape of a block, if the kernel can tell.
    pub block: Option<[u32; 3]>,
    pub warp_size: u32,
    /// Whether the kernel is in the lowered form.
    pub lowered: bool,
    /// What the sanitizer looks for, if it is on.
    pub checks: Option<Checks>,
}

impl Program {
    /// Flattens a verified kernel.
    pub fn new(kernel: &Kernel, warp_size: u32, lowered: bool) -> Result<Self> {
        let mut program = Self {
            params: kernel.params.clone(),
            records: ArgumentLayout::of(&kernel.params).offsets,
            tables: kernel.tables.clone(),
            block: kernel.options.block_size.filter(|_| kernel.observes_blocks()),
            warp_size,
            lowered,
            ..Self::default()
        };
        let shared = allocate(&kernel.shared, &mut program.shared_size);
        // Nothing is recursive, so all calls of a function can use the same registers and locals.
        let mut frame = |function: &Function| {
            program.registers += function.var_count;
            let locals = allocate(&function.locals, &mut program.locals_size);
            Frame { first_register: program.registers - function.var_count, locals }
        };
        let (frames, main) = (kernel.functions.iter().map(&mut frame).collect::<Vec<_>>(), frame(&kernel.main));

        let mut flattener = Flattener {
            program,
            kernel,
            shared: &shared,
            frames: &frames,
            frame: &main,
            targets: FxHashMap::default(),
            site: Site::default(),
        };
        flattener.block(&kernel.main.body, Vec::new());
        flattener.push(Step::End);
        let program = flattener.program;

        let threads = program.block.map_or(1, |block| block.iter().product());
        if program.thread_size().saturating_mul(threads.into()) > MAX_BLOCK_STATE {
            return Err(Error::unsupported(format!(
                "the values and locals of one block take more than {MAX_BLOCK_STATE} bytes; use a smaller block"
            )));
        }
        Ok(program)
    }

    /// The bytes of one thread's registers and locals.
    pub fn thread_size(&self) -> u64 {
        8 * u64::from(self.registers) + self.locals_size as u64
    }
}

/// Puts variables one after another from `end` on.
fn allocate(variables: &[Variable], end: &mut usize) -> Vec<Range<usize>> {
    let next = |variable: &Variable| {
        let start = *end;
        *end += variable.layout.size() as usize;
        start..*end
    };
    variables.iter().map(next).collect()
}

struct Frame {
    first_register: u32,
    locals: Vec<Range<usize>>,
}

/// Where an exit goes, and where it leaves its values.
#[derive(Clone)]
struct Landing {
    mark: Mark,
    registers: Vec<Register>,
}

struct Flattener<'a> {
    program: Program,
    kernel: &'a Kernel,
    shared: &'a [Range<usize>],
    frames: &'a [Frame],
    frame: &'a Frame,
    /// For each label of the current function, the landings of a break and of a continue.
    targets: FxHashMap<Label, [Landing; 2]>,
    site: Site,
}

impl Flattener<'_> {
    fn push(&mut self, step: Step) {
        self.program.steps.push((step, self.site));
    }

    fn new_mark(&mut self) -> Mark {
        self.program.marks.push(0);
        Mark(self.program.marks.len() as u32 - 1)
    }

    fn put(&mut self, mark: Mark) {
        self.program.marks[mark.0 as usize] = self.program.steps.len();
    }

    fn temporary(&mut self, ty: Scalar) -> Register {
        self.program.registers += 1;
        Register { index: self.program.registers - 1, ty }
    }

    fn var(&self, var: Var) -> Register {
        Register { index: self.frame.first_register + var.id, ty: var.ty }
    }

    fn vars(&self, vars: &[Var]) -> Vec<Register> {
        vars.iter().map(|&var| self.var(var)).collect()
    }

    fn value(&mut self, value: Value) -> Register {
        match value {
            Value::Var(var) => self.var(var),
            Value::Const(constant) => self.program.constants.get(&constant).copied().unwrap_or_else(|| {
                let register = self.temporary(constant.ty());
                self.program.constants.insert(constant, register);
                register
            }),
        }
    }

    fn values(&mut self, values: &[Value]) -> Vec<Register> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn moves(&mut self, to: &[Register], from: &[Register]) {
        to.iter().zip(from).for_each(|(&to, &from)| self.push(Step::Move { to, from }));
    }

    fn region(&mut self, region: &Region, on_break: &Landing, on_continue: &Landing) {
        self.targets.insert(region.label, [on_break.clone(), on_continue.clone()]);
        let site = self.site;
        region.insts.iter().for_each(|inst| self.inst(inst));
        self.site = site;
        if let Some(label) = region.exit.label() {
            let landing = self.targets[&label][usize::from(matches!(region.exit, Exit::Continue(..)))].clone();
            let values = self.values(region.exit.values());
            self.moves(&landing.registers, &values);
            self.push(Step::Jump(landing.mark));
        }
    }

    fn block(&mut self, body: &Region, results: Vec<Register>) {
        let after = Landing { mark: self.new_mark(), registers: results };
        self.region(body, &after, &after);
        self.put(after.mark);
    }

    fn inst(&mut self, inst: &Inst) {
        self.site = inst.site;
        let results = self.vars(&inst.results);
        match &inst.kind {
            InstKind::If { condition, then, otherwise } => {
                let (second, after) = (self.new_mark(), Landing { mark: self.new_mark(), registers: results });
                let condition = self.value(*condition);
                self.push(Step::JumpUnless(condition, second));
                self.region(then, &after, &after);
                self.put(second);
                self.region(otherwise, &after, &after);
                self.put(after.mark);
            }
            InstKind::Block(body) => self.block(body, results),
            InstKind::Loop { init, body } => self.repeat(None, init, body, results),
            InstKind::For { start, end, init, body } => self.repeat(Some([*start, *end]), init, body, results),
            InstKind::Call(callee, arguments) => {
                let arguments = self.values(arguments);
                let body = &self.kernel.functions[callee.index()].body;
                let caller = (self.frame, std::mem::take(&mut self.targets));
                self.frame = &self.frames[callee.index()];
                self.moves(&self.vars(&body.params), &arguments);
                self.block(body, results);
                (self.frame, self.targets) = caller;
            }
            kind => self.plain(kind, &results),
        }
    }

    fn repeat(&mut self, range: Option<[Value; 2]>, init: &[Value], body: &Region, results: Vec<Register>) {
        let (params, init) = (self.vars(&body.params), self.values(init));
        let range = range.map(|range| range.map(|value| self.value(value)));
        // A continue may permute the parameters, so its values wait elsewhere for the next round.
        let waiting =
            if range.is_some() { results.clone() } else { init.iter().map(|at| self.temporary(at.ty)).collect() };
        let (head, next) = (self.new_mark(), Landing { mark: self.new_mark(), registers: waiting });
        let after = Landing { mark: self.new_mark(), registers: results };

        self.moves(&next.registers, &init);
        if let Some([start, _]) = range {
            self.moves(&params, &[start]);
        }
        self.put(head);
        if let Some([_, end]) = range {
            let more = self.temporary(Scalar::Bool);
            self.push(Step::Op { op: Op::Lt, result: more, operands: [params[0], end, end] });
            self.push(Step::JumpUnless(more, after.mark));
        }
        self.moves(&params[usize::from(range.is_some())..], &next.registers);
        self.region(body, &after, &next);
        self.put(next.mark);
        if range.is_some() {
            let one = self.value(Constant::from_int(params[0].ty, 1).into());
            self.push(Step::Op { op: Op::Add, result: params[0], operands: [params[0], one, one] });
        }
        self.push(Step::Jump(head));
        self.put(after.mark);
    }

    /// An instruction with no regions. It is kept out of the recursion's stack frames.
    #[inline(never)]
    fn plain(&mut self, kind: &InstKind, results: &[Register]) {
        let step = match kind {
            InstKind::Op(op, values) => {
                let operands = [0, 1, 2].map(|at| self.value(values[at.min(values.len() - 1)]));
                Step::Op { op: *op, result: results[0], operands }
            }
            InstKind::Id(id) => Step::Id { id: *id, result: results[0] },
            InstKind::Declare(local) => Step::Zero(self.frame.locals[local.index()].clone()),
            InstKind::Load(place) => Step::Load { address: self.address(place), result: results[0] },
            InstKind::Store(place, value) => Step::Store { address: self.address(place), value: self.value(*value) },
            InstKind::Atomic { op, place, value } => {
                let update = match *op {
                    AtomicOp::Apply(op) => Update::Apply(op),
                    AtomicOp::Exchange => Update::Exchange,
                    AtomicOp::CompareExchange(expected) => Update::CompareExchange(self.value(expected)),
                };
                Step::Atomic { update, address: self.address(place), value: self.value(*value), result: results[0] }
            }
            InstKind::ImageRead { image, coords } => {
                Step::ImageRead { address: self.pixel(*image, coords), texel: [0, 1, 2, 3].map(|at| results[at]) }
            }
            InstKind::ImageWrite { image, coords, texel } => {
                Step::ImageWrite { address: self.pixel(*image, coords), texel: texel.map(|value| self.value(value)) }
            }
            InstKind::Check { ok, fault, values } => {
                Step::Check { ok: self.value(*ok), fault: *fault, values: values.map(|value| self.value(value)) }
            }
            InstKind::Warp(op, value) => {
                let exchange = match *op {
                    WarpOp::Reduce(op) => Exchange::Reduce(op),
                    WarpOp::Prefix(op) => Exchange::Prefix(op),
                    WarpOp::Ballot => Exchange::Ballot,
                    WarpOp::First => Exchange::First,
                    WarpOp::Shuffle(lane) => Exchange::Shuffle(self.value(lane)),
                };
                Step::Warp { exchange, value: self.value(*value), result: results[0] }
            }
            InstKind::Barrier => Step::Barrier,
            InstKind::Print(..) | InstKind::Trace { .. } => unreachable!("the runtime lowers prints and traces"),
            InstKind::If { .. }
            | InstKind::Block(_)
            | InstKind::Loop { .. }
            | InstKind::For { .. }
            | InstKind::Call(..) => unreachable!("`inst` takes whatever has a region"),
        };
        self.push(step);
    }

    fn pixel(&mut self, image: ParamId, coords: &[Value]) -> Address {
        Address { space: Space::Resource(image), coords: self.values(coords), subscripts: Vec::new(), offset: 0 }
    }

    fn address(&mut self, place: &Place) -> Address {
        let (space, start) = match place.root {
            Root::Argument(param) => (Space::Arguments, self.program.records[param.index()] as usize),
            Root::Resource(param) => (Space::Resource(param), 0),
            Root::Local(local) => (Space::Locals, self.frame.locals[local.index()].start),
            Root::Shared(shared) => (Space::Shared, self.shared[shared.index()].start),
            Root::Table(table) => (Space::Table(table.index()), 0),
        };
        let subscript =
            |at: &umbel_ir::Index| Subscript { index: self.value(at.value), stride: at.stride, len: at.len };
        let subscripts = place.indices.iter().map(subscript).collect();
        Address { space, coords: self.values(&place.coords), subscripts, offset: start + place.offset as usize }
    }
}
