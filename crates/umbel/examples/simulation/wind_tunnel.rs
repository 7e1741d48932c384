//! Smoke flows round a model: `cargo run --release --example wind_tunnel -- --model bunny.ply`.
//!
//! One tree tells which cells are solid, and stops the rays that draw the picture. Lengths are in cells and times in
//! frames, and each component of a cell's velocity lies on the lower side of that axis.

mod model;
#[path = "../gui/show.rs"]
mod show;

use umbel::{
    geometry::{Surface, SurfaceTree, curl_noise, trilinear, trilinear_corners},
    prelude::*,
    sparse::{Preconditioner, Solver, SparseMatrix},
    window::Camera,
};

/// Heights of the tunnel in a frame.
const WIND: f32 = 0.018;
const SUN: Vec3 = Vec3::new(-0.36, 0.8, 0.48);
const SKY: Vec3 = Vec3::new(0.012, 0.018, 0.032);

/// The index of a cell's pressure.
fn unknown(cell: UInt3) -> UInt {
    (cell.x * dispatch_size().y + cell.y) * dispatch_size().z + cell.z
}

/// In cells. It is the tunnel's depth too.
fn height(shape: UInt3) -> Float {
    shape.y.cast()
}

#[kernel]
fn find_air(model: &Surface, is_air: &mut Array3<u32>) {
    is_air[dispatch_id()] = (model.signed_distance(dispatch_id().cast(), 1.0) > 0.0) as u32;
}

/// Whether air can pass through a cell's lower side on an axis. The tunnel's far end is open.
#[callable]
fn is_open(is_air: &Array3<u32>, cell: UInt3, axis: usize) -> Bool {
    let (last, below) = (is_air.shape() - 1, cell - UVec3::AXES[axis]);
    let is_within = below.cmple(last).all() & cell.cmple(last + UVec3::X).all();
    is_within & (is_air[cell.min(last)] & is_air[below.min(last)] == 1)
}

/// Seven triplets for each cell. Those of a closed side are zeros, which add nothing to the diagonal.
#[kernel]
fn couple(is_air: &Array3<u32>, rows: &mut [u32], columns: &mut [u32], values: &mut [f32]) {
    let (cell, first) = (dispatch_id(), 7 * unknown(dispatch_id()));
    // This keeps the matrix definite in solid cells and in sealed pockets.
    let mut diagonal = 1e-5;
    for side in 0..6usize {
        let step = UVec3::AXES[side / 2];
        let (face, other) = if side % 2 == 0 { (cell, cell - step) } else { (cell + step, cell + step) };
        let (open, has_other) = (is_open(is_air, face, side / 2) as u32 as f32, other.cmplt(dispatch_size()).all());
        columns[first + side as u32] = unknown(select(has_other, other, cell));
        values[first + side as u32] = select(has_other, -open, 0.0);
        diagonal += open;
    }
    columns[first + 6] = unknown(cell);
    values[first + 6] = diagonal;
    for k in 0..7u32 {
        rows[first + k] = unknown(cell);
    }
}

#[callable]
fn flow(velocities: &Array3<Vec3>, at: Float3) -> Float3 {
    let on = |axis: Vec3| -> Float3 { trilinear(velocities, at + 0.5 * axis) };
    float3(on(Vec3::X).x, on(Vec3::Y).y, on(Vec3::Z).z)
}

/// Carries the velocity along itself, stirs it, and stops it at walls.
#[kernel(fast_math)]
fn carry_air(time: Float, is_air: &Array3<u32>, velocities: &Array3<Vec3>, carried: &mut Array3<Vec3>) {
    let (cell, height) = (dispatch_id(), height(dispatch_size()));
    let (here, wind) = (cell.cast::<f32>(), WIND * height);
    let old = flow(velocities, here);
    let mut new = trilinear(velocities, here - old);
    // The grid is too coarse for the eddies of the wake, so noise stands in for them where the air is slow.
    let eddies = curl_noise(here / height * 9.0 - float3(4.0 * time, 0.0, time), 1u32);
    new += eddies * (0.1 * (0.85 * wind - old.x).max(0.0));
    let open = bool3(is_open(is_air, cell, 0), is_open(is_air, cell, 1), is_open(is_air, cell, 2));
    carried[cell] = select(cell.x == 0, float3(wind, 0.0, 0.0), select(open, new, Float3::ZERO));
}

/// What flows into each cell. Air leaves the last as fast as it enters.
#[kernel]
fn find_excess(is_air: &Array3<u32>, velocities: &Array3<Vec3>, excess: &mut [f32]) {
    let cell = dispatch_id();
    let mut sum = 0.0;
    for axis in 0..3usize {
        let above = cell + UVec3::AXES[axis];
        sum += velocities[cell][axis]
            - select(is_open(is_air, above, axis), velocities[above.min(dispatch_size() - 1)][axis], 0.0);
    }
    excess[unknown(cell)] = sum;
}

#[kernel]
fn project(is_air: &Array3<u32>, pressures: &[f32], carried: &Array3<Vec3>, velocities: &mut Array3<Vec3>) {
    let cell = dispatch_id();
    let mut velocity = carried[cell];
    for axis in 0..3usize {
        if is_open(is_air, cell, axis) {
            velocity[axis] += pressures[unknown(cell - UVec3::AXES[axis])] - pressures[unknown(cell)];
        }
    }
    velocities[cell] = velocity;
}

#[kernel(fast_math)]
fn carry_smoke(velocities: &Array3<Vec3>, smoke: &Array3<Vec4>, carried: &mut Array3<Vec4>) {
    let here = dispatch_id().cast::<f32>();
    carried[dispatch_id()] = trilinear(smoke, here - flow(velocities, here));
}

/// MacCormack's correction, and then the nozzles. Smoke is its colour times its density, and then its density.
#[kernel(fast_math)]
fn sharpen(velocities: &Array3<Vec3>, smoke: &Array3<Vec4>, carried: &Array3<Vec4>, next: &mut Array3<Vec4>) {
    let (cell, here) = (dispatch_id(), dispatch_id().cast::<f32>());
    let flow = flow(velocities, here);
    let mut least = Float4::splat(f32::MAX);
    let mut greatest = Float4::ZERO;
    for (corner, _) in trilinear_corners(smoke.shape(), here - flow) {
        least = least.min(smoke[corner]);
        greatest = greatest.max(smoke[corner]);
    }
    let mut new = (carried[cell] + 0.5 * (smoke[cell] - trilinear(carried, here + flow))).max(least).min(greatest);
    if cell.x < 2 {
        let across = (here.yz() + 0.5) / height(dispatch_size());
        let row = (across.x * 7.0).floor().clamp(1.0, 4.0);
        let gap = across.distance(float2((row + 0.5) / 7.0, 0.5 + 0.03 * (row % 2.0 * 2.0 - 1.0)));
        let colour = Vec3::new(1.0, 0.35, 0.08).lift().lerp(Vec3::new(0.25, 0.65, 1.0), (row - 1.0) / 3.0);
        new = colour.extend(1.0) * (1.0 - gap.smoothstep(0.012, 0.04));
    }
    next[cell] = new;
}

/// The light of the floor or the model where a ray meets it, and how far that is.
#[callable]
fn backdrop(scene: &Accel, model: &Surface, ray: RayExpr, height: Float) -> (Float3, Float) {
    let (hit, floor) = (scene.closest_hit(ray, 0xff), (-0.5 - ray.origin.y) / ray.direction.y);
    let mut t = select(floor > 0.0, floor, 100.0 * height);
    let mut normal = Vec3::Y.lift();
    let mut colour = Float3::splat(0.05) * (1.0 - t.smoothstep(1.5 * height, 5.0 * height));
    if hit.found {
        let [a, b, c] = model.corners(hit.primitive);
        t = hit.t;
        normal = (b - a).cross(c - a).normalize() * select(hit.front_face, 1.0, -1.0);
        colour = Vec3::new(0.55, 0.53, 0.5).lift();
    }
    let is_shaded = scene.any_hit(RayExpr::new(ray.origin + t * ray.direction + 0.3 * normal, SUN), 0xff);
    (SKY + colour * (0.2 + 0.1 * normal.y + select(is_shaded, 0.0, normal.dot(SUN).max(0.0))), t)
}

/// The camera's axes are scaled to the picture's edges.
#[kernel(fast_math)]
fn draw(
    eye: Float3,
    axes: Float3x3,
    scene: &Accel,
    model: &Surface,
    smoke: &Array3<Vec4>,
    picture: &mut Image2d<Float4>,
) {
    let (pixel, height) = (dispatch_id().xy(), height(smoke.shape()));
    let place = (pixel.cast::<f32>() + 0.5) / dispatch_size().xy().cast::<f32>() * 2.0 - 1.0;
    let direction = (axes * place.extend(1.0)).normalize();
    let (behind, end) = backdrop(scene, model, RayExpr::new(eye, direction), height);

    let (near, far) = (-eye / direction, ((smoke.shape() - 1).cast::<f32>() - eye) / direction);
    let (start, end) = (near.min(far).max_element().max(0.0), near.max(far).min_element().min(end));
    let mut light = Float3::ZERO;
    let mut clear = 1.0;
    let steps = (end - start).ceil();
    for step in 0..steps as u32 {
        let at = eye + direction * start.lerp(end, (step as f32 + 0.5) / steps);
        let here = trilinear(smoke, at);
        if here.w > 1e-3 {
            let hidden = 1.0 - (-here.w * 30.0 / height * (end - start) / steps).exp();
            let shade = (-2.5 * trilinear(smoke, at + SUN * (0.03 * height)).w).exp();
            light += here.xyz() / here.w * (clear * hidden * (0.45 + 0.9 * shade));
            clear *= 1.0 - hidden;
        }
    }
    picture.write(pixel, (light + clear * behind).extend(1.0));
}

fn main() -> std::process::ExitCode {
    show::run_with("Wind tunnel", |mut show, model: model::Model| {
        let (device, side) = (show.device.clone(), show.detail(48) as usize);
        let (shape, len, height) = ([2 * side, side, side], 2 * side.pow(3), side as f32);
        let model = model.load(&device, 0.65 * height, Vec3::new(0.65, 0.0, 0.5) * height - 0.5)?;
        let tree = SurfaceTree::new(&device.buffer_from(&model.vertices)?, &device.buffer_from(&model.triangles)?)?;

        let is_air = device.array(shape)?;
        device.compile(find_air)?.dispatch(shape, &tree, &is_air)?;
        let (rows, columns, values) = (device.buffer(7 * len)?, device.buffer(7 * len)?, device.buffer(7 * len)?);
        device.compile(couple)?.dispatch(shape, &is_air, &rows, &columns, &values)?;
        let matrix = SparseMatrix::from_triplets([len; 2], [1, 1], &rows, &columns, &values)?;
        let mut solver = Solver::cg(&device);
        (solver.preconditioner, solver.tolerance) = (Preconditioner::Jacobi, 1e-2);

        let (velocities, carried_air) = (device.array(shape)?, device.array(shape)?);
        let (excess, pressures) = (device.buffer(len)?, device.buffer(len)?);
        let (smoke, carried, next) = (device.array(shape)?, device.array(shape)?, device.array(shape)?);
        let (carry_air, find_excess, project) =
            (device.compile(carry_air)?, device.compile(find_excess)?, device.compile(project)?);
        let (carry_smoke, sharpen, draw) =
            (device.compile(carry_smoke)?, device.compile(sharpen)?, device.compile(draw)?);
        let frame = |show: &show::Show| {
            carry_air.dispatch(shape, show.time(), &is_air, &velocities, &carried_air)?;
            find_excess.dispatch(shape, &is_air, &carried_air, &excess)?;
            solver.solve(&matrix, &excess, &pressures)?;
            project.dispatch(shape, &is_air, &pressures, &carried_air, &velocities)?;
            carry_smoke.dispatch(shape, &velocities, &smoke, &carried)?;
            sharpen.dispatch(shape, &velocities, &smoke, &carried, &next)?;
            smoke.copy_from(&next)
        };

        let mut camera = Camera::new(Vec3::new(0.45, 0.8, 2.3) * height, Vec3::new(0.9, 0.33, 0.5) * height);
        let mut picture = device.image(Format::Rgba8Srgb, [0; 2])?;
        while show.advance(frame)? {
            if picture.size() != show.size() {
                picture = device.image(Format::Rgba8Srgb, show.size())?;
            }
            camera.control(&show.input);
            let (size, up) = (UVec2::from(show.size()).as_vec2(), (0.5 * camera.field_of_view).tan());
            let axes = camera.axes() * Mat3::from_diagonal(Vec3::new(up * size.x / size.y, up, 1.0));
            draw.dispatch(picture.size(), camera.eye(), axes, tree.structure(), &tree, &smoke, &picture)?;
            show.present(&picture)?;
        }
        Ok(())
    })
}
