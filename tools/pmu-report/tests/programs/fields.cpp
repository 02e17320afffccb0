// SPDX-License-Identifier: GPL-2.0
// As in fields.c.
#include <atomic>
#include <list>
#include <memory>
#include <vector>

#define CASE extern "C" __attribute__((noinline))

namespace geo
{
struct shape {
	long id;
};

struct place : shape {
	long x, y;
	std::atomic<long> visits;
	std::unique_ptr<place> twin;
	std::vector<shape> parts;
};
}

CASE long inherited(const geo::place &place) /* geo::place.id */
{
	return place.id;
}

CASE void atomic(geo::place *place) /* geo::place.visits */
{
	place->visits++; // the user's line
}

CASE long owned(const geo::place &place) /* geo::place.twin geo::place.y */
{
	return place.twin->y;
}

CASE long element(const geo::place &place, long i) /* geo::place.parts geo::shape.id */
{
	return place.parts[i].id;
}

CASE long listed(std::list<geo::place>::iterator at) /* geo::place.y */
{
	const geo::place &place = *at;

	return place.y;
}

int main()
{
}
