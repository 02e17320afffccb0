// SPDX-License-Identifier: GPL-2.0

//! Manual mode's bookkeeping: requests that wait for a register access, and the log of accesses.

use crate::abi::{
    Access,
    Request,
    LOG_SIZE,
    MAX_WAITING, //
};
use core::cell::Cell;
use kernel::{
    perf::Local,
    prelude::*, //
};

/// In manual mode an NMI comes only where the model raises one, so plain cells do.
pub(crate) struct Script {
    /// A free place has `when` 0.
    waiting: [Cell<Request>; MAX_WAITING],
    log: [Cell<Access>; LOG_SIZE],
    logged: Local<usize>,
}

impl Script {
    pub(crate) fn defer(&self, request: Request) -> Result {
        let free = self.waiting.iter().find(|place| place.get().when == 0);

        free.map(|place| place.set(request)).ok_or(ENOSPC)
    }

    pub(crate) fn cancel(&self) {
        self.waiting.iter().for_each(|place| _ = place.take());
    }

    pub(crate) fn waiting(&self) -> usize {
        (self.waiting.iter().filter(|place| place.get().when != 0)).count()
    }

    /// Passes one point, and calls `perform` for the requests that waited for it.
    pub(crate) fn step(&self, perform: impl Fn(&Request)) {
        for place in self.waiting.iter().filter(|place| place.get().when != 0) {
            let mut request = place.get();

            request.when -= 1;
            place.set(request);
            if request.when == 0 {
                perform(&request);
            }
        }
    }

    pub(crate) fn log(&self, access: Access) {
        let logged = self.logged.get();

        if let Some(entry) = self.log.get(logged) {
            entry.set(access);
        }
        self.logged.set(logged + 1);
    }

    /// Empties the log into `entries`, and returns how many accesses there were.
    pub(crate) fn take_log(&self, entries: &mut [Access]) -> usize {
        for (entry, logged) in entries.iter_mut().zip(&self.log) {
            *entry = logged.get();
        }
        self.logged.replace(0)
    }
}
