//! Measures what a device costs while it has nothing to do.

use std::{thread, time::Duration};

use anyhow::{Context, Result, anyhow};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use umbel::Device;

use crate::workloads::saxpy::saxpy;

/// The milliseconds that this process's threads have run.
fn processor_time() -> Result<u64> {
    let (mut system, own) = (System::new(), sysinfo::get_current_pid().map_err(|why| anyhow!(why))?);
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[own]),
        false,
        ProcessRefreshKind::nothing().with_cpu(),
    );
    Ok(system.process(own).context("the system does not list this process")?.accumulated_cpu_time())
}

/// Starts the device's threads with a large dispatch, and then waits.
pub fn run(device: &Device, seconds: u64) -> Result<()> {
    let n = 1 << 22;
    let (x, y, out) = (device.buffer(n)?, device.buffer(n)?, device.buffer(n)?);
    device.compile(saxpy)?.dispatch(n, 2.0, &x, &y, &out)?;
    device.wait()?;
    let before = processor_time()?;
    thread::sleep(Duration::from_secs(seconds));
    println!("{} ms of processor time in {seconds} s", processor_time()? - before);
    Ok(())
}
