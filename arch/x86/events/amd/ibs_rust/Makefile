# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_AMD_IBS_RUST)	+= amd_ibs_rust.o
amd_ibs_rust-y			:= amd_ibs.o shims.o
