//! A graph in Graphviz's language.

use super::Graph;
use crate::{Result, profile::Subject};

/// Text as one line of a quoted label.
fn quoted(text: &str) -> String {
    let printable: String = text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    printable.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

impl Graph {
    /// Its commands, and an arrow to each from those that it must follow, for Graphviz's `dot`. Where a long graph is
    /// cut into batches, a point stands for "all of these before all of those".
    pub fn to_dot(&self) -> Result<String> {
        let mut text = String::from("digraph umbel {\n    node [shape=box];\n");
        // The first command of the batch, and which of the batch have none after them.
        let (mut first, mut is_last) = (0, Vec::new());
        for (number, (subject, order)) in self.plan()?.outline().enumerate() {
            if order.index == 0 && number > 0 {
                text += &format!("    batch{number} [shape=point];\n");
                for (last, _) in (first..).zip(is_last.drain(..)).filter(|&(_, is_last)| is_last) {
                    text += &format!("    n{last} -> batch{number};\n");
                }
                first = number;
            }
            is_last.push(true);
            let shape = if matches!(subject, Subject::Kernel(..)) { "" } else { ", shape=ellipse" };
            text += &format!("    n{number} [label=\"{}\\n{}\"{shape}];\n", quoted(subject.name()), subject.extent());
            for &earlier in order.after {
                is_last[earlier as usize] = false;
                text += &format!("    n{} -> n{number};\n", first + earlier as usize);
            }
            if order.after.is_empty() && first > 0 {
                text += &format!("    batch{first} -> n{number};\n");
            }
        }
        Ok(text + "}\n")
    }
}
