//! A program's parameters and memory. Each memory has one use, and that keeps programs free of races.

use std::collections::BTreeMap;

use umbel_ir::{Constant, Layout, Op, Param, ParamId, ParamKind, Root, Scalar, Table, TableId};

use super::{
    data::{self, Choose},
    generator::Generator,
    program::{Argument, Memory},
};

/// A buffer or an array, and the extent of each of its axes.
#[derive(Clone)]
pub struct Grid {
    pub param: ParamId,
    pub extents: Vec<u32>,
}

/// Where the cells of a grid lie in a memory.
#[derive(Clone)]
pub struct Strides {
    pub steps: Vec<i64>,
    pub first: i64,
    len: u32,
}

/// How a parameter sees a memory that threads own.
#[derive(Clone)]
pub enum View {
    /// As a buffer that starts at this element.
    Flat(u32),
    /// As an array of these axes.
    Axes(Vec<usize>),
}

/// A memory in which each thread has some cells to itself: a grid with the three axes of the dispatch, and a fourth.
#[derive(Clone)]
pub struct Owned {
    /// The extent of the fourth axis.
    pub cells: u32,
    /// What is added to each coordinate.
    pub margins: [u32; 4],
    pub strides: Strides,
    /// Parameters that alias one another. The first is writable.
    pub views: Vec<(ParamId, View)>,
}

/// How threads may change a memory that they all use.
#[derive(Clone, Copy)]
pub enum Tally {
    /// By one operation, whose order cannot matter.
    Combine(Op),
    /// By taking numbers in turn from the first field of an element, and summing their squares in the second.
    Tickets,
}

#[derive(Default)]
pub struct Resources {
    pub memories: Vec<Memory>,
    pub arguments: Vec<Argument>,
    /// Never written.
    pub inputs: Vec<Grid>,
    /// Values and tables.
    pub fixed: Vec<(Root, Layout)>,
    /// The parameters that hide numbers from the compiler.
    pub numbers: BTreeMap<u32, ParamId>,
    /// The first holds each thread's hash.
    pub owned: Vec<Owned>,
    /// Decides how the index of the hash is spelt.
    pub digest_key: u64,
    /// Never read, and each element is only ever given one value.
    pub marks: Option<Grid>,
    pub tallies: Vec<(Grid, Scalar, Tally)>,
}

impl Generator<'_> {
    pub fn declare_resources(&mut self) {
        self.resources.digest_key = self.rng.u64(..);
        self.declare_owned(Scalar::U32.into(), true);
        for _ in 0..self.rng.u32(1..=2) {
            let element = data::layout(&mut self.rng, &self.types, 1);
            self.declare_owned(element, false);
        }
        for _ in 0..self.rng.u32(1..=3) {
            let element = data::layout(&mut self.rng, &self.types, 2);
            let input = self.declare_grid("input", element, false);
            self.resources.inputs.push(input);
        }
        if self.rng.chance(40) {
            let ty = self.any_type();
            self.resources.marks = Some(self.declare_grid("marks", ty.into(), true));
        }
        for _ in 0..self.rng.one_of(&[0, 1, 1, 2]) {
            self.declare_tally();
        }
        for _ in 0..self.rng.u32(1..=3) {
            let layout = data::layout(&mut self.rng, &self.types, 2);
            let bytes = data::contents(&mut self.rng, &layout, 1, true);
            let param = self.add_param("value", ParamKind::Value(layout.clone()), false, Argument::Value(bytes));
            self.resources.fixed.push((Root::Argument(param), layout));
        }
        if self.rng.chance(40) {
            let layout =
                Layout::array(data::layout(&mut self.rng, &self.types, 1), self.rng.one_of(&[1, 3, 8, 16, 33]));
            let bytes = data::contents(&mut self.rng, &layout, 1, true).into();
            self.resources.fixed.push((Root::Table(TableId(0)), layout.clone()));
            self.kernel.tables.push(Table { layout, bytes });
        }
    }

    pub fn add_param(&mut self, role: &str, kind: ParamKind, writable: bool, argument: Argument) -> ParamId {
        self.resources.arguments.push(argument);
        self.kernel.add_param(Param::new(format!("{role}{}", self.kernel.params.len()), kind, writable))
    }

    fn add_memory(&mut self, element: &Layout, len: u32, writable: bool) -> usize {
        let bytes = data::contents(&mut self.rng, element, len, !writable);
        self.resources.memories.push(Memory { element: element.clone(), bytes });
        self.resources.memories.len() - 1
    }

    /// Lays out a grid: mostly packed with x fastest, but also with axes in any order, reversed, or with gaps.
    fn strides(&mut self, extents: &[u32], mut order: Vec<usize>) -> Strides {
        let plain = self.rng.chance(45);
        if !plain && self.rng.bool() {
            self.rng.shuffle(&mut order);
        }
        let before = self.rng.one_of(&[0, 0, 1, 3, 16]);
        let (mut steps, mut first, mut step) = (vec![0; extents.len()], before, 1);
        for axis in order {
            step += if plain || extents[axis] == 1 { 0 } else { self.rng.one_of(&[0, 0, 0, 1, 2]) };
            let reversed = !plain && self.rng.chance(25);
            steps[axis] = if reversed { -step } else { step };
            first += if reversed { step * i64::from(extents[axis] - 1) } else { 0 };
            step *= i64::from(extents[axis]);
        }
        Strides { steps, first, len: (before + step) as u32 + self.rng.one_of(&[0, 0, 2]) }
    }

    fn add_array(&mut self, role: &str, memory: usize, writable: bool, axes: &[(u32, i64)], first: i64) -> ParamId {
        let element = self.resources.memories[memory].element.clone();
        let kind = ParamKind::Array { element, rank: axes.len() as u8, unit_axis: None };
        let (shape, strides) = axes.iter().map(|&(extent, step)| (extent as usize, step)).unzip();
        self.add_param(role, kind, writable, Argument::Array { memory, shape, strides, first: first as usize })
    }

    fn declare_owned(&mut self, element: Layout, is_digest: bool) {
        let cells = if is_digest { 1 } else { self.rng.one_of(&[1, 1, 2, 3, 4]) };
        let inner = [self.size[0], self.size[1], self.size[2], cells];
        let margins = inner.map(|extent| u32::from(extent > 1 && self.rng.chance(20)));
        let extents = [0, 1, 2, 3].map(|axis| inner[axis] + 2 * margins[axis]);
        let order = if self.rng.bool() { vec![3, 0, 1, 2] } else { vec![0, 1, 2, 3] };
        let strides = self.strides(&extents, order);
        let memory = self.add_memory(&element, strides.len, true);
        let role = if is_digest { "digest" } else { "owned" };

        let mut views = Vec::new();
        for number in 0..if is_digest { 1 } else { self.rng.u32(1..=2) } {
            let writable = number == 0 || self.rng.bool();
            if self.rng.chance(35) {
                let mut axes: Vec<_> = (0..4).rev().filter(|&axis| axis == 0 || extents[axis] > 1).collect();
                if self.rng.bool() {
                    self.rng.shuffle(&mut axes);
                }
                let shape: Vec<_> = axes.iter().map(|&axis| (extents[axis], strides.steps[axis])).collect();
                views.push((self.add_array(role, memory, writable, &shape, strides.first), View::Axes(axes)));
            } else {
                let backward = (0..4).map(|axis| strides.steps[axis].min(0) * i64::from(extents[axis] - 1));
                let start = self.rng.u32(..=(strides.first + backward.sum::<i64>()) as u32);
                let argument = Argument::Buffer { memory, range: start as usize..strides.len as usize };
                let param = self.add_param(role, ParamKind::Buffer(element.clone()), writable, argument);
                views.push((param, View::Flat(start)));
            }
        }
        self.resources.owned.push(Owned { cells, margins, strides, views });
    }

    /// A buffer or array with extents that are small, or near those of the dispatch.
    fn declare_grid(&mut self, role: &str, element: Layout, writable: bool) -> Grid {
        let [width, height, depth] = self.size;
        if self.rng.chance(65) {
            let (threads, small) = (width * height * depth, self.rng.u32(1..40));
            let len =
                self.rng.one_of(&[small, small, 16, width, threads, threads, threads + 2, 2 * threads, 4 * width + 9]);
            let start = self.rng.one_of(&[0, 0, 1, 5]);
            let memory = self.add_memory(&element, start + len + 1, writable);
            let argument = Argument::Buffer { memory, range: start as usize..(start + len) as usize };
            return Grid {
                param: self.add_param(role, ParamKind::Buffer(element), writable, argument),
                extents: vec![len],
            };
        }
        let rank = self.rng.one_of(&[1, 2, 2, 2, 3, 4]);
        let near = |size: u32| size.max(2) + self.rng.one_of(&[0, 0, 1, 2]);
        let mut extents: Vec<_> = [width, height, depth, 1].into_iter().take(rank).map(near).collect();
        if self.rng.chance(70) {
            extents.reverse();
        }
        let mut strides = self.strides(&extents, (0..rank).rev().collect());
        if !writable && self.rng.chance(10) {
            strides.steps[0] = 0;
        }
        let memory = self.add_memory(&element, strides.len, writable);
        let axes: Vec<_> = extents.iter().copied().zip(strides.steps).collect();
        Grid { param: self.add_array(role, memory, writable, &axes, strides.first), extents }
    }

    /// An operation for atomics on a type, whose order cannot matter so long as floats are small whole numbers.
    pub fn commuting(&mut self, ty: Scalar) -> Op {
        let ops = [Op::Add, Op::Add, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor, Op::Add];
        self.rng.one_of(&ops[..if ty.is_float() { 4 } else { ops.len() }])
    }

    fn declare_tally(&mut self) {
        let ty = if self.rng.bool() { Scalar::U32 } else { self.rng.one_of(&self.features.atomics) };
        let (element, tally) = match ty.is_integer() && self.rng.chance(30) {
            true => (Layout::array(ty, 2), Tally::Tickets),
            false => (ty.into(), Tally::Combine(self.commuting(ty))),
        };
        let grid = self.declare_grid("tally", element, true);
        if let Some(memory) = self.resources.memories.last_mut().filter(|_| ty.is_float()) {
            let whole = |bytes| Constant::from_int(ty, self.rng.i128(-5..5)).write(bytes);
            memory.bytes.chunks_mut(ty.size() as usize).for_each(whole);
        }
        self.resources.tallies.push((grid, ty, tally));
    }
}
