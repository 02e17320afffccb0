// SPDX-License-Identifier: GPL-2.0

//! What to measure on x86.

use super::{trace::Rules, Boot};

pub const BOOTS: &[Boot] = &[
    // Zen 5, plus the fetch-latency filter so that every kind can run without a disable bit.
    Boot {
        profile: "zen5",
        kernel_arguments: "ibs_model=0x85bff",
    },
    Boot {
        profile: "next",
        kernel_arguments: "",
    },
];

pub fn rules(_kind: &str) -> Rules {
    Rules {
        is_entry: |function| function == "perf_ibs_nmi_handler" || function.contains("nmi::entry"),
        is_core: |function| {
            matches!(
                function,
                "perf_event_overflow"
                    | "perf_event_account_interrupt"
                    | "perf_event_update_userpage"
            )
        },
    }
}
