//! The white furnace, and chi-square tests of sampling, for every lobe alone and for mixtures.

use std::f64::consts::{PI, TAU};

use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Device, Shader};

use super::{Coefficients, CoefficientsExpr, Shading, Sight};
use crate::Material;

fn materials(colour: Vec3, roughness: f32) -> Vec<(&'static str, Material)> {
    let (plastic, glass) = (Material::plastic(colour, roughness), Material::glass(1.5, roughness));
    let thin = Material { transmission: 1.0, ..plastic.clone() };
    let coated = |under: &Material| Material { clearcoat: 1.0, clearcoat_roughness: roughness, ..under.clone() };
    let cloth = |under: &Material| Material { sheen: colour, sheen_roughness: roughness, ..under.clone() };
    let mixed = Material { metallic: 0.3, transmission: 0.6, specular: 0.7, ior: 1.8, ..plastic.clone() };
    vec![
        ("matte", Material::matte(colour)),
        ("metal", Material::metal(colour, roughness)),
        ("dense plastic", Material { ior: 2.5, specular: 0.6, ..plastic.clone() }),
        ("wall of air", Material { ior: 1.1, ..thin.clone() }),
        ("thin glass", thin),
        ("water", Material { ior: 1.33, specular: 0.4, ..glass.clone() }),
        ("diamond", Material { ior: 2.42, base_colour: colour.extend(1.0), ..glass.clone() }),
        ("glass", glass),
        ("cloth", cloth(&Material::matte(colour))),
        ("coated metal", coated(&Material::metal(colour, 0.5))),
        ("every thin layer", coated(&cloth(&mixed))),
        ("every solid layer", coated(&cloth(&Material { solid: true, ..mixed }))),
        ("plastic", plastic),
    ]
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Case {
    material: Coefficients,
    out: Vec3,
    coat_normal: Vec3,
    is_front: bool,
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Outcome {
    direction: Vec3,
    /// 0 for a sample that is lost.
    density: f32,
    /// Of energy, which refraction does not scale.
    weight: Vec3,
}

type Probe = (Uniform<Case>, Uniform<bool>, Read<Slice<Vec3>>, Write<Slice<Outcome>>);

struct Bench {
    device: Device,
    probe: Shader<Probe>,
}

impl Bench {
    fn new() -> Self {
        let (device, all) = (crate::tests::device(), materials(Vec3::ONE, 0.5));
        let shading = Shading::new(&device, &all.iter().map(|(_, material)| material).collect::<Vec<_>>()).unwrap();
        let probe = kernel_fn!(fast_math, |case: Case, samples: Bool, inputs: &[Vec3], outcomes: &mut [Outcome]| {
            let (input, up) = (inputs[dispatch_id().x], Vec3::Z.lift());
            let sight =
                Sight { out: case.out, flat: up, normal: up, coat_normal: case.coat_normal, is_front: case.is_front };
            let material: CoefficientsExpr = case.material;
            let bsdf = shading.bsdf(material, sight);
            let bounce = shading.sample(bsdf, input.xy(), input.z);
            let direction = select(samples, bounce.direction, input);
            let (value, density) = shading.evaluate(bsdf, direction);
            let density = select(samples && !bounce.is_valid, Float::ZERO, density);
            let weight = select(density > 0.0, value * bounce.unsqueeze / density, Float3::ZERO);
            outcomes[dispatch_id().x] = OutcomeExpr { direction, density, weight };
        });
        Self { probe: device.compile(probe).unwrap(), device }
    }

    /// Samples with these random numbers, or else evaluates these directions.
    fn run(&self, case: Case, samples: bool, inputs: &[Vec3]) -> Vec<Outcome> {
        let outcomes = self.device.buffer(inputs.len()).unwrap();
        self.probe.dispatch(inputs.len(), case, samples, &self.device.buffer_from(inputs).unwrap(), &outcomes).unwrap();
        outcomes.to_vec().unwrap()
    }
}

/// Views of a material from the front, and for a solid from inside.
fn cases(material: &Material, cosines: &[f32]) -> Vec<Case> {
    let sides = if material.is_solid_glass() { &[true, false][..] } else { &[true] };
    let case = |cosine: f32, is_front| {
        let out = (Vec2::from_angle(0.4) * (1.0 - cosine * cosine).sqrt()).extend(cosine);
        Case { material: material.into(), out, coat_normal: Vec3::Z, is_front }
    };
    cosines.iter().flat_map(|&cosine| sides.iter().map(move |&is_front| case(cosine, is_front))).collect()
}

#[test]
fn white_materials_vanish_in_a_furnace() {
    const COUNT: u32 = 1 << 14;
    let bench = Bench::new();
    let spread = |k: u32| (DVec3::new(0.819_172_513_4, 0.671_043_606_7, 0.549_700_477_9) * f64::from(k) + 0.5).fract();
    let points: Vec<_> = (0..COUNT).map(|k| spread(k).as_vec3()).collect();
    let mut worst = 0.0f32;
    for roughness in [0.0, 0.12, 0.3, 0.62, 1.0] {
        for (name, material) in materials(Vec3::ONE, roughness) {
            for case in cases(&material, &[1.0, 0.7, 0.35, 0.08]) {
                let albedo = bench.run(case, true, &points).iter().map(|sample| sample.weight.y).sum::<f32>();
                let (albedo, Case { out, is_front, .. }) = (albedo / COUNT as f32, case);
                worst = worst.max((albedo - 1.0).abs());
                assert!((albedo - 1.0).abs() < 0.015, "{name}, {roughness}, {out}, front {is_front}: {albedo}");
            }
        }
    }
    println!("the worst albedo is {worst} from 1");
}

/// Cells of longitude and latitude. The horizon is a boundary.
const CELLS: [usize; 2] = [16, 16];
/// Points on each side of a cell that its density is integrated with.
const STEPS: usize = 16;
const SAMPLES: usize = 1 << 15;

struct ChiSquare {
    randoms: Vec<Vec3>,
    directions: Vec<Vec3>,
    solid_angles: Vec<f64>,
}

impl ChiSquare {
    fn new() -> Self {
        let mut rng = fastrand::Rng::with_seed(9);
        let randoms = (0..SAMPLES).map(|_| Vec3::new(rng.f32(), rng.f32(), rng.f32())).collect();
        let [across, down] = CELLS.map(|cells| (cells * STEPS) as f64);
        let node = |index: usize| {
            let (cell, step) = (index / (STEPS * STEPS), index % (STEPS * STEPS));
            let (x, y) = (cell % CELLS[0] * STEPS + step % STEPS, cell / CELLS[0] * STEPS + step / STEPS);
            // A refraction ends at a line of latitude, so the columns are staggered.
            let (sine, cosine) = ((y as f64 + (x as f64 * 0.618_034 + 0.5).fract()) / down * PI).sin_cos();
            let direction = (DVec2::from_angle((x as f64 + 0.5) / across * TAU) * sine).extend(cosine);
            (direction.as_vec3(), sine * PI / down * TAU / across)
        };
        let (directions, solid_angles) = (0..(across * down) as usize).map(node).unzip();
        Self { randoms, directions, solid_angles }
    }

    /// By how many standard deviations the samples of one case stray from the density of another.
    fn deviation(&self, bench: &Bench, sampled: Case, claimed: Case) -> f64 {
        // The last cell has the samples that are lost.
        let mut seen = vec![0.0; CELLS[0] * CELLS[1] + 1];
        for Outcome { direction, density, .. } in bench.run(sampled, true, &self.randoms) {
            let x = f64::from(direction.y.atan2(direction.x)).rem_euclid(TAU) / TAU * CELLS[0] as f64;
            let y = f64::from(direction.z.clamp(-1.0, 1.0).acos()) / PI * CELLS[1] as f64;
            let cell = (y as usize).min(CELLS[1] - 1) * CELLS[0] + (x as usize).min(CELLS[0] - 1);
            seen[if density > 0.0 { cell } else { CELLS[0] * CELLS[1] }] += 1.0;
        }
        let mut wanted = vec![0.0; seen.len() - 1];
        for (index, outcome) in bench.run(claimed, false, &self.directions).iter().enumerate() {
            wanted[index / (STEPS * STEPS)] += f64::from(outcome.density) * self.solid_angles[index] * SAMPLES as f64;
        }
        let total: f64 = wanted.iter().sum();
        assert!(total < 1.005 * SAMPLES as f64, "the density sums to {}", total / SAMPLES as f64);
        wanted.push((SAMPLES as f64 - total).max(0.0));

        let (mut cells, rare): (Vec<_>, Vec<_>) = seen.into_iter().zip(wanted).partition(|&(_, wanted)| wanted >= 10.0);
        cells.push(rare.iter().fold((10.0, 10.0), |sum, cell| (sum.0 + cell.0, sum.1 + cell.1)));
        let statistic: f64 = cells.iter().map(|(seen, wanted)| (seen - wanted).powi(2) / wanted).sum();
        // Wilson and Hilferty: its cube root is nearly normal.
        let freedom = (cells.len() - 1) as f64;
        ((statistic / freedom).cbrt() - 1.0 + 2.0 / (9.0 * freedom)) / (2.0 / (9.0 * freedom)).sqrt()
    }
}

#[test]
fn samples_follow_their_density() {
    let (bench, test, colour) = (Bench::new(), ChiSquare::new(), Vec3::new(0.8, 0.5, 0.2));
    let mut worst = 0.0f64;
    for roughness in [0.55, 0.9] {
        for (name, material) in materials(colour, roughness) {
            for case in cases(&material, &[0.9, 0.3]) {
                let case = Case { coat_normal: Vec3::new(0.2, -0.1, 1.0).normalize(), ..case };
                let deviation = test.deviation(&bench, case, case);
                worst = worst.max(deviation);
                assert!(deviation < 4.0, "{name}, {roughness}, {}, front {}: {deviation}", case.out, case.is_front);
            }
        }
    }
    println!("the worst case strays by {worst} standard deviations");

    let metal = |roughness| cases(&Material::metal(colour, roughness), &[0.9])[0];
    assert!(test.deviation(&bench, metal(0.55), metal(0.57)) > 4.0, "the test cannot tell lobes apart");
}
