// SPDX-License-Identifier: GPL-2.0
// The faults of places.c, behind the containers of the standard library.
#include <atomic>
#include <list>
#include <memory>
#include <sched.h>
#include <string>
#include <thread>
#include <unordered_map>

struct place {
	std::string name, country;
	long x, y;
};

struct visit {
	long first, count;
};

struct alignas(64) counters {
	std::atomic<long> hits, misses;
};

[[gnu::noipa]] long sum_area(const std::list<place> &places)
{
	long sum = 0;

	for (const place &place : places)
		sum += place.x * place.y;
	return sum;
}

[[gnu::noipa]] long count_visits(const std::unordered_map<int, visit> &visits, int key)
{
	const visit &visit = visits.find(key)->second;

	return visit.count - visit.first;
}

static void move_to(int cpu)
{
	cpu_set_t cpus = {};

	CPU_SET(cpu, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

[[gnu::noipa]] void count_hits(counters *shared)
{
	move_to(0);
	for (int i = 0; i < 34000000; i++)
		shared->hits++;
}

[[gnu::noipa]] void count_misses(counters *shared)
{
	move_to(1);
	for (int i = 0; i < 34000000; i++)
		shared->misses++;
}

int main()
{
	std::list<place> places(4096);
	std::unordered_map<int, visit> visits;
	auto shared = std::make_unique<counters>();

	for (int key = 0; key < 4096; key++)
		visits[key] = {};
	for (int round = 0; round < 4000; round++)
		sum_area(places);
	for (int i = 0; i < 6000000; i++)
		count_visits(visits, i * 7 % 4096);

	std::thread hitter(count_hits, shared.get()), misser(count_misses, shared.get());
	hitter.join();
	misser.join();
}
