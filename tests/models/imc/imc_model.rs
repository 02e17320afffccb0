// SPDX-License-Identifier: GPL-2.0

//! A model of the trace-IMC engine and its firmware, for guests that have neither.
//!
//! A timer stands in for the sampling counter. It records the code that it interrupted, or the
//! rows of a table written to `/dev/imc-model`. Tests steer the model through [`abi`].

pub mod abi;
mod engine;
#[path = "../table.rs"]
mod table;

use abi::Variable::*;
use engine::{
    imc_model_timebase,
    Engine, //
};
use kernel::{
    fs::{
        File,
        Kiocb, //
    },
    interrupt::local_interrupt_disable,
    iov::IovIterSource,
    miscdevice::{
        MiscDevice,
        MiscDeviceOptions,
        MiscDeviceRegistration, //
    },
    prelude::*,
    sync::atomic::Relaxed,
    uaccess::{
        UserPtr,
        UserSlice, //
    }, //
};
use table::{
    Table,
    MAX_ROWS, //
};

module! {
    type: Model,
    name: "imc_model",
    description: "Model of the trace-IMC engine",
    license: "GPL",
}

const OPAL_IMC_COUNTERS_TRACE: u32 = 3;
const OPAL_SUCCESS: i64 = 0;
const OPAL_PARAMETER: i64 = -1;
const OPAL_HARDWARE: i64 = -6;
const MSR_HV: u32 = 60;
const MSR_PR: u32 = 14;

static TABLE: Table<{ 2 * MAX_ROWS }> = Table::new();

unsafe extern "C" {
    safe fn imc_model_cpu_of(hard_cpu: u64) -> u32;
}

/// Answers an OPAL call. Those for the other modes succeed and do nothing.
fn firmware(mode: u32, hard_cpu: u64, call: impl FnOnce(&Engine) -> bool) -> i64 {
    match Engine::of(imc_model_cpu_of(hard_cpu)) {
        None => OPAL_PARAMETER,
        Some(engine) if mode != OPAL_IMC_COUNTERS_TRACE || call(engine) => OPAL_SUCCESS,
        Some(_) => OPAL_HARDWARE,
    }
}

#[no_mangle]
extern "C" fn imc_model_init_buffer(mode: u32, address: u64, hard_cpu: u64) -> i64 {
    firmware(mode, hard_cpu, |engine| {
        engine.set(Buffer, address);
        true
    })
}

#[no_mangle]
extern "C" fn imc_model_switch(mode: u32, hard_cpu: u64, on: bool) -> i64 {
    firmware(mode, hard_cpu, |engine| engine.switch(on))
}

#[no_mangle]
extern "C" fn imc_model_read_ldbar() -> u64 {
    Engine::current().get(Ldbar)
}

#[no_mangle]
extern "C" fn imc_model_write_ldbar(value: u64) {
    Engine::current().write_ldbar(value);
}

#[no_mangle]
extern "C" fn imc_model_loading() {
    let engine = Engine::current();
    let loads = engine.get(RewriteAtLoad);

    engine.set(RewriteAtLoad, loads.saturating_sub(1));
    if loads == 1 {
        engine.rewrite_newest();
    }
}

/// Takes a sample, and returns the nanoseconds until the next, or 0 if the engine has stopped.
#[no_mangle]
extern "C" fn imc_model_tick(ip: u64, msr: u64) -> u64 {
    let engine = Engine::current();
    let val = (msr >> MSR_HV & 1) << 63 | (msr >> MSR_PR & 1) << 62;

    if !engine.is_tracing() {
        return 0;
    }
    for _ in 0..engine.get(Burst) {
        engine.append(engine.now(), TABLE.next().unwrap_or([ip, val]), false);
    }
    engine.get(Interval)
}

fn read_user<T: kernel::transmute::FromBytes>(address: usize) -> Result<T> {
    (UserSlice::new(UserPtr::from_addr(address), size_of::<T>()).reader()).read()
}

fn write_records(engine: &Engine, address: usize) -> Result {
    type Record = [u64; abi::RECORD_WORDS];

    let count = read_user::<u16>(address)?.into();
    let mut records = KVVec::<Record>::with_capacity(count, GFP_KERNEL)?;
    for index in 0..count {
        let offset = size_of::<u64>() + index * size_of::<Record>();
        records.push(read_user(address.wrapping_add(offset))?, GFP_KERNEL)?;
    }

    // No drain on this CPU sees only some of them.
    let _irqs_off = local_interrupt_disable();
    let start = imc_model_timebase();
    for &[ip, val, age, torn] in &records {
        let timebase = match age {
            0 => engine.now(),
            _ => start.saturating_sub(age),
        };
        engine.append(timebase, [ip, val], torn != 0);
    }
    Ok(())
}

struct Device;

#[vtable]
impl MiscDevice for Device {
    type Ptr = ();

    fn open(_: &File, _: &MiscDeviceRegistration<Self>) -> Result {
        Ok(())
    }

    fn write_iter(mut file: Kiocb<'_, ()>, source: &mut IovIterSource<'_>) -> Result<usize> {
        TABLE.write(file.ki_pos_mut(), source)
    }

    fn ioctl((): (), _: &File, request: u32, argument: usize) -> Result<isize> {
        let engine = Engine::of(request & 0xff).ok_or(ENODEV)?;
        let variable = |number| engine.0.get::<usize>(number).ok_or(EINVAL);

        match request >> 8 {
            abi::GET => return Ok(variable(argument)?.load(Relaxed) as isize),
            abi::SET => {
                let [number, value] = read_user::<[u64; 2]>(argument)?;
                variable(number as usize)?.store(value, Relaxed);
            }
            abi::WRITE => write_records(engine, argument)?,
            _ => return Err(ENOTTY),
        }
        Ok(0)
    }
}

struct Model {
    _device: Pin<KBox<MiscDeviceRegistration<Device>>>,
}

impl kernel::Module for Model {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let device = MiscDeviceRegistration::register(MiscDeviceOptions { name: c"imc-model" });

        KBox::pin_init(device, GFP_KERNEL).map(|_device| Self { _device })
    }
}
