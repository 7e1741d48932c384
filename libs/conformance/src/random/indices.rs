//! Indices in the shapes that optimisers look for, and the guards that keep them in range.

use umbel_ir::{Descriptor, Id, Index, InstKind, Layout, Op, ParamKind, Place, Root, Scalar, Value};

use super::{
    data::Choose,
    generator::Generator,
    program::Argument,
    resources::{Grid, Owned, View},
};

/// A place, its type, and the conditions under which it is in range.
#[derive(Clone)]
pub struct Spot {
    pub place: Place,
    pub ty: Scalar,
    pub guards: Vec<Value>,
}

impl Generator<'_> {
    /// A number, which the compiler may or may not be able to see.
    pub fn number(&mut self, number: u32) -> Value {
        let way = self.rng.u32(..10);
        match self.size.iter().position(|&size| size == number) {
            Some(axis) if way < 6 && number > 1 => self.id(Id::Size(axis as u8)),
            _ if way < 2 => self.argument(number),
            _ => number.into(),
        }
    }

    /// A number that the compiler cannot see.
    pub fn argument(&mut self, number: u32) -> Value {
        let param = self.resources.numbers.get(&number).copied().unwrap_or_else(|| {
            let (kind, bytes) = (ParamKind::Value(Scalar::U32.into()), number.to_le_bytes().into());
            self.add_param("number", kind, false, Argument::Value(bytes))
        });
        self.resources.numbers.insert(number, param);
        self.load(Place::fixed(Root::Argument(param), 0), Scalar::U32)
    }

    pub fn load(&mut self, place: Place, ty: Scalar) -> Value {
        self.emit(InstKind::Load(place), &[ty])[0]
    }

    /// An id or a loop's counter, and a number that it is below.
    pub fn bounded(&mut self) -> (Value, u32) {
        let known = self.choose(|known| known.bound.is_some());
        known.and_then(|known| Some((known.value, known.bound?))).unwrap_or((0u32.into(), 1))
    }

    /// `offset` plus each value times its factor, wrapping, and spelt in one of many ways.
    pub fn affine(&mut self, terms: &[(Value, i64)], offset: i64) -> Value {
        // A detour makes the partial sums wrap, or change sign, part of the way along a vector.
        let detour = if self.rng.chance(12) { self.rng.one_of(&[0, 1 << 31]) - self.rng.i64(1..20) } else { 0 };
        let mut sum = (detour != 0).then(|| Value::from(detour as u32));
        for &(value, factor) in terms {
            let subtracts = factor < 0 && sum.is_some() && self.rng.bool();
            let term = match (if subtracts { -factor } else { factor }) as u32 {
                1 => value,
                factor if factor.is_power_of_two() && self.rng.chance(30) => {
                    self.op(Op::Shl, [value, factor.ilog2().into()])
                }
                factor => {
                    let factor = self.number(factor);
                    self.op(Op::Mul, [value, factor])
                }
            };
            sum = Some(sum.map_or(term, |sum| self.op(if subtracts { Op::Sub } else { Op::Add }, [sum, term])));
        }
        let rest = offset - detour;
        let Some(sum) = sum.filter(|_| rest != 0) else { return sum.unwrap_or((rest as u32).into()) };
        let subtracts = rest < 0 && self.rng.chance(70);
        let rest = self.number((if subtracts { -rest } else { rest }) as u32);
        self.op(if subtracts { Op::Sub } else { Op::Add }, [sum, rest])
    }

    /// An index that is often below `len`, and whether it is sure to be.
    fn raw_index(&mut self, len: u32) -> (Value, bool) {
        match self.rng.u32(..10) {
            0 => (self.rng.u32(..len).into(), true),
            1 => (self.uniformly(|g| g.pick(Scalar::U32)), false),
            2 => (self.pick(Scalar::U32), false),
            3 => {
                let (value, span) = (self.pick(Scalar::U32), len + self.rng.u32(1..4));
                (self.op(Op::Rem, [value, span.into()]), false)
            }
            4 => {
                let ((value, bound), by) = (self.bounded(), self.rng.u32(1..4));
                let (op, greatest) = self.rng.one_of(&[(Op::Div, (bound - 1) / by), (Op::Shr, (bound - 1) >> by)]);
                (self.op(op, [value, by.into()]), greatest < len)
            }
            _ => {
                let (mut terms, mut least, mut greatest) = (Vec::new(), 0, 0);
                for _ in 0..self.rng.one_of(&[1, 1, 2]) {
                    let (value, bound) = self.bounded();
                    let factor = self.rng.one_of(&[1, 1, 1, 1, 1, 2, 2, 3, 4, -1, -1, -2, self.size[0].into()]);
                    let reach = factor * i64::from(bound - 1);
                    (least, greatest) = (least + reach.min(0), greatest + reach.max(0));
                    terms.push((value, factor));
                }
                // It touches one end of the range, or just misses or passes it.
                let touching = if self.rng.chance(70) { -least } else { i64::from(len) - 1 - greatest };
                let offset = touching + self.rng.one_of(&[0, 0, 0, 0, 1, -1, 2, -3]);
                (self.affine(&terms, offset), least + offset >= 0 && greatest + offset < len.into())
            }
        }
    }

    /// An index below `len` wherever the guards hold. `stated` is that length in the kernel.
    fn index(&mut self, len: u32, stated: Value, guards: &mut Vec<Value>) -> Value {
        let invariant = self.careless && self.rng.chance(30);
        let (index, is_sure) = if invariant { (self.argument(len), false) } else { self.raw_index(len) };
        if self.careless && self.rng.chance(70) {
            self.careless = false;
            // It has no guard, or one for a length that is too great by one.
            let longer = self.op(Op::Add, [stated, 1u32.into()]);
            let moved = match self.rng.u32(..4) {
                0 | 1 if self.one_suspect => self.op(Op::Max, [index, stated]),
                _ if is_sure => {
                    let (id, bound) = self.bounded();
                    self.affine(&[(id, 1)], i64::from(len + 1) - i64::from(bound))
                }
                _ => index,
            };
            let risky = if self.rng.chance(40) { moved } else { self.confine(moved, len + 1, longer, guards) };
            let safe = self.op(Op::Rem, [index, stated]);
            return self.for_suspects(risky, safe);
        }
        if is_sure && self.rng.chance(80) { index } else { self.confine(index, len, stated, guards) }
    }

    fn confine(&mut self, index: Value, len: u32, stated: Value, guards: &mut Vec<Value>) -> Value {
        let last = |g: &mut Self| g.op(Op::Sub, [stated, 1u32.into()]);
        let signed = |g: &mut Self, value| g.cast(value, Scalar::I32);
        match self.rng.u32(..10) {
            0 | 1 => {
                let last = last(self);
                self.op(Op::Min, [index, last])
            }
            2 | 3 => {
                let last = last(self);
                let (index, last) = (signed(self, index), signed(self, last));
                let index = self.op(Op::Max, [index, 0i32.into()]);
                let index = self.op(Op::Min, [index, last]);
                self.cast(index, Scalar::U32)
            }
            4 => self.op(Op::Rem, [index, stated]),
            5 => self.op(Op::And, [index, (len - 1).into()]),
            6 => {
                let inside = self.op(Op::Lt, [index, stated]);
                self.op(Op::Select, [inside, index, 0u32.into()])
            }
            7 => {
                let (index, stated) = (signed(self, index), signed(self, stated));
                guards.extend([self.op(Op::Le, [0i32.into(), index]), self.op(Op::Lt, [index, stated])]);
                self.cast(index, Scalar::U32)
            }
            _ => {
                guards.push(self.op(Op::Lt, [index, stated]));
                index
            }
        }
    }

    /// `risky` in all threads, or in just one.
    pub fn for_suspects(&mut self, risky: Value, safe: Value) -> Value {
        if !self.one_suspect {
            return risky;
        }
        let mut value = risky;
        for (axis, size) in (0..).zip(self.size).filter(|&(_, size)| size > 1) {
            let (id, anywhere) = (self.id(Id::Dispatch(axis)), self.rng.u32(..size));
            let chosen = self.rng.one_of(&[0, size - 1, anywhere]);
            let is_chosen = self.op(Op::Eq, [id, chosen.into()]);
            value = self.op(Op::Select, [is_chosen, value, safe]);
        }
        value
    }

    /// Goes on from a place of this layout down to one scalar.
    pub fn descend(&mut self, mut place: Place, mut layout: &Layout, mut guards: Vec<Value>) -> Spot {
        loop {
            layout = match layout {
                Layout::Scalar(ty) => return Spot { place, ty: *ty, guards },
                Layout::Array { element, len } if !self.careless && self.rng.chance(30) => {
                    place.offset += self.rng.u32(..*len) * element.size();
                    element
                }
                Layout::Array { element, len } => {
                    let value = self.index(*len, (*len).into(), &mut guards);
                    place.indices.push(Index { value, stride: element.size(), len: *len });
                    element
                }
                Layout::Struct { fields, .. } => {
                    let field = &fields[self.rng.u32(..fields.len() as u32) as usize];
                    place.offset += field.offset;
                    &field.layout
                }
            };
        }
    }

    /// The layout of the elements of a place's resource.
    pub fn element(&self, place: &Place) -> Layout {
        let Root::Resource(param) = place.root else { unreachable!("only a resource has elements") };
        self.kernel.params[param.index()].element().expect("programs have no images")
    }

    /// Any element of a grid, and its guards.
    pub fn anywhere(&mut self, grid: &Grid) -> (Place, Vec<Value>) {
        let (mut place, mut guards) = (Place::fixed(Root::Resource(grid.param), 0), Vec::new());
        for (axis, &extent) in (0..).zip(&grid.extents) {
            let offset = Descriptor::extent(&self.kernel.params[grid.param.index()].kind, axis);
            let stated = match self.rng.chance(70) {
                true => self.load(Place::fixed(Root::Argument(grid.param), offset), Scalar::U32),
                false => self.number(extent),
            };
            place.coords.push(self.index(extent, stated, &mut guards));
        }
        (place, guards)
    }

    /// One of the thread's own elements, through one of the views.
    pub fn own_element(&mut self, owned: &Owned, view: usize) -> (Place, Vec<Value>) {
        let mut guards = Vec::new();
        let mut coords =
            [0, 1, 2].map(|axis| (self.size[axis] > 1).then(|| self.id(Id::Dispatch(axis as u8)))).to_vec();
        coords.push((owned.cells > 1).then(|| self.index(owned.cells, owned.cells.into(), &mut guards)));
        let (param, view) = &owned.views[view];
        let mut place = Place::fixed(Root::Resource(*param), 0);
        let (margin, steps) = (|axis: usize| i64::from(owned.margins[axis]), &owned.strides.steps);
        match view {
            View::Flat(start) => {
                let terms: Vec<_> = (0..4).filter_map(|axis| Some((coords[axis]?, steps[axis]))).collect();
                let offset = owned.strides.first + (0..4).map(|axis| margin(axis) * steps[axis]).sum::<i64>();
                place.coords.push(self.affine(&terms, offset - i64::from(*start)));
            }
            View::Axes(axes) => {
                let coord = |&axis: &usize| self.affine(coords[axis].map(|at| (at, 1)).as_slice(), margin(axis));
                place.coords.extend(axes.iter().map(coord));
            }
        }
        (place, guards)
    }

    /// Where the thread's hash is kept.
    pub fn digest_place(&mut self) -> Place {
        match self.frame.digest {
            Some(local) => Place::fixed(Root::Local(local), 0),
            None => self.apart(self.resources.digest_key, |g| g.own_element(&g.resources.owned[0].clone(), 0)).0,
        }
    }
}
