//! Device values in Rust's format strings.
//!
//! A kernel's `print!` runs Rust's own formatting while it is traced. Host values become text there and then. A device
//! scalar leaves a hole with the options that it was given, so `Display` and `Debug` work on whatever is built of them.

use std::{
    any::type_name,
    cell::RefCell,
    fmt::{self, Alignment, Debug, Display, Formatter, Write},
};

use super::{
    Integer, Matrix, Matrix2, Matrix3, Matrix4, Number, Primitive, Quaternion, Real, Scalar, Vector2, Vector3, Vector4,
    address_of,
};
use crate::tracer::{Handle, without_site};

/// The format and the values of an [`umbel_ir::Message`].
#[derive(Default)]
pub(crate) struct Template {
    pub format: String,
    pub values: Vec<Handle>,
}

/// A piece of a format on its way through a `Formatter`, which passes on only text.
struct Mark {
    /// The text that stands for it, and that stays if something other than a [`Template`] is being written.
    stand_in: String,
    spelling: String,
    value: Option<(Handle, usize)>,
}

thread_local! {
    static MARK: RefCell<Option<Mark>> = const { RefCell::new(None) };
}

impl Template {
    pub fn of(arguments: fmt::Arguments<'_>) -> Self {
        let mut template = Self::default();
        if template.write_fmt(arguments).is_err() {
            without_site(|_| Err::<(), _>("a value in this message could not be formatted".into()));
        }
        template
    }

    /// The text, if there are no device values in it.
    pub fn text(&self) -> Option<String> {
        self.values.is_empty().then(|| self.format.replace("{{", "{").replace("}}", "}"))
    }
}

impl Write for Template {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let Some(mark) = MARK.with_borrow_mut(|mark| mark.take_if(|mark| mark.stand_in == text)) else {
            self.format.push_str(&text.replace('{', "{{").replace('}', "}}"));
            return Ok(());
        };
        self.format.push_str(&mark.spelling);
        if let Some((handle, address)) = mark.value {
            let mut value = [handle];
            without_site(|tracer| tracer.read(&mut value, tracer.is_home(handle, address).then_some(address)));
            self.values.extend(value);
        }
        Ok(())
    }
}

fn write_mark(
    f: &mut Formatter<'_>,
    stand_in: String,
    spelling: String,
    value: Option<(Handle, usize)>,
) -> fmt::Result {
    MARK.set(Some(Mark { stand_in: stand_in.clone(), spelling, value }));
    let result = f.write_str(&stand_in);
    MARK.set(None);
    result
}

fn hole<T: Primitive>(value: &Scalar<T>, style: &str, f: &mut Formatter<'_>) -> fmt::Result {
    let mut spelling = String::from("{:");
    if let Some(side) = f.align() {
        spelling.push(f.fill());
        spelling.push(match side {
            Alignment::Left => '<',
            Alignment::Center => '^',
            Alignment::Right => '>',
        });
    }
    let flags = [(f.sign_plus(), '+'), (f.alternate(), '#'), (f.sign_aware_zero_pad(), '0')];
    spelling.extend(flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)));
    spelling.extend(f.width().filter(|&width| width > 0).map(|width| width.to_string()));
    spelling.extend(f.precision().map(|precision| format!(".{precision}")));
    spelling.extend([style, "}"]);
    // Before a `<`, `^` or `>` of the text, the brace of `{:}` would be read as a fill.
    if spelling == "{:}" {
        spelling = "{}".into();
    }
    write_mark(f, format!("<device {}>", T::SCALAR), spelling, Some((value.0, address_of(value))))
}

/// Shows what `write` writes only in the threads where `condition` holds.
pub(crate) fn section(
    f: &mut Formatter<'_>,
    condition: Scalar<bool>,
    write: impl FnOnce(&mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    write_mark(f, "<".into(), "{(}".into(), Some((condition.0, 0)))?;
    write(f)?;
    write_mark(f, ">".into(), "{)}".into(), None)
}

macro_rules! styles {
    ($($trait:ident $class:ident $style:literal;)*) => {$(
        /// In a kernel's `print!` or `panic!`, the value that each thread has. Anywhere else, the type alone.
        impl<T: $class> fmt::$trait for Scalar<T> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                hole(self, $style, f)
            }
        }
    )*};
}

styles! {
    Display Primitive ""; Debug Primitive "?"; LowerExp Number "e"; UpperExp Number "E";
    LowerHex Integer "x"; UpperHex Integer "X"; Octal Integer "o"; Binary Integer "b";
}

/// `[a, b, c]`, with the options applied to each.
fn list<I>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = I>,
    write: fn(I, &mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    f.write_str("[")?;
    for (index, item) in items.into_iter().enumerate() {
        f.write_str(if index > 0 { ", " } else { "" })?;
        write(item, f)?;
    }
    f.write_str("]")
}

/// The last word of a host type's name, unless it is an array.
fn host_name<T>() -> Option<&'static str> {
    type_name::<T>().rsplit("::").next().filter(|name| !name.ends_with(']'))
}

macro_rules! compounds {
    ($($value:ident<$class:ident> $host:ident $debug:ident: $($field:ident)*;)*) => {$(
        impl<T: $class> Display for $value<T> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                list(f, [$(&self.$field),*], Display::fmt)
            }
        }

        impl<T: $class> Debug for $value<T> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                match host_name::<T::$host>() {
                    Some(name) => compounds!(@ $debug f name self $($field)*),
                    None => f.debug_list().entries([$(&self.$field),*]).finish(),
                }
            }
        }
    )*};
    (@ tuple $f:ident $name:ident $value:ident $($field:ident)*) => {
        $f.debug_tuple($name)$(.field(&$value.$field))*.finish()
    };
    (@ named $f:ident $name:ident $value:ident $($field:ident)*) => {
        $f.debug_struct($name)$(.field(stringify!($field), &$value.$field))*.finish()
    };
}

compounds! {
    Vector2<Primitive> Vec2 tuple: x y;
    Vector3<Primitive> Vec3 tuple: x y z;
    Vector4<Primitive> Vec4 tuple: x y z w;
    Quaternion<Real> Quat tuple: x y z w;
    Matrix2<Real> Mat2 named: x_axis y_axis;
    Matrix3<Real> Mat3 named: x_axis y_axis z_axis;
    Matrix4<Real> Mat4 named: x_axis y_axis z_axis w_axis;
}

impl<T: Number, const R: usize, const C: usize> Display for Matrix<T, R, C> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        list(f, &self.columns, |column, f| list(f, column, Display::fmt))
    }
}

impl<T: Number, const R: usize, const C: usize> Debug for Matrix<T, R, C> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mat").field("columns", &self.columns).finish()
    }
}
