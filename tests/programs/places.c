// SPDX-License-Identifier: GPL-2.0
/* Three faults on the heap: a list of large nodes, a hash table, and two counters in a line. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#define PLACES 4096
#define BUCKETS 256

struct place {
	struct place *next;
	char name[64];
	long x, y;
};

struct entry {
	struct entry *chain;
	long key;
	struct place *place;
};

struct table {
	struct entry **buckets;
};

struct counters {
	long hits, misses;
};

static struct counters *counters;

__attribute__((noipa)) long sum_heights(const struct place *place)
{
	long sum = 0;

	for (; place; place = place->next)
		sum += place->y;
	return sum;
}

__attribute__((noipa)) struct place *find(const struct table *table, long key)
{
	struct entry *entry = table->buckets[key % BUCKETS];

	while (entry->key != key)
		entry = entry->chain;
	return entry->place;
}

static void move_to(int cpu, const char *name)
{
	cpu_set_t cpus = {};

	CPU_SET(cpu, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	pthread_setname_np(pthread_self(), name);
}

static void *count_hits(void *unused)
{
	move_to(0, "hitter");
	for (int i = 0; i < 12000000; i++)
		__atomic_fetch_add(&counters->hits, 1, __ATOMIC_RELAXED);
	return NULL;
}

static void *count_misses(void *unused)
{
	move_to(1, "misser");
	for (int i = 0; i < 12000000; i++)
		__atomic_fetch_add(&counters->misses, 1, __ATOMIC_RELAXED);
	return NULL;
}

int main(void)
{
	struct table table = { calloc(BUCKETS, sizeof(*table.buckets)) };
	struct place *places = NULL;
	pthread_t hitter, misser;

	for (long key = 0; key < PLACES; key++) {
		struct place *place = malloc(sizeof(*place));
		struct entry *entry = malloc(sizeof(*entry));

		*place = (struct place){ .next = places, .y = key };
		*entry = (struct entry){ table.buckets[key % BUCKETS], key, place };
		places = place;
		table.buckets[key % BUCKETS] = entry;
	}
	for (int round = 0; round < 4000; round++)
		sum_heights(places);
	for (long i = 0; i < 900000; i++)
		find(&table, i * 7 % PLACES);

	counters = aligned_alloc(64, 64);
	*counters = (struct counters){};
	pthread_create(&hitter, NULL, count_hits, NULL);
	pthread_create(&misser, NULL, count_misses, NULL);
	pthread_join(hitter, NULL);
	pthread_join(misser, NULL);
}
