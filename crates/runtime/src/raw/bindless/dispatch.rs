//! A dispatch that takes a bindless array, or something that is in one.

use smallvec::SmallVec;
use umbel_ir::{ParamId, Role};

use super::mirrors::{Key, Mirrors, State, check_not_parked};
use crate::{
    Device, Result, Stream,
    error::require,
    raw::{Argument, Array, Buffer, Image, derived::Change, shader::Program},
};

/// What the kernel is given for one parameter.
enum Given<'a> {
    Plain(Argument<'a>),
    Buffer(Buffer),
    Array(Array),
    Image(Image),
}

impl Given<'_> {
    fn argument(&self) -> Argument<'_> {
        match self {
            Self::Plain(argument) => *argument,
            Self::Buffer(buffer) => Argument::Buffer(buffer),
            Self::Array(array) => Argument::Array(array),
            Self::Image(image) => Argument::Image(image),
        }
    }
}

/// What a dispatch reaches through its arrays, and whether it may write each.
#[derive(Default)]
struct Reach {
    tables: SmallVec<[(u64, bool); 2]>,
    pools: SmallVec<[(usize, bool); 4]>,
    /// The memory of the arguments that it may write.
    targets: SmallVec<[Key; 4]>,
}

impl Reach {
    /// Whether an argument could differ from its mirror during the dispatch, so that the mirror must stand in for it.
    fn meets(&self, state: &State, key: Key) -> bool {
        state.mirrors.get(&key).is_some_and(|mirror| {
            let pool = self.pools.iter().find(|(pool, _)| *pool == mirror.pool);
            pool.is_some_and(|&(_, is_written)| is_written || self.targets.contains(&key))
                && self.tables.iter().any(|&(table, _)| mirror.is_in(table))
        })
    }
}

/// The same view of an argument's mirror.
fn mirror_of<'a>(state: &State, key: Key, argument: Argument<'a>) -> Result<Given<'a>> {
    let mirror = &state.mirrors[&key];
    let (page, index) = state.pools[mirror.pool].locate(mirror.first);
    let row = |buffer: &Buffer| buffer.within(&page.slice(index..)?);
    Ok(match argument {
        Argument::Buffer(buffer) => Given::Buffer(row(buffer)?),
        Argument::Array(array) => Given::Array(array.moved_to(&row(array.bound())?)?),
        Argument::Image(image) => Given::Image(image.within(page.memory(), page.slice(index..)?.span().bytes.start)),
        Argument::Value(_) | Argument::Bindless(_) | Argument::Accel(_) => Given::Plain(argument),
    })
}

/// Gives a graph that is being checked or drawn a command which never runs, so no mirror is touched.
fn outline(
    program: &Program,
    device: &Device,
    stream: &Stream,
    size: [u32; 3],
    arguments: &[Argument<'_>],
) -> Result<()> {
    let (mut given, mut passed) = (Vec::new(), arguments.iter().copied());
    for (param, slot) in program.kernel.params.iter().zip(&program.slots) {
        let argument = (param.role != Role::Pool).then(|| passed.next()).flatten();
        match (argument, &slot.element) {
            (None | Some(Argument::Bindless(_)), Some(element)) => {
                given.push(Given::Buffer(Buffer::new(device, element.clone(), 0)?))
            }
            _ => given.extend(argument.map(Given::Plain)),
        }
    }
    program.launch(device, stream, size, &given.iter().map(Given::argument).collect::<Vec<_>>())
}

impl Mirrors {
    #[inline(never)]
    pub(in crate::raw) fn dispatch(
        &self,
        program: &Program,
        device: &Device,
        stream: &Stream,
        size: [u32; 3],
        arguments: &[Argument<'_>],
    ) -> Result<()> {
        let (kernel, name) = (&program.kernel, program.kernel.name());
        check_not_parked(stream)?;
        let (state, mut reach) = (&mut *self.lock(), Reach::default());
        let declared = || kernel.params.iter().zip(&program.slots).filter(|(param, _)| param.role != Role::Pool);
        for ((param, slot), &argument) in declared().zip(arguments) {
            match (param.role, argument) {
                (Role::Slots, Argument::Bindless(array)) => {
                    require!(
                        array.device() == device,
                        "argument `{}` of kernel `{name}` belongs to another device",
                        param.name
                    );
                    reach.tables.push((array.0.id, param.writable));
                }
                (Role::Slots, _) | (_, Argument::Bindless(_)) => return Err(program.mismatch(param, slot, argument)),
                _ => reach.targets.extend(argument.span().filter(|_| param.writable).map(|span| Key::of(span.memory))),
            }
        }
        if stream.is_capturing() {
            return outline(program, device, stream, size, arguments);
        }
        for (param, slot) in kernel.params.iter().zip(&program.slots).filter(|(param, _)| param.role == Role::Pool) {
            require!(!reach.tables.is_empty(), "kernel `{name}` has a pool, but takes no bindless array");
            let pool = state.pool(device, slot.element.as_ref().expect("a pool is a buffer"));
            state.send(pool, device, stream)?;
            reach.pools.push((pool, param.writable));
        }

        let (mut given, mut later_pages, mut paged) = (SmallVec::<[Given<'_>; 8]>::new(), Vec::new(), Vec::new());
        let (mut pools, mut passed) = (reach.pools.iter(), arguments.iter());
        for (param, id) in kernel.params.iter().zip(0..) {
            if let Some(&(pool, _)) = (param.role == Role::Pool).then(|| pools.next()).flatten() {
                let (pages, page_len) = (&state.pools[pool].pages, state.pools[pool].page_len);
                given.push(Given::Buffer(pages[0].clone()));
                later_pages.extend(pages[1..].iter().cloned().map(Given::Buffer));
                paged.extend((pages.len() > 1).then_some((ParamId(id), page_len, pages.len() as u32)));
                continue;
            }
            let argument = *passed.next().expect("the arguments were counted");
            given.push(match (argument, argument.span().map(|span| Key::of(span.memory))) {
                (Argument::Bindless(array), _) => Given::Buffer(state.table(array.0.id).send(stream)?),
                (_, Some(key)) if reach.meets(state, key) => mirror_of(state, key, argument)?,
                (_, Some(key)) => state.fetch(key, Some(stream)).map(|()| Given::Plain(argument))?,
                (_, None) => Given::Plain(argument),
            });
        }
        let all: SmallVec<[_; 16]> = given.iter().chain(&later_pages).map(Given::argument).collect();
        match paged.is_empty() {
            true => program.launch(device, stream, size, &all)?,
            false => program.derive(device, Change::Paged(paged))?.launch(device, stream, size, &all)?,
        }
        if size.contains(&0) {
            return Ok(());
        }

        let written = kernel.arguments().zip(arguments).filter(|(param, _)| param.writable);
        for span in written.filter_map(|(_, argument)| argument.span()).filter(|span| span.memory.is_mirrored()) {
            match Key::of(span.memory) {
                key if reach.meets(state, key) => state.note_mirror_write(key),
                _ => state.note_write(&span),
            }
        }
        if reach.pools.iter().any(|&(_, is_written)| is_written) {
            let now = state.tick();
            state.written = now;
            reach.pools.iter().filter(|pool| pool.1).for_each(|&(pool, _)| state.pools[pool].written = now);
            reach.tables.iter().filter(|table| table.1).for_each(|&(table, _)| state.table(table).written = now);
        }
        Ok(())
    }
}
