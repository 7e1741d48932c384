//! Calls of code that was traced elsewhere.

use umbel_ir::{Derivative, FaultKind, FunctionId, Inst, InstKind, Place, Root, SharedId};

use super::{Handle, Outcome, Tracer};
use crate::standalone::Standalone;

impl Tracer {
    /// Takes in the callable's functions, with their own source positions, and calls it.
    pub fn call_standalone(&mut self, callable: &Standalone, arguments: &[Handle]) -> Outcome<Vec<Handle>> {
        let source = callable.kernel();
        let sites: Vec<_> = source.positions.iter().map(|position| self.site_of(position.clone())).collect();
        let tables: Vec<_> = source.tables.iter().map(|table| self.table_id(table.clone())).collect();
        let messages: Vec<_> = source.messages.iter().map(|message| self.message_id(message.clone())).collect();
        // Each call has shared variables of its own, as it would if it were traced here.
        let first_shared = self.kernel.shared.len() as u32;
        self.kernel.shared.extend_from_slice(&source.shared);

        let mut ids: Vec<FunctionId> = Vec::new();
        for function in &source.functions {
            let mut function = function.clone();
            let mut renumber = |Inst { kind, site, .. }: &mut Inst| {
                self.steps += 1;
                *site = *sites.get(site.index()).unwrap_or(&self.site);
                match kind {
                    InstKind::Call(id, _) => *id = ids[id.index()],
                    InstKind::Print(id, _) | InstKind::Check { fault: FaultKind::Panic(id), .. } => {
                        *id = messages[id.index()];
                    }
                    _ => match kind.place_mut() {
                        Some(Place { root: Root::Table(id), .. }) => *id = tables[id.index()],
                        Some(Place { root: Root::Shared(SharedId(id)), .. }) => *id += first_shared,
                        _ => {}
                    },
                }
            };
            function.body.for_each_region_mut(&mut |region| region.insts.iter_mut().for_each(&mut renumber));
            if let Some(Derivative::Rule { rule, .. }) = &mut function.derivative {
                *rule = ids[rule.index()];
            }
            ids.push(self.add_function(function));
        }
        let (&id, function) = ids.last().zip(source.functions.last()).ok_or("the callable has no code")?;
        let call = InstKind::Call(id, self.values(arguments)?);
        self.inst(call, &function.results)
    }
}
