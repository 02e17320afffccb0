# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_TRACE_IMC_RUST) += trace_imc_rust.o
