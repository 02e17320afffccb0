# SPDX-License-Identifier: GPL-2.0

obj-y += ibs_model.o glue.o instruction_glue.o
