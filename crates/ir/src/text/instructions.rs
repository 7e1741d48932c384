//! Parses a function's regions and instructions.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{AXES, AXIS_IDS, FAULTS, declarations::Parser, tokens::Parsed};
use crate::{
    AtomicOp, Exit, FaultKind, Function, Id, Index, Inst, InstKind, Label, LocalId, MessageId, Op, Operands, ParamId,
    ParamKind, Place, Region, Root, Scalar, Site, Value, Values, Var, Variable, Vars, WarpOp,
    verify::MAX_LOWERED_NESTING,
};

/// A result's name, and its type if that is written.
type Results<'t> = SmallVec<[(&'t str, Option<Scalar>); 2]>;

/// Fills in an empty function from its optional signature and its body.
pub fn function(parser: &mut Parser<'_>, function: Function) -> Parsed<Function> {
    let function = Function { label_count: 0, ..function };
    let mut body = Body { parser, function, vars: FxHashMap::default(), locals: FxHashMap::default(), open: vec![] };
    let params = body.signature()?;
    let region = *body.region("", params, false)?;
    Ok(Function { body: region, ..body.function })
}

struct Open<'t> {
    name: &'t str,
    label: Label,
    is_loop: bool,
}

/// A name stands for its latest definition. Whether that is in scope is for the verifier to say.
struct Body<'p, 't> {
    parser: &'p mut Parser<'t>,
    function: Function,
    vars: FxHashMap<&'t str, Var>,
    locals: FxHashMap<&'t str, LocalId>,
    open: Vec<Open<'t>>,
}

fn op_named(name: &str) -> Option<Op> {
    Op::ALL.iter().copied().find(|op| op.name() == name)
}

fn id_named(name: &str) -> Option<Id> {
    match name.split_once('.') {
        None => [("lane", Id::Lane), ("warp_size", Id::WarpSize)].iter().find(|id| id.0 == name).map(|id| id.1),
        Some((name, axis)) => {
            let axis = AXES.iter().position(|&known| known == axis)?;
            AXIS_IDS.iter().find(|id| id.0 == name).map(|id| id.1(axis as u8))
        }
    }
}

impl<'t> Body<'_, 't> {
    fn eat(&mut self, token: &str) -> bool {
        self.parser.tokens.eat(token)
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        self.parser.tokens.expect(token)
    }

    fn peek(&self) -> &'t str {
        self.parser.tokens.peek()
    }

    fn define(&mut self, name: &'t str, ty: Scalar) -> Var {
        let var = self.function.new_var(ty);
        self.vars.insert(name, var);
        var
    }

    fn signature(&mut self) -> Parsed<Vars> {
        let mut params = Vars::new();
        if self.eat("(") {
            while !self.eat(")") {
                let name = self.parser.tokens.named('%')?;
                self.expect(":")?;
                let ty = self.parser.tokens.scalar()?;
                params.push(self.define(name, ty));
                self.parser.separator(")")?;
            }
        }
        let mut more = self.eat("->");
        while more {
            self.function.results.push(self.parser.tokens.scalar()?);
            more = self.eat(",");
        }
        Ok(params)
    }

    fn value(&mut self) -> Parsed<Value> {
        if self.peek().starts_with('%') {
            self.parser.tokens.read("a defined value", |name| self.vars.get(name).map(|&var| var.into()))
        } else {
            self.parser.tokens.constant().map(Value::Const)
        }
    }

    fn then_value(&mut self) -> Parsed<Value> {
        self.expect(",")?;
        self.value()
    }

    /// Leaves `end` to the caller.
    fn values(&mut self, end: &str) -> Parsed<Values> {
        let mut values = Values::new();
        while self.peek() != end {
            values.push(self.value()?);
            self.parser.separator(end)?;
        }
        Ok(values)
    }

    fn enclosed(&mut self, start: &str, end: &str) -> Parsed<Values> {
        self.expect(start)?;
        let values = self.values(end)?;
        self.expect(end).map(|()| values)
    }

    fn label(&mut self) -> &'t str {
        if self.peek().starts_with('\'') { self.parser.tokens.take() } else { "" }
    }

    fn region(&mut self, name: &'t str, params: Vars, is_loop: bool) -> Parsed<Box<Region>> {
        if self.open.len() >= MAX_LOWERED_NESTING as usize {
            let message = format!("regions are nested more than {MAX_LOWERED_NESTING} deep");
            return Err(self.parser.tokens.error(self.peek(), message));
        }
        self.expect("{")?;
        let label = self.function.new_label();
        let mut region = Box::new(Region { label, params, insts: vec![], exit: Exit::Unreachable });
        self.open.push(Open { name, label, is_loop });
        while !matches!(self.peek(), "}" | "yield" | "break" | "continue" | "return" | "unreachable") {
            self.inst(&mut region.insts)?;
        }
        self.exit(&mut region, is_loop)?;
        self.open.pop();
        Ok(region)
    }

    // This and the other functions that are never inlined stay out of the recursion's stack frames.
    #[inline(never)]
    fn exit(&mut self, region: &mut Region, is_loop: bool) -> Parsed<()> {
        let word = self.parser.tokens.take();
        region.exit = match word {
            "}" if is_loop => Exit::Continue(region.label, Values::new()),
            "}" => Exit::leave(region.label),
            "yield" => Exit::Break(region.label, self.values("}")?),
            "return" => Exit::Break(self.open[0].label, self.values("}")?),
            "unreachable" => Exit::Unreachable,
            _ => {
                let name = self.label();
                let named = |open: &&Open<'_>| if name.is_empty() { open.is_loop } else { open.name == name };
                let Some(&Open { label, .. }) = self.open.iter().rfind(named) else {
                    let target = if name.is_empty() { "loop".into() } else { format!("region {name}") };
                    return Err(self.parser.tokens.error(word, format!("there is no {target} around this `{word}`")));
                };
                (if word == "break" { Exit::Break } else { Exit::Continue })(label, self.values("}")?)
            }
        };
        if word == "}" { Ok(()) } else { self.expect("}") }
    }

    fn inst(&mut self, insts: &mut Vec<Inst>) -> Parsed<()> {
        let results = self.results()?;
        let kind = match self.parser.tokens.take() {
            "if" => {
                let (condition, then) = (self.value()?, self.region("", Vars::new(), false)?);
                let otherwise = if self.eat("else") { self.region("", Vars::new(), false)? } else { self.empty() };
                InstKind::If { condition, then, otherwise }
            }
            "block" => {
                let name = self.label();
                InstKind::Block(self.region(name, Vars::new(), false)?)
            }
            word @ ("loop" | "for") => self.repeat(word == "for")?,
            word => self.plain(word)?,
        };
        self.finish(kind, results, insts)
    }

    #[inline(never)]
    fn empty(&mut self) -> Box<Region> {
        let label = self.function.new_label();
        Box::new(Region { label, params: Vars::new(), insts: vec![], exit: Exit::leave(label) })
    }

    #[inline(never)]
    fn results(&mut self) -> Parsed<Results<'t>> {
        let mut results = Results::new();
        if self.peek().starts_with('%') {
            while !self.eat("=") {
                let name = self.parser.tokens.named('%')?;
                results.push((name, self.eat(":").then(|| self.parser.tokens.scalar()).transpose()?));
                self.parser.separator("=")?;
            }
        }
        Ok(results)
    }

    #[inline(never)]
    fn finish(&mut self, kind: InstKind, names: Results<'t>, insts: &mut Vec<Inst>) -> Parsed<()> {
        let mut results = Vars::new();
        for (index, (name, ty)) in names.into_iter().enumerate() {
            let missing = || self.parser.tokens.error(name, format!("write the type of `{name}`"));
            let ty = ty.or_else(|| self.result_type(&kind, index)).ok_or_else(missing)?;
            results.push(self.define(name, ty));
        }
        let mut site = Site::default();
        if self.peek().starts_with('@') {
            site.0 = self.parser.tokens.read("a site", |token| token[1..].parse().ok())?;
        }
        insts.push(Inst { kind, results, site });
        self.parser.count_instruction()
    }

    fn result_type(&self, kind: &InstKind, index: usize) -> Option<Scalar> {
        let kernel = &self.parser.kernel;
        match kind {
            InstKind::Op(op, operands) => match op.operands() {
                Operands::Compare => Some(Scalar::Bool),
                Operands::Cast | Operands::Bitcast => None,
                _ => operands.last().map(|value| value.ty()),
            },
            InstKind::Id(_) => Some(Scalar::U32),
            InstKind::Warp(WarpOp::Ballot, _) => Some(Scalar::U64),
            InstKind::Warp(_, value) | InstKind::Atomic { value, .. } => Some(value.ty()),
            InstKind::Call(callee, _) => kernel.functions[callee.index()].results.get(index).copied(),
            InstKind::Trace { mode, .. } => mode.results().get(index).copied(),
            InstKind::For { init, .. } => init.get(index).map(|value| value.ty()),
            InstKind::ImageRead { image, .. } => match kernel.params[image.index()].kind {
                ParamKind::Image { texel, .. } => Some(texel),
                _ => None,
            },
            InstKind::Load(place) => match place.root {
                Root::Argument(param) => kernel.params[param.index()].record(),
                Root::Resource(param) => kernel.params[param.index()].element()?,
                Root::Local(local) => self.function.locals[local.index()].layout.clone(),
                Root::Shared(shared) => kernel.shared[shared.index()].layout.clone(),
                Root::Table(table) => kernel.tables[table.index()].layout.clone(),
            }
            .follow(&[], place.offset),
            _ => None,
        }
    }

    #[inline(never)]
    fn repeat(&mut self, counted: bool) -> Parsed<InstKind> {
        let name = self.label();
        let mut params = Vars::new();
        let mut init = self.loop_header(counted, &mut params)?;
        let body = self.region(name, params, true)?;
        if !counted {
            return Ok(InstKind::Loop { init, body });
        }
        Ok(InstKind::For { start: init.remove(0), end: init.remove(0), init, body })
    }

    /// The operands: a counted loop's start and end, and then the first carried values.
    #[inline(never)]
    fn loop_header(&mut self, counted: bool, params: &mut Vars) -> Parsed<Values> {
        let (mut names, mut operands) = (vec![], Values::new());
        if counted {
            let name = self.parser.tokens.named('%')?;
            self.expect("in")?;
            operands.push(self.value()?);
            self.expect("..")?;
            operands.push(self.value()?);
            names.push((name, operands[0].ty()));
        }
        if self.eat("(") {
            while !self.eat(")") {
                let name = self.parser.tokens.named('%')?;
                self.expect("=")?;
                let value = self.value()?;
                names.push((name, value.ty()));
                operands.push(value);
                self.parser.separator(")")?;
            }
        }
        params.extend(names.into_iter().map(|(name, ty)| self.define(name, ty)));
        Ok(operands)
    }

    #[inline(never)]
    fn plain(&mut self, word: &'t str) -> Parsed<InstKind> {
        let suffix = |prefix| word.strip_prefix(prefix).and_then(op_named);
        Ok(match word {
            "local" => {
                let name = self.parser.tokens.word()?;
                self.expect(":")?;
                let local = LocalId(self.function.locals.len() as u32);
                self.function.locals.push(Variable { layout: self.parser.layout(0)? });
                self.locals.insert(name, local);
                InstKind::Declare(local)
            }
            "load" => InstKind::Load(self.place()?),
            "store" => InstKind::Store(self.place()?, self.then_value()?),
            "image_read" => InstKind::ImageRead { image: self.parser.known_param()?, coords: self.enclosed("[", "]")? },
            "image_write" => InstKind::ImageWrite {
                image: self.parser.known_param()?,
                coords: self.enclosed("[", "]")?,
                texel: Box::new([self.then_value()?, self.then_value()?, self.then_value()?, self.then_value()?]),
            },
            "check" => InstKind::Check {
                ok: self.value()?,
                fault: self.fault()?,
                values: [self.then_value()?, self.then_value()?],
            },
            "print" => InstKind::Print(MessageId(self.parser.tokens.number()?), self.enclosed("(", ")")?),
            "barrier" => InstKind::Barrier,
            "call" => {
                let callee = self.parser.tokens.read("an earlier function", |name| self.parser.functions.get(name))?;
                InstKind::Call(*callee, self.enclosed("(", ")")?)
            }
            "warp.ballot" => InstKind::Warp(WarpOp::Ballot, self.value()?),
            "warp.first" => InstKind::Warp(WarpOp::First, self.value()?),
            "warp.shuffle" => InstKind::Warp(WarpOp::Shuffle(self.value()?), self.then_value()?),
            "atomic.compare_exchange" => InstKind::Atomic {
                place: self.place()?,
                op: AtomicOp::CompareExchange(self.then_value()?),
                value: self.then_value()?,
            },
            _ => {
                let exchange = (word == "atomic.exchange").then_some(AtomicOp::Exchange);
                let warp = suffix("warp.reduce.").map(WarpOp::Reduce).or(suffix("warp.prefix.").map(WarpOp::Prefix));
                let trace =
                    crate::TraceMode::ALL.into_iter().find(|mode| word.strip_prefix("trace.") == Some(mode.name()));
                if let Some(op) = op_named(word) {
                    let mut operands = Values::from_slice(&[self.value()?]);
                    while self.eat(",") {
                        operands.push(self.value()?);
                    }
                    InstKind::Op(op, operands)
                } else if let Some(op) = exchange.or(suffix("atomic.").map(AtomicOp::Apply)) {
                    InstKind::Atomic { op, place: self.place()?, value: self.then_value()? }
                } else if let Some(mode) = trace {
                    InstKind::Trace { accel: self.parser.known_param()?, mode, ray: self.enclosed("(", ")")? }
                } else if let Some(op) = warp {
                    InstKind::Warp(op, self.value()?)
                } else {
                    InstKind::Id(id_named(word).ok_or_else(|| self.parser.tokens.unexpected(word, "an instruction"))?)
                }
            }
        })
    }

    fn fault(&mut self) -> Parsed<FaultKind> {
        self.expect(",")?;
        if self.eat("panic") {
            return Ok(FaultKind::Panic(MessageId(self.parser.tokens.number()?)));
        }
        let write = self.eat("write");
        if write || self.eat("read") {
            return Ok(FaultKind::Bounds {
                param: self.parser.known_param()?,
                axis: self.parser.tokens.number()?,
                write,
            });
        }
        self.parser.tokens.read("a kind of fault", |word| FAULTS.iter().find(|kind| kind.0 == word).map(|kind| kind.1))
    }

    fn root(&mut self) -> Parsed<Root> {
        let Parser { tokens, kernel, params, roots, .. } = &mut *self.parser;
        tokens.read("declared memory", |name| {
            let of_param = |&param: &ParamId| match kernel.params[param.index()].is_resource() {
                true => Root::Resource(param),
                false => Root::Argument(param),
            };
            match name.strip_suffix(".record") {
                Some(name) => params.get(name).copied().map(Root::Argument),
                None if name.starts_with('$') => params.get(name).map(of_param),
                None => self.locals.get(name).copied().map(Root::Local).or_else(|| roots.get(name).copied()),
            }
        })
    }

    fn place(&mut self) -> Parsed<Place> {
        let mut place = Place::fixed(self.root()?, 0);
        if let Root::Resource(_) = place.root {
            place.coords.extend(self.enclosed("[", "]")?);
        }
        while self.eat("[") {
            let value = self.value()?;
            self.expect("*")?;
            let stride = self.parser.tokens.number()?;
            self.expect("<")?;
            place.indices.push(Index { value, stride, len: self.parser.tokens.number()? });
            self.expect("]")?;
        }
        if self.eat("+") {
            place.offset = self.parser.tokens.number()?;
        }
        Ok(place)
    }
}
