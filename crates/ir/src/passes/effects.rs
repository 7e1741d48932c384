//! Which memory an instruction, or a whole loop, may change.

use crate::{InstKind, Kernel, ParamId, Region, Root};

/// A set of classes of memory. Roots in different classes never overlap.
pub(super) type Classes = u64;

/// Roots share classes once a kernel has more of them than this, which only hides some chances to optimise.
const RESOURCE_CLASSES: u32 = 32;
const SHARED_CLASSES: u32 = 8;
const LOCAL_CLASSES: u32 = 23;
/// The class of what never changes.
const CONSTANT: u32 = RESOURCE_CLASSES + SHARED_CLASSES + LOCAL_CLASSES;

/// What the entry of a kernel writes.
pub(super) struct Effects {
    /// By parameter: its alias group.
    groups: Vec<ParamId>,
    /// By parameter: whether another may overlap it.
    overlapped: Vec<bool>,
    /// What other threads' writes may have changed once a barrier is passed.
    at_barrier: Classes,
    /// By label: what the region writes, at any depth.
    in_region: Vec<Classes>,
}

impl Effects {
    pub fn of(kernel: &Kernel) -> Self {
        let params = || (0..kernel.params.len() as u32).map(ParamId);
        let mut effects = Self {
            groups: params().map(|param| kernel.alias_group(param)).collect(),
            overlapped: vec![false; kernel.params.len()],
            at_barrier: ((1 << SHARED_CLASSES) - 1) << RESOURCE_CLASSES,
            in_region: vec![0; kernel.main.label_count as usize],
        };
        for (id, param) in params().zip(&kernel.params) {
            if let Some(first) = param.aliases {
                (effects.overlapped[first.index()], effects.overlapped[id.index()]) = (true, true);
            }
            if param.writable {
                effects.at_barrier |= 1 << effects.class(Root::Resource(id));
            }
        }
        effects.summarise(&kernel.main.body);
        effects
    }

    fn summarise(&mut self, region: &Region) -> Classes {
        let mut written = 0;
        for inst in &region.insts {
            written |= self.written_by(&inst.kind);
            inst.kind.regions().for_each(|inner| written |= self.summarise(inner));
        }
        self.in_region[region.label.0 as usize] = written;
        written
    }

    /// The number of a root's class.
    pub fn class(&self, root: Root) -> u32 {
        match root {
            Root::Resource(param) => self.groups[param.index()].0 % RESOURCE_CLASSES,
            Root::Shared(shared) => RESOURCE_CLASSES + shared.0 % SHARED_CLASSES,
            Root::Local(local) => RESOURCE_CLASSES + SHARED_CLASSES + local.0 % LOCAL_CLASSES,
            Root::Argument(_) | Root::Table(_) => CONSTANT,
        }
    }

    /// Whether the root's memory can be reached through another.
    pub fn is_overlapped(&self, root: Root) -> bool {
        matches!(root, Root::Resource(param) if self.overlapped[param.index()])
    }

    /// What an instruction writes, leaving out its regions.
    pub fn written_by(&self, kind: &InstKind) -> Classes {
        match kind {
            InstKind::Store(place, _) | InstKind::Atomic { place, .. } => 1 << self.class(place.root),
            InstKind::ImageWrite { image, .. } => 1 << self.class(Root::Resource(*image)),
            InstKind::Declare(local) => 1 << self.class(Root::Local(*local)),
            InstKind::Barrier => self.at_barrier,
            InstKind::Call(..) => !(1 << CONSTANT),
            _ => 0,
        }
    }

    /// What a region wrote when the summary was made.
    pub fn written_in(&self, region: &Region) -> Classes {
        self.in_region[region.label.0 as usize]
    }
}
