// SPDX-License-Identifier: GPL-2.0
/* One function of the user's that the compiler puts into another. */
struct place {
	volatile long x, y;
};

static long height(const struct place *place)
{
	return place->y; /* the load, on a line(with what looks like a list of parameters) that is too long for a screen */
}

long doubled(const struct place *place)
{
	return 2 * height(place); /* the call */
}

int main(void)
{
}
