//! Finds threads that go past a barrier at which others of their block wait.
//!
//! A thread may end without reaching a barrier, and may work on its way out. So it has skipped one only if it works at
//! a step that comes *after* the barrier for the threads that wait, or starts another round of a loop around it.

use rustc_hash::FxHashMap;
use umbel_ir::{FaultKind, Hazard};

use super::{Scene, access, report};
use crate::{
    machine::Stop,
    program::{Program, Space, Step},
};

/// For the step after each barrier that has been waited at, whether each step follows from it.
#[derive(Default)]
pub struct Barriers(FxHashMap<usize, Vec<bool>>);

impl Barriers {
    pub fn check(&mut self, scene: &Scene<'_>, at: usize) -> Result<(), Stop> {
        let (Some((after, waiting)), program) = (scene.barrier, scene.program) else { return Ok(()) };
        let (step, site) = &program.steps[at];
        let waiter = scene.witness(program.steps[after - 1].1, waiting[0]);
        let runner = scene.witness(*site, scene.active[0]);
        let skips = match step {
            Step::Barrier if at + 1 != *after => {
                let (kind, values) = (FaultKind::DivergentBarrier, waiter.to_values());
                return Err(Stop::Fault { kind, site: runner.site, thread: runner.thread, values });
            }
            Step::Jump(mark) => (program.marks[mark.0 as usize] + 1..=at).contains(after),
            _ => is_work(step) && self.0.entry(*after).or_insert_with(|| following(program, *after))[at],
        };
        if skips { Err(report(Hazard::SkippedBarrier, waiter, runner)) } else { Ok(()) }
    }
}

/// Whether other threads could tell that the step was run.
fn is_work(step: &Step) -> bool {
    access(step)
        .is_some_and(|(address, _)| !matches!(address.space, Space::Arguments | Space::Locals | Space::Table(_)))
}

/// The steps that can be reached from `start` with no further round of any loop.
fn following(program: &Program, start: usize) -> Vec<bool> {
    let mut reached = vec![false; program.steps.len()];
    reached[start] = true;
    for at in start..program.steps.len() {
        if !reached[at] {
            continue;
        }
        match program.steps[at].0 {
            // What comes after a loop starts right after its backward jump.
            Step::Jump(mark) => reached[program.marks[mark.0 as usize].max(at + 1)] = true,
            Step::JumpUnless(_, mark) => (reached[at + 1], reached[program.marks[mark.0 as usize]]) = (true, true),
            Step::End => {}
            _ => reached[at + 1] = true,
        }
    }
    reached
}
