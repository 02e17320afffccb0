// SPDX-License-Identifier: GPL-2.0

//! Which threads share a trace engine, and when it runs.

use kernel::prelude::*;

/// How a core's threads are spread over engines.
#[derive(Clone, Copy)]
pub(crate) struct Topology {
    /// The bits of a CPU number that count within a core.
    thread_bits: u32,
    fused: bool,
}

impl Topology {
    pub(crate) fn new(threads_per_core: u32) -> Self {
        Self {
            thread_bits: threads_per_core.saturating_sub(1),
            fused: threads_per_core == 8,
        }
    }

    /// Returns the first of the CPUs that share an engine with `cpu`.
    ///
    /// A fused core is two cores, each with its engine, whose threads alternate. Firmware picks one
    /// by the lowest bit of `hard_id`: see `pir_to_core_id()` in skiboot.
    pub(crate) fn first_cpu(self, cpu: u32, hard_id: u32) -> u32 {
        cpu & !self.thread_bits | hard_id & u32::from(self.fused)
    }
}

/// Counts an event that uses an engine, and switches that on for the first.
pub(crate) fn join(users: &mut u32, switch: &dyn Fn(bool) -> Result) -> Result {
    if *users == 0 {
        switch(true)?;
    }
    *users = users.wrapping_add(1);
    Ok(())
}

/// Undoes [`join`]. An event cannot be kept from leaving, so a failure to switch off is ignored.
pub(crate) fn leave(users: &mut u32, switch: &dyn Fn(bool) -> Result) {
    *users = users.wrapping_sub(1);
    if *users == 0 {
        let _ = switch(false);
    }
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kunit_tests(trace_imc_engine)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fused_core_has_two_engines() {
        let first_cpus =
            |threads| [8, 9, 12, 15].map(|cpu| Topology::new(threads).first_cpu(cpu, 0x800 + cpu));

        assert_eq!(first_cpus(1), [8, 9, 12, 15]);
        assert_eq!(first_cpus(4), [8, 8, 12, 12]);
        assert_eq!(first_cpus(8), [8, 9, 8, 9]);
    }
}
