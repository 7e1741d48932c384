//! What the conformance suite cannot see: large trees, every instruction set at once, and damaged structures.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use glam::{Mat4, UVec3, Vec3};
use umbel_ir::{
    Trace, TraceMode,
    accel::{HIDDEN, MAX_DEPTH, NONE, Quad},
};

use crate::*;

const SETS: [Instructions; 3] = [Instructions::Baseline, Instructions::Avx2, Instructions::Avx512];

fn point(rng: &mut fastrand::Rng) -> Vec3 {
    Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0
}

/// Every twentieth triangle is a sliver.
fn soup(rng: &mut fastrand::Rng, len: u32) -> Shape {
    let triangle = |k: u32| {
        let a = point(rng);
        [a, a + 0.05 * point(rng), a + point(rng) * if k.is_multiple_of(20) { 1.0 } else { 0.05 }]
    };
    Shape::Mesh((0..len).flat_map(triangle).collect(), (0..len).map(|k| UVec3::new(0, 1, 2) + 3 * k).collect())
}

fn tree(shape: &Shape) -> Tree {
    Tree::of_shapes(std::slice::from_ref(shape)).remove(0).unwrap()
}

/// Up to eight instances of one mesh, all in one place.
fn structure(shape: &Shape, instances: u32) -> Vec<Quad> {
    let (tree, root) = (tree(shape), 21 + 4 * instances);
    let placements: Vec<_> = (0..instances).map(|_| Placement::new(Mat4::IDENTITY, &tree.outline()).unwrap()).collect();
    let mut quads = vec![[20, instances, root - 1, 1]; 4];
    quads.extend(Tree::of_instances(&placements).nodes);
    quads.extend(placements.iter().flat_map(|placed| placed.inverse.unwrap().into_iter().chain([[root, 0xff, 7, 0]])));
    quads.push([root, root + tree.nodes.len() as u32, tree.leaves.len() as u32, 0]);
    quads.extend(&tree.nodes);
    shape.write_leaves(&tree.leaves, &mut quads);
    quads.extend([[0; 4]; 16]);
    quads
}

/// Rays that stray from one line by up to `spread`.
fn bundle(rng: &mut fastrand::Rng, spread: f32) -> Operands {
    let (origin, target, mut operands) = (2.0 * point(rng), 0.5 * point(rng), [[0; MAX_RAYS]; _]);
    for ray in 0..MAX_RAYS {
        let (origin, direction) = (origin + spread * point(rng), target - origin + spread * point(rng));
        let floats = [origin.extend(0.0).to_array(), direction.extend(1.0 + rng.f32()).to_array()];
        operands.iter_mut().zip(floats.as_flattened()).for_each(|(row, float)| row[ray] = float.to_bits());
        operands[Trace::MASK][ray] = 1;
    }
    operands
}

fn walk(
    quads: &[Quad],
    mode: TraceMode,
    operands: &Operands,
    active: u64,
    set: Instructions,
    stop: &AtomicBool,
) -> Results {
    let mut results = [[0; MAX_RAYS]; _];
    Walk { quads, mode, active, operands, results: &mut results, stop }.run(set);
    results
}

#[test]
fn a_ray_finds_the_same_alone_and_in_any_company() {
    let (rng, go, mut hits) = (&mut fastrand::Rng::with_seed(1), AtomicBool::new(false), 0);
    let tiny = |rng: &mut _, len: u32| {
        Shape::Mesh((0..len + 2).map(|_| point(rng)).collect(), (0..len).map(|k| UVec3::new(0, 1, 2) + k).collect())
    };
    let shapes = [soup(rng, 20_000), tiny(rng, 50), tiny(rng, 9)];
    for quads in shapes.iter().flat_map(|shape| [structure(shape, 1), structure(shape, 3)]) {
        for round in 0..120 {
            let (operands, mode) = (bundle(rng, [0.001, 0.02, 1.0][round % 3]), TraceMode::ALL[round / 3 % 4]);
            let active = rng.u64(..) | rng.u64(..);
            let together = SETS.map(|set| walk(&quads, mode, &operands, active, set, &go));
            for ray in (0..MAX_RAYS).filter(|ray| active >> ray & 1 == 1) {
                let alone = walk(&quads, mode, &operands, 1 << ray, Instructions::Baseline, &go).map(|row| row[ray]);
                together.iter().for_each(|results| assert_eq!(results.map(|row| row[ray]), alone, "round {round}"));
                hits += alone[Trace::FLAGS] & Trace::FOUND;
            }
        }
    }
    assert!(hits > 15_000, "{hits}");
}

#[test]
fn a_tree_holds_every_primitive_whatever_the_threads() {
    let shape = soup(&mut fastrand::Rng::with_seed(2), 5000);
    // Three of them are worth a pool.
    let (alone, pooled) = (tree(&shape), Tree::of_shapes(&vec![shape; 3]).remove(1).unwrap());
    assert!(alone.nodes == pooled.nodes && alone.leaves == pooled.leaves);
    let mut numbers: Vec<_> =
        alone.leaves.iter().flatten().filter(|&&number| number != NONE).map(|number| number & !HIDDEN).collect();
    assert!((5500..=7500).contains(&numbers.len()), "slivers are cut up, within the budget: {}", numbers.len());
    numbers.sort_unstable();
    numbers.dedup();
    assert!(numbers.into_iter().eq(0..5000));
}

#[test]
fn no_tree_is_deeper_than_a_stack() {
    let nested = (0..20_000).map(|k| [Vec3::ZERO, Vec3::splat(1e-15 * 1.3f32.powi(k % 280))]);
    assert!((10..=MAX_DEPTH as usize).contains(&tree(&Shape::Boxes(nested.collect())).levels.len()));
}

#[test]
fn a_damaged_structure_harms_no_later_walk() {
    let rng = &mut fastrand::Rng::with_seed(3);
    let (good, operands) = (structure(&soup(rng, 100), 2), [bundle(rng, 0.01), bundle(rng, 1.0)]);
    let check = || walk(&good, TraceMode::Closest, &operands[1], u64::MAX, Instructions::Avx512, &false.into());
    let before = check();
    for round in 0..300 {
        let mut quads = good[..if round % 5 == 0 { rng.usize(..good.len()) } else { good.len() }].to_vec();
        for word in quads.as_flattened_mut() {
            *word =
                *[rng.u32(..), rng.u32(..4000), 0, NONE, f32::INFINITY.to_bits()].get(rng.usize(..60)).unwrap_or(word);
        }
        // A cycle is an endless loop, which only a stop ends.
        let (stop, (ended, ending)) = (&AtomicBool::new(false), mpsc::channel::<()>());
        thread::scope(|scope| {
            scope.spawn(move || stop.store(ending.recv_timeout(Duration::from_millis(2)).is_err(), Ordering::Relaxed));
            walk(&quads, TraceMode::ALL[round % 4], &operands[round / 4 % 2], u64::MAX, SETS[round % 3], stop);
            drop(ended);
        });
        assert_eq!(check(), before);
    }
}
