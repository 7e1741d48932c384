//! A mesh of a few leaves is quicker to test whole, a ray to each lane, than to walk down: however unlike the rays are,
//! nothing then waits for anything, and no branch depends on where they go.

use umbel_ir::accel::{CHILDREN, HIDDEN, LEAF, NODE_QUADS, PRIMITIVES};

use super::{
    Walker,
    node::Processor,
    packet::Packet,
    vector::{Projection, Vector},
};

impl<P: Processor> Walker<'_, P> {
    /// The nodes of an instance's mesh, if a sweep pays for this many rays.
    #[inline(always)]
    pub(super) fn nodes_to_sweep(&self, instance: u32, rays: u32) -> Option<u32> {
        let [root, first_leaf, leaves, _] = self.read(self.header[2].wrapping_add(self.instance(instance)[3][3]))[0];
        let most = if P::Wide::LANES == 16 { (3 * rays).saturating_sub(6) } else { rays };
        (leaves <= most).then(|| (first_leaf.wrapping_sub(root) / NODE_QUADS).min(leaves))
    }

    /// Gives the lanes that have not ended.
    #[inline(always)]
    pub(super) fn sweep(&mut self, packet: Packet, nodes: u32, mut live: u32) -> u32 {
        let (any, state) = (self.processor.wide(), &*self.state);
        let (mut inverse, mut near, mut far, mut falling) = ([any; 3], [any; 3], [any; 3], [0; 3]);
        for axis in 0..3 {
            inverse[axis] = self.row(&state.inverse[axis], packet);
            falling[axis] = inverse[axis].at_most(any.splat(0.0));
            // From here on these go with the low planes and with the high ones.
            let (entering, leaving) = (self.row(&state.near[axis], packet), self.row(&state.far[axis], packet));
            (near[axis], far[axis]) =
                (leaving.choose(falling[axis], entering), entering.choose(falling[axis], leaving));
        }
        let (major, mut rows) =
            (any.load(bytemuck::cast_slice(&state.heading[packet.first..])).or(any.bits(1 << 30)), [any; 3]);
        let (along_z, past_x) =
            (any.bits(1 << 30 | 2 << 24).at_most(major), any.bits(1 << 30 | 1 << 24).at_most(major));
        for (axis, row) in (0..).zip(&mut rows) {
            let first = |turn: u32| 4 * ((axis + turn) % 3);
            *row = any.bits(first(0)).choose(along_z, any.bits(first(2)).choose(past_x, any.bits(first(1))));
        }

        let (rays, mut best) = (self.sheared(packet), self.no_best(packet));
        for node in 0..nodes {
            let node = self.read(packet.root.wrapping_add(node * NODE_QUADS));
            let planes: &[[f32; 8]] = bytemuck::cast_slice(node);
            for (slot, &child) in node[CHILDREN as usize..].as_flattened()[..8].iter().enumerate() {
                if child & 3 != LEAF {
                    continue;
                }
                let (mut entry, mut exit) = (rays.start, best.t);
                for axis in 0..3 {
                    let low = any.splat(planes[2 * axis][slot]).mul_add(inverse[axis], near[axis]);
                    let high = any.splat(planes[2 * axis + 1][slot]).mul_add(inverse[axis], far[axis]);
                    (entry, exit) = (entry.max(low.min(high)), exit.min(low.max(high)));
                }
                let lanes = live & entry.at_most(exit);
                if lanes == 0 {
                    continue;
                }
                let leaf = self.read(packet.root.wrapping_add(child >> 2));
                let coordinates: &[f32] = bytemuck::cast_slice(leaf);
                for (index, primitive) in leaf[PRIMITIVES as usize].into_iter().enumerate() {
                    if primitive & HIDDEN == 0 {
                        let mut corners = [rows; 3];
                        for (corner, point) in corners.iter_mut().enumerate() {
                            for coordinate in point {
                                *coordinate = coordinate.pick(&coordinates[12 * corner + index..]);
                            }
                        }
                        let projection = Projection::new(corners, rays.origin, rays.slopes);
                        self.improve(packet, &rays, &projection, primitive, lanes & projection.covers(), &mut best);
                    }
                }
                live &= !self.settled(packet, best.lanes);
            }
        }
        self.keep(packet, &best);
        live
    }
}
