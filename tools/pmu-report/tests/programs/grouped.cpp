// SPDX-License-Identifier: GPL-2.0
// Members that lie in a base class, and in a structure and a union without names.
struct shape {
	long id, colour;
};

struct place : shape {
	long x;
	struct {
		char name[56];
		union {
			long height;
		};
	};
};

extern "C" long sum(const place *place)
{
	return place->colour + place->height;
}

int main()
{
}
