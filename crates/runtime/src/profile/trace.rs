//! A profile in the JSON of the Trace Event Format, which Perfetto and `chrome://tracing` open.

use std::{collections::BTreeMap, path::Path, time::Duration};

use super::Profile;
use crate::{Error, Result, files};

/// Text as a JSON string. Linking `serde_json` for this would break type inference in users' comparisons of integers.
fn quoted(text: &str) -> String {
    let escape = |c: char| if c < ' ' || c == '"' || c == '\\' { format!("\\u{:04x}", c as u32) } else { c.into() };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn microseconds(time: Duration) -> String {
    format!("{}.{:03}", time.as_micros(), time.subsec_nanos() % 1000)
}

impl Profile {
    /// The trace, as JSON. Each stream has as many tracks as it ran commands at once.
    pub fn to_trace(&self) -> String {
        let label = |kind: &str, track: usize, name: &str| {
            format!(r#"{{"ph":"M","pid":1,"tid":{track},"name":"{kind}_name","args":{{"name":{}}}}}"#, quoted(name))
        };
        let mut events = vec![label("process", 0, &self.device)];
        // For each stream its tracks: an id, and when it is free. Slices on one track must not overlap.
        let (mut streams, mut track_count) = (BTreeMap::<usize, Vec<(usize, Duration)>>::new(), 0);
        for sample in &self.samples {
            let (tracks, start) = (streams.entry(sample.stream).or_default(), sample.timing.start - self.start);
            let track = tracks.iter().position(|&(_, free)| free <= start).unwrap_or_else(|| {
                track_count += 1;
                events.push(label("thread", track_count, &format!("stream {}, track {}", sample.stream, tracks.len())));
                tracks.push((track_count, start));
                tracks.len() - 1
            });
            tracks[track].1 = start + sample.timing.duration;
            let (category, position) = match sample.subject.position() {
                Some(position) => ("kernel", format!(r#","at":{}"#, quoted(&position.to_string()))),
                None => ("transfer", String::new()),
            };
            events.push(format!(
                r#"{{"ph":"X","pid":1,"tid":{},"cat":"{category}","name":{},"ts":{},"dur":{},"args":{{"size":"{}"{position}}}}}"#,
                tracks[track].0,
                quoted(sample.subject.name()),
                microseconds(start),
                microseconds(sample.timing.duration),
                sample.subject.extent(),
            ));
        }
        format!("{{\"otherData\":{{\"version\":\"umbel 1\"}},\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }

    /// Writes [the trace](Self::to_trace) to a file, which is replaced whole or not at all.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        files::replace(path, self.to_trace().as_bytes()).map_err(|error| Error::file(path, error))
    }
}
