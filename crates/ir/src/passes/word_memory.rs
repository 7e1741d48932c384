//! Makes every piece of memory a plain array of words, for APIs that have no bytes, no pointers and layouts of their own.
//!
//! A word is 32 bits, or 64 where an atomic needs that or nothing shorter is accessed. Smaller scalars are fields of a
//! word. Where other threads may own its other fields, they are written with atomics.

use std::collections::BTreeMap;

use super::{
    formula::{Term, expand, formula, one},
    nan_tests::min_or_max,
    narrow_types::is_narrow,
    whole_words::{join_stores, range_alignment},
};
use crate::{
    ArgumentLayout, AtomicOp, Builder, Constant, Exit, Index, Inst, InstKind, Kernel, Layout, Op, Param, ParamId,
    ParamKind, Place, Root, Scalar,
    Scalar::{Bool, F32, I32, I64, U32, U64},
    Value, Values,
};

/// Rewrites a lowered kernel whose narrow types are [filled](crate::Gap::NarrowTypes), and changes its parameters.
///
/// The first is then the old argument block as `u32`s, followed by one `u32` for each old parameter: the byte at which
/// its range starts in its binding. Each other one is a binding: a buffer of words, a native image or a traced
/// acceleration structure. For each of those the result lists the old parameters that share it. A resource that is never accessed gets none.
///
/// Atomics remain on integer words, `Min` and `Max` only with the word's own sign. With `float_add`, a buffer of
/// nothing but `f32`s keeps its atomic additions. The rest become loops of compare-and-swap. Without
/// `wide_words`, only an atomic makes a word of 64 bits.
pub fn word_memory(kernel: &mut Kernel, float_add: bool, wide_words: bool) -> Vec<Vec<ParamId>> {
    join_stores(kernel);
    let arguments = ArgumentLayout::of(&kernel.params);
    let argument_words = arguments.size / 4 + kernel.params.len() as u32;
    let old = Kernel { params: kernel.params.clone(), ..Kernel::new("", kernel.positions[0].clone()) };
    let mut usage = BTreeMap::<Root, Usage>::new();
    kernel.main.body.for_each_inst(&mut |inst| match inst.kind {
        InstKind::ImageRead { image, .. } | InstKind::ImageWrite { image, .. } => {
            let writes = matches!(inst.kind, InstKind::ImageWrite { .. });
            usage.entry(owner(&old, Root::Resource(image))).or_default().written |= writes;
        }
        ref kind => kind.place().into_iter().for_each(|at| usage.entry(owner(&old, at.root)).or_default().add(inst)),
    });

    let block = ParamKind::Value(Layout::array(U32, argument_words));
    kernel.params = vec![Param::new("arguments", block, false)];
    let (mut memories, mut bindings) = (BTreeMap::new(), Vec::new());
    for (root, usage) in usage {
        let word = usage.word(root, float_add, wide_words);
        let resize = |layout: &mut Layout| {
            let len = layout.size().div_ceil(word.size()).max(1);
            *layout = Layout::array(word, len);
            (root, len)
        };
        let (new_root, len) = match root {
            Root::Argument(_) => (root, argument_words),
            Root::Local(local) => resize(&mut kernel.main.locals[local.index()].layout),
            Root::Shared(shared) => resize(&mut kernel.shared[shared.index()].layout),
            Root::Table(table) => {
                let table = &mut kernel.tables[table.index()];
                let resized = resize(&mut table.layout);
                let padded = table.bytes.iter().copied().chain(std::iter::repeat(0));
                table.bytes = padded.take(table.layout.size() as usize).collect();
                resized
            }
            Root::Resource(first) => {
                let param = &old.params[first.index()];
                let kind = match param.kind {
                    ParamKind::Image { native: true, .. } => param.kind.clone(),
                    _ => ParamKind::Buffer(word.into()),
                };
                let members = (0..old.params.len() as u32).map(ParamId);
                bindings.push(members.filter(|&member| old.alias_group(member) == first).collect());
                (Root::Resource(kernel.add_param(Param::new(param.name.clone(), kind, usage.written))), 0)
            }
        };
        memories.insert(root, Memory { root: new_root, word, len });
    }
    // What the hardware traces is a binding of its own, beside the buffer.
    let mut traced = BTreeMap::new();
    expand(&mut kernel.main, |builder, inst| {
        let InstKind::Trace { accel, mode, ray } = inst.kind.clone() else { return None };
        let accel = *traced.entry(accel).or_insert_with(|| {
            bindings.push(vec![accel]);
            kernel.params.push(old.params[accel.index()].clone());
            ParamId(kernel.params.len() as u32 - 1)
        });
        Some(builder.inst(InstKind::Trace { accel, mode, ray }, mode.results()))
    });
    let pass = Pass { old, arguments, memories };
    expand(&mut kernel.main, |builder, inst| pass.inst(builder, inst));
    bindings
}

/// The root that stands for all that share this one's memory.
fn owner(kernel: &Kernel, root: Root) -> Root {
    match root {
        Root::Argument(_) => Root::Argument(ParamId(0)),
        Root::Resource(param) => Root::Resource(kernel.alias_group(param)),
        _ => root,
    }
}

/// What a kernel does with one piece of memory.
#[derive(Default)]
struct Usage {
    written: bool,
    short: bool,
    wide_atomics: bool,
    signed_extremes: bool,
    adds_floats: bool,
    needs_integers: bool,
}

impl Usage {
    fn add(&mut self, inst: &Inst) {
        let ty = match inst.kind {
            InstKind::Store(_, value) => value.ty(),
            _ => inst.results[0].ty,
        };
        self.written |= !matches!(inst.kind, InstKind::Load(_));
        self.short |= ty.size() < 8;
        self.needs_integers |= ty != F32;
        if let InstKind::Atomic { op, .. } = inst.kind {
            self.wide_atomics |= ty.size() == 8;
            self.signed_extremes |= ty.is_signed() && matches!(op, AtomicOp::Apply(Op::Min | Op::Max));
            self.adds_floats |= op == AtomicOp::Apply(Op::Add);
            self.needs_integers |= !matches!(op, AtomicOp::Apply(Op::Add) | AtomicOp::Exchange);
        }
    }

    fn word(&self, root: Root, float_add: bool, wide_words: bool) -> Scalar {
        let wide = self.wide_atomics || wide_words && !self.short;
        match root {
            Root::Argument(_) | Root::Table(_) => U32,
            Root::Resource(_) if float_add && self.adds_floats && !self.needs_integers => F32,
            _ => [[U32, I32], [U64, I64]][usize::from(wide)][usize::from(self.signed_extremes)],
        }
    }
}

/// An array of words.
#[derive(Clone, Copy)]
struct Memory {
    root: Root,
    word: Scalar,
    len: u32,
}

impl Memory {
    fn place(self, dynamic: Option<Value>, fixed: u32, builder: &mut Builder) -> Place {
        let stride = self.word.size();
        let index = match dynamic {
            Some(index) if fixed == 0 => index,
            Some(index) => builder.op(Op::Add, [index, fixed.into()]),
            None => fixed.into(),
        };
        match (self.root, dynamic) {
            (Root::Resource(param), _) => Place::element(param, index, 0),
            (root, None) => Place::fixed(root, fixed * stride),
            (root, Some(_)) => {
                Place { indices: vec![Index { value: index, stride, len: self.len }], ..Place::fixed(root, 0) }
            }
        }
    }
}

/// Where a scalar lies among the words.
struct Field {
    memory: Memory,
    /// The index of its first word is the sum of these two.
    dynamic: Option<Value>,
    fixed: u32,
    /// Its lowest bit in that word, of the word's unsigned type.
    shift: Value,
}

impl Field {
    fn place(&self, builder: &mut Builder, word: u32) -> Place {
        self.memory.place(self.dynamic, self.fixed + word, builder)
    }
}

struct Pass {
    /// The parameters as they were.
    old: Kernel,
    arguments: ArgumentLayout,
    memories: BTreeMap<Root, Memory>,
}

fn mask(ty: Scalar) -> i64 {
    ty.unsigned().range().1 as i64
}

/// A narrow value is already the `u32` of its bits.
fn to_bits(x: Term) -> Term {
    if x.ty() == Bool { x.cast(U32) } else { x.bits() }
}

/// The scalar of type `ty` at bit `shift` of a word.
fn extract<'a>(word: Term<'a>, shift: Term<'a>, ty: Scalar) -> Term<'a> {
    if word.ty().size() == ty.size() {
        return word.bitcast(ty);
    }
    let low = (word.bits() >> shift).cast(U32);
    match ty {
        Bool => (low & mask(ty)).ne(0),
        _ if is_narrow(ty) => low & mask(ty),
        _ => low.bitcast(ty),
    }
}

/// A word with the scalar of type `ty` at bit `shift` replaced.
fn insert<'a>(word: Term<'a>, shift: Term<'a>, value: Term<'a>, ty: Scalar) -> Term<'a> {
    if word.ty().size() == ty.size() {
        return value.bitcast(word.ty());
    }
    let kept = word.bits() & !(shift.literal(mask(ty)) << shift);
    (kept | (to_bits(value).cast(shift.ty()) << shift)).bitcast(word.ty())
}

/// A narrow variable under the type that it is about to have.
fn as_word(value: Value) -> Value {
    match value {
        Value::Var(var) if is_narrow(var.ty) => crate::Var { ty: U32, ..var }.into(),
        _ => value,
    }
}

impl Pass {
    fn inst(&self, builder: &mut Builder, inst: &Inst) -> Option<Values> {
        let result = inst.results.first().map(|var| var.ty);
        Some(match &inst.kind {
            InstKind::Load(place) => one(self.load(builder, place, result?)),
            InstKind::Store(place, value) => {
                self.store(builder, place, *value);
                Values::new()
            }
            InstKind::Atomic { op, place, value } => one(self.atomic(builder, *op, place, *value)),
            InstKind::ImageRead { .. } | InstKind::ImageWrite { .. } => {
                let mut kind = inst.kind.clone();
                if let InstKind::ImageRead { image, .. } | InstKind::ImageWrite { image, .. } = &mut kind
                    && let Root::Resource(new) = self.memories[&owner(&self.old, Root::Resource(*image))].root
                {
                    *image = new;
                }
                builder.inst(kind, &inst.results.iter().map(|var| var.ty).collect::<Vec<_>>())
            }
            InstKind::Op(Op::Cast | Op::Bitcast, x) if is_narrow(x[0].ty()) => one(as_word(x[0])),
            InstKind::Op(Op::Cast, x) if is_narrow(result?) => {
                let mask = mask(result?);
                one(formula(builder, [x[0]], |[x]| x & mask))
            }
            _ => return None,
        })
    }

    fn locate(&self, builder: &mut Builder, place: &Place) -> Field {
        let memory = self.memories[&owner(&self.old, place.root)];
        let size = memory.word.size();
        let mut terms: Vec<_> = self.old.terms(place).collect();
        let (mut offset, mut aligned) = (place.offset, terms.iter().all(|(_, stride)| stride % size == 0));
        match place.root {
            Root::Argument(param) => offset += self.arguments.offsets[param.index()],
            Root::Resource(param) => {
                let start = builder.descriptor(ParamId(0), self.arguments.size + 4 * param.0);
                aligned &= range_alignment(&self.old.params[param.index()]) >= size;
                terms.push(if aligned {
                    (builder.op(Op::Shr, [start, size.ilog2().into()]), size)
                } else {
                    (start, 1)
                });
            }
            _ => {}
        }
        let unit = if aligned { size } else { 1 };
        let mut dynamic = None;
        for (index, stride) in terms {
            let term = if stride == unit { index } else { builder.op(Op::Mul, [index, (stride / unit).into()]) };
            dynamic = Some(dynamic.map_or(term, |sum| builder.op(Op::Add, [sum, term])));
        }
        let bits = memory.word.unsigned();
        match dynamic {
            Some(bytes) if !aligned => {
                let address = builder.op(Op::Add, [bytes, offset.into()]);
                let shift = formula(builder, [address], |[address]| ((address & i64::from(size - 1)) << 3).cast(bits));
                Field { memory, dynamic: Some(builder.op(Op::Shr, [address, size.ilog2().into()])), fixed: 0, shift }
            }
            _ => {
                let shift = Constant::from_int(bits, (offset % size * 8).into()).into();
                Field { memory, dynamic, fixed: offset / size, shift }
            }
        }
    }

    fn load(&self, builder: &mut Builder, place: &Place, ty: Scalar) -> Value {
        let field = self.locate(builder, place);
        let word = field.memory.word;
        let load = |builder: &mut Builder, index| {
            let place = field.place(builder, index);
            builder.load(place, word)
        };
        let first = load(builder, 0);
        if ty.size() > word.size() {
            let second = load(builder, 1);
            return formula(builder, [first, second], |[low, high]| {
                (low.bits().cast(U64) | (high.bits().cast(U64) << 32)).bitcast(ty)
            });
        }
        formula(builder, [first, field.shift], |[word, shift]| extract(word, shift, ty))
    }

    fn store(&self, builder: &mut Builder, place: &Place, value: Value) {
        let field = self.locate(builder, place);
        let (word, ty, value) = (field.memory.word, value.ty(), as_word(value));
        if ty.size() > word.size() {
            for half in 0..2 {
                let bits = formula(builder, [value], |[x]| (x.bits() >> (32 * half)).cast(U32).bitcast(word));
                let place = field.place(builder, half as u32);
                builder.store(place, bits);
            }
            return;
        }
        let place = field.place(builder, 0);
        let within = |builder: &mut Builder, old: Value| {
            formula(builder, [old, field.shift, value], |[old, shift, value]| insert(old, shift, value, ty))
        };
        let filled = |bits| Value::from(Constant::from_int(word, bits));
        if ty.size() == word.size() || matches!(place.root, Root::Local(_)) {
            let old = if ty.size() == word.size() { filled(0) } else { builder.load(place.clone(), word) };
            let new = within(builder, old);
            return builder.store(place, new);
        }
        // Neither step touches a bit that is already right, so threads that race to write one value all succeed.
        for (op, around) in [(Op::And, -1), (Op::Or, 0)] {
            let value = within(builder, filled(around));
            builder.inst(InstKind::Atomic { op: AtomicOp::Apply(op), place: place.clone(), value }, &[word]);
        }
    }

    fn atomic(&self, builder: &mut Builder, mut op: AtomicOp, place: &Place, value: Value) -> Value {
        let field = self.locate(builder, place);
        let (word, ty, place) = (field.memory.word, value.ty(), field.place(builder, 0));
        let native = match op {
            AtomicOp::Apply(Op::Min | Op::Max) => ty == word,
            AtomicOp::Apply(Op::Add) => ty.is_float() == word.is_float(),
            _ => true,
        };
        if native && ty.size() == word.size() {
            if let AtomicOp::CompareExchange(expected) = &mut op {
                *expected = builder.bitcast(*expected, word);
            }
            let value = builder.bitcast(value, word);
            let old = builder.inst(InstKind::Atomic { op, place, value }, &[word])[0];
            return builder.bitcast(old, ty);
        }
        let expected = if let AtomicOp::CompareExchange(expected) = op { expected } else { value };
        let old = swap_until_done(builder, place, word, |builder, old| {
            formula(builder, [old, field.shift, value, expected], |[word, shift, value, expected]| {
                let old = extract(word, shift, ty);
                let new = match op {
                    AtomicOp::Apply(op @ (Op::Min | Op::Max)) if ty.is_float() => min_or_max(op, old, value),
                    AtomicOp::Apply(op) => old.binary(op, value),
                    AtomicOp::Exchange => value,
                    AtomicOp::CompareExchange(_) => old.unless(old.bits().eq(expected.bits()), value),
                };
                insert(word, shift, new, ty)
            })
        });
        formula(builder, [old, field.shift], |[word, shift]| extract(word, shift, ty))
    }
}

/// Atomically replaces a word by `update` of it, and gives the old one.
fn swap_until_done(
    builder: &mut Builder,
    place: Place,
    word: Scalar,
    update: impl FnOnce(&mut Builder, Value) -> Value,
) -> Value {
    let guess = builder.load(place.clone(), word);
    let body = builder.region(&[word], |builder, label, guess| {
        let (value, op) = (update(builder, guess[0]), AtomicOp::CompareExchange(guess[0]));
        let found = builder.inst(InstKind::Atomic { op, place, value }, &[word]);
        let swapped = builder.op(Op::Eq, [found[0], guess[0]]);
        builder.exit_if(swapped, Exit::Break(label, found.clone()));
        Exit::Continue(label, found)
    });
    builder.inst(InstKind::Loop { init: one(guess), body }, &[word])[0]
}
