//! Conway's game of life on a torus: `cargo run --release --example life -- [OUT]`.
//!
//! A gun fires gliders at a patch of random cells. Cells that have died fade, so what moves leaves a trail.

use umbel::prelude::*;

const SIZE: [usize; 2] = [120, 200];
const GENERATIONS: usize = 300;
const ZOOM: u32 = 4;

#[derive(Clone, Copy, Value)]
#[repr(u8)]
enum Cell {
    Empty,
    Alive,
    Dead { since: u8 },
}

#[kernel]
fn step(now: &Array2<Cell>, next: &mut Array2<Cell>) {
    let (at, size) = (dispatch_id().xy(), dispatch_size().xy());
    let mut neighbours = 0u32;
    for k in unroll(0..9u32).filter(|&k| k != 4) {
        neighbours += matches!(now[(at + size + UVec2::new(k / 3, k % 3) - 1) % size], Cell::Alive) as u32;
    }
    next[at] = match (now[at], neighbours) {
        (Cell::Alive, 2) | (_, 3) => CellExpr::Alive,
        (Cell::Alive, _) => CellExpr::Dead { since: 0 },
        (CellExpr::Dead { since: since @ ..60 }, _) => CellExpr::Dead { since: since + 1 },
        _ => CellExpr::Empty,
    };
}

#[kernel]
fn draw(cells: &Array2<Cell>, image: &mut Image2d<Float4>) {
    let at = dispatch_id().xy();
    let ground = float3(0.05, 0.06, 0.1);
    let colour = match cells[at.yx() / ZOOM] {
        CellExpr::Empty => ground,
        CellExpr::Alive => float3(1.0, 0.95, 0.7),
        CellExpr::Dead { since } => ground.lerp(float3(0.1, 0.45, 0.7), (since as f32 * -0.06).exp()),
    };
    image.write(at, colour.extend(1.0));
}

/// Gosper's glider gun: the columns of each row.
const GUN: [&[usize]; 9] = [
    &[24],
    &[22, 24],
    &[12, 13, 20, 21, 34, 35],
    &[11, 15, 20, 21, 34, 35],
    &[0, 1, 10, 16, 20, 21],
    &[0, 1, 10, 14, 16, 17, 22, 24],
    &[10, 16, 24],
    &[11, 15],
    &[12, 13],
];

fn main() -> umbel::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("life.png".into());
    let (device, [rows, columns], mut rng) = (Device::best()?, SIZE, fastrand::Rng::with_seed(1));
    let mut cell = |row: usize, column: usize| {
        let in_gun = GUN.get(row.wrapping_sub(6)).is_some_and(|cells| cells.contains(&column.wrapping_sub(20)));
        let in_patch = (45..100).contains(&row) && (110..165).contains(&column) && rng.bool();
        if in_gun || in_patch { Cell::Alive } else { Cell::Empty }
    };
    let start: Vec<_> = (0..rows * columns).map(|at| cell(at / columns, at % columns)).collect();
    let (grids, step) = ([device.array_from(SIZE, &start)?, device.array(SIZE)?], device.compile(step)?);
    for generation in 0..GENERATIONS {
        step.dispatch(SIZE, &grids[generation % 2], &grids[1 - generation % 2])?;
    }
    let last = &grids[GENERATIONS % 2];
    let image = device.image(Format::Rgba8Unorm, [columns as u32 * ZOOM, rows as u32 * ZOOM])?;
    device.compile(draw)?.dispatch(image.size(), last, &image)?;
    image.save(&path)?;
    let alive = last.to_vec()?.iter().filter(|cell| matches!(cell, Cell::Alive)).count();
    println!("{alive} cells live after {GENERATIONS} generations; drew {} on {}", path.display(), device.info().id);
    Ok(())
}
