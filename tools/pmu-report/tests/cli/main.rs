// SPDX-License-Identifier: GPL-2.0

//! Tests of the program, through its command line.

mod bad_input;
mod coresight;
mod hazards;
mod ibs;
mod output;
mod properties;
mod real_recordings;
mod recordings;
mod samples;
#[path = "../support/mod.rs"]
mod support;
mod symbols;
