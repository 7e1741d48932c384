//! Random programs against `reference`.

use umbel_conformance::{Outcome, random};

use crate::harness::{API, devices, reference, scaled};

#[test]
fn random_programs_agree_under_each_lowering() {
    let mut report = String::new();
    for ((name, device), first) in
        devices(&["metal", "dx12", "minimal", "mobile"]).into_iter().zip((0..).step_by(1_000_000))
    {
        let seeds = first..first + scaled(if name == API { 30 } else { 10 });
        let summary = random::run(&device, &reference(&device), seeds, 2, &mut |case, outcome| {
            if let Outcome::Failed(why) | Outcome::Skipped(why) = outcome {
                report += &format!("{name}: {case}: {why}\n");
            }
        });
        println!("{name}: {summary}");
    }
    assert!(report.is_empty(), "{report}");
}
