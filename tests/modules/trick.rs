// SPDX-License-Identifier: GPL-2.0

//! The values of `config` for the hostile driver. It and the guest tests both compile this file.

pub(crate) const SAMPLE_IN_READ: u64 = 1;
pub(crate) const SAMPLE_IN_STOP: u64 = 2;
/// Delivers until the core says to stop, or [`FLOOD`] times.
pub(crate) const FLOOD_IN_READ: u64 = 3;

pub(crate) const FLOOD: u64 = 1000;
