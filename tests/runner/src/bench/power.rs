// SPDX-License-Identifier: GPL-2.0

//! What to measure on POWER.

use super::{trace::Rules, Boot};

pub const BOOTS: &[Boot] = &[
    Boot {
        profile: "power8",
        kernel_arguments: "",
    },
    Boot {
        profile: "power9",
        kernel_arguments: "",
    },
    Boot {
        profile: "power10",
        kernel_arguments: "",
    },
];

pub fn rules(kind: &str) -> Rules {
    if kind.starts_with("hazard") {
        return Rules {
            is_entry: |function| function == "record_and_restart",
            is_core: |function| {
                matches!(
                    function,
                    "perf_event_overflow" | "perf_event_update_userpage"
                )
            },
        };
    }

    Rules {
        is_entry: |function| {
            function == "trace_imc_event_stop"
                || function.contains("Callbacks<trace_imc_rust") && function.ends_with("::stop")
        },
        // The C driver has the first of these fill in the identifiers, the Rust driver the second.
        is_core: |function| {
            matches!(function, "perf_event_header__init" | "perf_prepare_sample")
                || function.starts_with("perf_output_")
        },
    }
}
