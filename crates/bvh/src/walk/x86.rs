//! A node in one vector, with no branch, and packets of 8 or 16 rays.

use std::{
    arch::x86_64::*,
    ops::{Add, Div, Mul, Sub},
};

use glam::Vec4;
use umbel_ir::accel::CHILDREN;

use super::{
    Instructions, Walk,
    node::{Node, Portable, Processor, Stack, key},
    packet::Beam,
    state::{State, near_planes},
    vector::Vector,
};

pub(super) fn run(walk: Walk<'_>, state: &mut State, instructions: Instructions) {
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
    fn with_avx2(walk: Walk<'_>, state: &mut State) {
        walk.run_with(X86(Eight(_mm256_setzero_ps())), state);
    }

    #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt,avx512f,avx512vl,avx512dq,avx512bw")]
    fn with_avx512(walk: Walk<'_>, state: &mut State) {
        walk.run_with(X86(Sixteen(_mm512_setzero_ps())), state);
    }

    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    if !has!("avx2" "fma" "bmi1" "bmi2" "popcnt") {
        walk.run_portably(state);
    } else if matches!(instructions, Instructions::Avx512) && has!("avx512f" "avx512vl" "avx512dq" "avx512bw") {
        // SAFETY: the processor has these.
        unsafe { with_avx512(walk, state) }
    } else {
        // SAFETY: the processor has these.
        unsafe { with_avx2(walk, state) }
    }
}

/// Only a function that has the instructions makes the first of these.
macro_rules! vector {
    ($name:ident($raw:ty) $lanes:literal: $add:ident $sub:ident $mul:ident $div:ident $min:ident $max:ident $or:ident
     $fma:ident $splat:ident $load:ident $store:ident,
     |$a:ident, $b:ident| $at_most:expr, |$mask:ident| $choose:expr, |$values:ident| $pick:expr) => {
        #[derive(Clone, Copy)]
        struct $name($raw);

        vector!(@operators $name: Add add $add, Sub sub $sub, Mul mul $mul, Div div $div);

        impl Vector for $name {
            const LANES: usize = $lanes;

            vector!(@methods $name: min $min, max $max, or $or);

            #[inline(always)]
            fn splat(self, value: f32) -> Self {
                // SAFETY: `self` shows that the processor has it.
                Self(unsafe { $splat(value) })
            }

            #[inline(always)]
            fn load(self, values: &[f32]) -> Self {
                // SAFETY: `self` shows that the processor has it, and the slice is long enough.
                Self(unsafe { $load(values[..$lanes].as_ptr()) })
            }

            #[inline(always)]
            fn store(self, values: &mut [f32]) {
                // SAFETY: `self` shows that the processor has it, and the slice is long enough.
                unsafe { $store(values[..$lanes].as_mut_ptr(), self.0) }
            }

            #[inline(always)]
            fn choose(self, $mask: u32, other: Self) -> Self {
                let ($a, $b) = (self.0, other.0);
                // SAFETY: `self` shows that the processor has it.
                Self(unsafe { $choose })
            }

            #[inline(always)]
            fn pick(self, values: &[f32]) -> Self {
                let ($a, $values) = (self.0, values[..16].as_ptr());
                // SAFETY: `self` shows that the processor has it, and the slice is long enough.
                Self(unsafe { $pick })
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self {
                // SAFETY: `self` shows that the processor has it.
                Self(unsafe { $fma(self.0, factor.0, term.0) })
            }

            #[inline(always)]
            fn at_most(self, other: Self) -> u32 {
                let ($a, $b) = (self.0, other.0);
                // SAFETY: `self` shows that the processor has it.
                unsafe { $at_most as u32 }
            }

            #[inline(always)]
            fn min_element(self) -> f32 {
                let mut quarters = [[0.0; 4]; $lanes / 4];
self.store(quarters.as_flattened_mut());
                quarters[1..].iter().fold(Vec4::from(quarters[0]), |least, &next| least.min(next.into())).min_element()
            }
        }
    };
    (@operators $name:ident: $($operator:ident $method:ident $instruction:ident),*) => {$(
        impl $operator for $name {
            type Output = Self;

            vector!(@methods $name: $method $instruction);
        }
    )*};
    (@methods $name:ident: $($method:ident $instruction:ident),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            // SAFETY: `self` shows that the processor has it.
            Self(unsafe { $instruction(self.0, other.0) })
        }
    )*};
}

vector! {
    Eight(__m256) 8: _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_div_ps _mm256_min_ps _mm256_max_ps
    _mm256_or_ps _mm256_fmadd_ps _mm256_set1_ps _mm256_loadu_ps _mm256_storeu_ps,
    |a, b| _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_LE_OQ>(a, b)),
    |mask| _mm256_blendv_ps(b, a, _mm256_castsi256_ps(signs(mask))),
    |values| _mm256_blendv_ps(
        _mm256_permutevar8x32_ps(_mm256_loadu_ps(values), _mm256_castps_si256(a)),
        _mm256_set1_ps(*values.add(8)),
        _mm256_castsi256_ps(_mm256_slli_epi32::<28>(_mm256_castps_si256(a))),
    )
}

vector! {
    Sixteen(__m512) 16: _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_div_ps _mm512_min_ps _mm512_max_ps
    _mm512_or_ps _mm512_fmadd_ps _mm512_set1_ps _mm512_loadu_ps _mm512_storeu_ps,
    |a, b| _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b),
    |mask| _mm512_mask_mov_ps(b, mask as u16, a),
    |values| _mm512_permutexvar_ps(_mm512_castps_si512(a), _mm512_loadu_ps(values))
}

/// Each lane's sign is its bit of the mask.
///
/// # Safety
///
/// The processor has AVX2.
#[inline(always)]
unsafe fn signs(mask: u32) -> __m256i {
    // SAFETY: the caller's promise.
    unsafe { _mm256_sllv_epi32(_mm256_set1_epi32(mask as i32), _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24)) }
}

/// A processor with AVX2, whose widest vector is `V`.
#[derive(Clone, Copy)]
struct X86<V>(V);

impl<V: Vector> X86<V> {
    /// Where the ray enters each child, and where it leaves.
    #[inline(always)]
    fn meet(self, node: &Node, state: &State, ray: usize) -> (__m256, __m256) {
        let planes: &[f32] = bytemuck::cast_slice(node);
        // SAFETY: `self` shows that the processor has it.
        let any = Eight(unsafe { _mm256_setzero_ps() });
        let (mut entry, mut exit) = (any.splat(state.start[ray]), any.splat(state.end[ray]));
        for axis in 0..3 {
            let (near, inverse) = (near_planes(state.heading[ray], axis), any.splat(state.inverse[axis][ray]));
            entry = entry.max(any.load(&planes[near..]).mul_add(inverse, any.splat(state.near[axis][ray])));
            exit = exit.min(any.load(&planes[near ^ 8..]).mul_add(inverse, any.splat(state.far[axis][ray])));
        }
        (entry.0, exit.0)
    }

    /// The lowest bits of each key say whose it is.
    #[inline(always)]
    fn tagged(self, keys: __m256i) -> __m256i {
        // SAFETY: `self` shows that the processor has these.
        unsafe {
            _mm256_xor_si256(_mm256_or_si256(keys, _mm256_set1_epi32(7)), _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0))
        }
    }

    /// The permutation that moves the lanes of a mask to the front.
    #[inline(always)]
    fn packing(self, mask: u8) -> __m256i {
        static LANES: [[u8; 8]; 256] = {
            let (mut table, mut entry) = ([[0; 8]; 256], 0);
            while entry < 256 * 8 {
                let (mask, lane) = (entry / 8usize, entry % 8);
                if mask >> lane & 1 == 1 {
                    table[mask][(mask & ((1 << lane) - 1)).count_ones() as usize] = lane as u8;
                }
                entry += 1;
            }
            table
        };
        // SAFETY: `self` shows that the processor has these.
        unsafe { _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(LANES[usize::from(mask)]))) }
    }

    /// A bitonic network, with the greatest first.
    #[inline(always)]
    fn sort(self, mut keys: __m256i) -> __m256i {
        // SAFETY: `self` shows that the processor has these.
        unsafe {
            macro_rules! exchange {
                ($partners:expr, $later:literal) => {
                    let partners = $partners;
                    keys = _mm256_blend_epi32::<$later>(
                        _mm256_max_epi32(keys, partners),
                        _mm256_min_epi32(keys, partners),
                    );
                };
            }
            exchange!(_mm256_shuffle_epi32::<0xb1>(keys), 0xaa);
            exchange!(_mm256_shuffle_epi32::<0x1b>(keys), 0xcc);
            exchange!(_mm256_shuffle_epi32::<0xb1>(keys), 0xaa);
            exchange!(_mm256_permutevar8x32_epi32(keys, _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0)), 0xf0);
            exchange!(_mm256_shuffle_epi32::<0x4e>(keys), 0xcc);
            exchange!(_mm256_shuffle_epi32::<0xb1>(keys), 0xaa);
        }
        keys
    }
}

#[inline(always)]
fn load<T: bytemuck::Pod>(words: &[T], first: usize) -> __m256i {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&words[first..first + 8]))
}

#[inline(always)]
fn store<T: bytemuck::Pod>(words: &mut [T], first: u8, value: __m256i) {
    bytemuck::cast_slice_mut(&mut words[first.into()..][..8]).copy_from_slice(bytemuck::bytes_of(&value));
}

impl<V: Vector> Processor for X86<V> {
    type Wide = V;

    #[inline(always)]
    fn wide(self) -> V {
        self.0
    }

    #[inline(always)]
    fn push_children<const SORTED: bool>(self, node: &Node, state: &mut State, ray: usize) {
        let ((entry, exit), children) = (self.meet(node, state, ray), load(node.as_flattened(), 4 * CHILDREN as usize));
        let (stack, bottom) = (&mut state.stacks[ray], state.depth[ray]);
        // SAFETY: `self` shows that the processor has these.
        unsafe {
            let missed = _mm256_cmp_ps::<_CMP_NLE_UQ>(entry, exit);
            let met = !_mm256_movemask_ps(missed) as u8;
            let order = if SORTED {
                // The key of a miss is -1.
                let keys = self.tagged(_mm256_max_epi32(_mm256_castps_si256(entry), _mm256_setzero_si256()));
                let keys = self.sort(_mm256_or_si256(keys, _mm256_castps_si256(missed)));
                store(&mut stack.keys, bottom, keys);
                keys
            } else {
                self.packing(met)
            };
            store(&mut stack.references, bottom, _mm256_permutevar8x32_epi32(children, order));
            state.depth[ray] = bottom.wrapping_add(met.count_ones() as u8);
        }
    }

    #[inline(always)]
    fn meet_beam(self, node: &Node, beam: &Beam) -> ([i32; 8], u8) {
        // SAFETY: `self` shows that the processor has these.
        unsafe {
            let (entry, exit) = beam.meet(Eight(_mm256_setzero_ps()), node, 0);
            let keys = _mm256_max_epi32(_mm256_castps_si256(entry.0), _mm256_setzero_si256());
            (bytemuck::cast(keys), entry.at_most(exit) as u8)
        }
    }

    #[inline(always)]
    fn nearest(self, keys: &[i32; 8], slots: u8) -> usize {
        // SAFETY: `self` shows that the processor has these.
        unsafe {
            // Halved, every key is less than that of a slot which is not wanted.
            let keys = self.tagged(_mm256_srai_epi32::<1>(load(keys, 0)));
            let [never, keys, wanted]: [__m256; 3] =
                bytemuck::cast([_mm256_set1_epi32(i32::MAX), keys, signs(slots.into())]);
            let keys = _mm256_castps_si256(_mm256_blendv_ps(never, keys, wanted));
            let least = _mm_min_epi32(_mm256_castsi256_si128(keys), _mm256_extracti128_si256::<1>(keys));
            let least = _mm_min_epi32(least, _mm_shuffle_epi32::<0x4e>(least));
            _mm_cvtsi128_si32(_mm_min_epi32(least, _mm_shuffle_epi32::<0xb1>(least))) as usize & 7
        }
    }

    #[inline(always)]
    fn cull(self, stack: &mut Stack, depth: u8, t: f32) -> u8 {
        let (mut kept, mut first) = (0u8, 0);
        while first < usize::from(depth) {
            let (keys, references) = (load(&stack.keys, first), load(&stack.references, first));
            // SAFETY: `self` shows that the processor has these.
            unsafe {
                let past = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(keys, _mm256_set1_epi32(key(t)))));
                let stays = _bzhi_u32(!past as u32, (usize::from(depth) - first) as u32) as u8;
                let order = self.packing(stays);
                store(&mut stack.keys, kept, _mm256_permutevar8x32_epi32(keys, order));
                store(&mut stack.references, kept, _mm256_permutevar8x32_epi32(references, order));
                kept += stays.count_ones() as u8;
            }
            first += 8;
        }
        kept
    }

    #[inline(always)]
    fn prefetch(self, node: &Node) {
        Portable.prefetch(node);
    }
}
