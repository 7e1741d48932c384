//! What a sweep leaves for the walk back. Its values are those of the new function.

use umbel_ir::{FunctionId, LocalId, Place, Region, Root, Scalar, Site, Value, Values, Var};

use crate::table::Partial;

/// One copy of an active float, which gathers a cotangent. Later copies have greater ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub id: u32,
    pub ty: Scalar,
}

/// Who may use one scalar of some memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    OneThread,
    AnyThread,
}

/// Memory that holds the cotangents of other memory, with the same layout.
#[derive(Clone, Copy)]
pub struct Shadow {
    pub root: Root,
    pub access: Access,
}

pub type Trail<'a> = Vec<(Site, Step<'a>)>;

pub enum Step<'a> {
    Linear {
        operand: Node,
        partial: Partial,
        result: Node,
    },
    /// The shadow of a local, which the walk back declares before the rest of this trail.
    Declare(LocalId),
    /// The places are in shadows.
    Load(Place, Access, Node),
    Store(Place, Access, Scalar, Option<Node>),
    AtomicAdd(Place, Node),
    Barrier,
    /// A call with a custom derivative, at the point made of its arguments and its results.
    Rule {
        callee: FunctionId,
        point: Vec<Value>,
        arguments: Vec<Option<Node>>,
        results: Vec<(Scalar, Option<Node>)>,
    },
    /// Nodes from `first_inside` on belong to the arms.
    Branch {
        condition: Value,
        arms: [Arm<'a>; 2],
        results: Vec<Option<Node>>,
        first_inside: u32,
    },
    Loop(Box<Loop<'a>>),
}

pub struct Arm<'a> {
    pub trail: Trail<'a>,
    pub results: Vec<Option<Node>>,
}

/// All that it takes to run a loop again.
pub struct Loop<'a> {
    pub body: &'a Region,
    pub start: Value,
    /// How many rounds it ran, as a `u32`, and the most that it could have.
    pub rounds: Value,
    pub most_rounds: u64,
    pub init: Values,
    pub init_nodes: Vec<Option<Node>>,
    pub results: Vec<Option<Node>>,
    /// The source's variables that the body takes from outside.
    pub captures: Vec<(Var, Value, Option<Node>)>,
    pub locals: Vec<OuterLocal>,
}

/// A local that a loop uses, and that is declared outside it.
pub struct OuterLocal {
    pub source: LocalId,
    /// Holds what it did when the loop started.
    pub at_entry: LocalId,
    pub shadow: Option<Shadow>,
    pub is_written: bool,
}

/// Calls `visit` on each value that the walk back will use.
pub fn for_each_value(trail: &mut Trail<'_>, visit: &mut impl FnMut(&mut Value)) {
    for (_, step) in trail {
        match step {
            Step::Linear { partial, .. } => partial.for_each_value(visit),
            Step::Declare(_) | Step::Barrier => {}
            Step::Load(place, ..) | Step::Store(place, ..) | Step::AtomicAdd(place, _) => {
                place.for_each_operand_mut(visit)
            }
            Step::Rule { point, .. } => point.iter_mut().for_each(&mut *visit),
            Step::Branch { condition, arms, .. } => {
                visit(condition);
                arms.iter_mut().for_each(|arm| for_each_value(&mut arm.trail, visit));
            }
            Step::Loop(repeat) => {
                let Loop { start, rounds, init, captures, .. } = &mut **repeat;
                let captures = captures.iter_mut().map(|(_, value, _)| value);
                [start, rounds].into_iter().chain(init).chain(captures).for_each(&mut *visit);
            }
        }
    }
}
