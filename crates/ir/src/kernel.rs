//! A kernel: its parameters, memory, functions and source positions.

use std::{borrow::Cow, fmt, sync::Arc};

use crate::{Descriptor, Exit, Format, Id, InstKind, Label, Layout, Message, Place, Region, Root, Scalar, Value, Var};

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            /// The position in its list.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

handles! {
    /// One of [`Kernel::params`].
    ParamId;
    /// One of [`Kernel::shared`].
    SharedId;
    /// One of [`Kernel::tables`].
    TableId;
    /// One of [`Kernel::messages`].
    MessageId;
    /// One of [`Kernel::functions`].
    FunctionId;
    /// One of [`Function::locals`].
    LocalId;
    /// One of [`Kernel::positions`]. The default is the kernel's own definition.
    Site;
}

/// A position in the user's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The file's path.
    pub file: Cow<'static, str>,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1.
    pub column: u32,
}

impl From<&'static std::panic::Location<'static>> for Position {
    fn from(location: &'static std::panic::Location<'static>) -> Self {
        Self { file: location.file().into(), line: location.line(), column: location.column() }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// What a parameter is. The runtime fills in the fields that depend on the argument, and compiles a variant of the
/// kernel for each combination that it meets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ParamKind {
    /// A value, the same for every thread.
    Value(Layout),
    /// A row of elements.
    Buffer(Layout),
    /// Elements on a grid with strides.
    Array {
        /// The layout of each element.
        element: Layout,
        /// The number of axes, from 1 to 4.
        rank: u8,
        /// From the argument: an axis whose stride is 1.
        unit_axis: Option<u8>,
    },
    /// Pixels. Coordinates are x, y and z.
    Image {
        /// What a channel reads as: `f32`, `u32` or `i32`.
        texel: Scalar,
        /// The number of axes, 2 or 3.
        rank: u8,
        /// From the argument: how pixels are stored.
        format: Option<Format>,
        /// From the argument: whether it is the back end's own kind of image, not rows packed in a buffer.
        native: bool,
    },
}

/// What a buffer parameter is to the runtime. Passes and back ends may treat them all alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    /// Nothing more than its kind says.
    #[default]
    Plain,
    /// The [`Slot`](crate::Slot)s of a bindless array, which are only read. It is writable if what they hold is.
    Slots,
    /// What the slots of bindless arrays hold of this element. The runtime passes it, so it takes no argument.
    Pool,
    /// One element of up to three `u32`s: the size of the dispatch on the user's first axes. The kernel ends the threads
    /// past that by itself, so a back end may leave them out, as long as it runs one thread on each axis.
    Size,
    /// An [acceleration structure](crate::accel), which is only read and overlaps nothing that is written.
    Accel,
}

/// One parameter of a kernel. Resources that a kernel captured follow those that it declared, and pools follow both.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    /// The user's name for it: any text.
    pub name: String,
    /// What it is.
    pub kind: ParamKind,
    /// Whether the kernel may change the resource.
    pub writable: bool,
    /// From the arguments: the first parameter of a group whose memory may overlap, unless this is that first one.
    /// A resource that is written overlaps nothing outside its group.
    pub aliases: Option<ParamId>,
    /// What it is to the runtime.
    pub role: Role,
}

impl Param {
    /// A parameter that overlaps no other.
    pub fn new(name: impl Into<String>, kind: ParamKind, writable: bool) -> Self {
        Self { name: name.into(), kind, writable, aliases: None, role: Role::Plain }
    }

    /// Whether its argument is bound, not copied.
    pub fn is_resource(&self) -> bool {
        !matches!(self.kind, ParamKind::Value(_))
    }

    /// The layout of a resource's element, if that is known.
    pub fn element(&self) -> Option<Layout> {
        match &self.kind {
            ParamKind::Value(_) => None,
            ParamKind::Buffer(element) | ParamKind::Array { element, .. } => Some(element.clone()),
            ParamKind::Image { format, .. } => format.map(Format::layout),
        }
    }

    /// The number of coordinates that the user gives; 0 for a value.
    pub fn rank(&self) -> u8 {
        match self.kind {
            ParamKind::Value(_) => 0,
            ParamKind::Buffer(_) => 1,
            ParamKind::Array { rank, .. } | ParamKind::Image { rank, .. } => rank,
        }
    }

    /// The layout of its record in the argument block.
    pub fn record(&self) -> Layout {
        match &self.kind {
            ParamKind::Value(layout) => layout.clone(),
            kind => Layout::array(Scalar::U32, Descriptor::words(kind)),
        }
    }
}

/// A local or shared variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// What it holds.
    pub layout: Layout,
}

/// Constant data.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    /// What it holds.
    pub layout: Layout,
    /// As many bytes as the layout's size.
    pub bytes: Arc<[u8]>,
}

/// Which way a derivative is carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From tangents of the inputs to those of the results.
    Forward,
    /// From cotangents of the results to those of the inputs.
    Reverse,
}

/// What differentiation uses in place of a function's own code. Everything else ignores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Derivative {
    /// The results count as constants.
    Zero,
    /// Another function gives the derivative by the first parameters. There is none by the rest.
    Rule {
        /// An earlier function. It takes this one's parameters, its results and a vector, and carries the vector over.
        rule: FunctionId,
        /// Which way it does.
        direction: Direction,
        /// How many parameters it covers.
        inputs: u32,
    },
}

/// The body of a kernel or of a callable. It may use the kernel's roots directly.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// The user's name for it: any text.
    pub name: String,
    /// The types that it returns.
    pub results: Vec<Scalar>,
    /// Its variables.
    pub locals: Vec<Variable>,
    /// Its code. The region's parameters are the function's.
    pub body: Region,
    /// Above every variable's id.
    pub var_count: u32,
    /// Above every label.
    pub label_count: u32,
    /// A function that has one holds nothing but [`InstKind::Op`]s.
    pub derivative: Option<Derivative>,
}

impl Function {
    /// A function that does nothing.
    pub fn new(name: impl Into<String>) -> Self {
        let body =
            Region { label: Label(0), params: [].into_iter().collect(), insts: vec![], exit: Exit::leave(Label(0)) };
        Self {
            name: name.into(),
            results: vec![],
            locals: vec![],
            body,
            var_count: 0,
            label_count: 1,
            derivative: None,
        }
    }

    /// A variable that is not yet defined.
    pub fn new_var(&mut self, ty: Scalar) -> Var {
        self.var_count += 1;
        Var { id: self.var_count - 1, ty }
    }

    /// A label that is not yet used.
    pub fn new_label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count - 1)
    }
}

/// What the user chose for one kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// The shape of a block. A kernel that [observes blocks](Kernel::observes_blocks) has one and keeps it; for any
    /// other it is a hint.
    pub block_size: Option<[u32; 3]>,
    /// Allows fusing, reassociation, flushed subnormals and shorter approximations.
    pub fast_math: bool,
    /// Leaves out bounds checks, so that an index out of range is undefined behaviour.
    pub unchecked: bool,
}

/// What each thread of a dispatch runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The user's choices.
    pub options: Options,
    /// What a dispatch passes.
    pub params: Vec<Param>,
    /// The variables of each block.
    pub shared: Vec<Variable>,
    /// Constant data.
    pub tables: Vec<Table>,
    /// What it prints, and what its panics say.
    pub messages: Vec<Message>,
    /// Callables. Each calls only those before it.
    pub functions: Vec<Function>,
    /// The entry, with no parameters and no results. Its name is the kernel's.
    pub main: Function,
    /// Where each site is. The first is the kernel's definition.
    pub positions: Vec<Position>,
}

/// Leaves out the positions, so that code which moves keeps its hash.
impl std::hash::Hash for Kernel {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let Self { options, params, shared, tables, messages, functions, main, positions: _ } = self;
        (options, params, shared, tables, messages, functions, main).hash(state);
    }
}

impl Kernel {
    /// A kernel that does nothing.
    pub fn new(name: impl Into<String>, position: Position) -> Self {
        Self {
            options: Options::default(),
            params: vec![],
            shared: vec![],
            tables: vec![],
            messages: vec![],
            functions: vec![],
            main: Function::new(name),
            positions: vec![position],
        }
    }

    /// The user's name for it.
    pub fn name(&self) -> &str {
        &self.main.name
    }

    /// Adds a parameter.
    pub fn add_param(&mut self, param: Param) -> ParamId {
        self.params.push(param);
        ParamId(self.params.len() as u32 - 1)
    }

    /// The parameters for which a dispatch passes arguments: all but the pools.
    pub fn arguments(&self) -> impl Iterator<Item = &Param> {
        self.params.iter().filter(|param| param.role != Role::Pool)
    }

    /// The first parameter of the group whose memory this one may overlap.
    pub fn alias_group(&self, param: ParamId) -> ParamId {
        self.params[param.index()].aliases.unwrap_or(param)
    }

    /// Whether a thread can tell which block or warp it is in.
    pub fn observes_blocks(&self) -> bool {
        let mut observes = !self.shared.is_empty();
        for function in self.functions.iter().chain([&self.main]) {
            function.body.for_each_inst(&mut |inst| {
                observes |= match inst.kind {
                    InstKind::Id(id) => !matches!(id, Id::Dispatch(_) | Id::Size(_)),
                    ref kind => matches!(kind, InstKind::Barrier | InstKind::Warp(..)),
                }
            });
        }
        observes
    }

    /// Whether it has an [`InstKind::Print`].
    pub fn prints(&self) -> bool {
        let mut prints = false;
        for function in self.functions.iter().chain([&self.main]).filter(|_| !self.messages.is_empty()) {
            function.body.for_each_inst(&mut |inst| prints |= matches!(inst.kind, InstKind::Print(..)));
        }
        prints
    }

    /// Its parameters as a back end gets them: with those of the [journal](crate::passes::Journal) if it prints.
    pub fn bound_params(&self) -> Vec<Param> {
        self.params
            .iter()
            .cloned()
            .chain(self.prints().then(crate::passes::Journal::params).into_iter().flatten())
            .collect()
    }

    /// For lowered IR: a place is at its `offset` plus the sum of each `u32` here times its bytes, in 64 bits.
    pub fn terms<'a>(&self, place: &'a Place) -> impl Iterator<Item = (Value, u32)> + use<'a> {
        let element = match place.root {
            Root::Resource(param) => {
                self.params[param.index()].element().map(|layout| (place.coords[0], layout.size()))
            }
            _ => None,
        };
        element.into_iter().chain(place.indices.iter().map(|index| (index.value, index.stride)))
    }
}
