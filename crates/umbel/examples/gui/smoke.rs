//! Three plumes of coloured smoke, by stable fluids (Stam, 1999) with MacCormack's correction:
//! `cargo run --release --example smoke`. Drag to stir it.

mod show;

use umbel::{prelude::*, window::MouseButton};

/// Each plume's source, where the picture's height is 1, with its direction and its colour.
const PLUMES: [(Vec2, Vec2, Vec3); 3] = [
    (Vec2::new(0.3, 0.92), Vec2::new(0.35, -0.45), Vec3::new(1.0, 0.16, 0.03)),
    (Vec2::new(0.8, 0.94), Vec2::new(0.0, -0.5), Vec3::new(0.75, 0.08, 0.7)),
    (Vec2::new(1.3, 0.92), Vec2::new(-0.35, -0.45), Vec3::new(0.02, 0.42, 1.0)),
];
/// Each frame starts from the last one's pressure, so a few sweeps are enough.
const SWEEPS: usize = 40;

/// What a cell carries. The velocity is in cells for each frame, at the cell's left and top faces.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Air {
    velocity: Vec2,
    smoke: Vec3,
}

/// The cell at x and y, or the nearest.
#[callable]
fn near<T: Value>(grid: &Array2<T>, at: Int2) -> Expr<T> {
    grid[at.yx().clamp(0, grid.shape().cast::<i32>() - 1)]
}

fn own_cell() -> Int2 {
    dispatch_id().yx().cast()
}

/// The air between four cells, and the least and the greatest of them.
#[callable]
fn sample(air: &Array2<Air>, at: Float2) -> [AirExpr; 3] {
    let (first, f) = (at.floor().cast::<i32>(), at.fract_gl());
    let [a, b, c, d] = [IVec2::ZERO, IVec2::X, IVec2::Y, IVec2::ONE].map(|step: IVec2| near(air, first + step));
    [a.mix(b, f.x).mix(c.mix(d, f.x), f.y), a.least(b).least(c.least(d)), a.greatest(b).greatest(c.greatest(d))]
}

impl AirExpr {
    fn mix(self, other: Self, share: Float) -> Self {
        Self { velocity: self.velocity.lerp(other.velocity, share), smoke: self.smoke.lerp(other.smoke, share) }
    }

    fn least(self, other: Self) -> Self {
        Self { velocity: self.velocity.min(other.velocity), smoke: self.smoke.min(other.smoke) }
    }

    fn greatest(self, other: Self) -> Self {
        Self { velocity: self.velocity.max(other.velocity), smoke: self.smoke.max(other.smoke) }
    }
}

#[callable]
fn flow(air: &Array2<Air>, at: Int2) -> Float2 {
    0.5 * (near(air, at).velocity + float2(near(air, at + IVec2::X).velocity.x, near(air, at + IVec2::Y).velocity.y))
}

#[kernel(fast_math)]
fn carry(air: &Array2<Air>, carried: &mut Array2<Air>) {
    let at = own_cell();
    carried[at.yx()] = sample(air, at.cast::<f32>() - flow(air, at))[0];
}

/// Carrying the result back shows how much the first pass blurred. Then come the sources, buoyancy and the mouse, whose
/// position and motion `stir` has.
#[kernel(fast_math)]
fn sharpen(time: Float, stir: Float4, air: &Array2<Air>, carried: &Array2<Air>, next: &mut Array2<Air>) {
    let (at, rows) = (own_cell(), dispatch_size().x as f32);
    let (here, flow) = (at.cast::<f32>(), flow(air, at));
    let ([_, least, greatest], back) = (sample(air, here - flow), sample(carried, here + flow)[0]);
    let (old, rough) = (air[at.yx()], carried[at.yx()]);
    let mut new = AirExpr {
        velocity: rough.velocity + 0.5 * (old.velocity - back.velocity),
        smoke: rough.smoke + 0.5 * (old.smoke - back.smoke),
    };
    new = new.greatest(least).least(greatest);

    let (position, per_frame) = (here / rows, rows * show::FRAME_TIME);
    for (source, direction, colour) in PLUMES {
        let sway = 0.12 * (time * (4.0 + 3.0 * source.x)).sin();
        let jet = AirExpr { velocity: float2(direction.x + sway, direction.y) * per_frame, smoke: colour.lift() };
        new = new.mix(jet, 1.0 - position.distance(source).smoothstep(0.018, 0.028));
    }
    new.velocity += stir.zw() * rows * (1.0 - position.distance(stir.xy()).smoothstep(0.0, 0.08));
    new.velocity.y -= 0.25 * new.smoke.element_sum() * per_frame * show::FRAME_TIME;
    // The sides and the floor are walls.
    next[at.yx()] = AirExpr {
        velocity: float2(select(at.x == 0, 0.0, new.velocity.x), new.velocity.y) * 0.999,
        smoke: new.smoke * 0.996,
    };
}

#[kernel]
fn find_divergence(air: &Array2<Air>, divergence: &mut Array2<f32>) {
    let at = own_cell();
    let beyond = float2(near(air, at + IVec2::X).velocity.x, near(air, at + IVec2::Y).velocity.y);
    let open = (at + 1).cast::<u32>().cmplt(dispatch_size().yx());
    divergence[at.yx()] = (select(open, beyond, Float2::ZERO) - air[at.yx()].velocity).element_sum();
}

/// Above the picture the pressure is zero, so air can leave there.
#[callable]
fn pressure_at(pressure: &Array2<f32>, at: Int2) -> Float {
    select(at.y < 0, 0.0, near(pressure, at))
}

/// Over-relaxes the cells of one colour of a chessboard.
#[kernel(fast_math)]
fn relax(colour: Int, divergence: &Array2<f32>, pressure: &Array2<f32>, next: &mut Array2<f32>) {
    let at = own_cell();
    let around: Float =
        IVec2::AXES.into_iter().map(|step| pressure_at(pressure, at + step) + pressure_at(pressure, at - step)).sum();
    let (old, balanced) = (pressure[at.yx()], 0.25 * (around - divergence[at.yx()]));
    next[at.yx()] = select(at.element_sum() & 1 == colour, old.lerp(balanced, 1.9), old);
}

#[kernel]
fn project(pressure: &Array2<f32>, pushed: &Array2<Air>, air: &mut Array2<Air>) {
    let at = own_cell();
    let before = float2(pressure_at(pressure, at - IVec2::X), pressure_at(pressure, at - IVec2::Y));
    air[at.yx()] =
        AirExpr { velocity: pushed[at.yx()].velocity + before - pressure[at.yx()], smoke: pushed[at.yx()].smoke };
}

/// The smoke glows, and is a little brighter where it faces the top left.
#[kernel(fast_math)]
fn draw(air: &Array2<Air>, picture: &mut Image2d<Float4>) {
    let pixel = dispatch_id().xy();
    let at = (pixel.cast::<f32>() + 0.5) / dispatch_size().xy().cast::<f32>() * air.shape().yx().cast::<f32>() - 0.5;
    let smoke = sample(air, at)[0].smoke;
    let relief = (smoke - sample(air, at - 1.5)[0].smoke).element_sum().clamp(-0.3, 0.5);
    let glow = smoke * (1.7 + 2.0 * relief) + 0.12 * smoke.element_sum().powi(3);
    picture.write(pixel, (1.0 - (-glow - Vec3::new(0.003, 0.004, 0.009)).exp()).extend(1.0));
}

fn main() -> std::process::ExitCode {
    show::run("Smoke", |mut show| {
        let device = show.device.clone();
        let shape = [show.detail(320) as usize, show.detail(512) as usize];
        let (air, carried, pushed) = (device.array(shape)?, device.array(shape)?, device.array(shape)?);
        let (divergence, pressures) = (device.array(shape)?, [device.array(shape)?, device.array(shape)?]);
        let (carry, sharpen, find_divergence) =
            (device.compile(carry)?, device.compile(sharpen)?, device.compile(find_divergence)?);
        let (relax, project, draw) = (device.compile(relax)?, device.compile(project)?, device.compile(draw)?);

        let frame = |show: &show::Show| {
            let (input, to_picture) =
                (&show.input, Vec2::new(1.6, 1.0) / UVec2::from(show.size()).max(UVec2::ONE).as_vec2());
            let cursor = input.cursor().filter(|_| input.is_button_down(MouseButton::Left));
            let motion = (input.motion() * to_picture).clamp_length_max(0.02);
            let stir = cursor.map_or(Vec4::ZERO, |cursor| (cursor * to_picture, motion).into());
            carry.dispatch(shape, &air, &carried)?;
            sharpen.dispatch(shape, show.time(), stir, &air, &carried, &pushed)?;
            find_divergence.dispatch(shape, &pushed, &divergence)?;
            for half in 0..2 * SWEEPS {
                relax.dispatch(shape, half as i32 % 2, &divergence, &pressures[half % 2], &pressures[1 - half % 2])?;
            }
            project.dispatch(shape, &pressures[0], &pushed, &air)
        };
        let mut picture = device.image(Format::Rgba8Srgb, [0; 2])?;
        while show.advance(frame)? {
            if picture.size() != show.size() {
                picture = device.image(Format::Rgba8Srgb, show.size())?;
            }
            draw.dispatch(picture.size(), &air, &picture)?;
            show.present(&picture)?;
        }
        Ok(())
    })
}
