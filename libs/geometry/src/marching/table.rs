//! The triangles for each of the 256 ways in which a cube's corners can be inside.
//!
//! Bit `a` of a corner is its coordinate on axis `a`. An edge is 4 times its lower corner, plus its axis. On each face
//! the surface cuts off each run of inside corners. That depends on the face alone, so neighbouring cubes agree, and
//! the cuts join into loops. A loop is filled with the shortest diagonals that lie in no face, where the neighbour's
//! could lie too.

use umbel_lang::prelude::*;

/// The most triangles in a cube.
pub const MOST: usize = 5;

fn edge(from: u32, to: u32) -> u32 {
    4 * from.min(to) + (from ^ to).trailing_zeros()
}

/// Twice the middle of an edge.
fn middle(edge: u32) -> IVec3 {
    IVec3::from([0, 1, 2].map(|axis| (edge >> (2 + axis) & 1) as i32 * 2 + i32::from(edge & 3 == axis)))
}

/// For each edge that the surface crosses, the next one anticlockwise as seen from outside the surface.
fn cuts(case: u32) -> [Option<u32>; 32] {
    let (mut next, is_inside) = ([None; 32], |corner: u32| case >> corner & 1 == 1);
    for (axis, side) in (0..3).flat_map(|axis| [(axis, 0), (axis, 1)]) {
        let (u, v) = (1 << ((axis + 1) % 3), 1 << ((axis + 2) % 3));
        // Anticlockwise as seen from outside the cube.
        let ring = if side == 1 { [0, u, u | v, v] } else { [0, v, u | v, u] };
        let at = |place: usize| ring[place % 4] | side << axis;
        for start in (0..4).filter(|&place| !is_inside(at(place)) && is_inside(at(place + 1))) {
            let end = (start + 1..).find(|&place| !is_inside(at(place + 1))).expect("the start is outside");
            next[edge(at(start), at(start + 1)) as usize] = Some(edge(at(end), at(end + 1)));
        }
    }
    next
}

/// The cheapest triangles that fill a loop, with the cost of their diagonals.
fn fill(ring: &[u32]) -> (f32, Vec<[u32; 3]>) {
    let last = ring.len() - 1;
    let side = |part: &[u32]| {
        let (from, to) = (middle(part[0]), middle(part[part.len() - 1]));
        let is_in_face = (from.cmpeq(to) & from.cmpne(IVec3::ONE)).any();
        let (cost, triangles) = fill(part);
        let own = if is_in_face { f32::INFINITY } else { (to - from).as_vec3().length() };
        (if part.len() > 2 { cost + own } else { 0.0 }, triangles)
    };
    let with_tip = |tip: usize| {
        let (before, after) = (side(&ring[..=tip]), side(&ring[tip..]));
        (before.0 + after.0, [before.1, after.1, vec![[ring[0], ring[tip], ring[last]]]].concat())
    };
    (1..last).map(with_tip).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
}

fn triangles(case: u32) -> Vec<[u32; 3]> {
    let (mut next, mut all) = (cuts(case), Vec::new());
    for start in 0..32 {
        let ring: Vec<_> = std::iter::successors(next[start].take(), |&edge| next[edge as usize].take()).collect();
        if !ring.is_empty() {
            let (cost, triangles) = fill(&ring);
            assert!(cost.is_finite(), "every loop can be filled with no diagonal in a face");
            all.extend(triangles);
        }
    }
    all
}

/// For each case the number of its triangles, and then each as three edges of five bits.
pub fn rows() -> Vec<[u32; MOST + 1]> {
    let row = |case| {
        let mut row = [0; MOST + 1];
        for [a, b, c] in triangles(case) {
            row[0] += 1;
            row[row[0] as usize] = a | b << 5 | c << 10;
        }
        row
    };
    (0..256).map(row).collect()
}
