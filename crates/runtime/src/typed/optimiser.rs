//! An optimiser with the type of what it moves.

use std::marker::PhantomData;

use super::Elements;
use crate::{Result, raw};

/// Moves the floats of a buffer or an array against their gradients, on the default stream.
#[derive(Debug)]
pub struct Optimiser<E>(raw::Optimiser, PhantomData<E>);

impl<E: Elements> Optimiser<E> {
    /// Gradient descent: `velocity = momentum × velocity + gradient`, and `value -= rate × velocity`.
    pub fn sgd(values: &E, rate: f64, momentum: f64) -> Result<Self> {
        Ok(Self(raw::Optimiser::sgd(&values.array()?, rate, momentum)?, PhantomData))
    }

    /// Adam, with decays of 0.9 and 0.999 and an epsilon of 1e-8.
    pub fn adam(values: &E, rate: f64) -> Result<Self> {
        Self::adam_with(values, rate, [0.9, 0.999], 1e-8)
    }

    /// Adam, with these decays of the gradient's mean and of its square's.
    pub fn adam_with(values: &E, rate: f64, decays: [f64; 2], epsilon: f64) -> Result<Self> {
        Ok(Self(raw::Optimiser::adam(&values.array()?, rate, decays, epsilon)?, PhantomData))
    }

    /// Changes the learning rate.
    pub fn set_rate(&mut self, rate: f64) -> Result<()> {
        self.0.set_rate(rate)
    }

    /// Queues one step.
    pub fn step(&mut self, gradient: &E) -> Result<()> {
        self.0.step(&gradient.array()?)
    }
}
