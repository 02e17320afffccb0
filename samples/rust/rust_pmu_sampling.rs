// SPDX-License-Identifier: GPL-2.0

//! A PMU that samples: it counts the bytes written to `rust_pmu_sampling/doorbell` in debugfs.
//!
//! Each write stands in for an interrupt of the CPU that makes it.

use kernel::{
    debugfs,
    interrupt::local_interrupt_disable,
    perf::{
        self,
        Event,
        Frame,
        Local,
        PeriodLimits,
        Pmu,
        RawData,
        Sample,
        SampleSpace, //
    },
    prelude::*,
    sync::Arc,
    uaccess::UserSliceReader, //
};

module! {
    type: Example,
    name: "rust_pmu_sampling",
    description: "Example of a sampling PMU driver in Rust",
    license: "GPL",
}

const LIMITS: PeriodLimits = PeriodLimits {
    min: 1,
    max: u32::MAX as u64,
};

kernel::nmi_safe! {
    #[derive(Default)]
    struct Counter {
        armed: Local<bool>,
        rings: Local<u64>,
    }
}

struct Doorbell;

/// What would be the interrupt handler.
fn ring(pmu: &Arc<Pmu<Doorbell>>, written: &mut UserSliceReader) -> Result {
    let irqs_off = local_interrupt_disable();
    let cpu = pmu.this_cpu(&irqs_off);
    let counter = cpu.data();
    let Some(event) = cpu.event(0).filter(|_| counter.armed.get()) else {
        return Ok(());
    };

    counter.rings.set(counter.rings.get().wrapping_add(1));
    event.add_count(written.len() as u64);

    if let Some(period) = event.next_interval(&LIMITS).ended {
        let mut raw = RawData::<1>::new(0);
        raw.push(counter.rings.get());

        // A real handler is given its frame.
        Frame::here(|frame| {
            let mut space = SampleSpace::default();
            let mut sample = Sample::new(&mut space, event, period, frame);

            sample.set_raw(&raw);
            // To throttle the event the core calls `stop`, and there is nothing here to re-arm.
            let _ = sample.deliver();
        });
    }
    Ok(())
}

#[vtable]
impl perf::Driver for Doorbell {
    type EventData = ();
    type CpuData = Counter;

    // Every sample comes from the kernel, so there is no way to leave that out.
    const EXCLUSION: bool = false;

    fn event_init(&self, _: &mut perf::NewEvent<'_, Self>) -> Result {
        Ok(())
    }

    fn start(&self, _: &Event<Self>, counter: &Counter) {
        counter.armed.set(true);
    }

    fn stop(&self, _: &Event<Self>, counter: &Counter) {
        counter.armed.set(false);
    }
}

struct Example {
    _registration: perf::Registration<Doorbell>,
    _doorbell: Pin<KBox<debugfs::File<Arc<Pmu<Doorbell>>>>>,
}

impl kernel::Module for Example {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let (pmu, sysfs) = (Pmu::new(Doorbell)?, perf::Sysfs::new());
        let directory = debugfs::Dir::new(c"rust_pmu_sampling");
        let doorbell = directory.write_callback_file(c"doorbell", pmu.clone(), &ring);

        Ok(Self {
            _doorbell: KBox::pin_init(doorbell, GFP_KERNEL)?,
            _registration: perf::Registration::new(module, c"doorbell", pmu, sysfs)?,
        })
    }
}
