//! Traces rays at balls under a trellis: `cargo run --release --example ray_queries -- [OUT]`.
//!
//! The structure knows only a square and some boxes. The kernel's own code judges each candidate: it finds the ball in a
//! box, and lets rays through the holes of the trellis.

use umbel::prelude::*;

/// The instances' ids.
const FLOOR: u32 = 0;
const TRELLIS: u32 = 1;
const BALLS: u32 = 2;
const SAMPLES: u32 = 16;

#[callable]
fn trace(scene: &Accel, balls: &[Vec4], ray: RayExpr) -> HitExpr {
    let query = scene.query(ray, 0xff);
    while query.proceed() {
        let candidate = query.candidate();
        if candidate.is_box {
            let ball = balls[candidate.primitive];
            let offset = ray.origin - ball.xyz();
            let along = offset.dot(ray.direction);
            // A miss gives NaN, which is not committed.
            query.commit_at(-along - (along * along - offset.length_squared() + ball.w * ball.w).sqrt());
        } else {
            let cell = (ray.origin + ray.direction * candidate.t).xz() * 1.5;
            if (cell - cell.round()).abs().min_element() < 0.09 {
                query.commit();
            }
        }
    }
    query.hit()
}

#[callable]
fn shade(scene: &Accel, balls: &[Vec4], ray: RayExpr, sun: Float3) -> Float3 {
    let (hit, sky) = (trace(scene, balls, ray), float3(0.35, 0.45, 0.65));
    if !hit.found {
        return sky;
    }
    let point = ray.origin + ray.direction * hit.t;
    let (mut normal, mut colour) = (float3(0.0, 1.0, 0.0), Float3::splat(0.6));
    if hit.id == BALLS {
        normal = (point - balls[hit.primitive].xyz()).normalize();
        colour = (float3(0.0, 2.1, 4.2) + hit.primitive.cast::<f32>()).cos() * 0.4 + 0.45;
    }
    let shadow = trace(scene, balls, RayExpr::new(point + normal * 1e-3, sun));
    let sunlight = if shadow.found { 0.0 } else { normal.dot(sun).max(0.0) };
    colour * (sky * (0.3 + 0.2 * normal.y) + float3(1.2, 1.1, 0.9) * sunlight)
}

#[kernel]
fn render(scene: &Accel, balls: &[Vec4], eye: Float3, view: FloatQuat, picture: &mut Image2d<Float4>) {
    let (pixel, size) = (dispatch_id().xy(), dispatch_size().xy().cast::<f32>());
    let mut colour = Float3::ZERO;
    for sample in 0..UInt::from(SAMPLES) {
        let jitter = (uint2(sample % 4, sample / 4).cast::<f32>() + 0.5) / 4.0;
        let across = (pixel.cast::<f32>() + jitter - size * 0.5) / size.y;
        let ray = RayExpr::new(eye, view * float3(across.x, -across.y, -1.4).normalize());
        colour += shade(scene, balls, ray, float3(0.5 + 0.02 * jitter.x, 0.9, 0.3 + 0.02 * jitter.y).normalize());
    }
    picture.write(pixel, (colour / SAMPLES as f32).extend(1.0));
}

fn main() -> umbel::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("ray_queries.png".into());
    let device = Device::best()?;
    // Seeds of a sunflower, each with its radius as `w`.
    let ball = |index: u32| {
        let (at, radius) =
            (Vec2::from_angle(2.4 * index as f32) * 0.36 * (index as f32).sqrt(), 0.27 - 0.0015 * index as f32);
        Vec4::new(at.x, radius, at.y, radius)
    };
    let balls: Vec<_> = (0..120).map(ball).collect();
    let bounds = |ball: &Vec4| Aabb { min: ball.truncate() - ball.w, max: ball.truncate() + ball.w };

    let scene = device.acceleration_structure();
    let corners = device.buffer_from(&[Vec3::X, Vec3::NEG_Z, Vec3::NEG_X, Vec3::Z])?;
    let square = scene.add_mesh(&corners, &device.buffer_from(&[UVec3::new(0, 1, 2), UVec3::new(0, 2, 3)])?)?;
    let boxes = scene.add_boxes(&device.buffer_from(&balls.iter().map(bounds).collect::<Vec<_>>())?)?;
    let level = |height: f32, side: f32| Mat4::from_translation(Vec3::Y * height) * Mat4::from_scale(Vec3::splat(side));
    scene.build(&device.buffer_from(&[
        Instance { id: FLOOR, transform: level(0.0, 100.0), opaque: true, ..Instance::new(square) },
        Instance { id: TRELLIS, transform: level(4.0, 6.0), opaque: false, ..Instance::new(square) },
        Instance { id: BALLS, ..Instance::new(boxes) },
    ])?)?;

    let (picture, balls) = (device.image(Format::Rgba8Srgb, [720, 450])?, device.buffer_from(&balls)?);
    let (eye, view) = (Vec3::new(0.0, 3.6, 6.4), Quat::from_rotation_x(-0.58));
    device.compile(render)?.dispatch(picture.size(), &scene, &balls, eye, view, &picture)?;
    picture.save(&path)?;
    println!("drew {} on {}", path.display(), device.info().id);
    Ok(())
}
