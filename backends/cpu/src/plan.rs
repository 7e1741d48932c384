//! The decisions made about a kernel before any code is written.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use umbel_ir::{
    AtomicOp, Function, Id, Inst, InstKind, Kernel, Label, Op, ParamId, Place, Region, Root, Scalar, Value,
};

use crate::{
    abi::{Addend, Mapping, Usage},
    counted,
    divergence::{Divergence, Join},
    induction,
    isa::Isa,
    steering,
};

/// A kernel that is not worth this many parts stays whole, since values that cross a cut cost time as it runs.
const FEWEST_PARTS: usize = 10;

/// What code is generated for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub isa: Isa,
    /// The lanes of a kernel that observes warps or blocks.
    pub warp_size: u32,
    /// Whether every other kernel has that many too.
    pub fixed_lanes: bool,
    /// The [weight] of each part of a large kernel.
    pub part_weight: usize,
}

pub(crate) struct Plan<'k> {
    pub kernel: &'k Kernel,
    /// The kernel's body, without counted loops.
    pub main: Function,
    pub isa: Isa,
    pub lanes: u32,
    pub mapping: Mapping,
    pub divergence: Divergence,
    /// The loops that need not poll for a stop.
    pub brief: FxHashSet<Label>,
    /// Whether each variable is an operand anywhere.
    pub used: Vec<bool>,
    /// Whether each variable [steers](steering).
    pub steers: Vec<bool>,
    /// One for each parameter.
    pub usage: Vec<Usage>,
    pub cost: Option<u64>,
    /// The [weight] of a part, if the kernel is cut into any.
    pub part_weight: Option<usize>,
}

impl<'k> Plan<'k> {
    pub fn new(kernel: &'k Kernel, machine: Machine) -> Self {
        let mut main = kernel.main.clone();
        induction::split(&mut main);
        let brief = counted::expand(&mut main);
        let mut used = vec![false; main.var_count as usize];
        main.body.for_each_operand(&mut |value| value.var().into_iter().for_each(|var| used[var.index()] = true));

        let warp_size = row_lanes(kernel, machine).unwrap_or(machine.warp_size);
        let analyse = |mapping| Divergence::of(&main, &|id| id_varies(mapping, warp_size, id));
        let mut mapping = match kernel.options.block_size {
            Some(shape) if kernel.observes_blocks() => Mapping::Blocks(shape),
            _ => Mapping::Rows,
        };
        let mut divergence = analyse(mapping);
        if mapping == Mapping::Rows && wants_tiles(&main.body, &divergence) {
            mapping = Mapping::Tiles;
            divergence = analyse(mapping);
        }
        let free = !machine.fixed_lanes && !matches!(mapping, Mapping::Blocks(_));
        let lanes = if free { choose_lanes(&main.body, &divergence, machine.isa) } else { warp_size };
        let usage = usage(kernel, &used);
        let cost = cost(&kernel.main.body);
        let part_weight = Some(machine.part_weight).filter(|each| weight(&main.body) > FEWEST_PARTS * each);
        let steers = steering::find(&main);
        Self {
            kernel,
            main,
            isa: machine.isa,
            lanes,
            mapping,
            divergence,
            brief,
            used,
            steers,
            usage,
            cost,
            part_weight,
        }
    }
}

/// A warp that spans several rows of a block must gather from a tile in shared memory, where one that lies in a row
/// loads whole vectors. So a kernel that cannot see its warps gets narrower ones, if they are still worth having.
fn row_lanes(kernel: &Kernel, machine: Machine) -> Option<u32> {
    let [x, y, z] = kernel.options.block_size.filter(|_| !machine.fixed_lanes && !kernel.shared.is_empty())?;
    let mut sees_warps = false;
    kernel.main.body.for_each_inst(&mut |inst| {
        sees_warps |= matches!(inst.kind, InstKind::Warp(..) | InstKind::Id(Id::Lane | Id::WarpSize));
    });
    let lanes = machine.warp_size.min(1 << x.trailing_zeros());
    (!sees_warps && y * z > 1 && lanes >= machine.isa.lanes().min(8)).then_some(lanes)
}

/// Whether an id can differ between the lanes of a warp.
pub(crate) fn id_varies(mapping: Mapping, lanes: u32, id: Id) -> bool {
    match (id, mapping) {
        (Id::Size(_) | Id::Block(_) | Id::WarpSize, _) => false,
        (Id::Lane, _) => true,
        (Id::Dispatch(axis) | Id::Thread(axis), Mapping::Rows) => axis == 0,
        (Id::Dispatch(axis) | Id::Thread(axis), Mapping::Tiles) => axis < 2,
        (Id::Dispatch(axis) | Id::Thread(axis), Mapping::Blocks(shape)) => {
            let step: u32 = shape[..axis as usize].iter().product();
            shape[axis as usize] > 1 && !step.is_multiple_of(lanes)
        }
    }
}

/// Tiles give up contiguous accesses, which pays when neighbouring threads leave a loop at different times, or trace rays.
fn wants_tiles(body: &Region, divergence: &Divergence) -> bool {
    let (mut uses_y, mut ragged) = (false, false);
    body.for_each_inst(&mut |inst| match &inst.kind {
        InstKind::Id(Id::Dispatch(1)) => uses_y = true,
        InstKind::Trace { .. } => ragged = true,
        InstKind::Loop { body, .. } => ragged |= divergence.parks(Join::End(body.label)),
        _ => {}
    });
    uses_y && ragged
}

/// Several registers to a value hide the latency of each, until the values of the inner loops no longer fit.
fn choose_lanes(body: &Region, divergence: &Divergence, isa: Isa) -> u32 {
    let (mut size, mut carried) = (0, 0);
    body.for_each_inst(&mut |inst| {
        size += 1;
        if let InstKind::Loop { body, .. } = &inst.kind {
            carried = carried.max(body.params.iter().filter(|&&param| divergence.varies(param)).count() as u32);
        }
    });
    if size > 4000 || carried > isa.registers() { isa.lanes() } else { 2 * isa.lanes() }
}

/// How much work a region is for LLVM, in arithmetic operations.
pub(crate) fn weight(region: &Region) -> usize {
    let mut total = 0;
    region.for_each_inst(&mut |inst| total += own_weight(&inst.kind));
    total
}

/// The [weight] of an instruction, leaving out any regions.
pub(crate) fn own_weight(kind: &InstKind) -> usize {
    match kind {
        InstKind::Op(..) | InstKind::Id(_) => 1,
        InstKind::Load(Place { root: Root::Argument(_), .. }) => 1,
        _ => 12,
    }
}

fn cost(region: &Region) -> Option<u64> {
    region.insts.iter().try_fold(1u64, |total, inst| {
        let inner = inst.kind.regions().try_fold(1u64, |sum, region| sum.checked_add(cost(region)?))?;
        total.checked_add(inner.checked_mul(rounds(inst)?)?)
    })
}

/// How often an instruction runs its regions, if that is known.
fn rounds(inst: &Inst) -> Option<u64> {
    match inst.kind {
        InstKind::For { start: Value::Const(start), end: Value::Const(end), .. } => {
            Some((end.int() - start.int()).max(1) as u64)
        }
        InstKind::For { .. } | InstKind::Loop { .. } | InstKind::Trace { .. } => None,
        _ => Some(1),
    }
}

/// What the accesses to one resource have been so far.
#[derive(Clone, Default)]
struct Accesses {
    stores: bool,
    others: bool,
    adds: u32,
    fields: BTreeSet<(u32, Addend)>,
}

fn usage(kernel: &Kernel, used: &[bool]) -> Vec<Usage> {
    let mut accesses = vec![Accesses::default(); kernel.params.len()];
    for (index, param) in kernel.params.iter().enumerate() {
        if let Some(first) = param.aliases {
            (accesses[index].others, accesses[first.index()].others) = (true, true);
        }
    }
    note_accesses(&kernel.main.body, 1, used, &mut accesses);
    let classify = |(index, accesses): (usize, Accesses)| match accesses {
        Accesses { stores: true, others: false, adds: 0, .. } => Usage::Output,
        Accesses { stores: false, others: false, adds: adds @ 1.., fields } => Usage::Sums {
            element_size: kernel.params[index].element().map_or(1, |element| element.size()),
            fields: fields.into_iter().collect(),
            adds,
        },
        _ => Usage::General,
    };
    accesses.into_iter().enumerate().map(classify).collect()
}

fn note_accesses(region: &Region, weight: u32, used: &[bool], accesses: &mut [Accesses]) {
    const USUAL_ROUNDS: u64 = 8;
    for inst in &region.insts {
        let inner_weight = weight.saturating_mul(rounds(inst).unwrap_or(USUAL_ROUNDS).min(1 << 16) as u32);
        inst.kind.regions().for_each(|inner| note_accesses(inner, inner_weight, used, accesses));
        let Some(place @ Place { root: Root::Resource(ParamId(param)), .. }) = inst.kind.place() else { continue };
        let accesses = &mut accesses[*param as usize];
        match inst.kind {
            InstKind::Store(..) => accesses.stores = true,
            InstKind::Atomic { op: AtomicOp::Apply(Op::Add), value, .. }
                if !used[inst.results[0].index()] && reach(place) <= 1024 =>
            {
                let addend = match value.ty() {
                    Scalar::F32 => Addend::Float32,
                    Scalar::F64 => Addend::Float64,
                    Scalar::I64 | Scalar::U64 => Addend::Int64,
                    _ => Addend::Int32,
                };
                let offsets = place.indices.iter().fold(vec![place.offset], |offsets, index| {
                    offsets.iter().flat_map(|offset| (0..index.len).map(move |i| offset + i * index.stride)).collect()
                });
                accesses.fields.extend(offsets.into_iter().map(|offset| (offset, addend)));
                accesses.adds = accesses.adds.saturating_add(weight);
            }
            _ => accesses.others = true,
        }
    }
}

/// The number of fields of an element that a place can be.
fn reach(place: &Place) -> u64 {
    place.indices.iter().map(|index| u64::from(index.len)).product()
}
