//! What kernels print, on its way to the host.
//!
//! A kernel that prints appends records to a [`Journal`] of its stream's. It does so atomically and stamps each with
//! the dispatch's number, so the journal puts no order on commands. A wait takes the stream's journals away and reads them.

use std::{
    io::{self, Write},
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
};

use parking_lot::Mutex;
use umbel_backend::{self as backend, Binding, ShaderSource};
use umbel_ir::{Channel, FaultKind, MessageId, Position, passes::Journal};

use crate::{Device, Error, Fault, Result, error::require};

/// What a device's kernels have to tell the host. See [`Device::on_print`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Printed {
    /// One `print!` of one thread.
    #[non_exhaustive]
    Text {
        /// The text, with the line break of a `println!`.
        text: String,
        /// Whether it is from `eprint!` or `eprintln!`.
        is_error: bool,
        /// The kernel's name.
        kernel: String,
        /// Where the kernel prints it.
        position: Position,
        /// The thread's `dispatch_id()`.
        thread: [u32; 3],
    },
    /// This many messages since the stream's last wait did not fit in the device's option `print_size`.
    Dropped(u32),
}

type Sink = dyn Fn(Printed) + Send + Sync;

/// Where one device's messages go.
pub(crate) struct Printer {
    /// The length of a journal.
    words: u32,
    sink: Mutex<Arc<Sink>>,
}

impl Printer {
    /// Every device can bind this much.
    const MAX_SIZE: u64 = 64 << 20;

    pub fn new(size: Option<u64>) -> Result<Arc<Self>> {
        let size = size.unwrap_or(1 << 20);
        require!(size <= Self::MAX_SIZE, "option `print_size` cannot be {size}: the most is {}", Self::MAX_SIZE);
        Ok(Arc::new(Self { words: Journal::RECORDS + size as u32 / 4, sink: Mutex::new(Arc::new(write_out)) }))
    }
}

/// A closed pipe loses the text, and is no reason to fail the wait.
fn write_out(printed: Printed) {
    let _ = match printed {
        Printed::Text { text, is_error: false, .. } => io::stdout().write_all(text.as_bytes()),
        Printed::Text { text, .. } => io::stderr().write_all(text.as_bytes()),
        Printed::Dropped(count) => writeln!(
            io::stderr(),
            "umbel: {count} more messages were dropped; print less between waits, or raise the option `print_size`"
        ),
    };
}

impl Device {
    /// Gives what this device's kernels print to `sink`, in place of the standard output and error.
    ///
    /// A thread that waits for a stream, or reads through it, calls `sink` with the messages so far: dispatch by
    /// dispatch, and in each thread by thread, with x fastest.
    ///
    /// ```
    /// # fn run(device: &umbel_runtime::Device) {
    /// let (sender, printed) = std::sync::mpsc::channel();
    /// device.on_print(move |message| drop(sender.send(message)));
    /// # }
    /// ```
    pub fn on_print(&self, sink: impl Fn(Printed) + Send + Sync + 'static) {
        let _old = mem::replace(&mut *self.0.settings.printer.sink.lock(), Arc::new(sink));
    }
}

/// The journals of one stream that nothing has read yet. There are several only if threads dispatch at the same time.
#[derive(Default)]
pub(crate) struct Journals {
    /// Spares other waits the lock.
    is_used: AtomicBool,
    unread: Mutex<Vec<Book>>,
    dispatches: AtomicU32,
}

/// A journal, and what it takes to understand it.
struct Book {
    buffer: Arc<dyn backend::Buffer>,
    printer: Arc<Printer>,
    /// The kernels that write to it, by the second word of their stamps.
    sources: Vec<Arc<ShaderSource>>,
}

/// One message of one thread.
struct Record<'a> {
    dispatch: u32,
    source: &'a ShaderSource,
    position: Position,
    message: MessageId,
    thread: [u32; 3],
    values: Vec<u64>,
}

impl<'a> Record<'a> {
    /// Takes one from the front of `words`, unless they end or are still zeros.
    fn take(words: &mut &[u32], sources: &'a [Arc<ShaderSource>]) -> Option<Self> {
        let head: [u32; Journal::HEAD as usize] = words.split_off(..Journal::HEAD as usize)?.try_into().ok()?;
        let [dispatch @ (1..), source, site, message, x, y, z] = head else { return None };
        let source = sources.get(source as usize)?;
        let value = |ty: &umbel_ir::Scalar| {
            let parts = words.split_off(..ty.size().div_ceil(4) as usize)?;
            Some(parts.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word)))
        };
        let values = source.messages.get(message as usize)?.types.iter().map(value).collect::<Option<_>>()?;
        let position = source.positions.get(site as usize)?.clone();
        Some(Self { dispatch, source, position, message: MessageId(message), thread: [x, y, z], values })
    }

    fn text(&self) -> String {
        self.source.messages[self.message.index()].fill(&self.values)
    }
}

impl Journals {
    /// Lends `submit` a journal for one dispatch, and the words of the two parameters that go with it.
    #[cold]
    pub fn lend(
        &self,
        device: &Device,
        source: &Arc<ShaderSource>,
        submit: impl FnOnce(Binding<'_>, [u32; 3]) -> Result<()>,
    ) -> Result<()> {
        let (printer, unread) = (&device.0.settings.printer, self.unread.lock().pop());
        let size = 4 * u64::from(printer.words);
        let mut book = match unread {
            Some(book) => book,
            None => Book { buffer: device.0.backend.create_buffer(size)?, printer: printer.clone(), sources: vec![] },
        };
        let index = book.sources.iter().position(|known| Arc::ptr_eq(known, source)).unwrap_or_else(|| {
            book.sources.push(source.clone());
            book.sources.len() - 1
        });
        let dispatch = self.dispatches.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1;
        let outcome = submit(Binding::Buffer(&book.buffer, 0..size), [dispatch, index as u32, printer.words]);
        self.unread.lock().push(book);
        self.is_used.store(true, Ordering::Release);
        outcome
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.is_used.load(Ordering::Relaxed)
    }

    /// Hands over the messages, and completes the fault in `outcome` if a journal has its values. `read` waits for the
    /// stream and fills bytes from a journal of its own.
    #[cold]
    pub fn deliver(&self, mut outcome: Result<()>, read: &dyn Fn(Binding<'_>, &mut [u8]) -> Result<()>) -> Result<()> {
        self.is_used.swap(false, Ordering::Acquire);
        let books = mem::take(&mut *self.unread.lock());
        let (mut records, mut dropped) = (Vec::new(), 0u32);
        for Book { buffer, printer, sources } in &books {
            let mut words = |start: u32, len: u32| {
                let (mut words, start) = (vec![0u32; len as usize], 4 * u64::from(start));
                if len > 0 {
                    let range = start..start + 4 * u64::from(len);
                    let read = read(Binding::Buffer(buffer, range), bytemuck::cast_slice_mut(&mut words));
                    outcome = mem::replace(&mut outcome, Ok(())).and(read);
                }
                words
            };
            let head = words(0, Journal::RECORDS);
            let body = words(Journal::RECORDS, head[Journal::USED as usize].min(printer.words - Journal::RECORDS));
            let mut rest = &body[..];
            records.extend(std::iter::from_fn(|| Record::take(&mut rest, sources)));
            dropped = dropped.saturating_add(head[Journal::DROPPED as usize]);
            // The thread that kept its values need not be the one whose fault the device kept.
            if let Err(Error::Fault(fault)) = &mut outcome
                && fault.lacks_values
                && let Some(record) = Record::take(&mut &head[Journal::PANIC as usize..], sources)
            {
                complete(fault, record);
            }
        }
        let Some(sink) = books.first().map(|book| book.printer.sink.lock().clone()) else { return outcome };
        records.sort_by_key(|&Record { dispatch, thread: [x, y, z], .. }| (dispatch, z, y, x));
        for record in records {
            let is_error = record.source.messages[record.message.index()].channel == Channel::Error;
            let (text, kernel) = (record.text(), record.source.name.clone());
            sink(Printed::Text { text, is_error, kernel, position: record.position, thread: record.thread });
        }
        if dropped > 0 {
            sink(Printed::Dropped(dropped));
        }
        outcome
    }
}

fn complete(fault: &mut Fault, record: Record<'_>) {
    (fault.deed, fault.kernel) = (format!("panicked: {}", record.text()), record.source.name.clone());
    (fault.position, fault.thread) = (record.position, record.thread);
    (fault.kind, fault.lacks_values) = (FaultKind::Panic(record.message), false);
}
