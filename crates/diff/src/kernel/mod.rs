//! The adjoint of a whole kernel: a second kernel that carries cotangents from what the first wrote to what it read.
//!
//! Each active resource has a *shadow*, of the same shape. A load adds to the shadow, a store takes from it, and an
//! atomic addition reads it. The adjoint computes the values that it needs again, but for those that it cannot: what
//! was read from memory that the kernel itself changes. A variant of the kernel writes those to a [`Log`].

mod log;
mod threads;

use rustc_hash::{FxHashMap, FxHashSet};
use umbel_ir::{
    Builder, Derivative, Encoding, Function, InstKind, Kernel, Layout, Param, ParamId, ParamKind, Root, Scalar,
    SharedId, Site, Value, passes,
};

pub use self::log::Log;
use crate::{
    Result,
    activity::{Activity, Inputs, check_all, written},
    copy::{self, has_effect, memory},
    finish,
    reverse::{self, Access, Shadow},
    structure::structure,
    zero,
};

/// What it takes to differentiate one dispatch.
#[derive(Clone, Debug)]
pub struct Adjoint {
    /// Runs with the size of the dispatch. It takes the dispatch's arguments and changes none, then the words of the
    /// log if there is one, then the shadows.
    pub kernel: Kernel,
    /// The parameters that have shadows. That of a buffer or an array is like it; that of a value is a buffer of one;
    /// that of an image is an array of `[f32; 4]`, with the axes in reverse order, or a buffer of those of all levels
    /// if the kernel reads by level.
    pub shadows: Vec<ParamId>,
    /// By parameter: whether the adjoint reads its contents, which must be as the dispatch found them.
    pub reads: Vec<bool>,
    /// What must run in the kernel's place, if anything.
    pub log: Option<Log>,
}

/// The adjoint of a verified kernel. `varied` says of each parameter whether its floats have derivatives.
///
/// It holds for dispatches that have more than one thread only along the `spread` axes, whose images have the formats
/// that the parameters state, and whose resources overlap only as they state, even those that are only read.
pub fn adjoint(kernel: &Kernel, varied: &[bool], spread: [bool; 3]) -> Result<Adjoint> {
    let callees: Vec<_> = kernel.functions.iter().collect();
    let mut main = copy::inlined(&callees, &kernel.main);
    load_arguments_once(&mut main);
    drop_missing_channels(kernel, &mut main);
    let indexed = index_pixels_alike(kernel, &mut main);
    let root =
        |id: usize| if kernel.params[id].is_resource() { Root::Resource } else { Root::Argument }(ParamId(id as u32));
    let inputs: Vec<_> = (0..kernel.params.len()).filter(|&id| varied[id]).map(root).collect();
    let overlaps =
        (0..kernel.params.len()).filter_map(|id| Some((root(id), Root::Resource(kernel.params[id].aliases?))));
    let overlaps: Vec<_> = overlaps.collect();
    let inputs = Inputs { memory: &inputs, overlaps: &overlaps, ..Inputs::default() };
    let changed = changed_memory(kernel, &main);

    let mut plain = main.clone();
    structure(&mut plain)?;
    let activity = Activity::of(&callees, &plain, &inputs)?;
    check_all(&plain.body, |inst| obstacle(kernel, &activity, &inst.kind))?;
    if changed.iter().any(|&root| activity.is_shadowed(root)) {
        threads::check_barriers(&plain)?;
    }
    let (accessed, private) = (accessed(&plain), threads::private_resources(kernel, &plain, spread));
    let is_shadowed = |&id: &usize| activity.is_shadowed(root(id)) && accessed.contains(&root(id));
    let shadows: Vec<_> = (0..kernel.params.len()).filter(is_shadowed).map(|id| ParamId(id as u32)).collect();

    let build = |logged: &log::Entries| {
        let mut adjoint = Kernel { main: Function::new(format!("adjoint of {}", kernel.name())), ..kernel.clone() };
        adjoint.params.iter_mut().for_each(|param| (param.writable, param.aliases) = (false, None));
        let mut source = main.clone();
        let markers = logged.read(&mut adjoint, &mut source);
        structure(&mut source)?;
        let activity = Activity::of(&callees, &source, &inputs)?;
        let mut places = FxHashMap::default();
        for &id in &shadows {
            let access = if private.contains(&id) { Access::OneThread } else { Access::AnyThread };
            let shadow = adjoint.add_param(shadow_of(&kernel.params[id.index()], indexed.contains(&id)));
            places.insert(root(id.index()), Shadow { root: Root::Resource(shadow), access });
        }
        // The adjoint has no other use for the block's variables, so each serves as its own shadow.
        let shared = (0..kernel.shared.len() as u32).map(|id| Root::Shared(SharedId(id)));
        places.extend(
            shared
                .filter(|&root| activity.is_shadowed(root))
                .map(|root| (root, Shadow { root, access: Access::AnyThread })),
        );

        let mut out = Builder::new(&mut adjoint.main);
        reverse::emit_adjoint(&mut out, &callees, &source, activity, &changed, places)?;
        adjoint.main.body.insts = out.finish();
        finish(&mut adjoint.main);
        empty_unused_functions(&mut adjoint);
        Ok((adjoint, markers))
    };
    // The first adjoint reads all that could be logged. What survives in it as live code is what has to be.
    let mut logged = log::Entries::all(&main, &changed);
    let (mut adjoint, markers) = build(&logged)?;
    if logged.keep_needed(&adjoint.main, &markers) {
        adjoint = build(&logged)?.0;
    }

    check_all(&adjoint.main.body, |inst| {
        memory(&inst.kind).is_some_and(|root| matches!(root, Root::Resource(_)) && changed.contains(&root)).then_some(
            "the rule of a custom derivative cannot read what its kernel writes; read it before, and capture the value",
        )
    })?;
    let read = self::accessed(&adjoint.main);
    let reads = (0..kernel.params.len() as u32).map(|id| read.contains(&Root::Resource(ParamId(id)))).collect();
    Ok(Adjoint { kernel: adjoint, shadows, reads, log: logged.writer(kernel, main) })
}

/// Whether a second run of a kernel, on the same memory, gives the same but for rounding. One that uses what an
/// atomic returns may put its results in another order.
pub fn is_repeatable(kernel: &Kernel) -> bool {
    let main = copy::inlined(&kernel.functions.iter().collect::<Vec<_>>(), &kernel.main);
    let (mut returned, mut is_used) = (FxHashSet::default(), false);
    main.body.for_each_inst(&mut |inst| {
        if matches!(inst.kind, InstKind::Atomic { .. }) {
            returned.insert(Value::from(inst.results[0]));
        }
    });
    main.body.for_each_operand(&mut |value| is_used |= returned.contains(value));
    !is_used
}

/// Those that were inlined may write to what is now read-only. The rest keep their numbers.
fn empty_unused_functions(kernel: &mut Kernel) {
    let mut used = vec![false; kernel.functions.len()];
    for (index, function) in
        kernel.functions.iter_mut().chain([&mut kernel.main]).enumerate().collect::<Vec<_>>().into_iter().rev()
    {
        if used.get(index) == Some(&false) {
            *function = Function::new("unused");
        }
        if let Some(Derivative::Rule { rule, .. }) = function.derivative {
            used[rule.index()] = true;
        }
        function.body.for_each_inst(&mut |inst| {
            if let InstKind::Call(callee, _) = inst.kind {
                used[callee.index()] = true;
            }
        });
    }
}

fn accessed(function: &Function) -> FxHashSet<Root> {
    let mut roots = FxHashSet::default();
    function.body.for_each_inst(&mut |inst| roots.extend(memory(&inst.kind)));
    roots
}

/// The memory that the kernel writes, other than locals, and whatever overlaps that.
fn changed_memory(kernel: &Kernel, main: &Function) -> FxHashSet<Root> {
    let mut changed = FxHashSet::default();
    main.body.for_each_inst(&mut |inst| changed.extend(memory(&inst.kind).filter(|_| has_effect(&inst.kind))));
    let ids = || (0..kernel.params.len() as u32).map(ParamId);
    let groups: FxHashSet<_> =
        ids().filter(|&id| changed.contains(&Root::Resource(id))).map(|id| kernel.alias_group(id)).collect();
    changed.extend(ids().filter(|&id| groups.contains(&kernel.alias_group(id))).map(Root::Resource));
    changed
}

/// Finds the images that are somewhere read by the index of a pixel, and makes every access to them so.
fn index_pixels_alike(kernel: &Kernel, main: &mut Function) -> FxHashSet<ParamId> {
    let mut indexed = FxHashSet::default();
    main.body.for_each_inst(&mut |inst| {
        if let InstKind::ImageRead { image, coords } | InstKind::ImageWrite { image, coords, .. } = &inst.kind {
            indexed.extend((coords.len() == 1).then_some(*image));
        }
    });
    passes::rewrite(main, |out, mut inst| {
        if let InstKind::ImageRead { image, coords } | InstKind::ImageWrite { image, coords, .. } = &mut inst.kind
            && indexed.contains(image)
        {
            *coords = [passes::pixel_index(out, *image, &kernel.params[image.index()].kind, coords)][..].into();
        }
        out.push(inst);
    });
    indexed
}

fn shadow_of(param: &Param, is_indexed: bool) -> Param {
    let kind = match param.kind.clone() {
        ParamKind::Value(layout) => ParamKind::Buffer(layout),
        ParamKind::Image { .. } if is_indexed => ParamKind::Buffer(Layout::array(Scalar::F32, 4)),
        ParamKind::Image { rank, .. } => {
            ParamKind::Array { element: Layout::array(Scalar::F32, 4), rank, unit_axis: None }
        }
        kind => kind,
    };
    Param::new(format!("gradient of {}", param.name), kind, true)
}

fn obstacle(kernel: &Kernel, activity: &Activity, kind: &InstKind) -> Option<String> {
    let root = memory(kind).filter(|&root| !matches!(root, Root::Local(_)) && activity.is_shadowed(root))?;
    let (name, layout) = match root {
        Root::Resource(id) | Root::Argument(id) => {
            let param = &kernel.params[id.index()];
            if let ParamKind::Image { format, .. } = param.kind {
                let is_lossy = |format: &umbel_ir::Format| format.encoding() != Encoding::Plain;
                let format =
                    format.filter(is_lossy).filter(|_| written(kind).iter().any(|&value| activity.is_varied(value)))?;
                return Some(format!(
                    "writing to `{}` rounds to {format:?}, which has no derivative; use a float format, or `detach` the value",
                    param.name
                ));
            }
            (format!("`{}`", param.name), param.element().unwrap_or_else(|| param.record()))
        }
        Root::Shared(id) => ("shared memory".into(), kernel.shared[id.index()].layout.clone()),
        _ => return None,
    };
    let mut has_halves = false;
    layout.for_each_scalar(&mut |_, ty| has_halves |= ty == Scalar::F16);
    has_halves.then(|| format!("{name} holds f16, in which gradients cannot be summed; keep it in f32"))
}

/// Loads each float of a value parameter once, at the start, so that a thread sums its share before adding it to the
/// shadow.
fn load_arguments_once(main: &mut Function) {
    let (mut loads, mut loaded) = (vec![], FxHashMap::default());
    passes::rewrite(main, |out, inst| match &inst.kind {
        InstKind::Load(place) if matches!(place.root, Root::Argument(_)) && place.indices.is_empty() => {
            match loaded.get(place) {
                Some(&first) => out.replace(&inst.results, &[first]),
                None => {
                    loaded.insert(place.clone(), Value::from(inst.results[0]));
                    loads.push(umbel_ir::Inst { site: Site::default(), ..inst });
                }
            }
        }
        _ => out.push(inst),
    });
    main.body.insts.splice(..0, loads);
}

/// Makes constants of the channels that an image's format lacks, so that no cotangent passes through them.
fn drop_missing_channels(kernel: &Kernel, main: &mut Function) {
    let channels = |image: ParamId| match kernel.params[image.index()].kind {
        ParamKind::Image { format: Some(format), .. } => format.channels() as usize,
        _ => 4,
    };
    passes::rewrite(main, |out, mut inst| {
        match &mut inst.kind {
            InstKind::ImageRead { image, .. } => {
                let ty = inst.results[0].ty;
                let defaults = [zero(ty), zero(ty), zero(ty), crate::number(ty, 1.0)];
                out.replace(&inst.results[channels(*image)..], &defaults[channels(*image)..]);
            }
            InstKind::ImageWrite { image, texel, .. } => {
                texel[channels(*image)..].iter_mut().for_each(|value| *value = zero(value.ty()));
            }
            _ => {}
        }
        out.push(inst);
    });
}
