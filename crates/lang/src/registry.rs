//! Host objects of which each thread chooses one.

use std::ops::{Index, Range};

use crate::{
    DeviceValue, IntoDevice, Lift, Scalar,
    syntax::Branch,
    tracer::{with, without_site},
    values::load,
};

/// A list of objects, usually `dyn Trait`, of which a device tag chooses one.
///
/// A kernel holds the code of each object that is in the registry when it is traced, with the object's own data as
/// constants. It finds a tag's in as many comparisons as the tag has bits.
///
/// ```
/// # use umbel_lang::prelude::*;
/// trait Wave {
///     fn height(&self, x: Float) -> Float;
/// }
///
/// struct Sine(f32);
/// impl Wave for Sine {
///     fn height(&self, x: Float) -> Float {
///         (x * self.0).sin()
///     }
/// }
///
/// let mut waves = Registry::<dyn Wave>::new();
/// let (slow, quick) = (waves.add(Box::new(Sine(1.0))), waves.add(Box::new(Sine(8.0))));
/// let kernel = kernel_fn!(|tags: &[u32], values: &mut [f32]| {
///     let i = dispatch_id().x;
///     values[i] = waves.call(tags[i], |wave| wave.height(values[i]));
/// });
/// # assert_eq!((slow, quick), (0, 1));
/// # kernel().into_recording().unwrap();
/// ```
#[derive(Debug)]
pub struct Registry<T: ?Sized>(Vec<Box<T>>);

impl<T: ?Sized> Registry<T> {
    /// A registry with no objects.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds an object and gives its tag. Tags count from 0.
    pub fn add(&mut self, object: Box<T>) -> u32 {
        self.0.push(object);
        self.0.len() as u32 - 1
    }

    /// The number of objects.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no objects.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The objects, in the order of their tags.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|object| &**object)
    }

    /// Inside a kernel: what `f` gives for the object with this tag. A tag that no object has is a fault.
    #[track_caller]
    pub fn call<'a, R: Lift>(&'a self, tag: impl IntoDevice<Scalar<u32>>, mut f: impl FnMut(&'a T) -> R) -> R::Expr {
        let (tag, len) = (load(&tag.into_device(), None), self.len());
        let is_known = tag.cmplt(len as u32);
        with(|tracer| match len {
            0 => Err("this registry is empty, so no tag can choose from it".into()),
            _ => tracer.require(is_known.0, &format!("no object has tag {{}} in a registry of {len}"), &[tag.0]),
        });
        search(tag, 0..len, &mut |tag| f(&self.0[tag]).lift())
    }
}

/// Halves the tags that are left, so that the nesting grows slowly.
#[track_caller]
fn search<D: DeviceValue>(tag: Scalar<u32>, tags: Range<usize>, call: &mut dyn FnMut(usize) -> D) -> D {
    if tags.len() == 1 {
        return load(&call(tags.start), None);
    }
    let middle = tags.start.midpoint(tags.end);
    let (mut branch, mut value) = (Branch::new(tag.cmplt(middle as u32)), None);
    for (is_lower, half) in [(true, tags.start..middle), (false, middle..tags.end)] {
        branch.enter(is_lower);
        value = branch.leave(Some(search(tag, half, call)));
    }
    branch.only(value).unwrap_or_else(|| without_site(|_| Err("no object of this registry returns".into())))
}

impl<T: ?Sized> Default for Registry<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> FromIterator<Box<T>> for Registry<T> {
    fn from_iter<I: IntoIterator<Item = Box<T>>>(objects: I) -> Self {
        Self(objects.into_iter().collect())
    }
}

/// The object with a tag that the host knows.
impl<T: ?Sized> Index<u32> for Registry<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, tag: u32) -> &T {
        &self.0[tag as usize]
    }
}
