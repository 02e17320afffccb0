// SPDX-License-Identifier: GPL-2.0
/*
 * Lets a second driver serve a PMU that stays registered.
 *
 * Only the callbacks that need an event change hands, and only while there is
 * none. The core calls the others through contexts that outlive their events.
 */

#include <linux/delay.h>
#include <linux/device.h>
#include <linux/module.h>
#include <linux/perf_handover.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

/* Decides between a hand-over and a new event. */
static DEFINE_MUTEX(handover_lock);
static LIST_HEAD(handovers);

static void copy_callbacks(struct pmu *to, const struct pmu *from)
{
	to->task_ctx_nr = from->task_ctx_nr;
	to->capabilities = from->capabilities;
	to->add = from->add;
	to->del = from->del;
	to->start = from->start;
	to->stop = from->stop;
	to->read = from->read;
	to->check_period = from->check_period;
	WRITE_ONCE(to->sched_task, from->sched_task);
}

/* The core pairs its own references to pmu->module, so that field cannot name the server. */
static bool try_hold_driver(struct perf_handover *handover)
{
	guard(mutex)(&handover_lock);

#ifdef CONFIG_MODULES
	struct module *module = handover->server ? handover->server->module : NULL;

	/* One that is loading may still fail, and would have to give the PMU back. */
	if (module && (module->state != MODULE_STATE_LIVE || !try_module_get(module)))
		return false;
#endif
	atomic_inc(&handover->events);
	return true;
}

static void release_driver(struct perf_handover *handover)
{
	if (handover->server)
		module_put(handover->server->module);
	if (atomic_dec_and_test(&handover->events))
		wake_up_var(&handover->events);
}

static void handover_destroy(struct perf_event *event)
{
	struct perf_handover *handover = event->pmu->handover;
	void (*destroy)(struct perf_event *event) = READ_ONCE(handover->destroy);

	if (destroy)
		destroy(event);
	release_driver(handover);
}

static int handover_event_init(struct perf_event *event)
{
	struct perf_handover *handover = event->pmu->handover;
	int ret;

	if (event->attr.type != event->pmu->type)
		return -ENOENT;

	/* Nothing announces that a module has come or gone without taking a lock of its own. */
	while (!try_hold_driver(handover)) {
		if (fatal_signal_pending(current))
			return -EINTR;
		fsleep(USEC_PER_MSEC);
	}

	ret = (handover->server ?: &handover->owner)->event_init(event);
	if (ret) {
		release_driver(handover);
		return ret;
	}

	WRITE_ONCE(handover->destroy, event->destroy);
	event->destroy = handover_destroy;
	return 0;
}

/**
 * perf_handover_register - register a PMU for good, and offer it to other drivers
 * @pmu: the PMU, all of whose events get the same destructor or none
 * @name: its name
 *
 * Return: 0 or an error number.
 */
int perf_handover_register(struct pmu *pmu, const char *name)
{
	struct perf_handover *handover = kzalloc_obj(*handover);
	int ret;

	if (!handover)
		return -ENOMEM;

	handover->pmu = pmu;
	handover->owner.event_init = pmu->event_init;
	pmu->event_init = handover_event_init;
	pmu->handover = handover;

	ret = perf_pmu_register(pmu, name, -1);
	if (ret) {
		pmu->event_init = handover->owner.event_init;
		pmu->handover = NULL;
		kfree(handover);
		return ret;
	}

	guard(mutex)(&handover_lock);
	list_add(&handover->entry, &handovers);
	return 0;
}

static void remove_files(struct perf_handover *handover, const struct pmu *server)
{
	unsigned int i;

	for_each_set_bit(i, &handover->merged, BITS_PER_LONG)
		sysfs_unmerge_group(&handover->pmu->dev->kobj, server->attr_groups[i]);
	for_each_set_bit(i, &handover->created, BITS_PER_LONG)
		sysfs_remove_group(&handover->pmu->dev->kobj, server->attr_groups[i]);
	handover->merged = 0;
	handover->created = 0;
}

static int add_files(struct perf_handover *handover, const struct pmu *server)
{
	struct device *dev = handover->pmu->dev;

	for (unsigned int i = 0; dev && i < BITS_PER_LONG && server->attr_groups[i]; i++) {
		unsigned long *added = &handover->merged;
		int ret = sysfs_merge_group(&dev->kobj, server->attr_groups[i]);

		if (ret == -ENOENT) {
			added = &handover->created;
			ret = sysfs_create_group(&dev->kobj, server->attr_groups[i]);
		}
		if (ret) {
			remove_files(handover, server);
			return ret;
		}
		__set_bit(i, added);
	}
	return 0;
}

/* A built-in server can come before the PMU has a directory. */
static int __init add_early_files(void)
{
	struct perf_handover *handover;

	guard(mutex)(&handover_lock);

	list_for_each_entry(handover, &handovers, entry) {
		if (handover->server && !handover->merged && !handover->created)
			WARN_ON(add_files(handover, handover->server));
	}
	return 0;
}
late_initcall(add_early_files);

/**
 * perf_handover_begin - serve a PMU in place of the driver that registered it
 * @name: the name that was given to perf_handover_register()
 * @server: the callbacks, the module, and the sysfs groups to add; never registered itself
 *
 * While the module is loading or unloading, opening an event waits.
 *
 * Return: the argument for perf_handover_end(), -ENODEV if no such PMU is on
 * offer, -EBUSY if it has events or another server, or an error from sysfs.
 */
struct perf_handover *perf_handover_begin(const char *name, const struct pmu *server)
{
	struct perf_handover *handover;
	int ret;

	guard(mutex)(&handover_lock);

	list_for_each_entry(handover, &handovers, entry) {
		if (strcmp(handover->pmu->name, name))
			continue;
		if (handover->server || atomic_read_acquire(&handover->events))
			return ERR_PTR(-EBUSY);

		ret = add_files(handover, server);
		if (ret)
			return ERR_PTR(ret);

		handover->server = server;
		copy_callbacks(&handover->owner, handover->pmu);
		copy_callbacks(handover->pmu, server);
		return handover;
	}
	return ERR_PTR(-ENODEV);
}
EXPORT_SYMBOL_GPL(perf_handover_begin);

/**
 * perf_handover_end - give a PMU back
 * @handover: the result of perf_handover_begin()
 *
 * Waits until the server has no events, which is so at once when its module is
 * unloaded or fails to load.
 */
void perf_handover_end(struct perf_handover *handover)
{
	mutex_lock(&handover_lock);
	wait_var_event_mutex(&handover->events, !atomic_read_acquire(&handover->events),
			     &handover_lock);

	copy_callbacks(handover->pmu, &handover->owner);
	remove_files(handover, handover->server);
	handover->server = NULL;
	mutex_unlock(&handover_lock);
}
EXPORT_SYMBOL_GPL(perf_handover_end);
