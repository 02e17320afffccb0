// SPDX-License-Identifier: GPL-2.0

//! A model of the Sampled Instruction Event Register.
//!
//! QEMU raises the PMU's interrupts but leaves this register alone. The model gives the rows of a
//! table written to `/dev/sier-model`. Without one it gives the interrupted mode and, while a
//! marked event runs, a fixed sequence of arbitrary fields.

#[path = "../table.rs"]
mod table;

use kernel::{
    fs::{
        File,
        Kiocb, //
    },
    iov::IovIterSource,
    miscdevice::{
        MiscDevice,
        MiscDeviceOptions,
        MiscDeviceRegistration, //
    },
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

module! {
    type: Model,
    name: "sier_model",
    description: "Model of the SIER",
    license: "GPL",
}

const PROBLEM_STATE: u64 = 1 << 25;
const HYPERVISOR: u64 = 1 << 24;
const ADDRESS_VALID: u64 = 1 << 22;
const HAZARD_FIELDS: u64 = 0x1e00_0000_d803_f780;

static TABLE: table::Table<{ table::MAX_ROWS }> = table::Table::new();
static SEQUENCE: Atomic<u64> = Atomic::new(0);

#[no_mangle]
extern "C" fn sier_model_read(marked: bool, user: bool) -> u64 {
    let mode = HYPERVISOR | if user { PROBLEM_STATE } else { 0 };

    // Not only while `marked`: an interrupt can arrive just after the driver has cleared that bit.
    if let Some([sier]) = TABLE.next() {
        return sier;
    }
    if !marked {
        return mode;
    }

    let step = SEQUENCE.fetch_add(0x9e37_79b9_7f4a_7c15, Relaxed);
    mode | ADDRESS_VALID | (step ^ step >> 29) & HAZARD_FIELDS
}

struct Replay;

#[vtable]
impl MiscDevice for Replay {
    type Ptr = ();

    fn open(_: &File, _: &MiscDeviceRegistration<Self>) -> Result {
        Ok(())
    }

    fn write_iter(mut file: Kiocb<'_, ()>, rows: &mut IovIterSource<'_>) -> Result<usize> {
        TABLE.write(file.ki_pos_mut(), rows)
    }
}

#[pin_data]
struct Model {
    #[pin]
    device: MiscDeviceRegistration<Replay>,
}

impl kernel::InPlaceModule for Model {
    fn init(_: &'static ThisModule) -> impl PinInit<Self, Error> {
        let options = MiscDeviceOptions {
            name: c"sier-model",
        };

        try_pin_init!(Self { device <- MiscDeviceRegistration::register(options) })
    }
}
