//! Layouts, and the paths of places through them.

use rustc_hash::FxHashMap;

use super::{Checked, MAX_LAYOUT_NESTING, require};
use crate::{Field, Index, Layout, Scalar, Variable};

/// The most bytes in one layout, and in a group of variables. Sums of two such sizes fit in a `u32`.
pub const MAX_SIZE: u32 = 1 << 30;
/// The most arrays, structs and scalars that it takes to spell one layout. Parts may be shared, so a few bytes can
/// describe a tree too large to hash or print.
const MAX_PARTS: u64 = 1 << 20;
const MAX_ALIGN: u32 = 256;

#[derive(Clone, Copy)]
struct Shape {
    depth: u32,
    parts: u64,
}

/// Checks layouts, each shared struct only once.
#[derive(Default)]
pub struct Layouts(FxHashMap<(*const [Field], u32, u32), Shape>);

impl Layouts {
    /// The size of a layout, if it is valid.
    pub fn size(&mut self, layout: &Layout) -> Checked<u32> {
        self.shape(layout, 0).map(|_| layout.size())
    }

    /// Checks variables that will lie side by side.
    pub fn variables(&mut self, variables: &[Variable], what: &str) -> Checked {
        let mut total = 0;
        for variable in variables {
            total += self.size(&variable.layout)? + variable.layout.align();
            require!(total <= MAX_SIZE, "{what} may take at most {MAX_SIZE} bytes");
        }
        Ok(())
    }

    fn shape(&mut self, layout: &Layout, depth: u32) -> Checked<Shape> {
        require!(depth <= MAX_LAYOUT_NESTING, "a type is nested more than {MAX_LAYOUT_NESTING} deep");
        let shape = match layout {
            Layout::Scalar(_) => Shape { depth: 0, parts: 1 },
            Layout::Array { element, .. } => {
                let inner = self.shape(element, depth + 1)?;
                require!(element.size() > 0, "an array's elements have no size");
                Shape { depth: inner.depth + 1, parts: inner.parts + 1 }
            }
            Layout::Struct { fields, size, align } => {
                let key = (&raw const **fields, *size, *align);
                let shape = match self.0.get(&key) {
                    Some(shape) => *shape,
                    None => self.structure(fields, *size, *align, depth)?,
                };
                self.0.insert(key, shape);
                shape
            }
        };
        require!(depth + shape.depth <= MAX_LAYOUT_NESTING, "a type is nested more than {MAX_LAYOUT_NESTING} deep");
        require!(shape.parts <= MAX_PARTS, "a type has more than {MAX_PARTS} parts");
        require!(layout.size() <= MAX_SIZE, "a type may take at most {MAX_SIZE} bytes");
        Ok(shape)
    }

    fn structure(&mut self, fields: &[Field], size: u32, align: u32, depth: u32) -> Checked<Shape> {
        require!(size <= MAX_SIZE, "a type may take at most {MAX_SIZE} bytes");
        require!(align.is_power_of_two() && align <= MAX_ALIGN, "a struct cannot have an alignment of {align}");
        require!(size.is_multiple_of(align), "a struct's size, {size}, is no multiple of its alignment, {align}");
        let (mut shape, mut end) = (Shape { depth: 0, parts: 1 }, 0);
        for Field { offset, layout } in fields {
            let inner = self.shape(layout, depth + 1)?;
            shape = Shape { depth: shape.depth.max(inner.depth + 1), parts: shape.parts + inner.parts };
            require!(*offset >= end, "the field at byte {offset} overlaps the one before it");
            require!(
                offset.is_multiple_of(layout.align()) && layout.align() <= align,
                "the field at byte {offset} is not aligned"
            );
            end = offset.saturating_add(layout.size());
            require!(end <= size, "the field at byte {offset} ends past its struct's {size} bytes");
        }
        Ok(shape)
    }
}

impl Layout {
    /// The scalar that a place's path leads to, if there is one for all indices in range.
    pub(crate) fn follow(&self, mut indices: &[Index], mut offset: u32) -> Option<Scalar> {
        let mut layout = self;
        loop {
            layout = match layout {
                Self::Scalar(scalar) => return (offset == 0 && indices.is_empty()).then_some(*scalar),
                Self::Array { element, len } => {
                    let stride = element.size();
                    let skipped = offset.checked_div(stride).filter(|skipped| skipped < len)?;
                    if skipped == 0 && indices.first().is_some_and(|next| (next.stride, next.len) == (stride, *len)) {
                        indices = &indices[1..];
                    }
                    offset %= stride;
                    element
                }
                Self::Struct { fields, .. } => {
                    let field = fields[..fields.partition_point(|field| field.offset <= offset)].last()?;
                    offset -= field.offset;
                    &field.layout
                }
            };
        }
    }
}
