//! The modules that LLVM gets. Its time grows faster than the size of a function, so a large kernel is cut into *parts*.
//!
//! Each part is a function in a module of its own. A jump into another part is a tail call that names the block, and the
//! values that cross lie in the scratch memory. A part is entered afresh each time, so the start of any loop that holds
//! a cut is a cut too.

use std::{collections::BTreeSet, fmt::Write, mem::offset_of};

use rustc_hash::FxHashMap;
use umbel_ir::Region;

use super::{
    Emitter,
    entry::{FRAME_SIZE, SPILL},
    kept::{Area, keep_across, names},
    reg::{Reg, Ty},
};
use crate::{
    abi::{ENTRY, Launch, PADDING},
    plan::weight,
};

/// A line of the body that a part starts after.
const CUT: &str = "; cut";
const CARRIED: Reg = Reg::named(Ty::PTR, "carried");
/// Those of the entry.
const PARAMETERS: &str = "ptr %launch, i32 %x, i32 %end, i32 %y, i32 %z";

impl Emitter<'_> {
    /// Starts a part, if the kernel has any.
    pub(super) fn cut(&mut self) {
        if self.plan.part_weight.is_some() {
            let block = self.w.new_block();
            self.w.jump(block);
            self.w.line(CUT);
            self.w.enter(block);
            self.part_weight = 0;
        }
    }

    /// Starts a part if the current one is full, unless that would cut a small loop.
    pub(super) fn cut_if_full(&mut self) {
        if self.plan.part_weight.is_some_and(|most| self.part_weight >= most) && !self.is_whole {
            self.cut();
        }
    }

    /// Whether a loop's body is small enough to stay in one part.
    pub(super) fn stays_whole(&self, body: &Region) -> bool {
        self.is_whole || self.plan.part_weight.is_none_or(|most| weight(body) <= 2 * most)
    }

    /// The text of each module, and the size of the scratch memory, of which `taken` bytes are spoken for.
    pub(super) fn modules(&self, body: String, taken: u64) -> (Vec<String>, u64) {
        if self.plan.part_weight.is_none() {
            let entry = self.function(&format!("@{ENTRY}({PARAMETERS})"), &self.w.prologue, &body);
            return (vec![self.preamble(true) + &entry], taken);
        }
        let mut area = Area { base: CARRIED, size: taken, prefix: "carried", first_dominates: false };
        let parts = keep_across(&body.split(CUT).map(String::from).collect::<Vec<_>>(), &self.w, &mut area);
        let labels = |part: &str| -> Vec<usize> {
            part.lines().filter_map(|line| line.strip_prefix("  b")?.strip_suffix(':')?.parse().ok()).collect()
        };
        let owners: FxHashMap<_, _> =
            (0..).zip(&parts).flat_map(|(own, part)| labels(part).into_iter().map(move |at| (at, own))).collect();
        let (mut entries, mut exits) = (vec![BTreeSet::new(); parts.len()], vec![BTreeSet::new(); parts.len()]);
        for (own, part) in parts.iter().enumerate() {
            for (_, _, label) in names(part, &['b']).filter(|(_, _, label)| owners[label] != own) {
                entries[owners[&label]].insert(label);
                exits[own].insert((owners[&label], label));
            }
        }

        let prologue: Vec<_> = self.w.prologue.split_inclusive('\n').collect();
        let module = |(own, part): (usize, &String)| {
            let (mut text, mut start, mut body) = (self.preamble(own == 0), needed(&prologue, part), part.clone());
            let _ = writeln!(start, "  %field = getelementptr i8, ptr %launch, i64 {}", offset_of!(Launch, scratch));
            let _ = writeln!(start, "  {} = load ptr, ptr %field, !invariant.load !1", CARRIED.name());
            if own == 0 {
                let _ = writeln!(text, "define i32 @{ENTRY}({PARAMETERS}) #0 #1 {{");
                let _ = writeln!(text, "  %status = call i32 @part0({PARAMETERS}, i32 0)\n  ret i32 %status\n}}");
            } else {
                let cases: String = entries[own].iter().map(|at| format!(" i32 {at}, label %b{at}")).collect();
                let _ = writeln!(start, "  switch i32 %from, label %never [{cases} ]\nnever:\n  unreachable");
            }
            for other in exits[own].iter().map(|&(other, _)| other).collect::<BTreeSet<_>>() {
                let _ = writeln!(text, "declare hidden i32 @part{other}(ptr, i32, i32, i32, i32, i32)");
            }
            for (other, at) in &exits[own] {
                let _ = writeln!(body, "b{at}:\n  %left{at} = musttail call i32 @part{other}({PARAMETERS}, i32 {at})");
                let _ = writeln!(body, "  ret i32 %left{at}");
            }
            text + &self.function(&format!("@part{own}({PARAMETERS}, i32 %from)"), &start, &body)
        };
        (parts.iter().enumerate().map(module).collect(), area.size)
    }

    /// What comes before a module's functions. One module defines the tables.
    fn preamble(&self, defines_tables: bool) -> String {
        let mut text = format!("target triple = \"{}\"\n", self.plan.isa.triple());
        for (index, table) in self.plan.kernel.tables.iter().enumerate() {
            let constant = format!("hidden constant [{} x i8]", table.bytes.len() + PADDING);
            let _ = if defines_tables {
                let bytes: String = table.bytes.iter().map(|byte| format!("\\{byte:02X}")).collect();
                writeln!(text, "@table{index} = {constant} c\"{bytes}{}\", align 64", "\\00".repeat(PADDING))
            } else {
                writeln!(text, "@table{index} = external {constant}, align 64")
            };
        }
        text.extend(self.w.declarations.iter().map(String::as_str));
        let width = 32 * self.plan.isa.lanes();
        let _ = write!(
            text,
            "attributes #0 = {{ nounwind \"probe-stack\"=\"inline-asm\" \"no-jump-tables\"=\"true\" \
             \"min-legal-vector-width\"=\"{width}\" \"prefer-vector-width\"=\"{width}\" \
             \"reciprocal-estimates\"=\"vec-sqrtf:1,!sqrtf,!divf,!vec-divf\" }}\n\
             !0 = !{{!\"branch_weights\", i32 2000, i32 1}}\n!1 = !{{}}\n!2 = !{{i32 1}}\n",
        );
        text
    }

    fn function(&self, signature: &str, prologue: &str, body: &str) -> String {
        let mut text = format!("define hidden i32 {signature} #0 #1 {{\n");
        let _ = writeln!(text, "  {} = alloca [{} x i8], align 64", SPILL.name(), self.spill_size);
        let _ = writeln!(text, "  {} = add i64 0, {}", FRAME_SIZE.name(), self.frame_size);
        for id in names(body, &['s']).map(|(_, _, id)| id).collect::<BTreeSet<_>>() {
            let _ = writeln!(text, "  %s{id} = alloca {}, align {}", self.w.slots[id], self.w.slots[id].align());
        }
        text.extend([prologue, body, "}\n"]);
        text
    }
}

/// The lines of the prologue that a part depends on. Line `n` defines `%fn`.
fn needed(prologue: &[&str], part: &str) -> String {
    let ids = |text| names(text, &['f']).map(|(_, _, id)| id);
    let (mut found, mut pending) = (BTreeSet::new(), ids(part).collect::<Vec<_>>());
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(ids(prologue[id]));
        }
    }
    found.into_iter().map(|id| prologue[id]).collect()
}
