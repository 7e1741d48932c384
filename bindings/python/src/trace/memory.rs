//! Parameters, variables and elements. A root is an opaque [`Memory`].

use pyo3::{exceptions::PyValueError, prelude::*};
use umbel::{
    lang::{
        Accel, Bindless, Bytes, Permission, Resource,
        untyped::{self, Memory, PlaceId, Tracer},
    },
    raw::ir::{AtomicOp, Descriptor, ParamKind, Role},
};

use super::{Handle, functions, operation, step, traced, unwrap, wrap};
use crate::{
    layout::{Capture, Layout},
    table::Object,
};

/// A variable or an element, or a part of one that starts at an offset.
#[pyclass(frozen, module = "umbel._native")]
struct Place(PlaceId, u32);

impl Place {
    fn of(leaves: &[untyped::Handle]) -> Option<Self> {
        Some(Self(leaves.first()?.leaf()?.0, 0))
    }

    fn leaves(&self, tracer: &Tracer, layout: &Layout) -> Vec<untyped::Handle> {
        tracer.leaves(self.0, self.1, &layout.0)
    }
}

#[pymethods]
impl Place {
    #[getter]
    fn offset(&self) -> u32 {
        self.1
    }

    fn part(&self, offset: u32) -> Self {
        Self(self.0, self.1 + offset)
    }

    fn load(&self, py: Python<'_>, layout: &Layout) -> PyResult<Vec<Handle>> {
        step(py, |tracer| {
            let mut leaves = self.leaves(tracer, layout);
            tracer.read(&mut leaves, None).map(|()| wrap(leaves))
        })
    }

    fn store(&self, py: Python<'_>, layout: &Layout, values: Vec<Handle>) -> PyResult<()> {
        step(py, |tracer| tracer.store(&mut self.leaves(tracer, layout), &unwrap(values)))
    }

    /// The element at a device index, of `len` that have this layout.
    fn element(&self, py: Python<'_>, layout: &Layout, len: u32, index: Handle) -> PyResult<Self> {
        step(py, |tracer| {
            let first = |at: u32| self.part(at * layout.0.size()).leaves(tracer, layout).first().copied();
            let Some((first, last)) = first(0).zip(first(len.saturating_sub(1))).filter(|_| len > 1) else {
                return tracer.check_index(index.0, len).map(|()| self.part(0));
            };
            tracer.subelement(first, last, len, index.0).map(|(place, offset, _)| Self(place, offset))
        })
    }

    /// `name` is an operation's, or `swap`, which with `expected` compares first.
    fn atomic(
        &self,
        py: Python<'_>,
        layout: &Layout,
        name: &str,
        value: Handle,
        expected: Option<Handle>,
    ) -> PyResult<Handle> {
        let op = if name == "swap" { AtomicOp::Exchange } else { AtomicOp::Apply(operation(name)?) };
        step(py, |tracer| {
            let op = expected.map_or(Ok(op), |expected| tracer.value(expected.0).map(AtomicOp::CompareExchange))?;
            tracer.atomic(op, self.leaves(tracer, layout)[0], value.0).map(Handle)
        })
    }
}

/// A new variable, unless it would hold no scalar.
#[pyfunction]
fn variable(py: Python<'_>, layout: &Layout, values: Vec<Handle>) -> PyResult<Option<Place>> {
    step(py, |tracer| Ok(Place::of(&tracer.variable(&layout.0, &unwrap(values))?)))
}

/// A new value parameter, unless it would hold no scalar.
#[pyfunction]
fn argument(py: Python<'_>, name: &str, layout: &Layout) -> PyResult<Option<Place>> {
    step(py, |tracer| Ok(Place::of(&tracer.argument(name, &layout.0))))
}

/// A kind of resource, its element and its rank.
type Kind<'py> = (String, PyRef<'py, Layout>, u8);

fn parameter((kind, element, rank): &Kind<'_>) -> PyResult<(ParamKind, Role)> {
    let element = element.0.clone();
    Ok(match (kind.as_str(), element) {
        ("buffer" | "bytes" | "soa", element) => (ParamKind::Buffer(element), Role::Plain),
        ("array", element) => (ParamKind::Array { element, rank: *rank, unit_axis: None }, Role::Plain),
        ("image", umbel::raw::ir::Layout::Scalar(texel)) => {
            (ParamKind::Image { texel, rank: *rank, format: None, native: false }, Role::Plain)
        }
        ("bindless", _) => (Bindless::kind(), Bindless::ROLE),
        ("accel", _) => (Accel::kind(), Accel::ROLE),
        _ => return Err(PyValueError::new_err(format!("there is no resource `{kind}`"))),
    })
}

/// A new resource parameter. Unless `is_mut`, it is written only if the kernel does.
#[pyfunction]
fn declare(py: Python<'_>, name: &str, kind: Kind<'_>, is_mut: bool) -> PyResult<Object> {
    let (param, role) = parameter(&kind)?;
    let permission = if is_mut && role != Role::Accel { Permission::Write } else { Permission::Inferred };
    let memory = step(py, |tracer| match kind.0.as_str() {
        "soa" => tracer.declare_columns(name, kind.1.0.clone(), permission),
        _ => Ok(tracer.declare(name, param, role, permission)),
    });
    memory.map(Object::new)
}

/// The parameter for a host resource. A structure of arrays has one part for each column.
#[pyfunction]
fn capture(py: Python<'_>, kind: Kind<'_>, parts: Vec<PyRef<'_, Capture>>) -> PyResult<Object> {
    let (param, role) = parameter(&kind)?;
    let memory = step(py, |tracer| match kind.0.as_str() {
        "soa" => tracer.structure(kind.1.0.clone(), |tracer, at, param| tracer.capture(&parts[at].0, param, role)),
        _ => Ok(tracer.capture(&parts[0].0, param, role)),
    });
    memory.map(Object::new)
}

#[pyfunction]
fn local(py: Python<'_>, layout: &Layout) -> PyResult<Object> {
    step(py, |tracer| tracer.local(layout.0.clone())).map(Object::new)
}

#[pyfunction]
fn shared(py: Python<'_>, layout: &Layout) -> PyResult<Object> {
    step(py, |tracer| tracer.shared(layout.0.clone())).map(Object::new)
}

#[pyfunction]
fn table(py: Python<'_>, layout: &Layout, bytes: &[u8]) -> PyResult<Object> {
    step(py, |tracer| tracer.table(layout.0.clone(), bytes)).map(Object::new)
}

/// Memory that holds an array's scalars, so that a device index can choose among them.
#[pyfunction]
fn spill(py: Python<'_>, layout: &Layout, values: Vec<Handle>) -> PyResult<Object> {
    step(py, |tracer| tracer.spill(layout.0.clone(), &unwrap(values))).map(Object::new)
}

#[pyfunction]
fn element(py: Python<'_>, memory: &Object, coordinates: Vec<Handle>) -> PyResult<Place> {
    let memory = *memory.get::<Memory>().get();
    step(py, |tracer| Ok(Place(tracer.element(memory, &unwrap(coordinates))?.0, 0)))
}

#[pyfunction]
fn length(py: Python<'_>, memory: &Object) -> PyResult<Handle> {
    step(py, |tracer| tracer.length(*memory.get().get()).map(Handle))
}

#[pyfunction]
fn extents(py: Python<'_>, memory: &Object, kind: Kind<'_>) -> PyResult<Vec<Handle>> {
    let (memory, param) = (*memory.get::<Memory>().get(), parameter(&kind)?.0);
    step(py, |tracer| {
        (0..kind.2).map(|axis| tracer.descriptor(memory, Descriptor::extent(&param, axis)).map(Handle)).collect()
    })
}

/// The buffer in a slot of a bindless array.
#[pyfunction]
fn window(py: Python<'_>, array: &Object, element: &Layout, slot: Handle) -> PyResult<Object> {
    traced(py, || Bindless::new(*array.get().get()).window(element.0.clone(), slot.0)).map(Object::new)
}

#[pyfunction]
fn load_bytes(py: Python<'_>, words: &Object, layout: &Layout, offset: Handle) -> PyResult<Vec<Handle>> {
    traced(py, || wrap(Bytes::new(*words.get().get()).load_scalars(&layout.0, offset.0)))
}

#[pyfunction]
fn store_bytes(py: Python<'_>, words: &Object, layout: &Layout, offset: Handle, values: Vec<Handle>) -> PyResult<()> {
    traced(py, || Bytes::new(*words.get().get()).store_scalars(&layout.0, offset.0, unwrap(values)))
}

pub fn register(tracer: &Bound<'_, PyModule>) -> PyResult<()> {
    functions! { tracer:
        variable argument declare capture local shared table spill element length extents window load_bytes store_bytes
    }
    Ok(())
}
