//! An exclusive prefix sum, by the library's routine.

use umbel::algorithms::{Operator, Scan};

use crate::job::Job;

pub fn run(job: &Job) -> anyhow::Result<()> {
    let values = job.input::<u32>("values")?;
    let sums = job.device.buffer(values.len())?;
    job.time(
        || Scan::new(&job.device, Operator::sum()).map(std::cell::RefCell::new),
        |scan| scan.borrow_mut().exclusive(&values, &sums),
    )?;
    job.output("sums", &[sums.len()], sums.to_vec()?)
}
