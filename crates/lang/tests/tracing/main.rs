//! What tracing records and refuses. The tests that run kernels are in `crates/umbel/tests/language`.

mod bytes;
mod mistakes;
mod shape;

/// Each file in `rejected` holds mistakes that `rustc` must report at the user's own token.
#[test]
fn rustc_reports_mistakes() {
    trybuild::TestCases::new().compile_fail("tests/tracing/rejected/*.rs");
}
