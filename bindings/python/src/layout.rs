//! How values lie in memory, and what passes between the tracer and the runtime.

use std::{any::Any, sync::Arc};

use pyo3::{exceptions::PyValueError, prelude::*};
use umbel::raw::ir;

#[pyclass(frozen, eq, hash, module = "umbel._native")]
#[derive(Clone, PartialEq, Hash)]
pub struct Layout(pub ir::Layout);

/// The scalar type with this name in Rust.
pub fn scalar(name: &str) -> PyResult<ir::Scalar> {
    let found = ir::Scalar::ALL.into_iter().find(|scalar| scalar.name() == name);
    found.ok_or_else(|| PyValueError::new_err(format!("there is no scalar type `{name}`")))
}

#[pymethods]
impl Layout {
    #[staticmethod]
    fn scalar(name: &str) -> PyResult<Self> {
        Ok(Self(scalar(name)?.into()))
    }

    #[staticmethod]
    fn array(element: &Self, len: u32) -> Self {
        Self(ir::Layout::array(element.0.clone(), len))
    }

    #[staticmethod]
    fn structure(fields: Vec<(u32, PyRef<'_, Self>)>, size: u32, align: u32) -> Self {
        let fields = fields.into_iter().map(|(offset, layout)| ir::Field { offset, layout: layout.0.clone() });
        Self(ir::Layout::Struct { fields: fields.collect(), size, align })
    }

    #[getter]
    fn size(&self) -> u32 {
        self.0.size()
    }

    #[getter]
    fn align(&self) -> u32 {
        self.0.align()
    }

    /// An array's element and length.
    fn as_array(&self) -> Option<(Self, u32)> {
        let ir::Layout::Array { element, len } = &self.0 else { return None };
        Some((Self((**element).clone()), *len))
    }

    /// The offset and layout of each of a struct's fields.
    fn as_structure(&self) -> Option<Vec<(u32, Self)>> {
        let ir::Layout::Struct { fields, .. } = &self.0 else { return None };
        Some(fields.iter().map(|field| (field.offset, Self(field.layout.clone()))).collect())
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// A raw resource that kernels can capture. Uses of one share a parameter.
#[pyclass(frozen, module = "umbel._native")]
pub struct Capture(pub Arc<dyn Any + Send + Sync>);

/// A traced kernel.
#[pyclass(frozen, module = "umbel._native")]
pub struct Recording(pub umbel::lang::Recording);

#[pymethods]
impl Recording {
    /// The IR's text form.
    fn __str__(&self) -> String {
        self.0.kernel.to_string()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Layout>()?;
    module.add_class::<Capture>()?;
    module.add_class::<Recording>()
}
