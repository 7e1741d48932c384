//! One run's folder: parameters and inputs in, outputs and times out.

use std::{
    fs::{self, File},
    io::{BufReader, BufWriter, Write},
    path::PathBuf,
    time::Instant,
};

use anyhow::{Context, Result};
use npyz::{AutoSerialize, NpyFile, WriteOptions, WriterBuilder};
use serde::de::DeserializeOwned;
use serde_json::json;
use umbel::{Buffer, Device, lang::Value};

/// What a workload is given.
pub struct Job {
    pub device: Device,
    folder: PathBuf,
    params: serde_json::Value,
}

impl Job {
    pub fn open(folder: PathBuf, device: &str) -> Result<Self> {
        let path = folder.join("params.json");
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        let params = read().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { params, ..Self::without_params(folder, device)? })
    }

    pub fn without_params(folder: PathBuf, device: &str) -> Result<Self> {
        Ok(Self { device: Device::new(device)?, folder, params: serde_json::Value::Null })
    }

    pub fn param<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        T::deserialize(&self.params[name]).with_context(|| format!("params.json has no usable `{name}`"))
    }

    /// An input of numbers, on the host.
    pub fn numbers<T: npyz::Deserialize>(&self, name: &str) -> Result<Vec<T>> {
        let path = self.folder.join(format!("{name}.npy"));
        let read = || NpyFile::new(BufReader::new(File::open(&path)?))?.into_vec();
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// An input of numbers, on the device.
    pub fn input<T: Value + npyz::Deserialize>(&self, name: &str) -> Result<Buffer<T>> {
        Ok(self.device.buffer_from(&self.numbers(name)?)?)
    }

    /// An input whose rows are vectors, on the host.
    pub fn vectors<V: From<[f32; N]>, const N: usize>(&self, name: &str) -> Result<Vec<V>> {
        Ok(self.numbers(name)?.as_chunks().0.iter().map(|&row| row.into()).collect())
    }

    pub fn output<T: AutoSerialize>(
        &self,
        name: &str,
        shape: &[usize],
        values: impl IntoIterator<Item = T>,
    ) -> Result<()> {
        let path = self.folder.join(format!("{name}.npy"));
        let shape: Vec<_> = shape.iter().map(|&extent| extent as u64).collect();
        let write = || {
            let mut file = BufWriter::new(File::create(&path)?);
            let mut writer = WriteOptions::new().default_dtype().shape(&shape).writer(&mut file).begin_nd()?;
            writer.extend(values)?;
            writer.finish()?;
            file.flush()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Times `compile` together with a first `run`, and then more runs alone.
    pub fn time<K>(
        &self,
        compile: impl FnOnce() -> umbel::Result<K>,
        run: impl Fn(&K) -> umbel::Result<()>,
    ) -> Result<()> {
        self.time_with_reset(|| Ok(()), compile, run)
    }

    /// As [`time`](Self::time), for a run that consumes its inputs. `reset` restores them off the clock.
    pub fn time_with_reset<K>(
        &self,
        reset: impl Fn() -> umbel::Result<()>,
        compile: impl FnOnce() -> umbel::Result<K>,
        run: impl Fn(&K) -> umbel::Result<()>,
    ) -> Result<()> {
        let (runs, budget): (usize, f64) = (self.param("runs")?, self.param("budget_s")?);
        let start = || reset().and_then(|()| self.device.wait()).map(|()| Instant::now());
        let finish = |kernels: &K, start: Instant| {
            run(kernels).and_then(|()| self.device.wait()).map(|()| start.elapsed().as_secs_f64())
        };
        let cold = start()?;
        let kernels = compile()?;
        let first = finish(&kernels, cold)?;
        let mut times = Vec::new();
        while times.len() < runs && times.iter().sum::<f64>() < budget {
            times.push(finish(&kernels, start()?)?);
        }
        self.report(&json!({ "first_s": first, "runs_s": times }))
    }

    pub fn report(&self, timing: &serde_json::Value) -> Result<()> {
        let path = self.folder.join("timing.json");
        fs::write(&path, timing.to_string()).with_context(|| format!("cannot write {}", path.display()))
    }
}
