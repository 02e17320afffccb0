// SPDX-License-Identifier: GPL-2.0
/* The comment after each CASE lists all the fields that it touches and that can be told. */
#include <stddef.h>

#define CASE __attribute__((noinline, used))

struct point {
	int x, y;
};

struct place {
	struct place *next;
	char kind;
	struct point corner;
	char name[64];
	long height;
	struct table *table;
};

_Static_assert(offsetof(struct place, corner) == 12 && offsetof(struct place, height) == 88 &&
	       sizeof(struct place) == 104, "the test of layouts expects these");

typedef struct {
	long key, value, spare[5];
} slot;

struct table {
	slot *slots;
	struct place **buckets;
	unsigned int is_full : 1, is_sorted : 1, : 14, age : 8;
	union {
		long number;
		struct place *first;
	} either;
	union {
		struct point *point;
		slot *slot;
	} any;
	long before[4], after[4];
};

struct packet {
	long length;
	long words[];
};

struct place *home;
struct place places[8];
struct {
	long left, right;
} pair;

CASE long walk(struct place *p) /* place.height place.next */
{
	long sum = 0;

	for (; p; p = p->next)
		sum += p->height;
	return sum;
}

CASE int nested(struct place *p) /* place.corner.y */
{
	return p->corner.y;
}

CASE long chain(struct place *p) /* place.next place.table table.slots slot.value */
{
	return p->next->table->slots->value;
}

CASE long indexed(struct table *t, int i) /* table.slots slot.value */
{
	return t->slots[i].value;
}

CASE long bucket(struct table *t, long i) /* table.buckets table.buckets[] place.height */
{
	return t->buckets[i & 63]->height;
}

CASE int letter(struct place *p, long i) /* place.name[] */
{
	return p->name[i];
}

CASE long flexible(struct packet *p, long i) /* packet.words[] */
{
	return p->words[i];
}

CASE long from_global(void) /* home place.height */
{
	return home->height;
}

CASE int from_global_array(long i) /* place.table table.slots slot.key */
{
	return places[i].table->slots->key == 1;
}

CASE int bits(struct table *t) /* table.age */
{
	return t->age;
}

CASE void shared_byte(struct table *t) /* table.{is_full|is_sorted} */
{
	t->is_sorted = 1;
}

CASE long one_pointer(struct table *t) /* table.either.{number|first} place.height */
{
	return t->either.first->height;
}

CASE long two_pointers(struct table *t) /* table.any.{point|slot} */
{
	return t->any.slot->key;
}

CASE long look_back(struct table *t, long i) /* */
{
	return t->after[i - 1];
}

CASE long untyped(void *p) /* */
{
	return ((slot *)p)->value;
}

CASE long beyond(struct point *p) /* */
{
	return *(int *)(p + 1);
}

CASE long either_type(struct place *p, struct table *t, int which) /* */
{
	return *(volatile long *)(which ? (void *)p : (void *)t);
}

CASE struct place *fetch(void) /* home */
{
	return *(struct place *volatile *)&home;
}

CASE long from_result(void) /* place.height */
{
	return fetch()->height;
}

CASE int on_stack(void) /* point.y */
{
	volatile struct point point;

	point.y = 1;
	return point.y;
}

CASE long in_switch(struct place *p, int which) /* place.table table.slots table.before[] table.after[] table.buckets table.age */
{
	void *hidden = p->table;

	switch (which) {
	case 0: return ((struct table *)hidden)->slots != 0;
	case 1: return ((struct table *)hidden)->before[1] * 3;
	case 2: return ((struct table *)hidden)->after[2] + 7;
	case 3: return ((struct table *)hidden)->buckets == 0;
	case 4: return ((struct table *)hidden)->age;
	}
	return (long)hidden;
}

int main(void)
{
}
