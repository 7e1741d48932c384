//! Bindless arrays, made of nothing but buffers and copies, so that every back end has them.
//!
//! A device keeps one [`Pool`](pool::Pool) for each element: a buffer that holds a *mirror* of every allocation of that
//! element which is in some slot. An array is a [`Table`](table::Table) of where its resources lie there. A dispatch binds
//! the table and the pools that its kernel uses, whatever the number of slots.
//!
//! An allocation and its mirror are kept in step lazily. A write to the allocation is sent by the next dispatch that
//! takes the pool, and a write through an array is fetched by the next use of the allocation. A dispatch that may reach
//! one memory both ways, and writes it, is given the mirror for both.

mod dispatch;
mod mirrors;
mod pool;
mod table;

use std::{fmt, sync::Arc};

pub(crate) use mirrors::Mirrors;
use umbel_ir::Slot;

use self::table::Table;
use super::{Argument, Element, memory::Memory};
use crate::{Device, Error, Result, error::require};

/// Numbered slots, each empty or holding a buffer or an image. A clone is a handle to the same slots.
#[derive(Clone)]
pub struct Bindless(Arc<Handle>);

struct Handle {
    device: Device,
    /// Names its table.
    id: u64,
    len: usize,
}

impl Bindless {
    /// The most slots in an array.
    pub const MAX_SLOTS: usize = 1 << 22;

    /// `len` empty slots.
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        if len > Self::MAX_SLOTS {
            return Err(Error::unsupported(format!(
                "a bindless array has at most {} slots, not {len}",
                Self::MAX_SLOTS
            )));
        }
        let table = Table::new(device, len)?;
        let id = device.0.mirrors.lock().add_table(table);
        Ok(Self(Arc::new(Handle { device: device.clone(), id, len })))
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The number of slots.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no slots.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// Puts a buffer or an image in a slot, for the dispatches that are queued from now on.
    pub fn set(&self, slot: usize, resource: Argument<'_>) -> Result<()> {
        self.check_slot(slot)?;
        resource.span().iter().try_for_each(|span| span.check_owner(self.device().default_stream()))?;
        let mut state = self.device().0.mirrors.lock();
        match resource {
            Argument::Buffer(buffer) => {
                let (element, whole) = (buffer.element(), buffer.whole());
                require!(element.size() > 0, "a bindless slot cannot hold elements that have no size");
                let skipped = (buffer.span().bytes.start / u64::from(element.size())) as u32;
                state.set(self.0.id, slot, whole.memory(), element, whole.span().size(), |pool, first| {
                    [pool.tag, first + skipped, buffer.len() as u32, 0]
                })
            }
            Argument::Image(image) => {
                let (size, whole) = (image.size(), image.whole());
                require!(
                    size.iter().all(|extent| (1..=Slot::MAX_EXTENT).contains(extent)),
                    "an image in a bindless slot has 1 to {} pixels on each axis, not {size:?}",
                    Slot::MAX_EXTENT
                );
                state.set(
                    self.0.id,
                    slot,
                    whole.memory(),
                    &Element::from(Slot::texels()),
                    whole.span().size(),
                    |_, first| Slot::image(image.format(), size, image.levels(), first, image.start() as u32),
                )
            }
            _ => Err(Error::Invalid("a bindless slot holds a buffer or an image".into())),
        }
    }

    /// Empties a slot, for the dispatches that are queued from now on.
    pub fn remove(&self, slot: usize) -> Result<()> {
        self.check_slot(slot)?;
        self.device().0.mirrors.lock().remove(self.0.id, slot)
    }

    fn check_slot(&self, slot: usize) -> Result<()> {
        require!(slot < self.len(), "there is no slot {slot} in a bindless array of {}", self.len());
        Ok(())
    }

    /// Whether some slot holds a view of this memory.
    pub(super) fn holds(&self, memory: &Memory) -> bool {
        memory.is_mirrored() && self.device().0.mirrors.lock().holds(self.0.id, memory)
    }

    /// A number that rises whenever its slots, or what they hold, may have changed.
    pub(super) fn version(&self) -> u64 {
        self.device().0.mirrors.lock().version(self.0.id)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.device.0.mirrors.lock().remove_table(self.id);
    }
}

impl fmt::Debug for Bindless {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bindless({} slots on {})", self.len(), self.device().info().id)
    }
}
