//! Checks a dispatch's arguments and hands them to the back end. For 16 resources and 512 bytes of arguments, and a
//! variant that is already compiled, nothing here allocates.

use std::sync::Arc;

use smallvec::SmallVec;
use umbel_backend::{Binding, Command, Dispatch};
use umbel_ir::{Descriptor, Param, ParamKind, Role};

use super::{
    Accel, Array, Bindless, Buffer, Image,
    graph::Recordable,
    memory::Span,
    shader::{Fit, Program, Slot},
};
use crate::{Device, Error, Result, Stream, error::require, limits, stream::Access};

type PerResource<T> = SmallVec<[T; 16]>;

/// What a dispatch passes for one parameter.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// The bytes of a value, as its layout has them.
    Value(&'a [u8]),
    /// A buffer.
    Buffer(&'a Buffer),
    /// An array.
    Array(&'a Array),
    /// An image.
    Image(&'a Image),
    /// A bindless array.
    Bindless(&'a Bindless),
    /// An acceleration structure.
    Accel(&'a Accel),
}

impl<'a> Argument<'a> {
    #[inline]
    pub(super) fn span(self) -> Option<Span<'a>> {
        match self {
            Self::Value(_) | Self::Bindless(_) | Self::Accel(_) => None,
            Self::Buffer(buffer) => Some(buffer.span()),
            Self::Array(array) => Some(array.bound().span()),
            Self::Image(image) => Some(image.span()),
        }
    }

    #[inline]
    pub(super) fn fit(self) -> Fit {
        match self {
            Self::Value(_) | Self::Buffer(_) | Self::Bindless(_) | Self::Accel(_) => Fit::default(),
            Self::Array(array) => Fit { unit_axis: array.unit_axis(), ..Fit::default() },
            Self::Image(image) => Fit { format: Some(image.format()), native: image.is_native(), ..Fit::default() },
        }
    }

    /// Writes its record to the start of `record`, unless it is not of the parameter's type.
    #[inline]
    fn encode(self, param: &Param, slot: &Slot, record: &mut [u8]) -> bool {
        let mut put = |offset: u32, word: u32| record[offset as usize..][..4].copy_from_slice(&word.to_le_bytes());
        let element = slot.element.as_ref();
        match (self, &param.kind) {
            (Self::Value(bytes), ParamKind::Value(_)) if element.map(|e| e.size() as usize) == Some(bytes.len()) => {
                record[..bytes.len()].copy_from_slice(bytes);
            }
            (Self::Buffer(buffer), ParamKind::Buffer(_)) if element == Some(buffer.element()) => {
                put(Descriptor::LEN, buffer.len() as u32);
            }
            (Self::Array(array), kind @ &ParamKind::Array { rank, .. })
                if element == Some(array.element()) && array.shape().len() == rank.into() =>
            {
                put(Descriptor::LEN, array.bound().len() as u32);
                put(Descriptor::first(rank), array.first());
                for (axis, (&extent, &stride)) in (0..).zip(array.shape().iter().zip(array.strides())) {
                    put(Descriptor::extent(kind, axis), extent as u32);
                    put(Descriptor::stride(rank, axis), stride as u32);
                }
            }
            (Self::Image(image), kind @ &ParamKind::Image { texel, rank, .. })
                if image.format().texel() == texel && image.size().len() == rank.into() =>
            {
                put(Descriptor::LEN, image.all_pixels());
                put(Descriptor::levels(rank), image.levels());
                (0..).zip(image.size()).for_each(|(axis, &extent)| put(Descriptor::extent(kind, axis), extent));
            }
            _ => return false,
        }
        true
    }
}

impl Program {
    pub fn dispatch(
        self: &Arc<Self>,
        device: &Device,
        stream: &Stream,
        size: [u32; 3],
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let (name, taken, given) = (self.kernel.name(), self.argument_count, arguments.len());
        require!(stream.device() == device.0.id, "kernel `{name}` was dispatched on a stream of another device");
        require!(taken == given, "kernel `{name}` takes {taken} arguments, but was given {given}");
        if Recordable::Dispatch(self, size, arguments).divert(stream)? {
            return Ok(());
        }
        if arguments.iter().any(|argument| matches!(argument, Argument::Accel(_))) {
            return Accel::resolve(&self.kernel, arguments, |arguments| self.route(device, stream, size, arguments));
        }
        self.route(device, stream, size, arguments)
    }

    #[inline]
    fn route(&self, device: &Device, stream: &Stream, size: [u32; 3], arguments: &[Argument<'_>]) -> Result<()> {
        let is_mirrored = |argument: &Argument<'_>| argument.span().is_some_and(|span| span.memory.is_mirrored());
        if self.is_bindless || arguments.iter().any(is_mirrored) {
            return device.0.mirrors.dispatch(self, device, stream, size, arguments);
        }
        self.launch(device, stream, size, arguments)
    }

    /// Dispatches with no regard for mirrors. There is an argument for each parameter, with buffers for the
    /// slots and the pools of bindless arrays.
    pub fn launch(&self, device: &Device, stream: &Stream, size: [u32; 3], arguments: &[Argument<'_>]) -> Result<()> {
        let (name, params) = (self.kernel.name(), &self.kernel.params);
        require!(
            stream.device() == device.0.id && arguments.len() == params.len(),
            "kernel `{name}` was launched wrongly"
        );
        let threads: u128 = size.iter().map(|&extent| u128::from(extent)).product();
        require!(threads < 1 << 63, "kernel `{name}` cannot run {size:?} threads: that is 2^63 or more");

        // Words, so that every value in the block is aligned.
        let mut words = SmallVec::<[u64; 64]>::new();
        words.resize(self.block_size.div_ceil(8), 0);
        let block = &mut bytemuck::cast_slice_mut(&mut words)[..self.block_size];
        let mut spans = PerResource::<Span<'_>>::new();
        let mut accesses = PerResource::<Access<'_>>::new();
        let mut bindings = PerResource::<Binding<'_>>::new();
        let mut fits = PerResource::<Fit>::new();
        let mut shares_memory = false;
        for ((&argument, param), slot) in arguments.iter().zip(params).zip(&self.slots) {
            if !argument.encode(param, slot, &mut block[slot.offset..]) {
                return Err(self.mismatch(param, slot, argument));
            }
            let Some(span) = argument.span() else { continue };
            self.check_resource(device, param, argument, &span)?;
            shares_memory |= spans.iter().any(|other| other.shares_memory(&span));
            fits.push(Fit { group: fits.len() as u32, ..argument.fit() });
            accesses.push(span.access(param.writable));
            bindings.push(span.binding());
            spans.push(span);
        }
        if shares_memory {
            self.group(&spans, &accesses, &mut fits);
            self.check_groups(device, &spans, &fits)?;
            // Traversal relies on nothing writing a structure.
            let resources = params.iter().filter(|param| param.is_resource());
            for (param, fit) in resources.zip(&fits).filter(|(param, _)| param.role == Role::Accel) {
                let is_alone = fits.iter().filter(|other| other.group == fit.group).count() == 1;
                require!(is_alone, "kernel `{name}` writes the memory of its acceleration structure `{}`", param.name);
            }
        }
        if threads == 0 {
            return Ok(());
        }
        let code = self.code(device, &fits)?;
        let size = code.axes.map(|axis| size[usize::from(axis)]);
        if self.prints {
            return stream.journals().lend(device, code.shader.source(), |journal, records| {
                block[self.block_size - size_of_val(&records)..].copy_from_slice(bytemuck::bytes_of(&records));
                let bindings = [&bindings[..], &[journal]].concat();
                let dispatch = Dispatch::new(&code.shader, size, block, &bindings);
                // SAFETY: as below. Only this stream has the journal, and threads take their parts of it atomically.
                unsafe { stream.submit(&accesses, &[Command::Dispatch(dispatch)]) }
            });
        }
        let dispatch = Dispatch::new(&code.shader, size, block, &bindings);
        // SAFETY: the stream and each resource are of the shader's device, each record was made from its binding and
        // agrees with its parameter, and the variant was compiled for these strides, formats and overlaps.
        unsafe { stream.submit(&accesses, &[Command::Dispatch(dispatch)]) }
    }

    #[inline]
    fn check_resource(&self, device: &Device, param: &Param, argument: Argument<'_>, span: &Span<'_>) -> Result<()> {
        let subject = || format!("argument `{}` of kernel `{}`", param.name, self.kernel.name());
        let owner = &span.memory.device;
        require!(
            owner == device,
            "{} belongs to another device (`{}`) than the kernel (`{}`); copy it through the host",
            subject(),
            owner.info().id,
            device.info().id
        );
        // Passes take different coordinates for different elements.
        let repeats = param.writable && matches!(argument, Argument::Array(array) if array.may_repeat());
        require!(!repeats, "{} is written, but its strides may give two coordinates one element", subject());
        if span.size() > self.binding_limit && !argument.fit().native {
            let request = format!("{} covers {} bytes", subject(), span.size());
            return Err(limits::exceeded(device.info(), request, "binding_size", self.binding_limit));
        }
        Ok(())
    }

    /// Puts each written resource in one group with all that it overlaps.
    fn group(&self, spans: &[Span<'_>], accesses: &[Access<'_>], fits: &mut [Fit]) {
        for (a, b) in (0..spans.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let meet =
                if self.groups_by_buffer { spans[a].shares_memory(&spans[b]) } else { spans[a].overlaps(&spans[b]) };
            let (kept, merged) = (fits[a].group.min(fits[b].group), fits[a].group.max(fits[b].group));
            if meet && (accesses[a].write || accesses[b].write) && kept != merged {
                fits.iter_mut().filter(|fit| fit.group == merged).for_each(|fit| fit.group = kept);
            }
        }
    }

    /// A group shares one binding, from its lowest byte to its highest.
    fn check_groups(&self, device: &Device, spans: &[Span<'_>], fits: &[Fit]) -> Result<()> {
        for (span, fit) in spans.iter().zip(fits).filter(|(_, fit)| !fit.native) {
            let group = spans.iter().zip(fits).filter(|(_, other)| other.group == fit.group);
            let size = group.map(|(other, _)| other.bytes.end.saturating_sub(span.bytes.start)).max().unwrap_or(0);
            if size > self.binding_limit {
                let request =
                    format!("arguments of kernel `{}` together cover {size} bytes of one buffer", self.kernel.name());
                return Err(limits::exceeded(device.info(), request, "binding_size", self.binding_limit));
            }
        }
        Ok(())
    }

    #[cold]
    pub fn mismatch(&self, param: &Param, slot: &Slot, argument: Argument<'_>) -> Error {
        let element = slot.element.as_ref().map(ToString::to_string).unwrap_or_default();
        let expected = match param.kind {
            ParamKind::Value(ref layout) => format!("a `{element}` of {} bytes", layout.size()),
            ParamKind::Buffer(_) if param.role == Role::Slots => "a bindless array".into(),
            ParamKind::Buffer(_) if param.role == Role::Accel => "an acceleration structure".into(),
            ParamKind::Buffer(_) => format!("a buffer of `{element}`"),
            ParamKind::Array { rank, .. } => format!("a {rank}D array of `{element}`"),
            ParamKind::Image { texel, rank, .. } => format!("a {rank}D image whose channels read as `{texel}`"),
        };
        let given = match argument {
            Argument::Value(bytes) => format!("a value of {} bytes", bytes.len()),
            Argument::Buffer(buffer) => format!("a buffer of `{}`", buffer.element()),
            Argument::Array(array) => format!("a {}D array of `{}`", array.shape().len(), array.element()),
            Argument::Image(image) => format!("a {}D image of `{:?}`", image.size().len(), image.format()),
            Argument::Bindless(_) => "a bindless array".into(),
            Argument::Accel(_) => "an acceleration structure".into(),
        };
        let (kernel, name) = (self.kernel.name(), &param.name);
        Error::Invalid(format!("argument `{name}` of kernel `{kernel}` must be {expected}, but is {given}"))
    }
}
