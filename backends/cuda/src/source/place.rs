//! Memory in C++: how each root is declared, and the expression for a place in it.

use umbel_ir::{ArgumentLayout, Kernel, Layout, LocalId, ParamId, Place, Root, Scalar, Value};

use super::{
    expression::operand,
    text::{Text, identifier},
};

/// The most bytes that one instruction loads or stores.
const WIDEST_ACCESS: u32 = 16;

/// The type that a scalar has in memory. A `bool` may be any byte there.
fn stored(ty: Scalar) -> Scalar {
    match ty {
        Scalar::Bool => Scalar::U8,
        Scalar::F16 => Scalar::U16,
        _ => ty,
    }
}

/// The type of every scalar of a layout, if they have one and it can be declared as an array of them.
fn sole_type(layout: &Layout) -> Option<Scalar> {
    match layout {
        Layout::Scalar(ty) => Some(stored(*ty)),
        Layout::Array { element, .. } => sole_type(element),
        Layout::Struct { fields, .. } => {
            let mut types = fields.iter().map(|field| sole_type(&field.layout));
            let first = types.next()??;
            types.all(|ty| ty == Some(first)).then_some(first)
        }
    }
}

/// A root as C++ sees it.
struct Array {
    name: String,
    /// With `None` it is bytes, and each access casts.
    sole_type: Option<Scalar>,
    /// What goes before the type in a pointer to it.
    qualifier: &'static str,
}

impl Array {
    fn unit(&self) -> Scalar {
        self.sole_type.unwrap_or(Scalar::U8)
    }

    fn pointer(&self) -> String {
        format!("{}{}*", self.qualifier, self.unit())
    }
}

struct Resource {
    param: ParamId,
    array: Array,
    is_restricted: bool,
    /// What the proved entry takes its address to be a multiple of, so that an element's fields move together.
    wide_alignment: Option<u32>,
}

/// The roots of one kernel.
pub(super) struct Memory<'k> {
    kernel: &'k Kernel,
    argument_offsets: Vec<u32>,
    resources: Vec<Resource>,
    shared_offsets: Vec<u32>,
    /// A multiple of 16.
    pub shared_size: u32,
}

impl<'k> Memory<'k> {
    pub fn new(kernel: &'k Kernel, has_barrier: bool) -> Self {
        let params = || (0..).map(ParamId).zip(&kernel.params);
        let resources = params().filter_map(|(id, param)| {
            let element = param.element()?;
            let group: Vec<_> =
                params().filter(|&(other, _)| kernel.alias_group(other) == kernel.alias_group(id)).collect();
            let is_changed = group.iter().any(|(_, member)| member.writable);
            let sole_type = sole_type(&element);
            // C++ takes accesses of different types to be of different memory, unless they are volatile.
            let is_punned = group.len() > 1
                && group.iter().any(|(_, member)| {
                    member.element().is_some_and(|other| {
                        other != element && (sole_type.is_none() || self::sole_type(&other) != sole_type)
                    })
                });
            let qualifier = if is_changed && is_punned {
                "volatile "
            } else if param.writable {
                ""
            } else {
                "const "
            };
            let alignment = 1 << (element.size() | WIDEST_ACCESS).trailing_zeros();
            Some(Resource {
                param: id,
                array: Array { name: format!("p{}_{}", id.0, identifier(&param.name)), sole_type, qualifier },
                // `__restrict__` would also promise that no other thread changes the memory across a barrier.
                is_restricted: !is_changed || group.len() == 1 && !has_barrier,
                wide_alignment: (!matches!(element, Layout::Scalar(_))
                    && alignment > sole_type.map_or(1, Scalar::size))
                .then_some(alignment),
            })
        });
        let mut end = 0u32;
        let shared_offsets = kernel.shared.iter().map(|variable| {
            let size = variable.layout.size();
            let offset = end.next_multiple_of(variable.layout.align().min(WIDEST_ACCESS));
            end = offset + size;
            offset
        });
        Self {
            kernel,
            argument_offsets: ArgumentLayout::of(&kernel.params).offsets,
            resources: resources.collect(),
            shared_offsets: shared_offsets.collect(),
            shared_size: end.next_multiple_of(WIDEST_ACCESS),
        }
    }

    pub fn alignments(&self) -> Vec<u32> {
        self.resources.iter().map(|resource| resource.wide_alignment.unwrap_or(1)).collect()
    }

    /// The resources as a function's parameters and as a call's arguments, each after a comma.
    pub fn parameters(&self) -> (String, String) {
        let both = self.resources.iter().map(|Resource { array, is_restricted, .. }| {
            let restrict = if *is_restricted { " __restrict__" } else { "" };
            (format!(", {}{restrict} {}", array.pointer(), array.name), format!(", {}", array.name))
        });
        both.unzip()
    }

    pub fn write_globals(&self, text: &mut Text<'_>) {
        if !self.kernel.shared.is_empty() {
            text.line("struct alignas(16) Chunk { u8 bytes[16]; };\nextern __shared__ Chunk shared_memory[];");
        }
        for (index, table) in self.kernel.tables.iter().enumerate() {
            text.line(format!("static __device__ const u64 table{index}[] = {{"));
            for row in table.bytes.chunks(48) {
                let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
                text.line(row.chunks(8).fold("   ".to_owned(), |line, bytes| format!("{line} {:#x},", word(bytes))));
            }
            text.line("    0\n};");
        }
    }

    pub fn write_pointers(&self, text: &mut Text<'_>) {
        for Resource { array, wide_alignment, .. } in &self.resources {
            if let Some(alignment) = wide_alignment {
                let (name, pointer) = (&array.name, array.pointer());
                text.statement(format!(
                    "if (proved) {name} = ({pointer})__builtin_assume_aligned((const void*){name}, {alignment});"
                ));
            }
        }
        for (index, offset) in self.shared_offsets.iter().enumerate() {
            let array = self.shared(index);
            text.statement(format!(
                "{0} const {1} = ({0})((u8*)shared_memory + {offset});",
                array.pointer(),
                array.name
            ));
        }
    }

    fn shared(&self, index: usize) -> Array {
        Array { name: format!("shared{index}"), sole_type: sole_type(&self.kernel.shared[index].layout), qualifier: "" }
    }

    fn local(&self, local: LocalId) -> Array {
        let sole_type = sole_type(&self.kernel.main.locals[local.index()].layout);
        Array { name: format!("local{}", local.0), sole_type, qualifier: "" }
    }

    /// The statement that brings a local into scope.
    pub fn declare(&self, local: LocalId) -> String {
        let (array, layout) = (self.local(local), &self.kernel.main.locals[local.index()].layout);
        let len = (layout.size() / array.unit().size()).max(1);
        let alignment = if array.sole_type.is_some() { "" } else { "alignas(8) " };
        format!("{alignment}{} {}[{len}] = {{}};", array.unit(), array.name)
    }

    /// An lvalue of the type that `ty` is stored as.
    pub fn lvalue(&self, place: &Place, ty: Scalar) -> String {
        let bytes = |name: String| Array { name, sole_type: None, qualifier: "const " };
        let mut offset = u64::from(place.offset);
        let array = match place.root {
            Root::Resource(param) => {
                &self.resources[self.resources.partition_point(|resource| resource.param < param)].array
            }
            Root::Argument(param) => {
                offset += u64::from(self.argument_offsets[param.index()]);
                &bytes("arguments.bytes".into())
            }
            Root::Local(local) => &self.local(local),
            Root::Shared(shared) => &self.shared(shared.index()),
            Root::Table(table) => &bytes(format!("(const u8*)table{}", table.0)),
        };
        // Only a resource can be 4 GiB or more.
        let suffix = if matches!(place.root, Root::Resource(_)) { "ull" } else { "u" };
        let unit = array.unit().size();
        let mut terms = Vec::new();
        for (value, stride) in self.kernel.terms(place) {
            match value {
                Value::Const(index) => offset = offset.wrapping_add(index.bits() * u64::from(stride)),
                Value::Var(_)
                    if stride == unit && place.indices.len() + place.coords.len() == 1 && place.offset == 0 =>
                {
                    terms.push(operand(value));
                }
                Value::Var(_) => terms.push(format!("{}{suffix} * {}", stride / unit, operand(value))),
            }
        }
        if offset > 0 || terms.is_empty() {
            terms.push((offset / u64::from(unit)).to_string() + if offset > i32::MAX as u64 { "ull" } else { "" });
        }
        let (name, index) = (&array.name, terms.join(" + "));
        match array.sole_type {
            Some(_) => format!("{name}[{index}]"),
            None => format!("*({}{}*)({name} + {index})", array.qualifier, stored(ty)),
        }
    }
}
