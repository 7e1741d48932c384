//! Gives the states of a loop from the last to the first, in a fixed amount of memory.
//!
//! A state is named by its *distance*: the rounds still to run from it. Write distances in base B. Once `done` rounds
//! have been walked back, the states at hand are those whose distance is `done` with one digit raised and the digits
//! below it cleared. So each nonzero digit of each place has one slot. When `done` reaches a multiple of B^k, the slots
//! of the k lower places are filled by running forward from the distance `done + B^k`. Each place costs less than one
//! more run of the loop. Past the highest place, the run starts from the loop's first state.
//!
//! Counting from the end keeps lanes whose loops differ in length on one schedule, so that they replay together.

use umbel_ir::{Builder, Exit, Index, InstKind, Layout, LocalId, Op, Place, Root, Scalar, Value, Values};

use crate::types;

/// The most slots. They are cleared each time that the loop is walked back, which short loops pay for.
const MAX_SLOTS: u32 = 40;
/// There are fewer if they would take more bytes than this, but never fewer than `MIN_SLOTS`.
const BUDGET: u32 = 8192;
const MIN_SLOTS: u32 = 4;
/// The places cover loops of up to 2 to this power rounds, if the slots allow.
const PLANNED_BITS: u32 = 24;

/// What changes from one round to the next.
pub struct State {
    pub values: Values,
    pub locals: Vec<LocalId>,
}

pub struct Checkpoints {
    first: State,
    rounds: Value,
    /// The bits in a digit.
    width: u32,
    places: u32,
    /// An array of slots for each value and then each local, so that those which nothing needs are dead code.
    stacks: Vec<(LocalId, Layout)>,
}

fn slot_count(width: u32, places: u32) -> u32 {
    places * ((1 << width) - 1) + 1
}

impl Checkpoints {
    pub fn declare(out: &mut Builder<'_>, first: State, rounds: Value, most_rounds: u64) -> Self {
        let locals = first.locals.iter().map(|local| out.function.locals[local.index()].layout.clone());
        let layouts: Vec<_> = first.values.iter().map(|value| value.ty().into()).chain(locals).collect();
        let size = layouts.iter().fold(1, |size: u32, layout| size.saturating_add(layout.size()));
        let allowed = (BUDGET / size).clamp(MIN_SLOTS, MAX_SLOTS);
        let bits = most_rounds.clamp(2, 1 << PLANNED_BITS).next_power_of_two().ilog2();
        let plans = (1..=bits).map(|width| (width, bits.div_ceil(width)));
        let fitting = plans.filter(|&(width, places)| slot_count(width, places) <= allowed);
        let (width, places) = fitting.min_by_key(|&(_, places)| places).unwrap_or((1, allowed - 1));
        let stack = |layout: Layout| (out.local(Layout::array(layout.clone(), slot_count(width, places))), layout);
        Self { stacks: layouts.into_iter().map(stack).collect(), first, rounds, width, places }
    }

    /// The place of the lowest digit that is not zero, or the highest place.
    fn place(&self, out: &mut Builder<'_>, distance: Value) -> Value {
        let bounded = out.op(Op::Or, [distance, (1u32 << (self.width * self.places)).into()]);
        let zeros = out.op(Op::TrailingZeros, [bounded]);
        out.op(Op::Div, [zeros, self.width.into()])
    }

    /// The place of a distance, and the distance without the zeros below that.
    fn split(&self, out: &mut Builder<'_>, distance: Value) -> (Value, Value) {
        let place = self.place(out, distance);
        let shift = out.op(Op::Mul, [place, self.width.into()]);
        (place, out.op(Op::Shr, [distance, shift]))
    }

    /// Where each part of the state at a distance is kept.
    fn slot(&self, out: &mut Builder<'_>, distance: Value) -> Vec<Place> {
        let (greatest, len) = (Value::from((1u32 << self.width) - 1), slot_count(self.width, self.places));
        let (place, digits) = self.split(out, distance);
        let (base, digit) = (out.op(Op::Mul, [place, greatest]), out.op(Op::And, [digits, greatest]));
        let digit = out.op(Op::Max, [digit, 1u32.into()]);
        let next = out.op(Op::Add, [base, digit]);
        let index = out.op(Op::Sub, [next, 1u32.into()]);
        // All the distances past the highest place share the last slot.
        let value = out.op(Op::Min, [index, (len - 1).into()]);
        let place = |(stack, layout): &(LocalId, Layout)| Place {
            indices: vec![Index { value, stride: layout.size(), len }],
            ..whole(*stack)
        };
        self.stacks.iter().map(place).collect()
    }

    fn save(&self, out: &mut Builder<'_>, distance: Value, values: &[Value], working: &[LocalId]) {
        let mut places = self.slot(out, distance).into_iter();
        values.iter().zip(&mut places).for_each(|(&value, place)| out.store(place, value));
        for (&local, place) in working.iter().zip(places) {
            copy(out, &out.function.locals[local.index()].layout.clone(), whole(local), place);
        }
    }

    fn load(&self, out: &mut Builder<'_>, distance: Value, working: &[LocalId]) -> Values {
        let mut places = self.slot(out, distance).into_iter();
        let values =
            self.first.values.iter().zip(&mut places).map(|(value, place)| out.load(place, value.ty())).collect();
        for (&local, place) in working.iter().zip(places) {
            copy(out, &out.function.locals[local.index()].layout.clone(), place, whole(local));
        }
        values
    }

    /// The number of the round to walk back after `done` others, and the values with which it started. `working` gets
    /// the locals with which it did. `advance` emits one round, given its number and its values.
    pub fn restore(
        &self,
        out: &mut Builder<'_>,
        done: Value,
        working: &[LocalId],
        advance: impl FnOnce(&mut Builder<'_>, Value, &[Value]) -> Values,
    ) -> (Value, Values) {
        let distance = out.op(Op::Add, [done, 1u32.into()]);
        let digit = out.op(Op::And, [done, ((1u32 << self.width) - 1).into()]);
        let is_due = out.op(Op::Eq, [digit, 0u32.into()]);
        let fill = |out: &mut Builder<'_>, label| {
            let values = self.fill(out, done, working, advance);
            self.save(out, distance, &values, working);
            Exit::leave(label)
        };
        out.branch(is_due, &[], fill, |_, label| Exit::leave(label));
        (out.op(Op::Sub, [self.rounds, distance]), self.load(out, distance, working))
    }

    /// Runs forward to the distance `done + 1`, saving states on the way.
    fn fill(
        &self,
        out: &mut Builder<'_>,
        done: Value,
        working: &[LocalId],
        advance: impl FnOnce(&mut Builder<'_>, Value, &[Value]) -> Values,
    ) -> Values {
        let place = self.place(out, done);
        let shift = out.op(Op::Mul, [place, self.width.into()]);
        let (reach, left) = (out.op(Op::Shl, [1u32.into(), shift]), out.op(Op::Sub, [self.rounds, done]));
        let (is_highest, is_near) = (out.op(Op::Eq, [place, self.places.into()]), out.op(Op::Le, [left, reach]));
        let from_first = out.op(Op::Or, [is_highest, is_near]);
        let types = types(self.first.values.iter().copied());
        let init = out.branch(
            from_first,
            &types,
            |out, label| {
                self.first.locals.iter().zip(working).for_each(|(&from, &to)| copy_local(out, from, to));
                Exit::Break(label, self.first.values.clone())
            },
            |out, label| {
                let distance = out.op(Op::Add, [done, reach]);
                Exit::Break(label, self.load(out, distance, working))
            },
        );

        let span = out.op(Op::Select, [from_first, left, reach]);
        let end = out.op(Op::Sub, [span, 1u32.into()]);
        let body = out.region(&[&[Scalar::U32], &types[..]].concat(), |out, label, params| {
            let ahead = out.op(Op::Sub, [span, params[0]]);
            let distance = out.op(Op::Add, [done, ahead]);
            let (place, digits) = self.split(out, ahead);
            let is_highest = out.op(Op::Eq, [place, self.places.into()]);
            let bound = out.op(Op::Select, [is_highest, 2u32.into(), (1u32 << self.width).into()]);
            let has_one_digit = out.op(Op::Lt, [digits, bound]);
            let save = |out: &mut Builder<'_>, label| {
                self.save(out, distance, &params[1..], working);
                Exit::leave(label)
            };
            out.branch(has_one_digit, &[], save, |_, label| Exit::leave(label));
            let round = out.op(Op::Sub, [self.rounds, distance]);
            Exit::Continue(label, advance(out, round, &params[1..]))
        });
        out.inst(InstKind::For { start: 0u32.into(), end, init, body }, &types)
    }
}

fn whole(local: LocalId) -> Place {
    Place::fixed(Root::Local(local), 0)
}

pub fn copy_local(out: &mut Builder<'_>, from: LocalId, to: LocalId) {
    copy(out, &out.function.locals[from.index()].layout.clone(), whole(from), whole(to));
}

/// Both places are at offset 0.
fn copy(out: &mut Builder<'_>, layout: &Layout, from: Place, to: Place) {
    let outer = from.indices.len();
    out.for_each_scalar(layout, from, &mut |out, place, ty| {
        let indices = to.indices.iter().chain(&place.indices[outer..]).copied().collect();
        let target = Place { indices, offset: place.offset, ..to.clone() };
        let value = out.load(place, ty);
        out.store(target, value);
    });
}
