//! The floor that a drawing starts with, and the light that ends it: a sun with a shadow map, and a sky that nearby
//! surfaces hide.

use std::f32::consts::TAU;

use umbel_lang::prelude::*;

use super::view::{Surface, SurfaceExpr, View, ViewExpr};

const SUN: Vec3 = Vec3::new(0.78, 0.72, 0.62);
const SKY: Vec3 = Vec3::new(0.46, 0.52, 0.62);
/// The light that comes back from below.
const GROUND: Vec3 = Vec3::new(0.27, 0.25, 0.24);
const SAMPLES: u32 = 8;

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(super) struct Scene {
    pub view: View,
    pub sun: View,
    pub target: Vec3,
    /// The camera's distance, which sets the size of every effect.
    pub scale: f32,
    /// NaN if there is no floor.
    pub floor_height: f32,
    pub floor_colour: Vec3,
    pub background: Vec3,
}

#[kernel]
pub(super) fn lay_floor(scene: Scene, nearest: &mut [u32], surfaces: &mut [Surface]) {
    let (view, pixel) = (scene.view, dispatch_id().xy().cast::<i32>());
    let ray = view.turn.transpose() * view.ray(pixel);
    let closeness = ray.y / (scene.floor_height - view.eye.y);
    let distance = (view.eye + ray / closeness - scene.target).xz().length() / scene.scale;
    let cover = select(closeness > 0.0 && ray.y < 0.0, 1.0 - distance.smoothstep(0.45, 1.3), 0.0);
    // It lies a little low, so that what rests on it wins.
    nearest[view.index(pixel)] = select(cover > 0.0, (closeness * 0.9995).to_bits(), 0u32);
    surfaces[view.index(pixel)] = SurfaceExpr::new(scene.floor_colour.extend(cover), view.turn.y_axis);
}

/// One of some points that fill the unit disc evenly.
fn on_disc(index: u32, turn: Float2x2) -> Float2 {
    const GOLDEN_ANGLE: f32 = 2.399_963;
    turn * (Vec2::from_angle(index as f32 * GOLDEN_ANGLE) * ((index as f32 + 0.5) / SAMPLES as f32).sqrt())
}

#[callable]
fn closeness_at(view: ViewExpr, nearest: &[u32], pixel: Int2) -> Float {
    let inside = view.contains(pixel);
    select(inside, Float::from_bits(nearest[select(inside, view.index(pixel), 0u32)]), 0.0)
}

/// The share of the sun that reaches a point. Its arguments are in the sun's space.
#[callable]
fn sunlit(sun: ViewExpr, shadows: &[u32], point: Float3, normal: Float3, turn: Float2x2) -> Float {
    const BLUR: f32 = 3.0;
    // Lifting the point keeps its own surface from shading it.
    let point = point + normal * ((BLUR + 1.0) * point.z / sun.focal);
    let centre = sun.project(point.xy() / point.z);
    let mut lit = 0.0;
    for index in unroll(0..SAMPLES) {
        let pixel = (centre + on_disc(index, turn) * BLUR).floor().cast::<i32>();
        lit += (closeness_at(sun, shadows, pixel) * point.z < 1.0) as f32;
    }
    lit / SAMPLES as f32
}

/// The share of the sky that a point sees, judged by the surfaces round it in the picture.
#[callable]
fn openness(view: ViewExpr, nearest: &[u32], point: Float3, normal: Float3, reach: Float, turn: Float2x2) -> Float {
    let centre = view.project(point.xy() / point.z);
    let mut hidden = 0.0;
    for index in unroll(0..SAMPLES) {
        let offset = on_disc(index, turn);
        let pixel = (centre + offset * offset.length() * (reach * view.focal / point.z)).floor().cast::<i32>();
        let towards = view.ray(pixel) / closeness_at(view, nearest, pixel) - point;
        let height = towards.dot(normal) / (towards.length() + 0.02 * reach);
        hidden += (height - 0.1).max(0.0) * (2.0 - towards.length() / reach).saturate();
    }
    (1.0 - 1.7 * hidden / SAMPLES as f32).max(0.15)
}

#[callable]
fn shade(scene: SceneExpr, nearest: &[u32], shadows: &[u32], surface: SurfaceExpr, pixel: Int2) -> Float3 {
    let (view, sun, colour, normal) = (scene.view, scene.sun, surface.colour(), surface.normal());
    let mut lit = colour.xyz();
    if colour.w > 0.0 && normal.length_squared() > 0.5 {
        let point = view.ray(pixel) / closeness_at(view, nearest, pixel);
        // Neighbouring pixels turn their samples far apart, which hides how few they are.
        let (sine, cosine) = (pixel.cast::<f32>().dot(Vec2::new(0.754_877_7, 0.569_840_3)).fract() * TAU).sin_cos();
        let turn = Float2x2::from_cols(float2(cosine, sine), float2(-sine, cosine));
        let to_world = view.turn.transpose();
        let (to_sun, upward) = (-(view.turn * sun.turn.transpose().z_axis), (to_world * normal).y);
        let in_sun = sunlit(sun, shadows, sun.place(view.eye + to_world * point), sun.turn * (to_world * normal), turn);
        let direct = SUN * (in_sun * normal.dot(to_sun).max(0.0));
        let open = openness(view, nearest, point, normal, 0.025 * scene.scale, turn);
        let gleam = 0.35 * normal.dot((to_sun - point.normalize()).normalize()).max(0.0).powi(48);
        lit = lit * (direct + GROUND.lift().lerp(SKY, 0.5 + 0.5 * upward) * open) + direct * gleam;
    }
    scene.background.lerp(lit, colour.w)
}

/// Each pixel of the picture is the mean of a square of the view's, with this side.
#[kernel]
pub(super) fn light(
    scene: Scene,
    side: UInt,
    nearest: &[u32],
    shadows: &[u32],
    surfaces: &[Surface],
    picture: &mut Image2d<Float4>,
) {
    let at = dispatch_id().xy();
    let mut sum = Float3::ZERO;
    for row in 0..side {
        for column in 0..side {
            let pixel = (at * side + uint2(column, row)).cast::<i32>();
            sum += shade(scene, nearest, shadows, surfaces[scene.view.index(pixel)], pixel).saturate();
        }
    }
    picture.write(at, (sum / (side * side) as f32).extend(1.0));
}
