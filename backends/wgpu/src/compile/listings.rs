//! The stages of a shader as text.

use naga::back::{hlsl, msl};
use umbel_backend::Result;
use umbel_ir::Kernel;

use super::{
    Listings, internal,
    translate::{ENTRY_POINT, Translation, UNCHECKED},
};
use crate::abilities::Abilities;

/// The final IR, and the source that wgpu writes for Metal or DirectX 12, but for its own numbering of bindings.
pub(super) fn listings(kernel: &Kernel, translation: &Translation, abilities: &Abilities) -> Result<Listings> {
    let mut listings = vec![("words.ir", kernel.to_string())];
    match abilities.dialect {
        wgpu::Backend::Metal => listings.push(("metal", metal(translation)?)),
        wgpu::Backend::Dx12 => listings.push(("hlsl", hlsl(translation)?)),
        _ => {}
    }
    Ok(listings)
}

/// The name of a listing of the shader that leaves out proved checks.
pub(super) fn when_proved(name: &str) -> &'static str {
    match name {
        "metal" => "proved.metal",
        "hlsl" => "proved.hlsl",
        _ => "proved.ir",
    }
}

fn metal(Translation { module, info, .. }: &Translation) -> Result<String> {
    let mut resources =
        msl::EntryPointResources { immediates_buffer: Some(0), sizes_buffer: Some(1), ..Default::default() };
    for (_, global) in module.global_variables.iter() {
        let Some(binding) = global.binding else { continue };
        let slot = Some((binding.binding + 2).min(u8::MAX.into()) as u8);
        let target = match global.space {
            naga::AddressSpace::Storage { access } => msl::BindTarget {
                buffer: slot,
                mutable: access.contains(naga::StorageAccess::STORE),
                ..Default::default()
            },
            _ if matches!(module.types[global.ty].inner, naga::TypeInner::AccelerationStructure { .. }) => {
                msl::BindTarget { buffer: slot, ..Default::default() }
            }
            _ => msl::BindTarget { texture: slot, ..Default::default() },
        };
        resources.resources.insert(binding, target);
    }
    let options = msl::Options {
        lang_version: (3, 1),
        per_entry_point_map: [(ENTRY_POINT.to_owned(), resources)].into(),
        fake_missing_bindings: false,
        bounds_check_policies: UNCHECKED,
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    let (source, written) = msl::write_string(module, info, &options, &Default::default()).map_err(internal)?;
    written.entry_point_names.into_iter().try_for_each(|name| name.map(drop).map_err(internal))?;
    Ok(source)
}

fn hlsl(Translation { module, info, .. }: &Translation) -> Result<String> {
    let options = hlsl::Options {
        shader_model: hlsl::ShaderModel::V6_6,
        immediates_target: Some(hlsl::BindTarget { space: 1, ..Default::default() }),
        zero_initialize_workgroup_memory: false,
        restrict_indexing: false,
        force_loop_bounding: false,
        ..Default::default()
    };
    let mut source = String::new();
    let written = hlsl::Writer::new(&mut source, &options, &Default::default()).write(module, info, None);
    written.map_err(internal)?.entry_point_names.into_iter().try_for_each(|name| name.map(drop).map_err(internal))?;
    Ok(source)
}
