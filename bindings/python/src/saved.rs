//! Kernels and callables in files.

use std::path::PathBuf;

use pyo3::{prelude::*, types::PyBytes};
use umbel::{
    Variant,
    lang::untyped::{Standalone, with},
    raw::{self, extension::check_signature},
};

use crate::{
    device::Device,
    errors::{OrRaise, exception},
    image::format_named,
    layout::{Layout, Recording},
    shader::Shader,
    trace::{Handle, or_stop, position, raised, traced, unwrap, wrap},
    waiting::queue,
};

/// The formats of images, the adjacent axes of arrays, and the resources that overlap.
type Expected = (Vec<(String, String)>, Vec<(String, Option<usize>)>, Vec<(String, String)>);

fn variant((formats, axes, overlaps): Expected) -> PyResult<Variant> {
    let mut variant = axes.iter().fold(Variant::new(), |so_far, (array, axis)| so_far.with_adjacent_axis(array, *axis));
    for (image, name) in &formats {
        variant = variant.with_format(image, format_named(name)?);
    }
    Ok(overlaps.iter().fold(variant, |so_far, (first, second)| so_far.with_overlap(first, second)))
}

/// A class with the methods that both kinds of file have, and more.
macro_rules! saved {
    ($class:ident { $($methods:tt)* }) => {
        #[pyclass(frozen, module = "umbel._native")]
        struct $class(umbel::$class);

        #[pymethods]
        impl $class {
            #[staticmethod]
            fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
                queue(py, || umbel::$class::open(path)).map(Self)
            }

            #[staticmethod]
            fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
                queue(py, || umbel::$class::from_bytes(bytes)).map(Self)
            }

            fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
                queue(py, || self.0.save(path))
            }

            fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
                Ok(PyBytes::new(py, &queue(py, || self.0.to_bytes())?))
            }

            fn name(&self) -> &str {
                self.0.name()
            }

            fn signature(&self) -> String {
                self.0.signature()
            }

            $($methods)*
        }
    };
}

saved!(SavedKernel {
    #[new]
    fn new(py: Python<'_>, recording: &Recording) -> PyResult<Self> {
        queue(py, || umbel::SavedKernel::from_raw(recording.0.kernel.clone())).map(Self)
    }

    #[staticmethod]
    fn open_or_parse(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        queue(py, || umbel::SavedKernel::open_or_parse(path)).map(Self)
    }

    fn targets(&self) -> Vec<&str> {
        self.0.targets()
    }

    /// The same kernel, with code for the target too.
    fn precompiled(&self, py: Python<'_>, target: &str, expected: Expected) -> PyResult<Self> {
        let (mut saved, variant) = (self.0.clone(), variant(expected)?);
        queue(py, || saved.precompile(target, &variant)).map(|()| Self(saved))
    }

    fn stages(&self, py: Python<'_>, target: &str, expected: Expected, only: Option<&str>) -> PyResult<Vec<(String, Vec<u8>)>> {
        let variant = variant(expected)?;
        queue(py, || self.0.stages(target, &variant, only))
    }

    fn argument_names(&self) -> Vec<&str> {
        self.0.as_raw().arguments().map(|param| &*param.name).collect()
    }

    /// `signature` is a kernel that only declares the parameters. Python's types do not say which are written.
    fn load(&self, py: Python<'_>, device: &Device, signature: &Recording, is_trusted: bool) -> PyResult<Shader> {
        let expected = signature.0.kernel.arguments().map(|param| (param.clone(), true)).collect();
        check_signature(self.0.as_raw(), expected).or_raise()?;
        let load = || match is_trusted {
            false => raw::Shader::load(&device.0, &self.0),
            // SAFETY: whoever calls `load_trusted` vouches for the file.
            true => unsafe { raw::Shader::load_trusted(&device.0, &self.0) },
        };
        queue(py, load).map(Shader)
    }
});

saved!(SavedCallable {
    /// `body` takes the scalars of all the parameters, and gives the result's layout and scalars.
    #[new]
    fn new(
        name: &str,
        at: (String, u32, u32),
        params: Vec<(String, PyRef<'_, Layout>)>,
        body: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let params: Vec<_> = params.into_iter().map(|(name, layout)| (name, layout.0.clone())).collect();
        let kernel = Standalone::record(name, position(at), &params, |inputs| {
            let call = || body.call1((wrap(inputs.into()),))?.extract();
            let (layout, outputs): (Py<Layout>, _) = or_stop(call());
            (layout.get().0.clone(), unwrap(outputs))
        });
        let kernel = kernel.map_err(|error| raised().unwrap_or_else(|| exception("CompileError", error.to_string())))?;
        queue(body.py(), || umbel::SavedCallable::from_raw(kernel)).map(Self)
    }

    fn check(&self, params: Vec<PyRef<'_, Layout>>, result: &Layout) -> PyResult<()> {
        let params: Vec<_> = params.iter().map(|layout| layout.0.clone()).collect();
        self.0.as_raw().check(&params, &result.0).map_err(|message| exception("InvalidError", message))
    }

    fn call(&self, py: Python<'_>, arguments: Vec<Handle>) -> PyResult<Vec<Handle>> {
        traced(py, || with(|tracer| tracer.call_standalone(self.0.as_raw(), &unwrap(arguments)))).map(wrap)
    }
});

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<SavedKernel>()?;
    module.add_class::<SavedCallable>()
}
