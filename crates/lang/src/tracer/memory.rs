//! Variables, elements and tables, and the checks that keep a copied handle from reading the wrong value.
//!
//! A host variable or cell that holds a place's leaves is the place's *home*. Code that the tracer does not see can
//! copy leaves out of their home. Such a copy should be a snapshot but is an alias, so its use is refused where the two
//! could differ.

use std::{any::Any, ops, sync::Arc};

use rustc_hash::FxHashMap;
use umbel_ir::{
    AtomicOp, FaultKind, Index, InstKind, Layout, LocalId, Op, Param, ParamId, ParamKind, Place, Root, Scalar,
    SharedId, Site, Table, TableId, Value, Var, Variable,
};

use super::{
    Handle, Outcome, Tracer,
    handle::{ANY_TRACE, Kind},
    views::{View, Views},
};

/// The most bytes in one local, shared variable or table.
const MAX_BYTES: u32 = 1 << 28;

/// Names a variable or an element within its trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlaceId(u32);

/// A root, as the code that indexes it knows it.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    trace: u32,
    root: Root,
    /// For a local, a variable that is visible while the local is in scope.
    scope: Option<Var>,
    pub(super) view: View,
}

/// Keeps alive the cells that were lent for a place and for the elements inside it.
type Loan = Arc<dyn Any + Send + Sync>;

struct Record {
    memory: Memory,
    /// Where the scalar at offset 0 lies.
    base: Place,
    /// The layout of the whole variable, or of the resource's element.
    layout: Layout,
    home: ops::Range<usize>,
    /// The offset of the leaf that belongs at each handle of the home.
    offsets: Vec<u32>,
    /// For an element that was borrowed immutably, the number of stores to its root until then.
    clock: Option<u32>,
    loan: Option<Loan>,
    /// For an element that was borrowed mutably, whether nothing has yet shown that the host left it alone.
    suspect: bool,
    site: Site,
}

#[derive(Default)]
pub(super) struct Places {
    records: Vec<Record>,
    stamps: FxHashMap<(PlaceId, u32), u16>,
    clocks: FxHashMap<Root, u32>,
    tables: FxHashMap<Table, TableId>,
    pub views: Views,
}

impl Tracer {
    fn memory(&self, root: Root) -> Memory {
        Memory { trace: self.id, root, scope: None, view: View::Whole }
    }

    pub fn resource(&self, param: ParamId) -> Memory {
        self.memory(Root::Resource(param))
    }

    /// The parameter of a resource.
    pub fn param(&self, memory: Memory) -> Outcome<ParamId> {
        self.check_trace(memory.trace)?;
        if let Root::Resource(param) = memory.root { Ok(param) } else { Err("this is not a resource".into()) }
    }

    /// Reads one word of a resource's descriptor.
    pub fn descriptor(&mut self, memory: Memory, offset: u32) -> Outcome<Handle> {
        let place = Place::fixed(Root::Argument(self.param(memory)?), offset);
        self.single(InstKind::Load(place), Scalar::U32)
    }

    /// Adds a value parameter, and gives its leaves.
    pub fn argument(&mut self, name: &str, layout: &Layout) -> Vec<Handle> {
        let param = self.kernel.add_param(Param::new(name, ParamKind::Value(layout.clone()), false));
        let memory = self.memory(Root::Argument(param));
        let place = self.record(memory, Place::fixed(memory.root, 0), layout.clone());
        self.leaves(place, 0, layout)
    }

    pub fn local(&mut self, layout: Layout) -> Outcome<Memory> {
        check_size(&layout)?;
        let local = LocalId(self.kernel.main.locals.len() as u32);
        self.kernel.main.locals.push(Variable { layout });
        self.push(InstKind::Declare(local), &[])?;
        Ok(Memory { scope: Some(self.new_var(Scalar::Bool)), ..self.memory(Root::Local(local)) })
    }

    pub fn shared(&mut self, layout: Layout) -> Outcome<Memory> {
        check_size(&layout)?;
        self.kernel.shared.push(Variable { layout });
        Ok(self.memory(Root::Shared(SharedId(self.kernel.shared.len() as u32 - 1))))
    }

    pub fn table(&mut self, layout: Layout, bytes: &[u8]) -> Outcome<Memory> {
        check_size(&layout)?;
        let table = self.table_id(Table { layout, bytes: bytes.into() });
        Ok(self.memory(Root::Table(table)))
    }

    pub(super) fn table_id(&mut self, table: Table) -> TableId {
        *self.places.tables.entry(table).or_insert_with_key(|table| {
            self.kernel.tables.push(table.clone());
            TableId(self.kernel.tables.len() as u32 - 1)
        })
    }

    /// Memory with this layout and these scalars: a table if they are all constants, otherwise a local.
    pub fn spill(&mut self, layout: Layout, handles: &[Handle]) -> Outcome<Memory> {
        check_size(&layout)?;
        let Some(constants) = handles.iter().map(|handle| handle.constant()).collect::<Option<Vec<_>>>() else {
            let leaves = self.variable(&layout, handles)?;
            return Ok(self.find(leaves[0])?.memory);
        };
        let (mut bytes, mut constants) = (vec![0; layout.size() as usize], constants.into_iter());
        layout.for_each_scalar(&mut |offset, _| {
            constants.next().inspect(|constant| constant.write(&mut bytes[offset as usize..]));
        });
        self.table(layout, &bytes)
    }

    fn record(&mut self, memory: Memory, base: Place, layout: Layout) -> PlaceId {
        let record = Record {
            memory,
            base,
            layout,
            home: 0..0,
            offsets: Vec::new(),
            clock: None,
            loan: None,
            suspect: false,
            site: self.site,
        };
        self.places.records.push(record);
        PlaceId(self.places.records.len() as u32 - 1)
    }

    /// The leaves of the part of a place that has this layout and starts at `start`.
    pub fn leaves(&self, place: PlaceId, start: u32, layout: &Layout) -> Vec<Handle> {
        let mut leaves = Vec::new();
        layout.for_each_scalar(&mut |offset, ty| {
            let offset = start + offset;
            leaves.push(Handle(Kind::Leaf { ty, stamp: self.stamp(place, offset), trace: self.id, place, offset }));
        });
        leaves
    }

    fn stamp(&self, place: PlaceId, offset: u32) -> u16 {
        self.places.stamps.get(&(place, offset)).copied().unwrap_or(0)
    }

    /// A new variable with these values. Gives its leaves.
    pub fn variable(&mut self, layout: &Layout, init: &[Handle]) -> Outcome<Vec<Handle>> {
        let values = self.values(init)?;
        let memory = self.local(layout.clone())?;
        let place = self.record(memory, Place::fixed(memory.root, 0), layout.clone());
        let leaves = self.leaves(place, 0, layout);
        if !self.fill(memory.root, layout, &values)? {
            // A local starts as zeros.
            for (leaf, value) in leaves.iter().zip(values).filter(|(_, value)| !is_zero(*value)) {
                let place = self.place(*leaf)?;
                self.push(InstKind::Store(place, value), &[])?;
            }
        }
        Ok(leaves)
    }

    /// Fills a long array of equal elements with a loop, and says whether it was one.
    fn fill(&mut self, root: Root, layout: &Layout, values: &[Value]) -> Outcome<bool> {
        let Layout::Array { element, len: len @ 33.. } = layout else { return Ok(false) };
        let first = &values[..values.len() / *len as usize];
        if first.iter().all(|&value| is_zero(value)) || values.chunks(first.len()).any(|chunk| chunk != first) {
            return Ok(false);
        }
        let label = self.open_block()?;
        let counter = self.make_for(label, Handle::int(Scalar::U32, 0), Handle::int(Scalar::U32, (*len).into()))?;
        let index = Index { value: self.value(counter)?, stride: element.size(), len: *len };
        let mut places = Vec::new();
        element.for_each_scalar(&mut |offset, _| {
            places.push(Place { indices: vec![index], ..Place::fixed(root, offset) })
        });
        for (place, &value) in places.into_iter().zip(first) {
            self.push(InstKind::Store(place, value), &[])?;
        }
        self.close(label)?;
        Ok(true)
    }

    /// One element of a resource or of an array root. Gives its place and layout.
    pub fn element(&mut self, memory: Memory, coords: &[Handle]) -> Outcome<(PlaceId, Layout)> {
        self.check_trace(memory.trace)?;
        let mut base = Place::fixed(memory.root, 0);
        for &coord in coords {
            let coord = self.unsigned(coord, Scalar::U32)?;
            let coord = self.through_window(memory, coord)?;
            base.coords.push(self.value(coord)?);
        }
        let layout = match memory.root {
            _ if self.places.views.element(memory.view).is_some() => self.places.views.element(memory.view).cloned(),
            Root::Resource(param) | Root::Argument(param) => self.kernel.params[param.index()].element(),
            Root::Local(local) => Some(self.kernel.main.locals[local.index()].layout.clone()),
            Root::Shared(shared) => Some(self.kernel.shared[shared.index()].layout.clone()),
            Root::Table(table) => Some(self.kernel.tables[table.index()].layout.clone()),
        };
        let layout = layout.ok_or("this has no elements")?;
        let element = match (&layout, memory.root) {
            (_, Root::Resource(_)) => layout.clone(),
            (Layout::Array { element, len }, _) => {
                base.indices.extend(base.coords.drain(..).map(|value| Index {
                    value,
                    stride: element.size(),
                    len: *len,
                }));
                Layout::clone(element)
            }
            _ => return Err("this has no elements".into()),
        };
        Ok((self.record(memory, base, layout), element))
    }

    /// The element at a device index among `len` that lie in a row in one place. `first` and `last` are the first leaves
    /// of the two at the ends. Gives the new place, and the offset and layout of the element in it.
    pub fn subelement(
        &mut self,
        first: Handle,
        last: Handle,
        len: u32,
        index: Handle,
    ) -> Outcome<(PlaceId, u32, Layout)> {
        let not_a_row = || String::from("these elements are not an array in memory");
        let ((outer, start), (_, end)) = first.leaf().zip(last.leaf()).ok_or_else(not_a_row)?;
        let stride = end.checked_sub(start).and_then(|distance| distance.checked_div(len - 1)).ok_or_else(not_a_row)?;
        let (array, element, whole) = array_at(&self.find(first)?.layout, start, stride).ok_or_else(not_a_row)?;
        let mut index = self.unsigned(index, Scalar::U32)?;
        if len != whole {
            self.check_index(index, len)?;
            index = self.op(Op::Add, &[index, Handle::int(Scalar::U32, ((start - array) / stride).into())])?;
        }
        let index = Index { value: self.value(index)?, stride, len: whole };
        let Record { memory, base, layout, loan, suspect, .. } = &mut self.places.records[outer.0 as usize];
        *suspect = false;
        let (memory, mut base, layout, loan) = (*memory, base.clone(), layout.clone(), loan.clone());
        base.indices.push(index);
        let place = self.record(memory, base, layout);
        self.places.records[place.0 as usize].loan = loan;
        Ok((place, array, element))
    }

    pub fn check_index(&mut self, index: Handle, len: u32) -> Outcome<()> {
        let (index, len) = (self.unsigned(index, Scalar::U32)?, Handle::int(Scalar::U32, len.into()));
        let ok = self.op(Op::Lt, &[index, len])?;
        self.check(ok, FaultKind::Index, [index, len])
    }

    fn find(&self, leaf: Handle) -> Outcome<&Record> {
        let Kind::Leaf { trace, place, .. } = leaf.0 else { return Err("this is a value, not memory".into()) };
        let record = self.places.records.get(place.0 as usize);
        match record {
            Some(record) if trace == self.id || trace == ANY_TRACE && record.clock.is_some() => Ok(record),
            _ => Err("this value belongs to another kernel".into()),
        }
    }

    /// Where a leaf lies, if that is still in scope.
    fn place(&mut self, leaf: Handle) -> Outcome<Place> {
        let Record { memory, base, .. } = self.find(leaf)?;
        let operands = base.coords.iter().chain(base.indices.iter().map(|index| &index.value));
        operands.filter_map(|value| value.var()).chain(memory.scope).try_for_each(|var| self.check_visible(var))?;
        let (view, place) =
            (memory.view, Place { offset: leaf.leaf().map_or(0, |(_, offset)| offset), ..base.clone() });
        self.in_column(view, place)
    }

    /// Where a leaf lies that is about to be changed.
    fn place_to_write(&mut self, leaf: Handle) -> Outcome<Place> {
        if let View::Window { array, .. } = self.find(leaf)?.memory.view {
            self.write_to(Root::Resource(array))?;
        }
        let place = self.place(leaf)?;
        self.write_to(place.root)?;
        Ok(place)
    }

    /// Says where the leaves of a place live on the host.
    pub fn settle(&mut self, place: PlaceId, address: usize, offsets: Vec<u32>) {
        let record = &mut self.places.records[place.0 as usize];
        (record.home, record.offsets) = (address..address + offsets.len() * size_of::<Handle>(), offsets);
    }

    /// Whether a handle inside the home of `place` is still the leaf that belongs there.
    pub fn is_intact(&self, place: PlaceId, handle: &Handle) -> bool {
        let Some(record) = self.places.records.get(place.0 as usize) else { return false };
        let slot = std::ptr::from_ref(handle).addr().wrapping_sub(record.home.start) / size_of::<Handle>();
        record.offsets.get(slot).is_none_or(|&offset| handle.leaf() == Some((place, offset)))
    }

    /// The leaves of a whole variable.
    pub fn variable_leaves(&self, leaf: Handle) -> Outcome<Vec<Handle>> {
        let layout = &self.find(leaf)?.layout;
        Ok(leaf.leaf().map_or_else(Vec::new, |(place, _)| self.leaves(place, 0, layout)))
    }

    /// Whether this is a leaf that lives at `address`.
    pub fn is_home(&self, leaf: Handle, address: usize) -> bool {
        self.find(leaf).is_ok_and(|record| record.home.contains(&address))
    }

    /// Marks an element as borrowed immutably, so that a store to its root makes copies of it stale.
    pub fn share(&mut self, place: PlaceId) {
        let record = &mut self.places.records[place.0 as usize];
        record.clock = Some(self.places.clocks.get(&record.memory.root).copied().unwrap_or(0));
        record.loan = None;
    }

    /// Marks an element as borrowed mutably.
    pub fn lend(&mut self, place: PlaceId) {
        self.places.records[place.0 as usize].suspect = true;
    }

    /// Notes that traced code has used a mutable borrow of this leaf's place.
    pub fn claim(&mut self, leaf: Handle) {
        if let (Ok(_), Some((place, _))) = (self.find(leaf), leaf.leaf()) {
            self.places.records[place.0 as usize].suspect = false;
        }
    }

    /// What keeps the cells of a place alive.
    pub fn loan(&mut self, place: PlaceId) -> &mut Option<Loan> {
        &mut self.places.records[place.0 as usize].loan
    }

    /// Gives up every loan, so that those which are over can be checked.
    pub fn take_loans(&mut self) -> Vec<Loan> {
        self.places.records.iter_mut().filter_map(|record| record.loan.take()).collect()
    }

    /// Says whether the cell that was lent for a place of this trace came back with the leaves that it had.
    pub fn give_back(&mut self, leaf: Handle, intact: bool) -> Outcome<()> {
        let (Ok(_), Some((place, _))) = (self.find(leaf), leaf.leaf()) else { return Ok(()) };
        self.places.records[place.0 as usize].suspect = !intact;
        if intact { Ok(()) } else { self.check_lent(place.0 as usize) }
    }

    fn check_lent(&mut self, index: usize) -> Outcome<()> {
        let record = &self.places.records[index];
        if !record.suspect {
            return Ok(());
        }
        self.site = record.site;
        Err("this element is assigned by code that is not traced; mark that function `#[callable]`".into())
    }

    pub(super) fn check_lent_places(&mut self) -> Outcome<()> {
        (0..self.places.records.len()).try_for_each(|index| self.check_lent(index))
    }

    /// Loads a leaf. `address` is where the host holds it, if that is known.
    pub(super) fn load(&mut self, leaf: Handle, address: Option<usize>) -> Outcome<Value> {
        let (place, record) = (self.place(leaf)?, self.find(leaf)?);
        let current = match (address, record.clock, leaf.0) {
            // An argument never changes, so a copy is as good as the original.
            _ if matches!(place.root, Root::Argument(_)) => true,
            (Some(address), ..) => record.home.contains(&address),
            (None, Some(clock), _) => self.places.clocks.get(&record.memory.root).copied().unwrap_or(0) == clock,
            (None, None, Kind::Leaf { place, offset, stamp, .. }) => self.stamp(place, offset) == stamp,
            _ => false,
        };
        if !current {
            return Err("this is a copy of a variable or element that was made by code that is not traced, so it \
                        would follow later changes; take the copy with `let copy = original;` first"
                .into());
        }
        Ok(self.push(InstKind::Load(place), &[leaf.ty()])?[0].into())
    }

    /// Turns leaves into values. `address` is where the host holds them, if that is known.
    pub fn read(&mut self, handles: &mut [Handle], address: Option<usize>) -> Outcome<()> {
        for handle in handles.iter_mut().filter(|handle| handle.leaf().is_some()) {
            let value = self.load(*handle, address)?;
            *handle = self.handle(value);
        }
        Ok(())
    }

    /// Allows a write. A captured resource, a pool and a member of a `&mut` group become writable by being written.
    pub fn write_to(&mut self, root: Root) -> Outcome<()> {
        match root {
            Root::Table(_) | Root::Argument(_) => Err("a table or a value parameter cannot be written".into()),
            Root::Resource(id) => {
                let param = &mut self.kernel.params[id.index()];
                param.writable = param.writable
                    || self.places.views.may_write(id)
                    || self.captured_params.values().any(|&captured| captured == id);
                if param.writable { Ok(()) } else { Err(format!("`{}` is written, so it must be `&mut`", param.name)) }
            }
            Root::Local(_) | Root::Shared(_) => Ok(()),
        }
    }

    /// Stores values through leaves, which get new stamps.
    pub fn store(&mut self, leaves: &mut [Handle], handles: &[Handle]) -> Outcome<()> {
        let values = self.values(handles)?;
        for (leaf, value) in leaves.iter_mut().zip(values) {
            let (place, root) = (self.place_to_write(*leaf)?, self.find(*leaf)?.memory.root);
            *self.places.clocks.entry(root).or_default() += 1;
            self.push(InstKind::Store(place, value), &[])?;
            self.restamp(leaf);
        }
        Ok(())
    }

    /// Makes earlier copies of a leaf stale.
    pub fn restamp(&mut self, leaf: &mut Handle) {
        if let Kind::Leaf { stamp, place, offset, .. } = &mut leaf.0 {
            let current = self.places.stamps.entry((*place, *offset)).or_default();
            *current = current.wrapping_add(1);
            *stamp = *current;
        }
        self.claim(*leaf);
    }

    /// An atomic operation on a leaf. Gives the old value.
    pub fn atomic(&mut self, op: AtomicOp, leaf: Handle, value: Handle) -> Outcome<Handle> {
        let root = leaf.leaf().map(|_| self.find(leaf).map(|record| record.memory.root)).transpose()?;
        if !matches!(root, Some(Root::Resource(_) | Root::Shared(_))) {
            return Err("an atomic needs an element of a buffer, an array or shared memory, as in \
                        `counts[i].fetch_add(1)`, not a variable or a copy"
                .into());
        }
        let (place, value) = (self.place_to_write(leaf)?, self.value(value)?);
        self.single(InstKind::Atomic { op, place, value }, leaf.ty())
    }
}

fn is_zero(value: Value) -> bool {
    value.constant().is_some_and(|constant| constant.bits() == 0)
}

fn check_size(layout: &Layout) -> Outcome<()> {
    match layout {
        Layout::Array { len: 0, .. } => Err("an array with no elements cannot be indexed".into()),
        _ if layout.size() > MAX_BYTES => Err(format!("this is larger than {MAX_BYTES} bytes; use a buffer")),
        _ => Ok(()),
    }
}

/// The array in `layout` that has this stride and an element at `offset`: its own offset, element and length.
fn array_at(layout: &Layout, offset: u32, stride: u32) -> Option<(u32, Layout, u32)> {
    let (start, part) = match layout {
        Layout::Scalar(_) => return None,
        Layout::Array { element, len: len @ 2.. } if element.size() == stride => {
            return Some((0, Layout::clone(element), *len));
        }
        Layout::Array { element, .. } => (offset - offset.checked_rem(element.size())?, &**element),
        Layout::Struct { fields, .. } => {
            fields.iter().rev().find(|field| field.offset <= offset).map(|field| (field.offset, &field.layout))?
        }
    };
    array_at(part, offset - start, stride).map(|(inner, element, len)| (start + inner, element, len))
}
