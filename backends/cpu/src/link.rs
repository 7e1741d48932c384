//! Links LLVM's object files into one block of bytes that runs at any page-aligned address.

use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionIndex, SectionKind,
    elf,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::abi::ENTRY;

/// Code and constants.
#[derive(Serialize, Deserialize)]
pub(crate) struct Linked {
    pub bytes: Vec<u8>,
    pub entry: usize,
    /// Routines that the code calls, and where the address of each must be written.
    pub imports: Vec<(String, usize)>,
}

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

type File<'a> = object::read::elf::ElfFile64<'a, object::LittleEndian>;
/// Where each section of one file starts.
type Starts = FxHashMap<SectionIndex, usize>;

pub(crate) fn link(objects: &[Vec<u8>]) -> Result<Linked> {
    let mut linked = Linked { bytes: Vec::new(), entry: 0, imports: Vec::new() };
    let (mut files, mut globals) = (Vec::new(), FxHashMap::default());
    for object in objects {
        let (file, mut starts) = (File::parse(object)?, Starts::default());
        for section in file.sections() {
            if matches!(section.kind(), SectionKind::Text | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString) {
                starts.insert(section.index(), linked.append(section.data()?, section.align().max(1) as usize));
            }
        }
        for symbol in file.symbols().filter(ObjectSymbol::is_global) {
            globals.extend(Some(symbol.name()?).zip(address(&symbol, &starts)));
        }
        files.push((file, starts));
    }
    linked.entry = *globals.get(ENTRY).ok_or("there is no entry")?;

    for (file, starts) in &files {
        for section in file.sections() {
            let Some(start) = starts.get(&section.index()) else { continue };
            for (offset, relocation) in section.relocations() {
                let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
                    (relocation.target(), relocation.flags())
                else {
                    return Err("a relocation names no symbol".into());
                };
                let symbol = file.symbol_by_index(symbol)?;
                let target = if symbol.is_undefined() {
                    *globals.entry(symbol.name()?).or_insert_with_key(|name| linked.import(name, file.architecture()))
                } else {
                    address(&symbol, starts).ok_or("a relocation leaves the code")?
                };
                let at = start + offset as usize;
                let word = u32::from_le_bytes(linked.bytes[at..at + 4].try_into()?);
                let word = relocate(file.architecture(), r_type, word, at as i64, target as i64 + relocation.addend())
                    .ok_or_else(|| format!("relocation type {r_type:?} is unknown, or does not reach"))?;
                linked.bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
            }
        }
    }
    Ok(linked)
}

fn address<'a>(symbol: &impl ObjectSymbol<'a>, starts: &Starts) -> Option<usize> {
    Some(starts.get(&symbol.section_index()?)? + symbol.address() as usize)
}

impl Linked {
    fn append(&mut self, bytes: &[u8], align: usize) -> usize {
        let start = self.bytes.len().next_multiple_of(align);
        self.bytes.resize(start, 0);
        self.bytes.extend(bytes);
        start
    }

    /// Adds a jump through the address that follows it.
    fn import(&mut self, name: &str, architecture: Architecture) -> usize {
        let jump: [u8; 8] = match architecture {
            // ldr x16, 8; br x16
            Architecture::Aarch64 => 0xd61f_0200_5800_0050_u64.to_le_bytes(),
            // jmp [rip + 2]; ud2
            _ => [0xff, 0x25, 2, 0, 0, 0, 0x0f, 0x0b],
        };
        let start = self.append(&jump, 8);
        let address = self.append(&[0; 8], 8);
        self.imports.push((name.into(), address));
        start
    }
}

/// The word at `at`, made to refer to `target`.
fn relocate(architecture: Architecture, kind: elf::RelocationType, word: u32, at: i64, target: i64) -> Option<u32> {
    let low_bits = |shift: u32| word | (target as u32 & 0xfff) >> shift << 10;
    Some(match (architecture, kind) {
        (Architecture::X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32) => (target - at) as u32,
        (Architecture::Aarch64, elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26) => {
            let distance = Some(target - at).filter(|distance| distance.abs() < 1 << 27)?;
            word | (distance >> 2) as u32 & 0x03ff_ffff
        }
        (Architecture::Aarch64, elf::R_AARCH64_ADR_PREL_PG_HI21) => {
            let pages = ((target >> 12) - (at >> 12)) as u32;
            word | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5
        }
        (Architecture::Aarch64, elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC) => low_bits(0),
        (Architecture::Aarch64, elf::R_AARCH64_LDST16_ABS_LO12_NC) => low_bits(1),
        (Architecture::Aarch64, elf::R_AARCH64_LDST32_ABS_LO12_NC) => low_bits(2),
        (Architecture::Aarch64, elf::R_AARCH64_LDST64_ABS_LO12_NC) => low_bits(3),
        (Architecture::Aarch64, elf::R_AARCH64_LDST128_ABS_LO12_NC) => low_bits(4),
        _ => return None,
    })
}
