//! A record of dispatches and copies, and the walk back through it that gives gradients.
//!
//! Memory is *varied* once it is watched, or written by a command that read something varied. On the way back each
//! varied memory has a *shadow* that holds its cotangents, and each command runs its adjoint. What an adjoint needs of
//! the past is kept by a [`Segment`]: for the whole tape as it is recorded, or under a budget for one part at a time.

mod adjoints;
mod budget;
mod check;
mod command;
mod link;
mod operand;
mod segment;

use std::{collections::HashMap, fmt, sync::Arc};

use umbel_ir::{Constant, ParamKind, Role};

pub use self::check::{GradientCheck, check_gradient};
pub(super) use self::{adjoints::Adjoints, operand::Operand};
use self::{
    command::{Action, Command},
    operand::{Key, Twins},
    segment::Segment,
};
use super::{Accel, Argument, Array, Bindless, Buffer, Element, Image, Shader, shader::Program};
use crate::{Device, Error, Result, error::require};

/// Runs commands on a device's default stream, and records them so as to differentiate them.
pub struct Tape {
    device: Device,
    memories: HashMap<Key, Tracked>,
    commands: Vec<Command>,
    history: History,
    /// By kernel: the words of log for each thread that were enough last time.
    log_room: HashMap<usize, u32>,
    /// The bindless arrays that commands have used, each with its version then and what to call it.
    arrays: Vec<(Bindless, u64, String)>,
    /// The same of acceleration structures.
    structures: Vec<(Accel, String)>,
}

enum History {
    Kept(Segment),
    /// The commands will run again, from copies of what they overwrite.
    Replayed {
        budget: u64,
        start: Twins,
    },
}

struct Tracked {
    whole: Operand,
    is_watched: bool,
    is_varied: bool,
    /// For a variable.
    value: Option<Box<[u8]>>,
    /// Once a command has used it: how, and its version after the latest one.
    used: Option<(String, u64)>,
}

/// The gradients that a [`Tape`] found.
pub struct Gradients {
    shadows: Twins,
}

impl Tape {
    /// A tape that saves whatever its way back will need.
    pub fn new(device: &Device) -> Self {
        let (memories, commands, log_room, arrays) = Default::default();
        Self {
            device: device.clone(),
            memories,
            commands,
            history: History::Kept(Segment::default()),
            log_room,
            arrays,
            structures: Vec::new(),
        }
    }

    /// A tape that saves at most `bytes`, and runs commands again instead. Gradients do not count.
    pub fn with_budget(device: &Device, bytes: u64) -> Self {
        Self { history: History::Replayed { budget: bytes, start: Twins::default() }, ..Self::new(device) }
    }

    fn track(&mut self, operand: &Operand) -> Option<&mut Tracked> {
        let new = || Tracked { whole: operand.whole(), is_watched: false, is_varied: false, value: None, used: None };
        Some(self.memories.entry(operand.key()?).or_insert_with(new))
    }

    /// Asks for the gradient by what a resource holds when the tape first uses it, which must be after this.
    pub fn watch(&mut self, resource: Argument<'_>) -> Result<()> {
        let operand = Operand::from(resource);
        operand.span().iter().try_for_each(|span| span.check_owner(self.device.default_stream()))?;
        require!(operand.has_floats(), "only a resource that holds floats has a gradient");
        for (array, _, name) in &self.arrays {
            let is_held = operand.span().is_some_and(|span| array.holds(span.memory));
            require!(!is_held, "the tape has already read this memory through a bindless array, {name}");
        }
        for (accel, name) in &self.structures {
            let is_input = operand.span().is_some_and(|span| accel.is_made_of(span.memory));
            require!(!is_input, "the tape has already read this memory through an acceleration structure, {name}");
        }
        let Some(tracked) = self.track(&operand) else { return Ok(()) };
        if let (Some((name, _)), false) = (&tracked.used, tracked.is_watched) {
            return Err(Error::Invalid(format!("the tape has already used this memory, as {name}; watch it first")));
        }
        (tracked.is_watched, tracked.is_varied) = (true, true);
        Ok(())
    }

    /// A watched value. The buffer stands for it, as the argument of a value parameter and in [`Gradients::of`].
    pub fn variable(&mut self, element: impl Into<Element>, bytes: &[u8]) -> Result<Buffer> {
        let buffer = Buffer::new(&self.device, element, 1)?;
        buffer.write(self.device.default_stream(), bytes)?;
        self.watch(Argument::Buffer(&buffer))?;
        if let Some(tracked) = self.track(&Operand::Buffer(buffer.clone())) {
            tracked.value = Some(bytes.into());
        }
        Ok(buffer)
    }

    /// Queues a dispatch. The first of each kind builds its adjoint, or refuses with the line that has none.
    pub fn dispatch(&mut self, shader: &Shader, size: [u32; 3], arguments: &[Argument<'_>]) -> Result<()> {
        require!(
            *shader.device() == self.device,
            "kernel `{}` belongs to another device than the tape",
            shader.kernel().name()
        );
        self.run_kernel(&shader.program, size, arguments.iter().map(|&argument| argument.into()).collect())
    }

    /// Queues a copy between arrays of one type and shape. They may overlap.
    pub fn copy(&mut self, from: &Array, to: &Array) -> Result<()> {
        to.check_copy(from)?;
        if from.bound().span().overlaps(&to.bound().span()) {
            let spare = to.spare()?;
            self.copy(from, &spare)?;
            return self.copy(&spare, to);
        }
        let rows = from.as_buffer().zip(to.as_buffer());
        let program = self.device.0.copiers.get(&self.device, to.element().layout(), rows.is_some())?;
        if let Some((from, to)) = rows {
            return self.run_kernel(
                &program,
                [to.len() as u32, 1, 1],
                [from, to].map(|row| Operand::Buffer(row.clone())).into(),
            );
        }
        let (from, to) = (from.with_every_axis()?, to.with_every_axis()?);
        self.run_kernel(&program, to.copy_size(), [from, to].map(Operand::Array).into())
    }

    /// Queues setting every element to `value`, the bytes of one.
    pub fn fill(&mut self, array: &Array, value: &[u8]) -> Result<()> {
        let target = Operand::Array(array.clone());
        let is_varied = self.is_varied(&target);
        self.run(Command::new(Action::Fill { value: value.into(), is_varied }, vec![target]))
    }

    /// Queues generating the mip levels of an image, so that their gradients reach the first.
    pub fn generate_mips(&mut self, image: &Image) -> Result<()> {
        require!(*image.device() == self.device, "{image:?} belongs to another device than the tape");
        image
            .for_each_halving(|program, size, levels| self.run_kernel(program, size, levels.map(Operand::Image).into()))
    }

    /// Refuses a bindless array through which a derivative would have to pass, and notes the others.
    fn take_arrays(&mut self, program: &Program, operands: &[Operand]) -> Result<()> {
        let kernel = &program.kernel;
        for (param, operand) in kernel.params.iter().zip(operands) {
            let Operand::Bindless(array) = operand else { continue };
            let name = format!("argument `{}` of kernel `{}`", param.name, kernel.name());
            let writes = param.writable && kernel.params.iter().any(|param| param.role == Role::Pool && param.writable);
            require!(!writes, "a tape cannot record writes through a bindless array, {name}");
            let mut varied = self.memories.values().filter(|tracked| tracked.is_varied);
            require!(
                !varied.any(|tracked| tracked.whole.span().is_some_and(|span| array.holds(span.memory))),
                "gradients do not pass through a bindless array, but {name} holds memory that has one; pass that \
                 as an argument of its own"
            );
            self.arrays.push((array.clone(), array.version(), name));
        }
        Ok(())
    }

    /// Refuses an acceleration structure through which a derivative would have to pass, and takes the others' buffers.
    fn take_structures(&mut self, program: &Program, operands: &mut [Operand]) -> Result<()> {
        for (param, operand) in program.kernel.params.iter().zip(operands) {
            let Operand::Accel(accel, _) = operand.clone() else { continue };
            let name = format!("argument `{}` of kernel `{}`", param.name, program.kernel.name());
            let mut varied = self.memories.values().filter(|tracked| tracked.is_varied);
            require!(
                !varied.any(|tracked| tracked.whole.span().is_some_and(|span| accel.is_made_of(span.memory))),
                "gradients do not pass through an acceleration structure, but {name} is built from memory that has \
                 one; build it from a copy, and give the corners of the triangle that is hit to `ray.meet_plane`"
            );
            accel.buffer().into_iter().for_each(|buffer| *operand = Operand::Buffer(buffer));
            self.structures.push((accel, name));
        }
        Ok(())
    }

    fn is_varied(&self, operand: &Operand) -> bool {
        operand.key().and_then(|key| self.memories.get(&key)).is_some_and(|tracked| tracked.is_varied)
    }

    fn run_kernel(&mut self, program: &Arc<Program>, size: [u32; 3], mut operands: Vec<Operand>) -> Result<()> {
        let (name, params) = (program.kernel.name(), &program.kernel.params);
        for (param, operand) in params.iter().zip(&mut operands) {
            if let (ParamKind::Value(_), Operand::Buffer(variable)) = (&param.kind, &*operand) {
                let value = operand.key().and_then(|key| self.memories.get(&key)?.value.clone());
                require!(value.is_some(), "argument `{}` of kernel `{name}` is no variable of this tape", param.name);
                *operand = Operand::Value(value.unwrap_or_default(), Some(variable.clone()));
            }
        }
        // A dispatch of no threads checks the arguments.
        let arguments: Vec<_> = operands.iter().map(Operand::argument).collect();
        program.dispatch(&self.device, self.device.default_stream(), [0; 3], &arguments)?;
        self.take_arrays(program, &operands)?;
        self.take_structures(program, &mut operands)?;
        if matches!(self.history, History::Replayed { .. }) {
            require!(
                adjoints::is_repeatable(program)?,
                "kernel `{name}` uses what an atomic returns, so a second run may differ from the first; \
                 a tape with a budget cannot record it"
            );
        }
        let varied: Vec<_> = operands.iter().map(|operand| self.is_varied(operand)).collect();
        let adjoint =
            varied.contains(&true).then(|| adjoints::of(&self.device, program, size, &operands, varied)).transpose()?;
        let room = self.log_room.get(&Arc::as_ptr(program).addr()).copied().unwrap_or(0);
        self.run(Command::new(Action::Dispatch { program: program.clone(), size, adjoint, room }, operands))
    }

    fn run(&mut self, mut command: Command) -> Result<()> {
        for operand in &command.operands {
            let Some((key, tracked)) = operand.key().and_then(|key| self.memories.get_key_value(&key)) else {
                continue;
            };
            let matters = match &self.history {
                History::Kept(segment) => tracked.is_varied || segment.needs(*key),
                History::Replayed { .. } => true,
            };
            if matters {
                tracked.check_unchanged()?;
            }
        }
        match &mut self.history {
            History::Kept(segment) => segment.run(&self.device, &mut command)?,
            History::Replayed { budget, start } => {
                for target in command.targets().filter(|target| start.get(target).is_none()).collect::<Vec<_>>() {
                    budget::check(*budget, 2 * (start.size() + target.whole().size()))?;
                    start.insert(target, target.whole().saved(&self.device)?);
                }
                command.measure(&self.device)?;
            }
        }

        for (index, operand) in command.operands.iter().enumerate() {
            let (Some(tracked), Some(span)) = (self.track(operand), operand.span()) else { continue };
            tracked.is_varied |= command.varies(index);
            let name = tracked.used.take().map_or_else(|| command.name(index), |(name, _)| name);
            tracked.used = Some((name, span.memory.version()?));
        }
        if let Action::Dispatch { program, room, .. } = &command.action {
            self.log_room.insert(Arc::as_ptr(program).addr(), *room);
        }
        self.commands.push(command);
        Ok(())
    }

    /// The gradients of a weighted sum of the floats in some outputs, as the last command left them. Each output has
    /// weights in the form of its own [gradient](Gradients::of), or else weights of 1.
    pub fn backward(self, outputs: &[(Argument<'_>, Option<&Array>)]) -> Result<Gradients> {
        for (array, version, name) in &self.arrays {
            require!(
                array.version() == *version,
                "a bindless array, {name}, or something in it changed after the tape used it, so the gradients would \
                 be wrong"
            );
        }
        for (key, tracked) in &self.memories {
            let is_needed = match &self.history {
                History::Kept(segment) => segment.needs(*key),
                History::Replayed { start, .. } => start.get(&tracked.whole).is_none(),
            };
            if is_needed {
                tracked.check_unchanged()?;
            }
        }
        let (stream, mut shadows) = (self.device.default_stream(), Twins::default());
        for tracked in self.memories.values().filter(|tracked| tracked.is_varied) {
            shadows.insert(&tracked.whole, tracked.whole.shadow(&self.device)?);
        }
        for &(output, weights) in outputs {
            let output = Operand::from(output);
            let Some(shadow) = shadows.get(&output) else {
                return Err(Error::Invalid(
                    "the output depends on nothing that the tape watches; watch the inputs first, and run every \
                     command between them and the output on the tape"
                        .into(),
                ));
            };
            output.key().into_iter().try_for_each(|key| self.memories[&key].check_unchanged())?;
            let shadow = output.within(shadow)?.into_array()?;
            match weights {
                Some(weights) => shadow.copy_from(stream, weights),
                None => shadow.fill(stream, &ones(shadow.element())),
            }?;
        }

        match self.history {
            History::Kept(segment) => segment.backward(&self.device, &self.commands, &shadows),
            History::Replayed { budget, start } => {
                budget::backward(&self.device, &self.commands, &start, budget, &shadows)
            }
        }?;
        shadows.retain(|key| self.memories[&key].is_watched);
        Ok(Gradients { shadows })
    }
}

/// An element whose floats are 1.
fn ones(element: &Element) -> Vec<u8> {
    let mut bytes = vec![0; element.size() as usize];
    element.layout().for_each_scalar(&mut |offset, ty| {
        Constant::from_int(ty, ty.is_float().into()).write(&mut bytes[offset as usize..]);
    });
    bytes
}

impl Tracked {
    fn check_unchanged(&self) -> Result<()> {
        if let (Some((name, version)), Some(span)) = (&self.used, self.whole.span()) {
            require!(
                span.memory.version()? == *version,
                "{name} was written outside the tape after the tape used it, so the gradients would be wrong; \
                 make the change on the tape, or use another buffer"
            );
        }
        Ok(())
    }
}

impl Gradients {
    /// The gradient by a watched resource, or by any view of its memory. That of a buffer has one axis. That of an
    /// image is by its first level; it has elements of `[f32; 4]`, and its axes in reverse order.
    pub fn of(&self, resource: Argument<'_>) -> Result<Array> {
        let operand = Operand::from(resource);
        let shadow =
            self.shadows.get(&operand).ok_or_else(|| Error::Invalid("the tape did not watch this resource".into()))?;
        operand.within(shadow)?.into_array()
    }
}

impl fmt::Debug for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tape({} commands on {})", self.commands.len(), self.device.info().id)
    }
}

impl fmt::Debug for Gradients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gradients({} bytes)", self.shadows.size())
    }
}
