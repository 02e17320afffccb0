// SPDX-License-Identifier: GPL-2.0

//! Shows on a terminal how far a long read has come.

use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const QUIET_TIME: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(200);

/// A bar that appears after [`QUIET_TIME`], and goes when its last clone is dropped.
pub fn delayed_bar() -> ProgressBar {
    let bar = ProgressBar::hidden().with_finish(ProgressFinish::AndClear);
    let weak = bar.downgrade();
    thread::spawn(move || {
        thread::sleep(QUIET_TIME);
        let bar = weak.upgrade()?;
        let template = match bar.length() {
            Some(_) => "Reading {wide_bar} {bytes} of {total_bytes}",
            None => "Reading {spinner} {bytes}",
        };
        bar.set_style(ProgressStyle::with_template(template).ok()?);
        bar.set_draw_target(ProgressDrawTarget::stderr());
        bar.enable_steady_tick(TICK);
        Some(())
    });
    bar
}
