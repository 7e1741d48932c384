//! Density against a sum over all pairs, and the fluid against known physics.

use std::f64::consts::PI;

use fastrand::Rng;
use umbel::{
    algorithms::Precision,
    physics::{Density, Fluid, FluidSettings},
    prelude::*,
};

use crate::{assert_refused, device, has_f64, is_too_slow};

fn upload<T: Precision>(device: &Device, vectors: &[DVec3]) -> Buffer<T::Vec3> {
    device.buffer_from(&vectors.iter().copied().map(T::from_dvec3).collect::<Vec<_>>()).unwrap()
}

fn download<T: Precision>(vectors: &Buffer<T::Vec3>) -> Vec<DVec3> {
    vectors.to_vec().unwrap().into_iter().map(T::to_dvec3).collect()
}

fn spline(distance: f64, h: f64) -> f64 {
    let shape = match distance / h {
        q if q < 1.0 => 1.0 - 1.5 * q * q + 0.75 * q * q * q,
        q if q < 2.0 => 0.25 * (2.0 - q).powi(3),
        _ => 0.0,
    };
    shape / (PI * h * h * h)
}

fn density_matches_all_pairs<T: Precision>(tolerance: f64) {
    const H: f64 = 0.07;
    let (device, mut rng) = (device(), Rng::with_seed(8));
    let mut density = Density::<T>::new(&device, 700, H).unwrap();
    let mut cloud = |len: usize, side: f64, corner: f64| -> Vec<DVec3> {
        (0..len).map(|_| DVec3::new(rng.f64(), rng.f64(), rng.f64()) * side + corner).collect()
    };
    let with_strays = [cloud(600, 0.8, -0.4), cloud(50, 0.3, 5000.0), cloud(3, 1.0, -1e30)].concat();
    for scene in [with_strays, cloud(300, 0.01, 0.02), Vec::new()] {
        let masses: Vec<T> = scene.iter().map(|_| T::from_f64(0.5 + rng.f64())).collect();
        let (positions, found) = (upload::<T>(&device, &scene), device.buffer(scene.len()).unwrap());
        density.run(&positions, &device.buffer_from(&masses).unwrap(), &found).unwrap();
        let scene = download::<T>(&positions);
        for (index, (centre, found)) in scene.iter().zip(found.to_vec().unwrap()).enumerate() {
            let terms =
                scene.iter().zip(&masses).map(|(other, mass)| mass.to_f64() * spline(centre.distance(*other), H));
            let wanted: f64 = terms.sum();
            assert!((found.to_f64() / wanted - 1.0).abs() < tolerance, "particle {index}: {found:?}, not {wanted}");
        }
    }
}

#[test]
fn density() {
    density_matches_all_pairs::<f32>(3e-6);
    if has_f64(&device()) {
        density_matches_all_pairs::<f64>(1e-13);
    }
}

const SPACING: f64 = 0.02;

/// A block of water on a lattice.
struct Water<T: Precision> {
    fluid: Fluid<T>,
    positions: Buffer<T::Vec3>,
    velocities: Buffer<T::Vec3>,
    masses: Buffer<T>,
}

impl<T: Precision> Water<T> {
    fn new(
        device: &Device,
        settings: &FluidSettings,
        [x, y, z]: [u32; 3],
        velocity: impl FnMut(&DVec3) -> DVec3,
    ) -> Self {
        let cell = |index: u32| UVec3::new(index % x, index / x / z, index / x % z).as_dvec3();
        let positions: Vec<_> = (0..x * y * z).map(|index| (cell(index) + 0.5) * SPACING).collect();
        Self {
            fluid: Fluid::new(device, positions.len(), settings).unwrap(),
            velocities: upload::<T>(device, &positions.iter().map(velocity).collect::<Vec<_>>()),
            masses: device.buffer_from(&vec![T::from_f64(1000.0 * SPACING.powi(3)); positions.len()]).unwrap(),
            positions: upload::<T>(device, &positions),
        }
    }

    fn advance(&mut self, duration: f64) -> umbel::Result<()> {
        self.fluid.advance(&self.positions, &self.velocities, &self.masses, duration)
    }
}

const LAYERS: u32 = 20;

/// Lets a column settle. It gives each layer's pressures from the top down, in weights of one layer.
fn settled_column<T: Precision>(device: &Device, mut settings: FluidSettings, seconds: f64) -> Vec<Vec<f64>> {
    settings.walls = [DVec3::ZERO, DVec3::new(5.0, f64::INFINITY, 5.0) * SPACING];
    let mut water = Water::<T>::new(device, &settings, [5, LAYERS, 5], |_| DVec3::ZERO);
    water.advance(seconds).unwrap();
    let pressures = water.fluid.pressures().to_vec().unwrap().into_iter();
    let pressures = pressures.map(|pressure| pressure.to_f64() / (1000.0 * 9.81 * SPACING));
    let mut particles: Vec<_> = download::<T>(&water.positions).into_iter().zip(pressures).collect();
    particles.sort_by(|a, b| b.0.y.total_cmp(&a.0.y));
    let height = particles[0].0.y / SPACING + 0.5;
    assert!((height / f64::from(LAYERS) - 1.0).abs() < 0.025, "it is {height} layers high");
    particles.chunks(25).map(|layer| layer.iter().map(|particle| particle.1).collect()).collect()
}

/// The pressure at a layer bears those above, and half of its own. Near the surface it is too small to be the measure of
/// an error, as the sums lack neighbours there. So the measure for those layers, and for single particles, is the floor's.
#[test]
fn a_resting_column_has_hydrostatic_pressure() {
    let (device, water, floor) = (device(), FluidSettings::water(SPACING, 2.0), f64::from(LAYERS));
    if is_too_slow(&device) {
        return;
    }
    let mut worst = [0.0f64; 3];
    for (above, layer) in settled_column::<f32>(&device, water, 2.0).into_iter().enumerate() {
        let wanted = above as f64 + 0.5;
        let error = (layer.iter().sum::<f64>() / 25.0 - wanted).abs();
        worst[0] = worst[0].max(error / if above < 4 { floor } else { wanted });
        worst[1] = layer.iter().fold(worst[1], |worst, pressure| worst.max((pressure - wanted).abs() / floor));
    }
    // Water's particles leave their lattice, which scatters their pressures. Those of a thick fluid stay in it.
    let mut thick = water;
    thick.artificial_viscosity = 2.0;
    let column = if has_f64(&device) { settled_column::<f64> } else { settled_column::<f32> };
    for (above, layer) in column(&device, thick, 0.8).into_iter().enumerate() {
        let wanted = above as f64 + 0.5;
        worst[2] = layer.iter().fold(worst[2], |worst, pressure| worst.max((pressure - wanted).abs() / floor));
    }
    let [layers, particles, thick] = worst.map(|error| 100.0 * error);
    println!("worst errors: water's layers {layers:.1}%, its particles {particles:.1}%, a thick fluid's {thick:.1}%");
    assert!(layers < 5.0 && particles < 25.0 && thick < 5.0);
}

/// One step from rest, against a sum over all pairs.
#[test]
fn a_crowded_cell_and_strays_move_as_they_should() {
    let (device, settings, mut rng) = (device(), FluidSettings::water(SPACING, 2.0), Rng::with_seed(13));
    let (h, dt, mass) = (settings.smoothing_length, settings.time_step(), 8e-4);
    let mut water = Water::<f32>::new(&device, &settings, [4, 5, 10], |_| DVec3::ZERO);
    let mut start: Vec<_> = (0..200).map(|_| DVec3::new(rng.f64(), rng.f64(), rng.f64()) * 1.9 * h).collect();
    start[..4].copy_from_slice(&[DVec3::splat(h), DVec3::splat(h), DVec3::splat(-3e38), DVec3::X * 1e9]);
    water.positions = upload::<f32>(&device, &start);
    water.masses.fill(mass as f32).unwrap();
    let start = download::<f32>(&water.positions);
    water.advance(dt).unwrap();

    let push = |centre: &DVec3| {
        let density: f64 = start.iter().map(|other| mass * spline(centre.distance(*other), h)).sum();
        (1000.0 * settings.sound_speed.powi(2) / 7.0 * ((density / 1000.0).powi(7) - 1.0)).max(0.0) / density.powi(2)
    };
    let pushes: Vec<_> = start.iter().map(push).collect();
    assert!(pushes.iter().filter(|&&push| push > 0.0).count() > 20);
    for (index, found) in download::<f32>(&water.velocities).into_iter().enumerate() {
        let pair = |(other, push): (&DVec3, &f64)| {
            let (direction, distance) = (*other - start[index]).normalize_and_length();
            let slope = (spline(distance + 1e-8, h) - spline((distance - 1e-8).abs(), h)) / 2e-8;
            direction * slope * mass * (push + pushes[index])
        };
        let wanted = (settings.gravity + start.iter().zip(&pushes).map(pair).sum::<DVec3>()) * dt;
        assert!(found.distance(wanted) < 1e-4 * wanted.length() + 1e-5, "particle {index}: {found}, not {wanted}");
    }
}

fn conserves_momentum_and_diffuses_shear<T: Precision>() {
    let (device, mut rng) = (device(), Rng::with_seed(9));
    let mut settings = FluidSettings::water(SPACING, 2.0);
    (settings.viscosity, settings.artificial_viscosity, settings.gravity) = (0.01, 0.0, DVec3::ZERO);
    let dt = settings.time_step();

    // With the velocity y², the acceleration is twice the viscosity.
    let mut water = Water::<T>::new(&device, &settings, [7; 3], |position| DVec3::X * position.y * position.y);
    let (middle, before) = (7 * 7 * 7 / 2, download::<T>(&water.velocities));
    water.advance(dt).unwrap();
    let acceleration = (download::<T>(&water.velocities)[middle] - before[middle]) / dt;
    // The fluid is so stiff that the last bit of an `f32` density is a pressure, in any direction.
    let rounding = if size_of::<T>() == 4 { 0.003 } else { 1e-6 };
    let (along, across) = ((acceleration.x - 0.02).abs(), acceleration.with_x(0.0).length());
    assert!(along < 0.0004 + rounding && across < rounding, "{acceleration}");

    // Two halves collide.
    let mut rush = |position: &DVec3| DVec3::new((0.07 - position.x).signum() + 0.25, rng.f64(), rng.f64());
    let velocities: Vec<_> = download::<T>(&water.positions).iter().map(&mut rush).collect();
    water.velocities = upload::<T>(&device, &velocities);
    water.advance(5.0 * dt).unwrap();
    let after = download::<T>(&water.velocities);
    let energy = |velocities: &[DVec3]| velocities.iter().map(|velocity| velocity.length_squared()).sum::<f64>();
    assert!(after.iter().sum::<DVec3>().distance(velocities.iter().sum()) < 1e-3);
    assert!(energy(&after) < 0.9 * energy(&velocities));
    assert!(water.fluid.pressures().to_vec().unwrap()[middle].to_f64() > 5000.0);
}

#[test]
fn pressure_and_viscosity() {
    conserves_momentum_and_diffuses_shear::<f32>();
    if has_f64(&device()) {
        conserves_momentum_and_diffuses_shear::<f64>();
    }
}

#[test]
fn walls_are_mirrors_and_hold_every_particle() {
    let (device, mut settings) = (device(), FluidSettings::water(SPACING, 2.0));
    settings.walls = [DVec3::ZERO, DVec3::splat(5.0 * SPACING)];
    let mut water = Water::<f32>::new(&device, &settings, [5; 3], |_| DVec3::ZERO);
    water.advance(settings.time_step()).unwrap();
    // A full box is an endless lattice, in its corners too.
    let lattice = (0..343).map(|index| (IVec3::new(index % 7, index / 7 % 7, index / 49) - 3).as_dvec3().length());
    let wanted: f64 = lattice.map(|steps| 1000.0 * spline(steps, settings.smoothing_length / SPACING)).sum();
    assert!(
        water.fluid.densities().to_vec().unwrap().iter().all(|&density| (f64::from(density) - wanted).abs() < 0.01)
    );

    water.positions.slice(..2).unwrap().write(&[Vec3::new(1e20, 0.05, -3.0), Vec3::splat(-1e9)]).unwrap();
    water.velocities.fill(Vec3::new(30.0, -30.0, 0.0)).unwrap();
    water.advance(3.0 * settings.time_step()).unwrap();
    let [low, high] = settings.walls;
    assert!(
        download::<f32>(&water.positions)
            .iter()
            .all(|position| position.cmpgt(low).all() && position.cmplt(high).all())
    );
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let (device, settings) = (device(), FluidSettings::water(SPACING, 2.0));
    let mut water = Water::<f32>::new(&device, &settings, [3; 3], |_| DVec3::X);
    let mut density = Density::<f32>::new(&device, 27, SPACING).unwrap();
    let (densities, start) = (device.buffer(27).unwrap(), water.positions.to_vec().unwrap());
    for mass in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        water.masses.slice(20..22).unwrap().fill(mass).unwrap();
        assert_refused(water.advance(0.01), "mass of particle 20 ");
        assert_refused(density.run(&water.positions, &water.masses, &densities), "mass of particle 20 ");
    }
    water.velocities.slice(4..5).unwrap().fill(Vec3::NAN).unwrap();
    assert_refused(water.advance(0.01), "velocity of particle 4 ");
    assert_eq!((water.positions.to_vec().unwrap(), densities.to_vec().unwrap()), (start.clone(), vec![0.0; 27]));
    water.positions.slice(9..10).unwrap().fill(Vec3::new(0.0, 0.0, f32::INFINITY)).unwrap();
    assert_refused(water.advance(0.01), "position of particle 9 ");
    assert_refused(density.run(&water.positions, &water.masses, &densities), "position of particle 9 ");
    assert_refused(density.run(&water.positions, &water.masses, &densities.slice(1..).unwrap()), "26 densities");
    [-1.0, f64::NAN, 1e9].into_iter().for_each(|duration| assert_refused(water.advance(duration), "duration"));

    water.positions.write(&start).unwrap();
    water.velocities.fill(Vec3::ZERO).unwrap();
    water.masses.fill(1e20).unwrap();
    assert_refused(water.advance(settings.time_step()), "became unstable");

    for length in [0.0, -0.1, f64::NAN, f64::INFINITY, 1e-20] {
        assert_refused(Density::<f32>::new(&device, 1, length), "smoothing length");
    }
    let changes: [(fn(&mut FluidSettings), _); 5] = [
        (|settings| settings.sound_damping = f64::NAN, "damping"),
        (|settings| settings.rest_density = 0.0, "rest density"),
        (|settings| settings.viscosity = -1.0, "viscosity"),
        (|settings| settings.gravity.x = f64::NAN, "gravity"),
        (|settings| settings.walls = [DVec3::ZERO, DVec3::new(1.0, 0.05, 1.0)], "walls"),
    ];
    for (change, words) in changes {
        let mut settings = settings;
        change(&mut settings);
        assert_refused(Fluid::<f32>::new(&device, 1, &settings), words);
    }
}
