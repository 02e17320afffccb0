// SPDX-License-Identifier: GPL-2.0

//! The structures behind the rows by field, member by member.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{json, Value};

use super::{Count, EventRows};
use crate::fields::Type;
use crate::output::{percent, Align, Table};

/// A longer run of members without samples takes one line.
const LONGEST_IDLE_RUN: usize = 4;

pub(super) struct Layout {
    name: &'static str,
    record: &'static Type,
    /// The samples of each member, and the cycles that they waited.
    members: Vec<(Count, u64)>,
}

impl Layout {
    /// The one that was waited for longest comes first.
    pub(super) fn all(event: &EventRows) -> Vec<Self> {
        let mut layouts = BTreeMap::new();
        for (field, tally) in event.fields() {
            let Some((record, member)) = field.member else {
                continue;
            };
            // C allows one name for several types.
            let shape = Vec::from_iter(record.members().iter().map(|m| (m.name, m.offset)));
            let layout = layouts
                .entry((&field.type_name, shape))
                .or_insert_with(|| Self {
                    name: &field.type_name,
                    record,
                    members: vec![Default::default(); record.members().len()],
                });
            layout.members[member].0 += tally.total;
            layout.members[member].1 += tally.wait();
        }
        let mut layouts = Vec::from_iter(layouts.into_values());
        layouts.sort_by_key(|layout| {
            let period: u64 = layout.members.iter().map(|(count, _)| count.period).sum();
            Reverse((layout.wait(), period))
        });
        layouts
    }

    fn wait(&self) -> u64 {
        self.members.iter().map(|&(_, wait)| wait).sum()
    }

    pub(super) fn describe(&self) -> Value {
        let members = self.record.members().iter().zip(&self.members);
        let members = members.map(|(member, (count, wait))| {
            json!({
                "name": member.name,
                "type": member.type_name,
                "offset": member.offset,
                "size": member.size,
                "samples": count.samples,
                "latency_total": wait,
            })
        });
        json!({ "type": self.name, "size": self.record.size, "members": Value::from_iter(members) })
    }

    /// `all_wait` is the event's.
    pub(super) fn write(
        &self,
        out: &mut dyn Write,
        all_wait: u64,
        line_size: u64,
        is_wide: bool,
    ) -> io::Result<()> {
        let share =
            |wait| percent(wait, all_wait).map_or("-".into(), |share| format!("{share:.2}%"));
        let size = self.record.size.unwrap_or(0);
        let mut table =
            Table::new([Align::Right; 4].into_iter().chain([Align::Left; 2])).fit(is_wide);
        table.push_heading(&format!(
            "{}: {size} bytes, {} of the wait",
            self.name,
            share(self.wait())
        ));
        table.push(["Samples", "Wait", "Offset", "Size", "Member", "Type"]);

        let members = Vec::from_iter(self.record.members().iter().zip(&self.members));
        let (mut line, mut end) = (0, 0);
        let is_idle = |(_, (count, _)): &(_, &(Count, u64))| count.samples == 0;
        for run in members.chunk_by(|a, b| is_idle(a) && is_idle(b)) {
            let is_folded = !is_wide && run.len() > LONGEST_IDLE_RUN;
            for (index, (member, (count, wait))) in run.iter().enumerate() {
                let hole = member.offset.saturating_sub(end);
                end = end.max(member.offset.saturating_add(member.size.unwrap_or(0)));
                if is_folded && index != 0 {
                    continue;
                }
                if hole != 0 {
                    table.push(["", "", "", &hole.to_string(), "(hole)"]);
                }
                if line != member.offset / line_size {
                    line = member.offset / line_size;
                    table.push_note(&format!(
                        "--- cache line {line}, from byte {} ---",
                        line * line_size
                    ));
                }
                let offset = member.offset.to_string();
                if is_folded {
                    table.push(["", "", &offset, "", &format!("({} members)", run.len())]);
                    continue;
                }
                let [samples, wait] = match count.samples {
                    0 => Default::default(),
                    samples => [samples.to_string(), share(*wait)],
                };
                let size = member.size.map_or("-".into(), |size| size.to_string());
                let name = member.name.unwrap_or("(unnamed)");
                table.push([&*samples, &wait, &offset, &size, name, &member.type_name]);
            }
        }
        if end < size {
            table.push(["", "", "", &(size - end).to_string(), "(padding)"]);
        }
        table.write(out)
    }
}
