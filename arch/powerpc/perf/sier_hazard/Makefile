# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_SIER_HAZARD_RUST) += sier_hazard_rust.o
