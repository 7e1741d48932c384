//! Parses a kernel's options, parameters, memory and function headers.

use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::{
    CHANNELS, NOWHERE, ParseError, instructions,
    tokens::{Parsed, Tokens},
};
use crate::{
    Derivative, Direction, Field, Format, Function, FunctionId, Kernel, Layout, Message, Param, ParamId, ParamKind,
    Position, Root, SharedId, Table, TableId, Variable,
    verify::{MAX_LAYOUT_NESTING, MAX_LOWERED_INSTRUCTIONS},
};

impl FromStr for Kernel {
    type Err = ParseError;

    /// Reads the [text form](crate::text).
    fn from_str(text: &str) -> Parsed<Self> {
        parse(text, MAX_LOWERED_INSTRUCTIONS)
    }
}

pub fn parse(text: &str, most_instructions: u64) -> Parsed<Kernel> {
    let mut parser = Parser::new(text, most_instructions);
    parser.kernel()?;
    Ok(parser.kernel)
}

impl FromStr for Layout {
    type Err = ParseError;

    /// Reads a valid type in the [text form](crate::text), such as `{f32, [u8; 4]}`.
    fn from_str(text: &str) -> Parsed<Self> {
        let mut parser = Parser::new(text, 0);
        let layout = parser.layout(0)?;
        parser.end()?;
        parser.kernel.add_param(Param::new("element", ParamKind::Buffer(layout.clone()), false));
        crate::verify(&parser.kernel).map_err(|error| parser.tokens.error(text, error.message))?;
        Ok(layout)
    }
}

/// The kernel so far, and what its names stand for.
pub struct Parser<'t> {
    pub tokens: Tokens<'t>,
    pub kernel: Kernel,
    pub params: FxHashMap<&'t str, ParamId>,
    pub roots: FxHashMap<&'t str, Root>,
    pub functions: FxHashMap<&'t str, FunctionId>,
    instructions: u64,
    most_instructions: u64,
}

impl<'t> Parser<'t> {
    fn new(text: &'t str, most_instructions: u64) -> Self {
        Self {
            tokens: Tokens::new(text),
            kernel: Kernel::new("kernel", NOWHERE),
            params: FxHashMap::default(),
            roots: FxHashMap::default(),
            functions: FxHashMap::default(),
            instructions: 0,
            most_instructions,
        }
    }

    /// An instruction takes many times more memory than its text, so the verifier's limit would come too late.
    pub fn count_instruction(&mut self) -> Parsed<()> {
        self.instructions += 1;
        if self.instructions <= self.most_instructions {
            return Ok(());
        }
        Err(self
            .tokens
            .error(self.tokens.peek(), format!("there are more than {} instructions", self.most_instructions)))
    }

    fn kernel(&mut self) -> Parsed<()> {
        let mut main = Function::new("kernel");
        if self.tokens.eat("kernel") {
            main.name = match self.tokens.string()? {
                Some(name) => name,
                None => self.tokens.word()?.into(),
            };
        }
        let mut positions = Vec::new();
        loop {
            match self.tokens.take() {
                "fast_math" => self.kernel.options.fast_math = true,
                "unchecked" => self.kernel.options.unchecked = true,
                "block_size" => {
                    let size = [self.tokens.number()?, self.tokens.number()?, self.tokens.number()?];
                    self.kernel.options.block_size = Some(size);
                }
                "position" => {
                    self.tokens.expect(&format!("@{}", positions.len()))?;
                    let file = self.tokens.string()?;
                    let file = file.ok_or_else(|| self.tokens.unexpected(self.tokens.peek(), "a quoted path"))?.into();
                    positions.push(Position { file, line: self.tokens.number()?, column: self.tokens.number()? });
                }
                "param" => self.param()?,
                "shared" => {
                    let layout = self.root(Root::Shared(SharedId(self.kernel.shared.len() as u32)))?;
                    self.kernel.shared.push(Variable { layout });
                }
                "table" => self.table()?,
                "message" => self.message()?,
                "fn" => self.function()?,
                "main" => break,
                other => return Err(self.tokens.unexpected(other, "a declaration or `main`")),
            }
        }
        self.kernel.main = instructions::function(self, main)?;
        if !positions.is_empty() {
            self.kernel.positions = positions;
        }
        self.end()
    }

    fn end(&mut self) -> Parsed<()> {
        self.tokens.read("the end of the text", |token| token.is_empty().then_some(()))
    }

    fn once<T>(&self, name: &'t str, earlier: Option<T>) -> Parsed<()> {
        earlier.map_or(Ok(()), |_| Err(self.tokens.error(name, format!("`{name}` is declared twice"))))
    }

    fn root(&mut self, root: Root) -> Parsed<Layout> {
        let name = self.tokens.word()?;
        let earlier = self.roots.insert(name, root);
        self.once(name, earlier)?;
        self.tokens.expect(":")?;
        self.layout(0)
    }

    fn table(&mut self) -> Parsed<()> {
        let layout = self.root(Root::Table(TableId(self.kernel.tables.len() as u32)))?;
        self.tokens.expect("=")?;
        self.tokens.expect("[")?;
        let mut bytes = Vec::new();
        while !self.tokens.eat("]") {
            let constant = self.tokens.constant()?;
            bytes.extend(&constant.bits().to_le_bytes()[..constant.ty().size() as usize]);
            self.separator("]")?;
        }
        self.kernel.tables.push(Table { layout, bytes: bytes.into() });
        Ok(())
    }

    fn message(&mut self) -> Parsed<()> {
        self.tokens.expect(&self.kernel.messages.len().to_string())?;
        let named = |word| CHANNELS.iter().find(|known| known.0 == word).map(|known| known.1);
        let (channel, format) = (self.tokens.read("`output`, `error` or `panic`", named)?, self.tokens.string()?);
        let format = format.ok_or_else(|| self.tokens.unexpected(self.tokens.peek(), "a quoted format"))?;
        let mut types = Vec::new();
        self.tokens.expect("(")?;
        while !self.tokens.eat(")") {
            types.push(self.tokens.scalar()?);
            self.separator(")")?;
        }
        self.kernel.messages.push(Message { channel, format, types });
        Ok(())
    }

    fn function(&mut self) -> Parsed<()> {
        let handle = self.tokens.word()?;
        let name = self.tokens.string()?.unwrap_or_else(|| handle.into());
        let derivative = self.tokens.eat("derivative").then(|| self.derivative()).transpose()?;
        let function = instructions::function(self, Function { derivative, ..Function::new(name) })?;
        let earlier = self.functions.insert(handle, FunctionId(self.kernel.functions.len() as u32));
        self.kernel.functions.push(function);
        self.once(handle, earlier)
    }

    fn derivative(&mut self) -> Parsed<Derivative> {
        let direction = match self.tokens.word()? {
            "zero" => return Ok(Derivative::Zero),
            "forward" => Direction::Forward,
            "reverse" => Direction::Reverse,
            other => return Err(self.tokens.unexpected(other, "`zero`, `forward` or `reverse`")),
        };
        let rule = self.tokens.read("a declared function", |token| self.functions.get(token).copied())?;
        Ok(Derivative::Rule { rule, direction, inputs: self.tokens.number()? })
    }

    fn param(&mut self) -> Parsed<()> {
        let handle = self.tokens.named('$')?;
        let name = self.tokens.string()?.unwrap_or_else(|| handle[1..].into());
        self.tokens.expect(":")?;
        let writable = self.tokens.eat("mut");
        let kind = if self.tokens.eat("buffer") {
            ParamKind::Buffer(self.layout(0)?)
        } else if self.tokens.eat("array") {
            let (rank, element) = (self.tokens.number()?, self.layout(0)?);
            let unit_axis = self.tokens.eat("unit_axis").then(|| self.tokens.number()).transpose()?;
            ParamKind::Array { element, rank, unit_axis }
        } else if self.tokens.eat("image") {
            let (rank, texel) = (self.tokens.number()?, self.tokens.scalar()?);
            let format = Format::ALL.iter().copied().find(|format| self.tokens.eat(&format!("{format:?}")));
            ParamKind::Image { texel, rank, format, native: self.tokens.eat("native") }
        } else {
            ParamKind::Value(self.layout(0)?)
        };
        let role = super::ROLES.iter().find(|role| self.tokens.eat(role.0)).map(|role| role.1).unwrap_or_default();
        let aliases = self.tokens.eat("aliases").then(|| self.known_param()).transpose()?;
        let earlier = self.params.insert(handle, self.kernel.add_param(Param { name, kind, writable, aliases, role }));
        self.once(handle, earlier)
    }

    pub fn known_param(&mut self) -> Parsed<ParamId> {
        self.tokens.read("a declared parameter", |token| self.params.get(token).copied())
    }

    /// Takes the comma after an item, unless the list ends there.
    pub fn separator(&mut self, end: &str) -> Parsed<()> {
        if self.tokens.peek() == end { Ok(()) } else { self.tokens.expect(",") }
    }

    pub fn layout(&mut self, depth: u32) -> Parsed<Layout> {
        if depth > MAX_LAYOUT_NESTING {
            let message = format!("a type is nested more than {MAX_LAYOUT_NESTING} deep");
            return Err(self.tokens.error(self.tokens.peek(), message));
        }
        if self.tokens.eat("[") {
            let element = self.layout(depth + 1)?;
            self.tokens.expect(";")?;
            let len = self.tokens.number()?;
            self.tokens.expect("]")?;
            return Ok(Layout::array(element, len));
        }
        if !self.tokens.eat("{") {
            return self.tokens.scalar().map(Layout::Scalar);
        }
        if !self.tokens.peek().starts_with(|first: char| first.is_ascii_digit() || first == ';') {
            let mut layouts = Vec::new();
            while !self.tokens.eat("}") {
                layouts.push(self.layout(depth + 1)?);
                self.separator("}")?;
            }
            return Ok(Layout::structure(layouts));
        }
        let mut fields = Vec::new();
        while !self.tokens.eat(";") {
            let offset = self.tokens.number()?;
            self.tokens.expect(":")?;
            fields.push(Field { offset, layout: self.layout(depth + 1)? });
            self.separator(";")?;
        }
        self.tokens.expect("size")?;
        let size = self.tokens.number()?;
        self.tokens.expect("align")?;
        let align = self.tokens.number()?;
        self.tokens.expect("}")?;
        Ok(Layout::Struct { fields: fields.into(), size, align })
    }
}
