//! Gradient descent, with momentum or by Kingma and Ba's Adam.

use std::panic::Location;

use umbel_ir::{Builder, Id, Kernel, Layout, Op, Param, ParamId, ParamKind, Place, Root, Scalar, Value};

use super::{Argument, Array, Buffer, Shader};
use crate::{Result, error::require};

/// The kernel's parameters: the values, their gradients, the settings, and then each moment.
const VALUES: ParamId = ParamId(0);
const GRADIENTS: ParamId = ParamId(1);
const SETTINGS: ParamId = ParamId(2);
const MOMENTS: [ParamId; 2] = [ParamId(3), ParamId(4)];

/// Moves the floats of an array against their gradients, on the default stream.
#[derive(Debug)]
pub struct Optimiser {
    values: Array,
    shader: Shader,
    /// One for descent with momentum, and two for Adam.
    moments: Vec<Buffer>,
    rate: f64,
    decays: [f64; 2],
    epsilon: f64,
    steps: u64,
}

impl Optimiser {
    /// Descent by `velocity = momentum × velocity + gradient` and `value -= rate × velocity`.
    pub fn sgd(values: &Array, rate: f64, momentum: f64) -> Result<Self> {
        Self::new(values, 1, rate, [momentum, 0.0], 0.0)
    }

    /// Adam, with the decays of its two moments.
    pub fn adam(values: &Array, rate: f64, decays: [f64; 2], epsilon: f64) -> Result<Self> {
        require!(epsilon > 0.0 && epsilon.is_finite(), "Adam's epsilon must be positive, not {epsilon}");
        Self::new(values, 2, rate, decays, epsilon)
    }

    fn new(values: &Array, moments: usize, rate: f64, decays: [f64; 2], epsilon: f64) -> Result<Self> {
        for decay in decays {
            require!((0.0..1.0).contains(&decay), "a momentum or a decay must be at least 0 and below 1, not {decay}");
        }
        let (device, element, mut types) = (values.device(), values.element(), vec![]);
        element.layout().for_each_scalar(&mut |_, ty| types.extend(ty.is_float().then_some(ty)));
        require!(
            !types.is_empty() && !types.contains(&Scalar::F16),
            "an optimiser works on f32 and f64, not on `{element}`"
        );
        let shader = Shader::new(device, kernel(element.layout(), moments))?;
        let moments =
            (0..moments).map(|_| Buffer::new(device, element.clone(), values.len())).collect::<Result<_>>()?;
        let mut optimiser = Self { values: values.clone(), shader, moments, rate, decays, epsilon, steps: 0 };
        optimiser.set_rate(rate)?;
        Ok(optimiser)
    }

    /// Changes the learning rate.
    pub fn set_rate(&mut self, rate: f64) -> Result<()> {
        require!(rate.is_finite(), "a learning rate must be finite, not {rate}");
        self.rate = rate;
        Ok(())
    }

    /// Queues one step, for a gradient of the values' type and shape.
    pub fn step(&mut self, gradient: &Array) -> Result<()> {
        let (shape, stream) = (self.values.shape(), self.values.device().default_stream());
        require!(
            gradient.shape() == shape,
            "a gradient of shape {:?} does not fit values of shape {shape:?}",
            gradient.shape()
        );
        let (values, gradient) = (self.values.packed()?, gradient.packed()?);

        // Adam's moments start at zero. Their corrections for that go into the rate and epsilon.
        let [first, second] = self.decays;
        let [mean, square] = self.decays.map(|decay| 1.0 - decay.powf((self.steps + 1) as f64));
        let (rate, gain) =
            if self.moments.len() == 2 { (self.rate * square.sqrt() / mean, 1.0 - first) } else { (self.rate, 1.0) };
        let settings =
            [rate, first, gain, second, 1.0 - second, self.epsilon * square.sqrt()].map(|setting| setting as f32);
        let arguments =
            [Argument::Buffer(&values), Argument::Buffer(&gradient), Argument::Value(bytemuck::bytes_of(&settings))];
        let arguments: Vec<_> = arguments.into_iter().chain(self.moments.iter().map(Argument::Buffer)).collect();
        self.shader.dispatch(stream, [values.len() as u32, 1, 1], &arguments)?;
        self.steps += 1;
        self.values.copy_from(stream, &Array::from_buffer(&values, shape)?)
    }
}

fn kernel(element: &Layout, moments: usize) -> Kernel {
    let mut kernel = Kernel::new("optimiser_step", Location::caller().into());
    let row = |name, writable| Param::new(name, ParamKind::Buffer(element.clone()), writable);
    let settings = Param::new("settings", ParamKind::Value(Layout::array(Scalar::F32, 6)), false);
    kernel.params = vec![row("values", true), row("gradient", false), settings, row("mean", true), row("square", true)];
    kernel.params.truncate(3 + moments);
    let mut out = Builder::new(&mut kernel.main);
    let index = out.id(Id::Dispatch(0));
    out.for_each_scalar(element, Place::element(VALUES, index, 0), &mut |out, place, ty| {
        if ty.is_float() {
            update(out, &place, ty, moments == 2);
        }
    });
    kernel.main.body.insts = out.finish();
    kernel
}

fn update(out: &mut Builder<'_>, place: &Place, ty: Scalar, is_adam: bool) {
    let at = |param| Place { root: Root::Resource(param), ..place.clone() };
    let [rate, first, gain, second, second_gain, epsilon] = [0, 1, 2, 3, 4, 5].map(|index| {
        let setting = out.load(Place::fixed(Root::Argument(SETTINGS), 4 * index), Scalar::F32);
        out.cast(setting, ty)
    });
    let average = |out: &mut Builder<'_>, moment, decay, gain, sample: Value| {
        let before = out.load(at(moment), ty);
        let (kept, added) = (out.op(Op::Mul, [before, decay]), out.op(Op::Mul, [sample, gain]));
        let after = out.op(Op::Add, [kept, added]);
        out.store(at(moment), after);
        after
    };
    let gradient = out.load(at(GRADIENTS), ty);
    let mut direction = average(out, MOMENTS[0], first, gain, gradient);
    if is_adam {
        let square = out.op(Op::Mul, [gradient, gradient]);
        let square = average(out, MOMENTS[1], second, second_gain, square);
        let size = out.op(Op::Sqrt, [square]);
        let size = out.op(Op::Add, [size, epsilon]);
        direction = out.op(Op::Div, [direction, size]);
    }
    let (before, step) = (out.load(at(VALUES), ty), out.op(Op::Mul, [direction, rate]));
    let after = out.op(Op::Sub, [before, step]);
    out.store(at(VALUES), after);
}
