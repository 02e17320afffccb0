// SPDX-License-Identifier: GPL-2.0

//! A QEMU plugin that records each kernel instruction between two markers in user code.
//!
//! Window `n` goes to the file `trace-n`. An instruction is three native words: its address, the
//! stack pointer, and its length if it is a call or else 0. The guest must have one CPU.

mod qemu;

use qemu::*;
use std::{
    ffi::{c_char, c_int, c_uint, CStr},
    fs, slice,
    sync::{Mutex, OnceLock},
};

/// The no-ops of `pmu_test::bench`, for x86 and for POWER.
const BEGIN: [&[u8]; 2] = [b"\x0f\x1f\x80\x31\x55\x4d\x50", b"\x31\x55\x00\x60"];
const END: [&[u8]; 2] = [b"\x0f\x1f\x80\x32\x55\x4d\x50", b"\x32\x55\x00\x60"];

#[no_mangle]
static qemu_plugin_version: c_int = 4;

static IS_X86: OnceLock<bool> = OnceLock::new();
static RECORDING: OnceLock<Flag> = OnceLock::new();
static STACK_POINTER: OnceLock<usize> = OnceLock::new();
/// The number of the window, and what it has recorded.
static WINDOW: Mutex<(usize, Vec<u8>)> = Mutex::new((0, Vec::new()));

fn is_call(bytes: &[u8]) -> bool {
    if *IS_X86.wait() {
        let prefixes = bytes
            .iter()
            .take_while(|b| matches!(b, 0x2e | 0x3e | 0x40..=0x4f));
        return match bytes[prefixes.count()..] {
            [0xe8, ..] => true,
            [0xff, modrm, ..] => modrm >> 3 & 7 == 2,
            _ => false,
        };
    }

    // One of the three kinds of branch, with the link bit.
    let word = u32::from_le_bytes(*bytes.first_chunk().unwrap_or(&[0; 4]));
    matches!(word >> 26, 16 | 18 | 19) && word & 1 != 0
}

fn stack_pointer() -> [u8; 8] {
    // SAFETY: This runs in a callback that may read registers, and the arrays are QEMU's own.
    unsafe {
        let register = STACK_POINTER.get_or_init(|| {
            let name = if *IS_X86.wait() { c"rsp" } else { c"r1" };
            let all = qemu_plugin_get_registers();
            let mut all = slice::from_raw_parts(all.data, all.length as usize).iter();

            all.find(|r| CStr::from_ptr(r.name) == name).unwrap().handle as usize
        });
        let bytes = g_byte_array_new();

        assert_eq!(qemu_plugin_read_register(*register, bytes), 8);
        let value = (*bytes).data.cast::<[u8; 8]>().read();
        g_byte_array_unref(bytes);
        value
    }
}

/// `data` points to an instruction's address and call length.
extern "C" fn on_instruction(_cpu: c_uint, data: usize) {
    // SAFETY: `on_translate` leaked it.
    let [address, call_length] = unsafe { *(data as *const [u64; 2]) };
    let words = [
        address.to_ne_bytes(),
        stack_pointer(),
        call_length.to_ne_bytes(),
    ];

    WINDOW.lock().unwrap().1.extend(words.as_flattened());
}

extern "C" fn on_marker(cpu: c_uint, begin: usize) {
    // SAFETY: The flag is one that QEMU made.
    unsafe { qemu_plugin_u64_set(*RECORDING.wait(), cpu, begin as u64) };

    if begin == 0 {
        let (number, trace) = &mut *WINDOW.lock().unwrap();

        fs::write(format!("trace-{number}"), std::mem::take(trace)).unwrap();
        *number += 1;
    }
}

extern "C" fn on_translate(_id: u64, block: Handle) {
    // SAFETY: The handles are valid during this callback, and the buffer is as large as stated.
    unsafe {
        for index in 0..qemu_plugin_tb_n_insns(block) {
            let instruction = qemu_plugin_tb_get_insn(block, index);
            let address = qemu_plugin_insn_vaddr(instruction);
            let mut buffer = [0; 16];
            let length = qemu_plugin_insn_data(instruction, buffer.as_mut_ptr(), buffer.len());
            let bytes = &buffer[..length];

            if address >> 63 != 0 {
                let call_length = if is_call(bytes) { length as u64 } else { 0 };
                let data = Box::into_raw(Box::new([address, call_length]));

                qemu_plugin_register_vcpu_insn_exec_cond_cb(
                    instruction,
                    on_instruction,
                    READS_REGISTERS,
                    IF_NOT_EQUAL,
                    *RECORDING.wait(),
                    0,
                    data as usize,
                );
            } else if BEGIN.contains(&bytes) || END.contains(&bytes) {
                let begin = BEGIN.contains(&bytes).into();

                qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_marker, 0, begin);
            }
        }
    }
}

/// `target` is the first field of QEMU's `qemu_info_t`.
#[no_mangle]
extern "C" fn qemu_plugin_install(id: u64, target: &*const c_char, _: c_int, _: usize) -> c_int {
    // SAFETY: QEMU passes a valid name, and this is where a plugin registers.
    unsafe {
        IS_X86.get_or_init(|| CStr::from_ptr(*target) == c"x86_64");
        RECORDING.get_or_init(|| Flag {
            scoreboard: qemu_plugin_scoreboard_new(size_of::<u64>()),
            offset: 0,
        });
        qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    }
    0
}
