// SPDX-License-Identifier: GPL-2.0

//! Samples that hardware took earlier and kept in a buffer.
