// SPDX-License-Identifier: GPL-2.0
/*
 * Shows its own stack from a signal handler, below qsort(): as the C library unwinds it, and as a
 * sample would hold it.
 */
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

extern char *__libc_stack_end;

static void show(int signal)
{
	/* In perf's order. */
	static const int numbers[] = { REG_RBX, REG_RBP, REG_RSP, REG_RIP };
	static ucontext_t context;
	static void *callers[64];
	FILE *stack = fopen("stack", "w"), *maps = fopen("/proc/self/maps", "r");
	int count = backtrace(callers, 64), c;
	char *bottom;

	getcontext(&context);
	bottom = (char *)context.uc_mcontext.gregs[REG_RSP];
	fwrite(bottom, 8, (__libc_stack_end - bottom) / 8, stack);
	for (int i = 0; i < 4; i++)
		printf("%llx ", context.uc_mcontext.gregs[numbers[i]]);
	printf("\n");
	for (int i = 1; i < count; i++)
		printf("%p ", callers[i]);
	printf("\n");
	while ((c = getc(maps)) != EOF)
		putchar(c);
	exit(0);
}

static int compare(const void *a, const void *b)
{
	return raise(SIGUSR1) + 1;
}

int main(void)
{
	int numbers[8] = {};

	signal(SIGUSR1, show);
	qsort(numbers, 8, sizeof(*numbers), compare);
	return 1;
}
