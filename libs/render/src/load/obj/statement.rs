//! The lines of OBJ and MTL files.

use umbel_runtime::Result;

use crate::{invalid, require, within};

/// A keyword and what follows it.
pub(super) struct Statement<'a> {
    pub keyword: &'a str,
    pub rest: &'a str,
}

/// Calls `visit` for each statement, and gives its errors their line.
pub(super) fn for_each(text: &str, mut visit: impl FnMut(Statement<'_>) -> Result<()>) -> Result<()> {
    let mut joined = String::new();
    for (index, line) in text.lines().flat_map(|line| line.split('\r')).chain([""]).enumerate() {
        let line = line.trim();
        if let Some(start) = line.strip_suffix('\\').filter(|_| !line.starts_with('#')) {
            joined.extend([start, " "]);
            continue;
        }
        joined.push_str(line);
        let (keyword, rest) = joined.split_once(char::is_whitespace).unwrap_or((&joined, ""));
        // Names may hold a `#`, as in `Material #25`, so only lists of numbers can end in a comment.
        visit(Statement { keyword, rest: rest.trim() }).map_err(within(format_args!("line {}", index + 1)))?;
        joined.clear();
    }
    Ok(())
}

impl Statement<'_> {
    /// The words before any comment.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.rest.split('#').next().unwrap_or_default().split_whitespace()
    }

    /// Whether a word is NaN, as any C library prints it: `nan`, `-nan(ind)`, `1.#QNAN` or `-1.#IND00`.
    pub fn has_nan(&self) -> bool {
        let is_nan = |word: &str| {
            let start = word.trim_start_matches(['-', '+']).get(..3);
            start.is_some_and(|start| start.eq_ignore_ascii_case("nan") || start == "1.#")
        };
        self.rest.split_whitespace().take_while(|word| !word.starts_with('#')).any(is_nan)
    }

    pub fn numbers(&self, least: usize) -> Result<Vec<f32>> {
        let number = |word: &str| {
            let number = word.parse().ok().filter(|number: &f32| number.is_finite());
            number.ok_or_else(|| invalid(format!("`{word}` is not a finite number")))
        };
        require!(!self.has_nan(), "`{}` has a number that is not finite", self.keyword);
        let numbers = self.words().map(number).collect::<Result<Vec<_>>>()?;
        require!(numbers.len() >= least, "`{}` needs {least} numbers, and has {}", self.keyword, numbers.len());
        Ok(numbers)
    }
}
