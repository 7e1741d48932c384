//! A program with its inputs: running it, comparing two runs, and shrinking it.

use std::{collections::BTreeSet, fmt, ops::Range};

use umbel_ir::{Constant, Kernel, Layout};
use umbel_runtime::{Device, Error, Fault, raw};

use super::{Features, generator};
use crate::{Outcome, outcome::Tested};

/// The most smaller programs that are tried for one failure.
const SHRINK_TRIES: usize = 250;

/// A buffer as it is before the dispatch.
#[derive(Clone)]
pub(super) struct Memory {
    pub element: Layout,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(super) enum Argument {
    Value(Vec<u8>),
    Buffer { memory: usize, range: Range<usize> },
    Array { memory: usize, shape: Vec<usize>, strides: Vec<i64>, first: usize },
}

/// A random kernel with its arguments. `Display` gives its text, with the dispatch in comments.
#[derive(Clone)]
pub struct Program {
    pub(super) seed: u64,
    pub(super) features: Features,
    pub(super) kernel: Kernel,
    pub(super) size: [u32; 3],
    pub(super) memories: Vec<Memory>,
    pub(super) arguments: Vec<Argument>,
    /// Whether at most one thread can fault, so that all of a fault's record is certain.
    pub(super) one_suspect: bool,
    /// The parts that could be left out, outermost first.
    pub(super) parts: Vec<u64>,
}

/// What a run leaves in each memory, or its fault.
type Ending = Result<Vec<Vec<u8>>, Box<Fault>>;

impl Program {
    /// The program of a seed.
    pub fn generate(seed: u64, features: &Features) -> Self {
        generator::generate(seed, features, &BTreeSet::new())
    }

    /// Its traced IR.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Runs it on both devices, which must have one warp size, and compares all its memory or else the faults.
    pub fn compare(&self, device: &Device, reference: &Device) -> Outcome {
        Outcome::of(|| {
            let blame = |error| Outcome::Failed(format!("the reference could not run it: {error}"));
            match (self.run(reference).map_err(blame)?, self.run(device)?) {
                (Ok(wanted), Ok(found)) => self.compare_memory(&wanted, &found),
                (Err(wanted), Err(found)) if self.is_same_fault(&wanted, &found) => Ok(()),
                (wanted, found) => {
                    let tell = |ending: Ending| ending.map_or_else(|fault| fault.to_string(), |_| "no fault".into());
                    Err(Outcome::Failed(format!("faults differ\nwanted: {}\nfound: {}", tell(wanted), tell(found))))
                }
            }
        })
    }

    fn run(&self, device: &Device) -> Result<Ending, Error> {
        let upload = |memory: &Memory| raw::Buffer::from_bytes(device, memory.element.clone(), &memory.bytes);
        let buffers = self.memories.iter().map(upload).collect::<Result<Vec<_>, _>>()?;
        enum Bound<'a> {
            Value(&'a [u8]),
            Buffer(raw::Buffer),
            Array(raw::Array),
        }
        let mut bound = Vec::new();
        for argument in &self.arguments {
            bound.push(match argument {
                Argument::Value(bytes) => Bound::Value(bytes),
                Argument::Buffer { memory, range } => Bound::Buffer(buffers[*memory].slice(range.clone())?),
                Argument::Array { memory, shape, strides, first } => {
                    Bound::Array(raw::Array::strided(&buffers[*memory], shape, strides, *first)?)
                }
            });
        }
        let arguments = bound.iter().map(|bound| match bound {
            Bound::Value(bytes) => raw::Argument::Value(bytes),
            Bound::Buffer(buffer) => raw::Argument::Buffer(buffer),
            Bound::Array(array) => raw::Argument::Array(array),
        });
        // A stream of its own, so that no other thread's wait takes its fault.
        let stream = device.create_stream()?;
        raw::Shader::new(device, self.kernel.clone())?.dispatch(&stream, self.size, &arguments.collect::<Vec<_>>())?;
        match stream.wait() {
            Err(Error::Fault(fault)) => Ok(Err(fault)),
            done => done.and_then(|()| buffers.iter().map(raw::Buffer::to_bytes).collect()).map(Ok),
        }
    }

    fn is_same_fault(&self, wanted: &Fault, found: &Fault) -> bool {
        if self.one_suspect {
            return wanted == found;
        }
        (wanted.kind, &wanted.position, wanted.values[1]) == (found.kind, &found.position, found.values[1])
            && found.values[0] >= found.values[1]
            && found.thread.iter().zip(self.size).all(|(&id, size)| id < size)
    }

    fn compare_memory(&self, wanted: &[Vec<u8>], found: &[Vec<u8>]) -> Tested {
        for (number, Memory { element, .. }) in self.memories.iter().enumerate() {
            let size = element.size() as usize;
            let pairs = wanted[number].chunks(size).zip(found[number].chunks(size)).enumerate();
            let mut differences =
                pairs.filter_map(|(at, (wanted, found))| Some((at, difference(element, wanted, found)?)));
            if let Some((at, how)) = differences.next() {
                let more = differences.count();
                return Err(Outcome::Failed(format!("memory {number}, element {at}, {how}; {more} more differ")));
            }
        }
        Ok(())
    }

    /// Leaves out each part without which it still fails, and describes what remains.
    pub(super) fn shrink(mut self, mut why: String, device: &Device, reference: &Device) -> String {
        let (mut dropped, mut kept) = (BTreeSet::new(), BTreeSet::new());
        for _ in 0..SHRINK_TRIES {
            let Some(&part) = self.parts.iter().find(|part| !kept.contains(*part)) else { break };
            dropped.insert(part);
            let smaller = generator::generate(self.seed, &self.features, &dropped);
            if let Outcome::Failed(still) = smaller.compare(device, reference) {
                (self, why) = (smaller, still);
            } else {
                dropped.remove(&part);
                kept.insert(part);
            }
        }
        format!("{why}\n// shrunk by {} parts\n{self}", dropped.len())
    }
}

/// How two elements differ, where any NaN equals any other.
fn difference(element: &Layout, wanted: &[u8], found: &[u8]) -> Option<String> {
    if wanted == found {
        return None;
    }
    let (mut found, mut how) = (found.to_vec(), None);
    element.for_each_scalar(&mut |offset, ty| {
        let [a, b] = [wanted, &found].map(|bytes| Constant::read(ty, &bytes[offset as usize..]));
        if a.float().is_nan() && b.float().is_nan() {
            a.write(&mut found[offset as usize..]);
        } else if a != b {
            how.get_or_insert(format!("byte {offset}: wanted {a}, found {b}"));
        }
    });
    how.or_else(|| (wanted != found).then(|| format!("wanted the bytes {wanted:?}, found {found:?}")))
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "// seed {}, dispatched on {:?} threads", self.seed, self.size)?;
        for (param, argument) in self.kernel.params.iter().zip(&self.arguments) {
            match (argument, param.record()) {
                (Argument::Value(bytes), Layout::Scalar(ty)) => {
                    writeln!(f, "// ${} = {}", param.name, Constant::read(ty, bytes))
                }
                _ => writeln!(f, "// ${} = {argument:?}", param.name),
            }?;
        }
        write!(f, "{}", self.kernel)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use umbel_ir::{InstKind, Op};
    use umbel_runtime::{Config, Context};

    use super::*;

    /// Programs that hid wrong values, or that never or always faulted, would pass on any device.
    #[test]
    fn programs_show_a_wrong_operation() {
        let context = Context::empty().with_backend(Arc::new(umbel_reference::ReferenceBackend));
        let reference = context.create_device("reference", &Config::new().with("cache_dir", "off")).unwrap();
        let (mut faulted, mut changed, mut shown) = (0, 0, 0);
        for seed in 0..300 {
            let program = Program::generate(seed, &Features::default());
            let Ok(wanted) = program.run(&reference).unwrap() else {
                faulted += 1;
                continue;
            };
            // Changing a float's sum or product cannot make an index wrong or a loop endless.
            let is_sum =
                |kind: &InstKind| matches!(kind, InstKind::Op(Op::Add | Op::Mul, values) if values[0].ty().is_float());
            let mut sums = 0;
            program.kernel.main.body.for_each_inst(&mut |inst| sums += u64::from(is_sum(&inst.kind)));
            let (mut wrong, mut number) = (program.clone(), 0);
            wrong.kernel.main.body.for_each_region_mut(&mut |region| {
                for inst in region.insts.iter_mut().filter(|inst| is_sum(&inst.kind)) {
                    if number == seed % sums
                        && let InstKind::Op(op, _) = &mut inst.kind
                    {
                        *op = Op::Div;
                    }
                    number += 1;
                }
            });
            changed += u32::from(sums > 0);
            shown += u32::from(
                !wrong.run(&reference).unwrap().is_ok_and(|found| program.compare_memory(&wanted, &found).is_ok()),
            );
        }
        assert!(
            (10..60).contains(&faulted) && 3 * shown > changed,
            "{faulted} faulted; {shown} of {changed} changes showed"
        );
    }
}
