// SPDX-License-Identifier: GPL-2.0

//! Looks at the machine, switches drivers, and puts things back.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
};

pub(crate) type Result<T> = std::result::Result<T, String>;

const SAMPLE_RATE: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

pub(crate) fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

/// Runs a command, and returns what it printed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);

    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(format!(
            "{program}: {}\n{}",
            output.status,
            complaint.trim()
        )),
    }
}

pub(crate) fn has_pmu(name: &str) -> bool {
    Path::new("/sys/bus/event_source/devices")
        .join(name)
        .exists()
}

pub(crate) fn is_root() -> bool {
    (read("/proc/self/status").lines()).any(|line| line.starts_with("Uid:\t0\t0"))
}

/// What the reader of a bug report wants to know first.
pub(crate) fn describe() -> String {
    let cpuinfo = read("/proc/cpuinfo");
    let wanted = [
        "model",
        "cpu family",
        "stepping",
        "microcode",
        "cpu\t",
        "revision",
    ];
    let first_cpu = cpuinfo.lines().take_while(|line| !line.is_empty());
    let cpu: Vec<_> =
        (first_cpu.filter(|line| wanted.iter().any(|w| line.starts_with(w)))).collect();
    let perf = output(Command::new("perf").arg("--version")).unwrap_or_else(|error| error);

    format!(
        "{}\n{}\n{}",
        read("/proc/version"),
        cpu.join("\n"),
        perf.trim()
    )
}

pub(crate) fn kernel_log() -> String {
    output(&mut Command::new("dmesg")).unwrap_or_default()
}

/// A module that goes back to how it was found when this is dropped.
pub(crate) struct Module {
    name: &'static str,
    was_loaded: bool,
}

impl Module {
    pub(crate) fn new(name: &'static str) -> Self {
        let mut module = Self {
            name,
            was_loaded: false,
        };

        module.was_loaded = module.is_loaded();
        module
    }

    fn is_loaded(&self) -> bool {
        Path::new(&format!("/sys/module/{}/initstate", self.name)).exists()
    }

    pub(crate) fn set_loaded(&self, loaded: bool) -> Result<()> {
        if self.is_loaded() != loaded {
            output(Command::new(if loaded { "modprobe" } else { "rmmod" }).arg(self.name))?;
        }
        match self.is_loaded() == loaded {
            true => Ok(()),
            false => Err(format!(
                "{} is built in, so C cannot be compared",
                self.name
            )),
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Err(error) = self.set_loaded(self.was_loaded) {
            eprintln!("# cannot put {} back as it was: {error}", self.name);
        }
    }
}

/// A scratch directory, and the setting that the kernel lowers when samples are slow.
pub(crate) struct Session {
    pub(crate) directory: PathBuf,
    sample_rate: String,
}

impl Session {
    pub(crate) fn new() -> Result<Self> {
        let directory = env::temp_dir().join(format!("rust-perf-check-{}", process::id()));

        fs::create_dir(&directory).map_err(|error| format!("{}: {error}", directory.display()))?;
        Ok(Self {
            directory,
            sample_rate: read(SAMPLE_RATE),
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if read(SAMPLE_RATE) != self.sample_rate {
            let _ = fs::write(SAMPLE_RATE, &self.sample_rate);
        }
        let _ = fs::remove_dir_all(&self.directory);
    }
}
