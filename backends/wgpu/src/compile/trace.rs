//! A trace as a hardware ray query.

use naga::{Block, Expression, RayFlag, RayQueryFunction, Statement, TypeInner};
use umbel_backend::Result;
use umbel_ir::{Inst, ParamId, Root, Trace, TraceMode, Value};

use super::translate::Writer;

// Members of naga's `RayIntersection`.
const KIND: u32 = 0;
const T: u32 = 1;
const CUSTOM_DATA: u32 = 2;
const PRIMITIVE: u32 = 6;
const BARYCENTRICS: u32 = 7;
const FRONT_FACE: u32 = 8;

impl Writer<'_> {
    /// Lowering has seen to it that the ray is one which the hardware takes, and uses no result of a miss but the flags.
    pub(super) fn trace(&mut self, inst: &Inst, accel: ParamId, mode: TraceMode, ray: &[Value]) -> Result<()> {
        let first_hit = if mode == TraceMode::Any { RayFlag::TERMINATE_ON_FIRST_HIT } else { RayFlag::empty() };
        let components = vec![
            self.constant((RayFlag::FORCE_OPAQUE | first_hit).bits().into())?,
            self.value(ray[Trace::MASK])?,
            self.value(ray[Trace::T_MIN])?,
            self.value(ray[Trace::T_MAX])?,
            self.vector(&ray[Trace::ORIGIN..][..3])?,
            self.vector(&ray[Trace::DIRECTION..][..3])?,
        ];
        let ty = self.module.generate_ray_desc_type();
        let descriptor = self.expr(Expression::Compose { ty, components });
        let (acceleration_structure, ty) =
            (self.root(Root::Resource(accel))?, self.ty(TypeInner::RayQuery { vertex_return: false }));
        let query = self.variable(ty);
        for fun in [RayQueryFunction::Begin, RayQueryFunction::Initialize { acceleration_structure, descriptor }] {
            self.push(Statement::RayQuery { query, fun });
        }
        let body = self.nested(|writer| {
            let result = writer.result(Expression::RayQueryProceedResult);
            writer.push(Statement::RayQuery { query, fun: RayQueryFunction::Proceed { result } });
            let has_ended = writer.expr(Expression::Unary { op: naga::UnaryOperator::LogicalNot, expr: result });
            writer.break_if(has_ended);
            Ok(())
        })?;
        self.push(Statement::Loop { body, continuing: Block::new(), break_if: None });

        self.module.generate_ray_intersection_type();
        let hit = self.expr(Expression::RayQueryGetIntersection { query, committed: true });
        let [kind, t, instance, primitive, uv, is_front] = [KIND, T, CUSTOM_DATA, PRIMITIVE, BARYCENTRICS, FRONT_FACE]
            .map(|index| self.expr(Expression::AccessIndex { base: hit, index }));
        let [u, v] = [0, 1].map(|index| self.expr(Expression::AccessIndex { base: uv, index }));
        let (none, back) = (self.constant(0u32.into())?, self.constant(Trace::FOUND.into())?);
        let front = self.constant((Trace::FOUND | Trace::FRONT_FACE).into())?;
        let side = self.expr(Expression::Select { condition: is_front, accept: front, reject: back });
        let missed = self.binary(naga::BinaryOperator::Equal, kind, none);
        let flags = self.expr(Expression::Select { condition: missed, accept: none, reject: side });
        for (&var, value) in inst.results.iter().zip([t, u, v, instance, none, primitive, flags]) {
            self.define(var, value);
        }
        Ok(())
    }
}
