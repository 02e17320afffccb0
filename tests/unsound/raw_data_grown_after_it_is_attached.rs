// SPDX-License-Identifier: GPL-2.0

//! The sample would be longer than the room that it has reserved.
//!
//! error: cannot borrow `raw` as mutable

#[path = "common/driver.rs"]
mod driver;

fn grow(sample: kernel::perf::Sample<'_, driver::Idle>) {
    let (mut raw, mut sample) = (kernel::perf::RawData::<1>::new(0), sample);

    sample.set_raw(&raw);
    raw.push(1);
    let _ = sample.deliver();
}
