//! Shows that lowering takes time in proportion to a kernel's size: `cargo bench -p umbel-lower`.
//!
//! Each shape of code is lowered at two sizes, ten times apart. A quadratic pass would make the last column near 10;
//! cache misses and page faults alone can make it 2 or 3.

use std::time::Instant;

use umbel_ir::{Kernel, Target};

/// A name, and one step of code. In it `#` stands for the step's number, `%in` for the last step's `%out`.
const SHAPES: [(&str, &str); 8] = [
    ("arithmetic", "%a# = mul %in, %in  %b# = add %a#, #  %out = xor %b#, %id"),
    ("memory", "%a# = load $data[%in]  %out = add %a#, #  store $data[%a#], %out"),
    ("arrays", "%a# = load $grid[%id, %in]  %out = add %a#, #"),
    ("branches", "%c# = lt %in, #  if %c# { store sum, %in } else { store $data[%id], %in }  %out = load sum"),
    ("early exits", "%a# = load $data[%in]  store v#, %a#  %c# = eq %a#, #  if %c# { break 'all }  %out = load v#"),
    ("short loops", "%out = for %i# in 0..3 (%s# = %in) { %t# = mul %s#, %id  %u# = xor %t#, %i#  continue %u# }"),
    ("long loops", "%out = for %i# in 0..%id (%s# = 0) { %t# = load $data[%in]  %u# = add %s#, %t#  continue %u# }"),
    ("maths", "%a#: f32 = bitcast %in  %b# = exp %a#  %c# = ln %b#  %out: u32 = bitcast %c#"),
];

fn kernel(step: &str, steps: usize) -> Kernel {
    let locals: String = (0..steps).filter(|_| step.contains("v#")).map(|i| format!("local v{i}: u32\n")).collect();
    let expand = |i: usize| {
        step.replace("%in", &format!("%x{i}")).replace("%out", &format!("%x{}", i + 1)).replace('#', &i.to_string())
            + "\n"
    };
    let code: String = (0..steps).map(expand).collect();
    let text = format!(
        "param $data: mut buffer u32  param $grid: array 2 u32 unit_axis 1
         main {{ %id = dispatch_id.x  %x0 = dispatch_id.y  local sum: u32  {locals}
                 block 'all {{ {code} store $data[%id], %x{steps} }} }}"
    );
    text.parse().unwrap()
}

/// The best of five runs, in nanoseconds for each traced instruction.
fn time(step: &str, instructions: usize) -> f64 {
    let size = |kernel: &Kernel| {
        let mut size = 0;
        kernel.main.body.for_each_inst(&mut |_| size += 1);
        size
    };
    let kernel = kernel(step, instructions * 100 / size(&kernel(step, 100)));
    umbel_ir::verify(&kernel).unwrap();
    let run = |_| {
        let start = Instant::now();
        let _lowered = umbel_lower::lower(&kernel, &Target::default()).unwrap();
        start.elapsed()
    };
    (0..5).map(run).min().unwrap().as_nanos() as f64 / size(&kernel) as f64
}

fn main() {
    println!("{:12} {:>10} {:>10} {:>6}", "ns each, of", "10,000", "100,000", "ratio");
    for (name, step) in SHAPES {
        let (small, large) = (time(step, 10_000), time(step, 100_000));
        println!("{name:12} {small:10.0} {large:10.0} {:6.2}", large / small);
    }
}
