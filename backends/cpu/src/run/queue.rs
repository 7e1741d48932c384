//! A stream's unfinished jobs, and which of them may start.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use smallvec::SmallVec;
use umbel_backend::Order;

use super::job::Job;

/// Where a job stands in its stream.
#[derive(Clone, Copy)]
pub(super) struct Ticket<'a> {
    /// How many commands the stream was given before it.
    pub number: u64,
    pub order: Order<'a>,
}

struct Node {
    /// `None` once it has ended.
    job: Option<Arc<Job>>,
    opens_batch: bool,
    is_timed: bool,
    /// The unfinished jobs of its batch that it follows, and one more while an earlier batch is unfinished.
    obstacles: u32,
    followers: SmallVec<[u64; 2]>,
    /// The threads that are working on it.
    inside: usize,
    started: Option<Instant>,
}

pub(super) struct Queue {
    /// From the oldest unfinished job on.
    nodes: VecDeque<Node>,
    /// The number of the first node.
    first: u64,
    /// The jobs that may start, oldest first.
    ready: VecDeque<u64>,
    running: Vec<u64>,
    /// The threads that are working on any job.
    pub inside: usize,
}

impl Queue {
    /// A queue whose first job will have this number.
    pub fn new(first: u64) -> Self {
        Self { nodes: VecDeque::new(), first, ready: VecDeque::new(), running: Vec::new(), inside: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The number that the next job will have.
    pub fn end(&self) -> u64 {
        self.first + self.nodes.len() as u64
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.nodes.iter().filter_map(|node| node.job.as_ref())
    }

    fn node(&mut self, number: u64) -> &mut Node {
        &mut self.nodes[(number - self.first) as usize]
    }

    /// Adds the next job, and tells whether it may start.
    pub fn push(&mut self, job: Arc<Job>, Ticket { number, order }: Ticket<'_>) -> bool {
        debug_assert_eq!(number, self.end());
        let batch = number - u64::from(order.index);
        let mut obstacles = u32::from(self.first < batch);
        for earlier in order.after.iter().map(|&index| batch + u64::from(index)) {
            if earlier >= self.first && self.node(earlier).job.is_some() {
                self.node(earlier).followers.push(number);
                obstacles += 1;
            }
        }
        self.nodes.push_back(Node {
            job: Some(job),
            opens_batch: order.index == 0,
            is_timed: order.timed,
            obstacles,
            followers: SmallVec::new(),
            inside: 0,
            started: None,
        });
        self.ready.extend((obstacles == 0).then_some(number));
        obstacles == 0
    }

    /// A job that has started and has shares left.
    fn unexhausted(&self) -> Option<u64> {
        let job = |number: u64| self.nodes[(number - self.first) as usize].job.as_ref();
        self.running.iter().copied().find(|&number| job(number).is_some_and(|job| job.has_work()))
    }

    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() || self.unexhausted().is_some()
    }

    /// Gives a thread a job of its own if there is one, and otherwise a part in another's.
    pub fn enter(&mut self) -> Option<(u64, Arc<Job>)> {
        let fresh = self.ready.pop_front();
        let number = fresh.or_else(|| self.unexhausted())?;
        self.running.extend(fresh);
        self.inside += 1;
        let node = self.node(number);
        node.inside += 1;
        node.started = node.started.or_else(|| node.is_timed.then(Instant::now));
        Some((number, node.job.clone()?))
    }

    /// Tells whether the thread was the last in a job that has no work left.
    pub fn leave(&mut self, number: u64) -> bool {
        self.inside -= 1;
        self.node(number).inside -= 1;
        self.node(number).inside == 0
    }

    /// Lets the job's followers go. If it was timed, this gives when it started.
    pub fn end_job(&mut self, number: u64) -> Option<Instant> {
        self.running.retain(|&other| other != number);
        let node = self.node(number);
        node.job = None;
        let started = node.started;
        for follower in std::mem::take(&mut node.followers) {
            self.clear_obstacle(follower);
        }
        let before = self.first;
        while self.nodes.pop_front_if(|node| node.job.is_none()).is_some() {
            self.first += 1;
        }
        if self.first > before && self.nodes.front().is_some_and(|node| node.opens_batch) {
            let len = 1 + self.nodes.iter().skip(1).take_while(|node| !node.opens_batch).count() as u64;
            (self.first..self.first + len).for_each(|number| self.clear_obstacle(number));
        }
        started
    }

    fn clear_obstacle(&mut self, number: u64) {
        self.node(number).obstacles -= 1;
        if self.node(number).obstacles == 0 {
            self.ready.push_back(number);
        }
    }
}
