//! Compiled code in a saved kernel, and the choice of it for a device and a variant.

use std::sync::Arc;

use umbel_backend::{self as backend, Compiler};
use umbel_ir::{Id, InstKind, Kernel, Param, ParamId, ParamKind, Position};

use super::chunks::{put_field, take_field};
use crate::{Device, Error, Result, cache::Entry, compile};

/// One variant of a kernel, compiled for one target.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Code {
    /// The target's name, for people.
    pub target: String,
    /// The build of Umbel that made it. Only that build makes sense of what follows.
    build: String,
    tag: String,
    /// The text of an empty kernel with the variant's parameters.
    params: String,
    warp_size: u32,
    entry: Entry,
}

/// Code that another build made may lay out its arguments or record its faults in another way.
fn this_build() -> String {
    format!("{} {} {}", env!("CARGO_PKG_VERSION"), umbel_ir::SOURCE_HASH, umbel_lower::SOURCE_HASH)
}

fn params_text(kernel: &Kernel) -> String {
    let nowhere = Position { file: "".into(), line: 1, column: 1 };
    format!("{:#}", Kernel { params: kernel.params.clone(), ..Kernel::new("variant", nowhere) })
}

impl Code {
    /// Compiles a verified kernel whose parameters are fitted.
    pub(super) fn compile(compiler: &dyn Compiler, tag: &str, kernel: &Kernel) -> Result<Self> {
        let lowered = compile::lower_for(compiler.info(), compiler.target(), kernel)?;
        let code = compiler.compile(&lowered.kernel).map_err(|error| compile::refusal(kernel, error))?;
        Ok(Self {
            target: compiler.info().id.clone(),
            build: this_build(),
            tag: tag.into(),
            params: params_text(kernel),
            warp_size: compiler.info().warp_size,
            entry: Entry { axes: lowered.axes, code },
        })
    }

    pub(super) fn is_current(&self) -> bool {
        self.build == this_build()
    }

    /// Whether `self` leaves no use for `older`.
    pub(super) fn replaces(&self, older: &Self) -> bool {
        self.target == older.target && (!older.is_current() || self.tag != older.tag || self.params == older.params)
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let (mut bytes, warp_size) = (Vec::new(), self.warp_size.to_le_bytes());
        let texts = [&self.target, &self.build, &self.tag, &self.params].map(|text| text.as_bytes());
        for field in texts.into_iter().chain([&warp_size[..], &self.entry.axes, &self.entry.code]) {
            put_field(&mut bytes, field);
        }
        bytes
    }

    pub(super) fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let mut text = || Some(str::from_utf8(take_field(&mut bytes)?).ok()?.to_owned());
        let (target, build, tag, params) = (text()?, text()?, text()?, text()?);
        let warp_size = u32::from_le_bytes(take_field(&mut bytes)?.try_into().ok()?);
        let axes =
            take_field(&mut bytes)?.try_into().ok().filter(|axes: &[u8; 3]| (0..3).all(|a| axes.contains(&a)))?;
        Some(Self {
            target,
            build,
            tag,
            params,
            warp_size,
            entry: Entry { axes, code: take_field(&mut bytes)?.into() },
        })
    }

    /// Whether it assumes no more of the arguments than `kernel` does.
    fn covers(&self, kernel: &Kernel) -> bool {
        let Ok(saved) = self.params.parse::<Kernel>() else { return false };
        let covers = |(index, (ours, theirs)): (u32, (&Param, &Param))| {
            let mut theirs = Param { aliases: ours.aliases, ..theirs.clone() };
            if let (ParamKind::Array { unit_axis: None, .. }, ParamKind::Array { unit_axis, .. }) =
                (&ours.kind, &mut theirs.kind)
            {
                *unit_axis = None;
            }
            let param = ParamId(index);
            *ours == theirs && saved.alias_group(param) == saved.alias_group(kernel.alias_group(param))
        };
        saved.params.len() == kernel.params.len() && (0..).zip(saved.params.iter().zip(&kernel.params)).all(covers)
    }
}

/// Whether a thread can tell how wide its warp is. The host may then rely on the device's own width.
fn observes_warps(kernel: &Kernel) -> bool {
    let mut observes = false;
    for function in kernel.functions.iter().chain([&kernel.main]) {
        function.body.for_each_inst(&mut |inst| {
            observes |= matches!(inst.kind, InstKind::Warp(..) | InstKind::Id(Id::Lane | Id::WarpSize));
        });
    }
    observes
}

/// Code that the user has vouched for.
#[derive(Default)]
pub(crate) struct Trusted(Vec<Code>);

impl Trusted {
    /// # Safety
    ///
    /// Each is as [`Code::compile`] made it, from the kernel that [`build`](Self::build) will be given variants of.
    pub(super) unsafe fn new(code: Vec<Code>) -> Self {
        Self(code)
    }

    /// The shader for a fitted kernel: its own saved code, or else new code, or else slower saved code that covers it.
    pub fn build(&self, device: &Device, kernel: &Kernel) -> Result<Arc<dyn backend::Shader>> {
        if self.0.is_empty() {
            return compile::build(device, kernel);
        }
        let backend = &device.0.backend;
        let (params, observes_warps) = (params_text(kernel), observes_warps(kernel));
        let tags = backend.fingerprint().into_iter().chain(backend.saved_code_tags());
        let usable: Vec<_> = tags
            .flat_map(|tag| self.0.iter().filter(move |code| code.tag == tag))
            .filter(|code| code.is_current() && (!observes_warps || code.warp_size == device.info().warp_size))
            .collect();
        // SAFETY: this build compiled the code from this kernel, with a tag that the device takes, for arguments that
        // include those of the variant. A driver may still refuse it.
        let load = |code: &&Code| unsafe { compile::load(device, kernel, &code.entry) }.ok();
        if let Some(shader) = usable.iter().filter(|code| code.params == params).find_map(load) {
            return Ok(shader);
        }
        compile::build(device, kernel).or_else(|error| {
            let Error::Unavailable(why) = error else { return Err(error) };
            // Such a device gives each group one binding, so it takes no wider group than the arguments make.
            let may_widen = !backend.target().groups_by_buffer;
            usable.iter().filter(|code| may_widen && code.covers(kernel)).find_map(load).ok_or_else(|| {
                let misfit = match (self.0.iter().any(Code::is_current), usable.is_empty()) {
                    (false, _) => "another build of Umbel made it",
                    (true, true) => "it is for other targets",
                    (true, false) => "it is for other image formats, or the driver refused it",
                };
                let (name, id) = (kernel.name(), &device.info().id);
                Error::Unavailable(format!(
                    "the saved code of kernel `{name}` does not fit `{id}`, as {misfit}; and it cannot be compiled: {why}"
                ))
            })
        })
    }
}
