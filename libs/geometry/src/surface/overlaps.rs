//! The triangles that meet a box or a ball, as a loop.

use umbel_lang::{IntoDevice, Query, prelude::*};
use umbel_runtime::raw::ir::accel::{HIDDEN, NONE, PRIMITIVES};

use super::{Surface, is_finite, triangle};

/// What [`Surface::overlapping_box`] and [`Surface::overlapping_sphere`] give a `for` loop: the index of each triangle.
pub type Overlaps = Query<Search, UInt>;

/// Where one thread is in a search.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Cursor {
    /// The next cell.
    index: u32,
    leaf: u32,
    /// The lanes of the leaf that are still to come.
    lanes: u32,
    face: u32,
}

pub struct Search {
    surface: Surface,
    low: Float3,
    high: Float3,
    cursor: Slice<Cursor>,
}

#[callable]
impl Search {
    fn begin(surface: &Surface, low: Float3, high: Float3, is_valid: Bool) -> Self {
        let mut cursor = local::<Cursor>(1);
        cursor[0].index = select(is_valid, UInt::ZERO, NONE);
        Self { surface: surface.clone(), low, high, cursor }
    }

    /// Moves to the next triangle whose leaf meets the box.
    fn advance(&mut self) -> Bool {
        let mut at = self.cursor[0];
        while (at.lanes == 0) & (at.index != NONE) {
            let cell = self.surface.0.cells[at.index];
            let meets = (cell.cluster.low.cmple(self.high) & cell.cluster.high.cmpge(self.low)).all();
            at.index = select(meets & cell.is_node(), cell.first(), cell.next);
            at.leaf = cell.leaf();
            at.lanes = select(meets, cell.owned, 0u32);
        }
        let found = at.lanes != 0;
        if found {
            at.face = self.surface.0.quads[at.leaf + PRIMITIVES][at.lanes.trailing_zeros()] & !HIDDEN;
            at.lanes &= at.lanes - 1;
        }
        self.cursor[0] = at;
        found
    }

    fn candidate(&self) -> (UInt, [Float3; 3]) {
        let face = self.cursor[0].face;
        (face, self.surface.corners(face))
    }
}

impl Surface {
    /// The triangles that meet a box along the axes, each once and in the same order every time. Touching counts.
    #[track_caller]
    pub fn overlapping_box(&self, min: impl IntoDevice<Float3>, max: impl IntoDevice<Float3>) -> Overlaps {
        let (low, high) = (detach(min.into_device()), detach(max.into_device()));
        Query::new(Search::begin(self, low, high, low.cmple(high).all()), Search::advance, move |search| {
            let (face, corners) = search.candidate();
            (triangle::meets_box(corners, low, high), face)
        })
    }

    /// The same for those that are no further than `radius` from `centre`.
    #[track_caller]
    pub fn overlapping_sphere(&self, centre: impl IntoDevice<Float3>, radius: impl IntoDevice<Float>) -> Overlaps {
        let (centre, radius) = (detach(centre.into_device()), detach(radius.into_device()));
        let search = Search::begin(self, centre - radius, centre + radius, is_finite(centre) & radius.cmpge(0.0));
        Query::new(search, Search::advance, move |search| {
            let (face, corners) = search.candidate();
            (triangle::closest(corners, centre).0.cmple(radius * radius), face)
        })
    }
}
