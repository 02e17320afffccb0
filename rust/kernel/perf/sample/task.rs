// SPDX-License-Identifier: GPL-2.0

//! Keeps track of the task that buffered samples belong to.

use crate::{
    bindings,
    perf::event::added::Added,
    task::Task, //
};

impl Added {
    fn raw_pmu(&self) -> *mut bindings::pmu {
        // SAFETY: The event is valid.
        unsafe { (*self.as_raw()).pmu }
    }

    /// Has the core tell the PMU of each task switch on this CPU.
    ///
    /// # Safety
    ///
    /// The PMU has a `sched_task`. [`Self::unfollow_tasks`] is called before the event is deleted.
    #[inline(never)]
    pub(crate) unsafe fn follow_tasks(&self) {
        // SAFETY: By the safety requirements.
        unsafe { bindings::perf_sched_cb_inc(self.raw_pmu()) };
        self.note_task();
    }

    /// # Safety
    ///
    /// This undoes one call of [`Self::follow_tasks`].
    #[inline(never)]
    pub(crate) unsafe fn unfollow_tasks(&self) {
        // SAFETY: By the safety requirements.
        unsafe { bindings::perf_sched_cb_dec(self.raw_pmu()) };
    }

    /// A thread that exits loses its numbers before its last switch, so they are noted in advance.
    /// Its own events are gone by then, so only CPU-wide ones use the note.
    pub(crate) fn note_task(&self) {
        // SAFETY: The event is valid.
        let namespace = unsafe { (*self.as_raw()).ns };
        let kinds = [
            bindings::pid_type_PIDTYPE_TGID,
            bindings::pid_type_PIDTYPE_PID,
        ];

        for (cell, kind) in self.common().task.iter().zip(kinds) {
            // SAFETY: The current task is valid, and an event holds its namespace.
            cell.set(
                unsafe { bindings::__task_pid_nr_ns(Task::current_raw(), kind, namespace) } as u32,
            );
        }
    }

    /// Puts the noted numbers in place of those of a task that has lost its own. There are none if
    /// it was preempted on its way out, and has come back.
    pub(super) fn restore_task(&self, data: &mut bindings::perf_sample_data) {
        let [pid, tid] = self.common().task.each_ref().map(|cell| cell.get());

        if data.tid_entry.tid == u32::MAX && tid != 0 {
            (data.tid_entry.pid, data.tid_entry.tid) = (pid, tid);
        }
    }
}
