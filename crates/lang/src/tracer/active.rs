//! The tracer that this thread is running, and how a mistake stops it.

use std::{
    cell::RefCell,
    panic::{self, AssertUnwindSafe, Location},
    ptr,
    sync::atomic::{AtomicU32, Ordering},
    thread,
};

use rustc_hash::FxHashMap;
use umbel_ir::{Kernel, Position, Site};

use super::{Outcome, Tracer, handle::ANY_TRACE};
use crate::TraceError;

struct Active {
    tracer: Tracer,
    /// Sites by the address of their `Location`, which is quicker to hash than its text.
    sites: FxHashMap<usize, Option<Site>>,
    error: Option<TraceError>,
    /// Whether the site stays where it is, because a library is running for the user's line.
    is_pinned: bool,
}

thread_local! {
    static ACTIVE: RefCell<Option<Box<Active>>> = const { RefCell::new(None) };
}

/// What unwinds the body of a kernel after a mistake.
struct Stop;

impl Active {
    fn apply<R>(&mut self, action: impl FnOnce(&mut Tracer) -> Outcome<R>) -> Option<R> {
        if self.error.is_some() {
            return None;
        }
        action(&mut self.tracer).map_err(|message| self.fail(message)).ok()
    }

    fn fail(&mut self, message: String) {
        let Tracer { kernel, site, .. } = &self.tracer;
        let position = kernel.positions[site.index()].clone();
        self.error = Some(TraceError { kernel: kernel.name().into(), position, message });
    }

    /// A call from inside the standard library, as in `sum` or `map(Float::sin)`, keeps the site before it.
    fn move_to(&mut self, location: &'static Location<'static>) {
        if self.is_pinned {
            return;
        }
        let site = self.sites.entry(ptr::from_ref(location).addr()).or_insert_with(|| {
            let standard = location.file().replace('\\', "/").contains("/library/core/src/");
            (!standard).then(|| self.tracer.site_of(location.into()))
        });
        self.tracer.site = site.unwrap_or(self.tracer.site);
    }
}

/// Runs `action` at the caller's site. A mistake ends the trace.
#[track_caller]
pub(crate) fn with<R>(action: impl FnOnce(&mut Tracer) -> Outcome<R>) -> R {
    let location = Location::caller();
    let result = ACTIVE.with_borrow_mut(|active| {
        let active = active.as_mut()?;
        active.move_to(location);
        active.apply(action)
    });
    match result {
        Some(result) => result,
        None => stop(),
    }
}

/// Runs library code as if all of it were at the caller's site, even its closures and callables.
#[track_caller]
pub(crate) fn at_caller<R>(library: impl FnOnce() -> R) -> R {
    let pin = |is_pinned| {
        ACTIVE.with_borrow_mut(|active| {
            active.as_mut().is_some_and(|active| std::mem::replace(&mut active.is_pinned, is_pinned))
        })
    };
    with(|_| Ok(()));
    let was_pinned = pin(true);
    let result = library();
    pin(was_pinned);
    result
}

/// Puts all that follows at a position in another language's source, whatever Rust code records it.
pub fn pin(position: Position) {
    ACTIVE.with_borrow_mut(|active| {
        if let Some(active) = active {
            (active.tracer.site, active.is_pinned) = (active.tracer.site_of(position), true);
        }
    });
}

/// Whether this thread is tracing.
pub fn is_tracing() -> bool {
    ACTIVE.with_borrow(Option::is_some)
}

/// Runs part of a trace for a caller that a mistake cannot unwind through. The trace still ends with that mistake.
pub fn catch<R>(part: impl FnOnce() -> R) -> Result<R, TraceError> {
    panic::catch_unwind(AssertUnwindSafe(part)).map_err(|payload| {
        let error = ACTIVE.with_borrow(|active| active.as_ref()?.error.clone());
        error.filter(|_| payload.is::<Stop>()).unwrap_or_else(|| panic::resume_unwind(payload))
    })
}

/// Runs `action` at the site of the last step. A mistake ends the trace.
pub fn without_site<R>(action: impl FnOnce(&mut Tracer) -> Outcome<R>) -> R {
    ACTIVE.with_borrow_mut(|active| active.as_mut()?.apply(action)).unwrap_or_else(|| stop())
}

#[cold]
#[track_caller]
fn stop() -> ! {
    match ACTIVE.with_borrow(|active| active.as_ref().and_then(|active| active.error.clone())) {
        None => {
            panic!("callables and device values can be used only while a kernel is being traced, and on its thread")
        }
        Some(error) if cfg!(panic = "abort") => panic!("{error}"),
        Some(_) => panic::resume_unwind(Box::new(Stop)),
    }
}

/// For destructors: runs `action` if a trace is going well. A mistake ends the trace at its next step.
pub(crate) fn try_with(action: impl FnOnce(&mut Tracer) -> Outcome<()>) {
    if !thread::panicking() {
        // A thread that is ending has no tracer, and one that is borrowed is dropping what it has already checked.
        let _ = ACTIVE.try_with(|active| active.try_borrow_mut().ok()?.as_mut()?.apply(action));
    }
}

/// Runs `body` with a new tracer, and then brings back the one that was running, whatever happens.
pub(crate) fn run<R>(kernel: Kernel, body: impl FnOnce() -> R) -> Result<R, TraceError> {
    static LAST_ID: AtomicU32 = AtomicU32::new(ANY_TRACE);
    let id = LAST_ID.fetch_add(1, Ordering::Relaxed).wrapping_add(1).max(ANY_TRACE + 1);
    let active = Active { tracer: Tracer::new(id, kernel), sites: FxHashMap::default(), error: None, is_pinned: false };
    let outer = ACTIVE.replace(Some(Box::new(active)));
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    let error = ACTIVE.take().and_then(|active| active.error);
    ACTIVE.set(outer);
    match (result, error) {
        (Ok(result), None) => Ok(result),
        (Ok(_), Some(error)) => Err(error),
        (Err(payload), Some(error)) if payload.is::<Stop>() => Err(error),
        (Err(payload), _) => panic::resume_unwind(payload),
    }
}
