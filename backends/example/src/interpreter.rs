//! Runs lowered IR, one thread at a time. It checks nothing: lowering has put a `Check` before all that could go wrong.

use std::array;

use umbel_plugin::{
    backend::{Dispatch, Fault},
    ir::{ArgumentLayout, AtomicOp, Constant, Exit, Id, Inst, InstKind, Op, Place, Region, Root, Value, Var, Variable},
};

use crate::{Program, Span};

/// Runs a dispatch up to its first fault.
pub fn run(program: &Program, dispatch: &Dispatch<'_>) -> Result<(), Fault> {
    let kernel = &program.kernel;
    let mut bindings = dispatch.bindings.iter().map(Span::of);
    let mut block = Block {
        program,
        dispatch,
        shape: kernel.options.block_size.filter(|_| kernel.observes_blocks()).unwrap_or([1; 3]),
        records: ArgumentLayout::of(&kernel.params).offsets,
        resources: kernel.params.iter().map(|param| param.is_resource().then(|| bindings.next())?).collect(),
        shared: Vec::new(),
    };
    let (size, shape) = (dispatch.size, block.shape);
    for corner in grid(array::from_fn(|axis| size[axis].div_ceil(shape[axis]))) {
        block.shared = kernel.shared.iter().map(zeros).collect();
        let ids = grid(shape).map(|id| array::from_fn(|axis| (corner[axis] * shape[axis]).saturating_add(id[axis])));
        let inside = ids.filter(|id: &[u32; 3]| (0..3).all(|axis| id[axis] < size[axis]));
        let mut threads: Vec<_> = inside.map(|id| Thread::new(program, id)).collect();
        // Each round takes every thread to its next barrier, or to its end.
        while !threads.is_empty() {
            threads.iter_mut().try_for_each(|thread| thread.run(&mut block))?;
            threads.retain(|thread| !thread.stack.is_empty());
        }
    }
    Ok(())
}

fn grid([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

fn zeros(variable: &Variable) -> Vec<u8> {
    vec![0; variable.layout.size() as usize]
}

/// What the threads of a block share.
struct Block<'a> {
    program: &'a Program,
    dispatch: &'a Dispatch<'a>,
    shape: [u32; 3],
    /// For each parameter, its place in the argument block, and its binding if it is a resource.
    records: Vec<u32>,
    resources: Vec<Option<Span<'a>>>,
    shared: Vec<Vec<u8>>,
}

/// A region that a thread is in, the instruction that owns it, and the place of its next instruction.
struct Frame<'a> {
    region: &'a Region,
    owner: Option<&'a Inst>,
    next: usize,
}

struct Thread<'a> {
    id: [u32; 3],
    values: Vec<u64>,
    locals: Vec<Vec<u8>>,
    stack: Vec<Frame<'a>>,
}

impl<'a> Thread<'a> {
    fn new(program: &'a Program, id: [u32; 3]) -> Self {
        let main = &program.kernel.main;
        let stack = vec![Frame { region: &main.body, owner: None, next: 0 }];
        Self { id, values: vec![0; main.var_count as usize], locals: vec![Vec::new(); main.locals.len()], stack }
    }

    fn get(&self, value: Value) -> Constant {
        match value {
            Value::Var(var) => Constant::from_bits(var.ty, self.values[var.index()]),
            Value::Const(constant) => constant,
        }
    }

    fn get_all(&self, values: &[Value]) -> Vec<Constant> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn set(&mut self, vars: &[Var], values: &[Constant]) {
        vars.iter().zip(values).for_each(|(var, value)| self.values[var.index()] = value.bits());
    }

    /// Runs up to a barrier, the end or a fault.
    fn run(&mut self, block: &mut Block<'_>) -> Result<(), Fault> {
        while let Some(frame) = self.stack.last_mut() {
            let region = frame.region;
            let Some(inst) = region.insts.get(frame.next) else {
                self.exit(&region.exit);
                continue;
            };
            frame.next += 1;
            match &inst.kind {
                InstKind::Barrier => break,
                InstKind::Check { ok, fault, values } if !self.get(*ok).is_true() => {
                    let (source, values) = (block.program.source.clone(), values.map(|value| self.get(value).bits()));
                    return Err(Fault::new(source, *fault, inst.site, self.id, values));
                }
                InstKind::Check { .. } => {}
                InstKind::If { condition, then, otherwise } => {
                    self.enter(inst, if self.get(*condition).is_true() { then } else { otherwise }, &[]);
                }
                InstKind::Block(body) => self.enter(inst, body, &[]),
                InstKind::Loop { init, body } => self.enter(inst, body, &self.get_all(init)),
                InstKind::For { start, init, .. } => self.count(inst, self.get(*start), &self.get_all(init)),
                InstKind::Declare(local) => {
                    self.locals[local.index()] = zeros(&block.program.kernel.main.locals[local.index()]);
                }
                InstKind::Store(place, value) => {
                    let value = self.get(*value);
                    self.change(block, place, |bytes| value.write(bytes));
                }
                _ => {
                    let result = self.compute(block, inst);
                    self.set(&inst.results, &[result]);
                }
            }
        }
        Ok(())
    }

    fn enter(&mut self, owner: &'a Inst, region: &'a Region, params: &[Constant]) {
        self.set(&region.params, params);
        self.stack.push(Frame { region, owner: Some(owner), next: 0 });
    }

    /// Starts a round of a counted loop, unless the counter has reached the end.
    fn count(&mut self, owner: &'a Inst, counter: Constant, carried: &[Constant]) {
        let InstKind::For { end, body, .. } = &owner.kind else { unreachable!("only `for` counts") };
        if counter.int() < self.get(*end).int() {
            self.set(&body.params[1..], carried);
            self.enter(owner, body, &[counter]);
        } else {
            self.set(&owner.results, carried);
        }
    }

    /// Leaves every region up to the labelled one.
    fn exit(&mut self, exit: &Exit) {
        let values = self.get_all(exit.values());
        let left = std::iter::from_fn(|| self.stack.pop()).find(|frame| Some(frame.region.label) == exit.label());
        let Some(Frame { region, owner: Some(owner), .. }) = left else { return };
        match (exit, &owner.kind) {
            (Exit::Continue(..), InstKind::For { .. }) => {
                let counter = self.get(region.params[0].into());
                self.count(owner, Constant::from_int(counter.ty(), counter.int() + 1), &values);
            }
            (Exit::Continue(..), _) => self.enter(owner, region, &values),
            _ => self.set(&owner.results, &values),
        }
    }

    /// An instruction with one result.
    fn compute(&mut self, block: &mut Block<'_>, inst: &Inst) -> Constant {
        let ty = inst.results[0].ty;
        let eval = |op: Op, operands: &[Constant]| op.eval(operands, ty).expect("a check comes before each division");
        match &inst.kind {
            InstKind::Op(op, operands) => {
                let all = [0, 1, 2].map(|at| self.get(operands[at.min(operands.len() - 1)]));
                eval(*op, &all[..operands.len()])
            }
            InstKind::Id(id) => Constant::from(match *id {
                Id::Dispatch(axis) => self.id[usize::from(axis)],
                Id::Size(axis) => block.dispatch.size[usize::from(axis)],
                Id::Block(axis) => self.id[usize::from(axis)] / block.shape[usize::from(axis)],
                Id::Thread(axis) => self.id[usize::from(axis)] % block.shape[usize::from(axis)],
                Id::Lane | Id::WarpSize => unreachable!("the target has no warps"),
            }),
            InstKind::Load(place) => match place.root {
                Root::Argument(param) => {
                    let record = &block.dispatch.arguments[block.records[param.index()] as usize..];
                    Constant::read(ty, &record[self.offset(block, place)..])
                }
                Root::Table(table) => {
                    Constant::read(ty, &block.program.kernel.tables[table.index()].bytes[self.offset(block, place)..])
                }
                _ => self.change(block, place, |bytes| Constant::read(ty, bytes)),
            },
            InstKind::Atomic { op, place, value } => {
                let value = self.get(*value);
                let expected = if let AtomicOp::CompareExchange(old) = op { Some(self.get(*old)) } else { None };
                self.change(block, place, |bytes| {
                    let old = Constant::read(ty, bytes);
                    match op {
                        AtomicOp::Apply(op) => eval(*op, &[old, value]).write(bytes),
                        _ if expected.is_none_or(|expected| expected == old) => value.write(bytes),
                        _ => {}
                    }
                    old
                })
            }
            other => unreachable!("lowering for this target leaves no {other:?}"),
        }
    }

    fn offset(&self, block: &Block<'_>, place: &Place) -> usize {
        let terms = block.program.kernel.terms(place).map(|(index, size)| self.get(index).bits() * u64::from(size));
        (u64::from(place.offset) + terms.sum::<u64>()) as usize
    }

    /// Calls `work` with the bytes from a place on, in memory that can be written.
    fn change<T>(&mut self, block: &mut Block<'_>, place: &Place, work: impl FnOnce(&mut [u8]) -> T) -> T {
        let offset = self.offset(block, place);
        match place.root {
            Root::Local(local) => work(&mut self.locals[local.index()][offset..]),
            Root::Shared(shared) => work(&mut block.shared[shared.index()][offset..]),
            Root::Resource(param) => {
                let span = block.resources[param.index()].as_ref().expect("each resource has a binding");
                span.with(|bytes| work(&mut bytes[offset..]))
            }
            Root::Argument(_) | Root::Table(_) => unreachable!("the verifier refuses a write to these"),
        }
    }
}
