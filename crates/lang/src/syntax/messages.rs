//! `print!`, `assert!`, `panic!` and their like.

use std::fmt::Arguments;

pub use umbel_ir::Channel;

use super::{Branch, branch::Condition};
use crate::{
    Scalar,
    tracer::{with, without_site},
    values::formatting::Template,
};

/// Formats at the caller's site, so that loads are there.
#[track_caller]
fn template(arguments: Arguments<'_>) -> Template {
    with(|_| Ok(()));
    Template::of(arguments)
}

#[track_caller]
pub fn print(channel: Channel, arguments: Arguments<'_>, end: &str) {
    let Template { format, values } = template(arguments);
    with(|tracer| tracer.print(channel, &(format + end), &values));
}

#[track_caller]
fn fail(Template { format, values }: Template) {
    with(|tracer| tracer.require(Scalar::<bool>::ZERO.0, &format, &values));
}

/// The host's panic if the host alone has chosen to come here. Otherwise it stops the threads that do, and the host
/// must skip what follows.
#[track_caller]
pub fn panic(arguments: Arguments<'_>) {
    let template = template(arguments);
    if let Some(text) = template.text().filter(|_| !without_site(|tracer| Ok(tracer.is_conditional()))) {
        panic!("{text}");
    }
    fail(template);
    without_site(|tracer| {
        tracer.stop();
        Ok(())
    });
}

/// An assertion with no arguments to evaluate, which needs no branch.
#[track_caller]
pub fn assert(condition: impl Condition, message: &str) {
    match condition.decide() {
        Ok(holds) => assert!(holds, "{message}"),
        Err(ok) => {
            let template = template(format_args!("{message}"));
            with(|tracer| tracer.require(ok, &template.format, &[]));
        }
    }
}

/// An assertion that may fail. The arguments of its message are evaluated only where it does.
pub struct Failure(Option<Branch<Scalar<bool>>>);

impl Failure {
    #[track_caller]
    pub fn unless(condition: impl Condition) -> Option<Self> {
        let mut branch = match condition.decide() {
            Ok(holds) => return (!holds).then_some(Self(None)),
            Err(ok) => Branch::new(Scalar::<bool>::new(ok)),
        };
        branch.enter(true);
        branch.leave_empty(None);
        branch.enter(false);
        Some(Self(Some(branch)))
    }

    #[track_caller]
    pub fn report(self, arguments: Arguments<'_>) {
        let Some(mut branch) = self.0 else { panic!("{arguments}") };
        fail(template(arguments));
        branch.leave_empty(None);
        branch.rejoin();
    }
}
