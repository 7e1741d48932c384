//! The state of the generator, and the outline of a program.
//!
//! Two things make a wrong answer likely to show. Operands are chosen among the values that nothing has used yet, and
//! at the end of each region those that are still unused are hashed into its results or into the output.
//!
//! Each statement draws from a generator of its own, and picks a value by its key, not by its position. So when the
//! shrinker leaves out one statement, the others mostly stay as they were.

use std::{collections::BTreeSet, mem};

use fastrand::Rng;
use umbel_ir::{
    Function, Id, Inst, InstKind, Kernel, Label, Layout, LocalId, Op, Operands, Position, Root, Scalar, Site, Value,
    Values, Var, Variable, Vars,
};

use super::{
    Features, Program,
    blocks::Phase,
    control::Callable,
    data::{self, Choose},
    resources::Resources,
};

/// The site of the one statement that may fault.
pub const SUSPECT: Site = Site(1);

/// A value that later statements may use.
pub struct Known {
    pub value: Value,
    pub key: u64,
    pub unused: bool,
    /// A number that it is below, for a `u32` that is good for indexing.
    pub bound: Option<u32>,
}

/// A region that an exit from further in may name.
#[derive(Clone)]
pub struct Target {
    pub label: Label,
    pub results: Vec<Scalar>,
    /// For a loop that may be continued: the values that count its rounds, and the types of the others.
    pub next: Option<(Values, Vec<Scalar>)>,
    /// Whether barriers may be in it, so that all threads must leave it together.
    pub collective: bool,
}

/// What may be generated here. A region's changes to it end with the region.
#[derive(Clone, Copy, Default)]
pub struct Context {
    /// Whether all threads of the block that have not ended get here together.
    pub collective: bool,
    /// Whether to use only values that are the same in a whole block.
    pub uniform: bool,
    pub phase: Phase,
    /// The loops around this point.
    pub loops: u32,
    /// The targets before this one cannot be reached, but for the end of the thread.
    pub first_target: usize,
}

/// The function being generated.
pub struct Frame {
    pub function: Function,
    pub is_main: bool,
    pub insts: Vec<Inst>,
    /// For each variable, whether it may differ within a block.
    pub varying: Vec<bool>,
    pub known: Vec<Known>,
    pub locals: Vec<LocalId>,
    pub targets: Vec<Target>,
    /// Operations that are safe to repeat.
    pub history: Vec<(Op, Values, Scalar)>,
    /// Collects the thread's hash until it ends. Without it, the hash is kept in the output.
    pub digest: Option<LocalId>,
    /// The deepest nesting of loops in it.
    pub loops: u32,
    pub context: Context,
}

impl Frame {
    pub fn new(name: String, is_main: bool, context: Context) -> Self {
        Self {
            function: Function::new(name),
            is_main,
            insts: Vec::new(),
            varying: Vec::new(),
            known: Vec::new(),
            locals: Vec::new(),
            targets: Vec::new(),
            history: Vec::new(),
            digest: None,
            loops: 0,
            context,
        }
    }
}

type Statement = fn(&mut Generator<'_>, u32);

/// The kinds of statement with no others inside: each one's usual weight, and whether it can be uniform.
const SIMPLE: [(Statement, u32, bool); 17] = [
    (|g, _| g.compute(), 22, true),
    (|g, _| g.repeat_operation(), 3, true),
    (|g, _| g.relate(), 6, false),
    (|g, _| g.identify(), 3, false),
    (|g, _| g.read_input(), 12, true),
    (|g, _| g.read_fixed(), 3, true),
    (|g, _| g.leave_early(), 8, true),
    (|g, _| g.branch(1), 4, true),
    (|g, _| g.access_owned(), 14, false),
    (|g, _| g.access_local(), 12, false),
    (|g, _| g.mark(), 2, false),
    (|g, _| g.count(), 3, false),
    (|g, _| g.call(), 8, false),
    (|g, _| g.access_shared(), 8, false),
    (|g, _| g.warp(), 7, false),
    (|g, _| g.suspect(), 3, false),
    (|g, _| g.uniformly(|g| g.statement(1)), 6, false),
];

/// Likewise, those that spend their budget on others.
const COMPOUND: [(Statement, u32, bool); 6] = [
    (|g, budget| g.branch(budget), 14, true),
    (|g, budget| g.block(budget), 4, true),
    (|g, budget| g.counted_loop(budget), 9, true),
    (|g, budget| g.open_loop(budget), 7, true),
    (|g, budget| g.share(budget), 12, false),
    (|g, budget| g.uniformly(|g| g.statement(budget)), 3, false),
];

pub struct Generator<'a> {
    pub rng: Rng,
    pub features: &'a Features,
    /// The types that this program mostly uses.
    pub types: Vec<Scalar>,
    /// The simple and the compound statements, with this program's weights.
    kinds: [Vec<(Statement, u32, bool)>; 2],
    pub kernel: Kernel,
    pub size: [u32; 3],
    /// The shape of a block, if the program observes blocks.
    pub block: Option<[u32; 3]>,
    pub resources: Resources,
    pub callables: Vec<Callable>,
    pub frame: Frame,
    pub site: Site,
    /// Whether a statement that may fault is still to come.
    pub wants_suspect: bool,
    /// Whether the next index or divisor is to be left open to a fault.
    pub careless: bool,
    pub one_suspect: bool,
    /// The last value picked in this statement. Using it again makes patterns such as `(a + b) - b`.
    pub recent: Option<Value>,
    /// How many uses in a hundred excuse a value from the hash. Hashing shows more, but leaves less to optimise.
    trust: u32,
    dropped: &'a BTreeSet<u64>,
    parts: Vec<u64>,
}

/// The program of a seed, without the parts that are `dropped`.
pub fn generate(seed: u64, features: &Features, dropped: &BTreeSet<u64>) -> Program {
    let mut rng = Rng::with_seed(seed);
    let (size, block) = shape(&mut rng);
    let mut types = vec![Scalar::U32, Scalar::Bool];
    let common = [Scalar::I32, if features.scalars.contains(&Scalar::F32) { Scalar::F32 } else { Scalar::U32 }];
    for _ in 0..rng.u32(1..=5) {
        let among: &[Scalar] = if rng.chance(35) { &common } else { &features.scalars };
        types.push(rng.one_of(among));
    }
    // Programs that lack some kinds of statement and abound in others reach more than evenly mixed ones do.
    let kinds = [SIMPLE.to_vec(), COMPOUND.to_vec()].map(|mut kinds| {
        kinds[1..].iter_mut().for_each(|(_, weight, _)| *weight *= rng.one_of(&[0, 1, 1, 1, 3]));
        kinds
    });

    let position = |line| Position { file: "random".into(), line, column: 1 };
    let mut kernel = Kernel::new("", position(1));
    kernel.positions.push(position(2));
    kernel.options.block_size =
        block.or_else(|| rng.chance(10).then(|| rng.one_of(&[[64, 1, 1], [8, 8, 1], [5, 3, 2]])));
    let context = Context { collective: block.is_some(), phase: Phase::Own, ..Context::default() };
    let mut generator = Generator {
        wants_suspect: rng.chance(22),
        trust: rng.one_of(&[0, 25, 50, 85]),
        rng,
        features,
        types,
        kinds,
        kernel,
        size,
        block,
        resources: Resources::default(),
        callables: Vec::new(),
        frame: Frame::new(format!("random_{seed}"), true, context),
        site: Site::default(),
        careless: false,
        one_suspect: false,
        recent: None,
        dropped,
        parts: Vec::new(),
    };
    generator.declare_resources();
    generator.declare_shared();
    for _ in 0..generator.rng.one_of(&[0, 0, 1, 2, 3]) {
        generator.part(Generator::callable);
    }
    generator.main();

    let Generator { mut kernel, frame, resources: Resources { memories, arguments, .. }, one_suspect, parts, .. } =
        generator;
    kernel.main = frame.function;
    if !features.subnormals {
        super::subnormals::flush(&mut kernel);
    }
    Program { seed, features: features.clone(), kernel, size, memories, arguments, one_suspect, parts }
}

/// The size of the dispatch, and of a block if the program is to observe them.
fn shape(rng: &mut Rng) -> ([u32; 3], Option<[u32; 3]>) {
    let width = rng.one_of(&[1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 37, 64, 67]);
    let size = match rng.u32(..20) {
        0 => [rng.u32(1000..3000), 1, 1],
        1..8 => [rng.u32(40..300), 1, 1],
        8..10 => [width, 1, 1],
        10..15 => [width, rng.u32(2..10), 1],
        15..17 => [rng.u32(1..5), rng.u32(10..70), 1],
        _ => [width.min(19), rng.u32(1..6), rng.u32(2..5)],
    };
    let block = match size {
        [_, 1, 1] => [rng.one_of(&[1, 5, 8, 16, 24, 32, 33, 48, 64, 100, 128]), 1, 1],
        [_, _, 1] => [rng.one_of(&[1, 3, 4, 8, 16, 17, 32]), rng.one_of(&[1, 2, 3, 4, 7]), 1],
        _ => [rng.one_of(&[2, 3, 4, 8, 16]), rng.u32(1..4), rng.u32(1..4)],
    };
    (size, rng.chance(30).then_some(block))
}

impl Generator<'_> {
    /// Generates something that the shrinker may leave out.
    pub fn part(&mut self, generate: impl FnOnce(&mut Self)) {
        let key = self.rng.u64(..);
        if !self.dropped.contains(&key) {
            self.parts.push(key);
            self.apart(key, generate);
        }
    }

    /// Generates something with no effect on the choices that follow it.
    pub fn apart<T>(&mut self, key: u64, generate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = mem::replace(&mut self.rng, Rng::with_seed(key));
        let made = generate(self);
        self.rng = outer;
        made
    }

    /// About `budget` statements, counting those inside others.
    pub fn statements(&mut self, mut budget: u32) {
        while budget > 0 {
            let share = if self.rng.chance(45) { self.rng.u32(1..=budget.min(16)) } else { 1 };
            self.part(|g| g.statement(share));
            budget -= share;
        }
    }

    fn statement(&mut self, budget: u32) {
        self.recent = None;
        let Context { uniform, loops, .. } = self.frame.context;
        // Checks are moved out of loops, and that is where they most easily go wrong.
        if self.rng.chance(30) && self.wants_suspect && loops > 0 && budget == 1 && !uniform {
            return self.suspect();
        }
        let kinds = self.kinds[usize::from(budget > 1)].iter().filter(|kind| kind.2 || !uniform);
        let draws: Vec<_> = kinds.flat_map(|&(kind, weight, _)| std::iter::repeat_n(kind, weight as usize)).collect();
        self.rng.one_of(&draws)(self, budget);
    }

    pub fn uniformly<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = mem::replace(&mut self.frame.context.uniform, true);
        self.recent = None;
        let made = generate(self);
        self.frame.context.uniform = outer;
        made
    }

    pub fn any_type(&mut self) -> Scalar {
        self.rng.one_of(&self.types)
    }

    pub fn is_varying(&self, value: Value) -> bool {
        value.var().is_some_and(|var| self.frame.varying[var.index()])
    }

    pub fn new_var(&mut self, ty: Scalar, varying: bool) -> Var {
        self.frame.varying.push(varying);
        self.frame.function.new_var(ty)
    }

    pub fn emit(&mut self, kind: InstKind, types: &[Scalar]) -> Values {
        let mut varying = match &kind {
            InstKind::Op(..) => false,
            InstKind::Id(id) => matches!(id, Id::Dispatch(_) | Id::Thread(_) | Id::Lane),
            InstKind::Load(place) => match place.root {
                Root::Argument(_) | Root::Table(_) => false,
                Root::Resource(param) => !self.resources.inputs.iter().any(|input| input.param == param),
                Root::Local(_) | Root::Shared(_) => true,
            },
            _ => !self.frame.context.uniform,
        };
        kind.for_each_operand(&mut |&value| varying |= self.is_varying(value));
        let results: Vars = types.iter().map(|&ty| self.new_var(ty, varying)).collect();
        let values = results.iter().map(|&var| var.into()).collect();
        self.frame.insts.push(Inst { kind, results, site: self.site });
        values
    }

    pub fn op<const N: usize>(&mut self, op: Op, operands: [Value; N]) -> Value {
        let ty = if op.operands() == Operands::Compare { Scalar::Bool } else { operands[N - 1].ty() };
        self.op_to(op, &operands, ty)
    }

    pub fn op_to(&mut self, op: Op, operands: &[Value], ty: Scalar) -> Value {
        self.emit(InstKind::Op(op, Values::from_slice(operands)), &[ty])[0]
    }

    pub fn cast(&mut self, value: Value, ty: Scalar) -> Value {
        if value.ty() == ty { value } else { self.op_to(Op::Cast, &[value], ty) }
    }

    pub fn id(&mut self, id: Id) -> Value {
        self.emit(InstKind::Id(id), &[Scalar::U32])[0]
    }

    pub fn declare(&mut self, layout: Layout) -> LocalId {
        let local = LocalId(self.frame.function.locals.len() as u32);
        self.frame.function.locals.push(Variable { layout });
        self.emit(InstKind::Declare(local), &[]);
        local
    }

    /// Offers a value to later statements.
    pub fn know(&mut self, value: Value) {
        self.know_below(value, None);
    }

    pub fn know_below(&mut self, value: Value, bound: Option<u32>) {
        self.frame.known.push(Known { value, key: self.rng.u64(..), unused: bound.is_none(), bound });
    }

    /// One of the known values that pass a test, most likely an unused one.
    pub fn choose(&mut self, test: impl Fn(&Known) -> bool) -> Option<&Known> {
        let (draw, uses) = (self.rng.u64(..), self.rng.chance(self.trust));
        let allowed = |known: &Known| test(known) && !(self.frame.context.uniform && self.is_varying(known.value));
        let score = |known: &Known| Rng::with_seed(known.key ^ draw).u32(..1 << 24) * if known.unused { 2 } else { 1 };
        let (at, _) = self
            .frame
            .known
            .iter()
            .enumerate()
            .filter(|(_, known)| allowed(known))
            .max_by_key(|(_, known)| score(known))?;
        // A comparison or a mask hides most of its operand, so some used values still go into the hash.
        self.frame.known[at].unused &= !uses;
        Some(&self.frame.known[at])
    }

    /// A known value or a constant, cast if need be.
    pub fn pick(&mut self, ty: Scalar) -> Value {
        let (way, constant) = (self.rng.u32(..100), data::constant(&mut self.rng, ty, 40));
        let same_type = self.choose(|known| way >= 20 && known.value.ty() == ty).map(|known| known.value);
        let any_type = self.choose(|_| way >= 8 && same_type.is_none()).map(|known| known.value);
        let value = match (self.recent.filter(|recent| way >= 88 && recent.ty() == ty).or(same_type), any_type) {
            (Some(value), _) => value,
            // Nearly every number would cast to true.
            (None, Some(value)) if ty == Scalar::Bool && value.ty() != ty => {
                let bits = self.bits(value);
                self.parity(bits)
            }
            (None, Some(value)) => self.cast(value, ty),
            (None, None) => constant.into(),
        };
        self.recent = Some(value);
        value
    }
}
