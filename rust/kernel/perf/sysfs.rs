// SPDX-License-Identifier: GPL-2.0

//! The files under `/sys/bus/event_source/devices/` that tell tools what a PMU offers.

use super::ConfigField;
use crate::{
    bindings,
    prelude::*,
    str::CString, //
};
use core::ptr;

/// A directory of read-only files with fixed contents. What C points to is on the heap, so this
/// can move.
#[derive(Default)]
struct Directory {
    files: KVec<bindings::perf_pmu_events_attr>,
    contents: KVec<CString>,
    list: KVec<*mut bindings::attribute>,
}

impl Directory {
    fn add(&mut self, name: &'static CStr, content: CString) -> Result {
        let mut file: bindings::perf_pmu_events_attr = pin_init::zeroed();

        file.attr.attr.name = name.as_char_ptr();
        file.attr.attr.mode = 0o444;
        #[cfg(CONFIG_DEBUG_LOCK_ALLOC)]
        {
            file.attr.attr.key = crate::static_lock_class!().as_ptr();
        }
        file.attr.__bindgen_anon_1.show = Some(bindings::perf_event_sysfs_show);
        file.event_str = content.as_char_ptr();

        self.contents.push(content, GFP_KERNEL)?;
        Ok(self.files.push(file, GFP_KERNEL)?)
    }

    /// Describes the directory to C. It must not change after that.
    fn group(&mut self, name: &'static CStr) -> Result<bindings::attribute_group> {
        for file in &mut self.files {
            self.list.push(&raw mut file.attr.attr, GFP_KERNEL)?;
        }
        self.list.push(ptr::null_mut(), GFP_KERNEL)?;

        let mut group: bindings::attribute_group = pin_init::zeroed();
        group.name = name.as_char_ptr();
        group.__bindgen_anon_2.attrs = self.list.as_mut_ptr();
        Ok(group)
    }
}

/// The `format`, `caps` and `events` directories of a PMU.
#[derive(Default)]
pub struct Sysfs {
    format: Directory,
    caps: Directory,
    events: Directory,
    groups: KVec<bindings::attribute_group>,
    list: KVec<*const bindings::attribute_group>,
    borrowed: Option<*mut *const bindings::attribute_group>,
}

impl Sysfs {
    /// Starts with no files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shows the files of a C driver in place of any that are added here.
    ///
    /// # Safety
    ///
    /// `groups` is a null-terminated list that stays valid for as long as the result exists, and
    /// whose callbacks make no assumption about the structure that holds the `struct pmu`.
    pub unsafe fn borrowed(groups: *mut *const bindings::attribute_group) -> Self {
        Self {
            borrowed: Some(groups),
            ..Self::default()
        }
    }

    /// Lets users set `field` by name, as in `perf record -e pmu/name=1/`.
    pub fn add_format(&mut self, field: &ConfigField) -> Result {
        let content = CString::try_from_fmt(fmt!("{}", field))?;

        self.format.add(field.name, content)
    }

    /// Announces a capability.
    pub fn add_capability(&mut self, name: &'static CStr, value: &CStr) -> Result {
        self.caps.add(name, value.try_into()?)
    }

    /// Names a set of `terms`, such as `event=0x3c`.
    pub fn add_event(&mut self, name: &'static CStr, terms: &CStr) -> Result {
        self.events.add(name, terms.try_into()?)
    }

    /// Returns the value for `pmu.attr_groups`, valid until `self` is changed or dropped.
    pub(super) fn groups(&mut self) -> Result<*mut *const bindings::attribute_group> {
        if let Some(groups) = self.borrowed {
            return Ok(groups);
        }

        self.groups
            .push(self.format.group(c"format")?, GFP_KERNEL)?;
        self.groups.push(self.caps.group(c"caps")?, GFP_KERNEL)?;
        if !self.events.files.is_empty() {
            self.groups
                .push(self.events.group(c"events")?, GFP_KERNEL)?;
        }
        for group in &self.groups {
            self.list.push(group, GFP_KERNEL)?;
        }
        self.list.push(ptr::null(), GFP_KERNEL)?;
        Ok(self.list.as_mut_ptr())
    }
}
