//! A ray's stack, and the step that meets a node.

use glam::Vec4;
use umbel_ir::accel::{CHILDREN, NODE_QUADS, Quad};

use super::{
    each,
    packet::Beam,
    state::{State, near_planes},
    vector::Vector,
};

pub(super) type Node = [Quad; NODE_QUADS as usize];

#[inline(always)]
pub(super) fn floats(quad: Quad) -> Vec4 {
    Vec4::from_array(bytemuck::cast(quad))
}

/// Two trees at their deepest leave 7 children of each level here, so a `u8` counts them. In a structure that is no
/// tree it wraps round. The rest is room for a whole vector.
const ROOM: usize = 256 + 8;

/// What a ray has yet to visit, with the nearest on top.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Stack {
    pub references: [u32; ROOM],
    /// Each entry's [`key`], but for the lowest three bits.
    pub keys: [i32; ROOM],
}

/// An integer that rises with `t` from 0 on.
#[inline(always)]
pub(super) fn key(t: f32) -> i32 {
    (t.to_bits() as i32).max(0) | 7
}

/// What depends on the instruction set.
pub(super) trait Processor: Copy {
    /// The widest vector, of up to 16 lanes.
    type Wide: Vector;

    /// Any of those.
    fn wide(self) -> Self::Wide;

    /// Pushes the children that the ray meets. Only if `SORTED` are they in order, and with keys.
    fn push_children<const SORTED: bool>(self, node: &Node, state: &mut State, ray: usize);

    /// The key of where a beam enters each child, and a bit for each that it meets.
    fn meet_beam(self, node: &Node, beam: &Beam) -> ([i32; 8], u8);

    /// Of some slots, which are not none, one with about the least key.
    fn nearest(self, keys: &[i32; 8], slots: u8) -> usize;

    /// Removes the entries that start past `t`, and gives the new depth.
    fn cull(self, stack: &mut Stack, depth: u8, t: f32) -> u8;

    fn prefetch(self, node: &Node);
}

/// Vectors of four.
#[derive(Clone, Copy)]
pub(super) struct Portable;

/// The key of where the ray enters each child, and a bit for each that it meets.
#[inline(always)]
fn meet(node: &Node, state: &State, ray: usize) -> ([i32; 8], u32) {
    let (mut keys, mut met) = ([[0; 4]; 2], 0);
    for (half, keys) in keys.iter_mut().enumerate() {
        let (mut entry, mut exit) = (Vec4::splat(state.start[ray]), Vec4::splat(state.end[ray]));
        for axis in 0..3 {
            let near = near_planes(state.heading[ray], axis) / 4 + half;
            entry = entry.max(floats(node[near]) * state.inverse[axis][ray] + state.near[axis][ray]);
            exit = exit.min(floats(node[near ^ 2]) * state.inverse[axis][ray] + state.far[axis][ray]);
        }
        met |= entry.cmple(exit).bitmask() << (4 * half);
        *keys = entry.to_array().map(key);
    }
    (bytemuck::cast(keys), met)
}

impl Processor for Portable {
    type Wide = Vec4;

    #[inline(always)]
    fn wide(self) -> Vec4 {
        Vec4::ZERO
    }

    #[inline(always)]
    fn push_children<const SORTED: bool>(self, node: &Node, state: &mut State, ray: usize) {
        let (keys, met) = meet(node, state, ray);
        let (stack, bottom) = (&mut state.stacks[ray], usize::from(state.depth[ray]));
        for (top, slot) in (bottom..).zip(each(met.into())) {
            let (key, mut position) = (keys[slot % 8], top);
            while SORTED && position > bottom && stack.keys[position - 1] < key {
                stack.keys[position] = stack.keys[position - 1];
                stack.references[position] = stack.references[position - 1];
                position -= 1;
            }
            stack.keys[position] = key;
            stack.references[position] = node[CHILDREN as usize..].as_flattened()[slot % 8];
        }
        state.depth[ray] = state.depth[ray].wrapping_add(met.count_ones() as u8);
    }

    #[inline(always)]
    fn meet_beam(self, node: &Node, beam: &Beam) -> ([i32; 8], u8) {
        let (low, high) = (beam.meet(Vec4::ZERO, node, 0), beam.meet(Vec4::ZERO, node, 4));
        let entries: [f32; 8] = bytemuck::cast([low.0.to_array(), high.0.to_array()]);
        (entries.map(key), (low.0.at_most(low.1) | high.0.at_most(high.1) << 4) as u8)
    }

    #[inline(always)]
    fn nearest(self, keys: &[i32; 8], slots: u8) -> usize {
        each(slots.into()).min_by_key(|slot| keys[slot % 8]).unwrap_or(0)
    }

    #[inline(always)]
    fn cull(self, stack: &mut Stack, depth: u8, t: f32) -> u8 {
        let mut kept = 0u8;
        for position in 0..usize::from(depth) {
            let entry = (stack.keys[position], stack.references[position]);
            (stack.keys[usize::from(kept)], stack.references[usize::from(kept)]) = entry;
            kept += u8::from(entry.0 <= key(t));
        }
        kept
    }

    #[inline(always)]
    fn prefetch(self, node: &Node) {
        for line in node.as_chunks::<4>().0 {
            // SAFETY: a prefetch changes nothing, and every such processor has it.
            #[cfg(target_arch = "x86_64")]
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line.as_ptr().cast());
            }
            // SAFETY: the same.
            #[cfg(target_arch = "aarch64")]
            unsafe {
                std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line.as_ptr(), options(nostack, readonly, preserves_flags));
            }
        }
    }
}
