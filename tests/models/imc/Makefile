# SPDX-License-Identifier: GPL-2.0

obj-y += imc_model.o imc_model_glue.o imc_model_nodes.dtb.o
