//! Lines of C++, indented and tied to the user's lines. The user's own text gets in only through this file.

use umbel_ir::{Position, Site};

const WIDTH: usize = 120;

/// Part of an identifier that resembles a name.
pub(super) fn identifier(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut identifier = words.collect::<Vec<_>>().join("_");
    identifier.truncate(48);
    if identifier.is_empty() { "unnamed".into() } else { identifier }
}

/// A path that is safe between quotes, in C++ and again in PTX.
fn path(file: &str) -> String {
    let safe = |c: char| match c {
        '\\' => '/',
        c if c.is_ascii_alphanumeric() || "/._-+:@ ".contains(c) => c,
        _ => '_',
    };
    file.chars().take(400).map(safe).collect()
}

pub(super) struct Text<'k> {
    text: String,
    positions: &'k [Position],
    depth: usize,
    /// The file and line of the statements to come.
    wanted: (&'k str, u32),
    /// The file and line that the compiler takes the last line for, once it has been told any.
    current: Option<(&'k str, u32)>,
    /// The width of the last line, if another statement may follow on it.
    open_width: Option<usize>,
}

impl<'k> Text<'k> {
    pub fn new(positions: &'k [Position]) -> Self {
        Self { text: String::new(), positions, depth: 0, wanted: ("", 1), current: None, open_width: None }
    }

    pub fn finish(self) -> String {
        self.text.trim_start().to_owned() + "\n"
    }

    /// Ties the statements that follow to a site.
    pub fn locate(&mut self, site: Site) {
        if let Some(position) = self.positions.get(site.index()) {
            self.wanted = (&position.file, position.line.clamp(1, 1 << 30));
        }
    }

    /// Lines that make no code of their own.
    pub fn line(&mut self, line: impl AsRef<str>) {
        let line = line.as_ref();
        self.text.push('\n');
        self.text.extend(std::iter::repeat_n("    ", self.depth.min(20)));
        self.text.push_str(line);
        self.current = self.current.map(|(file, number)| (file, number + 1 + line.matches('\n').count() as u32));
        self.open_width = None;
    }

    /// A statement. Those from one of the user's lines share a line, as each new one needs a `#line`.
    pub fn statement(&mut self, statement: String) {
        match self.open_width {
            Some(width) if self.current == Some(self.wanted) && width + statement.len() < WIDTH => {
                self.text.push(' ');
                self.text.push_str(&statement);
                self.open_width = Some(width + 1 + statement.len());
            }
            _ => {
                self.located_line(&statement);
                self.open_width = Some(4 * self.depth + statement.len());
            }
        }
    }

    fn located_line(&mut self, line: &str) {
        let (file, number) = self.wanted;
        match self.current {
            Some(current) if current == (file, number - 1) => {}
            Some((current, _)) if current == file => self.text += &format!("\n#line {number}"),
            _ => self.text += &format!("\n#line {number} \"{}\"", path(file)),
        }
        self.current = Some((file, number - 1));
        self.line(line);
    }

    /// Starts a block after `head`, which may be empty.
    pub fn open(&mut self, head: String) {
        if head.is_empty() {
            self.line("{")
        } else {
            self.located_line(&(head + " {"))
        }
        self.depth += 1;
    }

    /// Goes from one arm of a branch to the other.
    pub fn otherwise(&mut self) {
        self.depth -= 1;
        self.line("} else {");
        self.depth += 1;
    }

    pub fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }
}
