// SPDX-License-Identifier: GPL-2.0

/* Memory cgroups. */

#ifdef CONFIG_MEMCG
unsigned long long pageinit_memory_cgroup(void)
{
	struct cgroup_subsys_state *css;

	guard(preempt)();
	css = task_css_check(current, memory_cgrp_id, true);
	if (!css->parent || !cgroup_subsys_on_dfl(memory_cgrp_subsys))
		return 0;
	return cgroup_id(css->cgroup);
}

struct mem_cgroup *pageinit_get_memory_cgroup(unsigned long long id)
{
	struct cgroup_subsys_state *css;
	struct cgroup *cgroup;

	if (!memcg_kmem_online())
		return NULL;
	cgroup = cgroup_get_from_id(id);
	if (IS_ERR(cgroup))
		return NULL;
	css = cgroup_get_e_css(cgroup, &memory_cgrp_subsys);
	cgroup_put(cgroup);
	return mem_cgroup_from_css(css);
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

void pageinit_forget_memory_high(void)
{
}
#endif

struct mem_cgroup *pageinit_set_active_memcg(struct mem_cgroup *memcg)
{
	return set_active_memcg(memcg);
}

bool pageinit_is_charged(struct page *page)
{
	return PageMemcgKmem(page);
}

void pageinit_put_memory_cgroup(struct mem_cgroup *memcg)
{
	mem_cgroup_put(memcg);
}
