//! One step of a periodic D3Q19 lattice-Boltzmann fluid: each cell is a struct, and reads a field of each neighbour.

use std::array;

use umbel::prelude::*;

use super::{Case, Launch, addresses, check_sample, random};

const Q: usize = 19;
const RELAXATION: f32 = 1.2;

#[rustfmt::skip]
const DIRECTIONS: [[i32; 3]; Q] = [
    [0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1],
    [1, 1, 0], [-1, -1, 0], [1, -1, 0], [-1, 1, 0], [1, 0, 1], [-1, 0, -1],
    [1, 0, -1], [-1, 0, 1], [0, 1, 1], [0, -1, -1], [0, 1, -1], [0, -1, 1],
];

fn direction(q: usize) -> IVec3 {
    DIRECTIONS[q].into()
}

fn weight(q: usize) -> f32 {
    [1.0 / 3.0, 1.0 / 18.0, 1.0 / 36.0][direction(q).length_squared() as usize]
}

#[derive(Clone, Copy, Debug, Default, Value)]
#[repr(C)]
struct Cell {
    populations: [f32; Q],
}

#[kernel(fast_math)]
fn stream_and_collide(from: &Array3<Cell>, to: &mut Array3<Cell>) {
    let (at, size) = (dispatch_id().cast::<i32>(), dispatch_size().cast::<i32>());
    let mut f = [0.0; Q];
    let mut density = 0.0;
    let mut momentum = float3(0.0, 0.0, 0.0);
    for q in 0..Q {
        let source = (at + size - direction(q)) % size;
        f[q] = from[source.cast::<u32>()].populations[q];
        density += f[q];
        momentum += f[q] * direction(q).as_vec3();
    }
    let u = momentum / density;
    for q in 0..Q {
        let along = u.dot(direction(q).as_vec3());
        let equilibrium = weight(q) * density * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * u.dot(u));
        f[q] += RELAXATION * (equilibrium - f[q]);
    }
    to[dispatch_id()] = CellExpr { populations: f };
}

fn plain(cells: &[Cell], n: i32, index: i32) -> Cell {
    let at = IVec3::new(index / (n * n), index / n % n, index % n);
    let f: [f32; Q] = array::from_fn(|q| {
        let source = (at + n - direction(q)) % n;
        cells[((source.x * n + source.y) * n + source.z) as usize].populations[q]
    });
    let density: f32 = f.iter().sum();
    let u = (0..Q).map(|q| f[q] * direction(q).as_vec3()).sum::<Vec3>() / density;
    let relax = |q| {
        let along = u.dot(direction(q).as_vec3());
        let equilibrium = weight(q) * density * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * u.dot(u));
        f[q] + RELAXATION * (equilibrium - f[q])
    };
    Cell { populations: array::from_fn(relax) }
}

pub fn prepare(device: &Device, n: usize) -> anyhow::Result<Case> {
    let cells = random(n * n * n, |rng| Cell { populations: array::from_fn(|q| weight(q) * (0.9 + 0.2 * rng.f32())) });
    let (from, to) = (device.array_from([n; 3], &cells)?, device.array([n; 3])?);
    let (shader, out) = (device.compile(stream_and_collide)?, to.clone());
    let buffers = addresses([from.native_handle(), to.native_handle()])?;
    Ok(Case {
        umbel: Box::new(move || shader.dispatch([n; 3], &from, &to)),
        ispc: vec![Launch { function: "stream_and_collide", items: n * n, extent: n, buffers }],
        check: Box::new(move || {
            let near = |a: &Cell, b: &Cell| a.populations.iter().zip(b.populations).all(|(a, b)| (a - b).abs() < 1e-6);
            check_sample(&out.to_vec()?, |index| plain(&cells, n as i32, index as i32), near)?;
            Ok(out.fill(Cell::default())?)
        }),
    })
}
