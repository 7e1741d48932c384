//! The text form of a kernel: its `Display` and `FromStr`.
//!
//! ```
//! let kernel: umbel_ir::Kernel = r#"
//!     kernel sum
//!     param $input: buffer {f32, [u8; 4]}
//!     param $output: mut buffer f32
//!     param $count: u32
//!     main {
//!         %n = load $count
//!         %total = for %i in 0..%n (%sum = 0.0) {
//!             %x = load $input[%i]
//!             %negative = lt %x, 0.0
//!             if %negative { break %sum }
//!             %next = add %sum, %x
//!             continue %next
//!         }
//!         %at = dispatch_id.x
//!         store $output[%at], %total
//!     }"#
//! .parse()?;
//! umbel_ir::verify(&kernel)?;
//! assert_eq!(kernel.to_string().parse::<umbel_ir::Kernel>()?, kernel);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The printer numbers values, labels and locals in the order that they appear, so kernels that differ only in those
//! numbers print alike. `{:#}` leaves out sites and positions. Parsing does not [verify](crate::verify).
//! Line breaks mean nothing, and `//` starts a comment. Saved kernels hold this form, so it [only grows](to_stored).
//!
//! | Declaration | |
//! | --- | --- |
//! | `kernel name`, `kernel "any text"` | comes first; every declaration but `main` is optional |
//! | `block_size 8 8 1`, `fast_math`, `unchecked` | options |
//! | `position @1 "a.rs" 10 5` | the sites in order, from `@0` |
//! | `param $x: LAYOUT`, `param $0 "any text": …` | a value |
//! | `param $x: mut buffer LAYOUT aliases $y` | `mut` and `aliases` are optional on any resource |
//! | `param $x: buffer LAYOUT slots` | with its [role](crate::Role): also `pool`, `as_size` and `accel` |
//! | `param $x: array 2 LAYOUT unit_axis 1` | with its rank |
//! | `param $x: image 2 f32 Rgba8Unorm native` | with its rank and texel type; the rest is optional |
//! | `shared name: LAYOUT` | |
//! | `table name: LAYOUT = [1u32, 2u8]` | the bytes of the constants, packed |
//! | `message 0 output "x = {:.2}" (f32)` | the messages in order; also `error` and `panic` |
//! | `fn name "any text" (%a: f32) -> f32, u32 { … }` | the quoted name and the results are optional |
//! | `fn name derivative zero (…) …`, `fn name derivative forward RULE INPUTS (…) …` | also `reverse` |
//! | `main { … }` | comes last |
//!
//! A layout is `f32`, `[f32; 4]`, `{f32, u8}` as C has it, or `{0: f32, 8: u8; size 16 align 8}`. A constant is `true`,
//! `7` (a `u32`), `1.5` (an `f32`), `-7i8`, `1e-3f64`, `inf_f32`, `nan_f32`, or bits as in `0x7fc00001_f32`.
//!
//! A place is a root: `$value`, `$resource[%x, %y]`, `$resource.record`, or the name of a local, shared variable or
//! table. Then come its indices, each as `[%i * STRIDE < LEN]`, and then `+ OFFSET`.
//!
//! Results go before an instruction, as in `%a: f32, %b: u32 =`, and a site such as `@1` after it. The types can be
//! left out except for casts, `if`, `block` and `loop`.
//!
//! | Instruction | |
//! | --- | --- |
//! | `add %a, 1` | any [`Op`](crate::Op) by its name |
//! | `dispatch_id.x`, `dispatch_size.y`, `block_id.z`, `thread_id.x`, `lane`, `warp_size` | |
//! | `local name: LAYOUT` | |
//! | `load PLACE`, `store PLACE, %v` | |
//! | `atomic.add PLACE, %v`, `atomic.exchange PLACE, %v`, `atomic.compare_exchange PLACE, %expected, %v` | |
//! | `image_read $image[%x, %y]`, `image_write $image[%x, %y], %r, %g, %b, %a` | |
//! | `check %ok, index, %i, 4` | also `divide_by_zero`, `zero_step`, `rounds`, `divergent_barrier`, `read $x AXIS`, `write $x AXIS` |
//! | `print 0(%x)`, `check %ok, panic 0, %a, %b` | with the number of a message |
//! | `trace.closest $scene(%x, …)` | also `any`, `next` and `next_or_opaque`; with the [operands](crate::Trace) in order |
//! | `barrier` | |
//! | `warp.reduce.add %v`, `warp.prefix.add %v`, `warp.ballot %v`, `warp.first %v`, `warp.shuffle %lane, %v` | |
//! | `call name(%a, %b)` | |
//! | `if %c { … } else { … }` | the `else` is optional |
//! | `block 'name { … }`, `loop 'name (%x = 0) { … }`, `for 'name %i in 0..%n (%x = 0) { … }` | labels and carried values are optional |
//!
//! A region ends in `yield VALUES` (a break to its own label), `break 'name VALUES`, `continue 'name VALUES`,
//! `return VALUES` or `unreachable`. With no label, `break` and `continue` name the innermost loop. With no exit, a
//! loop's body continues and any other region yields.

mod declarations;
mod instructions;
mod print;
mod stored;
#[cfg(test)]
mod tests;
mod tokens;

pub use stored::{VERSION, from_stored, to_stored};
pub use tokens::ParseError;

use crate::{Channel, FaultKind, Id, Position, Role};

/// Where a kernel is whose text gives no position.
const NOWHERE: Position = Position { file: std::borrow::Cow::Borrowed("<text>"), line: 1, column: 1 };

const AXES: [&str; 3] = ["x", "y", "z"];

const CHANNELS: [(&str, Channel); 3] =
    [("output", Channel::Output), ("error", Channel::Error), ("panic", Channel::Panic)];

type AxisId = fn(u8) -> Id;
const AXIS_IDS: [(&str, AxisId); 4] =
    [("dispatch_id", Id::Dispatch), ("dispatch_size", Id::Size), ("block_id", Id::Block), ("thread_id", Id::Thread)];

const ROLES: [(&str, Role); 4] =
    [("slots", Role::Slots), ("pool", Role::Pool), ("as_size", Role::Size), ("accel", Role::Accel)];

/// The faults that name no resource.
const FAULTS: &[(&str, FaultKind)] = &[
    ("slot", FaultKind::Slot),
    ("slot_index", FaultKind::SlotIndex),
    ("level", FaultKind::Level),
    ("texel_x", FaultKind::Texel(0)),
    ("texel_y", FaultKind::Texel(1)),
    ("texel_z", FaultKind::Texel(2)),
    ("bytes", FaultKind::Bytes),
    ("misaligned", FaultKind::Misaligned),
    ("size", FaultKind::Size),
    ("index", FaultKind::Index),
    ("divide_by_zero", FaultKind::DivideByZero),
    ("divergent_barrier", FaultKind::DivergentBarrier),
    ("zero_step", FaultKind::ZeroStep),
    ("rounds", FaultKind::Rounds),
];
