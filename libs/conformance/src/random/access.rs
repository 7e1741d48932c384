//! Statements that read and write resources and locals.

use umbel_ir::{AtomicOp, Constant, InstKind, Layout, LocalId, Op, Place, Root, Scalar, Site, Value};

use super::{
    data::{self, Choose},
    generator::{Generator, SUSPECT},
    indices::Spot,
    resources::Tally,
};

impl Generator<'_> {
    pub fn read(&mut self, Spot { place, ty, guards }: Spot) {
        let otherwise = data::ordinary(&mut self.rng, ty).into();
        let value = self.guarded(&guards, Some(otherwise), |g| Some(g.load(place, ty)));
        self.know(value.unwrap_or(otherwise));
    }

    /// Stores a new value, or one made from the old.
    pub fn write(&mut self, Spot { place, ty, guards }: Spot) {
        let (value, updates) = (self.pick(ty), self.rng.chance(35));
        self.guarded(&guards, None, |g| {
            let old = updates.then(|| g.load(place.clone(), ty));
            let value = old.map_or(value, |old| g.op(if ty == Scalar::Bool { Op::Xor } else { Op::Sub }, [value, old]));
            g.emit(InstKind::Store(place, value), &[]);
            None
        });
    }

    /// Reads or writes memory that no other thread touches, perhaps atomically.
    pub fn use_own(&mut self, spot: Spot, writable: bool) {
        let is_atomic = self.features.atomics.contains(&spot.ty) && !matches!(spot.place.root, Root::Local(_));
        match self.rng.u32(..10) {
            0..5 if writable => self.write(spot),
            5 if writable && is_atomic => self.own_atomic(spot),
            _ => self.read(spot),
        }
    }

    fn own_atomic(&mut self, Spot { place, ty, guards }: Spot) {
        let (value, other, hits) = (self.pick(ty), self.pick(ty), self.condition());
        let (way, op) = (self.rng.u32(..4), if ty.is_float() { Op::Add } else { self.commuting(ty) });
        let old = self.guarded(&guards, Some(other), |g| {
            let op = match way {
                0 => AtomicOp::Exchange,
                1 if ty.is_integer() => {
                    let current = g.load(place.clone(), ty);
                    AtomicOp::CompareExchange(g.op(Op::Select, [hits, current, other]))
                }
                _ => AtomicOp::Apply(op),
            };
            Some(g.emit(InstKind::Atomic { op, place, value }, &[ty])[0])
        });
        self.know(old.unwrap_or(other));
    }

    /// Reads one scalar of an element, or several, as a vector or a struct is read.
    pub fn read_input(&mut self) {
        let input = self.rng.one_of(&self.resources.inputs);
        let (place, guards) = self.anywhere(&input);
        let element = self.element(&place);
        let several = !matches!(element, Layout::Scalar(_)) && self.site != SUSPECT;
        let count = if several { self.rng.u32(1..4) } else { 1 };
        let spots: Vec<_> = (0..count).map(|_| self.descend(place.clone(), &element, guards.clone())).collect();
        spots.into_iter().for_each(|spot| self.read(spot));
    }

    pub fn read_fixed(&mut self) {
        let (root, layout) = self.rng.one_of(&self.resources.fixed);
        let spot = self.descend(Place::fixed(root, 0), &layout, Vec::new());
        self.read(spot);
    }

    /// Several accesses in a row, which may meet, through parameters that may alias.
    pub fn access_owned(&mut self) {
        let owned = self.rng.one_of(&self.resources.owned[1..]);
        let (mut spots, path) = (Vec::new(), self.rng.u64(..));
        for view in 0..self.rng.one_of(&[1, 2, 2]) {
            let view = (view + path as usize % 2) % owned.views.len();
            let writable = self.kernel.params[owned.views[view].0.index()].writable;
            let (place, guards) = self.own_element(&owned, view);
            let element = self.element(&place);
            if writable && guards.is_empty() && self.rng.chance(20) {
                self.part(|g| g.write_whole(&place, &element));
            }
            let path = if self.rng.chance(65) { path } else { self.rng.u64(..) };
            spots.push((self.apart(path, |g| g.descend(place, &element, guards)), writable));
        }
        for (spot, writable) in spots.iter().cycle().take(self.rng.one_of(&[1, 2, 3, 3, 4])) {
            self.part(|g| g.use_own(spot.clone(), *writable));
        }
    }

    /// Stores all of an element's scalars one after another, which a back end may make one access of.
    fn write_whole(&mut self, place: &Place, layout: &Layout) {
        let mut stores = Vec::new();
        layout.for_each_scalar(&mut |offset, ty| stores.push((Place { offset, ..place.clone() }, self.pick(ty))));
        for (place, value) in stores {
            self.emit(InstKind::Store(place, value), &[]);
        }
    }

    fn local_spot(&mut self, local: LocalId) -> Spot {
        let layout = self.frame.function.locals[local.index()].layout.clone();
        self.descend(Place::fixed(Root::Local(local), 0), &layout, Vec::new())
    }

    pub fn access_local(&mut self) {
        if self.rng.chance(25) || self.frame.locals.is_empty() {
            let layout = data::layout(&mut self.rng, &self.types, 1);
            let layout = if self.rng.chance(40) { Layout::array(layout, self.rng.u32(1..7)) } else { layout };
            let local = self.declare(layout.clone());
            self.frame.locals.push(local);
            if layout.size() <= 32 && self.rng.chance(40) {
                self.write_whole(&Place::fixed(Root::Local(local), 0), &layout);
            }
        }
        let local = self.rng.one_of(&self.frame.locals);
        for _ in 0..self.rng.u32(1..3) {
            self.part(|g| {
                let spot = g.local_spot(local);
                g.use_own(spot, true);
            });
        }
    }

    /// Reads from each local that is about to go out of scope.
    pub fn read_locals(&mut self, first: usize) {
        let key = self.rng.u64(..);
        self.apart(key, |g| {
            for at in first..g.frame.locals.len() {
                g.part(|g| {
                    let spot = g.local_spot(g.frame.locals[at]);
                    g.read(spot);
                });
            }
        });
    }

    /// Stores to an element that other threads may store the same value to.
    pub fn mark(&mut self) {
        let Some(marks) = self.resources.marks.clone() else { return self.read_input() };
        let (place, guards) = self.anywhere(&marks);
        let Spot { place, ty, guards } = self.descend(place.clone(), &self.element(&place), guards);
        let value = self.cast(place.coords[0], ty);
        self.guarded(&guards, None, |g| g.emit(InstKind::Store(place, value), &[]).first().copied());
    }

    /// A value for an operation in any order. Sums of such floats are exact.
    pub fn addend(&mut self, ty: Scalar) -> Value {
        if !ty.is_float() {
            return self.pick(ty);
        }
        let value = self.pick(Scalar::I32);
        let small = self.op(Op::Rem, [value, 3i32.into()]);
        self.cast(small, ty)
    }

    /// An atomic on an element that other threads may use too.
    pub fn count(&mut self) {
        if self.resources.tallies.is_empty() {
            return self.read_input();
        }
        let (grid, ty, tally) = self.rng.one_of(&self.resources.tallies);
        let ((place, guards), value) = (self.anywhere(&grid), self.addend(ty));
        self.guarded(&guards, None, |g| {
            match tally {
                Tally::Combine(op) => g.combine(op, place, value),
                Tally::Tickets => {
                    let ticket = g.combine(Op::Add, place.clone(), Constant::from_int(ty, 3).into());
                    let square = g.op(Op::Mul, [ticket, ticket]);
                    g.combine(Op::Add, Place { offset: ty.size(), ..place }, square)
                }
            };
            None
        });
    }

    pub fn combine(&mut self, op: Op, place: Place, value: Value) -> Value {
        self.emit(InstKind::Atomic { op: AtomicOp::Apply(op), place, value }, &[value.ty()])[0]
    }

    /// The one statement that may fault.
    pub fn suspect(&mut self) {
        if !self.wants_suspect {
            return self.compute();
        }
        let first_known = self.frame.known.len();
        (self.site, self.careless, self.one_suspect) = (SUSPECT, true, self.rng.chance(35));
        match self.rng.u32(..8) {
            0 => self.mark(),
            1 => self.count(),
            2 => self.read_fixed(),
            3 if !self.frame.locals.is_empty() => {
                let local = self.rng.one_of(&self.frame.locals);
                let spot = self.local_spot(local);
                self.read(spot);
            }
            4 => {
                let ty = Some(self.any_type()).filter(|ty| ty.is_integer()).unwrap_or(Scalar::I32);
                let (op, dividend, divisor) = (self.rng.one_of(&[Op::Div, Op::Rem]), self.pick(ty), self.pick(ty));
                let quotient = self.divide(op, dividend, divisor);
                self.know(quotient);
            }
            _ => self.read_input(),
        }
        // It may have met nothing to be careless with. Then a later statement has a turn.
        self.wants_suspect = self.careless;
        (self.site, self.careless) = (Site::default(), false);
        // An operation whose result is unused need not fault.
        if let Some(known) = self.frame.known.get(first_known) {
            let bits = self.bits(known.value);
            self.publish(bits);
        }
    }
}
