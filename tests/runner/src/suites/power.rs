// SPDX-License-Identifier: GPL-2.0

//! The suites that run on POWER.

use super::Suite;

/// A suite that loads modules too often to run their KUnit tests each time.
const fn quick(name: &'static str, profiles: &'static [&'static str]) -> Suite {
    Suite {
        kernel_arguments: "kunit.enable=0",
        ..Suite::new(name, profiles)
    }
}

pub const SUITES: &[Suite] = &[
    Suite::new("kunit", &["power9"]),
    quick("imc-driver", &["power9", "power10"]),
    Suite {
        samples: Some("tests/samples/imc.tsv"),
        ..quick("imc-parity", &["power9", "power10"])
    },
    Suite {
        may_crash_in: Some("perf_output_sample"),
        kernel_arguments: "oops=panic",
        ..Suite::new("imc-c-crash", &["power10"])
    },
    Suite {
        samples: Some("tests/samples/sier.tsv"),
        ..quick("sier-hazards", &["power8", "power9", "power10"])
    },
    Suite {
        kernel_arguments: "pmu_override=0",
        ..Suite::new("sier-no-pmu", &["power9"])
    },
];
