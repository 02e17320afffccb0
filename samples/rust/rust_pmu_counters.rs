// SPDX-License-Identifier: GPL-2.0

//! A PMU that only counts: three counters of 16 bits, shared by the whole system.
//!
//! Each counts one value among the bytes that are written to `rust_pmu_counters/bus` in debugfs.

use kernel::{
    debugfs,
    perf::{
        self,
        Event, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
    time::Delta,
    uaccess::UserSliceReader, //
};

module! {
    type: Example,
    name: "rust_pmu_counters",
    description: "Example of a counting PMU driver in Rust",
    license: "GPL",
}

const BYTE: perf::ConfigField = perf::ConfigField::new(c"byte", perf::Config::Word0, 0xff);
const BITS: u32 = 16;

/// The registers of the imaginary hardware.
struct Counters {
    enable: Atomic<bool>,
    select: [Atomic<u32>; 3],
    value: [Atomic<u32>; 3],
}

impl Counters {
    fn value_of(&self, event: &Event<Self>) -> u64 {
        (self.value[event.counter()].load(Relaxed) % (1 << BITS)).into()
    }
}

/// What the hardware would do by itself.
fn snoop(pmu: &Arc<perf::Pmu<Counters>>, bus: &mut UserSliceReader) -> Result {
    let hardware = pmu.driver();

    while !bus.is_empty() && hardware.enable.load(Relaxed) {
        let byte = u32::from(bus.read::<u8>()?);

        for (select, value) in hardware.select.iter().zip(&hardware.value) {
            value.add(u32::from(select.load(Relaxed) == byte), Relaxed);
        }
    }
    Ok(())
}

#[vtable]
impl perf::Driver for Counters {
    type EventData = u32;
    type CpuData = ();

    const COUNTERS: usize = 3;
    const CONTEXT: perf::Context = perf::Context::Shared(perf::Scope::System);
    const SAMPLING: bool = false;
    const EXCLUSION: bool = false;
    /// Often enough that no counter goes all the way round.
    const POLL_INTERVAL: Option<Delta> = Some(Delta::from_millis(1));

    fn event_init(&self, event: &mut perf::NewEvent<'_, Self>) -> Result<u32> {
        let byte = event.attr().get(&BYTE) as u32;

        // Only the first counter is wired to the top bit of the bus.
        if byte >= 0x80 {
            event.restrict_counters(0b001);
        }
        Ok(byte)
    }

    fn start(&self, event: &Event<Self>, (): &()) {
        self.select[event.counter()].store(*event.data(), Relaxed);
        event.count_from(self.value_of(event));
    }

    fn stop(&self, event: &Event<Self>, cpu: &()) {
        self.read(event, cpu);
    }

    fn read(&self, event: &Event<Self>, (): &()) {
        if event.is_running() {
            event.count_to(BITS, || self.value_of(event));
        }
    }

    fn disable_all(&self, (): &()) {
        self.enable.store(false, Relaxed);
    }

    fn enable_all(&self, (): &()) {
        self.enable.store(true, Relaxed);
    }
}

struct Example {
    _registration: perf::Registration<Counters>,
    _bus: Pin<KBox<debugfs::File<Arc<perf::Pmu<Counters>>>>>,
}

impl kernel::Module for Example {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let pmu = perf::Pmu::new(Counters {
            enable: Atomic::new(false),
            select: [const { Atomic::new(0) }; 3],
            value: [const { Atomic::new(0) }; 3],
        })?;
        let directory = debugfs::Dir::new(c"rust_pmu_counters");
        let bus = directory.write_callback_file(c"bus", pmu.clone(), &snoop);
        let mut sysfs = perf::Sysfs::new();

        sysfs.add_format(&BYTE)?;
        sysfs.add_event(c"lines", c"byte=0x0a")?;
        Ok(Self {
            _bus: KBox::pin_init(bus, GFP_KERNEL)?,
            _registration: perf::Registration::new(module, c"counters", pmu, sysfs)?,
        })
    }
}
