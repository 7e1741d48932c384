//! Custom derivatives. One rule serves both modes: it is linear in its vector, so reverse mode transposes it.

use umbel_ir::{Builder, Derivative, Direction, Function, FunctionId, Value, Values};

use crate::{Result, copy, reverse, zero};

/// Carries `vector` through a call, at the `point` made of its arguments and its results. Tangents of arguments that
/// the rule does not cover are ignored, and they get no cotangents.
pub fn apply(
    out: &mut Builder<'_>,
    callees: &[&Function],
    callee: FunctionId,
    point: &[Value],
    vector: &[Value],
    wanted: Direction,
) -> Result<Values> {
    let Some(Derivative::Rule { rule, direction, inputs }) = callees[callee.index()].derivative else {
        return Ok(Values::new());
    };
    let (rule, site) = (callees[rule.index()], out.site);
    let vector = if wanted == Direction::Forward { &vector[..inputs as usize] } else { vector };
    if direction == wanted {
        let block = copy::block(out, callees, rule, &[point, vector].concat());
        out.site = site;
        return Ok(out.inst(block, &rule.results));
    }
    let mut vector_first = rule.clone();
    let count = rule.body.params.len() - point.len();
    vector_first.body.params.rotate_right(count);
    let zeros = vector_first.body.params[..count].iter().map(|param| zero(param.ty));
    let arguments: Values = zeros.chain(point.iter().copied()).collect();
    Ok(reverse::emit(out, callees, &vector_first, &arguments, count, vector)?.1)
}
