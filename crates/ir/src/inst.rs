//! Values, places, instructions and regions.

use smallvec::SmallVec;

use crate::{
    Constant, FaultKind, FunctionId, LocalId, MessageId, Op, ParamId, Scalar, SharedId, Site, TableId, TraceMode,
};

/// A value computed on the device: an instruction's result or a region's parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var {
    /// Below its function's `var_count`.
    pub id: u32,
    /// Its type.
    pub ty: Scalar,
}

impl Var {
    /// The id, as an index into a table of the function's values.
    pub const fn index(self) -> usize {
        self.id as usize
    }
}

/// An operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    /// Computed on the device.
    Var(Var),
    /// Known on the host.
    Const(Constant),
}

impl Value {
    /// The type.
    pub const fn ty(self) -> Scalar {
        match self {
            Self::Var(var) => var.ty,
            Self::Const(constant) => constant.ty(),
        }
    }

    /// The constant, if it is one.
    pub const fn constant(self) -> Option<Constant> {
        if let Self::Const(constant) = self { Some(constant) } else { None }
    }

    /// The variable, if it is one.
    pub const fn var(self) -> Option<Var> {
        if let Self::Var(var) = self { Some(var) } else { None }
    }
}

impl From<Var> for Value {
    fn from(var: Var) -> Self {
        Self::Var(var)
    }
}

impl From<Constant> for Value {
    fn from(constant: Constant) -> Self {
        Self::Const(constant)
    }
}

/// A short list of operands.
pub type Values = SmallVec<[Value; 3]>;
/// A short list of definitions.
pub type Vars = SmallVec<[Var; 2]>;
/// Coordinates in a resource, each a `u32`.
pub type Coords = SmallVec<[Value; 1]>;

/// A piece of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Root {
    /// A parameter's record in the argument block, read-only: the value itself, or a resource's
    /// [`Descriptor`](crate::Descriptor).
    Argument(ParamId),
    /// The elements of a buffer or an array, or in lowered IR the pixels of an image that is not native.
    Resource(ParamId),
    /// A variable of one thread.
    Local(LocalId),
    /// A variable of one block, zero when the block starts.
    Shared(SharedId),
    /// Constant data.
    Table(TableId),
}

/// A step into an array of fixed length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Index {
    /// The index, a `u32`.
    pub value: Value,
    /// The bytes from one element to the next.
    pub stride: u32,
    /// The number of elements.
    pub len: u32,
}

/// Where one scalar lies. It is always a scalar of the root's layout, accessed as its own type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The memory.
    pub root: Root,
    /// Which element of a resource: one coordinate for each axis. Empty for other roots.
    pub coords: Coords,
    /// Steps into arrays within the element or variable, outermost first.
    pub indices: Vec<Index>,
    /// The bytes from the start of the element or variable when every index is 0.
    pub offset: u32,
}

impl Place {
    /// A fixed offset in a root that is not a resource.
    pub fn fixed(root: Root, offset: u32) -> Self {
        Self { root, coords: Coords::new(), indices: Vec::new(), offset }
    }

    /// A fixed offset in one element of a resource with one axis.
    pub fn element(param: ParamId, index: Value, offset: u32) -> Self {
        Self { root: Root::Resource(param), coords: [index].into(), indices: Vec::new(), offset }
    }
}

/// A `u32` that tells a thread where it is. An axis is 0, 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Id {
    /// The thread's position in the dispatch.
    Dispatch(u8),
    /// The size of the dispatch.
    Size(u8),
    /// The block's position in the dispatch.
    Block(u8),
    /// The thread's position in its block.
    Thread(u8),
    /// The thread's position in its warp. A warp is consecutive threads of a block, with x fastest.
    Lane,
    /// The number of lanes in a warp: a power of two, at most 64.
    WarpSize,
}

/// What an atomic does to its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    /// Stores `op(old, value)`, for `Add`, `Min`, `Max`, `And`, `Or` or `Xor`.
    Apply(Op),
    /// Stores the value.
    Exchange,
    /// Stores the value if the old one has the same bits as this.
    CompareExchange(Value),
}

/// An exchange among the lanes of a warp that execute it together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WarpOp {
    /// All their values combined in some order, by `Add`, `Mul`, `Min`, `Max`, `And`, `Or` or `Xor`.
    Reduce(Op),
    /// The values of the lower lanes combined in some order, by `Add` or `Mul`.
    Prefix(Op),
    /// A `u64` with a bit for each lane whose `bool` is true.
    Ballot,
    /// The value of the lowest of them.
    First,
    /// The value of this lane (a `u32`, modulo the warp size); some value of the type if that lane takes no part.
    Shuffle(Value),
}

/// One instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    /// What it does.
    pub kind: InstKind,
    /// What it defines.
    pub results: Vars,
    /// Where the user wrote it.
    pub site: Site,
}

/// What an instruction does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum InstKind {
    /// An operation on scalars, with one result.
    Op(Op, Values),
    /// One result.
    Id(Id),
    /// Brings a local into scope for the rest of the region, filled with zeros each time.
    Declare(LocalId),
    /// One result.
    Load(Place),
    /// No result.
    Store(Place, Value),
    /// A relaxed atomic on a number of 32 or 64 bits in a resource or shared memory. The result is the old value.
    Atomic { op: AtomicOp, place: Place, value: Value },
    /// Four results, of the image's texel type. Channels that the format lacks read as 0, 0, 0, 1. The coordinates are
    /// in the first mip level; in traced IR a single one is the pixel's index among those of all levels.
    ImageRead { image: ParamId, coords: Values },
    /// Channels that the format lacks are dropped.
    ImageWrite { image: ParamId, coords: Values, texel: Box<[Value; 4]> },
    /// Follows a ray through an acceleration structure. [`Trace`](crate::Trace) has the operands and the results. It
    /// never faults.
    Trace { accel: ParamId, mode: TraceMode, ray: Values },
    /// Unless `ok`, records a fault with the two integer `values` and ends the thread.
    Check { ok: Value, fault: FaultKind, values: [Value; 2] },
    /// Sends a message with these values to the host. [`write_journal`](crate::passes::write_journal) lowers it.
    Print(MessageId, Values),
    /// Waits for the threads of the block that have not ended, and orders their memory.
    Barrier,
    /// One result.
    Warp(WarpOp, Value),
    /// The results are the function's.
    Call(FunctionId, Values),
    /// Runs one arm. Only an arm's own exit may name the arm's label; that gives the results.
    If { condition: Value, then: Box<Region>, otherwise: Box<Region> },
    /// Runs the region once. A break to it gives the results.
    Block(Box<Region>),
    /// Runs `body` with `init` as its parameters. A continue runs it again with new ones, and a break gives the results.
    Loop { init: Values, body: Box<Region> },
    /// Runs `body` for each integer from `start` up to but not including `end`. Its parameters are that counter and
    /// the carried values, at first `init`. A continue gives the next carried values. The results, of the same types,
    /// are the last carried values or those of a break.
    For { start: Value, end: Value, init: Values, body: Box<Region> },
}

/// Names a region within its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label(pub u32);

/// Instructions that run in order, and then an exit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// Unique in the function, and below its `label_count`.
    pub label: Label,
    /// Defined on entry. Only loop bodies and function bodies have any.
    pub params: Vars,
    /// The instructions.
    pub insts: Vec<Inst>,
    /// Where the thread goes next.
    pub exit: Exit,
}

/// How a region ends. A label is that of the region itself or of one around it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    /// Leaves the instruction that owns the labelled region, with its results. To a function's body it is a return.
    Break(Label, Values),
    /// Starts the next round of the labelled loop body.
    Continue(Label, Values),
    /// Never reached, because an instruction of the region never finishes: nothing breaks to it.
    Unreachable,
}
