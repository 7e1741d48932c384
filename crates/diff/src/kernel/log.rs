//! The values that an adjoint cannot compute again, written by the dispatch and read back in the same order.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use umbel_ir::AtomicOp;
use umbel_ir::{
    Builder, Exit, Function, Id, InstKind, Kernel, Op, Param, ParamId, ParamKind, Place, Region, Root, Scalar, Site,
    Value, Var, passes,
};

use crate::{copy::memory, structure::rounds};

/// The most words for a thread that are set aside without finding out how many it takes.
const MAX_FIXED_WORDS: u64 = 256;

/// A variant of a kernel that also writes a log: a buffer of `u32` with the same number of words for each thread.
#[derive(Clone, Debug)]
pub struct Log {
    /// Takes the kernel's arguments and then the log. Unless `words` is known it also takes the words that each thread
    /// has, and a buffer of one `u32`. A thread that has too few raises that to as many as it needs.
    pub kernel: Kernel,
    /// The most words that a thread writes, unless that depends on its loops.
    pub words: Option<u32>,
}

/// The variables that are logged.
pub struct Entries(BTreeSet<Var>);

/// Where a thread is in the log. Word `k` of all the threads lies together.
struct Cursor {
    log: ParamId,
    count: Place,
    thread: Value,
    threads: Value,
}

impl Cursor {
    fn start(kernel: &mut Kernel, function: &mut Function, writable: bool) -> Self {
        let log = kernel.add_param(Param::new("log of the adjoint", ParamKind::Buffer(Scalar::U32.into()), writable));
        let mut out = Builder::new(function);
        let (mut thread, mut threads) = (out.id(Id::Dispatch(0)), out.id(Id::Size(0)));
        for axis in 1..3 {
            let (id, size) = (out.id(Id::Dispatch(axis)), out.id(Id::Size(axis)));
            let skipped = out.op(Op::Mul, [id, threads]);
            (thread, threads) = (out.op(Op::Add, [skipped, thread]), out.op(Op::Mul, [threads, size]));
        }
        let count = Place::fixed(Root::Local(out.local(Scalar::U32.into())), 0);
        let insts = out.finish();
        function.body.insts.splice(..0, insts);
        Self { log, count, thread, threads }
    }

    /// The place of the thread's next word, and how many it has with that one.
    fn next(&self, out: &mut Builder<'_>) -> (Place, Value) {
        let count = out.load(self.count.clone(), Scalar::U32);
        let (skipped, next) = (out.op(Op::Mul, [count, self.threads]), out.op(Op::Add, [count, 1u32.into()]));
        out.store(self.count.clone(), next);
        (Place::element(self.log, out.op(Op::Add, [skipped, self.thread]), 0), next)
    }
}

fn to_words(out: &mut Builder<'_>, value: Value) -> Vec<Value> {
    let ty = value.ty();
    let bits = if ty == Scalar::Bool { value } else { out.bitcast(value, ty.unsigned()) };
    let mut words = vec![out.cast(bits, Scalar::U32)];
    if ty.bits() == 64 {
        let high = out.op(Op::Shr, [bits, 32u64.into()]);
        words.push(out.cast(high, Scalar::U32));
    }
    words
}

fn from_words(out: &mut Builder<'_>, words: &[Value], ty: Scalar) -> Value {
    let mut bits = out.cast(words[0], if ty == Scalar::Bool { ty } else { ty.unsigned() });
    if let [_, high] = *words {
        let high = out.cast(high, Scalar::U64);
        let high = out.op(Op::Shl, [high, 32u64.into()]);
        bits = out.op(Op::Or, [bits, high]);
    }
    out.bitcast(bits, ty)
}

impl Entries {
    /// All that is read from memory that changes.
    pub fn all(main: &Function, changed: &FxHashSet<Root>) -> Self {
        let mut vars = BTreeSet::new();
        main.body.for_each_inst(&mut |inst| {
            if memory(&inst.kind).is_some_and(|root| changed.contains(&root)) {
                vars.extend(&inst.results);
            }
        });
        Self(vars)
    }

    /// Makes `source` take its entries from the log. Each is read at a new site, which this gives.
    ///
    /// A float becomes the sum of its entry and of the access itself, which a replay takes as -0 but which still leads
    /// the cotangent to the shadow.
    pub fn read(&self, adjoint: &mut Kernel, source: &mut Function) -> FxHashMap<Var, Site> {
        let mut markers = FxHashMap::default();
        if self.0.is_empty() {
            return markers;
        }
        let cursor = Cursor::start(adjoint, source, false);
        passes::rewrite(source, |out, mut inst| {
            let results = inst.results.clone();
            for result in inst.results.iter_mut().filter(|result| self.0.contains(result)) {
                *result = out.function.new_var(result.ty);
            }
            let (accessed, position) = (inst.results.clone(), adjoint.positions[inst.site.index()].clone());
            out.push(inst);
            for (&var, accessed) in results.iter().zip(accessed).filter(|(var, _)| self.0.contains(var)) {
                let places: Vec<_> = (0..var.ty.size().div_ceil(4)).map(|_| cursor.next(out).0).collect();
                let site = std::mem::replace(&mut out.site, Site(adjoint.positions.len() as u32));
                adjoint.positions.push(position.clone());
                markers.insert(var, out.site);
                let words: Vec<_> = places.into_iter().map(|place| out.load(place, Scalar::U32)).collect();
                out.site = site;
                let entry = from_words(out, &words, var.ty);
                let value = if var.ty.is_float() { out.op(Op::Add, [entry, accessed.into()]) } else { entry };
                out.replace(&[var], &[value]);
            }
        });
        markers
    }

    /// Drops the entries that an adjoint does not read. Returns whether there was any.
    pub fn keep_needed(&mut self, adjoint: &Function, markers: &FxHashMap<Var, Site>) -> bool {
        let (mut sites, count) = (FxHashSet::default(), self.0.len());
        adjoint
            .body
            .for_each_inst(&mut |inst| sites.extend(matches!(inst.kind, InstKind::Load(_)).then_some(inst.site)));
        self.0.retain(|var| sites.contains(&markers[var]));
        self.0.len() < count
    }

    /// The most words that a thread writes in a region.
    fn words(&self, region: &Region) -> u64 {
        region.insts.iter().fold(0, |total: u64, inst| {
            let inside = inst.kind.regions().map(|inner| self.words(inner)).max().unwrap_or(0);
            let repeats = match inst.kind {
                InstKind::For { start, end, .. } => rounds(start, end).unwrap_or(u64::MAX),
                InstKind::Loop { .. } => u64::MAX,
                _ => 1,
            };
            let own = inst.results.iter().filter(|var| self.0.contains(var)).map(|var| var.ty.size().div_ceil(4));
            total.saturating_add(inside.saturating_mul(repeats)).saturating_add(own.sum::<u32>().into())
        })
    }

    /// The kernel that writes the entries, if there are any.
    pub fn writer(&self, kernel: &Kernel, mut main: Function) -> Option<Log> {
        if self.0.is_empty() {
            return None;
        }
        let words = Some(self.words(&main.body)).filter(|&words| words <= MAX_FIXED_WORDS).map(|words| words as u32);
        let mut kernel = kernel.clone();
        let cursor = Cursor::start(&mut kernel, &mut main, true);
        let overflow = words.is_none().then(|| {
            let room = kernel.add_param(Param::new("room in the log", ParamKind::Value(Scalar::U32.into()), false));
            (room, kernel.add_param(Param::new("room that the log needs", ParamKind::Buffer(Scalar::U32.into()), true)))
        });
        passes::rewrite(&mut main, |out, inst| {
            let entries: Vec<_> = inst.results.iter().copied().filter(|var| self.0.contains(var)).collect();
            out.push(inst);
            for word in entries.into_iter().flat_map(|var| to_words(out, var.into())).collect::<Vec<_>>() {
                let (place, count) = cursor.next(out);
                let Some((room, needed)) = overflow else {
                    out.store(place, word);
                    continue;
                };
                let room = out.load(Place::fixed(Root::Argument(room), 0), Scalar::U32);
                let fits = out.op(Op::Le, [count, room]);
                let write = |out: &mut Builder<'_>, label| {
                    out.store(place, word);
                    Exit::leave(label)
                };
                out.branch(fits, &[], write, |out, label| {
                    let place = Place::element(needed, 0u32.into(), 0);
                    out.inst(InstKind::Atomic { op: AtomicOp::Apply(Op::Max), place, value: count }, &[Scalar::U32]);
                    Exit::leave(label)
                });
            }
        });
        Some(Log { kernel: Kernel { main, ..kernel }, words })
    }
}
