// SPDX-License-Identifier: GPL-2.0

//! The suites that run on POWER.

use super::Suite;

pub const SUITES: &[Suite] = &[];
