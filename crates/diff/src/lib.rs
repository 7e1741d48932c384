//! Derivatives, as transformations from traced IR to traced IR. It depends on the IR alone. Start reading at
//! [`derive()`], for one function, or [`adjoint`], for a whole kernel.
//!
//! What comes out is ordinary IR: every device runs it, and it can be differentiated again. Both modes inline all calls
//! but those with a [`Derivative`](umbel_ir::Derivative) of their own, find what needs a derivative (`activity`), and
//! take each operation's from one table (`table`).
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

mod activity;
mod copy;
mod forward;
mod kernel;
mod reverse;
mod rule;
mod structure;
mod table;

pub use kernel::{Adjoint, Log, adjoint, is_repeatable};
use umbel_ir::{Builder, Constant, Exit, Function, MAX_INSTRUCTIONS, Scalar, Site, Value, Values, passes};

/// Why some code cannot be differentiated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// What stands in the way, and what to do about it.
    pub message: String,
    /// Where the user wrote it.
    pub site: Site,
}

type Result<T> = std::result::Result<T, Refusal>;

fn refuse<T>(site: Site, message: impl Into<String>) -> Result<T> {
    Err(Refusal { message: message.into(), site })
}

/// Which derivative of a function to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Also takes a tangent for each input, and also gives one for each result.
    Forward,
    /// Also takes a cotangent for each result, and also gives one for each input.
    Reverse,
    /// As `Reverse`, with cotangents of 1 that it does not take.
    Gradient,
}

/// The derivative of `function` by its first `inputs` parameters. `callees` are the functions of its kernel.
///
/// The extra parameters and results follow the function's own. Those that are not floats are ignored, or zero.
pub fn derive(callees: &[&Function], function: &Function, inputs: usize, mode: Mode, site: Site) -> Result<Function> {
    let mut derived = Function::new(format!("derivative of {}", function.name));
    let mut params = types(function.body.params.iter().map(|&param| param.into()));
    let count = params.len();
    match mode {
        Mode::Forward => params.extend_from_within(..inputs),
        Mode::Reverse => params.extend(&function.results),
        Mode::Gradient => {}
    }
    let mut out = Builder::new(&mut derived);
    out.site = site;
    let body = try_region(&mut out, &params, |out, label, params| {
        let (arguments, vector) = params.split_at(count);
        let ones: Values = function.results.iter().map(|&ty| number(ty, 1.0)).collect();
        let (mut results, derivative) = match mode {
            Mode::Forward => forward::emit(out, callees, function, arguments, vector),
            Mode::Reverse => reverse::emit(out, callees, function, arguments, inputs, vector),
            Mode::Gradient => reverse::emit(out, callees, function, arguments, inputs, &ones),
        }?;
        results.extend(derivative);
        Ok(Exit::Break(label, results))
    })?;
    (derived.results, derived.body) = (types(body.exit.values().iter().copied()), *body);
    finish(&mut derived);
    if u64::from(derived.var_count) > MAX_INSTRUCTIONS {
        return refuse(site, format!("this derivative needs more than {MAX_INSTRUCTIONS} instructions"));
    }
    Ok(derived)
}

/// The transformations emit whatever might be needed, and leave it to this to keep what is.
fn finish(function: &mut Function) {
    passes::remove_dead_code(function);
    passes::renumber(function);
}

fn zero(ty: Scalar) -> Value {
    Constant::zero(ty).into()
}

fn number(ty: Scalar, value: f64) -> Value {
    Constant::from_float(ty, value).into()
}

fn types(values: impl IntoIterator<Item = Value>) -> Vec<Scalar> {
    values.into_iter().map(Value::ty).collect()
}

/// [`Builder::region`] for a body that may be refused.
fn try_region<'f>(
    out: &mut Builder<'f>,
    types: &[Scalar],
    body: impl FnOnce(&mut Builder<'f>, umbel_ir::Label, &[Value]) -> Result<Exit>,
) -> Result<Box<umbel_ir::Region>> {
    let mut outcome = Ok(());
    let region = out.region(types, |out, label, params| {
        body(out, label, params).unwrap_or_else(|refusal| {
            outcome = Err(refusal);
            Exit::Unreachable
        })
    });
    outcome.map(|()| region)
}
