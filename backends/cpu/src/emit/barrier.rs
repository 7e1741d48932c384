//! Barriers. A warp that reaches one notes where to go on and yields to the block's next warp, so one worker runs a
//! whole block with no thread or stack for each warp. What a warp needs afterwards is kept in its frame.

use std::fmt::Write;

use umbel_ir::{FaultKind, InstKind, Region, Site};

use super::{
    Emitter,
    lanes::Lanes,
    reg::{Reg, Ty},
};

/// The first word of a frame is 0 before the warp starts, this after it ends, and else the number of its barrier.
pub(super) const FINISHED: u32 = u32::MAX;

pub(super) fn has_barrier(region: &Region) -> bool {
    region.insts.iter().any(|inst| inst.kind == InstKind::Barrier || inst.kind.regions().any(has_barrier))
}

impl Emitter<'_> {
    /// A lane that misses a barrier is taken to have returned, so it must not turn up at a later one, or write.
    pub(super) fn expect_attendance(&mut self, site: Site) {
        if let Some(attendance) = self.attendance.filter(|_| self.plan.divergence.splits_at_barrier) {
            let (expected, nothing) = (Lanes::Vector(self.w.get(attendance)), Lanes::Uniform(Reg::i32(0)));
            self.check(&expected, FaultKind::DivergentBarrier, [nothing.clone(), nothing], site);
        }
    }

    pub(super) fn barrier(&mut self, site: Site) {
        self.expect_attendance(site);
        if let Some(attendance) = self.attendance.filter(|_| self.plan.divergence.splits_at_barrier) {
            let mask = self.active();
            self.w.set(attendance, mask);
        }
        let resume = self.w.new_block();
        self.resumes.push(resume);
        self.w.store(Reg::i32(self.resumes.len() as u32), self.position.frame);
        self.w.line("store i8 1, ptr %waiting");
        self.w.jump(self.next_warp);
        self.w.segments.push(String::new());
        self.w.enter(resume);
    }

    /// A loop's start comes after its barriers too.
    pub(super) fn divide_if_barrier(&mut self, body: &Region) {
        if self.attendance.is_some() && has_barrier(body) {
            self.w.segments.push(String::new());
        }
    }

    /// Moves the values and slots that several segments use into the frame. The first segment, which picks the warp,
    /// comes before all others on every path. Returns the slots that stay on the stack, and the text of the body.
    pub(super) fn join_segments(&mut self) -> (Vec<(usize, Ty)>, String) {
        let segments = std::mem::take(&mut self.w.segments);
        let (temps, slots) = (self.w.temps.clone(), self.w.slots.clone());
        let mut homes = [vec![Home::default(); temps.len()], vec![Home::default(); slots.len()]];
        if self.attendance.is_some() {
            for (segment, text) in segments.iter().enumerate() {
                for (_, name) in names(text) {
                    let home = &mut homes[usize::from(name.is_slot)][name.id];
                    let first = *home.segment.get_or_insert(segment);
                    if first != 0 && first != segment && home.offset.is_none() {
                        let ty = if name.is_slot { slots[name.id] } else { temps[name.id] };
                        let offset = self.frame_size.next_multiple_of(ty.align().into());
                        (home.offset, self.frame_size) = (Some(offset), offset + u64::from(ty.size()));
                    }
                }
            }
        }
        let stacked = slots.iter().copied().enumerate().filter(|(id, _)| homes[1][*id].offset.is_none()).collect();

        let (mut body, frame) = (String::new(), self.position.frame);
        let mut count = 0;
        for (segment, text) in segments.iter().enumerate() {
            for line in text.lines() {
                let (mut rewritten, mut after, mut copied) = (String::new(), String::new(), 0);
                for (span, name) in names(line) {
                    let home = homes[usize::from(name.is_slot)][name.id];
                    let defines = line[span.end..].starts_with(" =");
                    let Some(offset) = home.offset else { continue };
                    if !name.is_slot && !defines && home.segment == Some(segment) {
                        continue;
                    }
                    count += 1;
                    let _ = writeln!(body, "  %at{count} = getelementptr i8, {frame}, i64 {offset}");
                    let replacement = if name.is_slot {
                        format!("%at{count}")
                    } else if defines {
                        after = format!("  store {} %v{}, ptr %at{count}, align 1\n", temps[name.id], name.id);
                        continue;
                    } else {
                        let _ = writeln!(body, "  %kept{count} = load {}, ptr %at{count}, align 1", temps[name.id]);
                        format!("%kept{count}")
                    };
                    rewritten.extend([&line[copied..span.start], &replacement]);
                    copied = span.end;
                }
                body.extend([&rewritten, &line[copied..], "\n", &after]);
            }
        }
        (stacked, body)
    }
}

#[derive(Clone, Copy, Default)]
struct Home {
    /// Where it first appears.
    segment: Option<usize>,
    /// Its place in the frame.
    offset: Option<u64>,
}

/// A `%v` or `%s` and its number.
struct Name {
    is_slot: bool,
    id: usize,
}

fn names(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, Name)> {
    text.match_indices('%').filter_map(|(start, _)| {
        let (kind, rest) = text[start + 1..].split_at_checked(1).filter(|(kind, _)| matches!(*kind, "v" | "s"))?;
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        Some((start..start + 2 + digits, Name { is_slot: kind == "s", id: rest[..digits].parse().ok()? }))
    })
}
