//! What the snapshots of the API leave out: which types may cross threads.

use std::fmt::Debug;

use umbel::{
    algorithms::{Compact, HashGrid, Histogram, Reduce, Scan, Sort, SortByKey},
    lang::{LoadedCallable, signature::Uniform},
    prelude::*,
    *,
};

/// Compiles only if each type has the bounds.
macro_rules! each {
    ([$($bound:tt)*] $($ty:ty),* $(,)?) => {
        const _: fn() = || {
            fn has_bounds<T: $($bound)*>() {}
            $(has_bounds::<$ty>();)*
        };
    };
}

each! { [Clone + Debug + Send + Sync + 'static]
    AccelerationStructure, Array<f32, 2>, BindlessArray, Buffer<f32>, ByteBuffer, Config, Context, Device, Error, Event,
    Graph, Image<Float4>, LoadedCallable<(Float,), Float>, Profile, SavedCallable, SavedKernel, Shader<(Uniform<f32>,)>,
    SoaBuffer<Vec3>, Stream, Variant, cuda::Export, window::Input,
}

each! { [Debug + Send + Sync + 'static]
    Completion, Gradients, Optimiser<Buffer<f32>>, Profiler, Tape, Variable<f32>, WrappedVec<f32>, cuda::NativeKernel,
    cuda::Timestamp, Compact<f32>, HashGrid<f32>, Histogram<f32>, Reduce<f32>, Scan<f32>, Sort<u32>, SortByKey<u32, f32>,
    physics::Density<f32>, physics::Fluid<f32>, physics::Solver<f32>, window::Canvas,
}

#[cfg(feature = "geometry")]
each!([Debug + Send + Sync + 'static] geometry::MarchingCubes, geometry::SurfaceTree);

#[cfg(feature = "render")]
each!([Debug + Send + Sync + 'static] render::Film, render::Renderer, render::Scene);

#[cfg(feature = "sparse")]
each!([Clone + Debug + Send + Sync + 'static] sparse::LinearOperator<f32>, sparse::Solver<f32>, sparse::SparseMatrix<f32>);
