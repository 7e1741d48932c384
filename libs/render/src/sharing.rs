//! The pixels of a tile share the light that their first bounces find, after Bekaert, Sbert and Halton (2002).
//!
//! A path from there on costs many rays that go all ways. For another pixel of the tile to use it costs one, which goes
//! side by side with those of the rest. The pixels that could have found the same point divide its light by Veach's
//! balance heuristic, so each one's mean stays what it was. Only what scatters diffusely at both ends is shared.

use std::f32::consts::FRAC_1_PI;

use umbel_lang::prelude::*;

use crate::{
    path::{Tracer, balance},
    shading::Sight,
    world::{Spot, is_upright},
};

/// Of a tile, in pixels.
pub(crate) const SIDE: u32 = 4;
const TILE: u32 = SIDE * SIDE;
/// A block of threads is a column of tiles.
pub(crate) const BLOCK: [u32; 2] = [SIDE, 4 * SIDE];
const THREADS: usize = (BLOCK[0] * BLOCK[1]) as usize;

/// What a camera's ray hits.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(crate) struct Receiver {
    /// Off the surface.
    pub origin: Vec3,
    /// The chance that the diffuse lobe is sampled.
    pub odds: f32,
    pub flat: Vec3,
    pub normal: Vec3,
    /// The diffuse albedo, or zero if it takes no part.
    pub diffuse: Vec3,
}

/// What the first bounce hits.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(crate) struct Source {
    /// A position with 1, or a direction with 0.
    pub place: Vec4,
    /// On the side that was hit.
    pub flat: Vec3,
    /// Of a position, how far it may lie off its triangle. Of a direction, the density of light sampling.
    pub detail: f32,
    /// The shading normal, before any leaning.
    pub normal: Vec3,
    /// That of the ray, so that all meet the same holes.
    pub noise: u32,
}

/// One sample of a pixel, before it is shared.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(crate) struct Sample {
    pub receiver: Receiver,
    pub source: Source,
    /// The whole of it, as if there were no sharing.
    pub radiance: Vec3,
    /// The irradiance over π that the source offers, times the receiver's [say](ReceiverExpr::say).
    pub offer: Vec3,
}

#[callable]
impl ReceiverExpr {
    /// How much its samples count beside the others'. Those of a dark surface end sooner, and so are noisier.
    pub fn say(self) -> Float {
        self.odds * self.diffuse.max_element().sqrt()
    }
}

#[callable]
impl SourceExpr {
    pub fn surface(spot: Spot, sight: Sight, normal: Float3, noise: UInt) -> Self {
        Self { place: spot.position.extend(1.0), flat: sight.flat, detail: spot.error, normal, noise }
    }

    pub fn sky(direction: Float3, density: Float, noise: UInt) -> Self {
        Self { place: direction.extend(0.0), flat: -direction, detail: density, normal: -direction, noise }
    }
}

#[callable]
impl Tracer {
    /// What is in proportion to the density with which a receiver's diffuse lobe finds a source, if nothing is in the
    /// way; and the share of the offer that surely leaves that way.
    fn reach(&self, receiver: ReceiverExpr, source: SourceExpr) -> (Float, Float) {
        let offset = source.place.xyz() - receiver.origin * source.place.w;
        let nearness = offset.length_squared().max(1e-30).rsqrt();
        let (direction, is_near) = (offset * nearness, source.place.w > 0.0);
        let (here, there) = (direction.dot(receiver.normal), -direction.dot(source.flat));
        let mut is_open = (here > 0.0) & (there > 0.0);
        let mut cosine = there;
        if self.world.bends_normals() {
            is_open &=
                (direction.dot(receiver.flat) > 0.0) & (!is_near | is_upright(source.normal, source.flat, -direction));
            cosine = -direction.dot(source.normal);
        }
        let mut share = self.shading.diffuse_share(cosine);
        if self.world.lights.samples_outside() && !is_near {
            share = balance(receiver.odds * here.max(1e-9) * FRAC_1_PI, source.detail);
        }
        (select(is_open, here * there * nearness * nearness, 0.0), share)
    }

    fn is_hidden(&self, receiver: ReceiverExpr, source: SourceExpr) -> Bool {
        let (origin, is_near) = (receiver.origin, source.place.w > 0.0);
        let direction = source.place.xyz() + (source.flat * source.detail - origin) * source.place.w;
        let t_max = select(is_near, Float::from(0.9999), f32::MAX);
        self.world.is_blocked(RayExpr { origin, t_min: Float::ZERO, direction, t_max }, source.noise)
    }

    /// The radiance of a sample, with what it offers replaced by its part of all its tile's offers; and how many rays
    /// that took. Every thread of the block calls this. One past the picture's edge leaves zeros, and so takes no part.
    pub fn share(&self, sample: SampleExpr) -> (Float3, UInt) {
        let (mut sources, mut offers) = (shared::<Source>(THREADS), shared::<Vec4>(THREADS));
        // For each of a tile's sources, how strongly each receiver claims it, and how much of it this one is to get.
        let (mut claims, mut parts) = (shared::<[f32; THREADS]>(TILE as usize), local::<f32>(TILE as usize));
        let (thread, receiver) = (thread_index(), sample.receiver);
        let (first, own, say) = (thread / TILE * TILE, thread % TILE, receiver.say());
        let (own_density, own_share) = self.reach(receiver, sample.source);
        let gives = (sample.offer.max_element() > 0.0) & (own_density > 0.0);
        // With no side, nothing reaches it.
        sources[thread] = SourceExpr { flat: select(gives, sample.source.flat, Float3::ZERO), ..sample.source };
        barrier();

        let mut rays = 0u32;
        for other in 0..TILE {
            let (mut claim, mut part) = (0.0, 0.0);
            if say > 0.0 {
                let source = sources[first + other];
                let (density, share) = self.reach(receiver, source);
                let mut is_seen = density > 0.0;
                if is_seen & (other != own) {
                    is_seen = !self.is_hidden(receiver, source);
                    rays += 1;
                }
                (claim, part) = select(is_seen, (say * density, density * share), (Float::ZERO, Float::ZERO));
            }
            (claims[other][thread], parts[other]) = (claim, part);
        }
        barrier();

        let mut total = 0.0;
        if gives {
            for other in 0..TILE {
                total += claims[own][first + other];
            }
        }
        offers[thread] = select(total > 0.0, sample.offer / total, Float3::ZERO).extend(0.0);
        barrier();

        let mut change = select(total > 0.0, sample.offer * (-own_share / say), Float3::ZERO);
        if say > 0.0 {
            for other in 0..TILE {
                change += offers[first + other].xyz() * parts[other];
            }
        }
        (sample.radiance + receiver.diffuse * change, rays)
    }
}
