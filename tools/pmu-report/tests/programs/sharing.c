// SPDX-License-Identifier: GPL-2.0
/* A badly used array, a falsely shared cache line, and a function that is inlined twice. */
#include <stdlib.h>

volatile int matrix[1024][1024];
const long weights[64] = { 1, 2, 3 };
struct {
	volatile long left, right;
} counters __attribute__((aligned(64))) = { 1, 1 };

static inline int cell(int row, int column)
{
	return matrix[row][column]; /* the miss */
}

__attribute__((noinline)) long by_column(void)
{
	long sum = 0;

	for (int column = 0; column < 1024; column++)
		for (int row = 0; row < 1024; row++)
			sum += cell(row, column);
	return sum;
}

__attribute__((noinline)) long diagonal(int size)
{
	long sum = 0;

	for (int i = 0; i < size; i++)
		sum += cell(i, i) * weights[i % 64];
	return sum;
}

static __attribute__((noinline)) void count(volatile long *counter)
{
	++*counter; /* the shared store */
}

int main(int argc, char **argv)
{
	count(&counters.left);
	count(&counters.right);
	return by_column() + diagonal(atoi(argv[argc - 1])); /* the calls */
}
