// SPDX-License-Identifier: GPL-2.0

//! The ioctl interface of `/dev/imc-model`. The model and the guest tests both compile this file.
//!
//! A request number is a command times 256 plus a CPU. Arguments are 64-bit words.

/// The number of records in a buffer.
pub const SLOTS: usize = 4096;

/// Commands start here, clear of those that the kernel answers for every file.
const FIRST: u32 = 0x494d_0000 >> 8;

/// Returns one of a CPU's [`Variable`]s. The argument says which.
pub const GET: u32 = FIRST;
/// Sets one. The argument points to its number and the value.
pub const SET: u32 = FIRST + 1;
/// Writes records, if the CPU is tracing. The argument points to their number, then to that many
/// groups of [`RECORD_WORDS`] words.
pub const WRITE: u32 = FIRST + 2;

/// An address, a `val`, how many timebase ticks before the request the record was taken or else 0
/// for the moment it is written, and whether it is torn.
pub const RECORD_WORDS: usize = 4;

/// The state of a CPU's engine.
#[derive(Clone, Copy)]
pub enum Variable {
    /// Nanoseconds between the engine's own samples, from the next start on.
    Interval,
    /// How many records each of those samples makes. May be 0.
    Burst,
    /// Whether writing LDBAR sends the engine back to the first slot.
    Rewinds,
    /// Whether firmware refuses to start the engine.
    StartFails,
    /// Whether firmware refuses to stop it.
    StopFails,
    /// Counts down the C driver's loads. Just before the last, the newest record is rewritten with
    /// its address and `val` inverted.
    RewriteAtLoad,
    /// The LDBAR register.
    Ldbar,
    /// How often it has been written.
    LdbarWrites,
    /// How many of those writes found the engine tracing, and left it so.
    LdbarRewrites,
    /// Whether the engine runs in trace mode.
    Running,
    /// How many records it has written.
    Made,
    /// The slot that it writes next.
    Pointer,
    /// The physical address that firmware was given.
    Buffer,
    /// The timebase of the newest record.
    Newest,
}

/// How many [`Variable`]s there are.
pub const VARIABLES: usize = Variable::Newest as usize + 1;
