//! What a type's spelling says about it. A macro can know no more.

use syn::{Type, parse_quote_spanned, spanned::Spanned};

const SCALARS: [&str; 12] =
    ["Bool", "Byte", "Short", "Int", "Long", "UByte", "UShort", "UInt", "ULong", "Half", "Float", "Double"];

/// The type without parentheses, and without the invisible ones round a macro's argument.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Paren(inner) => bare(&inner.elem),
        Type::Group(inner) => bare(&inner.elem),
        ty => ty,
    }
}

/// The last word of a path.
pub fn name(ty: &Type) -> String {
    let Type::Path(path) = bare(ty) else { return String::new() };
    path.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

/// Whether it is one of the language's scalars, vectors and matrices.
pub fn is_built_in(ty: &Type) -> bool {
    let name = name(ty);
    let sizes = ["2x2", "2x3", "2x4", "3x2", "3x3", "3x4", "4x2", "4x3", "4x4", "2", "3", "4", "Quat"];
    let stem = sizes.iter().find_map(|size| name.strip_suffix(size)).unwrap_or(&name);
    let generic =
        matches!(bare(ty), Type::Path(path) if path.path.segments.iter().any(|part| !part.arguments.is_none()));
    SCALARS.contains(&stem) || generic && ["Scalar", "Vector", "Matrix", "Quaternion"].contains(&stem)
}

/// Whether it is surely a device value, so that a host value in its place should become a constant.
pub fn is_device(ty: &Type) -> bool {
    match bare(ty) {
        Type::Array(array) => is_device(&array.elem),
        Type::Tuple(tuple) => !tuple.elems.is_empty() && tuple.elems.iter().all(is_device),
        ty => is_built_in(ty) || name(ty).ends_with("Expr"),
    }
}

pub fn is_number(ty: &Type) -> bool {
    ["i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f32", "f64"].contains(&name(ty).as_str())
}

pub fn is_resource(ty: &Type) -> bool {
    ["Slice", "Array1", "Array2", "Array3", "Array4", "Image2d", "Image3d", "Bindless", "Bytes", "Soa"]
        .contains(&name(ty).as_str())
}

/// Whether a buffer could hold it.
fn may_be_value(ty: &Type) -> bool {
    let host = ["usize", "isize", "char", "String", "Vec", "Box", "Rc", "Arc", "Option", "Buffer"];
    match bare(ty) {
        Type::Array(array) => may_be_value(&array.elem),
        Type::Path(_) => !is_device(ty) && !is_resource(ty) && !host.contains(&name(ty).as_str()),
        _ => false,
    }
}

/// Makes `&[T]` a reference to device memory: always in a kernel's parameters, elsewhere unless `T` rules that out.
pub fn slice_to_memory(ty: &mut Type, always: bool) {
    if let Type::Reference(mut reference) = bare(ty).clone()
        && let Type::Slice(slice) = bare(&reference.elem)
        && (always || may_be_value(&slice.elem))
    {
        let (language, element) = (crate::language(), &slice.elem);
        *reference.elem = parse_quote_spanned!(element.span()=> #language::Slice<#element>);
        *ty = Type::Reference(reference);
    }
}

/// Whether it holds an `impl Trait`, which a `let` cannot name.
pub fn is_opaque(ty: &Type) -> bool {
    struct Finder(bool);
    impl syn::visit::Visit<'_> for Finder {
        fn visit_type_impl_trait(&mut self, _: &syn::TypeImplTrait) {
            self.0 = true;
        }
    }
    let mut finder = Finder(false);
    syn::visit::Visit::visit_type(&mut finder, ty);
    finder.0
}
