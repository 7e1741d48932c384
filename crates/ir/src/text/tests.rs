use crate::{Constant, Kernel, Scalar, verify};

/// Every declaration, instruction and exit, as the printer writes it.
const EVERYTHING: &str = r#"kernel "a \"b\"\n\u{7f}é\\"
block_size 8 2 1
fast_math
unchecked
position @0 "src/a b.rs" 1 2
position @1 "c:\\b.rs" 3 4
param $scale: {f32, [u8; 3], {}}
param $1 "same": buffer {0: f32, 8: bool; size 16 align 8}
param $2 "same": mut array 2 u32 unit_axis 1 aliases $1
param $3 "0": mut image 2 f32 Rgba8Srgb native
shared shared0: [[i32; 4]; 2]
table table0: [f32; 2] = [-0.0f32, inf_f32]
table table1: {bool, u16} = [2u8, 9u8, 1u8, 0u8]
fn fn0 "pick" (%0: bool, %1: f16) -> f16, i8 {
  if %0 {
    return %1, -128i8
  }
  return 0.33325195f16, 0i8
}
main {
  %0: u32 = dispatch_id.y @1
  %1: u32 = lane
  %2: u32 = load $2.record + 4
  %3: bool = load $1[%0] + 8
  %4: u8 = load $scale[%1 * 1 < 3] + 4
  %5: f16, %6: i8 = call fn0(%3, 0x7e01_f16)
  local local0: [f64; 2]
  store local0 + 8, 1e-300f64
  %7: i32 = atomic.compare_exchange shared0[%0 * 16 < 2][%1 * 4 < 4], 1i32, 2i32
  %8: u32 = atomic.max $2[%0, 1u32], %2
  %9: u32 = atomic.exchange $2[%0, 1u32], %2
  %10: f32, %11: f32, %12: f32, %13: f32 = image_read $3[%0, %1]
  image_write $3[%1, %0], %13, %12, %11, %10
  check %3, write $2 1, %0, %2
  check %3, zero_step, %4, 0u64
  barrier
  %14: u64 = warp.ballot %3
  %15: f32 = warp.reduce.min %10
  %16: f32 = warp.prefix.mul %10
  %17: f32 = warp.shuffle %1, %10
  %18: f32 = warp.first %10
  %19: u32 = for '0 %20 in -1i32..%7 (%21 = 0u32) {
    %22: u32 = block '1 {
      loop '2 (%23 = true, %24 = %21) {
        %25: u32 = if %23 {
          continue '2 false, %24
        } else {
          yield %24
        }
        if %3 {
          break '0 %25
        }
        break '1 %25
      }
      unreachable
    } @1
    continue '0 %22
  }
}
"#;

#[test]
fn everything_round_trips() {
    let kernel: Kernel = EVERYTHING.parse().unwrap();
    verify(&kernel).unwrap();
    assert_eq!(kernel.to_string(), EVERYTHING);
    assert_eq!(kernel.name(), "a \"b\"\n\u{7f}é\\");
    assert!(!format!("{kernel:#}").contains('@'));
}

#[test]
fn constants_keep_their_bits() {
    for ty in Scalar::ALL {
        let spread = (0..3000u64).map(|step| step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        for bits in spread.chain((0..64).flat_map(|shift| [1 << shift, u64::MAX << shift, u64::MAX >> shift])) {
            let constant = Constant::from_bits(ty, bits);
            assert_eq!(super::tokens::Tokens::new(&constant.to_string()).constant(), Ok(constant));
        }
    }
}

#[test]
fn errors_say_where() {
    for (text, error) in [
        ("", "line 1, column 1: expected a declaration or `main`, but the text ends"),
        ("main {\n  %a = add %b, 1 }", "line 2, column 12: expected a defined value, not `%b`"),
        ("kernel \"é\" main { %a = cast 1 }", "line 1, column 19: write the type of `%a`"),
        ("main { %a = not 256u8 }", "line 1, column 17: expected a value, not `256u8`"),
        ("main { break }", "line 1, column 8: there is no loop around this `break`"),
        ("shared a: u8 shared a: u8", "line 1, column 21: `a` is declared twice"),
        ("main {} // done\nx", "line 2, column 1: expected the end of the text, not `x`"),
    ] {
        assert_eq!(text.parse::<Kernel>().unwrap_err().to_string(), error);
    }
}

#[test]
fn nesting_is_bounded() {
    for (start, open) in [("main {", "loop {"), ("main {", "if true {"), ("shared a:", "["), ("shared a:", "{")] {
        let error = format!("{start}{}", open.repeat(100_000)).parse::<Kernel>().unwrap_err();
        assert!(error.message.contains("nested more than"), "{error}");
    }
}

#[test]
fn damaged_text_is_refused_or_round_trips() {
    let (mut refused, mut valid) = (0, 0);
    for (at, letter) in EVERYTHING.char_indices() {
        let (before, after) = (&EVERYTHING[..at], &EVERYTHING[at + letter.len_utf8()..]);
        for text in
            [before.into(), format!("{before}{after}"), format!("{before}0{after}"), format!("{before}é{after}")]
        {
            match text.parse::<Kernel>().ok().filter(|kernel| verify(kernel).is_ok()) {
                Some(kernel) => {
                    assert_eq!(kernel.to_string().parse::<Kernel>().unwrap().to_string(), kernel.to_string());
                    valid += 1;
                }
                None => refused += 1,
            }
        }
    }
    assert!(refused > 1000 && valid > 100);
}
