//! What derivatives cost, read from their code. The conformance suite checks their values.

use umbel_diff::{Adjoint, Mode, adjoint, derive};
use umbel_ir::{Function, InstKind, Kernel, Op, Region, Site};

fn parse(text: &str) -> Kernel {
    let kernel = text.parse().unwrap();
    umbel_ir::verify(&kernel).unwrap();
    kernel
}

/// The gradient by `%x` of a function of `%x` and `%n`.
fn gradient(body: &str) -> Function {
    let mut kernel = parse(&format!("param $data: buffer f32 fn f (%x: f32, %n: u32) -> f32 {{ {body} }} main {{}}"));
    let gradient = derive(&[], &kernel.functions[0], 1, Mode::Gradient, Site::default()).unwrap();
    kernel.functions.push(gradient.clone());
    umbel_ir::verify(&kernel).unwrap();
    gradient
}

fn count(body: &Region, wanted: impl Fn(&InstKind) -> bool) -> usize {
    let mut count = 0;
    body.for_each_inst(&mut |inst| count += usize::from(wanted(&inst.kind)));
    count
}

fn memory(function: &Function) -> u32 {
    function.locals.iter().map(|local| local.layout.size()).sum()
}

fn iteration(end: &str, exit: &str) -> String {
    format!("%y = for %i in 0..{end} (%a = %x) {{ %b = sin %a %low = lt %b, 0.1 {exit} continue %b }} return %y")
}

#[test]
fn a_short_loop_keeps_nothing_in_memory_and_runs_once() {
    for exit in ["", "if %low { break %b }", "if %low { return %a }"] {
        let gradient = gradient(&iteration("8", exit));
        assert_eq!(memory(&gradient), 0);
        assert_eq!(count(&gradient.body, |kind| matches!(kind, InstKind::Op(Op::Sin, _))), 8);
    }
}

#[test]
fn checkpoints_do_not_grow_with_the_rounds() {
    for end in ["%n", "1000", "4000000000"] {
        assert!((1..=160).contains(&memory(&gradient(&iteration(end, "")))));
    }
}

#[test]
fn a_sum_needs_no_checkpoints() {
    let gradient = gradient(
        "%y = for %i in 0..%n (%sum = 0.0) { %d = load $data[%i] %p = mul %d, %x %s = sin %p %t = add %sum, %s continue %t }
         return %y",
    );
    assert_eq!(memory(&gradient), 0);
    assert_eq!(count(&gradient.body, |kind| matches!(kind, InstKind::For { .. })), 2);
}

/// The adjoint of a kernel whose thread is `%i`, with `$a` varied.
fn adjoint_of(body: &str, spread: [bool; 3]) -> Adjoint {
    let kernel = parse(&format!(
        "param $a: mut buffer f32 param $b: mut buffer f32 param $n: u32 main {{ %i = dispatch_id.x {body} }}"
    ));
    let adjoint = adjoint(&kernel, &[true, false, false], spread).unwrap();
    adjoint
        .log
        .iter()
        .map(|log| &log.kernel)
        .chain([&adjoint.kernel])
        .for_each(|kernel| umbel_ir::verify(kernel).unwrap());
    adjoint
}

#[test]
fn only_shared_elements_need_atomics() {
    let atomics = |body, spread| {
        count(&adjoint_of(body, spread).kernel.main.body, |kind| matches!(kind, InstKind::Atomic { .. }))
    };
    let copy = "%x = load $a[%i] store $b[%i], %x";
    assert_eq!(atomics(copy, [true, false, false]), 0);
    assert_eq!(atomics(copy, [true, true, false]), 2);
    let neighbours = "%j = add %i, 1 %x = load $a[%i] %y = load $a[%j] %s = add %x, %y store $b[%j], %s";
    assert_eq!(atomics(neighbours, [true, false, false]), 2);
}

#[test]
fn only_what_the_adjoint_needs_is_saved_or_logged() {
    let needs = |body| {
        let adjoint = adjoint_of(body, [true, false, false]);
        (adjoint.reads[0], adjoint.log.map(|log| log.words))
    };
    assert_eq!(needs("%x = load $a[%i] %y = mul %x, 2.0 store $b[%i], %y"), (false, None));
    assert_eq!(needs("%x = load $a[%i] %y = sin %x store $b[%i], %y"), (true, None));
    assert_eq!(needs("%x = load $a[%i] %y = mul %x, 2.0 store $a[%i], %y"), (false, None));
    assert_eq!(needs("%x = load $a[%i] %y = sin %x store $a[%i], %y"), (false, Some(Some(1))));
    assert_eq!(needs("for %k in 0..3 { %x = load $a[%i] %y = sin %x store $a[%i], %y }"), (false, Some(Some(3))));
    assert_eq!(
        needs("%n = load $n for %k in 0..%n { %x = load $a[%i] %y = sin %x store $a[%i], %y }"),
        (false, Some(None))
    );
}

#[test]
fn marks_survive_the_text_form_and_are_verified() {
    let text = |inputs| {
        format!(
            "fn rule (%x: f32, %k: f64, %y: f32, %d: f32) -> f32 {{ return %d }}
             fn a derivative forward rule {inputs} (%x: f32, %k: f64) -> f32 {{ return %x }}
             fn b derivative reverse rule 1 (%x: f32, %k: f64) -> f32 {{ return %x }}
             fn c derivative zero (%x: f32) -> f32 {{ return %x }} main {{}}"
        )
    };
    let kernel = parse(&text(1));
    assert!(kernel.functions[1..].iter().all(|function| function.derivative.is_some()));
    assert_eq!(kernel.to_string().parse::<Kernel>().unwrap(), kernel);
    for inputs in [0, 2, 3] {
        assert!(umbel_ir::verify(&text(inputs).parse().unwrap()).unwrap_err().message.contains("rule"));
    }
    let impure: Kernel = "block_size 1 1 1 fn c derivative zero { barrier } main {}".parse().unwrap();
    assert!(umbel_ir::verify(&impure).unwrap_err().message.contains("only operations"));
}
