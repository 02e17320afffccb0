# SPDX-License-Identifier: GPL-2.0

obj-m += rust_pmu_example.o rust_pmu_hostile.o
