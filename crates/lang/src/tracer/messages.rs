//! Prints and panics.

use umbel_ir::{Channel, FaultKind, InstKind, MAX_MESSAGE_VALUES, Message, MessageId, Op, Scalar};

use super::{Handle, Outcome, Tracer};

impl Tracer {
    fn message(&mut self, channel: Channel, format: &str, values: &[Handle]) -> Outcome<MessageId> {
        if values.len() > MAX_MESSAGE_VALUES {
            return Err(format!("a message shows at most {MAX_MESSAGE_VALUES} device scalars, not {}", values.len()));
        }
        let message =
            Message { channel, format: format.into(), types: values.iter().map(|value| value.ty()).collect() };
        Ok(self.message_id(message))
    }

    pub(super) fn message_id(&mut self, message: Message) -> MessageId {
        *self.messages.entry(message).or_insert_with_key(|message| {
            self.kernel.messages.push(message.clone());
            MessageId(self.kernel.messages.len() as u32 - 1)
        })
    }

    /// `format` is that of a [`Message`].
    pub fn print(&mut self, channel: Channel, format: &str, values: &[Handle]) -> Outcome<()> {
        let print = InstKind::Print(self.message(channel, format, values)?, self.values(values)?);
        self.push(print, &[]).map(drop)
    }

    /// Panics with a [`Message`] in the threads where `ok` is false.
    pub fn require(&mut self, ok: Handle, format: &str, values: &[Handle]) -> Outcome<()> {
        let (message, mut carried) = (self.message(Channel::Panic, format, values)?, [Handle::int(Scalar::U32, 0); 2]);
        if self.kernel.messages[message.index()].fits_check() {
            for (carried, &value) in carried.iter_mut().zip(values) {
                let ty = value.ty();
                let bits = if ty == Scalar::Bool { value } else { self.convert(Op::Bitcast, value, ty.unsigned())? };
                *carried = self.convert(Op::Cast, bits, if ty.bits() == 64 { Scalar::U64 } else { Scalar::U32 })?;
            }
        } else {
            let condition = self.value(ok)?;
            let passed = self.open_arm();
            let passed = self.close_arm(passed, &[])?;
            let failed = self.open_arm();
            self.print(Channel::Panic, format, values)?;
            let failed = self.close_arm(failed, &[])?;
            self.branch(condition, passed, failed)?;
        }
        self.check(ok, FaultKind::Panic(message), carried)
    }
}
