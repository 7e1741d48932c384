//! Runs a traced kernel, a kernel in CUDA C and a kernel in PTX one after another on the same buffers, and times them
//! by the GPU's clock. With no GPU it prints the traced kernel as CUDA C++.

use umbel::{
    cuda::{Argument, Export, Launch, NativeKernel, Timestamp},
    prelude::*,
};

/// The terms of the sum of 1/n², which tends to π²/6.
#[kernel]
fn terms(out: &mut [f64]) {
    let i = dispatch_id().x;
    let n = (i + 1).cast::<f64>();
    out[i] = 1.0f64 / (n * n);
}

const SUM: &str = r#"
extern "C" __global__ void sum(const double* terms, unsigned count, double* total) {
    extern __shared__ double partial[];
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = i < count ? terms[i] : 0;
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}
"#;

const SCALED_ROOT: &str = "
.version 7.0
.target sm_70
.address_size 64
.visible .entry scaled_root(.param .u64 place, .param .f64 factor) {
    .reg .u64 %place;
    .reg .f64 %value, %factor;
    ld.param.u64 %place, [place];
    ld.param.f64 %factor, [factor];
    ld.f64 %value, [%place];
    mul.rn.f64 %value, %value, %factor;
    sqrt.rn.f64 %value, %value;
    st.f64 [%place], %value;
    ret;
}
";

const COUNT: u32 = 10_000_000;
const BLOCK: u32 = 256;

fn main() -> umbel::Result<()> {
    let device = match Device::new("cuda") {
        Ok(device) => device,
        Err(why) => {
            eprintln!("not running: {why}");
            print!("{}", Export::of(terms)?.source()?);
            return Ok(());
        }
    };
    let terms = device.compile(terms)?;
    let sum = NativeKernel::from_source(&device, "sum", SUM, &[])?;
    let scaled_root = NativeKernel::from_ptx(&device, "scaled_root", SCALED_ROOT)?;
    let (series, total) = (device.buffer::<f64>(COUNT as usize)?, device.buffer::<f64>(1)?);

    let stream = device.default_stream();
    let start = Timestamp::record(stream)?;
    terms.dispatch(COUNT, &series)?;
    let blocks = Launch::new([COUNT.div_ceil(BLOCK), 1, 1], [BLOCK, 1, 1]).with_shared_bytes(8 * BLOCK);
    let one_thread = Launch::new([1, 1, 1], [1, 1, 1]);
    // SAFETY: each list matches its kernel's parameters, `sum` reads `COUNT` terms, and both write one total.
    unsafe {
        sum.launch(stream, blocks, &[Argument::buffer(&series), Argument::value(COUNT), Argument::buffer(&total)])?;
        scaled_root.launch(stream, one_thread, &[Argument::buffer(&total), Argument::value(6.0f64)])?;
    }
    let time = Timestamp::record(stream)?.since(&start)?;

    let pi = total.to_vec()?[0];
    println!("π is about {pi}, from {COUNT} terms in {time:?} on {}", device.info().name);
    assert!((pi - std::f64::consts::PI).abs() < 1e-6);
    Ok(())
}
