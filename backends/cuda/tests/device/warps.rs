//! Warp operations and barriers under divergent control flow.

use std::fmt::Write;

use fastrand::Rng;
use umbel::{Error, raw::ir::FaultKind};

use crate::harness::{on_device, reference, run, seeds, shader};

/// Writes random nests of branches, blocks and loops with early exits, around warp operations and barriers.
struct Nest {
    rng: Rng,
    text: String,
    names: u32,
    exits: Vec<String>,
}

impl Nest {
    fn name(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    /// A value below 4 that differs from lane to lane and from round to round.
    fn noise(&mut self) -> String {
        let (n, factor) = (self.name(), self.rng.u32(..) | 1);
        write!(
            self.text,
            "%s{n} = load state %k{n} = xor %s{n}, %x %m{n} = mul %k{n}, {factor} %n{n} = shr %m{n}, 30 "
        )
        .unwrap();
        format!("%n{n}")
    }

    fn mix(&mut self, value: &str) {
        let n = self.name();
        writeln!(self.text, "%s{n} = load state %m{n} = mul %s{n}, 31 %a{n} = add %m{n}, {value}").unwrap();
        writeln!(self.text, "store state, %a{n} store $out[%x], %a{n}").unwrap();
    }

    fn condition(&mut self) -> String {
        let (noise, n) = (self.noise(), self.name());
        writeln!(self.text, "%c{n} = lt {noise}, {}", self.rng.u32(1..4)).unwrap();
        format!("%c{n}")
    }

    fn arm(&mut self, depth: u32) {
        self.text += "{\n";
        self.statements(depth + 1);
        if self.rng.u32(..3) == 0 {
            self.text += &self.exits[self.rng.usize(..self.exits.len())];
        }
        self.text += " }\n";
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.rng.u32(if depth == 0 { 3..6 } else { 0..4 }) {
            let (n, outer) = (self.name(), self.exits.len());
            match self.rng.u32(..if depth < 4 { 9 } else { 3 }) {
                0 | 1 => {
                    let op = ["reduce.add", "prefix.add", "reduce.xor", "first"][self.rng.usize(..4)];
                    writeln!(self.text, "%w{n} = warp.{op} %square").unwrap();
                    self.mix(&format!("%w{n}"));
                }
                2 => {
                    let condition = self.condition();
                    writeln!(self.text, "%b{n} = warp.ballot {condition} %w{n}: u32 = cast %b{n}").unwrap();
                    self.mix(&format!("%w{n}"));
                }
                3..=5 => {
                    let condition = self.condition();
                    write!(self.text, "if {condition} ").unwrap();
                    self.arm(depth);
                    self.text += "else ";
                    self.arm(depth);
                }
                kind => {
                    self.exits.push(format!("break 'l{n}"));
                    self.exits.extend((kind > 6).then(|| format!("continue 'l{n}")));
                    let rounds = self.noise();
                    let head = match kind {
                        6 => format!("block 'l{n} {{"),
                        7 => format!("for 'l{n} %i{n} in 0..{rounds} {{"),
                        _ => format!(
                            "local left{n}: u32 store left{n}, {rounds} loop 'l{n} {{ %r{n} = load left{n} \
                             %d{n} = eq %r{n}, 0 if %d{n} {{ break 'l{n} }} %f{n} = sub %r{n}, 1 store left{n}, %f{n}"
                        ),
                    };
                    writeln!(self.text, "{head}").unwrap();
                    self.mix("1");
                    self.statements(depth + 1);
                    self.text += "}\n";
                    self.exits.truncate(outer);
                }
            }
        }
    }
}

#[test]
fn warp_operations_see_the_lanes_that_the_structure_gives_them() {
    on_device(|device| {
        for seed in seeds(24) {
            let mut nest =
                Nest { rng: Rng::with_seed(seed), text: String::new(), names: 0, exits: vec!["return".into()] };
            nest.statements(0);
            // Half the programs run twice in a loop, with a barrier at the end of each round.
            let body =
                if seed % 2 == 0 { nest.text } else { format!("for %round in 0..2 {{ {} barrier }}", nest.text) };
            let text = format!(
                "kernel nest block_size {} 1 1 param $out: mut buffer u32
                main {{ %x = dispatch_id.x %square = mul %x, %x local state: u32 {body} }}",
                [32, 48, 96][seed as usize % 3]
            );
            let [ours, expected] =
                [device, &reference()].map(|device| run(&shader(device, &text), [150, 1, 1], 150, &[]));
            assert_eq!(ours.unwrap(), expected.unwrap(), "seed {seed}:\n{text}");
        }
    });
}

#[test]
fn a_barrier_that_a_waiting_lane_never_reaches_is_a_fault() {
    on_device(|device| {
        let branch = "%odd = and %x, 1 %c = eq %odd, 1 if %c { barrier }";
        let rounds = "%n = and %x, 3 for %i in 0..%n { barrier }";
        for divergent in [branch, rounds] {
            let text = format!(
                "kernel stuck block_size 64 1 1 param $out: mut buffer u32
                main {{ %x = dispatch_id.x {divergent} %sum = warp.reduce.add %x store $out[%x], %sum }}"
            );
            let result = run(&shader(device, &text), [64, 1, 1], 64, &[]);
            assert!(
                matches!(&result, Err(Error::Fault(fault)) if fault.kind == FaultKind::DivergentBarrier),
                "{result:?}"
            );
        }
    });
}

#[test]
fn threads_that_have_ended_hold_up_nothing() {
    on_device(|device| {
        // Each thread reads the word of shared memory that a thread past the edge would have had, and the last word.
        let text =
            "kernel ended block_size 128 1 1 param $out: mut buffer u32 param $limit: u32 shared words: [u32; 20000]
            main {
                %x = dispatch_id.x %t = thread_id.x %limit = load $limit
                %third = rem %x, 3 %stays = ne %third, 0
                if %stays {
                    %ok = lt %x, %limit check %ok, index, %x, %limit
                    %count = warp.reduce.add 1
                    store words[%t * 4 < 20000], %count
                    barrier
                    %mirror = sub 127, %t %other = load words[%mirror * 4 < 20000] %last = load words + 79996
                    %both = add %other, %last %all = warp.reduce.add %both
                    store $out[%x], %all
                }
            }";
        let [ours, expected] = [device, &reference()].map(|device| shader(device, text));
        assert!(matches!(run(&ours, [333, 1, 1], 333, &[300]), Err(Error::Fault(fault)) if fault.thread[0] >= 300));
        assert_eq!(run(&ours, [333, 1, 1], 333, &[333]).unwrap(), run(&expected, [333, 1, 1], 333, &[333]).unwrap());
    });
}
