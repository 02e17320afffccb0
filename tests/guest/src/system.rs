// SPDX-License-Identifier: GPL-2.0

//! Modules, CPUs, privilege and other programs.

pub use crate::perf::errno;
use std::{
    collections::BTreeMap,
    ffi::{CStr, CString},
    fs::{self, File},
    io, mem,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        Once,
    },
    time::{Duration, Instant},
};

pub const PMUS: &str = "/sys/bus/event_source/devices";

/// Reads a text file, less its final newline.
pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    let text = fs::read_to_string(path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));

    text.trim_end().into()
}

/// Runs a shell command, which must succeed, and returns what it printed.
#[track_caller]
pub fn sh(command: &str) -> String {
    // Not a pipe, or perf record would write its data there.
    const STDOUT: &str = "/tmp/.stdout";

    let mut shell = Command::new("sh");
    shell
        .args(["-ec", command])
        .stdout(File::create(STDOUT).unwrap());
    let output = shell.output().unwrap();
    let (stdout, stderr) = (&fs::read(STDOUT).unwrap(), &output.stderr);

    assert!(
        output.status.success(),
        "{command}: {}\n{}{}",
        output.status,
        String::from_utf8_lossy(&stdout[..stdout.len().min(2000)]),
        String::from_utf8_lossy(stderr),
    );
    String::from_utf8_lossy(stdout).into()
}

/// A loaded module. Dropping it unloads it.
pub struct Module(&'static str);

impl Module {
    #[track_caller]
    pub fn load(name: &'static str) -> Self {
        Self::load_with(name, c"")
    }

    #[track_caller]
    pub fn load_with(name: &'static str, parameters: &CStr) -> Self {
        let loaded = Self::try_load_with(name, parameters);

        loaded.unwrap_or_else(|errno| panic!("loading {name}: error {errno}"))
    }

    pub fn try_load_with(name: &'static str, parameters: &CStr) -> Result<Self, i32> {
        Self::insert(name, &Self::file(name), parameters)
    }

    pub fn file(name: &str) -> File {
        let release = read("/proc/sys/kernel/osrelease");
        File::open(format!("/lib/modules/{release}/{name}.ko")).unwrap()
    }

    pub fn try_load(name: &'static str) -> Result<Self, i32> {
        Self::try_load_with(name, c"")
    }

    pub fn load_file(name: &'static str, file: &File) -> Result<Self, i32> {
        Self::insert(name, file, c"")
    }

    fn insert(name: &'static str, file: &File, parameters: &CStr) -> Result<Self, i32> {
        let (file, parameters) = (file.as_raw_fd(), parameters.as_ptr());

        // SAFETY: The descriptor and the string are valid.
        errno(unsafe { libc::syscall(libc::SYS_finit_module, file, parameters, 0) })?;
        Ok(Self(name))
    }

    pub fn try_unload(&self) -> Result<(), i32> {
        let name = CString::new(self.0).unwrap();

        // SAFETY: The string is valid.
        errno(unsafe { libc::syscall(libc::SYS_delete_module, name.as_ptr(), libc::O_NONBLOCK) })
            .map(drop)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // The kernel frees the events of a task that has exited a little later.
        let gone = wait_until(|| self.try_unload() != Err(libc::EWOULDBLOCK));

        assert!(gone || std::thread::panicking(), "{} stays in use", self.0);
    }
}

/// Returns whether `condition` came to hold within 30 seconds.
pub fn wait_until(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();

    while !condition() {
        if start.elapsed() > Duration::from_secs(30) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

/// Returns the number that selects a PMU in `perf_event_open`.
pub fn pmu_type(pmu: &str) -> u32 {
    read(format!("{PMUS}/{pmu}/type")).parse().unwrap()
}

/// Returns the mode and the contents of everything in a PMU's sysfs directory.
pub fn sysfs_snapshot(pmu: &str) -> BTreeMap<PathBuf, (u32, String)> {
    let mut found = BTreeMap::new();
    let mut directories = vec![Path::new(PMUS).join(pmu)];

    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
            let metadata = entry.metadata().unwrap();
            let contents = fs::read_to_string(entry.path()).unwrap_or_default();

            found.insert(entry.path(), (metadata.permissions().mode(), contents));
            if metadata.is_dir() {
                directories.push(entry.path());
            }
        }
    }
    found
}

/// Returns the module that serves a PMU in place of its C driver.
pub fn serving_module(pmu: &str) -> Option<String> {
    let name = fs::read_to_string(format!("{PMUS}/{pmu}/caps/driver")).ok()?;

    Some(name.trim_end().into())
}

/// Returns whether this kernel has our fixes to the C drivers.
pub fn c_is_fixed() -> bool {
    read("/proc/cmdline").contains("c_is_fixed=1")
}

/// Returns `stock` for the C drivers of Linux, and `fixed` if this kernel has our fixes to them.
pub fn stock_or_fixed<T>(stock: T, fixed: T) -> T {
    match c_is_fixed() {
        true => fixed,
        false => stock,
    }
}

pub fn assert_lockdep_is_on() {
    sh("grep -E 'debug_locks: +1' /proc/lockdep_stats");
}

/// Suspends to memory. The model's firmware wakes the machine at once.
pub fn suspend() -> io::Result<()> {
    fs::write("/sys/power/state", "mem")
}

/// Returns how many of these signals have come since the first call.
pub fn sigtraps() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: i32) {
        COUNT.fetch_add(1, Relaxed);
    }

    // SAFETY: The handler only adds to an atomic.
    unsafe { libc::signal(libc::SIGTRAP, count as *const () as usize) };
    COUNT.load(Relaxed)
}

/// Keeps the calling thread switching in and out for a while.
pub fn keep_switching() {
    (0..20).for_each(|_| std::thread::sleep(Duration::from_millis(1)));
}

/// Moves the calling thread to `cpu`, and keeps it there.
pub fn try_pin(cpu: usize) -> Result<(), i32> {
    // SAFETY: An all-zero set is valid, and the size is that of the set.
    unsafe {
        let mut set = mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        errno(libc::sched_setaffinity(0, size_of_val(&set), &set)).map(drop)
    }
}

pub fn pin(cpu: usize) {
    try_pin(cpu).unwrap();
}

pub fn set_online(cpu: usize, online: bool) -> io::Result<()> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/online");

    fs::write(path, u8::from(online).to_string())
}

pub fn sysctl(name: &str, value: impl ToString) {
    let path = format!("/proc/sys/{}", name.replace('.', "/"));

    fs::write(&path, value.to_string()).unwrap_or_else(|error| panic!("{path}: {error}"));
}

/// Runs `f` with the calling thread ahead of all ordinary ones on CPU 0, so that none of them
/// preempts it.
pub fn unpreempted<R>(f: impl FnOnce() -> R) -> R {
    static FAIR_SERVER_OFF: Once = Once::new();
    let set_policy = |policy, sched_priority| {
        let priority = libc::sched_param { sched_priority };

        // SAFETY: The call only reads the parameter.
        errno(unsafe { libc::sched_setscheduler(0, policy, &priority) }).unwrap();
    };

    // The fair server lets ordinary threads go first, for seconds on end. The benchmark's kernels
    // have no debugfs.
    FAIR_SERVER_OFF.call_once(|| {
        let _ = fs::write("/sys/kernel/debug/sched/fair_server/cpu0/runtime", "0");
    });
    set_policy(libc::SCHED_FIFO, 1);
    let result = f();
    set_policy(libc::SCHED_OTHER, 0);
    result
}

/// Runs `f` with the calling thread acting as an ordinary user.
pub fn unprivileged<R>(f: impl FnOnce() -> R) -> R {
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            set_effective_user(0);
        }
    }
    fn set_effective_user(uid: libc::c_long) {
        // SAFETY: It takes only integers. Unlike the C library's wrapper, it affects one thread.
        errno(unsafe { libc::syscall(libc::SYS_setresuid, -1i64, uid, -1i64) }).unwrap();
    }

    set_effective_user(1000);
    let _restore = Restore;
    f()
}

/// Keeps the CPU busy in user mode.
#[inline(never)]
pub fn spin(duration: Duration) {
    let start = Instant::now();

    while start.elapsed() < duration {
        (0..20_000).for_each(|step| _ = std::hint::black_box(step));
    }
}
