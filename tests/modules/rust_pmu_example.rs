// SPDX-License-Identifier: GPL-2.0

//! A PMU that needs no hardware: it counts how often its events are read.

use kernel::{
    perf::{
        self,
        Config,
        ConfigField,
        Event,
        Frame,
        Local,
        NewEvent,
        PeriodLimits,
        Pmu,
        RawData,
        Registration,
        Sample,
        SampleSpace,
        Sysfs, //
    },
    prelude::*, //
};

module! {
    type: Example,
    name: "rust_pmu_example",
    description: "Example of a PMU driver in Rust",
    license: "GPL",
}

/// How much one read counts.
const STEP: ConfigField = ConfigField::new(c"step", Config::Word0, 0xff);

const LIMITS: PeriodLimits = PeriodLimits {
    min: 1,
    max: u32::MAX as u64,
};

kernel::nmi_safe! {
    #[derive(Default)]
    struct Counter {
        running: Local<bool>,
        busy: Local<bool>,
        reads: Local<u64>,
    }
}

struct Reads;

#[vtable]
impl perf::Driver for Reads {
    type EventData = u64;
    type CpuData = Counter;

    fn event_init(&self, event: &mut NewEvent<'_, Self>) -> Result<u64> {
        let attr = event.attr();

        // Every sample comes from the kernel, so there is no way to leave it out.
        match attr.get(&STEP) {
            step if step != 0 && !attr.exclude.kernel => Ok(step),
            _ => Err(EINVAL),
        }
    }

    fn start(&self, _event: &Event<Self>, counter: &Counter) {
        counter.running.set(true);
    }

    fn stop(&self, _event: &Event<Self>, counter: &Counter) {
        counter.running.set(false);
    }

    fn read(&self, event: &Event<Self>, counter: &Counter) {
        // Submitting a sample can read the event again, which must not count.
        if !counter.running.get() || counter.busy.replace(true) {
            return;
        }
        counter.reads.set(counter.reads.get().wrapping_add(1));
        event.add_count(*event.data());

        if let Some(period) = event.next_interval(&LIMITS).ended {
            let mut raw = RawData::<2>::new(0);
            raw.push(counter.reads.get());
            raw.push(event.period());

            Frame::here(|frame| {
                let mut space = SampleSpace::default();
                let mut sample = Sample::new(&mut space, event, period, frame);

                sample.set_raw(&raw);
                sample.submit();
            });
        }
        counter.busy.set(false);
    }
}

struct Example {
    _registration: Registration<Reads>,
}

impl kernel::Module for Example {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let mut sysfs = Sysfs::new();
        sysfs.add_format(&STEP)?;
        sysfs.add_event(c"single", c"step=1")?;

        Ok(Self {
            _registration: Registration::new(module, c"reads", Pmu::new(Reads)?, sysfs)?,
        })
    }
}
