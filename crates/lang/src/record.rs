//! Running a trace, and what comes of it.

use std::{any::Any, fmt, marker::PhantomData, panic::Location, sync::Arc};

use umbel_ir::{Function, Kernel, Options, Position, Site, Table};

use crate::{
    DeviceValue, Lift,
    tracer::{self, Handle, Tracer, with},
    values::{build, leaves},
};

/// The block of a kernel that observes blocks and declares no size: whole warps on every device.
pub(crate) const DEFAULT_BLOCK_SIZE: [u32; 3] = [64, 1, 1];

/// A mistake in a kernel that only tracing it can find.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("in kernel `{kernel}`, {message}\n  at {position}")]
#[non_exhaustive]
#[doc(hidden)]
pub struct TraceError {
    /// The kernel's name.
    pub kernel: String,
    /// Where the mistake is.
    pub position: Position,
    /// What it is, and what to do.
    pub message: String,
}

/// A traced kernel without its types.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Recording {
    /// The code.
    pub kernel: Kernel,
    /// The resources that it [captured](crate::Captured), one for each of its last arguments.
    pub captured: Vec<Arc<dyn Any + Send + Sync>>,
}

/// What a `#[kernel]` function returns: a kernel that is ready to compile, or its mistake.
///
/// `S` is a tuple with a type from [`signature`](crate::signature) for each declared parameter.
#[must_use = "calling a kernel only traces it; compile it for a device, then dispatch it"]
pub struct Traced<S>(Result<Recording, TraceError>, PhantomData<fn() -> S>);

impl<S> fmt::Debug for Traced<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Traced").field(&self.0.as_ref().map(|recording| recording.kernel.name())).finish()
    }
}

impl<S> Traced<S> {
    #[track_caller]
    pub(crate) fn record(name: &str, options: Options, body: impl FnOnce()) -> Self {
        let kernel = Kernel { options, ..Kernel::new(name, Location::caller().into()) };
        let recording = record(kernel, || {
            body();
            (Vec::new(), Vec::new())
        });
        Self(recording, PhantomData)
    }

    /// The IR, and the resources that go with it.
    #[doc(hidden)]
    pub fn into_recording(self) -> Result<Recording, TraceError> {
        self.0
    }
}

/// Traces `body` into an empty kernel. It gives the entry's parameters and results.
pub fn record(kernel: Kernel, body: impl FnOnce() -> (Vec<Handle>, Vec<Handle>)) -> Result<Recording, TraceError> {
    tracer::run(kernel, || {
        tracer::without_site(Tracer::check_options);
        let (params, results) = body();
        // Dropping a loan checks its cells, which needs the tracer.
        drop(tracer::without_site(|tracer| Ok(tracer.take_loans())));
        let (mut kernel, captured) = tracer::without_site(|tracer| tracer.finish(&params, &results));
        umbel_ir::passes::pools_last(&mut kernel);
        if kernel.observes_blocks() {
            kernel.options.block_size.get_or_insert(DEFAULT_BLOCK_SIZE);
        }
        Recording { kernel, captured }
    })
}

/// A function that belongs to no kernel, for a compiler pass to splice into one.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Routine {
    /// The code. It calls nothing, and every site is the default.
    pub function: Function,
    /// What its `Root::Table`s name.
    pub tables: Vec<Table>,
}

impl Routine {
    /// Traces `body`. The function takes the scalars of `A` and returns those of `R`, in order.
    ///
    /// ```
    /// use umbel_lang::{Routine, prelude::*};
    ///
    /// let routine = Routine::trace("norm", |(x, y): (Float, Float)| (x * x + y * y).sqrt())?;
    /// assert_eq!(routine.function.body.params.len(), 2);
    /// # Ok::<(), umbel_lang::TraceError>(())
    /// ```
    #[track_caller]
    pub fn trace<A: DeviceValue, R: Lift>(name: &str, body: impl FnOnce(A) -> R) -> Result<Self, TraceError> {
        let Recording { mut kernel, .. } = record(Kernel::new(name, Location::caller().into()), || {
            let (layout, mut params) = (A::variable_layout(), Vec::new());
            with(|tracer| {
                tracer.flatten_calls();
                layout.for_each_scalar(&mut |_, ty| params.push(tracer.input(ty)));
                Ok(())
            });
            let results = leaves(&body(build(&params)).lift());
            (params, results)
        })?;
        kernel.main.body.for_each_region_mut(&mut |region| {
            region.insts.iter_mut().for_each(|inst| inst.site = Site::default());
        });
        Ok(Self { function: kernel.main, tables: kernel.tables })
    }
}
