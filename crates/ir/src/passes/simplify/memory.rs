//! Which loads give a value that is already at hand.
//!
//! Writes are numbered in the order of the text. A load is named by its place and by the last write that might have
//! changed it, so a write makes older loads unfindable without visiting them.

use rustc_hash::FxHashMap;

use super::facts::{Expression, Facts};
use crate::{
    InstKind, Place, Region, Root,
    passes::effects::{Classes, Effects},
};

/// The last writes to one class of memory.
#[derive(Clone, Copy, Default)]
struct Writes {
    any: u32,
    /// The last that was not to a known field.
    anywhere: u32,
}

pub struct Memory {
    effects: Effects,
    by_class: [Writes; Classes::BITS as usize],
    /// The last write to one field of a root's elements, by its offset.
    by_field: FxHashMap<(Root, u32), u32>,
    count: u32,
}

impl Memory {
    pub fn new(effects: Effects) -> Self {
        Self { effects, by_class: [Writes::default(); _], by_field: FxHashMap::default(), count: 0 }
    }

    /// Fields at different offsets never overlap, whichever elements they are in.
    fn field(&self, place: &Place) -> Option<(Root, u32)> {
        (place.indices.is_empty() && !self.effects.is_overlapped(place.root)).then_some((place.root, place.offset))
    }

    /// A name for what the place holds now, unless its path is too long to be worth one.
    pub fn contents(&self, place: &Place) -> Option<Expression> {
        let writes = self.by_class[self.effects.class(place.root) as usize];
        let version = match self.field(place) {
            Some(field) if writes.any > writes.anywhere => {
                writes.anywhere.max(*self.by_field.get(&field).unwrap_or(&0))
            }
            _ => writes.any,
        };
        (place.coords.len() <= 1 && place.indices.len() <= 1).then(|| Expression::Load {
            root: place.root,
            coord: place.coords.first().copied(),
            index: place.indices.first().map(|index| (index.value, index.stride)),
            offset: place.offset,
            version,
        })
    }

    /// Takes note of whatever an instruction with no regions writes.
    pub fn write(&mut self, kind: &InstKind, facts: &mut Facts) {
        match kind.place().and_then(|place| self.field(place)) {
            Some(field) => {
                self.count += 1;
                self.by_class[self.effects.class(field.0) as usize].any = self.count;
                self.by_field.insert(field, self.count);
            }
            None => self.overwrite(self.effects.written_by(kind)),
        }
        if let InstKind::Store(place, value) = kind
            && let Some(contents) = self.contents(place)
        {
            facts.number(contents, *value);
        }
    }

    /// Any round but the first starts after the writes of the one before.
    pub fn enter_loop(&mut self, body: &Region) {
        self.overwrite(self.effects.written_in(body));
    }

    fn overwrite(&mut self, mut classes: Classes) {
        self.count += 1;
        while classes != 0 {
            self.by_class[classes.trailing_zeros() as usize] = Writes { any: self.count, anywhere: self.count };
            classes &= classes - 1;
        }
    }
}
