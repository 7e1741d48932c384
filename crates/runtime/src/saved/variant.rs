//! What compiled code assumes of a dispatch's arguments.

use umbel_backend::Compiler;
use umbel_ir::{Format, Kernel, ParamId, ParamKind};

use crate::{Error, Result, error::require};

/// The arguments that a [`SavedKernel`](crate::SavedKernel) is compiled for. By default no resources overlap, and each
/// array's last axis is adjacent in memory. Images need their formats.
///
/// ```
/// use umbel_runtime::{Format, Variant};
///
/// let variant = Variant::new().with_format("picture", Format::Rgba8Unorm).with_overlap("input", "output");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Variant {
    formats: Vec<(String, Format)>,
    axes: Vec<(String, Option<usize>)>,
    overlaps: Vec<[String; 2]>,
}

impl Variant {
    /// The likeliest arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says how an image stores its pixels.
    #[must_use]
    pub fn with_format(mut self, image: &str, format: Format) -> Self {
        self.formats.push((image.into(), format));
        self
    }

    /// Says which axis of an array is adjacent in memory, or that none is.
    #[must_use]
    pub fn with_adjacent_axis(mut self, array: &str, axis: Option<usize>) -> Self {
        self.axes.push((array.into(), axis));
        self
    }

    /// Says that two resources share memory.
    #[must_use]
    pub fn with_overlap(mut self, first: &str, second: &str) -> Self {
        self.overlaps.push([first, second].map(Into::into));
        self
    }

    /// The kernel, with its parameters as a dispatch of such arguments would set them.
    pub(super) fn fit(&self, kernel: &Kernel, compiler: &dyn Compiler) -> Result<Kernel> {
        let (mut fitted, name) = (kernel.clone(), kernel.name());
        let find = |wanted: &str, what: &str, is: fn(&ParamKind) -> bool| {
            let found = kernel.params.iter().position(|param| param.name == wanted && is(&param.kind));
            found.ok_or_else(|| Error::Invalid(format!("kernel `{name}` has no {what} `{wanted}`")))
        };
        for (image, _) in &self.formats {
            find(image, "image", |kind| matches!(kind, ParamKind::Image { .. }))?;
        }
        for (array, _) in &self.axes {
            find(array, "array", |kind| matches!(kind, ParamKind::Array { .. }))?;
        }
        for param in &mut fitted.params {
            let own = &param.name;
            param.aliases = None;
            match &mut param.kind {
                ParamKind::Array { rank, unit_axis, .. } => {
                    let chosen = self.axes.iter().rfind(|(array, _)| array == own);
                    let axis = chosen.map_or(Some(usize::from(*rank) - 1), |&(_, axis)| axis);
                    require!(axis.is_none_or(|axis| axis < (*rank).into()), "array `{own}` has only {rank} axes");
                    *unit_axis = axis.map(|axis| axis as u8);
                }
                ParamKind::Image { texel, format, native, .. } => {
                    let chosen = self.formats.iter().rfind(|(image, _)| image == own).map(|&(_, format)| format);
                    let missing = || Error::Invalid(format!("to compile kernel `{name}`, give the format of `{own}`"));
                    let chosen = chosen.or(*format).ok_or_else(missing)?;
                    require!(chosen.texel() == *texel, "image `{own}` reads as `{texel}`, and `{chosen:?}` does not");
                    (*format, *native) = (Some(chosen), compiler.has_native_images(chosen));
                }
                _ => {}
            }
        }
        for pair in &self.overlaps {
            let [first, second] =
                [0, 1].map(|at| find(&pair[at], "resource", |kind| !matches!(kind, ParamKind::Value(_))));
            join(&mut fitted, first?, second?);
        }
        Ok(fitted)
    }
}

/// Merges the alias groups of two resources.
fn join(kernel: &mut Kernel, first: usize, second: usize) {
    let [first, second] = [first, second].map(|index| kernel.alias_group(ParamId(index as u32)));
    let (kept, merged) = (first.min(second), first.max(second));
    for (index, param) in (0..).zip(&mut kernel.params) {
        if kept != merged && param.aliases.unwrap_or(ParamId(index)) == merged {
            param.aliases = Some(kept);
        }
    }
}

/// The variant with the same formats that assumes nothing else: any resources may overlap, and have any strides.
pub(super) fn general(fitted: &Kernel) -> Kernel {
    let mut kernel = fitted.clone();
    let first = kernel.params.iter().position(|param| param.is_resource()).map(|index| ParamId(index as u32));
    for (index, param) in (0..).zip(&mut kernel.params).filter(|(_, param)| param.is_resource()) {
        param.aliases = first.filter(|&first| first != ParamId(index));
        if let ParamKind::Array { unit_axis, .. } = &mut param.kind {
            *unit_axis = None;
        }
    }
    kernel
}
