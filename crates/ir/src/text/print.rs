//! Writes the text form. It also writes most kernels that are not valid, to show what a pass did wrong.

use std::{
    fmt::{self, Display, Formatter, Result},
    hash::Hash,
};

use rustc_hash::FxHashMap;

use super::{AXES, AXIS_IDS, CHANNELS, FAULTS, NOWHERE, ROLES, tokens::is_identifier};
use crate::{
    AtomicOp, Constant, Derivative, Direction, Exit, FaultKind, Function, Id, Inst, InstKind, Kernel, Label, Layout,
    LocalId, Param, ParamId, ParamKind, Place, Region, Root, Scalar, Site, Table, Value, Var, WarpOp,
};

/// The [text form](crate::text).
impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let mut uses = FxHashMap::<&str, u32>::default();
        self.params.iter().for_each(|param| *uses.entry(&param.name).or_default() += 1);
        let handle = |(index, param): (usize, &Param)| match is_identifier(&param.name) && uses[&*param.name] == 1 {
            true => format!("${}", param.name),
            false => format!("${index}"),
        };
        let params = self.params.iter().enumerate().map(handle).collect();
        Printer { f, kernel: self, params, function: &self.main, names: Names::default(), depth: 0 }.kernel()
    }
}

/// As in the [text form](crate::text).
impl Display for Constant {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (ty, value) = (self.ty(), self.float());
        match ty {
            Scalar::Bool => write!(f, "{}", self.is_true()),
            _ if ty.is_integer() => write!(f, "{}{ty}", self.int()),
            _ if value.is_nan() => write!(f, "{:#x}_{ty}", self.bits()),
            _ if value.is_infinite() => write!(f, "{value}_{ty}"),
            Scalar::F64 => write!(f, "{value:?}{ty}"),
            _ => write!(f, "{:?}{ty}", value as f32),
        }
    }
}

/// As in the [text form](crate::text).
impl Display for Layout {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Scalar(scalar) => write!(f, "{scalar}"),
            Self::Array { element, len } => write!(f, "[{element}; {len}]"),
            Self::Struct { fields, size, align } => {
                let layouts = || fields.iter().map(|field| &field.layout);
                if layouts().all(|layout| layout.align() > 0) && *self == Self::structure(layouts().cloned()) {
                    return write!(f, "{{{}}}", commas(layouts()));
                }
                let fields =
                    fields.iter().map(|field| fmt::from_fn(|f| write!(f, "{}: {}", field.offset, field.layout)));
                write!(f, "{{{}; size {size} align {align}}}", commas(fields))
            }
        }
    }
}

fn commas<T: Display>(items: impl Iterator<Item = T> + Clone) -> impl Display {
    fmt::from_fn(move |f| {
        items.clone().enumerate().try_for_each(|(index, item)| write!(f, "{}{item}", if index > 0 { ", " } else { "" }))
    })
}

/// Numbers things in the order that they are met.
struct Numbering<K>(FxHashMap<K, usize>);

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Hash + Eq> Numbering<K> {
    fn of(&mut self, key: K) -> usize {
        let next = self.0.len();
        *self.0.entry(key).or_insert(next)
    }
}

#[derive(Default)]
struct Names {
    vars: Numbering<u32>,
    labels: Numbering<Label>,
    locals: Numbering<LocalId>,
}

struct Printer<'a, 'f> {
    f: &'a mut Formatter<'f>,
    kernel: &'a Kernel,
    params: Vec<String>,
    function: &'a Function,
    names: Names,
    depth: usize,
}

fn param_handle(params: &[String], param: ParamId) -> &str {
    params.get(param.index()).map_or("$?", |handle| handle)
}

impl<'a> Printer<'a, '_> {
    fn text(&mut self, text: &str) -> Result {
        self.f.write_str(text)
    }

    fn kernel(&mut self) -> Result {
        let kernel = self.kernel;
        match kernel.name() {
            name if is_identifier(name) => writeln!(self.f, "kernel {name}")?,
            name => writeln!(self.f, "kernel {name:?}")?,
        }
        if let Some([x, y, z]) = kernel.options.block_size {
            writeln!(self.f, "block_size {x} {y} {z}")?;
        }
        self.text(if kernel.options.fast_math { "fast_math\n" } else { "" })?;
        self.text(if kernel.options.unchecked { "unchecked\n" } else { "" })?;
        if !self.f.alternate() && kernel.positions != [NOWHERE] {
            for (site, position) in kernel.positions.iter().enumerate() {
                writeln!(self.f, "position @{site} {:?} {} {}", position.file, position.line, position.column)?;
            }
        }
        kernel.params.iter().enumerate().try_for_each(|(index, param)| self.param_declaration(index, param))?;
        for (index, variable) in kernel.shared.iter().enumerate() {
            writeln!(self.f, "shared shared{index}: {}", variable.layout)?;
        }
        kernel.tables.iter().enumerate().try_for_each(|(index, table)| self.table(index, table))?;
        for (index, message) in kernel.messages.iter().enumerate() {
            let channel = CHANNELS.iter().find(|known| known.1 == message.channel).map_or("", |known| known.0);
            writeln!(self.f, "message {index} {channel} {:?} ({})", message.format, commas(message.types.iter()))?;
        }
        for (index, function) in kernel.functions.iter().enumerate() {
            write!(self.f, "fn fn{index} {:?}", function.name)?;
            match function.derivative {
                None => {}
                Some(Derivative::Zero) => self.text(" derivative zero")?,
                Some(Derivative::Rule { rule, direction, inputs }) => {
                    let direction = if direction == Direction::Forward { "forward" } else { "reverse" };
                    write!(self.f, " derivative {direction} fn{} {inputs}", rule.0)?;
                }
            }
            self.function(function)?;
        }
        self.text("main")?;
        self.function(&kernel.main)
    }

    fn param_declaration(&mut self, index: usize, param: &Param) -> Result {
        let handle = &self.params[index];
        write!(self.f, "param {handle}")?;
        if handle[1..] != param.name {
            write!(self.f, " {:?}", param.name)?;
        }
        self.text(if param.writable { ": mut " } else { ": " })?;
        match &param.kind {
            ParamKind::Value(layout) => write!(self.f, "{layout}")?,
            ParamKind::Buffer(element) => write!(self.f, "buffer {element}")?,
            ParamKind::Array { element, rank, unit_axis } => {
                write!(self.f, "array {rank} {element}")?;
                unit_axis.iter().try_for_each(|axis| write!(self.f, " unit_axis {axis}"))?;
            }
            ParamKind::Image { texel, rank, format, native } => {
                write!(self.f, "image {rank} {texel}")?;
                format.iter().try_for_each(|format| write!(self.f, " {format:?}"))?;
                self.text(if *native { " native" } else { "" })?;
            }
        }
        ROLES.iter().filter(|role| role.1 == param.role).try_for_each(|role| write!(self.f, " {}", role.0))?;
        if let Some(first) = param.aliases {
            write!(self.f, " aliases {}", param_handle(&self.params, first))?;
        }
        self.text("\n")
    }

    /// Shows numbers where the table is all of one type, and otherwise bytes.
    fn table(&mut self, index: usize, table: &Table) -> Result {
        let mut layout = &table.layout;
        while let Layout::Array { element, .. } = layout {
            layout = element;
        }
        let ty = match *layout {
            Layout::Scalar(ty) if ty != Scalar::Bool && table.bytes.len().is_multiple_of(ty.size() as usize) => ty,
            _ => Scalar::U8,
        };
        let constants = table.bytes.chunks(ty.size() as usize).map(|bytes| Constant::read(ty, bytes));
        writeln!(self.f, "table table{index}: {} = [{}]", table.layout, commas(constants))
    }

    fn function(&mut self, function: &'a Function) -> Result {
        (self.function, self.names) = (function, Names::default());
        if !function.body.params.is_empty() {
            self.text(" (")?;
            self.definitions(&function.body.params)?;
            self.text(")")?;
        }
        if !function.results.is_empty() {
            write!(self.f, " -> {}", commas(function.results.iter()))?;
        }
        self.region(&function.body, false)?;
        self.text("\n")
    }

    fn definitions(&mut self, vars: &[Var]) -> Result {
        vars.iter().enumerate().try_for_each(|(index, &var)| {
            self.value(if index > 0 { ", " } else { "" }, var.into())?;
            write!(self.f, ": {}", var.ty)
        })
    }

    fn value(&mut self, before: &str, value: Value) -> Result {
        match value {
            Value::Var(var) => write!(self.f, "{before}%{}", self.names.vars.of(var.id)),
            Value::Const(constant) => write!(self.f, "{before}{constant}"),
        }
    }

    /// Writes nothing, not even `before`, if there are none.
    fn values(&mut self, before: &str, values: &[Value]) -> Result {
        values.iter().enumerate().try_for_each(|(at, &value)| self.value(if at > 0 { ", " } else { before }, value))
    }

    fn coords(&mut self, coords: &[Value]) -> Result {
        self.text("[")?;
        self.values("", coords)?;
        self.text("]")
    }

    fn new_line(&mut self) -> Result {
        write!(self.f, "\n{:1$}", "", 2 * self.depth)
    }

    fn labelled(&mut self, word: &str, label: Label) -> Result {
        write!(self.f, "{word} '{}", self.names.labels.of(label))
    }

    fn region(&mut self, region: &Region, is_loop: bool) -> Result {
        self.text(" {")?;
        self.depth += 1;
        region.insts.iter().try_for_each(|inst| self.inst(inst))?;
        if is_loop || region.exit != Exit::leave(region.label) {
            self.new_line()?;
            match region.exit {
                Exit::Break(label, _) if label == self.function.body.label => self.text("return"),
                Exit::Break(label, _) if label == region.label && !is_loop => self.text("yield"),
                Exit::Break(label, _) => self.labelled("break", label),
                Exit::Continue(label, _) => self.labelled("continue", label),
                Exit::Unreachable => self.text("unreachable"),
            }?;
            self.values(" ", region.exit.values())?;
        }
        self.depth -= 1;
        self.new_line()?;
        self.text("}")
    }

    fn inst(&mut self, inst: &Inst) -> Result {
        self.new_line()?;
        self.definitions(&inst.results)?;
        self.text(if inst.results.is_empty() { "" } else { " = " })?;
        match &inst.kind {
            InstKind::If { condition, then, otherwise } => {
                self.value("if ", *condition)?;
                self.region(then, false)?;
                if !otherwise.insts.is_empty() || otherwise.exit != Exit::leave(otherwise.label) {
                    self.text(" else")?;
                    self.region(otherwise, false)?;
                }
            }
            InstKind::Block(body) => {
                self.labelled("block", body.label)?;
                self.region(body, false)?;
            }
            InstKind::Loop { init, body } => {
                self.labelled("loop", body.label)?;
                self.carried(&body.params, init)?;
                self.region(body, true)?;
            }
            InstKind::For { start, end, init, body } => {
                self.labelled("for", body.label)?;
                body.params.iter().take(1).try_for_each(|&counter| self.value(" ", counter.into()))?;
                self.value(" in ", *start)?;
                self.value("..", *end)?;
                self.carried(body.params.get(1..).unwrap_or_default(), init)?;
                self.region(body, true)?;
            }
            kind => self.plain(kind)?,
        }
        if inst.site == Site::default() || self.f.alternate() { Ok(()) } else { write!(self.f, " @{}", inst.site.0) }
    }

    fn carried(&mut self, params: &[Var], init: &[Value]) -> Result {
        for (index, (&param, &value)) in params.iter().zip(init).enumerate() {
            self.value(if index > 0 { ", " } else { " (" }, param.into())?;
            self.value(" = ", value)?;
        }
        self.text(if init.is_empty() { "" } else { ")" })
    }

    /// An instruction with no regions. It is kept out of the recursion's stack frames.
    #[inline(never)]
    fn plain(&mut self, kind: &InstKind) -> Result {
        match kind {
            InstKind::Op(op, operands) => {
                self.text(op.name())?;
                self.values(" ", operands)
            }
            InstKind::Id(Id::Lane) => self.text("lane"),
            InstKind::Id(Id::WarpSize) => self.text("warp_size"),
            InstKind::Id(id @ (Id::Dispatch(axis) | Id::Size(axis) | Id::Block(axis) | Id::Thread(axis))) => {
                let name = AXIS_IDS.iter().find(|known| known.1(*axis) == *id).map_or("?", |known| known.0);
                write!(self.f, "{name}.{}", AXES.get(usize::from(*axis)).unwrap_or(&"?"))
            }
            InstKind::Declare(local) => {
                write!(self.f, "local local{}: ", self.names.locals.of(*local))?;
                self.function.locals.get(local.index()).iter().try_for_each(|local| write!(self.f, "{}", local.layout))
            }
            InstKind::Load(place) => self.place("load ", place),
            InstKind::Store(place, value) => {
                self.place("store ", place)?;
                self.value(", ", *value)
            }
            InstKind::Atomic { op, place, value } => {
                let name = match op {
                    AtomicOp::Apply(op) => op.name(),
                    AtomicOp::Exchange => "exchange",
                    AtomicOp::CompareExchange(_) => "compare_exchange",
                };
                self.place(&format!("atomic.{name} "), place)?;
                if let AtomicOp::CompareExchange(expected) = op {
                    self.value(", ", *expected)?;
                }
                self.value(", ", *value)
            }
            InstKind::ImageRead { image, coords } => {
                write!(self.f, "image_read {}", param_handle(&self.params, *image))?;
                self.coords(coords)
            }
            InstKind::ImageWrite { image, coords, texel } => {
                write!(self.f, "image_write {}", param_handle(&self.params, *image))?;
                self.coords(coords)?;
                self.values(", ", &texel[..])
            }
            InstKind::Trace { accel, mode, ray } => {
                write!(self.f, "trace.{} {}(", mode.name(), param_handle(&self.params, *accel))?;
                self.values("", ray)?;
                self.text(")")
            }
            InstKind::Check { ok, fault, values } => {
                self.value("check ", *ok)?;
                if let FaultKind::Bounds { param, axis, write } = *fault {
                    let access = if write { "write" } else { "read" };
                    write!(self.f, ", {access} {} {axis}", param_handle(&self.params, param))?;
                }
                if let FaultKind::Panic(message) = *fault {
                    write!(self.f, ", panic {}", message.0)?;
                }
                FAULTS
                    .iter()
                    .filter(|known| known.1 == *fault)
                    .try_for_each(|known| write!(self.f, ", {}", known.0))?;
                self.values(", ", values)
            }
            InstKind::Warp(op, value) => {
                match op {
                    WarpOp::Reduce(op) => write!(self.f, "warp.reduce.{}", op.name()),
                    WarpOp::Prefix(op) => write!(self.f, "warp.prefix.{}", op.name()),
                    WarpOp::Ballot => self.text("warp.ballot"),
                    WarpOp::First => self.text("warp.first"),
                    WarpOp::Shuffle(lane) => self.value("warp.shuffle ", *lane).and_then(|()| self.text(",")),
                }?;
                self.value(" ", *value)
            }
            InstKind::Call(callee, arguments) => {
                write!(self.f, "call fn{}(", callee.0)?;
                self.values("", arguments)?;
                self.text(")")
            }
            InstKind::Print(message, values) => {
                write!(self.f, "print {}(", message.0)?;
                self.values("", values)?;
                self.text(")")
            }
            InstKind::Barrier => self.text("barrier"),
            InstKind::If { .. } | InstKind::Block(_) | InstKind::Loop { .. } | InstKind::For { .. } => Ok(()),
        }
    }

    fn place(&mut self, before: &str, place: &Place) -> Result {
        self.text(before)?;
        match place.root {
            Root::Argument(param) => {
                let is_resource = self.kernel.params.get(param.index()).is_some_and(Param::is_resource);
                write!(self.f, "{}{}", param_handle(&self.params, param), if is_resource { ".record" } else { "" })
            }
            Root::Resource(param) => {
                self.f.write_str(param_handle(&self.params, param))?;
                self.coords(&place.coords)
            }
            Root::Local(local) => write!(self.f, "local{}", self.names.locals.of(local)),
            Root::Shared(shared) => write!(self.f, "shared{}", shared.0),
            Root::Table(table) => write!(self.f, "table{}", table.0),
        }?;
        for index in &place.indices {
            self.value("[", index.value)?;
            write!(self.f, " * {} < {}]", index.stride, index.len)?;
        }
        if place.offset == 0 { Ok(()) } else { write!(self.f, " + {}", place.offset) }
    }
}
