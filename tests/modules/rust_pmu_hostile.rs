// SPDX-License-Identifier: GPL-2.0

//! A driver that does the worst that safe code can. For tests only.
//!
//! Writing `1` or `0` to `rust_pmu_hostile/registered` in debugfs makes or drops the registration,
//! whatever events there are. An event's `config` picks its [`trick`].

mod trick;

use kernel::{
    debugfs,
    new_mutex,
    perf::{
        self,
        Delivery,
        Event,
        Frame,
        Sample,
        SampleSpace, //
    },
    prelude::*,
    sync::Mutex,
    time::{
        delay::fsleep,
        Delta, //
    },
    uaccess::UserSliceReader, //
};

module! {
    type: HostileModule,
    name: "rust_pmu_hostile",
    description: "A hostile PMU driver, for tests",
    license: "GPL",
}

struct Hostile;

/// Delivers a sample, and counts it unless it is refused.
fn sample(event: &Event<Hostile>) -> Delivery {
    let deliver = |frame: &_| Sample::new(&mut SampleSpace::default(), event, 1, frame).deliver();
    let delivery = Frame::here(deliver);

    event.add_count((delivery != Delivery::Refused).into());
    delivery
}

#[vtable]
impl perf::Driver for Hostile {
    /// On the heap, so that KASAN sees a late use.
    type EventData = KBox<u64>;
    type CpuData = ();

    const COUNTERS: usize = 2;

    fn event_init(&self, event: &mut perf::NewEvent<'_, Self>) -> Result<KBox<u64>> {
        let trick = match event.parent() {
            Some(parent) => {
                fsleep(Delta::from_millis(10));
                **parent
            }
            None => event.attr().word(perf::Config::Word0),
        };

        Ok(KBox::new(trick, GFP_KERNEL)?)
    }

    fn start(&self, _: &Event<Self>, (): &()) {}

    fn stop(&self, event: &Event<Self>, (): &()) {
        if **event.data() == trick::SAMPLE_IN_STOP && event.is_running() {
            let _ = sample(event);
        }
    }

    fn read(&self, event: &Event<Self>, (): &()) {
        let most = match **event.data() {
            trick::SAMPLE_IN_READ => 1,
            trick::FLOOD_IN_READ if event.is_running() => trick::FLOOD,
            _ => 0,
        };

        (0..most).find(|_| sample(event) != Delivery::Accepted);
    }

    // With these, contexts that outlive the module have something of it to call.
    fn disable_all(&self, (): &()) {}

    fn enable_all(&self, (): &()) {}
}

type Slot = Mutex<Option<perf::Registration<Hostile>>>;

fn switch(slot: &Slot, written: &mut UserSliceReader) -> Result {
    let (on, mut slot) = (written.read::<u8>()? == b'1', slot.lock());
    let module = kernel::module::this_module::<HostileModule>();

    *slot = None;
    if on {
        let (pmu, sysfs) = (perf::Pmu::new(Hostile)?, perf::Sysfs::new());

        *slot = Some(perf::Registration::new(module, c"hostile", pmu, sysfs)?);
    }
    Ok(())
}

struct HostileModule {
    _file: Pin<KBox<debugfs::File<Slot>>>,
}

impl kernel::Module for HostileModule {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let directory = debugfs::Dir::new(c"rust_pmu_hostile");
        let file = directory.write_callback_file(c"registered", new_mutex!(None), &switch);

        KBox::pin_init(file, GFP_KERNEL).map(|_file| Self { _file })
    }
}
