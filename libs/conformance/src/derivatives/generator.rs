//! Random functions of floats that stay small and smooth between their decisions.

use std::panic::Location;

use fastrand::Rng;
use umbel_ir::{
    Builder, Coords, Exit, Function, FunctionId, Id, Index, InstKind, Kernel, Label, Layout, Op, Param, ParamId,
    ParamKind, Place, Root, Scalar, Value, Values,
};

pub const INPUTS: usize = 3;
pub const ARRAY_LEN: u32 = 5;
const VARIABLES: usize = 4;
const MAX_DEPTH: u32 = 4;
/// The most that the rounds of nested loops multiply to.
const MAX_ROUNDS: u32 = 400;

/// Where the outermost function keeps its array.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Local,
    /// In the thread's element of the kernel's one parameter.
    Buffer,
}

/// Callables, and in place of the entry a function like them: from the inputs to a value and a hash of its decisions.
pub fn generate(seed: u64, memory: Memory) -> Kernel {
    let (mut kernel, mut random) = (Kernel::new("random", Location::caller().into()), Rng::with_seed(seed));
    if memory == Memory::Buffer {
        kernel.add_param(Param::new("array", ParamKind::Buffer(Layout::array(Scalar::F64, ARRAY_LEN)), true));
    }
    for _ in 0..random.u32(0..3) {
        kernel.functions.push(function(&mut random, 0, Memory::Local, MAX_ROUNDS / 6));
    }
    kernel.main = function(&mut random, kernel.functions.len() as u32, memory, 1);
    kernel
}

fn function(random: &mut Rng, callees: u32, memory: Memory, rounds: u32) -> Function {
    let mut function = Function { results: vec![Scalar::F64; 2], ..Function::new("random") };
    function.body = *Builder::new(&mut function).region(&[Scalar::F64; INPUTS], |out, label, inputs| {
        let mut variable = |layout| Place::fixed(Root::Local(out.local(layout)), 0);
        let variables = [(); VARIABLES].map(|()| variable(Scalar::F64.into()));
        let (hash, mut array) = (variable(Scalar::U32.into()), variable(Layout::array(Scalar::F64, ARRAY_LEN)));
        if memory == Memory::Buffer {
            let coords = Coords::from([out.id(Id::Dispatch(0))]);
            array = Place { root: Root::Resource(ParamId(0)), coords, ..array };
        }
        variables.iter().zip(inputs).for_each(|(variable, &input)| out.store(variable.clone(), input));
        let (values, targets) = (inputs.to_vec(), vec![]);
        let mut writer =
            Writer { random, callees, variables, array, hash, values, entry: label, targets, depth: 0, rounds };
        writer.statements(out);
        if rounds == 1 {
            writer.open_loop(out);
            writer.statements(out);
        }
        writer.finish(out)
    });
    function
}

/// A region that an exit may name. Each exit gives it one float.
#[derive(Clone, Copy)]
enum Target {
    Block(Label),
    Counted(Label),
    /// With the count that a continue must give too.
    Open(Label, Value),
}

struct Writer<'a> {
    random: &'a mut Rng,
    callees: u32,
    variables: [Place; VARIABLES],
    array: Place,
    hash: Place,
    /// The floats in scope.
    values: Vec<Value>,
    entry: Label,
    targets: Vec<Target>,
    depth: u32,
    /// How often the code here may run.
    rounds: u32,
}

type Out<'a, 'f> = &'a mut Builder<'f>;

impl Writer<'_> {
    /// Adds a decision to the hash.
    fn decide(&mut self, out: Out, decision: Value) -> Value {
        let (hash, word) = (out.load(self.hash.clone(), Scalar::U32), out.cast(decision, Scalar::U32));
        let hash = out.op(Op::Mul, [hash, 16_777_619u32.into()]);
        let hash = out.op(Op::Add, [hash, word]);
        let hash = out.op(Op::Add, [hash, 1u32.into()]);
        out.store(self.hash.clone(), hash);
        decision
    }

    fn less(&mut self, out: Out, a: Value, b: Value) -> Value {
        let is_less = out.op(Op::Lt, [a, b]);
        self.decide(out, is_less)
    }

    fn condition(&mut self, out: Out) -> Value {
        let (value, bound) = (self.float(out, 1), self.random.f64() - 0.5);
        self.less(out, value, bound.into())
    }

    /// An integer below `bound` that depends on the data.
    fn integer(&mut self, out: Out, bound: u32) -> Value {
        let value = self.float(out, 0);
        let value = out.op(Op::MulAdd, [value, f64::from(bound).into(), (1000.0 + self.random.f64()).into()]);
        let value = out.cast(value, Scalar::U32);
        let value = out.op(Op::Rem, [value, bound.into()]);
        self.decide(out, value)
    }

    fn element(&mut self, out: Out) -> Place {
        let value = if self.random.bool() { self.integer(out, ARRAY_LEN) } else { self.random.u32(..ARRAY_LEN).into() };
        Place { indices: vec![Index { value, stride: 8, len: ARRAY_LEN }], ..self.array.clone() }
    }

    fn variable(&mut self) -> Place {
        self.variables[self.random.usize(..VARIABLES)].clone()
    }

    fn float(&mut self, out: Out, depth: u32) -> Value {
        use Op::*;
        if depth == 0 {
            return match self.random.u32(..8) {
                0..4 => out.load(self.variable(), Scalar::F64),
                4..7 => self.values[self.random.usize(..self.values.len())],
                _ => {
                    let place = self.element(out);
                    out.load(place, Scalar::F64)
                }
            };
        }
        let x = self.float(out, depth - 1);
        let y = if self.random.u32(..5) == 0 { (self.random.f64() - 0.5).into() } else { self.float(out, depth - 1) };
        let pick = |random: &mut Rng, ops: &[Op]| ops[random.usize(..ops.len())];
        let positive = |out: Out, x: Value| out.op(MulAdd, [x, x, 1.25.into()]);
        match self.random.u32(..16) {
            0..6 => out.op(pick(self.random, &[Add, Sub, Mul]), [x, y]),
            6 => out.op(MulAdd, [x, y, self.values[0]]),
            7 => out.op(pick(self.random, &[Sin, Cos, Tanh, Atan, Asinh, Neg]), [x]),
            8 => {
                let x = positive(out, x);
                out.op(pick(self.random, &[Sqrt, Rsqrt, Cbrt, Ln, Ln1p, Log2, Log10, Acosh]), [x])
            }
            9 => {
                let x = squash(out, x);
                out.op(pick(self.random, &[Exp, Exp2, ExpM1, Tan, Asin, Acos, Atanh, Sinh, Cosh]), [x])
            }
            10 => {
                let y = positive(out, y);
                out.op(pick(self.random, &[Div, Hypot, Atan2]), [x, y])
            }
            11 => {
                let (x, y) = (positive(out, x), squash(out, y));
                out.op(Pow, [x, y])
            }
            12 => {
                let y = out.op(Add, [y, (self.random.f64() - 0.5).into()]);
                self.less(out, x, y);
                out.op(pick(self.random, &[Min, Max]), [x, y])
            }
            13 => {
                let x = out.op(Add, [x, (self.random.f64() - 0.5).into()]);
                self.less(out, x, 0.0.into());
                out.op(Abs, [x])
            }
            // What is not selected is NaN.
            14 => {
                let (is_safe, root) = (self.less(out, 0.2.into(), x), out.op(pick(self.random, &[Sqrt, Ln]), [x]));
                let product = out.op(Mul, [root, y]);
                out.op(Select, [is_safe, product, y])
            }
            _ => {
                let (x, y) = (out.op(Add, [x, self.random.f64().into()]), positive(out, y));
                let quotient = out.op(Div, [x, y]);
                let whole = out.cast(quotient, Scalar::I32);
                self.decide(out, whole);
                out.op(Fmod, [x, y])
            }
        }
    }

    /// A float that may be carried round a loop without growing.
    fn bounded(&mut self, out: Out) -> Value {
        let depth = self.random.u32(1..3);
        let value = self.float(out, depth);
        squash(out, value)
    }

    /// Adds a bounded float to part of another, so that a long loop remembers its early rounds.
    fn blend(&mut self, out: Out, old: Value) -> Value {
        let (new, share) = (self.bounded(out), if self.rounds > 8 { 0.05 } else { 0.5 });
        let new = out.op(Op::Mul, [new, share.into()]);
        out.op(Op::MulAdd, [old, (1.0 - share).into(), new])
    }

    fn assign(&mut self, out: Out, place: Place) {
        let old = if self.random.u32(..4) == 0 { self.float(out, 0) } else { out.load(place.clone(), Scalar::F64) };
        let new = self.blend(out, old);
        out.store(place, new);
    }

    /// Makes a result count.
    fn keep(&mut self, out: Out, result: Value) {
        let (place, bounded) = (self.variable(), squash(out, result));
        let old = out.load(place.clone(), Scalar::F64);
        let sum = out.op(Op::MulAdd, [bounded, 0.25.into(), old]);
        let new = out.op(Op::Mul, [sum, 0.8.into()]);
        out.store(place, new);
        self.values.push(bounded);
    }

    fn finish(&mut self, out: Out) -> Exit {
        let mut sum = self.float(out, 1);
        let elements = (0..ARRAY_LEN).map(|index| Place { offset: 8 * index, ..self.array.clone() });
        for place in self.variables.iter().cloned().chain(elements) {
            let value = out.load(place, Scalar::F64);
            sum = out.op(Op::MulAdd, [value, self.random.f64().into(), sum]);
        }
        let hash = out.load(self.hash.clone(), Scalar::U32);
        Exit::Break(self.entry, Values::from_slice(&[sum, out.cast(hash, Scalar::F64)]))
    }

    fn exit(&mut self, out: Out) -> Exit {
        if self.targets.is_empty() || self.random.u32(..8) == 0 {
            return self.finish(out);
        }
        let (target, value) = (self.targets[self.random.usize(..self.targets.len())], self.bounded(out));
        match (target, self.random.bool()) {
            (Target::Counted(label), true) => Exit::Continue(label, Values::from_slice(&[value])),
            (Target::Open(label, count), true) => Exit::Continue(label, Values::from_slice(&[count, value])),
            (Target::Block(label) | Target::Counted(label) | Target::Open(label, _), _) => {
                Exit::Break(label, Values::from_slice(&[value]))
            }
        }
    }

    /// Fills a region, and gives the float that it ends with.
    fn inside(&mut self, out: Out, target: Option<Target>, carried: Option<Value>, rounds: u32) -> Value {
        let outer = (self.values.len(), self.targets.len(), self.rounds);
        self.values.extend(carried);
        self.targets.extend(target);
        (self.depth, self.rounds) = (self.depth + 1, self.rounds * rounds);
        self.statements(out);
        let old = carried.unwrap_or_else(|| self.float(out, 0));
        let value = self.blend(out, old);
        self.values.truncate(outer.0);
        self.targets.truncate(outer.1);
        (self.depth, self.rounds) = (self.depth - 1, outer.2);
        value
    }

    fn most_rounds(&mut self) -> u32 {
        [3, 6, 20, 70][self.random.usize(..4)].min(MAX_ROUNDS / self.rounds).max(1)
    }

    fn counted_loop(&mut self, out: Out) {
        let (most, start) = (self.most_rounds(), self.random.i32(-2..3));
        let count =
            if self.random.u32(..3) == 0 { self.random.u32(..=most).into() } else { self.integer(out, most + 1) };
        let end = match count.constant() {
            Some(count) => (start + count.bits() as i32).into(),
            None => {
                let count = out.cast(count, Scalar::I32);
                out.op(Op::Add, [count, start.into()])
            }
        };
        let init = Values::from_slice(&[self.float(out, 0)]);
        let body = out.region(&[Scalar::I32, Scalar::F64], |out, label, params| {
            let counter = out.cast(params[0], Scalar::F64);
            self.values.push(out.op(Op::Sin, [counter]));
            let next = self.inside(out, Some(Target::Counted(label)), Some(params[1]), most);
            self.values.pop();
            Exit::Continue(label, Values::from_slice(&[next]))
        });
        let result = out.inst(InstKind::For { start: start.into(), end, init, body }, &[Scalar::F64])[0];
        self.keep(out, result);
    }

    /// A loop that ends when a sum of its own values passes a bound.
    fn open_loop(&mut self, out: Out) {
        let most = self.most_rounds();
        let init = Values::from_slice(&[0.0.into(), self.float(out, 0)]);
        let body = out.region(&[Scalar::F64; 2], |out, label, params| {
            let goal = f64::from(most) - self.random.f64();
            let is_done = self.less(out, goal.into(), params[0]);
            let result = out.op(Op::MulAdd, [params[0], (1.0 / f64::from(most)).into(), params[1]]);
            out.exit_if(is_done, Exit::Break(label, Values::from_slice(&[result])));
            let progress = self.bounded(out);
            let progress = out.op(Op::Add, [progress, 1.8.into()]);
            let progress = out.op(Op::Add, [params[0], progress]);
            let next = self.inside(out, Some(Target::Open(label, progress)), Some(params[1]), most);
            Exit::Continue(label, Values::from_slice(&[progress, next]))
        });
        let result = out.inst(InstKind::Loop { init, body }, &[Scalar::F64])[0];
        self.keep(out, result);
    }

    fn branch(&mut self, out: Out) {
        let condition = self.condition(out);
        let mut arm = || {
            out.region(&[], |out, label, _| {
                let value = self.inside(out, None, None, 1);
                if self.random.u32(..8) == 0 {
                    self.exit(out)
                } else {
                    Exit::Break(label, Values::from_slice(&[value]))
                }
            })
        };
        let (then, otherwise) = (arm(), arm());
        let result = out.inst(InstKind::If { condition, then, otherwise }, &[Scalar::F64])[0];
        self.keep(out, result);
    }

    fn statements(&mut self, out: Out) {
        for _ in 0..self.random.u32(1..4) {
            let may_nest = self.random.u32(..MAX_DEPTH) >= self.depth;
            match self.random.u32(..if may_nest { 14 } else { 7 }) {
                0..3 => {
                    let place = self.variable();
                    self.assign(out, place);
                }
                3..5 => {
                    let place = self.element(out);
                    self.assign(out, place);
                }
                5 if self.callees > 0 => {
                    let (callee, arguments) =
                        (self.random.u32(..self.callees), (0..INPUTS).map(|_| self.float(out, 0)).collect());
                    let results = out.inst(InstKind::Call(FunctionId(callee), arguments), &[Scalar::F64; 2]);
                    self.decide(out, results[1]);
                    self.keep(out, results[0]);
                }
                5..7 => {
                    // Rare enough for long loops to get far.
                    let (condition, draw) = (self.condition(out), self.integer(out, self.rounds.clamp(2, 12)));
                    let is_drawn = out.op(Op::Eq, [draw, 0u32.into()]);
                    let leaves = out.op(Op::And, [condition, is_drawn]);
                    out.branch(leaves, &[], |out, _| self.exit(out), |_, label| Exit::leave(label));
                }
                7..9 => self.branch(out),
                9..11 => self.counted_loop(out),
                11..13 => self.open_loop(out),
                _ => {
                    let body = out.region(&[], |out, label, _| {
                        Exit::Break(label, Values::from_slice(&[self.inside(out, Some(Target::Block(label)), None, 1)]))
                    });
                    let result = out.inst(InstKind::Block(body), &[Scalar::F64])[0];
                    self.keep(out, result);
                }
            }
        }
    }
}

/// Maps any float smoothly to between -0.8 and 0.8.
fn squash(out: Out, x: Value) -> Value {
    let (scaled, square) = (out.op(Op::Mul, [x, 0.8.into()]), out.op(Op::MulAdd, [x, x, 1.0.into()]));
    let length = out.op(Op::Sqrt, [square]);
    out.op(Op::Div, [scaled, length])
}
