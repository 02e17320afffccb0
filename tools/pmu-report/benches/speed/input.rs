// SPDX-License-Identifier: GPL-2.0

//! Compiles a program of many functions, and constructs recordings of it from several CPUs.

use std::fs::{self, File};
use std::io::{Seek, Write};

use fastrand::Rng;

use crate::support::compiled::{Compiled, BASE};
use crate::support::writer::Writer;

/// The numbers of samples in a small recording and in a large one.
pub const SIZES: [u64; 2] = [20_000, 1_000_000];

const FUNCTIONS: usize = 2000;
const PROCESSES: u32 = 8;
const CPUS: u64 = 8;
/// What half of perf's default buffer holds.
const SAMPLES_PER_BUFFER: u64 = 2500;

/// Functions of ten lines each. `statement` gives those of the body.
pub fn compile(statement: fn(usize) -> String) -> Compiled {
    let body: String = (0..8).map(statement).collect();
    let functions =
        (0..FUNCTIONS).map(|n| format!("void function_{n}(struct node *p, int n) {{\n{body}}}\n"));
    let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    let start = "struct node { struct node *next; volatile int cells[99]; };\nint main(void) {}\n"
        .to_owned();
    fs::write(
        &source,
        functions.fold(start, |text, function| text + &function),
    )
    .unwrap();
    // With libdw 0.188, perf finds no lines in a position-independent program.
    Compiled::new("gcc -O1 -g -no-pie", source.path().to_str().unwrap())
}

/// A program that follows pointers, and the mapped addresses of its instructions.
pub fn pointer_chaser() -> (Compiled, Vec<u64>) {
    let app = compile(|n| format!("p->next->cells[{n}] += p->cells[n + {n}];\n"));
    let instructions = app.instructions("-j .text").into_iter();
    let ours = instructions.filter(|(_, function)| function.starts_with("function_"));
    let addresses = ours.map(|(address, _)| BASE + address).collect();
    (app, addresses)
}

/// Picks as a profile does that has a few hot functions and a long tail.
pub fn sampled<T: Copy>(rng: &mut Rng, instructions: &[T]) -> T {
    instructions[(rng.f64().powi(4) * instructions.len() as f64) as usize]
}

/// Writes `perf.data`. Each call of `sample` adds one.
pub fn write_samples(
    app: &Compiled,
    mut writer: Writer,
    samples: u64,
    sample: impl Fn(&mut Writer, &mut Rng),
) {
    let mut rng = Rng::with_seed(1);
    let path = format!("{}/app", app.root());
    writer.use_inode_of(&path);
    app.map(&mut writer, &path);
    (0..PROCESSES).for_each(|child| writer.fork(100 + child));

    let rounds = samples / (CPUS * SAMPLES_PER_BUFFER);
    write_rounds(app, writer, rounds, |writer| {
        // The CPUs run at the same time, so a reader has to merge their buffers.
        let start = writer.time;
        for cpu in 0..CPUS {
            for index in 0..SAMPLES_PER_BUFFER {
                writer.time = start + index * CPUS + cpu;
                writer.pid = 100 + rng.u32(..PROCESSES);
                sample(writer, &mut rng);
            }
        }
    });
}

/// Writes `perf.data` a round at a time, so that it need not fit in memory.
pub fn write_rounds(
    app: &Compiled,
    mut writer: Writer,
    rounds: u64,
    mut fill: impl FnMut(&mut Writer),
) {
    let mut file = File::create(app.dir.path().join("perf.data")).unwrap();
    file.write_all(&writer.file_frame(0).0).unwrap();
    let mut data_size = 0;
    for _ in 0..rounds {
        fill(&mut writer);
        writer.finish_round();
        data_size += writer.records.offset();
        file.write_all(&writer.records.data).unwrap();
        writer.records.data.clear();
    }

    let (head, tail) = writer.file_frame(data_size);
    file.write_all(&tail).unwrap();
    file.rewind().unwrap();
    file.write_all(&head).unwrap();
}
