//! The libraries' kernels as CUDA C++ and PTX.

use umbel::{
    SavedKernel,
    algorithms::{Operator, Scan},
    cuda::Export,
    physics::{Density, Solver},
};

/// Some kernel's source must have `words`.
fn exports(kernels: Vec<SavedKernel>, words: &str) {
    let mut sources = String::new();
    for kernel in kernels {
        let (name, export) = (kernel.name().to_owned(), Export::from_saved(&kernel));
        sources += &export.source().unwrap();
        match std::env::var_os("UMBEL_NVRTC") {
            Some(_) => {
                assert!(export.ptx(90).unwrap().lines().any(|line| line.contains(".entry") && line.contains(&name)))
            }
            None => println!("skipped the PTX of `{name}`: UMBEL_NVRTC is not set"),
        }
    }
    assert!(sources.contains(words), "no `{words}` in:\n{sources}");
}

#[test]
fn scan() {
    exports(Scan::<u32>::kernels(Operator::sum()).unwrap(), "__shfl_sync");
}

#[test]
fn density() {
    let device = umbel::Device::new("reference").unwrap();
    let kernels = Density::<f32>::new(&device, 1, 0.1).unwrap().kernels().unwrap();
    assert!(kernels.iter().all(|kernel| kernel.as_raw().options.block_size == Some([256, 1, 1])));
    exports(kernels, "__global__ void umbel_sum_density(");
    exports(Density::<f64>::new(&device, 1, 0.1).unwrap().kernels().unwrap(), "f64");
}

#[test]
fn solver() {
    exports(Solver::<f32>::kernels().unwrap(), "__launch_bounds__(64");
    exports(Solver::<f64>::kernels().unwrap(), "f64");
}
