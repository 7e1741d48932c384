//! Ray tracing. What a ray should hit is worked out by hand, or by testing every triangle in `f64`.

mod changes;
mod hits;
mod queries;
mod refusals;
mod scene;

use super::Cases;

pub fn add(cases: &mut Cases) {
    [hits::add, queries::add, changes::add, refusals::add].iter().for_each(|add| add(cases));
}
