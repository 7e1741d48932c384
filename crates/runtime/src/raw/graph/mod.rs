//! Commands that are recorded once and run many times.

mod dot;
mod recording;
mod step;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

pub(super) use self::recording::Recordable;
pub use self::recording::Recorder;
pub(crate) use self::recording::is_recording;
use self::step::{Replacement, Step};
use super::{Argument, Element, Span, shader::Program, tape::Operand};
use crate::{
    Device, Error, Result, Stream,
    error::require,
    stream::{Plan, Replays},
};

/// Dispatches and transfers that [`Device::record`] took down. They can run many times, with other resources and values.
/// On CUDA a run is one launch of a CUDA graph.
///
/// It keeps its kernels and resources alive. A clone has arguments of its own.
pub struct Graph {
    device: Device,
    steps: Vec<Step>,
    replacements: Vec<Replacement>,
    /// For the present arguments.
    plan: OnceLock<Arc<Plan>>,
    replays: Arc<Replays>,
    prints: bool,
    has_structures: bool,
}

impl Device {
    /// Takes down what `commands` queues on the default stream from this thread, and runs none of it.
    ///
    /// Meanwhile the thread cannot read or wait on this device, or use its other streams. A resource that `commands`
    /// makes is made once, and a write keeps the bytes that it was given.
    ///
    /// ```
    /// # use umbel_lang::prelude::*;
    /// # #[kernel]
    /// # fn scale(values: &mut [f32], factor: Float) {}
    /// # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
    /// let (scale, first, second) = (device.compile(scale)?, device.buffer(8)?, device.buffer(8)?);
    /// let mut graph = device.record(|| scale.dispatch(8, &first, 2.0))?;
    /// graph.run()?;
    /// graph.replace(&first, &second)?.set("factor", 0.5f32)?.run()
    /// # }
    /// ```
    pub fn record(&self, commands: impl FnOnce() -> Result<()>) -> Result<Graph> {
        self.record_on(self.default_stream(), commands)
    }

    /// As [`record`](Self::record), for commands that are given to a chosen stream. The graph can run on any.
    pub fn record_on(&self, stream: &Stream, commands: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let recorder = Recorder::start(self, stream)?;
        commands()?;
        recorder.finish()
    }
}

impl Graph {
    fn over(device: Device, steps: Vec<Step>, replacements: Vec<Replacement>) -> Self {
        let prints = steps.iter().any(|step| matches!(step, Step::Dispatch(program, ..) if program.prints));
        let has_structures = steps.iter().flat_map(Step::structures).next().is_some();
        Self { device, steps, replacements, plan: OnceLock::new(), replays: Arc::default(), prints, has_structures }
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Queues its commands on the default stream, with the arguments as they are now.
    pub fn run(&self) -> Result<()> {
        self.run_on(self.device.default_stream())
    }

    /// As [`run`](Self::run), on a chosen stream.
    pub fn run_on(&self, stream: &Stream) -> Result<()> {
        require!(stream.device() == self.device.0.id, "a graph was run on a stream of another device");
        if self.has_structures && self.follows_a_build()? {
            return self.queue(stream);
        }
        // A dispatch that prints needs a journal of the stream that it runs on.
        if self.prints || is_recording(|recorded| recorded.device() == stream.device()) || self.meets_mirrors() {
            return self.queue(stream);
        }
        // SAFETY: the plan is of the stream's device.
        unsafe { stream.replay(self.plan()?) }
    }

    /// Whether one of its acceleration structures has been built since it was recorded, so that its plan is stale.
    fn follows_a_build(&self) -> Result<bool> {
        let mut is_stale = false;
        for (.., is_refit) in
            self.steps.iter().flat_map(Step::structures).filter(|(accel, edition, _)| !accel.is_still(edition))
        {
            require!(
                !is_refit,
                "the graph refits an acceleration structure that has been built again; record it again"
            );
            is_stale = true;
        }
        Ok(is_stale)
    }

    /// Whether it uses bindless arrays or what they hold. Which copies those need differs from run to run.
    fn meets_mirrors(&self) -> bool {
        let is_bindless = |step: &Step| matches!(step, Step::Dispatch(program, ..) if program.is_bindless);
        let new = self.replacements.iter().filter_map(|replacement| replacement.new.span());
        !self.device.0.mirrors.is_empty()
            && (self.steps.iter().any(is_bindless)
                || self.steps.iter().flat_map(Step::spans).chain(new).any(|span| span.memory.is_mirrored()))
    }

    fn queue(&self, stream: &Stream) -> Result<()> {
        self.steps.iter().try_for_each(|step| step.queue(&self.device, stream, &self.replacements))
    }

    fn plan(&self) -> Result<&Arc<Plan>> {
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let plan = Plan::new(self.device.default_stream(), &self.replays, |stream| self.queue(stream))?;
        Ok(self.plan.get_or_init(|| plan.into()))
    }

    /// As [`replace`](Self::replace), without types.
    #[doc(hidden)]
    pub fn replace_raw(&mut self, recorded: Argument<'_>, new: Argument<'_>) -> Result<&mut Self> {
        let is_alike = match (recorded, new) {
            (Argument::Buffer(a), Argument::Buffer(b)) => a.element() == b.element() && a.len() == b.len(),
            (Argument::Array(a), Argument::Array(b)) => {
                a.element() == b.element() && a.shape() == b.shape() && a.strides() == b.strides()
            }
            (Argument::Image(a), Argument::Image(b)) => a.format() == b.format() && a.size() == b.size(),
            _ => false,
        };
        let (Some(old), Some(target)) = (recorded.span(), new.span()) else {
            return Err(Error::Invalid(
                "only a buffer, an array or an image can be replaced; use `set` for a value".into(),
            ));
        };
        require!(
            is_alike && old.size() == target.size(),
            "{new:?} cannot stand in for {recorded:?}: they must have one type, size and layout"
        );
        target.check_owner(self.device.default_stream())?;
        if old.size() == 0 {
            return Ok(self);
        }
        let is_inside = |span: &Span<'_>| old.bytes.start <= span.bytes.start && span.bytes.end <= old.bytes.end;
        let mut uses = self.steps.iter().flat_map(Step::spans).filter(|span| span.overlaps(&old)).peekable();
        require!(uses.peek().is_some(), "the graph was not recorded with {recorded:?}; name the resource that it was");
        require!(uses.all(|span| is_inside(&span)), "the graph uses a larger view than {recorded:?}; replace that one");
        drop(uses);
        for step in &self.steps {
            if let Step::Dispatch(program, ..) = step
                && step.spans().iter().any(|span| span.overlaps(&old))
            {
                check_changeable(program)?;
            }
        }
        let mut earlier = self.replacements.iter().filter_map(|earlier| earlier.recorded.span());
        require!(
            earlier.all(|span| !span.overlaps(&old) || span.bytes == old.bytes),
            "{recorded:?} overlaps another view that was replaced"
        );
        drop(earlier);
        self.replacements.retain(|earlier| !earlier.recorded.span().is_some_and(|span| span.overlaps(&old)));
        self.replacements.push(Replacement { recorded: recorded.into(), new: new.into() });
        self.plan.take();
        Ok(self)
    }

    /// The type of the first value parameter that [`set`](Self::set) would change by this name.
    #[doc(hidden)]
    pub fn element_raw(&self, name: &str) -> Option<&Element> {
        self.steps.iter().find_map(|step| {
            let Step::Dispatch(program, _, operands) = step else { return None };
            let short = without_kernel(name, program.kernel.name());
            let mut params = program.kernel.params.iter().zip(&program.slots).zip(operands);
            let found =
                params.find(|((param, _), operand)| param.name == short && matches!(operand, Operand::Value(..)));
            found?.0.1.element.as_ref()
        })
    }

    /// As [`set`](Self::set), with the value's type and bytes.
    #[doc(hidden)]
    pub fn set_raw(&mut self, name: &str, element: impl Into<Element>, bytes: &[u8]) -> Result<&mut Self> {
        let element = element.into();
        require!(bytes.len() == element.size() as usize, "{} bytes are not one `{element}`", bytes.len());
        let mut values = Vec::new();
        for step in &mut self.steps {
            let Step::Dispatch(program, _, operands) = step else { continue };
            let kernel = program.kernel.name();
            let short = without_kernel(name, kernel);
            for ((param, slot), operand) in program.kernel.params.iter().zip(&program.slots).zip(operands) {
                let Operand::Value(value, _) = operand else { continue };
                if param.name != short {
                    continue;
                }
                if let Some(declared) = slot.element.as_ref().filter(|declared| **declared != element) {
                    let message =
                        format!("parameter `{short}` of kernel `{kernel}` is a `{declared}`, not a `{element}`");
                    return Err(Error::Invalid(message));
                }
                check_changeable(program)?;
                values.push(value);
            }
        }
        require!(!values.is_empty(), "no kernel in the graph has a value parameter `{name}`");
        values.into_iter().for_each(|value| *value = bytes.into());
        self.plan.take();
        Ok(self)
    }
}

fn without_kernel<'a>(name: &'a str, kernel: &str) -> &'a str {
    name.strip_prefix(kernel).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name)
}

/// Whoever recorded a kernel without bounds checks vouched only for the arguments that it had then.
fn check_changeable(program: &Program) -> Result<()> {
    let name = program.kernel.name();
    require!(!program.kernel.options.unchecked, "kernel `{name}` has no bounds checks, so a graph keeps its arguments");
    Ok(())
}

impl Clone for Graph {
    fn clone(&self) -> Self {
        Self::over(self.device.clone(), self.steps.clone(), self.replacements.clone())
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} commands on {})", self.steps.len(), self.device.info().id)
    }
}
