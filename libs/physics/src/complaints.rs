//! Errors that name the first bad element of a buffer.

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Error, Result, Stream};

pub(crate) fn require(condition: bool, message: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message())) }
}

/// Notes that this thread's element is bad in each way whose rule does not hold.
#[callable]
pub(crate) fn complain_unless<const N: usize>(first_bad: &[u32], element: UInt, rules: [Bool; N]) {
    for (way, holds) in rules.into_iter().enumerate() {
        if !holds {
            first_bad[way].fetch_min(element);
        }
    }
}

/// The ways in which an element can be bad, with the least element that kernels have found for each.
pub(crate) struct Complaints {
    pub first_bad: Buffer<u32>,
    /// `{}` stands for the element's index.
    messages: &'static [&'static str],
}

impl Complaints {
    pub fn new(device: &Device, messages: &'static [&'static str]) -> Result<Self> {
        Ok(Self { first_bad: device.buffer_from(&vec![u32::MAX; messages.len()])?, messages })
    }

    /// Waits, and gives the first complaint since the last call.
    pub fn report(&self, stream: &Stream) -> Result<()> {
        let mut found = self.first_bad.to_vec()?.into_iter().zip(self.messages);
        let Some((element, message)) = found.find(|&(element, _)| element != u32::MAX) else { return Ok(()) };
        self.first_bad.fill_on(stream, u32::MAX)?;
        Err(Error::Invalid(message.replace("{}", &element.to_string())))
    }
}
