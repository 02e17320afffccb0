// SPDX-License-Identifier: GPL-2.0

//! The part of QEMU's plugin interface, version 4, that the tracer uses.

use std::ffi::{c_char, c_int, c_uint, c_void};

pub type Handle = *mut c_void;
pub type OnExecute = extern "C" fn(cpu: c_uint, data: usize);

pub const READS_REGISTERS: c_int = 1;
pub const IF_NOT_EQUAL: c_int = 3;

/// A `GArray` or a `GByteArray`.
#[repr(C)]
pub struct Array<T> {
    pub data: *mut T,
    pub length: c_uint,
}

#[repr(C)]
pub struct Register {
    pub handle: Handle,
    pub name: *const c_char,
    pub feature: *const c_char,
}

/// A word for each CPU that generated code can test without a call.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Flag {
    pub scoreboard: usize,
    pub offset: usize,
}

unsafe extern "C" {
    pub fn qemu_plugin_register_vcpu_tb_trans_cb(id: u64, callback: extern "C" fn(u64, Handle));
    pub fn qemu_plugin_tb_n_insns(block: Handle) -> usize;
    pub fn qemu_plugin_tb_get_insn(block: Handle, index: usize) -> Handle;
    pub fn qemu_plugin_insn_vaddr(instruction: Handle) -> u64;
    pub fn qemu_plugin_insn_data(instruction: Handle, bytes: *mut u8, room: usize) -> usize;
    pub fn qemu_plugin_register_vcpu_insn_exec_cb(
        instruction: Handle,
        callback: OnExecute,
        flags: c_int,
        data: usize,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_cond_cb(
        instruction: Handle,
        callback: OnExecute,
        flags: c_int,
        condition: c_int,
        flag: Flag,
        operand: u64,
        data: usize,
    );
    pub fn qemu_plugin_scoreboard_new(size: usize) -> usize;
    pub fn qemu_plugin_u64_set(flag: Flag, cpu: c_uint, value: u64);
    pub fn qemu_plugin_get_registers() -> &'static Array<Register>;
    pub fn qemu_plugin_read_register(register: usize, bytes: *mut Array<u8>) -> c_int;
    pub fn g_byte_array_new() -> *mut Array<u8>;
    pub fn g_byte_array_unref(array: *mut Array<u8>);
}
