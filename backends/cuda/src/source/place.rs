//! Memory in C++: how each root is declared, and the expression for a place in it.

use std::collections::BTreeSet;

use umbel_ir::{ArgumentLayout, Kernel, Layout, LocalId, ParamId, Place, Root, Scalar, Value};

use super::{
    expression::operand,
    text::{Text, identifier},
};

/// The most bytes that one instruction loads or stores.
const WIDEST_ACCESS: u32 = 16;
/// A larger element is seldom moved whole.
const LARGEST_WIDE: u32 = 256;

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
    /// For elements whose size lets their fields move together, if the buffer starts at a multiple of that size.
    wide: Option<Wide>,
}

/// An element as a union of arrays, one for each of its types. The proved entry aligns it more than its fields need.
struct Wide {
    size: u32,
    alignment: u32,
    types: BTreeSet<Scalar>,
}

impl Wide {
    fn of(element: &Layout) -> Option<Self> {
        let (size, mut types) = (element.size(), BTreeSet::new());
        if !(2..=LARGEST_WIDE).contains(&size) {
            return None;
        }
        element.for_each_scalar(&mut |_, ty| _ = types.insert(stored(ty)));
        let alignment = 1 << (size | WIDEST_ACCESS).trailing_zeros();
        types.iter().any(|ty| ty.size() < alignment).then_some(Self { size, alignment, types })
    }
}

impl Resource {
    fn new(kernel: &Kernel, id: ParamId, has_barrier: bool) -> Option<Self> {
        let param = &kernel.params[id.index()];
        let element = param.element()?;
        let unit = sole_type(&element);
        let others = (0..).map(ParamId).zip(&kernel.params);
        let aliases = others.filter(|&(other, _)| other != id && kernel.alias_group(other) == kernel.alias_group(id));
        let aliases: Vec<_> = aliases.map(|(_, alias)| alias).collect();
        let is_contested = aliases.iter().any(|alias| alias.writable || param.writable);
        // C++ takes accesses of different types to be of different memory, unless they are volatile.
        let is_punned = |other: Layout| other != element && (unit.is_none() || sole_type(&other) != unit);
        let qualifier = match aliases.iter().filter_map(|alias| alias.element()).any(is_punned) {
            true if is_contested => "volatile ",
            _ if param.writable => "",
            _ => "const ",
        };
        Some(Self {
            param: id,
            array: Array { name: format!("p{}_{}", id.0, identifier(&param.name)), sole_type: unit, qualifier },
            // `__restrict__` would also promise that no other thread changes the memory across a barrier.
            is_restricted: !(is_contested || param.writable && has_barrier),
            wide: Wide::of(&element).filter(|_| !is_contested),
        })
    }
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
        let resources =
            (0..kernel.params.len() as u32).filter_map(|id| Resource::new(kernel, ParamId(id), has_barrier));
        let mut end = 0u32;
        let shared_offsets = kernel.shared.iter().map(|variable| {
            let offset = end.next_multiple_of(variable.layout.align().min(WIDEST_ACCESS));
            end = offset + variable.layout.size();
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
        self.resources.iter().map(|resource| resource.wide.as_ref().map_or(1, |wide| wide.alignment)).collect()
    }

    /// The resources as a function's parameters and as a call's arguments, each after a comma.
    pub fn parameters(&self) -> (String, String) {
        let both = self.resources.iter().map(|Resource { array, is_restricted, .. }| {
            let restrict = if *is_restricted { " __restrict__" } else { "" };
            (format!(", {}{restrict} {}", array.pointer(), array.name), format!(", {}", array.name))
        });
        both.unzip()
    }

    pub fn write_tables(&self, text: &mut Text<'_>) {
        for (index, table) in self.kernel.tables.iter().enumerate() {
            text.line(format!("static __device__ const u64 table{index}[] = {{"));
            for row in table.bytes.chunks(48) {
                let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
                text.line(row.chunks(8).fold("   ".to_owned(), |line, bytes| format!("{line} {:#x},", word(bytes))));
            }
            text.line("    0\n};");
        }
    }

    /// What the body starts with.
    pub fn write_declarations(&self, text: &mut Text<'_>) {
        for Resource { param, wide, .. } in &self.resources {
            let Some(Wide { size, alignment, types }) = wide else { continue };
            let natural = types.iter().map(|ty| ty.size()).fold(1, u32::max);
            let members: String = types.iter().map(|ty| format!("{ty} {ty}s[{}]; ", size / ty.size())).collect();
            text.line(format!("union alignas(proved ? {alignment} : {natural}) Element{} {{ {members}}};", param.0));
        }
        for (index, offset) in self.shared_offsets.iter().enumerate() {
            let array = self.shared(index);
            text.line(format!("{0} const {1} = ({0})((u8*)shared_memory + {offset});", array.pointer(), array.name));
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
        let mut offset = place.offset;
        let array = match place.root {
            Root::Resource(param) => {
                let resource = &self.resources[self.resources.partition_point(|resource| resource.param < param)];
                let Array { name, qualifier, .. } = &resource.array;
                if resource.wide.is_some() {
                    let field = index(self.kernel.terms(place).skip(1), offset, ty.size(), "u");
                    let (number, element) = (param.0, operand(place.coords[0]));
                    return format!("(({qualifier}Element{number}*){name})[{element}].{}s[{field}]", stored(ty));
                }
                &resource.array
            }
            Root::Argument(param) => {
                offset += self.argument_offsets[param.index()];
                &bytes("arguments.bytes".into())
            }
            Root::Local(local) => &self.local(local),
            Root::Shared(shared) => &self.shared(shared.index()),
            Root::Table(table) => &bytes(format!("(const u8*)table{}", table.0)),
        };
        // Only a resource can be 4 GiB or more.
        let suffix = if matches!(place.root, Root::Resource(_)) { "ull" } else { "u" };
        let (name, index) = (&array.name, index(self.kernel.terms(place), offset, array.unit().size(), suffix));
        match array.sole_type {
            Some(_) => format!("{name}[{index}]"),
            None => format!("*({}{}*)({name} + {index})", array.qualifier, stored(ty)),
        }
    }
}

/// An address in bytes as a count of units. `suffix` gives its literals the type that the sum is done in.
fn index(terms: impl Iterator<Item = (Value, u32)>, offset: u32, unit: u32, suffix: &str) -> String {
    let (mut fixed, mut varying) = (u64::from(offset), Vec::new());
    for (value, stride) in terms {
        match value {
            Value::Const(index) => fixed = fixed.wrapping_add(index.bits() * u64::from(stride)),
            Value::Var(_) => varying.push((operand(value), stride / unit)),
        }
    }
    match (&varying[..], fixed / u64::from(unit)) {
        ([(only, 1)], 0) => only.clone(),
        (_, fixed) => {
            let products = varying.iter().map(|(value, stride)| format!("{stride}{suffix} * {value}"));
            let fixed = (fixed > 0 || varying.is_empty()).then(|| format!("{fixed}{suffix}"));
            products.chain(fixed).collect::<Vec<_>>().join(" + ")
        }
    }
}
