//! Barriers. A warp that reaches one notes where to go on and yields to the block's next warp, so one worker runs a
//! whole block with no thread or stack for each warp. What a warp needs afterwards is kept in its frame.

use umbel_ir::{FaultKind, InstKind, Region, Site};

use super::{
    Emitter,
    kept::{Area, keep_across},
    lanes::Lanes,
    reg::Reg,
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
        self.w.set(self.waiting, Reg::TRUE);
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

    /// The text of the body, with what several segments use moved into the frame. The first segment picks the warp.
    pub(super) fn join_segments(&mut self) -> String {
        let mut segments = std::mem::take(&mut self.w.segments);
        let mut frame =
            Area { base: self.position.frame, size: self.frame_size, prefix: "kept", first_dominates: true };
        if self.attendance.is_some() {
            segments = keep_across(&segments, &self.w, &mut frame);
        }
        self.frame_size = frame.size.next_multiple_of(64);
        segments.concat()
    }
}
