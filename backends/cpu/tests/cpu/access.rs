//! Each way that the vectoriser follows an index, with each way that it loads and stores an element.

use umbel_ir::Kernel;
use umbel_runtime::Error;

use crate::{open, parse, run};

/// Each defines `%j` from the thread's `%i`, below `%n`, and from the buffer's `%len`, which is over `3 * %n`.
const INDICES: &[&str] = &[
    "%j = add %i, 0",
    "%j = mul %i, 3",
    "%j = shl %i, 1",
    "%t = sub %n, 1  %j = sub %t, %i",
    "%t = add %i, 1  %j = rem %t, %n",
    "%t = add %i, 70  %j = min %t, %n",
    "%s: i32 = cast %i  %t = sub %s, 5i32  %u = max %t, 0i32  %j: u32 = cast %u",
    "%t = sub %i, 3  %c = lt %t, %n  %j = select %c, %t, 0",
    "%c = eq %i, 0  %t = sub %i, 1  %j = select %c, %n, %t",
    "%t = div %i, 100  %u = rem %i, 100  %v = mul %t, 128  %j = add %u, %v",
    "%t = shr %i, 6  %u = and %i, 63  %v = mul %t, 70  %j = add %u, %v",
    "%j = div %i, 70",
    "%t = min %i, 100  %u = sub %i, %t  %v = add %u, 255  %j = and %i, %v",
    "%t = add %i, 4294967200  %j = rem %t, %len",
    "%t = mul %i, 2654435761  %j = rem %t, %len",
];

const ELEMENTS: &[&str] = &[
    "u32",
    "u8",
    "u64",
    "[u32; 2]",
    "[f32; 3]",
    "[u32; 4]",
    "[u8; 4]",
    "[u8; 3]",
    "[u16; 5]",
    "[u64; 3]",
    "{u32, u8, u16, u64, u32}",
    "[u32; 9]",
];

/// Copies `from[source]` to `to[target]`, in the threads that `condition` leaves.
fn copy(element: &str, index: &str, (source, target): (&str, &str), condition: &str) -> Kernel {
    let head = format!("kernel copy param $from: buffer {element} param $to: mut buffer {element}");
    let (mut loads, mut stores) = (String::new(), String::new());
    parse(&format!("{head} main {{}}")).params[0].element().unwrap().for_each_scalar(&mut |at, _| {
        loads += &format!("%x{at} = load $from[{source}] + {at}\n");
        stores += &format!("store $to[{target}] + {at}, %x{at}\n");
    });
    let ids = "%i = dispatch_id.x %n = dispatch_size.x %len = load $from.record";
    parse(&format!("{head} main {{ {ids} {index} {condition} if %on {{ {loads} {stores} }} }}"))
}

fn devices() -> Vec<umbel_runtime::Device> {
    let widths = ["4", "8", "16", "32", "64"].map(|lanes| open("cpu", &[("lanes", lanes)]).unwrap());
    widths.into_iter().chain(["sse2", "avx2"].into_iter().filter_map(|isa| open("cpu", &[("isa", isa)]).ok())).collect()
}

#[test]
fn every_index_reaches_the_right_element() {
    const THREADS: u32 = 333;
    let (reference, devices, mut random) = (open("reference", &[]).unwrap(), devices(), fastrand::Rng::with_seed(1));
    for (row, index) in INDICES.iter().enumerate() {
        for element in ELEMENTS {
            let one_to_one = row < 5 || row == 9;
            let places = if one_to_one && random.bool() { ("%i", "%j") } else { ("%j", "%i") };
            let condition = ["%on = le %i, %n", "%m = rem %i, 7  %on = ne %m, 3", "%on = lt 40, %i"][random.usize(..3)];
            let kernel = copy(element, index, places, condition);
            let size = 1000 * kernel.params[0].element().unwrap().size() as usize;
            // No byte makes a NaN, whose bits need not survive.
            let contents = [(); 2].map(|()| std::iter::repeat_with(|| random.u8(..0x70)).take(size).collect());
            let expected = run(&reference, &kernel, [THREADS, 1, 1], &contents).unwrap();
            let device = &devices[random.usize(..devices.len())];
            let got = run(device, &kernel, [THREADS, 1, 1], &contents).unwrap();
            assert!(got == expected, "with {} lanes:\n{kernel}", device.info().warp_size);
        }
    }
}

#[test]
fn a_fault_names_the_one_thread_that_is_out_of_range() {
    for device in devices() {
        for (index, thread, value) in [("%j = add %i, 901", 99, 1000), ("%j = sub %i, 1", 0, u32::MAX.into())] {
            let kernel = copy("u32", index, ("%j", "%i"), "%on = le %i, %n");
            let Err(Error::Fault(fault)) = run(&device, &kernel, [100, 1, 1], &[vec![0; 4000], vec![0; 4000]]) else {
                panic!("no fault in\n{kernel}");
            };
            assert_eq!((fault.thread, fault.values), ([thread, 0, 0], [value, 1000]));
        }
    }
}

#[test]
fn safe_code_cannot_turn_the_checks_off() {
    let kernel = parse("kernel wild unchecked param $out: mut buffer u32 main { store $out[1000000000], 1 }");
    let error = run(&open("cpu", &[]).unwrap(), &kernel, [1; 3], &[vec![0; 4]]).unwrap_err();
    assert!(error.to_string().contains("no bounds checks"), "{error}");
}
