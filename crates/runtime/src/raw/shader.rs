//! A compiled kernel and its variants.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use umbel_backend as backend;
use umbel_ir::{ArgumentLayout, Format, Kernel, Param, ParamId, ParamKind, Role};

use super::{Argument, Element, derived::Derived, tape::Adjoints};
use crate::{Device, Error, Result, Stream, compile, limits, saved::Trusted};

/// A kernel that is ready to run on one device. A clone is a handle to the same code.
#[derive(Clone)]
pub struct Shader {
    pub(super) program: Arc<Program>,
    pub(super) device: Device,
}

impl Shader {
    /// Verifies a traced kernel, checks it against the device's limits and compiles it for the likeliest arguments:
    /// resources that do not overlap, and arrays whose last axis is adjacent in memory. Any other variant, and any
    /// kernel with an image whose format is not set, is compiled by the first dispatch that needs it.
    ///
    /// It refuses a kernel without bounds checks, which takes `unsafe` to make.
    pub fn new(device: &Device, kernel: Kernel) -> Result<Self> {
        if kernel.options.unchecked {
            let name = kernel.name();
            return Err(Error::Invalid(format!(
                "kernel `{name}` has no bounds checks; only an `unsafe fn` marked `#[kernel(unchecked)]` may leave them out"
            )));
        }
        Self::expecting(device, kernel, &[])
    }

    /// As [`new`](Self::new) for each kernel, on as many cores as there are.
    pub fn new_all(device: &Device, kernels: Vec<Kernel>) -> Result<Vec<Self>> {
        compile::in_parallel(kernels, |kernel| Self::new(device, kernel))
    }

    /// As [`new`](Self::new), for a kernel whose last arguments are already known.
    pub(crate) fn expecting(device: &Device, kernel: Kernel, last: &[Argument<'_>]) -> Result<Self> {
        compile::on_large_stack(|| {
            let program = Program::new(device, kernel)?;
            program.prepare(device, last)?;
            Ok(Self { program: program.into(), device: device.clone() })
        })
    }

    /// As [`new`](Self::new), for a kernel that comes with compiled code.
    pub(crate) fn with_code(device: &Device, kernel: Kernel, saved: Trusted) -> Result<Self> {
        compile::on_large_stack(|| {
            let program = Program { saved, ..Program::new(device, kernel)? };
            program.prepare(device, &[])?;
            Ok(Self { program: program.into(), device: device.clone() })
        })
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The kernel as it was traced.
    pub fn kernel(&self) -> &Kernel {
        &self.program.kernel
    }

    /// Queues a run of `size` threads, with one argument for each parameter but the [pools](Role::Pool).
    #[inline]
    pub fn dispatch(&self, stream: &Stream, size: [u32; 3], arguments: &[Argument<'_>]) -> Result<()> {
        self.program.dispatch(&self.device, stream, size, arguments)
    }
}

impl fmt::Debug for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shader({} on {})", self.kernel().name(), self.device.info().id)
    }
}

/// What compiled code assumes of one resource argument.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Fit {
    /// The first resource of its alias group, counted among the resources.
    pub group: u32,
    pub unit_axis: Option<u8>,
    pub format: Option<Format>,
    pub native: bool,
}

/// What a dispatch needs to know of one parameter.
pub(super) struct Slot {
    pub offset: usize,
    /// The type of a value, or of a buffer's or an array's elements.
    pub element: Option<Element>,
}

/// A list that only grows, so that a dispatch searches it with no lock.
struct Variant {
    fits: Box<[Fit]>,
    code: Code,
    next: OnceLock<Box<Variant>>,
}

pub(super) struct Code {
    pub shader: Arc<dyn backend::Shader>,
    pub axes: [u8; 3],
}

/// A shader without its device, which may therefore own it.
pub(super) struct Program {
    pub kernel: Kernel,
    pub slots: Vec<Slot>,
    pub block_size: usize,
    pub prints: bool,
    pub binding_limit: u64,
    pub groups_by_buffer: bool,
    pub adjoints: Adjoints,
    pub derived: Derived,
    /// Whether it takes bindless arrays.
    pub is_bindless: bool,
    pub argument_count: usize,
    variants: OnceLock<Box<Variant>>,
    compiling: Mutex<()>,
    saved: Trusted,
}

impl Program {
    pub fn new(device: &Device, kernel: Kernel) -> Result<Self> {
        compile::verify(&kernel)?;
        limits::check_kernel(device.info(), &kernel)?;
        let layout = ArgumentLayout::of(&kernel.bound_params());
        let slot = |(param, offset): (&Param, u32)| {
            let element = if param.is_resource() { param.element() } else { Some(param.record()) };
            Slot { offset: offset as usize, element: element.map(Element::from) }
        };
        Ok(Self {
            slots: kernel.params.iter().zip(layout.offsets).map(slot).collect(),
            block_size: layout.size as usize,
            prints: kernel.prints(),
            binding_limit: device.info().limits.binding_size,
            groups_by_buffer: device.0.backend.target().groups_by_buffer,
            is_bindless: kernel.params.iter().any(|param| matches!(param.role, Role::Slots | Role::Pool)),
            argument_count: kernel.arguments().count(),
            derived: Derived::default(),
            kernel,
            adjoints: Adjoints::default(),
            variants: OnceLock::new(),
            compiling: Mutex::new(()),
            saved: Trusted::default(),
        })
    }

    /// Builds the likeliest variant, where there is one.
    fn prepare(&self, device: &Device, last: &[Argument<'_>]) -> Result<()> {
        let (params, count) = (&self.kernel.params, self.argument_count);
        let (mut fits, mut is_certain) = (Vec::new(), true);
        for (index, param) in params.iter().enumerate().filter(|(_, param)| param.is_resource()) {
            let known =
                (index + last.len()).checked_sub(count).and_then(|index| last.get(index)).map(|known| known.fit());
            let fit = known.unwrap_or_else(|| match param.kind {
                ParamKind::Array { rank, .. } => Fit { unit_axis: Some(rank - 1), ..Fit::default() },
                ParamKind::Image { texel, format, native, .. } => {
                    is_certain &= format.is_some();
                    let any = Format::ALL.iter().copied().rfind(|format| format.texel() == texel);
                    Fit { format: format.or(any), native, ..Fit::default() }
                }
                _ => Fit::default(),
            });
            fits.push(Fit { group: fits.len() as u32, ..fit });
        }
        if is_certain {
            self.add_variant(device, &fits)?;
        } else if limits::check_locals(device.info(), &self.kernel).is_err() {
            // Only lowering tells whether the locals are too large, and the user should hear of it now.
            compile::lower(device, &self.fitted(&fits))?;
        }
        Ok(())
    }

    #[inline]
    pub fn code(&self, device: &Device, fits: &[Fit]) -> Result<&Code> {
        self.find(fits).or_else(|_| compile::on_large_stack(|| self.add_variant(device, fits)))
    }

    /// The variant, or the end of the list.
    #[inline]
    fn find(&self, fits: &[Fit]) -> Result<&Code, &OnceLock<Box<Variant>>> {
        let mut link = &self.variants;
        while let Some(variant) = link.get() {
            if *variant.fits == *fits {
                return Ok(&variant.code);
            }
            link = &variant.next;
        }
        Err(link)
    }

    #[cold]
    fn add_variant(&self, device: &Device, fits: &[Fit]) -> Result<&Code> {
        let _compiling = self.compiling.lock();
        self.find(fits).or_else(|end| {
            let shader = self.saved.build(device, &self.fitted(fits))?;
            let code = Code { axes: shader.source().axes, shader };
            Ok(&end.get_or_init(|| Box::new(Variant { fits: fits.into(), code, next: OnceLock::new() })).code)
        })
    }

    fn fitted(&self, fits: &[Fit]) -> Kernel {
        let mut kernel = self.kernel.clone();
        let resources: Vec<_> = (0..kernel.params.len()).filter(|&index| kernel.params[index].is_resource()).collect();
        for (&index, fit) in resources.iter().zip(fits) {
            let (param, leader) = (&mut kernel.params[index], resources[fit.group as usize]);
            param.aliases = (leader != index).then_some(ParamId(leader as u32));
            match &mut param.kind {
                ParamKind::Array { unit_axis, .. } => *unit_axis = fit.unit_axis,
                ParamKind::Image { format, native, .. } => (*format, *native) = (fit.format, fit.native),
                ParamKind::Value(_) | ParamKind::Buffer(_) => {}
            }
        }
        kernel
    }
}
