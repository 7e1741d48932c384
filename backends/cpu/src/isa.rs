//! The instruction sets that code is generated for.

use std::str::FromStr;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isa {
    Sse2,
    Avx2,
    Avx512,
    Neon,
}

impl Isa {
    /// Best first.
    pub const ALL: [Isa; 4] = [Isa::Avx512, Isa::Avx2, Isa::Sse2, Isa::Neon];

    /// The best one that this processor runs.
    pub fn native() -> Option<Isa> {
        Self::ALL.into_iter().find(|isa| isa.runs_here())
    }

    #[cfg(target_arch = "x86_64")]
    pub fn runs_here(self) -> bool {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        match self {
            Isa::Sse2 => true,
            Isa::Avx2 => has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "movbe" "popcnt"),
            Isa::Avx512 => Isa::Avx2.runs_here() && has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl"),
            Isa::Neon => false,
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn runs_here(self) -> bool {
        cfg!(target_arch = "aarch64") && self == Isa::Neon
    }

    pub fn name(self) -> &'static str {
        match self {
            Isa::Sse2 => "sse2",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
            Isa::Neon => "neon",
        }
    }

    /// The 32-bit lanes in a register.
    pub fn lanes(self) -> u32 {
        match self {
            Isa::Sse2 | Isa::Neon => 4,
            Isa::Avx2 => 8,
            Isa::Avx512 => 16,
        }
    }

    pub fn registers(self) -> u32 {
        if matches!(self, Isa::Sse2 | Isa::Avx2) { 16 } else { 32 }
    }

    /// Code is ELF with the System V calling convention on every operating system, since Umbel maps it itself.
    pub fn triple(self) -> &'static str {
        if self == Isa::Neon { "aarch64-unknown-linux-gnu" } else { "x86_64-unknown-linux-gnu" }
    }

    /// LLVM's names for the processor and its further features.
    pub fn processor(self) -> (&'static str, &'static str) {
        match self {
            Isa::Sse2 => ("x86-64", ""),
            Isa::Avx2 => ("x86-64-v3", ""),
            Isa::Avx512 => ("x86-64-v4", ""),
            // macOS and Windows keep x18 for themselves.
            Isa::Neon => ("generic", "+neon,+reserve-x18,-outline-atomics"),
        }
    }
}

impl FromStr for Isa {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let isa = if name == "native" { Isa::native() } else { Self::ALL.into_iter().find(|isa| isa.name() == name) };
        isa.ok_or_else(|| format!("it must be `native` or one of {:?}", Self::ALL.map(Isa::name)))
    }
}
