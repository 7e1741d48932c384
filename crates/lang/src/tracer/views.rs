//! Rows of elements that are not one parameter as it stands: a buffer in a bindless slot, and a structure of arrays.

use rustc_hash::{FxHashMap, FxHashSet};
use umbel_ir::{Descriptor, FaultKind, Layout, Op, Param, ParamId, ParamKind, Place, Role, Root, Scalar};

use super::{Handle, Memory, Outcome, Tracer};

/// Whether a kernel may change a resource.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// No.
    Read,
    /// Yes.
    Write,
    /// Yes, but it counts as only read until the kernel does.
    Inferred,
}

impl Permission {
    /// The permission of each part of something that has this one.
    pub fn of_parts(self) -> Self {
        if self == Self::Read { self } else { Self::Inferred }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum View {
    Whole,
    /// Part of a pool, which was reached through a slot of `array`.
    Window {
        array: ParamId,
        first: Handle,
        len: Handle,
    },
    /// One of [`Views::structures`].
    Columns(usize),
}

struct Structure {
    element: Layout,
    /// By a scalar's offset in the element: the array of its type, and its row there.
    columns: FxHashMap<u32, (ParamId, u32)>,
}

#[derive(Default)]
pub(super) struct Views {
    structures: Vec<Structure>,
    pools: FxHashMap<Layout, ParamId>,
    inferred: FxHashSet<ParamId>,
}

impl Views {
    /// The layout of an element, if it is not that of the root's.
    pub fn element(&self, view: View) -> Option<&Layout> {
        if let View::Columns(index) = view { Some(&self.structures[index].element) } else { None }
    }

    pub fn may_write(&self, param: ParamId) -> bool {
        self.inferred.contains(&param)
    }
}

/// How a structure of arrays holds an element: one 2D array for each type of scalar, whose rows are the scalars at these
/// offsets.
#[doc(hidden)]
pub fn columns(element: &Layout) -> Vec<(Scalar, Vec<u32>)> {
    let mut columns: Vec<(Scalar, Vec<u32>)> = Vec::new();
    element.for_each_scalar(&mut |offset, ty| match columns.iter_mut().find(|known| known.0 == ty) {
        Some((_, offsets)) => offsets.push(offset),
        None => columns.push((ty, vec![offset])),
    });
    columns
}

impl Tracer {
    /// Adds a resource to the parameters.
    pub fn declare(&mut self, name: &str, kind: ParamKind, role: Role, permission: Permission) -> Memory {
        let param = self.kernel.add_param(Param { role, ..Param::new(name, kind, permission == Permission::Write) });
        self.places.views.inferred.extend((permission == Permission::Inferred).then_some(param));
        self.resource(param)
    }

    /// Adds a structure of arrays to the parameters.
    pub fn declare_columns(&mut self, name: &str, element: Layout, permission: Permission) -> Outcome<Memory> {
        self.structure(element, |tracer, _, kind| tracer.declare(name, kind, Role::Plain, permission.of_parts()))
    }

    /// A structure of arrays. `array` gives each of its [`columns`], from its position among them and its kind.
    pub fn structure(
        &mut self,
        element: Layout,
        array: impl Fn(&mut Self, usize, ParamKind) -> Memory,
    ) -> Outcome<Memory> {
        let (mut first, mut found) = (None, FxHashMap::default());
        for (index, (ty, offsets)) in columns(&element).into_iter().enumerate() {
            let memory = array(self, index, ParamKind::Array { element: ty.into(), rank: 2, unit_axis: None });
            let param = self.param(memory)?;
            found.extend(offsets.into_iter().zip((0..).map(|row| (param, row))));
            first = first.or(Some(memory));
        }
        let mut memory = first.ok_or("the elements of this structure of arrays hold nothing")?;
        memory.view = View::Columns(self.places.views.structures.len());
        self.places.views.structures.push(Structure { element, columns: found });
        Ok(memory)
    }

    /// All that bindless arrays hold of this element.
    pub fn pool(&mut self, element: Layout) -> Outcome<Memory> {
        if let Some(&pool) = self.places.views.pools.get(&element) {
            return Ok(self.resource(pool));
        }
        let (name, kind) = (format!("bindless {element}"), ParamKind::Buffer(element.clone()));
        let memory = self.declare(&name, kind, Role::Pool, Permission::Inferred);
        let pool = self.param(memory)?;
        self.places.views.pools.insert(element, pool);
        Ok(memory)
    }

    /// The `len` elements from `first` in a pool, to which a slot of `array` led.
    pub fn window(&mut self, array: Memory, element: Layout, first: Handle, len: Handle) -> Outcome<Memory> {
        let (array, mut memory) = (self.param(array)?, self.pool(element)?);
        memory.view = View::Window { array, first, len };
        Ok(memory)
    }

    /// The number of elements in a buffer, a window or a structure of arrays.
    pub fn length(&mut self, memory: Memory) -> Outcome<Handle> {
        let param = self.param(memory)?;
        match memory.view {
            View::Whole => self.descriptor(memory, Descriptor::LEN),
            View::Window { len, .. } => Ok(len),
            View::Columns(_) => self.descriptor(memory, Descriptor::extent(&self.kernel.params[param.index()].kind, 1)),
        }
    }

    /// The leaves of one element of a resource with one axis.
    pub fn element_leaves(&mut self, memory: Memory, index: Handle) -> Outcome<Vec<Handle>> {
        let (place, layout) = self.element(memory, &[index])?;
        Ok(self.leaves(place, 0, &layout))
    }

    /// As [`check`](Self::check), for a bound that an unchecked kernel takes on trust.
    pub fn check_bound(&mut self, ok: Handle, fault: FaultKind, values: [Handle; 2]) -> Outcome<()> {
        if self.kernel.options.unchecked { Ok(()) } else { self.check(ok, fault, values) }
    }

    /// The index in the root of an element of a view.
    pub(super) fn through_window(&mut self, memory: Memory, index: Handle) -> Outcome<Handle> {
        let View::Window { first, len, .. } = memory.view else { return Ok(index) };
        let ok = self.op(Op::Lt, &[index, len])?;
        self.check_bound(ok, FaultKind::SlotIndex, [index, len])?;
        self.op(Op::Add, &[first, index])
    }

    /// Where a scalar really lies, given where it would in a buffer.
    pub(super) fn in_column(&mut self, view: View, place: Place) -> Outcome<Place> {
        let View::Columns(structure) = view else { return Ok(place) };
        let column = |this: &Self, offset| {
            let found = this.places.views.structures[structure].columns.get(&offset).copied();
            found.ok_or("this is no scalar of the element")
        };
        let (param, first) = column(self, place.offset)?;
        let mut row = Handle::int(Scalar::U32, first.into());
        for index in &place.indices {
            let (value, step) = (self.handle(index.value), column(self, place.offset + index.stride)?.1 - first);
            self.check_index(value, index.len)?;
            let skipped = self.op(Op::Mul, &[value, Handle::int(Scalar::U32, step.into())])?;
            row = self.op(Op::Add, &[row, skipped])?;
        }
        let coords = [self.value(row)?, place.coords[0]][..].into();
        Ok(Place { coords, ..Place::fixed(Root::Resource(param), 0) })
    }
}
