//! A node in one vector, with no branch.

use std::arch::x86_64::*;

use umbel_ir::accel::CHILDREN;

use super::{
    State, Walk,
    node::{Node, Nodes, Portable, Stack, key},
};

/// Shows that the processor has the instructions.
#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        has!("avx2" "fma" "bmi1" "bmi2" "popcnt").then_some(Self(()))
    }

    pub fn run(self, walk: Walk<'_>, state: &mut State) {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        fn run(nodes: Avx2, walk: Walk<'_>, state: &mut State) {
            walk.run_with(nodes, state);
        }
        // SAFETY: `self` shows that the processor has these.
        unsafe { run(self, walk, state) }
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

impl Nodes for Avx2 {
    #[inline(always)]
    fn push_children<const SORTED: bool>(self, node: &Node, state: &mut State, ray: usize) {
        let words = node.as_flattened();
        // SAFETY: `self` shows that the processor has these.
        unsafe {
            let (mut entry, mut exit) = (_mm256_set1_ps(state.start[ray]), _mm256_set1_ps(state.end[ray]));
            for axis in 0..3 {
                let side = 8 * (state.flipped[axis][ray] as usize & 1);
                let [near, far] = [load(words, 16 * axis + side), load(words, 16 * axis + (side ^ 8))];
                let inverse = _mm256_set1_ps(state.inverse[axis][ray]);
                let near = _mm256_fmadd_ps(_mm256_castsi256_ps(near), inverse, _mm256_set1_ps(state.near[axis][ray]));
                let far = _mm256_fmadd_ps(_mm256_castsi256_ps(far), inverse, _mm256_set1_ps(state.far[axis][ray]));
                (entry, exit) = (_mm256_max_ps(entry, near), _mm256_min_ps(exit, far));
            }
            let missed = _mm256_cmp_ps::<_CMP_NLE_UQ>(entry, exit);
            let met = !_mm256_movemask_ps(missed) as u8;
            let (stack, depth) = (&mut state.stacks[ray], state.depth[ray]);
            let order = if SORTED {
                // The low bits of a key say whose it is, and that of a miss is -1.
                let keys = _mm256_max_epi32(_mm256_castps_si256(entry), _mm256_setzero_si256());
                let keys = _mm256_xor_si256(
                    _mm256_or_si256(keys, _mm256_set1_epi32(7)),
                    _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0),
                );
                let keys = self.sort(_mm256_or_si256(keys, _mm256_castps_si256(missed)));
                store(&mut stack.keys, depth, keys);
                keys
            } else {
                self.packing(met)
            };
            store(&mut stack.references, depth, _mm256_permutevar8x32_epi32(load(words, 4 * CHILDREN as usize), order));
            state.depth[ray] = depth.wrapping_add(met.count_ones() as u8);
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
