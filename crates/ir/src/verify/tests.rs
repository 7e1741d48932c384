use super::*;
use crate::{Exit, Function, Inst, InstKind, Label, Layout, Op, Value, Var};

const MEMORY: &str = "block_size 1 1 1
    param $n: u32
    param $in: buffer {f32, [u16; 2], [[i32; 3]; 2]}
    param $grid: mut array 2 f32
    param $bytes: mut buffer u8
    param $photo: image 2 f32 R8Unorm
    table t: u32 = [1]";

fn parse(text: &str) -> Kernel {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn with_memory(body: &str) -> Kernel {
    parse(&format!("{MEMORY} main {{ {body} }}"))
}

#[track_caller]
fn refused(kernel: &Kernel, why: &str) {
    let error = verify(kernel).expect_err(why);
    assert!(error.message.contains(why), "`{error}` does not say `{why}`");
}

#[test]
fn accepts_paths_that_land_on_scalars() {
    let body = "%i = load $n  %a: u16 = load $in[%i][%i * 2 < 2] + 4  %b: i32 = load $in[0][%i * 12 < 2] + 16
        %c: i32 = load $in[0][%i * 4 < 3] + 20  %d: i32 = load $in[0][%i * 12 < 2][9 * 4 < 3] + 8";
    verify(&with_memory(body)).unwrap();
}

#[test]
fn a_trace_takes_a_whole_ray_and_a_structure_that_is_only_read() {
    const RAY: &str = "0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 9.0, 255, 0.0, 0, 0";
    let kernel = |param: &str, mode: &str, ray: &str| {
        parse(&format!("param $s: {param} main {{ %t, %u, %v, %i, %id, %p, %flags = trace.{mode} $s({ray}) }}"))
    };
    let good = kernel("buffer [u32; 4] accel", "closest", RAY);
    verify(&good).unwrap();
    assert_eq!(parse(&good.to_string()), good);
    assert!(verify_lowered(&good, &Target::default()).unwrap_err().message.contains("no `trace.closest`"));
    refused(&kernel("buffer [u32; 4]", "any", RAY), "is no acceleration structure");
    refused(&kernel("mut buffer [u32; 4] accel", "any", RAY), "that its role takes");
    refused(&kernel("buffer u32 accel", "any", RAY), "that its role takes");
    refused(&kernel("buffer [u32; 4] accel", "any", &RAY[5..]), "a ray should be");
    refused(&kernel("buffer [u32; 4] accel", "next", RAY), "the results should be");
}

#[test]
fn refuses_bad_instructions() {
    for (body, why) in [
        ("%a = add 1, 1.0", "`add` cannot take (u32, f32)"),
        ("add 1, 1", "one result"),
        ("if true { %a = lane } %b = not %a", "outside the region"),
        ("if true { local a: u8 } store a, 1u8", "out of scope"),
        ("if 1 {}", "a condition should be (bool)"),
        ("%a: u32 = if true { yield 1 }", "a break's values should be (u32), not ()"),
        ("block 'a { continue 'a }", "not a loop"),
        ("loop (%a = 1) { continue 1.0 }", "a continue's values"),
        ("for %i in 0..1i32 {}", "end should be (u32)"),
        ("for %i in 0.0..1.0 {}", "cannot count"),
        ("unreachable", "every instruction of it can finish"),
        ("loop { if true { break } } unreachable", "can finish"),
        ("if true { return } unreachable", "can finish"),
        ("for %i in 0..1 { return } unreachable", "can finish"),
        ("%a: u32 = load $in[0]", "should be (f32), not (u32)"),
        ("%a: f32 = load $in[0] + 2", "does not land"),
        ("%a: i32 = load $in[0] + 32", "does not land"),
        ("%a: u16 = load $in[0][0 * 2 < 3] + 4", "does not land"),
        ("%a: u16 = load $in[0][0 * 4 < 2] + 4", "does not land"),
        ("%a: u16 = load $in[0][0 * 2 < 2] + 6", "does not land"),
        ("%a: i32 = load $in[0][0 * 4 < 3][0 * 12 < 2] + 8", "does not land"),
        ("%a: u32 = load $in.record + 4", "does not land"),
        ("%a = load $in[0i32]", "are u32"),
        ("%a = load $grid[0]", "takes 1 coordinates"),
        ("%a = load $photo[0]", "takes 1 coordinates"),
        ("store $in[0], 1.0", "read-only"),
        ("store $n, 1", "read-only"),
        ("store $grid.record, 1", "read-only"),
        ("store t, 1", "read-only"),
        ("%a = atomic.add $in[0], 1.0", "read-only"),
        ("image_write $photo[0, 0], 0.0, 0.0, 0.0, 0.0", "read-only"),
        ("%a = image_read $photo[0, 0]", "the results"),
        ("%a = atomic.add $bytes[0], 1u8", "32 or 64 bits"),
        ("%a = atomic.xor $grid[0, 0], 1.0", "no atomic `xor`"),
        ("local a: u32 %a = atomic.add a, 1", "on a resource or on shared memory"),
        ("%a = warp.reduce.sub 1", "cannot reduce"),
        ("%a = warp.prefix.min 1", "cannot scan"),
        ("check true, read $n 0, 0, 0", "axis 0"),
        ("check true, index, 0.0, 0", "integers"),
        ("barrier @1", "no position"),
    ] {
        refused(&with_memory(body), why);
    }
}

#[test]
fn refuses_bad_declarations() {
    for (text, why) in [
        ("block_size 0 1 1", "size of a block"),
        ("block_size 65536 65536 1", "size of a block"),
        ("shared a: u8", "must have a block size"),
        ("param $a: buffer {}", "no size"),
        ("param $a: [{}; 4000000000]", "no size"),
        ("param $a: [[u8; 65536]; 65536]", "at most"),
        ("param $a: [u8; 1000000000] param $b: [u8; 1000000000]", "the arguments"),
        ("param $a: mut u8", "not writable"),
        ("param $a: {0: u32, 2: u8; size 4 align 4}", "overlaps"),
        ("param $a: {2: u32; size 8 align 4}", "not aligned"),
        ("param $a: {0: u32; size 4 align 1}", "not aligned"),
        ("param $a: {4: u32; size 4 align 4}", "ends past"),
        ("param $a: {; size 4 align 0}", "alignment of 0"),
        ("param $a: array 5 u8", "1 to 4 axes"),
        ("param $a: array 1 u8 unit_axis 1", "unit axis"),
        ("param $a: image 2 u32 R8Unorm", "reads as f32"),
        ("param $a: u8 param $b: buffer u8 aliases $a", "overlaps"),
        ("table t: u32 = [1u8]", "holds 1"),
    ] {
        refused(&parse(&format!("{text} main {{}}")), why);
    }
}

#[test]
fn refuses_what_text_cannot_say() {
    let changed = |body, change: fn(&mut Function)| {
        let mut kernel = with_memory(body);
        change(&mut kernel.main);
        kernel
    };
    refused(&changed("%a = lane", |main| main.var_count = 0), "past its function's count");
    refused(&changed("%a = lane", |main| main.var_count = u32::MAX), "values or labels");
    refused(&changed("%a = lane", |main| main.body.insts.push(main.body.insts[0].clone())), "twice");
    refused(&changed("block {}", |main| main.body.insts.push(main.body.insts[0].clone())), "twice");
    refused(&changed("%a = lane %b = not %a", |main| main.body.insts.reverse()), "before it is defined");
    refused(&changed("block {}", |main| main.body.exit = Exit::leave(Label(1))), "not that of a region around it");
    let to_arm = |main: &mut Function| main.body.for_each_region_mut(&mut |r| r.exit = Exit::leave(Label(1)));
    refused(&changed("if true { block {} }", to_arm), "names an arm");
    let retyped = |main: &mut Function| {
        let Inst { kind, .. } = &mut main.body.insts[1];
        *kind = InstKind::Op(Op::Cast, [Value::Var(Var { id: 0, ty: Scalar::F32 })].into_iter().collect());
    };
    refused(&changed("%a = lane %b: u8 = cast %a", retyped), "a use of a value");

    let mut recursive = parse("fn a {} fn b { call a() } main {}");
    recursive.functions.swap(0, 1);
    refused(&recursive, "only those before it");
}

#[test]
fn limits_count_through_calls_and_shared_layouts() {
    let chain = |len: u32, calls: usize| {
        let link = |index: u32| format!("fn f{} {{ {} }}", index + 1, format!("call f{index}() ").repeat(calls));
        parse(&format!("fn f0 {{}} {} main {{ call f{len}() }}", (0..len).map(link).collect::<String>()))
    };
    verify(&chain(MAX_NESTING - 2, 1)).unwrap();
    refused(&chain(MAX_NESTING - 1, 1), "nested more than");
    refused(&chain(100, 2), "instructions");

    let mut kernel = parse("main {}");
    let doubled = (0..60).fold(Layout::structure([]), |layout, _| Layout::structure([layout.clone(), layout]));
    kernel.add_param(Param::new("tree", ParamKind::Value(doubled), false));
    refused(&kernel, "parts");
}

#[test]
fn errors_have_the_site() {
    let kernel = parse(r#"position @0 "a" 1 1 position @1 "a" 2 1 main { loop { %a = not 1.0 @1 } }"#);
    assert_eq!(verify(&kernel).unwrap_err().site, Site(1));
}

#[test]
fn lowered_form_differs() {
    let mut target = Target::default();
    for (body, traced) in [
        ("%a = load $grid[0]", false),
        ("%a = load $photo[0]", false),
        ("%a = load $grid[0, 0]", true),
        ("%r, %g, %b, %a = image_read $photo[0, 0]", true),
        ("%a = sin 1.0", true),
    ] {
        let kernel = with_memory(body);
        assert_eq!((verify(&kernel).is_ok(), verify_lowered(&kernel, &target).is_ok()), (traced, !traced), "{body}");
        verify_partly_lowered(&kernel).unwrap();
    }
    assert!(verify_lowered(&parse("fn a {} main {}"), &target).is_err());
    target.native.push((Op::Sin, Scalar::F32));
    verify_lowered(&with_memory("%a = sin 1.0"), &target).unwrap();
}
