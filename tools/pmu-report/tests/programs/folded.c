// SPDX-License-Identifier: GPL-2.0
/* The first two have the same code, so a linker may keep one for both. */
struct place {
	long x, y;
};

struct visit {
	long first, count;
};

long y_of(const struct place *place)
{
	return place->y;
}

long count_of(const struct visit *visit)
{
	return visit->count;
}

long x_of(const struct place *place)
{
	return place->x;
}

int main(void)
{
}
