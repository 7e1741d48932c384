//! Keeps in memory the values that live from one segment of a function's text into another.

use std::{fmt::Write, ops::Range};

use super::{
    reg::{Reg, Ty},
    writer::Writer,
};

/// Memory for such values.
pub(super) struct Area {
    pub base: Reg,
    /// The bytes that are spoken for.
    pub size: u64,
    /// Starts the names of the loads and addresses that are added.
    pub prefix: &'static str,
    /// Whether the first segment comes before all others on every path, so that its own values need not be kept.
    pub first_dominates: bool,
}

#[derive(Clone, Copy, Default)]
struct Home {
    /// Where it first appears.
    segment: Option<usize>,
    /// Its place in the area.
    offset: Option<u64>,
}

/// Rewrites the segments so that the values and slots that several use lie in the area.
pub(super) fn keep_across(segments: &[String], w: &Writer, area: &mut Area) -> Vec<String> {
    let ty = |kind, id: usize| -> Ty { if kind == 's' { w.slots[id] } else { w.temps[id] } };
    let mut homes = [vec![Home::default(); w.temps.len()], vec![Home::default(); w.slots.len()]];
    for (segment, text) in segments.iter().enumerate() {
        for (_, kind, id) in names(text, &['v', 's']) {
            let home = &mut homes[usize::from(kind == 's')][id];
            let first = *home.segment.get_or_insert(segment);
            if first != segment && !(first == 0 && area.first_dominates) && home.offset.is_none() {
                let offset = area.size.next_multiple_of(ty(kind, id).align().into());
                (home.offset, area.size) = (Some(offset), offset + u64::from(ty(kind, id).size()));
            }
        }
    }

    let (Area { base, prefix, .. }, mut count) = (&*area, 0);
    let rewrite = |(segment, text): (usize, &String)| {
        let mut body = String::new();
        for line in text.lines() {
            let (mut rewritten, mut after, mut copied) = (String::new(), String::new(), 0);
            for (span, kind, id) in names(line, &['v', 's']) {
                let (home, ty) = (homes[usize::from(kind == 's')][id], ty(kind, id));
                let defines = line[span.end..].starts_with(" =");
                let Some(offset) = home.offset else { continue };
                if kind == 'v' && !defines && home.segment == Some(segment) {
                    continue;
                }
                count += 1;
                let mut name = format!("%{prefix}{count}");
                let _ = writeln!(body, "  {name} = getelementptr i8, {base}, i64 {offset}");
                if defines {
                    after = format!("  store {ty} %v{id}, ptr {name}, align 1\n");
                    continue;
                }
                if kind == 'v' {
                    let _ = writeln!(body, "  {name}.value = load {ty}, ptr {name}, align 1");
                    name += ".value";
                }
                rewritten.extend([&line[copied..span.start], &name]);
                copied = span.end;
            }
            body.extend([&rewritten, &line[copied..], "\n", &after]);
        }
        body
    };
    segments.iter().enumerate().map(rewrite).collect()
}

/// Each `%` that one of these letters and a number follow: where it is, the letter and the number.
pub(super) fn names(text: &str, letters: &[char]) -> impl Iterator<Item = (Range<usize>, char, usize)> {
    text.match_indices('%').filter_map(move |(start, _)| {
        let letter = text[start + 1..].chars().next().filter(|letter| letters.contains(letter))?;
        let rest = &text[start + 2..];
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        Some((start..start + 2 + digits, letter, rest[..digits].parse().ok()?))
    })
}
