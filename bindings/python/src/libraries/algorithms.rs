//! Reduce, scan, sort, compaction and histograms, on any layout and with operators that Python traces.

use pyo3::{exceptions::PyTypeError, prelude::*};
use umbel::{
    Result,
    algorithms::{
        self, Operator,
        untyped::{self, Item, ItemType, Monoid},
    },
    lang::half::f16,
    raw::{self, ir},
};

use super::{
    cuda::Export,
    plain::{Any, no_such_case},
    worker::Worker,
};
use crate::{
    device::Device,
    layout::Layout,
    resource::Buffer,
    stream::Stream,
    trace::{Handle, or_stop, raised, unwrap, wrap},
    waiting::queue,
};

/// Evaluates an expression with `$T` as the type of a number's layout.
macro_rules! with_number {
    ($layout:expr, $T:ident => $body:expr) => {
        with_number!($layout, $T => $body; I8 i8 U8 u8 I16 i16 U16 u16 I32 i32 U32 u32 I64 i64 U64 u64 F16 f16 F32 f32 F64 f64)
    };
    ($layout:expr, $T:ident => $body:expr; $($case:ident $ty:ident)*) => {
        match $layout {
            $(ir::Layout::Scalar(ir::Scalar::$case) => {
                type $T = $ty;
                Ok($body)
            })*
            _ => Err(PyTypeError::new_err("expected an integer or a float type")),
        }
    };
}

/// Traces a Python function, which takes a list of handles for each item and gives one.
fn call(function: &Py<PyAny>, first: &Item, second: &Item) -> Item {
    let handles =
        Python::attach(|py| function.call1(py, (wrap(first.0.to_vec()), wrap(second.0.to_vec())))?.extract(py));
    Item(unwrap(or_stop(handles)).into())
}

/// Gives the exception that Python raised under a trace, in place of the mistake that ended it.
fn tracing<R>(result: PyResult<R>) -> PyResult<R> {
    result.map_err(|error| raised().unwrap_or(error))
}

/// An operator, as something that can go to where the GIL is released.
fn monoid(layout: &Layout, operator: &Any<'_>) -> PyResult<Box<dyn FnOnce() -> Monoid + Send>> {
    if let Ok(name) = operator.extract::<String>() {
        let make: fn() -> Monoid = with_number!(layout.0, T => match &*name {
            "sum" => || Operator::<T>::sum().into(),
            "product" => || Operator::<T>::product().into(),
            "min" => || Operator::<T>::min().into(),
            "max" => || Operator::<T>::max().into(),
            _ => return no_such_case(&name),
        } as fn() -> Monoid)?;
        return Ok(Box::new(make));
    }
    let (identity, combine, commutes): (Vec<Handle>, Py<PyAny>, bool) = operator.extract()?;
    let ty = ItemType(layout.0.clone());
    Ok(Box::new(move || Monoid::new(ty, Item(unwrap(identity).into()), move |a, b| call(&combine, a, b), commutes)))
}

#[pyclass(frozen, module = "umbel._native")]
struct Reduce(Worker<untyped::Reduce>);

#[pymethods]
impl Reduce {
    #[new]
    fn new(py: Python<'_>, device: &Device, layout: &Layout, operator: Any<'_>) -> PyResult<Self> {
        let monoid = monoid(layout, &operator)?;
        tracing(Worker::new(py, &device.0, || untyped::Reduce::new(&device.0, &monoid()))).map(Self)
    }

    fn queue(&self, py: Python<'_>, stream: &Stream, input: &Buffer, result: &Buffer) -> PyResult<()> {
        self.0.queue(py, |reduce| reduce.run(&stream.0, &input.0, &result.0))
    }
}

#[pyclass(frozen, module = "umbel._native")]
struct Scan(Worker<untyped::Scan>);

#[pymethods]
impl Scan {
    #[new]
    fn new(py: Python<'_>, device: &Device, layout: &Layout, operator: Any<'_>) -> PyResult<Self> {
        let monoid = monoid(layout, &operator)?;
        tracing(Worker::new(py, &device.0, || untyped::Scan::new(&device.0, &monoid()))).map(Self)
    }

    fn queue(&self, py: Python<'_>, stream: &Stream, input: &Buffer, output: &Buffer, inclusive: bool) -> PyResult<()> {
        self.0.queue(py, |scan| scan.run(&stream.0, &input.0, &output.0, inclusive))
    }

    #[staticmethod]
    fn kernels(py: Python<'_>, layout: &Layout, operator: Any<'_>) -> PyResult<Vec<Export>> {
        let monoid = monoid(layout, &operator)?;
        tracing(queue(py, || untyped::Scan::kernels(&monoid()))).map(Export::all)
    }
}

#[pyclass(frozen, module = "umbel._native")]
struct Sort(Worker<untyped::Sort>);

#[pymethods]
impl Sort {
    #[new]
    fn new(py: Python<'_>, device: &Device, key: &Layout, value: Option<&Layout>) -> PyResult<Self> {
        type New = fn(&umbel::Device, Option<ItemType>) -> Result<untyped::Sort>;
        let new = with_number!(key.0, K => untyped::Sort::new::<K> as New)?;
        Worker::new(py, &device.0, || new(&device.0, value.map(|value| ItemType(value.0.clone())))).map(Self)
    }

    fn queue(
        &self,
        py: Python<'_>,
        stream: &Stream,
        bits: u32,
        keys: &Buffer,
        values: Option<&Buffer>,
    ) -> PyResult<()> {
        let columns: Vec<raw::Buffer> = [keys].into_iter().chain(values).map(|column| column.0.clone()).collect();
        self.0.queue(py, |sort| {
            (sort.stream, sort.bits) = (stream.0.clone(), bits);
            sort.run(columns)
        })
    }
}

#[pyclass(frozen, module = "umbel._native")]
struct Compact(Worker<untyped::Compact>);

#[pymethods]
impl Compact {
    #[new]
    fn new(py: Python<'_>, device: &Device, layout: &Layout, keep: Py<PyAny>) -> PyResult<Self> {
        let (ty, keep) =
            (ItemType(layout.0.clone()), |item: &Item, index| call(&keep, item, &Item::new(index)).typed());
        tracing(Worker::new(py, &device.0, || untyped::Compact::new(&device.0, &ty, &keep))).map(Self)
    }

    fn run(&self, py: Python<'_>, stream: &Stream, input: &Buffer, output: &Buffer) -> PyResult<usize> {
        let (stream, input, output) = (stream.0.clone(), input.0.clone(), output.0.clone());
        self.0.wait(py, move |compact| compact.run(&stream, &input, &output))
    }

    fn queue(&self, py: Python<'_>, stream: &Stream, input: &Buffer, output: &Buffer, count: &Buffer) -> PyResult<()> {
        self.0.queue(py, |compact| compact.queue(&stream.0, &input.0, &output.0, &count.0))
    }
}

#[pyclass(frozen, module = "umbel._native")]
struct Histogram(Worker<untyped::Histogram>);

#[pymethods]
impl Histogram {
    #[new]
    fn new(py: Python<'_>, device: &Device, layout: &Layout, bin: Py<PyAny>) -> PyResult<Self> {
        let (ty, bin) = (ItemType(layout.0.clone()), |item: &Item, bins| call(&bin, item, &Item::new(bins)).typed());
        tracing(Worker::new(py, &device.0, || untyped::Histogram::new(&device.0, &ty, &bin))).map(Self)
    }

    #[staticmethod]
    fn even(py: Python<'_>, device: &Device, is_double: bool, low: f64, high: f64) -> PyResult<Self> {
        let even = || match is_double {
            true => algorithms::Histogram::even(&device.0, low, high).map(Into::into),
            false => algorithms::Histogram::even(&device.0, low as f32, high as f32).map(Into::into),
        };
        Worker::new(py, &device.0, even).map(Self)
    }

    fn queue(&self, py: Python<'_>, stream: &Stream, input: &Buffer, bins: &Buffer) -> PyResult<()> {
        self.0.queue(py, |histogram| histogram.run(&stream.0, &input.0, &bins.0))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Reduce>()?;
    module.add_class::<Scan>()?;
    module.add_class::<Sort>()?;
    module.add_class::<Compact>()?;
    module.add_class::<Histogram>()
}
