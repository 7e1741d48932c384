//! The hash grid against a search of all pairs.

use fastrand::Rng;
use umbel::{algorithms::HashGrid, prelude::*};

use crate::{assert_refused, assert_same, device};

const RADIUS: f32 = 0.25;

#[test]
fn finds_each_neighbour_once() {
    let (device, mut rng) = (device(), Rng::with_seed(6));
    let mut grid = HashGrid::<f32>::new(&device, 600, RADIUS).unwrap();
    // The count and a checksum of the odd neighbours, and whether a search that stops at one met any.
    let search = kernel_fn!(|centres: &[Vec3], found: &mut [UVec3]| {
        let i = dispatch_id().x;
        found[i] = UVec3::ZERO;
        for neighbour in grid.neighbours(centres[i]) {
            if neighbour.index % 2 == 0 {
                continue;
            }
            found[i] += uint3(1u32, neighbour.index * neighbour.index, 0u32);
        }
        for _ in grid.neighbours(centres[i]) {
            found[i].z += 1;
            break;
        }
    });
    let search = device.compile(search).unwrap();

    // Multiples of 1/16 make each distance exact, and put many points on the edges of cells and of the radius.
    let mut cloud = |len: usize, steps: [i32; 3], centre: Vec3| -> Vec<Vec3> {
        (0..len).map(|_| Vec3::from(steps.map(|steps| rng.i32(-steps..=steps) as f32 / 16.0)) + centre).collect()
    };
    let far = [Vec3::splat(-65_536.0), Vec3::new(262_144.0, 0.0, 0.0), Vec3::new(0.0, 1e30, f32::MIN)];
    let scenes = [
        cloud(600, [12; 3], Vec3::ZERO),
        cloud(600, [9000, 1, 1], Vec3::ZERO),
        cloud(0, [0; 3], Vec3::ZERO),
        cloud(300, [1; 3], Vec3::splat(0.125)),
        far.iter().flat_map(|&centre| cloud(150, [8; 3], centre)).collect(),
        cloud(1, [0; 3], Vec3::ZERO),
    ];
    for points in scenes {
        grid.build(&device.buffer_from(&points).unwrap()).unwrap();
        let centres = [&points[..], &[Vec3::ZERO, Vec3::NAN, Vec3::INFINITY]].concat();
        let all_pairs = |centre: &Vec3| {
            let near = (0u32..).zip(&points).filter(|(_, point)| point.distance_squared(*centre) <= RADIUS * RADIUS);
            near.fold(UVec3::ZERO, |sum, (index, _)| (sum + index % 2 * UVec3::new(1, index * index, 0)).with_z(1))
        };
        let found = device.buffer(centres.len()).unwrap();
        search.dispatch(centres.len(), &device.buffer_from(&centres).unwrap(), &found).unwrap();
        assert_same(&found.to_vec().unwrap(), &centres.iter().map(all_pairs).collect::<Vec<_>>());
    }

    let bad = device.buffer_from(&[Vec3::ZERO, Vec3::ONE, Vec3::new(0.0, f32::NAN, 0.0), Vec3::INFINITY]).unwrap();
    assert_refused(grid.build(&bad), "point 2 is not finite");
    grid.build(&bad.slice(..2).unwrap()).unwrap();
    assert_refused(grid.build(&device.buffer(601).unwrap()), "room for 600");
    for radius in [0.0, -1.0, f32::NAN, f32::INFINITY, 1e-30] {
        assert_refused(HashGrid::<f32>::new(&device, 1, radius), "radius");
    }
}
