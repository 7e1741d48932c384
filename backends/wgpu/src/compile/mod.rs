//! From a lowered kernel to its [`Variants`]. [`program`] is the list of steps.

mod entry;
mod listings;
mod loose_floats;
mod operations;
mod program;
mod spirv;
mod trace;
mod translate;

use std::collections::BTreeSet;

use umbel_backend::{Error, Result};
use umbel_ir::{Inst, InstKind, Kernel, Param, ParamId, ParamKind, Region, Scalar, passes, proof};
use wgpu::Features;

pub(crate) use self::{
    entry::{FaultRecord, Frame, Launch},
    program::{Code, Program, Slot, Variants},
    translate::{ENTRY_POINT, translate},
};
use crate::abilities::Abilities;

type Listings = Vec<(&'static str, String)>;

pub(crate) fn compile(lowered: &Kernel, abilities: &Abilities, with_listings: bool) -> Result<(Variants, Listings)> {
    refuse_missing_features(lowered, abilities)?;
    if abilities.dialect == wgpu::Backend::Metal {
        refuse_rereading(lowered, &lowered.main.body, &mut BTreeSet::new())?;
    }
    let proved = proof::prove(lowered, abilities.warp_sizes[1]);
    let (checked, mut listings) = program(lowered.clone(), abilities, with_listings)?;
    let Some(lighter) = proved.apply(lowered) else {
        return Ok((Variants { usual: checked, fallback: None }, listings));
    };
    let (usual, more) = program(lighter, abilities, with_listings)?;
    listings.extend(more.into_iter().map(|(name, text)| (listings::when_proved(name), text)));
    Ok((Variants { usual, fallback: Some((proved.proof, checked)) }, listings))
}

pub(crate) fn program(mut kernel: Kernel, abilities: &Abilities, with_listings: bool) -> Result<(Program, Listings)> {
    let mut entry = entry::Entry::new(&mut kernel, &abilities.limits);
    if !kernel.options.fast_math {
        loose_floats::hide_from_fast_math(&mut kernel.main, entry.launch, abilities.float_controls.is_some());
    }
    entry.hide_negations(&mut kernel.main);
    entry.vary_shuffles(&mut kernel.main);
    entry.place_threads(&mut kernel);
    entry.keep_loops_finite(&mut kernel.main);
    entry.note_faults(&mut kernel.main);
    passes::uniform_barriers(&mut kernel);
    entry.record_faults(&mut kernel.main);
    let has_i64 = abilities.has(Features::SHADER_INT64);
    let members = passes::word_memory(&mut kernel, abilities.has(Features::SHADER_FLOAT32_ATOMIC), has_i64);
    if !has_i64 {
        passes::split_integers(&mut kernel.main);
    }
    entry.clear_shared_memory(&mut kernel);
    passes::promote_locals(&mut kernel.main);
    passes::simplify(&mut kernel, &abilities.target(), passes::Stage::Late);
    passes::remove_dead_code(&mut kernel.main);
    passes::merge_exits(&mut kernel.main);
    passes::single_exits(&mut kernel.main);
    passes::renumber(&mut kernel.main);

    let translation = translate(&kernel, abilities)?;
    let slots: Vec<_> = members.iter().zip(1..).map(|(members, at)| slot(&kernel, ParamId(at), members)).collect();
    refuse_excess(&kernel, &slots, translation.shared_size, abilities)?;
    let listings = if with_listings { listings::listings(&kernel, &translation, abilities)? } else { Vec::new() };
    let program = Program {
        block: entry.block,
        workgroup: entry.workgroup,
        checks: entry.checks,
        slots,
        code: match abilities.float_controls {
            Some(controls) => Code::SpirV(spirv::write(&translation, controls, kernel.options.fast_math)?),
            None => Code::Ir(format!("{kernel:#}")),
        },
        immediates: translation.immediates,
        tables: translation.tables,
        pipeline_cache: None,
    };
    Ok((program, listings))
}

fn slot(kernel: &Kernel, param: ParamId, members: &[ParamId]) -> Slot {
    Slot {
        members: members.iter().map(|member| member.0).collect(),
        reads: translate::reads_image(kernel, param),
        writes: kernel.params[param.index()].writable,
        is_traced: kernel.params[param.index()].role == umbel_ir::Role::Accel,
    }
}

/// Refuses what no pass can make of the features that the device has.
fn refuse_missing_features(kernel: &Kernel, abilities: &Abilities) -> Result<()> {
    let mut refusal = None;
    kernel.main.body.for_each_inst(&mut |inst| {
        let mut types: Vec<_> = inst.results.iter().map(|var| var.ty).collect();
        inst.kind.for_each_operand(&mut |value| types.push(value.ty()));
        let wide = types.iter().any(|ty| ty.bits() == 64);
        let needs = [
            (types.contains(&Scalar::F64), Features::SHADER_F64 | Features::SHADER_INT64, "`f64`"),
            (
                wide && matches!(inst.kind, InstKind::Atomic { .. }),
                Features::SHADER_INT64_ATOMIC_ALL_OPS,
                "64-bit atomics",
            ),
        ];
        let missing = needs.into_iter().find(|&(needed, feature, _)| needed && !abilities.has(feature));
        refusal = refusal.or(missing.map(|(_, _, name)| (name, inst.site)));
    });
    refusal.map_or(Ok(()), |(name, site)| {
        let message = format!("kernel `{}` needs {name}, which this device lacks", kernel.name());
        Err(Error::Unsupported { message, site: Some(site) })
    })
}

/// On Metal a thread sees its own write to a texture only after a fence, which naga cannot express.
fn refuse_rereading(kernel: &Kernel, region: &Region, written: &mut BTreeSet<ParamId>) -> Result<()> {
    let note = |inst: &Inst, written: &mut BTreeSet<ParamId>| {
        if let InstKind::ImageWrite { image, .. } = inst.kind {
            written.insert(kernel.alias_group(image));
        }
    };
    for inst in &region.insts {
        match &inst.kind {
            InstKind::ImageRead { image, .. } if written.contains(&kernel.alias_group(*image)) => {
                let name = &kernel.params[image.index()].name;
                let message =
                    format!("on Metal a kernel cannot read the image `{name}` after writing it; use an array");
                return Err(Error::Unsupported { message, site: Some(inst.site) });
            }
            InstKind::Loop { body, .. } | InstKind::For { body, .. } => {
                body.for_each_inst(&mut |inst| note(inst, written))
            }
            _ => note(inst, written),
        }
        inst.kind.regions().try_for_each(|inner| refuse_rereading(kernel, inner, written))?;
    }
    Ok(())
}

/// Refuses what is past the limits that the runtime does not know.
fn refuse_excess(kernel: &Kernel, slots: &[Slot], shared_size: u32, abilities: &Abilities) -> Result<()> {
    let images = |written| {
        let counts =
            |(param, slot): &(&Param, &Slot)| matches!(param.kind, ParamKind::Image { .. }) && slot.writes == written;
        kernel.params[1..].iter().zip(slots).filter(counts).count() as u32
    };
    let limits = &abilities.limits;
    let structures = slots.iter().filter(|slot| slot.is_traced).count() as u32;
    let demands = [
        (structures, limits.max_acceleration_structures_per_shader_stage, "acceleration structures"),
        (images(true), limits.max_storage_textures_per_shader_stage, "images that it writes"),
        (images(false), limits.max_sampled_textures_per_shader_stage, "images that it only reads"),
        (shared_size, limits.max_compute_workgroup_storage_size, "bytes of shared memory, with padding"),
    ];
    match demands.into_iter().find(|(needed, limit, _)| needed > limit) {
        Some((needed, limit, what)) => Err(Error::unsupported(format!(
            "kernel `{}` has {needed} {what}, but this device's limit is {limit}",
            kernel.name()
        ))),
        None => Ok(()),
    }
}

/// An error of naga's, with its causes. It is a fault of Umbel's.
fn internal(error: impl std::error::Error) -> Error {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    Error::Internal(causes.fold(format!("naga refused the shader: {error}"), |text, cause| format!("{text}: {cause}")))
}
