//! How values lie in memory: as the host's `repr(C)` has them, on every device.

use std::sync::Arc;

use crate::Scalar;

/// The shape of a value in memory. Vectors and matrices are arrays.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// One scalar.
    Scalar(Scalar),
    /// Elements with no gap between them.
    Array {
        /// The layout of each element.
        element: Arc<Layout>,
        /// How many there are.
        len: u32,
    },
    /// Fields at given offsets.
    Struct {
        /// The fields, by rising offset.
        fields: Arc<[Field]>,
        /// The size in bytes, with padding.
        size: u32,
        /// The alignment in bytes.
        align: u32,
    },
}

/// One field of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Bytes from the start of the struct.
    pub offset: u32,
    /// What lies there.
    pub layout: Layout,
}

impl Layout {
    /// `len` elements in a row.
    pub fn array(element: impl Into<Layout>, len: u32) -> Self {
        Self::Array { element: Arc::new(element.into()), len }
    }

    /// The struct that C makes of these fields.
    pub fn structure(layouts: impl IntoIterator<Item = Layout>) -> Self {
        let (mut end, mut align) = (0u32, 1);
        let round_up = |size: u32, align| size.checked_next_multiple_of(align).unwrap_or(u32::MAX);
        let place = |layout: Layout| {
            let offset = round_up(end, layout.align());
            (end, align) = (offset.saturating_add(layout.size()), align.max(layout.align()));
            Field { offset, layout }
        };
        let fields = layouts.into_iter().map(place).collect();
        Self::Struct { fields, size: round_up(end, align), align }
    }

    /// The size in bytes. It saturates, and the verifier refuses such a layout.
    pub fn size(&self) -> u32 {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Array { element, len } => element.size().saturating_mul(*len),
            Self::Struct { size, .. } => *size,
        }
    }

    /// The alignment in bytes.
    pub fn align(&self) -> u32 {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Array { element, .. } => element.align(),
            Self::Struct { align, .. } => *align,
        }
    }

    /// Calls `visit` with the offset and type of each scalar, in order.
    pub fn for_each_scalar(&self, visit: &mut impl FnMut(u32, Scalar)) {
        self.scalars_from(0, visit);
    }

    fn scalars_from(&self, base: u32, visit: &mut impl FnMut(u32, Scalar)) {
        match self {
            Self::Scalar(scalar) => visit(base, *scalar),
            Self::Array { element, len } => {
                let size = element.size();
                (0..*len).for_each(|index| element.scalars_from(base + index * size, visit));
            }
            Self::Struct { fields, .. } => {
                fields.iter().for_each(|field| field.layout.scalars_from(base + field.offset, visit));
            }
        }
    }
}

impl From<Scalar> for Layout {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}
