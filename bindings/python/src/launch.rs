//! The way from a call of `dispatch` to the runtime. The usual call runs no Python. Any other goes to the method
//! `_dispatch` of the subclass, which explains what is wrong, or traces, compiles and copies, and calls `_launch`.

use numpy::PyUntypedArray;
use pyo3::{
    PyTraverseError, PyVisit, intern,
    prelude::*,
    types::{PyDict, PyList, PyString, PyTuple},
};
use smallvec::SmallVec;
use umbel::{Error, raw};

use crate::{
    argument::Held,
    errors::error,
    guards::Guards,
    lending::{Loans, lend},
    shader::{Shader, extents},
    slots::{Gathered, Slot},
    stream::Stream,
    waiting::wait,
};

/// The arguments of `dispatch`, the size first.
#[derive(Clone, Copy)]
struct Call<'a, 'py> {
    positional: &'a Bound<'py, PyTuple>,
    keywords: Option<&'a Bound<'py, PyDict>>,
}

impl<'py> Call<'_, 'py> {
    fn in_python(self, subject: &Bound<'py, PyAny>) -> PyResult<()> {
        subject.call_method(intern!(subject.py(), "_dispatch"), self.positional, self.keywords).map(drop)
    }
}

enum Outcome {
    Done,
    /// The argument with this index has to be copied first.
    Misfit(usize),
    /// Nothing was queued. After a `fork`, which loses the device, Python may find another.
    Refused(Error),
}

/// The base of `umbel.Shader`.
#[pyclass(frozen, subclass, module = "umbel._native")]
pub struct Launcher {
    shader: raw::Shader,
    slots: Vec<(Py<PyString>, Slot)>,
    defaults: Py<PyDict>,
    captures: Vec<Held>,
}

#[pymethods]
impl Launcher {
    #[new]
    fn new(
        shader: &Shader,
        slots: &Bound<'_, PyAny>,
        defaults: Py<PyDict>,
        captures: Vec<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (shader, captures) = (shader.0.clone(), captures.iter().map(Held::of).collect::<PyResult<_>>()?);
        let slots = Slot::named(slots, &mut shader.kernel().arguments())?;
        Ok(Self { shader, slots, defaults, captures })
    }

    /// Queues a run of `size` threads, with one argument for each parameter. The next wait reports any fault.
    ///
    /// If any argument is in the host's memory, such as a NumPy array, this waits, and reports the fault itself.
    #[pyo3(signature = (*positional, **keywords), text_signature = "($self, size, /, *arguments, stream=None, **named)")]
    fn dispatch<'py>(
        this: &Bound<'py, Self>,
        positional: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        let call = Call { positional, keywords };
        if this.get().try_dispatch(call, true)? { Ok(()) } else { call.in_python(this) }
    }

    /// Dispatches with one `bytes`, native resource or NumPy array for each argument in the IR but the captures. If
    /// an array has to be copied first, this gives its index and does nothing.
    fn _launch(
        &self,
        py: Python<'_>,
        stream: Option<&Stream>,
        size: [u32; 3],
        arguments: Vec<Bound<'_, PyAny>>,
    ) -> PyResult<Option<usize>> {
        let (mut takers, mut all) = (Vec::new(), Gathered::default());
        self.slots.iter().for_each(|(_, slot)| slot.takers(&mut takers));
        for (index, (argument, taker)) in arguments.iter().zip(takers).enumerate() {
            match taker.filter(|_| argument.is_instance_of::<PyUntypedArray>()) {
                Some(taker) if all.add_array(taker, argument).is_none() => return Ok(Some(index)),
                Some(_) => {}
                None => all.held.push(Held::of(argument)?),
            }
        }
        match self.run(py, stream.map(|stream| &stream.0), size, &mut all)? {
            Outcome::Done => Ok(None),
            Outcome::Misfit(index) => Ok(Some(index)),
            Outcome::Refused(refusal) => Err(error(refusal)),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.defaults)?;
        self.slots.iter().try_for_each(|(_, slot)| slot.traverse(&visit))
    }
}

impl Launcher {
    /// Tells whether it dispatched. Unless its device `is_implied`, the stream or an argument must be of that device.
    fn try_dispatch(&self, call: Call<'_, '_>, is_implied: bool) -> PyResult<bool> {
        let mut all = Gathered::default();
        let Some(stream) = self.gather(call, &mut all) else { return Ok(false) };
        let stream = stream.as_ref().map(|stream| &stream.get().0);
        let is_here = all.held.iter().find_map(|argument| argument.is_on(self.shader.device()));
        // The runtime refuses a stream of another device.
        if !is_here.unwrap_or(is_implied || stream.is_some()) {
            return Ok(false);
        }
        let size = extents(&call.positional.get_item(0)?)?;
        Ok(matches!(self.run(call.positional.py(), stream, size, &mut all)?, Outcome::Done))
    }

    /// Reads the arguments, and gives the stream.
    fn gather<'a, 'py>(&'a self, call: Call<'_, 'py>, all: &mut Gathered<'a>) -> Option<Option<Bound<'py, Stream>>> {
        let py = call.positional.py();
        let (first, rest) = self.slots.split_at_checked(call.positional.len().checked_sub(1)?)?;
        for ((_, slot), given) in first.iter().zip(call.positional.iter_borrowed().skip(1)) {
            slot.gather(&given, all)?;
        }
        let mut unused = call.keywords.map_or(0, |keywords| keywords.len());
        let mut keyword = |name: &Bound<'py, PyString>| {
            call.keywords?.get_item(name).ok()?.inspect(|_| unused = unused.wrapping_sub(1))
        };
        for (name, slot) in rest {
            slot.gather(&keyword(name.bind(py)).or_else(|| self.defaults.bind(py).get_item(name).ok()?)?, all)?;
        }
        let stream = match keyword(intern!(py, "stream")).filter(|stream| !stream.is_none()) {
            Some(stream) => Some(stream.getattr(intern!(py, "_raw")).ok()?.cast_into().ok()?),
            None => None,
        };
        (unused == 0).then_some(stream)
    }

    fn run(
        &self,
        py: Python<'_>,
        stream: Option<&umbel::Stream>,
        size: [u32; 3],
        Gathered { held, views, arrays }: &mut Gathered<'_>,
    ) -> PyResult<Outcome> {
        let device = self.shader.device();
        let stream = stream.unwrap_or(device.default_stream());
        // Any dispatch may block: to compile a variant, for a long queue, or for another thread that is waiting.
        let queued = py.detach(|| {
            // SAFETY: `arrays` is kept until the loans have ended, here or in `end`.
            let loans = if views.is_empty() { Ok(Loans::new()) } else { unsafe { lend(device, views, held) }? };
            if loans.is_ok() {
                let arguments: SmallVec<[_; 16]> = held.iter().chain(&self.captures).map(Held::argument).collect();
                self.shader.dispatch(stream, size, &arguments)?;
            }
            Ok(loans)
        });
        match queued {
            Ok(Ok(loans)) if loans.is_empty() => Ok(Outcome::Done),
            Ok(Ok(loans)) => end(py, stream, loans, std::mem::take(arrays)).map(|()| Outcome::Done),
            Ok(Err(index)) => Ok(Outcome::Misfit(index)),
            Err(refusal @ (Error::Invalid(_) | Error::Lost(_))) => Ok(Outcome::Refused(refusal)),
            Err(failure) => Err(error(failure)),
        }
    }
}

/// Waits for the work on lent arrays.
fn end(py: Python<'_>, stream: &umbel::Stream, loans: Loans, arrays: Vec<Py<PyAny>>) -> PyResult<()> {
    // After Ctrl-C this may outlive the call. The loans end first even if it never runs, as a tuple drops in order.
    let (on, lent) = (stream.clone(), (loans, arrays));
    let end = move || {
        let mut lent = lent;
        on.wait().and(lent.0.drain(..).try_for_each(raw::Loan::end)).map(|()| lent.1)
    };
    wait(py, stream, end).map(drop)
}

/// A shader, and when it is the one that tracing the kernel again would give.
#[pyclass(frozen, module = "umbel._native")]
struct Entry {
    #[pyo3(get)]
    guards: Py<Guards>,
    #[pyo3(get)]
    shader: Py<Launcher>,
    /// Whether it also serves a dispatch whose arguments name no device.
    #[pyo3(get)]
    is_implied: bool,
}

#[pymethods]
impl Entry {
    #[new]
    fn new(guards: Py<Guards>, shader: Py<Launcher>, is_implied: bool) -> Self {
        Self { guards, shader, is_implied }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.guards).and_then(|()| visit.call(&self.shader))
    }
}

/// The base of `umbel.Kernel`.
#[pyclass(frozen, subclass, module = "umbel._native")]
struct Dispatcher {
    /// What the kernel and all its bound forms share.
    #[pyo3(get, name = "_definition")]
    definition: Py<PyAny>,
    #[pyo3(get, name = "__wrapped__")]
    function: Py<PyAny>,
    #[pyo3(get, name = "_owner")]
    owner: Py<PyAny>,
    #[pyo3(get, name = "_entries")]
    entries: Py<PyList>,
    /// For a method that is not yet bound: the entries of each instance, by its `id`.
    #[pyo3(get, name = "_instances")]
    instances: Option<Py<PyDict>>,
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(
        definition: Py<PyAny>,
        function: Py<PyAny>,
        owner: Py<PyAny>,
        entries: Py<PyList>,
        instances: Option<Py<PyDict>>,
    ) -> Self {
        Self { definition, function, owner, entries, instances }
    }

    /// Queues a run of `size` threads, with one argument for each parameter. The next wait reports any fault.
    ///
    /// If any argument is in the host's memory, such as a NumPy array, this waits, and reports the fault itself. The
    /// kernel is traced and compiled first if it has not been for this device, or if anything that it captures has
    /// changed. The device is that of the stream, the arguments or the captured resources, or else the default.
    #[pyo3(signature = (*positional, **keywords), text_signature = "($self, size, /, *arguments, stream=None, **named)")]
    fn dispatch<'py>(
        this: &Bound<'py, Self>,
        positional: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        let (py, kernel, call) = (this.py(), this.get(), Call { positional, keywords });
        for entry in kernel.entries.bind(py) {
            let Entry { guards, shader, is_implied } = entry.cast_exact::<Entry>()?.get();
            if guards.get().first_broken(kernel.function.bind(py), kernel.owner.bind(py))?.is_none()
                && shader.get().try_dispatch(call, *is_implied)?
            {
                return Ok(());
            }
        }
        call.in_python(this)
    }

    fn __get__<'py>(
        this: &Bound<'py, Self>,
        instance: &Bound<'py, PyAny>,
        _class: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, kernel) = (this.py(), this.get());
        let Some(instances) = kernel.instances.as_ref().filter(|_| !instance.is_none()) else {
            return Ok(this.clone().into_any());
        };
        let entries = match instances.bind(py).get_item(instance.as_ptr().addr())? {
            Some(entries) => entries,
            None => this.call_method1(intern!(py, "_entries_of"), (instance,))?,
        };
        this.get_type().call1((&kernel.definition, &kernel.function, instance, entries, py.None()))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        [&self.definition, &self.function, &self.owner].into_iter().try_for_each(|object| visit.call(object))?;
        visit.call(&self.entries).and_then(|()| visit.call(&self.instances))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Launcher>()?;
    module.add_class::<Entry>()?;
    module.add_class::<Dispatcher>()
}
