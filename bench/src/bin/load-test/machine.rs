//! What Linux says about this process and its processor.

use std::fs;

use anyhow::{Context, Result};

/// The most memory that this process has had resident, in MiB.
pub fn peak_memory() -> Result<f64> {
    let kib: f64 = field("/proc/self/status", "VmHWM")?.trim_end_matches(" kB").parse()?;
    Ok(kib / 1024.0)
}

/// How many threads this process has now.
pub fn threads() -> Result<usize> {
    Ok(field("/proc/self/status", "Threads")?.parse()?)
}

/// The processor's name or, where Linux gives none, its architecture.
pub fn processor() -> String {
    field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.to_owned())
}

fn field(file: &str, key: &str) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {file}"))?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(name, _)| name.trim() == key).context("a field is missing")?;
    Ok(value.trim().to_owned())
}
