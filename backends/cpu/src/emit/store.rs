//! Stores. They never touch an idle lane's memory, which may be another worker's to write.

use std::{mem::offset_of, ops::Range};

use umbel_ir::{Inst, InstKind, ParamId, Place, Root, Scalar};

use super::{
    Emitter,
    address::{Address, Run},
    control::in_loop,
    reg::{Elem, Reg, Ty},
    writer::{Block, Odds},
};
use crate::{
    abi::{Slot, Usage},
    isa::Isa,
    report::Cost,
};

impl Emitter<'_> {
    /// Emits stores to distinct fields of one element, of which `place` is the first.
    pub(super) fn store(&mut self, place: &Place, stores: &[(u32, &Inst)]) {
        let (mut fields, mut address) = (Vec::new(), None);
        for (_, inst) in stores {
            let InstKind::Store(place, value) = &inst.kind else { continue };
            let (element, offset) = self.address(place, value.ty());
            let mut reg = self.reg(&self.value(*value));
            if value.ty() == Scalar::Bool {
                reg = self.cast(reg, Scalar::Bool, Scalar::U8);
            }
            fields.push((offset, reg));
            address = Some(element);
        }
        let Some(address) = address else { return };
        fields.sort_by_key(|&(offset, _)| offset);
        if address.terms.is_empty() {
            return self.store_once(address.base, &fields);
        }

        let done = self.w.new_block();
        let mut size = fields[0].1.ty.elem.size();
        let packed =
            (0..).zip(&fields).all(|(i, (at, value))| *at == fields[0].0 + i * size && value.ty.elem.size() == size);
        let word = (size * fields.len() as u32).min(4);
        if packed && size < word && word != 3 && fields.len().is_multiple_of((word / size) as usize) {
            fields = fields.chunks((word / size) as usize).map(|parts| (parts[0].0, self.join(parts))).collect();
            size = word;
        }
        let run = self.run(&address).filter(|run| packed && run.step == i64::from(size) * fields.len() as i64);
        if let Some(run) = &run {
            let edge = self.w.new_block();
            self.store_run(place.root, run, &fields, done, edge);
            self.w.enter(edge);
        } else {
            self.note(Cost::Scatter(place.root));
        }
        self.store_lanes(&address, &fields, run.is_none());
        self.w.jump(done);
        self.w.enter(done);
    }

    /// Narrow fields as one integer, with the first in its low bits.
    fn join(&mut self, parts: &[(u32, Reg)]) -> Reg {
        let bits = parts[0].1.ty.elem.bits();
        let ty = Elem::integer(bits * parts.len() as u32).times(self.lanes);
        (0..).zip(parts).fold(Reg::int(ty, 0), |joined, (index, &(_, part))| {
            let part = self.as_words(part);
            let wide = self.w.convert("zext", part, ty.elem);
            let shifted = self.w.binary("shl", wide, Reg::int(ty, (index * bits).into()));
            self.w.binary("or", joined, shifted)
        })
    }

    /// Every lane has the same address, so one of them stores.
    fn store_once(&mut self, element: Reg, fields: &[(u32, Reg)]) {
        for &(offset, mut value) in fields {
            if value.ty.lanes > 1 {
                let lane = self.first_lane();
                value = self.w.extract(value, lane);
            }
            let at = self.field(element, offset);
            self.w.store(value, at);
        }
    }

    /// If that `is_usual`, neighbouring words are worth transposing, to be stored four at a time.
    fn store_lanes(&mut self, address: &Address, fields: &[(u32, Reg)], is_usual: bool) {
        let is_word = |field: &(u32, Reg)| field.1.ty.elem.size() == 4;
        let runs = fields.chunk_by(|a, b| is_usual && is_word(a) && is_word(b) && a.0 + 4 == b.0);
        let mut used = 0;
        let spread = |fields: &[(u32, Reg)]| {
            let column = |&(_, value): &(u32, Reg)| if fields.len() == 1 { value } else { self.as_words(value) };
            let columns: Vec<_> = fields.iter().map(column).collect();
            (fields[0].0, self.spread_rows(&columns, &mut used))
        };
        let values: Vec<_> = runs.flat_map(|run| run.chunks(4)).map(spread).collect();
        self.for_each_address(address, used, |this, lane, element| {
            for (offset, value) in values {
                let (value, at) = (this.pick(value, lane), this.field(element, offset));
                this.w.store(value, at);
            }
        });
    }

    /// Stores fields that fill a run without a gap, and goes to `done`; or goes to `edge` if it cannot.
    fn store_run(&mut self, root: Root, run: &Run, fields: &[(u32, Reg)], done: Block, edge: Block) {
        // A local's idle lanes are stored back, so they too must be in range.
        let holds = run.holds_if_active.filter(|_| !matches!(root, Root::Local(_))).unwrap_or(run.holds);
        self.w.proceed_if(holds, edge, Odds::Likely);
        let at = self.field(run.first, fields[0].0);
        let vectors: Vec<_> = fields.iter().map(|&(_, value)| self.as_words(value)).collect();
        if vectors.len() > 2 && vectors[0].ty.elem.size() >= 4 {
            let all = self.all_active();
            self.w.proceed_if(all, edge, Odds::Likely);
            self.store_elements(at, &vectors);
            return self.w.jump(done);
        }
        let mut vector = self.interleave(&vectors);
        if let Root::Local(_) = root {
            let (mask, earlier) = (self.active(), self.w.load(vector.ty, at));
            vector = self.blend(mask, vector, earlier);
            self.w.store(vector, at);
            return self.w.jump(done);
        }

        let (all, partial) = (self.all_active(), self.w.new_block());
        self.w.proceed_if(all, partial, Odds::Likely);
        if let Root::Resource(param) = root
            && self.plan.usage[param.index()] == Usage::Output
            && vector.ty.size().is_multiple_of(64)
        {
            self.stream(param, vector, at, done);
        }
        self.w.store(vector, at);
        self.w.jump(done);

        self.w.enter(partial);
        let maskable = self.plan.isa == Isa::Avx512 || self.plan.isa == Isa::Avx2 && vector.ty.elem.size() >= 4;
        if !maskable || fields.len() > 1 {
            return self.w.jump(edge);
        }
        let mask = self.active();
        let operands = [vector, at, Reg::i32(1), self.flags(mask)];
        let call = self.w.call("void", &format!("llvm.masked.store.{}.p0", vector.ty.suffix()), &operands);
        self.w.line(format_args!("call {call}"));
        self.w.jump(done);
    }

    /// Stores past the cache and goes to `done`, if the dispatch asks for that and the vector is whole cache lines.
    fn stream(&mut self, param: ParamId, vector: Reg, at: Reg, done: Block) {
        let [plain, astray] = [(); 2].map(|()| self.w.new_block());
        let cached = self.slot_field(param, offset_of!(Slot, cached), Ty::I32);
        let wanted = self.w.compare("icmp eq", cached, Reg::i32(0));
        self.w.proceed_if(wanted, plain, Odds::Even);
        let low = self.w.convert("ptrtoint", at, Elem::I32);
        let past = self.w.binary("and", low, Reg::i32(63));
        let aligned = self.w.compare("icmp eq", past, Reg::i32(0));
        self.w.proceed_if(aligned, astray, Odds::Likely);
        self.w.line(format_args!("store {vector}, {at}, align 64, !nontemporal !2"));
        self.w.jump(done);

        // The kernel's first such store shortens the next warp, so that those after it start on a line.
        self.w.enter(astray);
        let step = vector.ty.size() / self.lanes;
        if let Some(width) = self.next_width.take_if(|_| !in_loop(&self.open) && step.is_power_of_two()) {
            let extra = self.w.binary("lshr", past, Reg::i32(step.ilog2()));
            let fewer = self.w.binary("sub", Reg::i32(self.lanes), extra);
            self.w.set(width, fewer);
        }
        self.w.jump(plain);
        self.w.enter(plain);
    }

    /// The value in every lane, as the type that all fields of its size share.
    fn as_words(&mut self, value: Reg) -> Reg {
        let vector = if value.ty.lanes == 1 { self.w.splat(value, self.lanes) } else { value };
        let elem = match value.ty.elem.size() {
            4 => Elem::F32,
            8 => Elem::F64,
            size => Elem::integer(8 * size),
        };
        self.w.bitcast(vector, elem.times(self.lanes))
    }

    /// The first lane's fields, then the second's, and so on.
    fn interleave(&mut self, fields: &[Reg]) -> Reg {
        let (lanes, count) = (self.lanes, fields.len() as u32);
        if count == 1 {
            return fields[0];
        }
        let mut vectors = fields.to_vec();
        vectors.resize(fields.len().next_power_of_two(), Reg::poison(fields[0].ty));
        let all = self.w.concatenate(&vectors);
        self.w.shuffle(all, Reg::poison(all.ty), (0..lanes * count).map(|at| at % count * lanes + at / count))
    }

    /// Transposes the fields, and stores 16 bytes at a time. The last store of an element may run into the next one,
    /// which is written after it.
    fn store_elements(&mut self, first: Reg, fields: &[Reg]) {
        let size = fields[0].ty.elem.size();
        let (part, count) = (16 / size, fields.len() as u32);
        let register = (4 * self.plan.isa.lanes() / size).min(self.lanes);
        for start in (0..self.lanes).step_by(register as usize) {
            let squares: Vec<_> =
                fields.chunks(part as usize).map(|chunk| self.square(chunk, start..start + register)).collect();
            for lane in 0..register {
                for (field, square) in (0..).step_by(part as usize).zip(&squares) {
                    let words = if start + lane + 1 == self.lanes { part.min(count - field) } else { part };
                    let (row, from) = (square[(lane % part) as usize], lane / part * part);
                    let value = match words {
                        1 => self.w.extract(row, Reg::i32(from)),
                        _ => self.w.shuffle(row, row, from..from + words),
                    };
                    let at = self.field(first, ((start + lane) * count + field) * size);
                    self.w.store(value, at);
                }
            }
        }
    }

    /// Transposes one register's lanes of up to 16 bytes of fields. The last field fills what they leave.
    pub(super) fn square(&mut self, fields: &[Reg], lanes: Range<u32>) -> Vec<Reg> {
        let padded = (0..16 / fields[0].ty.elem.size() as usize).map(|index| fields[index.min(fields.len() - 1)]);
        let columns = padded.map(|field| self.w.shuffle(field, field, lanes.clone())).collect();
        self.transpose_parts(columns)
    }
}
