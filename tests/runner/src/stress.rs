// SPDX-License-Identifier: GPL-2.0

//! `make stress`.

use crate::{build::System, guest::Guest, ktap::Tally, profile::Profile, setting};
use anyhow::{ensure, Context, Result};
use std::time::Duration;

/// Each profile with its kernel. The test kernel for POWER has the debugging options already.
const BOOTS: [(&str, &str); 3] = [("zen4", "stress"), ("next", "stress"), ("power10", "test")];

pub fn main() -> Result<()> {
    let seed = setting("SEED").map_or(Ok(1), |seed| seed.parse::<u64>());
    let seed = seed.context("SEED= takes a decimal number")?;
    let only = setting("CPU");
    let mut tally = Tally::default();

    for (name, kernel) in BOOTS {
        if only.as_ref().is_some_and(|only| only != name) {
            continue;
        }

        let profile = Profile::find(name)?;
        let system = System::build(
            profile.arch(),
            setting("KERNEL").as_deref().unwrap_or(kernel),
        )?;
        let guest = Guest {
            script: Some(format!("SEED={seed} pmu-test stress").into()),
            cpus: 4,
            timeout: Duration::from_secs(3600),
            echo: true,
            kernel_arguments: "kmemleak=on kunit.enable=0",
            ..Guest::new(&system, profile, "stress")
        };

        println!("# stress on {name}");
        guest
            .run()
            .with_context(|| format!("with SEED={seed} CPU={name}"))?;
        tally += Tally::of(&guest.output());
    }

    println!("{tally}");
    ensure!(
        tally.passed > 0,
        "CPU= takes one of {:?}",
        BOOTS.map(|(name, _)| name)
    );
    ensure!(tally.failed == 0, "some tests failed");
    Ok(())
}
