// SPDX-License-Identifier: GPL-2.0

//! The call chain of a sample: addresses, among markers that say whose they are.

use linux_perf_event_reader::constants::*;
use linux_perf_event_reader::CpuMode;

use super::Fields;

/// A cookie follows, and the user's frames come in a later record.
const PERF_CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;

#[derive(Clone, Copy)]
pub(crate) struct Callchain<'a>(pub(super) Fields<'a>);

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) mode: CpuMode,
    pub(crate) ip: u64,
    /// An address within the instruction. A return address may be in the next line or function.
    pub(crate) site: u64,
}

impl<'a> Callchain<'a> {
    /// The innermost comes first.
    pub(crate) fn calls(self, mut mode: CpuMode) -> impl Iterator<Item = Call> + 'a {
        let mut is_return_address = false;
        let words = self
            .0
            .words()
            .take_while(|&word| word != PERF_CONTEXT_USER_DEFERRED);
        words.filter_map(move |ip| {
            let is_marker = ip >= PERF_CONTEXT_MAX;
            let site = ip.wrapping_sub(is_return_address.into());
            is_return_address = !is_marker;
            mode = match ip {
                PERF_CONTEXT_KERNEL => CpuMode::Kernel,
                PERF_CONTEXT_USER => CpuMode::User,
                _ if is_marker => CpuMode::Unknown,
                _ => mode,
            };
            (!is_marker && ip != 0).then_some(Call { mode, ip, site })
        })
    }
}
