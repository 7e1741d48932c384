//! SPIR-V whose floats follow IEEE 754. naga has no way to ask for that, so its output is amended.

use naga::back::spv;
use rustc_hash::FxHashSet;
use spirv::{Capability, Decoration, ExecutionMode, GlslStd450Op, Op};
use umbel_backend::Result;

use super::{internal, translate::Translation};
use crate::abilities::FloatControls;

const HEADER_WORDS: usize = 5;

pub(super) fn write(translation: &Translation, controls: FloatControls, fast_math: bool) -> Result<Vec<u32>> {
    let options = spv::Options {
        // The first with the float controls built in.
        lang_version: (1, 4),
        flags: spv::WriterFlags::empty(),
        bounds_check_policies: super::translate::UNCHECKED,
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    let words = spv::write_vec(&translation.module, &translation.info, &options, None).map_err(internal)?;
    Ok(amend(trim_variables(&words), controls, fast_math))
}

fn instruction(op: Op, operands: &[u32]) -> impl Iterator<Item = u32> {
    [(operands.len() as u32 + 1) << 16 | op as u32].into_iter().chain(operands.iter().copied())
}

/// naga gives every array a stride, which Vulkan forbids in a local or shared variable; all our arrays of fixed length
/// are in those. It also starts every local with zeros, which the kernel does itself.
fn trim_variables(words: &[u32]) -> Vec<u32> {
    let mut rest = &words[HEADER_WORDS..];
    let instructions: Vec<_> = std::iter::from_fn(|| rest.split_off(..*rest.first()? as usize >> 16)).collect();
    let is = |instruction: &[u32], op: Op| instruction[0] & 0xffff == op as u32;
    let fixed: FxHashSet<_> =
        instructions.iter().filter(|words| is(words, Op::TypeArray)).map(|words| words[1]).collect();
    let zeros = instructions.iter().filter(|words| is(words, Op::ConstantNull) && fixed.contains(&words[1]));
    let zero_arrays: FxHashSet<_> = zeros.map(|words| words[2]).collect();
    let mut trimmed = words[..HEADER_WORDS].to_vec();
    for words in instructions {
        match words {
            [_, array, ..] if is(words, Op::Decorate) && fixed.contains(array) => {}
            [_, variable @ .., start]
                if is(words, Op::Variable) && variable.len() == 3 && zero_arrays.contains(start) =>
            {
                trimmed.extend(instruction(Op::Variable, variable));
            }
            _ => trimmed.extend(words),
        }
    }
    trimmed
}

fn amend(mut words: Vec<u32>, controls: FloatControls, fast_math: bool) -> Vec<u32> {
    let (mut entry, mut widths, mut exact) = (0, Vec::new(), Vec::new());
    let (mut modes_end, mut types_start) = (0, None);
    let mut at = HEADER_WORDS;
    while at < words.len() {
        let (op, len) = (Op::from_u32(words[at] & 0xffff), words[at] as usize >> 16);
        let operands = &mut words[at + 1..at + len];
        match op {
            Some(Op::EntryPoint) => entry = operands[1],
            Some(Op::ExecutionMode) => modes_end = at + len,
            Some(Op::TypeFloat) => widths.push(operands[1]),
            Some(Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FNegate) => exact.push(operands[1]),
            Some(Op::ExtInst) => match GlslStd450Op::from_u32(operands[3]) {
                Some(GlslStd450Op::FMin) => operands[3] = GlslStd450Op::NMin as u32,
                Some(GlslStd450Op::FMax) => operands[3] = GlslStd450Op::NMax as u32,
                Some(GlslStd450Op::Fma | GlslStd450Op::Sqrt) => exact.push(operands[1]),
                _ => {}
            },
            _ => {}
        }
        if op.is_some_and(|op| (Op::TypeVoid as u32..=Op::TypeFunction as u32).contains(&(op as u32))) {
            types_start = types_start.or(Some(at));
        }
        at += len;
    }
    let wanted = [
        (controls.keeps_specials, Capability::SignedZeroInfNanPreserve, ExecutionMode::SignedZeroInfNanPreserve, true),
        (controls.keeps_subnormals, Capability::DenormPreserve, ExecutionMode::DenormPreserve, !fast_math),
        (controls.rounds_to_even, Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE, !fast_math),
    ];
    let (mut capabilities, mut modes) = (Vec::new(), Vec::new());
    for (supported, capability, mode, _) in wanted.into_iter().filter(|&(.., wanted)| wanted) {
        let widths: Vec<_> = widths.iter().filter(|&&width| supported[usize::from(width == 64)]).collect();
        if !widths.is_empty() {
            capabilities.extend(instruction(Op::Capability, &[capability as u32]));
        }
        for &width in widths {
            modes.extend(instruction(Op::ExecutionMode, &[entry, mode as u32, width]));
        }
    }
    let mut decorations = Vec::new();
    for id in exact.into_iter().filter(|_| !fast_math) {
        decorations.extend(instruction(Op::Decorate, &[id, Decoration::NoContraction as u32]));
    }
    // From the last section to the first, so that the positions hold.
    for (at, added) in
        [(types_start.unwrap_or(modes_end), decorations), (modes_end, modes), (HEADER_WORDS, capabilities)]
    {
        words.splice(at..at, added);
    }
    words
}
