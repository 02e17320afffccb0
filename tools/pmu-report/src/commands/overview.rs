// SPDX-License-Identifier: GPL-2.0

//! `pmu-report FILE`, without a command.

use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::hazard::labels::{COMPACT_CODE, FEWER_MISSES, KEEP_NEAR, PREDICTABLE};
use crate::output::{file_name, printable, write_line, write_quote, Warnings, SCREEN_WIDTH};
use crate::recording::Recording;
use crate::report::{Finding, Findings, Kind, ScanOptions, Subject, Trouble, MISPREDICT_CYCLES};
use crate::symbols::{bare_name, UNKNOWN};

/// These take 36 lines at most.
const FINDINGS: usize = 3;
const PARTS: usize = 2;

const REGROUP: Option<&str> =
    Some("put the fields that are read together side by side, and the objects in an array");
const SEPARATE: Option<&str> = Some("give what each thread writes a cache line of its own");
const SHARE_LESS: Option<&str> =
    Some("write shared data less often, or keep a copy for each thread");
const RECORD_CAUSES: Option<&str> =
    Some("record with -R -e ibs_op// on AMD, with `perf mem record`, or POWER's hazards");

/// `words` are the user's arguments, which the suggested commands repeat.
pub(super) fn run(
    scan: &ScanOptions,
    words: &[String],
    recording: Recording,
    out: &mut dyn Write,
    warnings: &Warnings,
) -> Result<()> {
    let findings = Findings::collect(recording, scan, warnings)?;
    let findings = findings.context("there are no samples to report on")?;
    let (header, samples) = (&findings.header, findings.samples());
    let event = &header.events[findings.event].name;
    let machine = (header.cpu_description.as_ref()).or(header.arch_name.as_ref());
    let machine = machine.map_or(String::new(), |machine| format!(", on {machine}"));
    write_line(out, &format!("{samples} samples of {event}{machine}"))?;
    if let others @ 1.. = findings.other_samples {
        writeln!(
            out,
            "{others} more are of other events, which `pmu-report summary` lists."
        )?;
    }

    let costliest = findings.costliest(FINDINGS, PARTS);
    findings.symbols.warn(header);
    let whole = match findings.kind {
        Kind::Op => &format!(
            "the cycles that loads waited, and {MISPREDICT_CYCLES} for each \
             mispredicted branch"
        ),
        Kind::Fetch => "the cycles that fetches took which missed",
        Kind::Hazard => "the sampled instructions. One can have several troubles",
        Kind::Plain => "that event. It does not say why code is slow",
    };
    match costliest.is_empty() {
        true => writeln!(out, "None of them tells of a wait.")?,
        false => writeln!(out, "Shares are of {whole}.")?,
    }
    for (number, finding) in (1..).zip(&costliest) {
        write_finding(out, number, finding, &findings, words)?;
    }
    Ok(())
}

fn write_finding(
    out: &mut dyn Write,
    number: usize,
    finding: &Finding,
    findings: &Findings,
    words: &[String],
) -> io::Result<()> {
    let symbols = &findings.symbols;
    let (filter, name) = match finding.subject {
        Subject::Fields(name) => ("--field", Some(bare_name(name))),
        Subject::Variable(at) => ("--data", Some(symbols.data_name(at).into())),
        Subject::Function(at) => ("--function", symbols.bare_function_name(at)),
        Subject::Library(at) => (
            "--library",
            symbols.library_path(at).map(|path| file_name(path).into()),
        ),
    };
    let name = name.as_deref().unwrap_or(UNKNOWN);
    let (what, cure, command) = explain(finding, name);
    writeln!(out)?;
    write_line(out, &format!("{number}. {:5.1}%  {what}", finding.percent))?;

    for part in &finding.parts {
        let field = part
            .field
            .map_or(String::new(), |field| format!("{field} "));
        let mut place = format!("   {:5.1}%  {field}at {}", part.percent, part.place);
        let mut caller = part
            .caller
            .as_ref()
            .map(|caller| format!("called from {caller}"));
        if let Some(caller) =
            caller.take_if(|caller| place.len() + 2 + caller.len() <= SCREEN_WIDTH)
        {
            place += &format!(", {caller}");
        }
        write_line(out, &place)?;
        if let Some(caller) = caller {
            write_line(out, &format!("{:11}{caller}", ""))?;
        }
        if let Some(text) = &part.text {
            write_quote(out, &format!("{:15}{text}", ""))?;
        }
    }
    write_line(out, &format!("   Try:    {cure}"))?;

    let mut command = Vec::from_iter(command.split(' ').map(String::from));
    // A filter would hide the other side of a fight over a cache line.
    if !matches!(finding.trouble, Trouble::FalseSharing | Trouble::Sharing) {
        match name.starts_with('-') {
            true => command.push(format!("{filter}={name}")),
            false => command.extend([filter.into(), name.into()]),
        }
    }
    let command = Vec::from_iter(command.iter().chain(words).map(|word| quoted(word)));
    writeln!(
        out,
        "   More:   pmu-report {}",
        printable(&command.join(" "))
    )
}

/// What is wrong with `name`, what usually cures it, and the command that shows more.
fn explain(finding: &Finding, name: &str) -> (String, &'static str, &'static str) {
    let (loads, by_wait) = match finding.subject {
        Subject::Fields(_) => ("Loads of", "ibs --by field"),
        Subject::Variable(_) => ("Loads of", "ibs --by line --sort latency_total"),
        _ => ("Loads in", "ibs --by line --sort latency_total"),
    };
    let is_structure = finding.parts.iter().any(|part| part.is_member);
    let (what, cure, command) = match finding.trouble {
        Trouble::Miss => (
            format!("{loads} {name} miss the cache"),
            match is_structure {
                true => REGROUP,
                false => FEWER_MISSES,
            },
            by_wait,
        ),
        Trouble::RemoteMiss => (
            format!("{loads} {name} go to another node's memory"),
            KEEP_NEAR,
            by_wait,
        ),
        Trouble::FalseSharing => (
            format!("{loads} {name} wait for a cache line that threads share needlessly"),
            SEPARATE,
            "ibs --by cache-line",
        ),
        Trouble::Sharing => (
            format!("{loads} {name} wait for a cache line that another core has"),
            SHARE_LESS,
            "ibs --by cache-line",
        ),
        Trouble::Mispredict => (
            format!("Branches in {name} are mispredicted"),
            PREDICTABLE,
            "ibs --by line --sort mispredicts",
        ),
        Trouble::FetchMiss => (
            format!("The code of {name} misses the cache"),
            COMPACT_CODE,
            by_wait,
        ),
        Trouble::Hazard(aspect, code) => {
            let label = aspect.label(code).expect("the code is that of a label");
            (
                format!("In {name}, {}", label.words),
                label.cure,
                "hazards --by line",
            )
        }
        Trouble::Unexplained => (
            format!("Samples in {name}"),
            RECORD_CAUSES,
            "samples --lines",
        ),
    };
    (what, cure.unwrap_or_default(), command)
}

/// As one word of a shell.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,=+@".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
