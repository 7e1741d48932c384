//! The type of a resource's elements.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
};

use umbel_ir::{Layout, Scalar};

/// A layout, with what each dispatch asks of it worked out once.
#[derive(Clone, Debug)]
pub struct Element {
    layout: Layout,
    size: u32,
    align: u32,
    hash: u64,
}

impl Element {
    /// How an element lies in memory.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Its size in bytes.
    pub fn size(&self) -> u32 {
        self.size
    }
}

/// Takes the same time for any layout. Safety rests on the size and alignment alone, which are compared exactly.
impl PartialEq for Element {
    fn eq(&self, other: &Self) -> bool {
        (self.hash, self.size, self.align) == (other.hash, other.size, other.align)
    }
}

impl From<Layout> for Element {
    fn from(layout: Layout) -> Self {
        let mut hasher = DefaultHasher::new();
        layout.hash(&mut hasher);
        Self { size: layout.size(), align: layout.align(), hash: hasher.finish(), layout }
    }
}

impl From<Scalar> for Element {
    fn from(scalar: Scalar) -> Self {
        Layout::from(scalar).into()
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&self.layout))
    }
}

fn describe(layout: &Layout) -> String {
    match layout {
        Layout::Scalar(scalar) => scalar.to_string(),
        Layout::Array { element, len } => format!("[{}; {len}]", describe(element)),
        Layout::Struct { fields, size, .. } => {
            let fields: Vec<_> =
                fields.iter().map(|field| format!("{} at {}", describe(&field.layout), field.offset)).collect();
            format!("{{ {} }} of {size} bytes", fields.join(", "))
        }
    }
}
