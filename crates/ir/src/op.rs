//! The table of operations on scalars: each one's name and type rule. `eval.rs` has their meaning.

use crate::Scalar;

/// Which types an operation takes and gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    /// Integers or floats of one type, giving that type.
    Numbers,
    /// Integers of one type, giving that type.
    Integers,
    /// Integers or `bool`s of one type, giving that type.
    Bits,
    /// Floats of one type, giving that type.
    Floats,
    /// Two values of one type, giving `bool`.
    Compare,
    /// A `bool` and two values of one type, giving that type.
    Select,
    /// Any type to any type.
    Cast,
    /// An integer or float to another of its size.
    Bitcast,
}

/// Who implements an operation, and how exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpClass {
    /// Every back end has it, with exactly the reference's result (but for which NaN it is).
    Core,
    /// The maths library has it, within a stated bound, unless the target claims it.
    Library,
}

macro_rules! operations {
    ($($(#[$doc:meta])* $op:ident $name:literal $arity:literal $operands:ident $class:ident;)*) => {
        /// An operation on scalars with no effect. It means what Rust's does in a release build.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Op {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $op,)*
        }

        impl Op {
            /// Every operation.
            pub const ALL: &[Op] = &[$(Op::$op),*];

            /// The name in the text form.
            pub const fn name(self) -> &'static str {
                match self { $(Op::$op => $name,)* }
            }

            /// The number of operands.
            pub const fn arity(self) -> usize {
                match self { $(Op::$op => $arity,)* }
            }

            /// The type rule.
            pub const fn operands(self) -> Operands {
                match self { $(Op::$op => Operands::$operands,)* }
            }

            /// Who implements it.
            pub const fn class(self) -> OpClass {
                match self { $(Op::$op => OpClass::$class,)* }
            }
        }
    };
}

operations! {
    Add "add" 2 Numbers Core;
    Sub "sub" 2 Numbers Core;
    Mul "mul" 2 Numbers Core;
    /// On integers it truncates, `MIN / -1` wraps, and a divisor of zero is a fault.
    Div "div" 2 Numbers Core;
    /// The remainder of `div`.
    Rem "rem" 2 Integers Core;
    Neg "neg" 1 Numbers Core;
    Abs "abs" 1 Numbers Core;
    /// It ignores a NaN operand. Of two zeros it gives either.
    Min "min" 2 Numbers Core;
    /// It ignores a NaN operand. Of two zeros it gives either.
    Max "max" 2 Numbers Core;
    And "and" 2 Bits Core;
    Or "or" 2 Bits Core;
    Xor "xor" 2 Bits Core;
    Not "not" 1 Bits Core;
    /// The count is masked to the width.
    Shl "shl" 2 Integers Core;
    /// The count is masked to the width. Arithmetic on signed types.
    Shr "shr" 2 Integers Core;
    CountOnes "count_ones" 1 Integers Core;
    LeadingZeros "leading_zeros" 1 Integers Core;
    TrailingZeros "trailing_zeros" 1 Integers Core;
    ReverseBits "reverse_bits" 1 Integers Core;
    Eq "eq" 2 Compare Core;
    /// True if either operand is NaN.
    Ne "ne" 2 Compare Core;
    Lt "lt" 2 Compare Core;
    Le "le" 2 Compare Core;
    /// The second operand if the first is true, otherwise the third.
    Select "select" 3 Select Core;
    /// Rust's `as`. To `bool` it is "is not zero".
    Cast "cast" 1 Cast Core;
    Bitcast "bitcast" 1 Bitcast Core;
    /// `a * b + c`, rounded once.
    MulAdd "mul_add" 3 Floats Core;
    Sqrt "sqrt" 1 Floats Core;
    Floor "floor" 1 Floats Core;
    Ceil "ceil" 1 Floats Core;
    Trunc "trunc" 1 Floats Core;
    /// Ties go to the even neighbour.
    RoundEven "round_even" 1 Floats Core;
    CopySign "copysign" 2 Floats Core;
    /// Ties go away from zero. Exact.
    Round "round" 1 Floats Library;
    /// Rust's `%` on floats. Exact.
    Fmod "fmod" 2 Floats Library;
    Rsqrt "rsqrt" 1 Floats Library;
    Cbrt "cbrt" 1 Floats Library;
    Hypot "hypot" 2 Floats Library;
    Exp "exp" 1 Floats Library;
    Exp2 "exp2" 1 Floats Library;
    ExpM1 "exp_m1" 1 Floats Library;
    Ln "ln" 1 Floats Library;
    Ln1p "ln_1p" 1 Floats Library;
    Log2 "log2" 1 Floats Library;
    Log10 "log10" 1 Floats Library;
    Pow "pow" 2 Floats Library;
    Sin "sin" 1 Floats Library;
    Cos "cos" 1 Floats Library;
    Tan "tan" 1 Floats Library;
    Asin "asin" 1 Floats Library;
    Acos "acos" 1 Floats Library;
    Atan "atan" 1 Floats Library;
    /// The operands are y, then x.
    Atan2 "atan2" 2 Floats Library;
    Sinh "sinh" 1 Floats Library;
    Cosh "cosh" 1 Floats Library;
    Tanh "tanh" 1 Floats Library;
    Asinh "asinh" 1 Floats Library;
    Acosh "acosh" 1 Floats Library;
    Atanh "atanh" 1 Floats Library;
}

impl Op {
    /// Whether the operation takes operands of these types and gives `result`.
    pub fn accepts(self, operands: &[Scalar], result: Scalar) -> bool {
        let all_result = operands.iter().all(|&ty| ty == result);
        operands.len() == self.arity()
            && match self.operands() {
                Operands::Numbers => all_result && result != Scalar::Bool,
                Operands::Integers => all_result && result.is_integer(),
                Operands::Bits => all_result && !result.is_float(),
                Operands::Floats => all_result && result.is_float(),
                Operands::Compare => result == Scalar::Bool && operands[0] == operands[1],
                Operands::Select => operands == [Scalar::Bool, result, result],
                Operands::Cast => true,
                Operands::Bitcast => result != Scalar::Bool && operands[0].bits() == result.bits(),
            }
    }

    /// Whether the two operands may change places.
    pub const fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | Min | Max | And | Or | Xor | Eq | Ne)
    }
}
