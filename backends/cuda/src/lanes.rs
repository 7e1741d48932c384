//! Spreads a batch of commands over several of the driver's streams, its *lanes*.
//!
//! The first command to depend on another takes over that one's lane, so a chain stays on one lane and needs no event.
//! Any other goes to the lane that has gone longest without work. Between batches everything is joined into the first
//! lane, which is the stream that others see. Every method needs the context to be current.

use std::sync::Arc;

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
use umbel_backend::{Order, Result};

use crate::driver::{Event, Queue};

/// The driver has this many queues to the GPU, unless it is told otherwise.
const LANES: usize = 8;

struct Lane {
    queue: Arc<Queue>,
    /// What other lanes wait for, once one has.
    event: Option<Event>,
    /// One more than the index of its last command in the batch, or 0.
    end: u32,
    /// As `end`, but for writes.
    used: u32,
    /// For each lane, that lane's `end` when this one last waited for it.
    seen: [u32; LANES],
}

impl Lane {
    fn over(queue: Arc<Queue>) -> Self {
        Self { queue, event: None, end: 0, used: 0, seen: [0; LANES] }
    }
}

struct Placed {
    lane: u8,
    has_heir: bool,
}

pub(crate) struct Lanes {
    lanes: Vec<Lane>,
    /// The commands of the batch.
    placed: Vec<Placed>,
    /// Whether the first lane may have unfinished work from before the batch,
    has_past: bool,
    /// and if so a point after that work, once another lane has needed one.
    past: Option<Event>,
    /// Whether others may put work on the first lane at any time, so that it is the only one.
    is_shared: bool,
}

impl Lanes {
    pub fn new(main: Arc<Queue>) -> Self {
        Self { lanes: vec![Lane::over(main)], placed: Vec::new(), has_past: false, past: None, is_shared: false }
    }

    /// Ends the batch. What the first lane is given next follows all the work so far, and all later work follows it.
    pub fn join(&mut self) -> Result<()> {
        for lane in 1..self.lanes.len() {
            if self.lanes[0].seen[lane] < self.lanes[lane].end {
                self.follow(0, lane)?;
            }
        }
        self.lanes.iter_mut().for_each(|lane| (lane.end, lane.used, lane.seen) = (0, 0, [0; LANES]));
        self.placed.clear();
        (self.has_past, self.past) = (true, None);
        Ok(())
    }

    /// Notes that the first lane has been joined and waited for.
    pub fn note_idle(&mut self) {
        self.has_past = false;
    }

    pub fn keep_to_one(&mut self) -> Result<()> {
        self.is_shared = true;
        self.join()
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.iter().enumerate().all(|(number, lane)| number > 0 && lane.end == 0 || lane.queue.is_idle())
    }

    /// Whether the next command may continue the batch.
    pub fn is_open(&self) -> bool {
        !self.is_shared
    }

    /// The stream for the next command, which has been made to wait for what that follows. A write goes to the first
    /// lane, where the staging memory is.
    pub fn place(&mut self, order: Order<'_>, is_write: bool) -> Result<&Arc<Queue>> {
        if self.is_shared {
            return Ok(&self.lanes[0].queue);
        } else if order.index == 0 && !self.placed.is_empty() {
            self.join()?;
        }
        let lane = if is_write { 0 } else { self.choose(order)? };
        if lane > 0 && self.lanes[lane].end == 0 && self.has_past {
            let past = match &self.past {
                Some(past) => past,
                None => self.past.insert(self.lanes[0].queue.mark(CU_EVENT_DISABLE_TIMING)?),
            };
            self.lanes[lane].queue.wait_for(past)?;
        }
        for &earlier in order.after {
            let other = usize::from(self.placed[earlier as usize].lane);
            if other != lane && self.lanes[lane].seen[other] <= earlier {
                self.follow(lane, other)?;
            }
        }
        self.placed.push(Placed { lane: lane as u8, has_heir: is_write });
        let lane = &mut self.lanes[lane];
        lane.end = order.index + 1;
        lane.used = if is_write { lane.used } else { lane.end };
        Ok(&lane.queue)
    }

    fn choose(&mut self, order: Order<'_>) -> Result<usize> {
        if let Some(&earlier) = order.after.iter().rfind(|&&earlier| !self.placed[earlier as usize].has_heir) {
            let earlier = &mut self.placed[earlier as usize];
            earlier.has_heir = true;
            return Ok(earlier.lane.into());
        }
        let idlest = (0..self.lanes.len()).min_by_key(|&lane| self.lanes[lane].used).unwrap_or(0);
        if self.lanes[idlest].used == 0 || self.lanes.len() == LANES {
            return Ok(idlest);
        }
        self.lanes.push(Lane::over(Queue::new(&self.lanes[0].queue.context)?.into()));
        Ok(self.lanes.len() - 1)
    }

    /// Has a lane wait for all that another has been given.
    fn follow(&mut self, lane: usize, other: usize) -> Result<()> {
        let Ok([ours, theirs]) = self.lanes.get_disjoint_mut([lane, other]) else { return Ok(()) };
        let event = match &theirs.event {
            Some(event) => theirs.queue.mark_again(event).map(|()| event)?,
            None => theirs.event.insert(theirs.queue.mark(CU_EVENT_DISABLE_TIMING)?),
        };
        ours.queue.wait_for(event)?;
        ours.seen[other] = theirs.end;
        Ok(())
    }
}
