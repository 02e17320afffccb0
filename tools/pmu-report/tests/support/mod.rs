// SPDX-License-Identifier: GPL-2.0

//! What the tests and the benchmark share.

// Each of them uses only a part.
#![allow(dead_code, unused_imports)]

pub mod amd;
mod bytes;
pub mod compiled;
pub mod coresight;
pub mod elf;
pub mod in_process;
pub mod ops;
pub mod perf_dump;
pub mod power;
mod run;
pub mod snapshot;
pub mod traced;
pub mod writer;

pub use bytes::Bytes;
pub use run::*;
