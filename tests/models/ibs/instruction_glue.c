// SPDX-License-Identifier: GPL-2.0
/* Takes an interrupted instruction apart with the kernel's decoder. */

#include <linux/init.h>
#include <linux/uaccess.h>

#include <asm/insn-eval.h>

#include "glue.h"

static bool decoding __ro_after_init;

static int __init parse_decoding(char *text)
{
	return kstrtobool(text, &decoding);
}
early_param("ibs_model_decodes", parse_decoding);

bool ibs_model_is_decoding(void)
{
	return decoding;
}

static bool peek(void *to, unsigned long from, size_t size)
{
	if (from < TASK_SIZE_MAX)
		return !copy_from_user_nofault(to, (void __user *)from, size);
	return !copy_from_kernel_nofault(to, (void *)from, size);
}

/* Returns 0 for memory that cannot be read. */
u64 ibs_model_peek(u64 address)
{
	u64 word;

	return peek(&word, address, sizeof(word)) ? word : 0;
}

/* Leaves the result alone if it fails. */
void ibs_model_decode(struct pt_regs *regs, struct ibs_model_instruction *out)
{
	u8 bytes[MAX_INSN_SIZE];
	struct insn insn;

	if (!peek(bytes, regs->ip, sizeof(bytes)) ||
	    insn_decode(&insn, bytes, sizeof(bytes), INSN_MODE_64))
		return;

	*out = (struct ibs_model_instruction) {
		.next_ip = regs->ip + insn.length,
		.flags = regs->flags,
		.immediate = insn.immediate.value,
		.opcode = insn.opcode.bytes[insn.opcode.nbytes - 1],
		.map = insn.vex_prefix.nbytes ? 1 : insn.opcode.nbytes - 1,
		.extension = X86_MODRM_REG(insn.modrm.value),
		.has_memory = insn.modrm.nbytes && X86_MODRM_MOD(insn.modrm.value) != 3,
	};
	if (out->has_memory) {
		out->operand = (unsigned long)insn_get_addr_ref(&insn, regs);
	} else if (insn.modrm.nbytes) {
		int offset = insn_get_modrm_rm_off(&insn, regs);

		out->operand = offset < 0 ? 0 : regs_get_register(regs, offset);
	}
}
