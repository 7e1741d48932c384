//! The lines of OBJ and MTL files.

use umbel_runtime::Result;

use crate::{finite, invalid, lines, require, within};

/// A keyword and what follows it.
pub struct Statement<'a> {
    /// The first word.
    pub keyword: &'a str,
    /// The rest of the line.
    pub rest: &'a str,
}

/// Calls `visit` for each statement, and gives its errors their line.
pub fn for_each(text: &str, mut visit: impl FnMut(Statement<'_>) -> Result<()>) -> Result<()> {
    let mut joined = String::new();
    for (index, line) in lines(text).chain([""]).enumerate() {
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

    /// Those words as numbers, of which there must be at least so many.
    pub fn numbers(&self, least: usize) -> Result<Vec<f32>> {
        require!(!self.has_nan(), "`{}` has a number that is not finite", self.keyword);
        let numbers = self.words().map(finite).collect::<Result<Vec<_>>>()?;
        require!(numbers.len() >= least, "`{}` needs {least} numbers, and has {}", self.keyword, numbers.len());
        Ok(numbers)
    }
}

/// Indices count from 1, or back from the latest.
pub fn resolve(word: &str, count: usize, what: &str) -> Result<usize> {
    let index: i64 = word.parse().map_err(|_| invalid(format!("`{word}` is not an index")))?;
    let place = if index < 0 { count as i64 + index } else { index - 1 };
    require!((0..count as i64).contains(&place), "the index {index} is out of range for {count} {what}");
    Ok(place as usize)
}
