// SPDX-License-Identifier: GPL-2.0

//! `pmu-report samples`. Rows are written as they are read, so memory stays flat.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use linux_perf_event_reader::CpuMode;
use serde::Serialize;
use serde_json::Value;

use super::Input;
use crate::hazard::labels::Aspect;
use crate::ibs::{self, Fetch, Ibs, Op};
use crate::output::{cell, to_object, write_json_line, Csv, Format, Hex, Object, Warnings};
use crate::recording::{Header, Recording, Registers, Sample};
use crate::symbols::{SymbolOptions, Symbolizer};
use crate::{hazard, registers};

/// The options of `pmu-report samples`.
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) input: Input,
    #[command(flatten)]
    symbols: SymbolOptions,
}

/// The field names are the JSON keys.
#[derive(Default, Serialize)]
struct Basics<'a> {
    event: &'a str,
    time: Option<u64>,
    cpu: Option<u32>,
    pid: Option<i32>,
    tid: Option<i32>,
    process: Option<&'a str>,
    mode: Option<&'static str>,
    ip: Option<Hex>,
    function: Option<Cow<'a, str>>,
    library: Option<&'a str>,
    period: Option<u64>,
    addr: Option<Hex>,
    weight: Option<u64>,
    data_src: Option<Hex>,
    counter: Option<u64>,
}

pub(super) fn run(
    options: &Options,
    recording: Recording,
    out: &mut dyn Write,
    warnings: &Warnings,
) -> Result<()> {
    let mut symbols = Symbolizer::new(&options.symbols, warnings)?;
    let mut decoder = ibs::Decoder::new(warnings);
    let format = options.input.format;
    // A pipe names its events as it goes, so the columns are settled at the first sample.
    let mut unstarted = Some(out);
    let mut sink = None;

    let header = symbols.read(recording, warnings, |header, symbols, sample| {
        if let Some(out) = unstarted.take() {
            sink = Some(Sink::start(format, header, out)?);
        }
        let row = describe(header, symbols, &mut decoder, sample)?;
        sink.as_mut().map_or(Ok(()), |sink| sink.write(row))
    })?;

    if let Some(out) = unstarted {
        warnings.add("the recording has no samples");
        sink = Some(Sink::start(format, &header, out)?);
    }
    if let Some(Sink::Csv(csv)) = sink {
        csv.finish()?;
    }
    Ok(())
}

fn describe(
    header: &Header,
    symbols: &Symbolizer,
    decoder: &mut ibs::Decoder,
    sample: &Sample,
) -> Result<Object> {
    let location = symbols.locate(header, sample);
    let mut row = to_object(Basics {
        event: &header.events[sample.event].name,
        time: sample.time,
        cpu: sample.cpu,
        pid: sample.pid,
        tid: sample.tid,
        process: symbols.process_name(sample.pid).as_deref(),
        mode: mode_name(sample.mode),
        ip: sample.ip.map(Hex),
        function: symbols.function_name(location),
        library: symbols.library_path(location),
        period: sample.period,
        counter: sample.counter,
        addr: sample.addr.map(Hex),
        weight: sample.weight,
        data_src: sample.data_src.map(Hex),
    });

    let named = |registers| registers::by_name(header.arch(), registers);
    let parts = [
        ("ibs", decoder.decode(header, sample)?.map(to_object)),
        ("hazard", hazard::decode(header, sample)?.map(hazard_fields)),
        ("regs_intr", sample.regs_intr.map(named)),
        ("regs_user", sample.regs_user.map(named)),
    ];
    for (key, part) in parts {
        row.extend(part.map(|part| (key.into(), part.into())));
    }
    Ok(row)
}

fn mode_name(mode: CpuMode) -> Option<&'static str> {
    match mode {
        CpuMode::Kernel => Some("kernel"),
        CpuMode::User => Some("user"),
        CpuMode::Hypervisor => Some("hypervisor"),
        CpuMode::GuestKernel => Some("guest_kernel"),
        CpuMode::GuestUser => Some("guest_user"),
        _ => None,
    }
}

fn hazard_fields(decoded: hazard::Decoded) -> Object {
    let mut fields = Object::new();
    fields.insert("cpu".into(), format!("power{}", decoded.cpu).into());
    fields.insert("sier".into(), Hex(decoded.sier).to_string().into());
    for aspect in Aspect::ALL {
        let name = aspect.code(&decoded.hazard).map(|c| aspect.label(c).name);
        fields.insert(aspect.name().into(), name.into());
    }
    fields
}

enum Sink<'a> {
    Table(&'a mut dyn Write),
    Json(&'a mut dyn Write),
    Csv(Box<Csv<'a>>),
}

impl<'a> Sink<'a> {
    fn start(format: Format, header: &Header, out: &'a mut dyn Write) -> io::Result<Self> {
        Ok(match format {
            Format::Json => Self::Json(out),
            Format::Csv => Self::Csv(Box::new(Csv::new(out, csv_columns(header))?)),
            Format::Table => {
                write_columns(out, TABLE_COLUMNS.map(|column| column.1.into()))?;
                writeln!(out, "Details")?;
                Self::Table(out)
            }
        })
    }

    fn write(&mut self, row: Object) -> Result<()> {
        match self {
            Self::Json(out) => write_json_line(out, row.into()),
            Self::Csv(csv) => Ok(csv.write(&row)?),
            Self::Table(out) => Ok(write_table_row(out, &row)?),
        }
    }
}

/// Every column that a sample of these events can fill.
fn csv_columns(header: &Header) -> Vec<String> {
    let mut row = to_object(Basics::default());
    let mut add = |part: &str, keys: &mut dyn Iterator<Item = String>| {
        row.extend(keys.map(|key| (format!("{part}.{key}"), Value::Null)));
    };
    let keys = |object: Object| object.into_iter().map(|(key, _)| key);

    for event in &header.events {
        if ibs::may_be_in(header, event) {
            for blank in [Ibs::Op(Op::default()), Ibs::Fetch(Fetch::default())] {
                add("ibs", &mut keys(to_object(blank)));
            }
        }
        if hazard::may_be_in(header, event) {
            add("hazard", &mut keys(hazard_fields(Default::default())));
        }
        for (part, mask) in [
            ("regs_intr", event.layout.sample_regs_intr),
            ("regs_user", event.layout.sample_regs_user),
        ] {
            let name = |number| registers::name(header.arch(), number);
            add(part, &mut Registers::numbers(mask).map(name));
        }
    }
    keys(row).collect()
}

/// The key, heading and width of each column. The rows to come are unknown, so widths are fixed.
const TABLE_COLUMNS: [(&str, &str, usize); 6] = [
    ("time", "Time (ns)", 16),
    ("cpu", "CPU", 3),
    ("pid", "PID", 7),
    ("event", "Event", 12),
    ("ip", "IP", 18),
    ("function", "Function", 28),
];

fn write_columns(out: &mut dyn Write, cells: [Cow<str>; 6]) -> io::Result<()> {
    for (cell, (_, _, width)) in cells.iter().zip(TABLE_COLUMNS) {
        let cell = if cell.is_empty() { "-" } else { cell };
        write!(out, "{cell:width$}  ")?;
    }
    Ok(())
}

fn write_table_row(out: &mut dyn Write, row: &Object) -> io::Result<()> {
    write_columns(out, TABLE_COLUMNS.map(|column| cell(&row[column.0])))?;
    write!(out, "{}", cell(&row["library"]))?;
    for (name, part) in row {
        let Value::Object(fields) = part else {
            continue;
        };
        write!(out, "  {name}:")?;
        for (key, value) in fields {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Bool(true) => write!(out, " {key}")?,
                _ => write!(out, " {key}={}", cell(value))?,
            }
        }
    }
    writeln!(out)
}
