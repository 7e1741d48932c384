//! Marches rays through a distance field and shades the hits: long loops that diverge.

use umbel::prelude::*;

use crate::job::Job;

const LIGHT: Vec3 = Vec3::new(0.48, 0.64, -0.6);
const FAR: f32 = 30.0;

/// The distance to the floor, a ball that melts into a ring, and a field of rounded boxes.
#[callable]
fn scene(p: Float3) -> Float {
    let ball = (p - Vec3::Y).length() - 0.9;
    let ring = float2(p.xz().length() - 1.2, p.y - 0.6).length() - 0.25;
    let overlap = (0.4 - (ball - ring).abs()).max(0.0);
    let blob = ball.min(ring) - 0.625 * overlap * overlap;
    let tile = p.xz() - 4.0 * (p.xz() / 4.0).floor() - 2.0;
    let q = float3(tile.x, p.y - 0.5, tile.y);
    let cube = (q.abs() - 0.4).max(Vec3::ZERO).length() - 0.1;
    p.y.min(blob).min(cube)
}

#[callable]
fn slope(p: Float3, step: Float3) -> Float {
    scene(p + step) - scene(p - step)
}

/// How much of the light reaches a point, from 0 to 1.
#[callable]
fn soft_shadow(from: Float3) -> Float {
    let mut lit = 1.0;
    let mut s = 0.02;
    for _ in 0..48 {
        let d = scene(from + s * LIGHT);
        lit = lit.min(8.0 * d / s);
        s += d.clamp(0.02, 0.5);
        if lit <= 0.0 || s >= 8.0 {
            break;
        }
    }
    lit.max(0.0)
}

#[kernel(fast_math)]
fn render(image: &mut Array2<f32>, eye: Float3) {
    let at = dispatch_id().xy();
    let size = dispatch_size().yx().cast::<f32>();
    let screen = (at.yx().cast::<f32>() + 0.5 - size / 2.0) / size.y;
    let dir = float3(screen.x, -screen.y - 0.3, 1.0).normalize();
    let mut t = 0.0;
    for _ in 0..128 {
        let d = scene(eye + t * dir);
        if d < 0.001 {
            break;
        }
        t += d;
        if t >= FAR {
            break;
        }
    }
    image[at] = if t >= FAR {
        0.6 + 0.3 * dir.y
    } else {
        let p = eye + t * dir;
        let [x, y, z] = Vec3::AXES.map(|axis| slope(p, (axis * 0.01).lift()));
        let n = float3(x, y, z).normalize();
        0.1 + 0.1 * n.y + 0.8 * n.dot(LIGHT).max(0.0) * soft_shadow(p + 0.01 * n)
    };
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let shape: [usize; 2] = [job.param("height")?, job.param("width")?];
    let eye = Vec3::from_array(job.param("eye")?);
    let image = job.device.array(shape)?;
    job.time(|| job.device.compile(render), |render| render.dispatch(shape, &image, eye))?;
    job.output("image", &shape, image.to_vec()?)
}
