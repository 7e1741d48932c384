//! Sorts nearby lights into clusters, and chooses a cluster by the light that it probably sends to a point, after Conty
//! Estevez and Kulla (2018).

use std::ops::Range;

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Result};

use crate::{points::ALMOST_ONE, scene::bounds};

const MOST_CLUSTERS: usize = 1024;
/// A trail has a bit for each level.
const DEEPEST: u32 = 20;

/// A light, roughly.
pub(super) struct Source {
    /// What the caller knows it by.
    pub number: u32,
    pub bounds: [Vec3; 2],
    /// Its share of all the power.
    pub power: f32,
    /// Where it shines, or zero for all round.
    pub facing: Vec3,
}

/// Some sources that lie together in their list.
pub(super) struct Cluster {
    pub sources: Range<usize>,
    /// From the lowest bit, whether each step from the root is to the second child.
    pub trail: u32,
    depth: u32,
    node: usize,
    /// How much is gained by splitting it.
    urgency: f32,
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Node {
    centre: Vec3,
    radius: f32,
    /// The sources' directions, by power.
    lean: Vec3,
    power: f32,
    /// The first of two, or 0 for a cluster.
    child: u32,
    /// A cluster's number.
    cluster: u32,
}

fn extent(sources: &[Source]) -> [Vec3; 2] {
    bounds(sources.iter().flat_map(|source| source.bounds)).unwrap_or_default()
}

impl Node {
    fn of(sources: &[Source]) -> Self {
        let [low, high] = extent(sources);
        let (lean, power) = sources.iter().fold((DVec3::ZERO, 0.0), |(lean, power), source| {
            (lean + (source.facing * source.power).as_dvec3(), power + f64::from(source.power))
        });
        let (centre, radius) = ((low + high) / 2.0, low.distance(high) / 2.0);
        Self { centre, radius, lean: lean.as_vec3(), power: power as f32, child: 0, cluster: 0 }
    }

    fn urgency(&self, sources: &[Source]) -> f32 {
        // Splitting cannot tell apart sources that each fill the box and shine one way, like the halves of a square.
        let fills = |source: &Source| source.bounds[0].distance(source.bounds[1]) >= 1.8 * self.radius;
        let is_alike = sources.iter().all(|source| fills(source) && source.facing.distance(sources[0].facing) < 0.1);
        if is_alike { 0.0 } else { self.power * self.radius }
    }
}

/// Sorts the sources by the place or the direction in which they differ most, and gives the length of the first half.
fn split(sources: &mut [Source], radius: f32) -> Option<usize> {
    let key = |source: &Source, axis: usize| match axis {
        ..3 => (source.bounds[0][axis] + source.bounds[1][axis]) / 2.0,
        _ => source.facing[axis - 3] * radius / 3.0,
    };
    let range = |axis: usize| {
        let keys = sources.iter().map(|source| key(source, axis));
        (axis, keys.clone().fold(f32::INFINITY, f32::min), keys.fold(f32::NEG_INFINITY, f32::max))
    };
    let (axis, low, high) = (0..6).map(range).max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)))?;
    let is_second = |source: &Source| key(source, axis) > (low + high) / 2.0;
    sources.sort_by_key(is_second);
    sources.iter().position(is_second).filter(|&len| len > 0)
}

pub(super) struct LightTree {
    nodes: Buffer<Node>,
}

impl LightTree {
    /// Puts the sources in the order of the clusters' ranges.
    pub fn new(device: &Device, sources: &mut [Source]) -> Result<(Self, Vec<Cluster>)> {
        let mut nodes = vec![Node::of(sources)];
        let urgency = nodes[0].urgency(sources);
        let mut clusters = vec![Cluster { sources: 0..sources.len(), trail: 0, depth: 0, node: 0, urgency }];
        while clusters.len() < MOST_CLUSTERS {
            let next = clusters.iter_mut().enumerate().max_by(|a, b| a.1.urgency.total_cmp(&b.1.urgency));
            let Some((index, parent)) = next.filter(|(_, cluster)| cluster.urgency > 0.0) else { break };
            let Range { start, end } = parent.sources;
            let Some(len) = split(&mut sources[start..end], nodes[parent.node].radius) else {
                parent.urgency = 0.0;
                continue;
            };
            let Cluster { trail, depth, node, .. } = clusters.swap_remove(index);
            nodes[node].child = nodes.len() as u32;
            for (side, range) in (0..).zip([start..start + len, start + len..end]) {
                let node = Node::of(&sources[range.clone()]);
                let urgency = if depth + 1 < DEEPEST { node.urgency(&sources[range.clone()]) } else { 0.0 };
                let trail = trail | side << depth;
                clusters.push(Cluster { sources: range, trail, depth: depth + 1, node: nodes.len(), urgency });
                nodes.push(node);
            }
        }
        clusters.sort_by_key(|cluster| cluster.sources.start);
        clusters.iter().zip(0..).for_each(|(cluster, number)| nodes[cluster.node].cluster = number);
        Ok((Self { nodes: device.buffer_from(&nodes)? }, clusters))
    }

    pub fn has_branches(&self) -> bool {
        self.nodes.len() > 1
    }
}

#[callable]
impl NodeExpr {
    /// Never 0, since a guess must not hide a light.
    fn importance(self, position: Float3) -> Float {
        let offset = position - self.centre;
        let nearness = (offset.length_squared() + 0.5 * self.radius * self.radius).max(1e-20).rsqrt();
        let all_round = 0.26 * self.power - 0.25 * self.lean.length();
        let aimed = (self.lean.dot(offset).max(0.0) + 0.2 * self.lean.length() * self.radius) * nearness;
        ((all_round + aimed) * nearness * nearness).max(1e-36)
    }
}

#[callable]
impl LightTree {
    /// The chance of going on to the first of the two nodes at `child`.
    fn first_share(&self, child: UInt, position: Float3) -> Float {
        let (first, second) = (self.nodes[child].importance(position), self.nodes[child + 1].importance(position));
        (first / (first + second)).clamp(1e-3, 0.999)
    }

    /// A cluster, its chance, and what is left of the number that chose it.
    pub fn choose(&self, position: Float3, mut number: Float) -> (UInt, Float, Float) {
        let (mut node, mut chance) = (0u32, 1.0);
        while self.nodes[node].child != 0 {
            let child = self.nodes[node].child;
            let share = self.first_share(child, position);
            let (start, width) = select(number < share, (Float::ZERO, share), (share, 1.0 - share));
            node = child + (number >= share) as u32;
            number = ((number - start) / width).min(ALMOST_ONE);
            chance *= width;
        }
        (self.nodes[node].cluster, chance, number)
    }

    /// The chance that [`choose`](Self::choose) gives the cluster with this trail.
    pub fn chance(&self, position: Float3, mut trail: UInt) -> Float {
        let (mut child, mut chance) = (self.nodes[0].child, 1.0);
        while child != 0 {
            let share = self.first_share(child, position);
            chance *= select(trail & 1 == 0, share, 1.0 - share);
            child = self.nodes[child + (trail & 1)].child;
            trail >>= 1;
        }
        chance
    }
}
