//! Variables, assignments and mutable borrows.

use std::marker::PhantomData;

use umbel_ir::Site;

use super::{Device, Host};
use crate::{
    DeviceValue, IntoDevice, Lift,
    memory::settle,
    tracer::{Handle, Outcome, PlaceId, Tracer, try_with, with, without_site},
    values::{address_of, build, leaves, load},
};

/// The most scalars that a mutable borrow copies in and out.
const MAX_COPIED: usize = 64;

/// The variable or `&mut` parameter that a place expression starts from.
#[derive(Clone, Copy)]
pub struct Owner(Stage);

#[derive(Clone, Copy)]
enum Stage {
    Device(Option<PlaceId>),
    /// With the number of frames that were open when it was declared.
    Host(usize),
}

impl Owner {
    /// Data that may be older than the kernel.
    pub const UNKNOWN: Self = Self(Stage::Host(0));

    fn change_host(self, tracer: &mut Tracer, address: usize) -> Outcome<()> {
        let fallback = if let Stage::Host(depth) = self.0 { depth } else { 0 };
        tracer.change_host(tracer.host_depth(address).unwrap_or(fallback))
    }

    /// Comes before a call that may change its owner in ways that the macros cannot see.
    #[track_caller]
    pub fn watch(self, mutator: bool) -> Watch {
        with(|tracer| {
            Ok(Watch { owner: self, mutator, site: tracer.site, steps: tracer.steps(), calls: tracer.call_count() })
        })
    }
}

pub struct Watch {
    owner: Owner,
    /// Whether the method has the name of one that changes a standard collection or iterator.
    mutator: bool,
    site: Site,
    steps: usize,
    calls: usize,
}

impl Watch {
    /// A callable checks its own changes. Any other call that traced nothing was made for its effect on the host.
    pub fn end<T>(self, result: T) -> T {
        if let Stage::Host(depth) = self.owner.0 {
            without_site(|tracer| {
                if tracer.steps() == self.steps || self.mutator && tracer.call_count() == self.calls {
                    tracer.site = self.site;
                    tracer.change_host(depth)?;
                }
                Ok(())
            });
        }
        result
    }
}

/// What the macros keep beside a `let mut` variable on the device.
#[derive(Clone, Copy)]
pub struct DeviceHome<D> {
    pub owner: Owner,
    first: Option<Handle>,
    value: PhantomData<D>,
}

impl<D: DeviceValue> DeviceHome<D> {
    /// Stores to the whole variable, and gives its leaves with their new stamps.
    #[track_caller]
    pub fn assign(self, value: impl IntoDevice<D>) -> D {
        let values = leaves(&value.into_device());
        build(&with(|tracer| {
            let mut leaves = self.first.map_or(Ok(Vec::new()), |first| tracer.variable_leaves(first))?;
            tracer.store(&mut leaves, &values)?;
            Ok(leaves)
        }))
    }
}

/// What the macros keep beside a `let mut` variable on the host.
#[derive(Clone, Copy)]
pub struct HostHome {
    pub owner: Owner,
}

impl HostHome {
    #[track_caller]
    pub fn assign<T>(self, value: T) -> T {
        with(|tracer| self.owner.change_host(tracer, 0));
        value
    }
}

/// Stores `new` if `old` is memory. Otherwise it is a device value held in host data, which the host replaces.
fn assign(tracer: &mut Tracer, old: &mut [Handle], new: &mut [Handle], address: usize, owner: Owner) -> Outcome<()> {
    if old.first().is_none_or(|&first| tracer.is_home(first, address)) {
        return tracer.store(old, new);
    }
    owner.change_host(tracer, address)?;
    tracer.read(new, None)?;
    old.copy_from_slice(new);
    Ok(())
}

impl Device {
    #[track_caller]
    pub fn variable<L: Lift>(self, init: L) -> L::Expr {
        let (init, layout) = (leaves(&init.lift()), L::Expr::variable_layout());
        build(&if init.is_empty() { init } else { with(|tracer| tracer.variable(&layout, &init)) })
    }

    #[track_caller]
    pub fn home<D: DeviceValue>(self, variable: &D) -> DeviceHome<D> {
        let first = leaves(variable).first().copied();
        let place = first.and_then(Handle::leaf).map(|(place, _)| place);
        with(|tracer| Ok(place.map(|place| settle(tracer, place, variable))));
        DeviceHome { owner: Owner(Stage::Device(place)), first, value: PhantomData }
    }

    /// The owner of what a `&mut` parameter points to.
    #[track_caller]
    pub fn borrowed<D: DeviceValue>(self, pointee: &D) -> HostHome {
        let first = leaves(pointee).first().copied();
        match first.filter(|&first| with(|tracer| Ok(tracer.is_home(first, address_of(pointee))))) {
            Some(first) => HostHome { owner: Owner(Stage::Device(first.leaf().map(|(place, _)| place))) },
            None => Host.borrowed(pointee),
        }
    }

    /// Refuses part of a variable that code which is not traced has overwritten.
    #[track_caller]
    pub fn verify<D: DeviceValue>(self, part: &D, owner: Owner) {
        let Stage::Device(Some(place)) = owner.0 else { return };
        with(|tracer| {
            let mut intact = true;
            part.visit_leaves(&mut |leaf| intact &= tracer.is_intact(place, leaf));
            intact.then_some(()).ok_or_else(|| {
                "this variable was changed through a reference by code that is not traced; mark that function or \
                 method `#[callable]`, or assign the variable its result"
                    .into()
            })
        });
    }

    #[track_caller]
    pub fn assign<D: DeviceValue>(self, place: &mut D, value: impl IntoDevice<D>, owner: Owner) {
        let (mut old, mut new) = (leaves(place), leaves(&value.into_device()));
        with(|tracer| assign(tracer, &mut old, &mut new, address_of(place), owner));
        *place = build(&old);
    }

    /// The left side of `+=` and its like.
    #[track_caller]
    pub fn update<D: DeviceValue>(self, place: &mut D, owner: Owner) -> Lent<'_, D> {
        if !D::BUILT_IN {
            return self.lend(place, owner);
        }
        let copy = Some(load(place, Some(address_of(place))));
        Lent { original: place, copy, before: Vec::new(), owner, site: with(|tracer| Ok(tracer.site)) }
    }

    /// An argument `&mut place`. The callee gets a variable of its own, so that plain Rust may overwrite it.
    #[track_caller]
    pub fn lend<D: DeviceValue>(self, place: &mut D, owner: Owner) -> Lent<'_, D> {
        let copied = size_of::<D>() <= MAX_COPIED * size_of::<Handle>();
        let copy = if copied { Some(Device.variable(load(place, Some(address_of(place))))) } else { None };
        let before = copy.as_ref().map_or_else(Vec::new, leaves);
        Lent { original: place, copy, before, owner, site: with(|tracer| Ok(tracer.site)) }
    }
}

/// Stores back whatever changed in a copy.
pub struct Lent<'a, D: DeviceValue> {
    original: &'a mut D,
    copy: Option<D>,
    /// The leaves of the copy, if it is a variable.
    before: Vec<Handle>,
    owner: Owner,
    site: Site,
}

impl<D: DeviceValue> Lent<'_, D> {
    #[track_caller]
    pub fn get(&mut self) -> &mut D {
        let Some(copy) = &mut self.copy else { return self.original };
        if !self.before.is_empty() {
            Device.home(copy);
        }
        copy
    }
}

impl<D: DeviceValue> Drop for Lent<'_, D> {
    fn drop(&mut self) {
        let Some(copy) = &self.copy else { return };
        let (mut old, mut new, address) = (leaves(self.original), leaves(copy), address_of(self.original));
        try_with(|tracer| {
            tracer.site = self.site;
            for (index, (old, new)) in old.chunks_mut(1).zip(new.chunks_mut(1)).enumerate() {
                if self.before.get(index).is_some_and(|&before| new[0].is_unchanged(before)) {
                    tracer.claim(old[0]);
                } else {
                    assign(tracer, old, new, address, self.owner)?;
                }
            }
            Ok(())
        });
        *self.original = build(&old);
    }
}

pub struct HostLent<'a, T: ?Sized>(&'a mut T);

impl<'a, T: ?Sized> HostLent<'a, T> {
    pub fn get(self) -> &'a mut T {
        self.0
    }
}

impl Host {
    pub fn variable<T>(self, init: T) -> T {
        init
    }

    #[track_caller]
    pub fn home<T>(self, variable: &T) -> HostHome {
        let addresses = address_of(variable)..address_of(variable) + size_of::<T>();
        HostHome { owner: Owner(Stage::Host(with(|tracer| Ok(tracer.declare_host(addresses))))) }
    }

    #[track_caller]
    pub fn borrowed<T: ?Sized>(self, pointee: &T) -> HostHome {
        HostHome { owner: Owner(Stage::Host(with(|tracer| Ok(tracer.host_depth(address_of(pointee)).unwrap_or(0))))) }
    }

    pub fn verify<T: ?Sized>(self, _: &T, _: Owner) {}

    #[track_caller]
    pub fn assign<T>(self, place: &mut T, value: T, owner: Owner) {
        *self.update(place, owner).get() = value;
    }

    #[track_caller]
    pub fn update<T: ?Sized>(self, place: &mut T, owner: Owner) -> HostLent<'_, T> {
        with(|tracer| owner.change_host(tracer, address_of(place)));
        HostLent(place)
    }

    pub fn lend<T: ?Sized>(self, place: &mut T, _: Owner) -> HostLent<'_, T> {
        HostLent(place)
    }
}
