// SPDX-License-Identifier: GPL-2.0
/*
 * Lets a second driver serve a PMU that stays registered.
 *
 * Only the callbacks that need an event change hands, and only while there is
 * none. The core calls the others through contexts that outlive their events.
 */

#include <linux/device.h>
#include <linux/module.h>
#include <linux/perf_handover.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

/**
 * struct perf_handover - who serves a PMU
 * @entry: in the list of PMUs that are on offer
 * @pmu: the registered PMU
 * @name: its name
 * @owner: the callbacks of the driver that registered it
 * @server: those of the driver that it is handed to, or NULL
 * @destroy: what the serving driver sets as the destructor of its events
 * @events: how many events exist, from before ->event_init() until after @destroy
 * @merged: a bit for each sysfs group of @server that went into a directory of @owner
 * @created: a bit for each that has a directory of its own
 */
struct perf_handover {
	struct list_head entry;
	struct pmu *pmu;
	const char *name;
	struct pmu owner;
	const struct pmu *server;
	void (*destroy)(struct perf_event *event);
	unsigned int events;
	unsigned long merged;
	unsigned long created;
};

/* Protects all of them, and decides between a hand-over and a new event. */
static DEFINE_MUTEX(handover_lock);
static LIST_HEAD(handovers);

static void copy_callbacks(struct pmu *to, const struct pmu *from)
{
	to->driver_data = from->driver_data;
	to->capabilities = from->capabilities;
	to->add = from->add;
	to->del = from->del;
	to->start = from->start;
	to->stop = from->stop;
	to->read = from->read;
	to->check_period = from->check_period;
	WRITE_ONCE(to->sched_task, from->sched_task);
}

static struct perf_handover *handover_of(const struct pmu *pmu)
{
	struct perf_handover *handover;

	guard(mutex)(&handover_lock);

	list_for_each_entry(handover, &handovers, entry) {
		if (handover->pmu == pmu)
			return handover;
	}
	return NULL;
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
	handover->events++;
	return true;
}

static void release_driver(struct perf_handover *handover)
{
	guard(mutex)(&handover_lock);

	if (handover->server)
		module_put(handover->server->module);
	if (!--handover->events)
		wake_up_var_locked(&handover->events, &handover_lock);
}

static void handover_destroy(struct perf_event *event)
{
	struct perf_handover *handover = handover_of(event->pmu);
	void (*destroy)(struct perf_event *event) = READ_ONCE(handover->destroy);

	if (destroy)
		destroy(event);
	release_driver(handover);
}

static int handover_event_init(struct perf_event *event)
{
	struct perf_handover *handover;
	int ret;

	if (event->attr.type != event->pmu->type)
		return -ENOENT;

	handover = handover_of(event->pmu);
	if (!try_hold_driver(handover))
		return -EPROBE_DEFER;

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
	handover->name = name;
	handover->owner.event_init = pmu->event_init;
	pmu->event_init = handover_event_init;
	scoped_guard(mutex, &handover_lock)
		list_add(&handover->entry, &handovers);

	ret = perf_pmu_register(pmu, name, -1);
	if (ret) {
		scoped_guard(mutex, &handover_lock)
			list_del(&handover->entry);
		pmu->event_init = handover->owner.event_init;
		kfree(handover);
	}
	return ret;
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

static bool has_file(struct kernfs_node *directory, const char *name)
{
	struct kernfs_node *file = sysfs_get_dirent(directory, name);

	sysfs_put(file);
	return file;
}

/* When sysfs fails on a name that is taken, it removes the file that has it. So look first. */
static bool is_taken(struct kernfs_node *top, const struct attribute_group *group)
{
	struct kernfs_node *directory = group->name ? sysfs_get_dirent(top, group->name) :
						      sysfs_get(top);
	bool taken = false;

	for (struct attribute **file = group->attrs; directory && *file; file++)
		taken |= has_file(directory, (*file)->name);
	sysfs_put(directory);
	return taken;
}

static int add_files(struct perf_handover *handover, const struct pmu *server)
{
	struct device *dev = handover->pmu->dev;

	for (unsigned int i = 0; dev && i < BITS_PER_LONG && server->attr_groups[i]; i++) {
		const struct attribute_group *group = server->attr_groups[i];
		bool merge = group->name && has_file(dev->kobj.sd, group->name);
		int ret;

		if (is_taken(dev->kobj.sd, group))
			ret = -EEXIST;
		else if (merge)
			ret = sysfs_merge_group(&dev->kobj, group);
		else
			ret = sysfs_create_group(&dev->kobj, group);
		if (ret) {
			remove_files(handover, server);
			return ret;
		}
		__set_bit(i, merge ? &handover->merged : &handover->created);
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
 * While the module is loading or unloading, creating an event fails with
 * -EPROBE_DEFER, and perf_event_open() tries again.
 *
 * Return: the argument for perf_handover_end(), -ENODEV if no such PMU is on
 * offer, -EINVAL if it is of another context, -EBUSY if it has events or another
 * server, -EEXIST if it has one of the files, or an error from sysfs.
 */
struct perf_handover *perf_handover_begin(const char *name, const struct pmu *server)
{
	struct perf_handover *handover;
	int ret;

	guard(mutex)(&handover_lock);

	list_for_each_entry(handover, &handovers, entry) {
		if (strcmp(handover->name, name))
			continue;
		/* The core picks its locks by this, before an event holds the driver. */
		if (server->task_ctx_nr != handover->pmu->task_ctx_nr)
			return ERR_PTR(-EINVAL);
		if (handover->server || handover->events)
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
	wait_var_event_mutex(&handover->events, !handover->events, &handover_lock);

	copy_callbacks(handover->pmu, &handover->owner);
	remove_files(handover, handover->server);
	handover->server = NULL;
	mutex_unlock(&handover_lock);
}
