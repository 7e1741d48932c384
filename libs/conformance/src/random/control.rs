//! Functions, branches, loops and exits.

use std::mem;

use umbel_ir::{Constant, Exit, FunctionId, Id, InstKind, Label, Op, Place, Region, Root, Scalar, Value, Values, Var};

use super::{
    blocks::Phase,
    data::{self, Choose},
    generator::{Context, Frame, Generator, Target},
};

/// With at most 7 rounds each, this bounds a thread's work.
const MAX_LOOPS: u32 = 3;

/// What a caller must know of a function.
#[derive(Clone)]
pub struct Callable {
    id: FunctionId,
    params: Vec<Scalar>,
    loops: u32,
    /// Whether it may have barriers, and use its thread's shared memory.
    collective: bool,
}

impl Generator<'_> {
    pub fn main(&mut self) {
        if self.rng.chance(60) {
            self.frame.digest = Some(self.declare(Scalar::U32.into()));
        }
        let budget = self.rng.one_of(&[4, 10, 16, 24, 36]);
        self.function(Vec::new(), budget);
    }

    pub fn callable(&mut self) {
        let collective = self.block.is_some() && self.rng.chance(40);
        let phase = if collective { Phase::Own } else { Phase::Closed };
        let id = FunctionId(self.kernel.functions.len() as u32);
        // It starts one loop deep, so that a loop can call it.
        let frame =
            Frame::new(format!("f{}", id.0), false, Context { collective, phase, loops: 1, ..Context::default() });
        let caller = mem::replace(&mut self.frame, frame);
        let params = self.some_types();
        self.frame.function.body.params = params.iter().map(|&ty| self.new_var(ty, true)).collect();
        self.frame.function.results = self.some_types();
        let budget = self.rng.u32(1..8);
        self.function(self.frame.function.results.clone(), budget);
        let Frame { function, loops, .. } = mem::replace(&mut self.frame, caller);
        self.kernel.functions.push(function);
        self.callables.push(Callable { id, params, loops: loops.saturating_sub(1), collective });
    }

    fn function(&mut self, results: Vec<Scalar>, budget: u32) {
        let (label, collective) = (self.frame.function.body.label, self.frame.context.collective);
        let target = Target { label, results, next: None, collective };
        self.frame.targets.push(target.clone());
        self.recent = None;
        self.frame.function.body.params.clone().into_iter().for_each(|param| self.know(param.into()));
        for (axis, size) in (0..).zip(self.size).filter(|&(axis, size)| axis == 0 || size > 1) {
            let id = self.id(Id::Dispatch(axis));
            self.know_below(id, Some(size));
        }
        if self.frame.is_main {
            self.part(Self::read_fixed);
            (0..3).for_each(|_| self.part(Self::read_input));
        }
        self.statements(budget);
        if self.frame.is_main && self.wants_suspect {
            self.part(Self::suspect);
        }
        self.read_locals(0);
        self.frame.function.body.exit = self.exit_to(&target, false, 0);
        self.frame.function.body.insts = mem::take(&mut self.frame.insts);
    }

    pub fn call(&mut self) {
        let Context { collective, phase, loops, .. } = self.frame.context;
        let fits = |callee: &&Callable| {
            loops + callee.loops <= MAX_LOOPS && (!callee.collective || collective && phase == Phase::Own)
        };
        let callees: Vec<_> = self.callables.iter().filter(fits).cloned().collect();
        if callees.is_empty() {
            return self.compute();
        }
        let callee = self.rng.one_of(&callees);
        self.frame.loops = self.frame.loops.max(loops + callee.loops);
        let (arguments, results) =
            (self.picks(&callee.params), self.kernel.functions[callee.id.index()].results.clone());
        self.with_results(InstKind::Call(callee.id, arguments), &results);
    }

    fn some_types(&mut self) -> Vec<Scalar> {
        (0..self.rng.one_of(&[0, 1, 1, 1, 2, 2, 3])).map(|_| self.any_type()).collect()
    }

    fn picks(&mut self, types: &[Scalar]) -> Values {
        types.iter().map(|&ty| self.pick(ty)).collect()
    }

    fn with_results(&mut self, kind: InstKind, types: &[Scalar]) {
        self.emit(kind, types).into_iter().for_each(|result| self.know(result));
    }

    /// What `body` adds to the frame ends with the region.
    fn region(&mut self, params: &[Var], body: impl FnOnce(&mut Self, Label) -> Exit) -> Box<Region> {
        let frame = &mut self.frame;
        let (label, outer, context) = (frame.function.new_label(), mem::take(&mut frame.insts), frame.context);
        let (known, locals, targets) = (frame.known.len(), frame.locals.len(), frame.targets.len());
        let exit = body(self, label);
        let frame = &mut self.frame;
        frame.known.truncate(known);
        frame.locals.truncate(locals);
        frame.targets.truncate(targets);
        (frame.context, self.recent) = (context, None);
        Box::new(Region { label, params: params.into(), insts: mem::replace(&mut frame.insts, outer), exit })
    }

    /// Does `body` only where all the conditions hold. Elsewhere its value is `otherwise`.
    pub fn guarded(
        &mut self,
        conditions: &[Value],
        otherwise: Option<Value>,
        body: impl FnOnce(&mut Self) -> Option<Value>,
    ) -> Option<Value> {
        let Some(condition) = conditions.iter().copied().reduce(|a, b| self.op(Op::And, [a, b])) else {
            return body(self);
        };
        let then = self.region(&[], |g, label| Exit::Break(label, body(g).into_iter().collect()));
        let types: Vec<_> = otherwise.iter().map(|value| value.ty()).collect();
        let otherwise = self.region(&[], |_, label| Exit::Break(label, otherwise.into_iter().collect()));
        self.emit(InstKind::If { condition, then, otherwise }, &types).first().copied()
    }

    /// An exit with fitting values. The unused values from `first_known` on go into those, or into the output.
    fn exit_to(&mut self, target: &Target, continues: bool, first_known: usize) -> Exit {
        let key = self.rng.u64(..);
        let (counters, types) =
            target.next.clone().filter(|_| continues).unwrap_or((Values::new(), target.results.clone()));
        let (mut values, into_values) = (self.apart(key, |g| g.picks(&types)), self.rng.chance(60));
        if let Some(hash) = self.leftovers(first_known) {
            match values.iter_mut().find(|value| into_values && value.ty().is_integer() && value.ty().bits() >= 32) {
                Some(value) => {
                    let hash = self.cast(hash, value.ty());
                    *value = self.op(Op::Xor, [*value, hash]);
                }
                None => self.absorb(hash),
            }
        }
        if let Some(digest) = self.frame.digest.filter(|_| target.label == self.frame.function.body.label) {
            let hash = self.emit(InstKind::Load(Place::fixed(Root::Local(digest), 0)), &[Scalar::U32])[0];
            self.publish(hash);
        }
        match continues {
            true => Exit::Continue(target.label, counters.into_iter().chain(values).collect()),
            false => Exit::Break(target.label, values),
        }
    }

    /// An exit to any region that may be left from here.
    fn far_exit(&mut self, first_known: usize) -> Option<Exit> {
        let Frame { targets, context, is_main, .. } = &self.frame;
        let may_leave = |at: usize| {
            at == 0 && *is_main || at >= context.first_target && (context.collective || !targets[at].collective)
        };
        // Ending the thread hides all that follows, so the other targets count three times.
        let thrice = (0..targets.len()).flat_map(|at| std::iter::repeat_n(at, if at == 0 { 1 } else { 3 }));
        let choices: Vec<_> = thrice.filter(|&at| may_leave(at)).collect();
        let target = targets[*choices.get(self.rng.u32(..) as usize % choices.len().max(1))?].clone();
        let continues = self.rng.bool() && target.next.is_some();
        Some(self.exit_to(&target, continues, first_known))
    }

    /// Fills a region whose usual exit is to `own`. It takes a far one instead `far` times in a hundred.
    fn fill(&mut self, own: &Target, continues: bool, first_known: usize, budget: u32, far: u32) -> Exit {
        let first_local = self.frame.locals.len();
        self.statements(budget);
        self.read_locals(first_local);
        let key = self.rng.u64(..);
        self.apart(key, |g| {
            let far_exit = g.rng.chance(far).then(|| g.far_exit(first_known)).flatten();
            far_exit.unwrap_or_else(|| g.exit_to(own, continues, first_known))
        })
    }

    /// Decides whether a new statement may hold barriers, and generates the values that steer it to match.
    fn steer<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let uniform = self.rng.chance(if self.frame.context.collective { 45 } else { 20 });
        let collective = uniform && self.frame.context.collective;
        (if uniform { self.uniformly(generate) } else { generate(self) }, collective)
    }

    fn arm(&mut self, results: &[Scalar], collective: bool, budget: u32, far: u32) -> Box<Region> {
        let key = self.rng.u64(..);
        self.region(&[], |g, label| {
            g.frame.context.collective = collective;
            let (own, known) = (Target { label, results: results.into(), next: None, collective }, g.frame.known.len());
            g.apart(key, |g| g.fill(&own, false, known, budget, far))
        })
    }

    pub fn branch(&mut self, budget: u32) {
        let (results, second) = (self.some_types(), if self.rng.bool() { self.rng.u32(..budget) } else { 0 });
        let far = if self.frame.targets.len() > 1 { 15 } else { 4 };
        let mut arms = [(budget - 1 - second, far), (second, 1)];
        self.rng.shuffle(&mut arms);
        let (condition, collective) = self.steer(Self::condition);
        let [then, otherwise] = arms.map(|(budget, far)| self.arm(&results, collective, budget, far));
        self.with_results(InstKind::If { condition, then, otherwise }, &results);
    }

    pub fn leave_early(&mut self) {
        let rarer = self.frame.targets.len() == 1 || self.rng.bool();
        let (condition, collective) = self.steer(|g| {
            let (first, second) = (g.condition(), rarer.then(|| g.condition()));
            second.map_or(first, |second| g.op(Op::And, [first, second]))
        });
        let [then, otherwise] = [100, 0].map(|far| self.arm(&[], collective, 0, far));
        self.emit(InstKind::If { condition, then, otherwise }, &[]);
    }

    pub fn block(&mut self, budget: u32) {
        let (results, forks) = (self.some_types(), self.rng.chance(35));
        let collective = self.rng.bool() && self.frame.context.collective;
        let body = self.region(&[], |g, label| {
            let (own, known) =
                (Target { label, results: results.clone(), next: None, collective }, g.frame.known.len());
            g.frame.context.collective = collective;
            g.frame.targets.push(own.clone());
            g.part(Self::leave_early);
            if forks {
                g.fork(&own, [false; 2], known, budget - 1, None)
            } else {
                g.fill(&own, false, known, budget - 1, 3)
            }
        });
        self.with_results(InstKind::Block(body), &results);
    }

    /// Ends a region in a branch that both arms leave for `own`.
    fn fork(
        &mut self,
        own: &Target,
        continues: [bool; 2],
        known: usize,
        budget: u32,
        condition: Option<Value>,
    ) -> Exit {
        let first_local = self.frame.locals.len();
        self.statements(budget);
        self.read_locals(first_local);
        let condition = condition
            .unwrap_or_else(|| if own.collective { self.uniformly(Self::condition) } else { self.condition() });
        if let Some(hash) = self.leftovers(known) {
            self.absorb(hash);
        }
        let known = self.frame.known.len();
        let [then, otherwise] = continues.map(|continues| self.region(&[], |g, _| g.fill(own, continues, known, 1, 0)));
        self.emit(InstKind::If { condition, then, otherwise }, &[]);
        Exit::Unreachable
    }

    /// A number of rounds, at most 7.
    fn rounds(&mut self) -> Value {
        let value = self.pick(Scalar::U32);
        match self.rng.u32(..4) {
            0 => {
                let rounds = self.rng.u32(..7);
                self.number(rounds)
            }
            1 => self.op(Op::And, [value, 7u32.into()]),
            _ => {
                let fewer = self.op(Op::Rem, [value, 5u32.into()]);
                self.op(Op::Add, [fewer, 1u32.into()])
            }
        }
    }

    /// A loop's body with these parameters, of which the first counts.
    fn loop_body(
        &mut self,
        params: &[Var],
        collective: bool,
        body: impl FnOnce(&mut Self, Label, usize) -> Exit,
    ) -> Box<Region> {
        self.region(params, |g, label| {
            let known = g.frame.known.len();
            g.frame.context.collective = collective;
            g.frame.context.loops += 1;
            g.frame.loops = g.frame.loops.max(g.frame.context.loops);
            params[1..].iter().for_each(|&param| g.know(param.into()));
            body(g, label, known)
        })
    }

    fn loop_params(&mut self, first: Value, carried: &[Scalar]) -> Vec<Var> {
        let (counter, varying) = (self.new_var(first.ty(), self.is_varying(first)), !self.frame.context.uniform);
        [counter].into_iter().chain(carried.iter().map(|&ty| self.new_var(ty, varying))).collect()
    }

    pub fn counted_loop(&mut self, budget: u32) {
        if self.frame.context.loops >= MAX_LOOPS {
            return self.branch(budget);
        }
        let ty = Some(self.any_type()).filter(|ty| ty.is_integer()).unwrap_or(Scalar::U32);
        let (carried, from_zero) = (self.some_types(), self.rng.chance(55));
        let ([start, end], collective) = self.steer(|g| {
            let start = match g.rng.u32(..3) {
                _ if from_zero => Constant::zero(ty).into(),
                0 => Constant::from_int(ty, ty.range().1 - g.rng.i128(0..7)).into(),
                1 => data::constant(&mut g.rng, ty, 50).into(),
                _ => g.pick(ty),
            };
            // Where the sum wraps, the range is empty.
            let rounds = g.rounds();
            let rounds = g.cast(rounds, ty);
            [start, if from_zero { rounds } else { g.op(Op::Add, [start, rounds]) }]
        });
        let (init, params) = (self.picks(&carried), self.loop_params(start, &carried));
        let body = self.loop_body(&params, collective, |g, label, known| {
            let own =
                Target { label, results: carried.clone(), next: Some((Values::new(), carried.clone())), collective };
            g.frame.targets.push(own.clone());
            g.know_below(params[0].into(), (from_zero && ty == Scalar::U32).then_some(7));
            g.fill(&own, true, known, budget - 1, 2)
        });
        self.with_results(InstKind::For { start, end, init, body }, &carried);
    }

    /// A loop that counts its own rounds, and tests the count at its top or at its bottom.
    pub fn open_loop(&mut self, budget: u32) {
        if self.frame.context.loops >= MAX_LOOPS {
            return self.branch(budget);
        }
        let (carried, results, at_top) = (self.some_types(), self.some_types(), self.rng.chance(60));
        let (rounds, collective) = self.steer(Self::rounds);
        let init = [0u32.into()].into_iter().chain(self.picks(&carried)).collect();
        let params = self.loop_params(0u32.into(), &carried);
        let body = self.loop_body(&params, collective, |g, label, known| {
            let counter = params[0].into();
            g.know_below(counter, Some(8));
            let next = g.op(Op::Add, [counter, 1u32.into()]);
            let next_round = Some(([next].into_iter().collect(), carried.clone()));
            let own = Target { label, results: results.clone(), next: next_round, collective };
            if !at_top {
                // A continue from further in would skip the test.
                g.frame.targets.push(Target { next: None, ..own.clone() });
                let condition = g.op(Op::Lt, [next, rounds]);
                return g.fork(&own, [true, false], known, budget - 2, Some(condition));
            }
            let (condition, inner) = (g.op(Op::Lt, [counter, rounds]), g.frame.known.len());
            let then = g.region(&[], |_, label| Exit::leave(label));
            let otherwise = g.region(&[], |g, _| g.exit_to(&own, false, inner));
            g.emit(InstKind::If { condition, then, otherwise }, &[]);
            g.frame.targets.push(own.clone());
            g.fill(&own, true, known, budget - 1, 2)
        });
        self.with_results(InstKind::Loop { init, body }, &results);
    }
}
