// SPDX-License-Identifier: GPL-2.0

/* What redirects a call. */

#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS
void pageinit_set_instruction_pointer(struct ftrace_regs *regs, unsigned long ip)
{
	ftrace_regs_set_instruction_pointer(regs, ip);
}

void pageinit_get_arguments(struct ftrace_regs *regs, unsigned long *words)
{
	words[0] = ftrace_regs_get_argument(regs, 0);
	words[1] = ftrace_regs_get_argument(regs, 1);
	words[2] = ftrace_regs_get_argument(regs, 2);
	words[3] = ftrace_regs_get_argument(regs, 3);
	words[4] = ftrace_regs_get_argument(regs, 4);
	words[5] = ftrace_regs_get_argument(regs, 5);
}

void pageinit_init_ftrace_ops(struct ftrace_ops *ops,
			      void (*callback)(unsigned long, unsigned long, struct ftrace_ops *,
					       struct ftrace_regs *))
{
	*ops = (struct ftrace_ops){
		.func = callback,
		.flags = FTRACE_OPS_FL_PERMANENT | FTRACE_OPS_FL_IPMODIFY,
	};
}

int pageinit_filter_sites(struct ftrace_ops *ops, unsigned long *sites, unsigned int count,
			  bool removes)
{
	return ftrace_set_filter_ips(ops, sites, count, removes, 0);
}

void pageinit_free_filter(struct ftrace_ops *ops)
{
	ftrace_free_filter(ops);
}

int pageinit_register_ftrace(struct ftrace_ops *ops)
{
	return register_ftrace_function(ops);
}

void pageinit_unregister_ftrace(struct ftrace_ops *ops)
{
	unregister_ftrace_function(ops);
}
#endif
