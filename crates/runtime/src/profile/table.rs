//! A profile summed by kernel.

use std::{cmp::Reverse, collections::BTreeMap, fmt, time::Duration};

use super::Profile;
use crate::Position;

/// One row of a [`Profile`]: all the runs of a kernel, or all the transfers of a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// The kernel's name, or `(write)`, `(copy)` or `(clear)`.
    pub name: String,
    /// Where a kernel is defined.
    pub position: Option<Position>,
    /// How often it ran.
    pub calls: u64,
    /// The sum of its runs' times, each from its start to its end on the device.
    pub total: Duration,
    /// Its quickest run.
    pub shortest: Duration,
    /// Its slowest run.
    pub longest: Duration,
}

impl Profile {
    /// The rows of the table, longest total first.
    pub fn kernels(&self) -> Vec<KernelTime> {
        let mut rows = BTreeMap::new();
        for sample in &self.samples {
            let (name, position, time) = (sample.subject.name(), sample.subject.position(), sample.timing.duration);
            let key = (name, position.map(|at| (&at.file, at.line, at.column)));
            let row = rows.entry(key).or_insert_with(|| KernelTime {
                name: name.into(),
                position: position.cloned(),
                calls: 0,
                total: Duration::ZERO,
                shortest: time,
                longest: time,
            });
            (row.calls, row.total) = (row.calls + 1, row.total + time);
            (row.shortest, row.longest) = (row.shortest.min(time), row.longest.max(time));
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_by_key(|row| Reverse(row.total));
        rows
    }
}

fn short(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds @ 1e-3.. => format!("{:.2} ms", seconds * 1e3),
        seconds => format!("{:.2} us", seconds * 1e6),
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.kernels();
        let sum: Duration = rows.iter().map(|row| row.total).sum();
        let count = self.samples.len();
        writeln!(f, "{}: {count} commands took {} in {}", self.device, short(sum), short(self.elapsed))?;
        let cells = |row: &KernelTime| {
            [
                row.name.escape_debug().to_string(),
                row.calls.to_string(),
                short(row.total),
                format!("{:.1}%", 100.0 * row.total.div_duration_f64(sum.max(Duration::from_nanos(1)))),
                short(row.total.div_f64(row.calls as f64)),
                short(row.shortest),
                short(row.longest),
                row.position.as_ref().map(ToString::to_string).unwrap_or_default(),
            ]
        };
        let head = ["kernel", "calls", "total", "share", "mean", "shortest", "longest", "at"].map(String::from);
        let lines: Vec<_> = [head].into_iter().chain(rows.iter().map(cells)).collect();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let widths: [usize; 7] = std::array::from_fn(width);
        for [name, figures @ .., position] in &lines {
            let mut line = format!("{name:<0$}", widths[0]);
            figures.iter().zip(&widths[1..]).for_each(|(figure, &width)| line += &format!("  {figure:>width$}"));
            writeln!(f, "{}", format!("{line}  {position}").trim_end())?;
        }
        Ok(())
    }
}
