//! A graph's commands as the back end takes them, checked and ordered once for many replays.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use umbel_backend::{GraphCache, Order};

use super::{
    Stream,
    engine::Engine,
    parking::Call,
    schedule::Scheduler,
    work::{OwnedAccess, Work},
};
use crate::{Result, profile::Subject};

pub(crate) struct Plan {
    nodes: Vec<Node>,
    /// All that the commands use, with no two accesses alike that touch.
    summary: Vec<OwnedAccess>,
    replays: Arc<Replays>,
}

struct Node {
    work: Work,
    index: u32,
    layer: u32,
    after: Vec<u32>,
}

impl Node {
    fn order(&self) -> Order<'_> {
        Order::new(self.index, self.layer, &self.after)
    }
}

/// What the back end keeps for all the plans of one graph.
#[derive(Default)]
pub(crate) struct Replays {
    cache: Mutex<GraphCache>,
    was_declined: AtomicBool,
}

impl Plan {
    /// The commands that `queue` puts on a stream of the same device as `like`.
    pub fn new(like: &Stream, replays: &Arc<Replays>, queue: impl FnOnce(&Stream) -> Result<()>) -> Result<Self> {
        let (works, mut scheduler) = (like.capture(queue)?, Scheduler::default());
        let mut summary: Vec<_> = works.iter().flat_map(Work::owned_accesses).cloned().collect();
        summary.sort_by_key(|access| (Arc::as_ptr(&access.memory), access.write, access.bytes.start));
        summary.dedup_by(|next, kept| {
            let joins = Arc::ptr_eq(&next.memory, &kept.memory)
                && next.write == kept.write
                && next.bytes.start <= kept.bytes.end;
            if joins {
                kept.bytes.end = kept.bytes.end.max(next.bytes.end);
            }
            joins
        });
        let place = |work: Work| {
            let Order { index, layer, after, .. } = scheduler.add(&work.accesses());
            Node { index, layer, after: after.into(), work }
        };
        Ok(Self { nodes: works.into_iter().map(place).collect(), summary, replays: replays.clone() })
    }

    pub(super) fn summary(&self) -> &[OwnedAccess] {
        &self.summary
    }

    /// What each command does, and its place.
    pub fn outline(&self) -> impl Iterator<Item = (Subject, Order<'_>)> {
        self.nodes.iter().map(|node| (Subject::of(&node.work.command(&node.work.bindings())), node.order()))
    }

    /// # Safety
    ///
    /// The stream is of the plan's device, and the other streams' conflicting work has finished.
    pub(super) unsafe fn run(&self, stream: &Stream, engine: &mut Engine) -> Result<()> {
        let family = &stream.0.family;
        // A profiler times each command.
        if !(self.replays.was_declined.load(Ordering::Relaxed) || family.profiling.is_on() || self.nodes.is_empty()) {
            let bindings: Vec<_> = self.nodes.iter().map(|node| node.work.bindings()).collect();
            let commands: Vec<_> = self.nodes.iter().zip(&bindings).map(|(node, own)| node.work.command(own)).collect();
            let orders: Vec<_> = self
                .nodes
                .iter()
                .map(|node| if family.rules.reorder { node.order() } else { Order::default() })
                .collect();
            engine.end_batch();
            // SAFETY: the caller's promise; the commands are valid, and the scheduler ordered them.
            if unsafe { stream.0.backend.replay(&mut self.replays.cache.lock(), &commands, &orders) }? {
                return Ok(());
            }
            self.replays.was_declined.store(true, Ordering::Relaxed);
        }
        // SAFETY: the caller's promise.
        self.nodes.iter().try_for_each(|node| unsafe { engine.run_work(stream, &node.work) })
    }
}

impl Stream {
    /// Queues a plan's commands.
    ///
    /// # Safety
    ///
    /// The plan was made for this stream's device.
    pub(crate) unsafe fn replay(&self, plan: &Arc<Plan>) -> Result<()> {
        self.call(Call::Replay(plan.clone()))
    }
}
