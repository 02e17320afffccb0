// SPDX-License-Identifier: GPL-2.0

//! The functions that the core calls, and that call the driver.

use super::{
    counters,
    nesting::Callback,
    poll,
    private::Private,
    service::Table,
    Context,
    Driver,
    Event,
    NewEvent,
    PmuCpu, //
};
use crate::{
    bindings,
    error::from_result,
    interrupt::LocalInterruptDisabled,
    prelude::*, //
};

/// What a callback for an event on the current CPU works with.
pub(super) struct Callbacks<'a, T: Driver> {
    driver: &'a T,
    cpu: &'a PmuCpu<T>,
    event: &'a Event<T>,
}

impl<'a, T: Driver> Callbacks<'a, T> {
    /// Returns a `struct pmu` with only the callbacks set. They need it to be in a [`Table`].
    pub(super) fn table() -> bindings::pmu {
        let batches = T::HAS_ENABLE_ALL || T::HAS_DISABLE_ALL;

        bindings::pmu {
            event_init: Some(Self::event_init),
            add: Some(Self::add),
            del: Some(Self::del),
            start: Some(Self::start),
            stop: Some(Self::stop),
            read: Some(Self::read),
            check_period: Some(Self::check_period),
            sched_task: poll::follows_tasks::<T>().then_some(poll::sched_task::<T>),
            pmu_enable: batches.then_some(Self::switch_all::<true>),
            pmu_disable: batches.then_some(Self::switch_all::<false>),
            ..pin_init::zeroed()
        }
    }

    /// Runs `f` unless the event has no counter here. When a sample throttles a group that is only
    /// partly scheduled, the core can stop and start a member that it has not added.
    ///
    /// # Safety
    ///
    /// `event` is the argument of a running callback of `T`, and interrupts are off.
    #[inline(always)]
    unsafe fn if_added(event: *mut bindings::perf_event, kind: Callback, f: impl FnOnce(&Self)) {
        // SAFETY: By the safety requirements the event is open and ours. It is added here if it
        // holds one of this CPU's counters.
        unsafe {
            let pmu = &Private::<T>::of(event).pmu;
            let cpu = pmu.this_cpu(LocalInterruptDisabled::assume_disabled());

            if cpu.holds(event) {
                let (driver, event) = (pmu.driver(), Event::from_raw(event));

                cpu.nesting.during(kind, || f(&Self { driver, cpu, event }));
            }
        }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `event_init` of a [`Table`] of `T`.
    unsafe extern "C" fn event_init(event: *mut bindings::perf_event) -> c_int {
        // SAFETY: The core passes an event that nothing else can reach yet. Unless the PMU is of
        // the software context, it holds the lock that protects the group's list of siblings.
        from_result(|| unsafe {
            // The core offers events of unknown types to every PMU.
            if (*event).attr.type_ != (*(*event).pmu).type_ as u32 {
                return Err(ENOENT);
            }
            if let Context::Shared(_) = T::CONTEXT {
                let owner = bindings::perf_scope_owner((*event).pmu, (*event).cpu);

                crate::error::to_result(owner)?;
                (*event).cpu = owner;
            }

            let pmu = Table::pmu::<T>((*event).pmu);
            let mut new = NewEvent::new(&mut *event);
            let data = pmu.driver().event_init(&mut new)?;
            let allowed = new.allowed_counters();

            if T::CONTEXT != Context::Software {
                counters::check_group::<T>(event, allowed)?;
            }
            // Without this the scheduler may skip perf when only CPU-wide events exist.
            if poll::follows_tasks::<T>() {
                (*event).attach_state |= bindings::PERF_ATTACH_SCHED_CB;
            }

            Private::attach(event, pmu.clone(), data, allowed)?;
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `add` of a [`Table`] of `T`.
    unsafe extern "C" fn add(event: *mut bindings::perf_event, flags: c_int) -> c_int {
        // SAFETY: The core is adding the event here, under its context's lock, and calls `del` for
        // it unless this fails. In both cases the event gives its counter up.
        from_result(|| unsafe {
            let pmu = &Private::<T>::of(event).pmu;
            let driver = pmu.driver();
            let cpu = pmu.this_cpu(LocalInterruptDisabled::assume_disabled());

            // The core would read a shared PMU on any CPU of its scope, but the state is here.
            if let Context::Shared(_) = T::CONTEXT {
                (*event).event_caps &= !bindings::PERF_EV_CAP_READ_SCOPE;
                (*(*event).group_leader).group_caps &= !bindings::PERF_EV_CAP_READ_SCOPE;
            }

            let event = cpu.occupy(counters::choose(cpu, event).ok_or(ENOSPC)?, event);
            cpu.nesting.during(Callback::Scheduling, || {
                (driver.add(event, cpu.data())).inspect_err(|_| cpu.vacate(event.counter()))?;

                poll::begin(event);
                if flags & bindings::PERF_EF_START as c_int != 0 {
                    event.start(driver);
                }
                Ok(0)
            })
        })
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `del` of a [`Table`] of `T`.
    unsafe extern "C" fn del(event: *mut bindings::perf_event, _flags: c_int) {
        // SAFETY: By the safety requirements. The event went through `add`, on this CPU.
        unsafe {
            Self::if_added(event, Callback::Scheduling, |this| {
                let Self { driver, cpu, event } = *this;

                poll::end(event);
                driver.prepare_del(event, cpu.data());
                event.stop(driver);
                driver.del(event, cpu.data());
                event.update_user_page();
                cpu.vacate(event.counter());
            })
        }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `start` of a [`Table`] of `T`.
    unsafe extern "C" fn start(event: *mut bindings::perf_event, _flags: c_int) {
        // SAFETY: By the safety requirements.
        unsafe { Self::if_added(event, Callback::Scheduling, |on| on.event.start(on.driver)) }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `stop` of a [`Table`] of `T`.
    unsafe extern "C" fn stop(event: *mut bindings::perf_event, _flags: c_int) {
        // SAFETY: By the safety requirements.
        unsafe { Self::if_added(event, Callback::Scheduling, |on| on.event.stop(on.driver)) }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `read` of a [`Table`] of `T`.
    unsafe extern "C" fn read(event: *mut bindings::perf_event) {
        let read = |this: &Self| this.driver.read(this.event, this.cpu.data());

        if T::HAS_READ {
            // SAFETY: By the safety requirements.
            unsafe { Self::if_added(event, Callback::Read, read) }
        }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `check_period` of a [`Table`] of `T`.
    unsafe extern "C" fn check_period(event: *mut bindings::perf_event, period: u64) -> c_int {
        // SAFETY: The event is open and ours.
        let private = unsafe { Private::<T>::of(event) };

        from_result(|| (private.pmu.driver().check_period(&private.data, period)).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `pmu_enable` or `pmu_disable` of a [`Table`] of `T`.
    unsafe extern "C" fn switch_all<const ON: bool>(pmu: *mut bindings::pmu) {
        // SAFETY: By the safety requirements. The core has interrupts off, and unregistering waits
        // for such calls to end.
        let (pmu, irqs_off) = unsafe {
            (
                Table::pmu::<T>(pmu),
                LocalInterruptDisabled::assume_disabled(),
            )
        };
        let cpu = pmu.this_cpu(irqs_off);

        // The core also calls where events used to be, and shared hardware has moved on from there.
        if cpu.events().next().is_some() {
            cpu.nesting.during(Callback::Scheduling, || match ON {
                true => pmu.driver().enable_all(cpu.data()),
                false => pmu.driver().disable_all(cpu.data()),
            });
        }
    }
}
