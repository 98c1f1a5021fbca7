// SPDX-License-Identifier: GPL-2.0

/* Memory cgroups, and the OOM killer. */

bool pageinit_oom_is_global(struct oom_control *control)
{
	/* SysRq asks with an order of -1. */
	return !control->memcg && control->order >= 0;
}

bool pageinit_oom_may_kill(struct oom_control *control)
{
	return control->gfp_mask & __GFP_FS;
}

bool pageinit_oom_can_use(struct oom_control *control, unsigned int node)
{
	if (node >= nr_node_ids || !node_isset(node, cpuset_current_mems_allowed))
		return false;
	return !control->nodemask || node_isset(node, *control->nodemask);
}

#ifdef CONFIG_MEMCG
/* The number of the calling task's, or 0 for the root. */
unsigned long long pageinit_memory_cgroup(void)
{
	struct cgroup_subsys_state *css;

	guard(preempt)();
	css = task_css_check(current, memory_cgrp_id, true);
	if (!css->parent || !cgroup_subsys_on_dfl(memory_cgrp_subsys))
		return 0;
	return cgroup_id(css->cgroup);
}

/* Unlike cgroup_get_from_id(), this sees past the calling task's namespace. */
struct mem_cgroup *pageinit_get_memory_cgroup(unsigned long long id)
{
	struct cgroup_subsys_state *root, *css;

	if (!memcg_kmem_online())
		return NULL;
	guard(rcu)();
	for (root = task_css(current, memory_cgrp_id); root->parent; root = root->parent)
		;
	css_for_each_descendant_pre(css, root) {
		if (cgroup_id(css->cgroup) == id && css_tryget_online(css))
			return mem_cgroup_from_css(css);
	}
	return NULL;
}

bool pageinit_memcg_is_over_limit(struct mem_cgroup *memcg)
{
	return page_counter_read(&memcg->memory) > READ_ONCE(memcg->memory.max);
}

void pageinit_forget_memory_high(void)
{
	current->memcg_nr_pages_over_high = 0;
}
#else
unsigned long long pageinit_memory_cgroup(void)
{
	return 0;
}

struct mem_cgroup *pageinit_get_memory_cgroup(unsigned long long id)
{
	return NULL;
}

bool pageinit_memcg_is_over_limit(struct mem_cgroup *memcg)
{
	return false;
}

void pageinit_forget_memory_high(void)
{
}
#endif

struct mem_cgroup *pageinit_parent_memcg(struct mem_cgroup *memcg)
{
	return parent_mem_cgroup(memcg);
}

struct mem_cgroup *pageinit_set_active_memcg(struct mem_cgroup *memcg)
{
	return set_active_memcg(memcg);
}

void pageinit_put_memory_cgroup(struct mem_cgroup *memcg)
{
	mem_cgroup_put(memcg);
}

/* Returns the old nodemask, which the OOM killer of a cgroup clears. */
void *pageinit_oom_control_for(struct oom_control *control, struct mem_cgroup *memcg,
			       void *nodemask)
{
	void *old = (void *)control->nodemask;

	control->memcg = memcg;
	control->nodemask = nodemask;
	control->chosen = NULL;
	return old;
}
