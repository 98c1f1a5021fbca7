// SPDX-License-Identifier: GPL-2.0

/* Tasks, CPUs, time and this module. */

void pageinit_cond_resched(void)
{
	cond_resched();
}

void pageinit_sleep(unsigned long micros)
{
	fsleep(micros);
}

void pageinit_stall(void)
{
	mdelay(200);
}

unsigned long long pageinit_now(void)
{
	return ktime_get_ns();
}

unsigned long long pageinit_now_anywhere(void)
{
	return ktime_get_mono_fast_ns();
}

long long pageinit_unix_time(void)
{
	return ktime_get_real_seconds();
}

void pageinit_synchronize_rcu(void)
{
	synchronize_rcu();
}

void pageinit_synchronize_rcu_expedited(void)
{
	synchronize_rcu_expedited();
}

void pageinit_expedite_rcu(bool begins)
{
#ifndef CONFIG_TINY_RCU
	/* They are exported, but their header is RCU's own. */
	extern void rcu_expedite_gp(void), rcu_unexpedite_gp(void);

	if (begins)
		rcu_expedite_gp();
	else
		rcu_unexpedite_gp();
#endif
}

bool pageinit_debugfs_locked_down(void)
{
	return security_locked_down(LOCKDOWN_DEBUGFS);
}

bool pageinit_tracing_locked_down(void)
{
	return security_locked_down(LOCKDOWN_TRACEFS);
}

bool pageinit_tracing_ref_set(void)
{
	return page_ref_tracepoint_active(page_ref_set);
}

bool pageinit_try_module_get(void)
{
	return try_module_get(THIS_MODULE);
}

bool pageinit_is_xen_pv(void)
{
	return xen_pv_domain();
}

bool pageinit_memory_is_encrypted(void)
{
	return pgprot_val(pgprot_decrypted(PAGE_KERNEL)) != pgprot_val(PAGE_KERNEL);
}

int pageinit_notifier_from_errno(int error)
{
	return notifier_from_errno(error);
}

#ifdef CONFIG_TASKS_RCU_GENERIC
void pageinit_synchronize_rcu_tasks(void)
{
	synchronize_rcu_tasks();
}
#else
void pageinit_synchronize_rcu_tasks(void)
{
	synchronize_rcu();
}
#endif

unsigned long pageinit_task_id(void)
{
	return (unsigned long)current;
}

bool pageinit_is_admin(void)
{
	return capable(CAP_SYS_ADMIN);
}

bool pageinit_is_killed(void)
{
	return fatal_signal_pending(current);
}

bool pageinit_is_atomic(void)
{
	if (!IS_ENABLED(CONFIG_PREEMPT_COUNT) || preempt_count() || rcu_preempt_depth())
		return true;
	return pagefault_disabled() || !task_is_running(current);
}

bool pageinit_kthread_should_stop(void)
{
	return (current->flags & PF_KTHREAD) && kthread_should_stop();
}

void pageinit_sleep_interruptible(unsigned int ms)
{
	msleep_interruptible(ms);
}

unsigned long pageinit_pending_signals(struct task_struct *task)
{
	unsigned long own = task->pending.signal.sig[0];
	unsigned long shared = task->signal->shared_pending.signal.sig[0];

	return (own | shared) & ~task->blocked.sig[0];
}

bool pageinit_freezing(struct task_struct *task)
{
	return freezing(task);
}

void pageinit_make_idle(struct task_struct *task)
{
	struct sched_attr attributes = { .sched_policy = SCHED_IDLE };

	sched_setattr_nocheck(task, &attributes);
}

void pageinit_prefer_cpus(struct task_struct *task, const unsigned int *cpus, unsigned long count)
{
	cpumask_var_t mask;

	if (!zalloc_cpumask_var(&mask, GFP_KERNEL))
		return;
	while (count--)
		cpumask_set_cpu(min(cpus[count], nr_cpu_ids - 1), mask);
	kthread_affine_preferred(task, mask);
	free_cpumask_var(mask);
}

void pageinit_make_normal(struct task_struct *task)
{
	sched_set_normal(task, 0);
	set_cpus_allowed_ptr(task, cpu_possible_mask);
}

unsigned long pageinit_instruction_pointer(struct pt_regs *regs)
{
	return instruction_pointer(regs);
}

bool pageinit_regs_irqs_disabled(struct pt_regs *regs)
{
	return regs_irqs_disabled(regs);
}

/* A number that is too high stands for the last CPU. */
#define SOME_CPU(cpu) min(cpu, nr_cpu_ids - 1)

unsigned int pageinit_current_cpu(void)
{
	return raw_smp_processor_id();
}

unsigned int pageinit_nr_cpu_ids(void)
{
	return nr_cpu_ids;
}

unsigned int pageinit_num_online_cpus(void)
{
	return num_online_cpus();
}

bool pageinit_cpu_online(unsigned int cpu)
{
	return cpu_online(SOME_CPU(cpu));
}

bool pageinit_cpu_is_isolated(unsigned int cpu)
{
	guard(rcu)();
	return !housekeeping_cpu(SOME_CPU(cpu), HK_TYPE_DOMAIN) ||
	       !housekeeping_cpu(SOME_CPU(cpu), HK_TYPE_TICK);
}

int pageinit_cpu_distance(unsigned int cpu, unsigned int node)
{
	return node < nr_node_ids ? node_distance(cpu_to_node(SOME_CPU(cpu)), node) : 0;
}

unsigned int pageinit_cpu_core(unsigned int cpu)
{
	return cpumask_first(topology_sibling_cpumask(SOME_CPU(cpu)));
}

void pageinit_preempt_disable(void)
{
	preempt_disable();
}

void pageinit_preempt_enable(void)
{
	preempt_enable();
}

unsigned long pageinit_local_irq_save(void)
{
	unsigned long flags;

	local_irq_save(flags);
	return flags;
}

void pageinit_local_irq_restore(unsigned long flags)
{
	local_irq_restore(flags);
}

unsigned long pageinit_local_irq_allow(void)
{
	unsigned long flags;

	local_save_flags(flags);
	local_irq_enable();
	return flags;
}

void pageinit_local_irq_put_back(unsigned long flags)
{
	local_irq_disable();
	local_irq_restore(flags);
}

void pageinit_on_each_cpu(void (*function)(void *), void *data)
{
	on_each_cpu(function, data, 1);
}

void pageinit_init_work(struct work_struct *work, void (*function)(struct work_struct *))
{
	INIT_WORK(work, function);
}

void pageinit_init_completion(struct completion *completion)
{
	init_completion(completion);
}

void pageinit_init_irq_work(struct irq_work *work, void (*function)(struct irq_work *))
{
	init_irq_work(work, function);
}

void pageinit_irq_work_queue(struct irq_work *work)
{
	irq_work_queue(work);
}

void pageinit_irq_work_sync(struct irq_work *work)
{
	irq_work_sync(work);
}

void pageinit_kernel_fpu_begin(void)
{
	kernel_fpu_begin();
}

void pageinit_kernel_fpu_end(void)
{
	kernel_fpu_end();
}

const char *pageinit_release(void)
{
	return init_utsname()->release;
}

#ifdef CONFIG_STACKTRACE
unsigned int pageinit_save_stack(unsigned long *addresses, unsigned int count)
{
	return stack_trace_save(addresses, count, 0);
}
#else
unsigned int pageinit_save_stack(unsigned long *addresses, unsigned int count)
{
	return 0;
}
#endif

void pageinit_module_put(void)
{
	module_put(THIS_MODULE);
}

void pageinit_lock_parameters(void)
{
	kernel_param_lock(THIS_MODULE);
}

void pageinit_unlock_parameters(void)
{
	kernel_param_unlock(THIS_MODULE);
}

int pageinit_register_pm_notifier(struct notifier_block *block)
{
	return register_pm_notifier(block);
}

int pageinit_unregister_pm_notifier(struct notifier_block *block)
{
	return unregister_pm_notifier(block);
}

/* The same as pageinit_task_id(), but 0 in an interrupt. */
unsigned long pageinit_running_task_id(void)
{
	return in_task() ? (unsigned long)current : 0;
}

struct dentry *pageinit_debugfs_directory(const char *name)
{
	return debugfs_create_dir(name, NULL);
}

void pageinit_debugfs_remove(struct dentry *directory)
{
	debugfs_remove(directory);
}

void pageinit_debugfs_file(const char *name, unsigned short mode, struct dentry *parent, void *data,
			   const struct file_operations *operations)
{
	debugfs_create_file(name, mode, parent, data, operations);
}

void pageinit_register_module_notifier(struct notifier_block *block)
{
	register_module_notifier(block);
}

void pageinit_unregister_module_notifier(struct notifier_block *block)
{
	unregister_module_notifier(block);
}

bool pageinit_module_takes_away(void *module, unsigned long state, unsigned long address)
{
#ifdef CONFIG_MODULES
	return state == MODULE_STATE_GOING && within_module(address, module);
#else
	return false;
#endif
}

void pageinit_mmap_read_lock(struct mm_struct *mm)
{
	mmap_read_lock(mm);
}

void pageinit_mmap_read_unlock(struct mm_struct *mm)
{
	mmap_read_unlock(mm);
}
