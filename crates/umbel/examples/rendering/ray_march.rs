//! Marches rays through a field of distances: `cargo run --release --example ray_march -- [OUT]`.
//!
//! The scene is a list of `dyn Shape`, which tracing writes out. Each ray learns only on the device what it has hit, so
//! the materials are in a registry and a tag chooses one. Normals are the field's gradient.

use umbel::prelude::*;

trait Shape {
    fn distance(&self, p: Float3) -> Float;
}

struct Floor;
struct Ball(f32);
struct Brick(Vec3);
struct Ring(f32, f32);

impl Shape for Floor {
    fn distance(&self, p: Float3) -> Float {
        p.y
    }
}

impl Shape for Ball {
    fn distance(&self, p: Float3) -> Float {
        p.length() - self.0
    }
}

impl Shape for Brick {
    fn distance(&self, p: Float3) -> Float {
        let outside = p.abs() - self.0;
        outside.max(0.0).length() + outside.max_element().min(0.0) - 0.06
    }
}

impl Shape for Ring {
    fn distance(&self, p: Float3) -> Float {
        float2(p.xz().length() - self.0, p.y).length() - self.1
    }
}

trait Material {
    /// The colour that it scatters, and the colour that it mirrors.
    fn colours(&self, p: Float3) -> (Float3, Float3);
}

struct Paint(Vec3);
struct Metal(Vec3);
struct Chequers;
struct Marble;

impl Material for Paint {
    fn colours(&self, _: Float3) -> (Float3, Float3) {
        (self.0.into(), Float3::splat(0.05))
    }
}

impl Material for Metal {
    fn colours(&self, _: Float3) -> (Float3, Float3) {
        ((self.0 * 0.08).into(), self.0.into())
    }
}

#[callable]
impl Material for Chequers {
    fn colours(&self, p: Float3) -> (Float3, Float3) {
        let is_light = p.xz().floor().element_sum().mod_gl(2.0) == 0.0;
        (Float3::splat(if is_light { 0.6 } else { 0.2 }), Float3::splat(0.08))
    }
}

#[callable]
impl Material for Marble {
    fn colours(&self, p: Float3) -> (Float3, Float3) {
        let mut q = p * 2.5;
        for octave in 1..6 {
            q += (q.yzx() * octave as f32).sin() * (0.7 / octave as f32);
        }
        let vein = (q.x + q.y).sin().abs().smoothstep(0.0, 0.6);
        (float3(0.02, 0.2, 0.15).lerp(float3(0.8, 0.85, 0.8), vein), Float3::splat(0.06))
    }
}

struct Object {
    shape: Box<dyn Shape>,
    centre: Vec3,
    turn: Quat,
    material: u32,
}

struct Scene {
    objects: Vec<Object>,
    materials: Registry<dyn Material>,
}

const HORIZON: f32 = 40.0;

#[callable]
fn sky(direction: Float3) -> Float3 {
    float3(0.75, 0.8, 0.9).lerp(float3(0.2, 0.4, 0.85), direction.y.saturate().sqrt())
}

#[callable]
impl Scene {
    /// The distance to the nearest object, and the tag of its material.
    fn nearest(&self, p: Float3) -> (Float, UInt) {
        let mut nearest = (f32::INFINITY, 0u32);
        for object in &self.objects {
            let distance = object.shape.distance(object.turn.inverse() * (p - object.centre));
            if distance < nearest.0 {
                nearest = (distance, object.material);
            }
        }
        nearest
    }

    /// How far the ray goes, and how wide a cone round it stays clear.
    fn march(&self, origin: Float3, direction: Float3) -> (Float, Float) {
        let (mut travelled, mut clear) = (0.02, 1.0);
        for _ in 0..300 {
            let distance = self.nearest(origin + direction * travelled).0;
            clear = clear.min(distance / travelled);
            travelled += distance;
            if distance < 1e-4 * travelled || travelled > HORIZON {
                break;
            }
        }
        (travelled, clear)
    }

    fn shade(&self, mut origin: Float3, mut direction: Float3) -> Float3 {
        let sun = Vec3::new(-0.6, 0.7, 0.45).normalize();
        let (mut colour, mut weight) = (Float3::ZERO, Float3::ONE);
        for _ in 0..3 {
            let travelled = self.march(origin, direction).0;
            let haze = travelled.smoothstep(6.0, HORIZON);
            colour += weight * haze * sky(direction);
            if travelled > HORIZON {
                break;
            }
            let p = origin + direction * travelled;
            let normal = gradient(|p| self.nearest(p).0, p).normalize();
            let (scattered, mirrored) = self.materials.call(self.nearest(p).1, |material| material.colours(p));
            (origin, direction) = (p + normal * 0.002, direction.reflect(normal));
            let sunlit = normal.dot(sun).saturate() * (12.0 * self.march(origin, sun).1).saturate();
            let open = (self.nearest(p + normal * 0.3).0 / 0.3).saturate();
            weight *= 1.0 - haze;
            colour += weight * scattered * (float3(1.1, 1.0, 0.85) * sunlit + sky(normal) * 0.4 * open);
            weight *= mirrored;
        }
        colour
    }
}

fn scene() -> Scene {
    let mut materials = Registry::<dyn Material>::new();
    let mut object = |shape, centre: [f32; 3], turn, material| Object {
        shape,
        centre: centre.into(),
        turn,
        material: materials.add(material),
    };
    let (red, gold, upright) = (Vec3::new(0.75, 0.1, 0.08), Vec3::new(0.95, 0.7, 0.3), Quat::IDENTITY);
    let objects = vec![
        object(Box::new(Floor) as Box<dyn Shape>, [0.0; 3], upright, Box::new(Chequers) as Box<dyn Material>),
        object(Box::new(Ball(1.0)), [0.0, 1.0, -0.8], upright, Box::new(Metal(Vec3::splat(0.85)))),
        object(Box::new(Ball(0.55)), [0.9, 0.55, 1.2], upright, Box::new(Marble)),
        object(Box::new(Brick(Vec3::splat(0.5))), [-1.9, 0.56, 0.4], Quat::from_rotation_y(0.9), Box::new(Paint(red))),
        object(Box::new(Ring(0.65, 0.2)), [2.3, 0.82, -0.3], Quat::from_rotation_x(1.25), Box::new(Metal(gold))),
    ];
    Scene { objects, materials }
}

fn main() -> umbel::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("ray_march.png".into());
    let (device, scene) = (Device::best()?, scene());
    let render = device.compile(kernel_fn!(|image: &mut Image2d<Float4>, eye: Float3, view: FloatQuat| {
        let (at, size) = (dispatch_id().xy(), dispatch_size().xy().cast::<f32>());
        let mut colour = Float3::ZERO;
        for sample in 0..4u32 {
            let point = at.cast::<f32>() + uint2(sample % 2, sample / 2).cast::<f32>() * 0.5 + 0.25;
            let across = (point - size * 0.5) / size.y;
            colour += scene.shade(eye, view * float3(across.x, -across.y, -1.35).normalize());
        }
        image.write(at, (colour / 4.0).extend(1.0));
    }))?;
    let image = device.image(Format::Rgba8Srgb, [800, 450])?;
    render.dispatch(image.size(), &image, Vec3::new(0.2, 2.0, 5.4), Quat::from_rotation_x(-0.24))?;
    image.save(&path)?;
    println!("drew {} on {}", path.display(), device.info().id);
    Ok(())
}
