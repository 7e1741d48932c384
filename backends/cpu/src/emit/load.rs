//! Loads. The fields of one element are loaded together: a vector for each lane, and then a transposition.

use umbel_ir::{Inst, InstKind, Place, Root, Scalar, Var};

use super::{
    Emitter,
    address::{Address, Run, Scattered},
    control::in_loop,
    entry::SPILL,
    lanes::Lanes,
    reg::{Elem, Reg, Ty},
    writer::Odds,
};
use crate::{abi::PADDING, isa::Isa, report::Cost};

/// One scalar to load, or a word that holds several.
#[derive(Clone, Copy)]
struct Field {
    offset: u32,
    elem: Elem,
}

/// Joins the narrow fields that share four bytes, since shifts take a word apart quicker than shuffles do.
fn as_words(fields: &[Field]) -> Vec<Field> {
    let mut words: Vec<Field> = Vec::new();
    for &field in fields {
        match words.last_mut() {
            Some(word) if word.elem.size() <= 4 && field.offset + field.elem.size() <= word.offset + 4 => {
                word.elem = Elem::I32;
            }
            _ => words.push(field),
        }
    }
    words
}

impl Emitter<'_> {
    /// Emits the load that `insts` starts with, and those from the same element that follow it.
    pub(super) fn load(&mut self, place: &Place, insts: &[Inst]) {
        const LOOKAHEAD: usize = 64;
        let result = insts[0].results[0];
        if self.values[result.index()].is_some() {
            return;
        }
        let (address, offset) = self.address(place, result.ty);
        let field = |offset, result: Var| (Field { offset, elem: Elem::stored(result.ty) }, result);
        let mut wanted = vec![field(offset, result)];
        if address.terms.is_empty() {
            let ty = wanted[0].0.elem.times(1);
            let value = if matches!(place.root, Root::Argument(_)) && place.indices.is_empty() {
                self.w.load_constant(ty, address.base, offset as usize)
            } else {
                let at = self.field(address.base, offset);
                self.w.load(ty, at)
            };
            return self.define_loaded(result, value);
        }
        // A gather also takes in the next elements. Their checks are still to come, but the padding makes that safe.
        let run = self.run(&address);
        let reach = if run.is_none() { PADDING as u32 - 16 } else { 0 };
        let reads = |inst: &&Inst| {
            matches!(inst.kind, InstKind::Op(..) | InstKind::Id(_) | InstKind::Load(_) | InstKind::Check { .. })
        };
        for inst in insts[1..].iter().take(LOOKAHEAD).take_while(reads) {
            if let Some(offset) = inst.kind.place().and_then(|other| self.offset_from(place, other, reach))
                && self.values[inst.results[0].index()].is_none()
            {
                wanted.push(field(offset, inst.results[0]));
            }
        }
        wanted.sort_by_key(|(field, _)| field.offset);
        let mut fields: Vec<_> = wanted.iter().map(|&(field, _)| field).collect();
        if run.as_ref().is_none_or(|run| run.step % 4 == 0) {
            fields = as_words(&fields);
        }
        let vectors = self.load_fields(place, &address, run, &fields);
        for (field, result) in wanted {
            let index = fields.partition_point(|word| word.offset <= field.offset) - 1;
            let value = self.part_of_word(vectors[index], field.offset - fields[index].offset, field.elem);
            self.define_loaded(result, value);
        }
    }

    fn load_fields(&mut self, place: &Place, address: &Address, run: Option<Run>, fields: &[Field]) -> Vec<Reg> {
        if let Some(run) = run {
            if matches!(place.root, Root::Resource(_)) {
                self.prefetch_next(&run);
            }
            // A whole vector that starts at an element ends within the padding.
            let is_short = matches!(fields, [only] if run.step == only.elem.size().into())
                && run.step * i64::from(self.lanes - 1) <= PADDING as i64
                && matches!(place.root, Root::Resource(_));
            let holds = run.holds_if_active.filter(|_| is_short).unwrap_or(run.holds);
            return self.load_or_lanes(address, holds, fields, |this| this.load_run(place.root, &run, fields));
        }
        self.note(Cost::Gather(place.root));
        match self.anchored(place).filter(|_| !self.has_gather_for(fields)) {
            Some(anchored) => {
                let in_range = self.stays_below(&anchored.0, address.terms[0].bound);
                self.load_or_lanes(address, in_range, fields, |this| {
                    let elements = this.anchored_elements(address.base, &anchored);
                    this.transpose(&elements, fields)
                })
            }
            None => self.gather(address, fields),
        }
    }

    /// The `elem` that starts `skip` bytes into each lane.
    fn part_of_word(&mut self, mut value: Reg, skip: u32, elem: Elem) -> Reg {
        if elem.size() < value.ty.elem.size() {
            let bits = self.w.bitcast(value, value.ty.with_elem(Elem::I32));
            let low = self.w.binary("lshr", bits, Reg::int(bits.ty, (8 * skip).into()));
            value = self.w.convert("trunc", low, Elem::integer(elem.bits()));
        }
        self.w.bitcast(value, value.ty.with_elem(elem))
    }

    /// Asks for what the next warp will load from a run of structs. A long kernel reads those in bursts, which the
    /// processor's own prefetcher does not get ahead of.
    fn prefetch_next(&mut self, run: &Run) {
        const LINE: usize = 64;
        const LONG_KERNEL: u64 = 100;
        if !(12..=64).contains(&run.step) || in_loop(&self.open) || self.plan.cost.is_some_and(|n| n < LONG_KERNEL) {
            return;
        }
        let size = run.step * i64::from(self.lanes);
        for offset in (size..2 * size).step_by(LINE) {
            // For reading, into every level of the data cache.
            let operands = [self.w.offset(run.first, Reg::i64(offset)), Reg::i32(0), Reg::i32(3), Reg::i32(1)];
            let call = self.w.call("void", "llvm.prefetch.p0", &operands);
            self.w.line(format_args!("call {call}"));
        }
    }

    fn define_loaded(&mut self, result: Var, mut value: Reg) {
        if self.plan.steers[result.index()] {
            value = self.w.freeze(value);
        }
        if result.ty == Scalar::Bool {
            value = self.cast(value, Scalar::U8, Scalar::Bool);
        }
        self.define(result, Lanes::of(value));
    }

    /// Loads by `quick` if `holds`, and otherwise one lane at a time.
    fn load_or_lanes(
        &mut self,
        address: &Address,
        holds: Reg,
        fields: &[Field],
        quick: impl FnOnce(&mut Self) -> Vec<Reg>,
    ) -> Vec<Reg> {
        if holds == Reg::TRUE {
            return quick(self);
        }
        let (edge, done) = (self.w.new_block(), self.w.new_block());
        self.w.proceed_if(holds, edge, Odds::Likely);
        let vectors = quick(self);
        let slots: Vec<_> = vectors.into_iter().map(|vector| self.w.slot_with(vector)).collect();
        self.w.jump(done);

        self.w.enter(edge);
        let mut used = 0;
        let stacked: Vec<_> = slots.iter().map(|slot| self.stack(slot.ty, &mut used)).collect();
        self.for_each_address(address, used, |this, lane, element| {
            for (field, &stacked) in fields.iter().zip(&stacked) {
                let (from, to) = (this.field(element, field.offset), this.w.index(stacked, lane, field.elem.size()));
                let value = this.w.load(field.elem.times(1), from);
                this.w.store(value, to);
            }
        });
        for (&slot, &stacked) in slots.iter().zip(&stacked) {
            let vector = self.w.load(slot.ty, stacked);
            self.w.set(slot, vector);
        }
        self.w.jump(done);
        self.w.enter(done);
        slots.into_iter().map(|slot| self.w.get(slot)).collect()
    }

    fn load_run(&mut self, root: Root, run: &Run, fields: &[Field]) -> Vec<Reg> {
        let (lanes, step, start) = (self.lanes, run.step, fields[0].offset);
        let within_step = fields.iter().all(|field| i64::from(field.offset - start) < step.abs());
        if step == 0 {
            let load = |field: &Field| {
                let at = self.field(run.first, field.offset);
                let value = self.w.load(field.elem.times(1), at);
                self.w.splat(value, lanes)
            };
            return fields.iter().map(load).collect();
        }
        if !within_step || step.abs() > 8 && fields.iter().any(|field| field.elem.size() < 8) || step.abs() > 16 {
            self.note(Cost::StridedLoad(root));
            let elements: Vec<_> =
                (0..lanes).map(|lane| self.w.offset(run.first, Reg::i64(step * i64::from(lane)))).collect();
            return self.transpose(&elements, fields);
        }
        let lowest = self.w.offset(run.first, Reg::i64(i64::from(start) + step.min(0) * i64::from(lanes - 1)));
        let load = |field: &Field| {
            let size = field.elem.size();
            let (apart, skip) = (step.unsigned_abs() as u32 / size, (field.offset - start) / size);
            let aligned = (field.offset - start).is_multiple_of(size);
            let at = if aligned { lowest } else { self.field(lowest, field.offset - start) };
            let all = self.w.load(field.elem.times(lanes * apart), at);
            let pick = |lane| if step < 0 { lanes - 1 - lane } else { lane } * apart + if aligned { skip } else { 0 };
            if step == size.into() { all } else { self.w.shuffle(all, all, (0..lanes).map(pick)) }
        };
        fields.iter().map(load).collect()
    }

    /// Whether the processor's own gather is the quickest.
    fn has_gather_for(&self, fields: &[Field]) -> bool {
        self.plan.isa == Isa::Avx512 && matches!(fields, [field] if field.elem.size() >= 4)
    }

    /// Idle lanes read the first element. It exists, because an active lane has passed its checks.
    fn gather(&mut self, address: &Address, fields: &[Field]) -> Vec<Reg> {
        let Scattered { base, offsets, scale } = self.scattered(address);
        let mask = self.active();
        if self.has_gather_for(fields) {
            let field = fields[0];
            let (ty, base) = (field.elem.times(self.lanes), self.field(base, field.offset));
            let operands = [self.w.index(base, offsets, scale), Reg::i32(1), self.flags(mask), Reg::int(ty, 0)];
            let name = format!("llvm.masked.gather.{}.{}", ty.suffix(), operands[0].ty.suffix());
            let call = self.w.call(&ty.to_string(), &name, &operands);
            return vec![self.w.inst(ty, format_args!("call {call}"))];
        }
        let offsets = match offsets.ty == mask.ty {
            true => self.w.binary("and", offsets, mask),
            false => self.blend(mask, offsets, Reg::int(offsets.ty, 0)),
        };
        let (offsets, lanes) = (self.spread(offsets, &mut 0), self.lanes);
        let element = |lane: u32| {
            let offset = self.pick(offsets, Reg::i64(lane.into()));
            self.w.index(base, offset, scale)
        };
        let elements: Vec<_> = (0..lanes).map(element).collect();
        let vectors = self.transpose(&elements, fields);
        // LLVM would move the transposition past any later check, and keep each lane's scalar on the stack until then.
        vectors.iter().for_each(|vector| self.w.line(format_args!("store volatile {vector}, {SPILL}, align 1")));
        vectors.iter().for_each(|vector| self.spill_size = self.spill_size.max(vector.ty.size()));
        vectors
    }

    /// Loads the fields from one element for each lane. It may read up to 15 bytes past a field.
    fn transpose(&mut self, elements: &[Reg], mut fields: &[Field]) -> Vec<Reg> {
        let mut vectors = Vec::new();
        while let [first, rest @ ..] = fields {
            let word = if first.elem.size() == 8 { Elem::F64 } else { Elem::F32 };
            let start = first.offset;
            let fits = |field: &&Field| {
                let (at, size) = (field.offset - start, field.elem.size());
                size.max(4) == word.size() && at + size <= 16 && at % word.size() + size <= word.size()
            };
            let together = 1 + rest.iter().take_while(fits).count();
            let count = (fields[together - 1].offset - start) / word.size() + 1;
            let words = self.load_words(elements, start, word.times(count.next_power_of_two()));
            for field in &fields[..together] {
                let at = field.offset - start;
                vectors.push(self.part_of_word(words[(at / word.size()) as usize], at % 4, field.elem));
            }
            fields = &fields[together..];
        }
        vectors
    }

    /// Loads a `row` at `offset` in each element, and returns the columns.
    fn load_words(&mut self, elements: &[Reg], offset: u32, row: Ty) -> Vec<Reg> {
        let load = |&element: &Reg| {
            let at = self.field(element, offset);
            self.w.load(row, at)
        };
        let rows: Vec<_> = elements.iter().map(load).collect();
        if row.lanes == 1 {
            let empty = Reg::poison(row.with_lanes(self.lanes));
            return vec![(0..).zip(rows).fold(empty, |vector, (lane, value)| self.w.insert(vector, value, lane))];
        }
        // Shuffles are cheap within 16 bytes, so each such part of a register is transposed on its own.
        let (part, register) = (16 / row.elem.size(), (4 * self.plan.isa.lanes() / row.elem.size()).min(self.lanes));
        let mut columns = vec![Vec::new(); row.lanes as usize];
        for rows in rows.chunks(register as usize) {
            let per_part = (part / row.lanes) as usize;
            let registers: Vec<_> = (0..row.lanes as usize)
                .map(|index| {
                    let parts = rows.chunks(part as usize).flat_map(|rows| &rows[index * per_part..][..per_part]);
                    self.w.concatenate(&parts.copied().collect::<Vec<_>>())
                })
                .collect();
            let registers = self.transpose_parts(registers);
            columns.iter_mut().zip(registers).for_each(|(column, register)| column.push(register));
        }
        columns.iter().map(|column| self.w.concatenate(column)).collect()
    }

    /// Deals the words in each 16 bytes of the registers out among them, like cards. With as many registers as such
    /// words, that transposes each square.
    pub(super) fn transpose_parts(&mut self, mut registers: Vec<Reg>) -> Vec<Reg> {
        let (part, lanes) = (16 / registers[0].ty.elem.size(), registers[0].ty.lanes);
        let pick = |lane: u32, odd: u32| {
            let (start, at) = (lane / part * part, lane % part * 2 + odd);
            start + at % part + at / part * lanes
        };
        // Each round takes the even and the odd words of each pair.
        for _ in 0..registers.len().ilog2() {
            let pairs = (0..2).flat_map(|odd| registers.chunks(2).map(move |pair| (pair[0], pair[1], odd)));
            registers = pairs.map(|(a, b, odd)| self.w.shuffle(a, b, (0..lanes).map(|i| pick(i, odd)))).collect();
        }
        registers
    }
}
