// SPDX-License-Identifier: GPL-2.0

/* What differs between the CPUs of the two architectures. */

#ifdef CONFIG_X86_64
unsigned int pageinit_cpu_cache(unsigned int cpu)
{
	return cpu_data(SOME_CPU(cpu)).topo.llc_id;
}

unsigned int pageinit_cache_kib(void)
{
	return boot_cpu_data.x86_cache_size;
}

bool pageinit_cpu_has(unsigned int feature, unsigned long state)
{
	return feature < NCAPINTS * 32 && boot_cpu_has(feature) && cpu_has_xfeatures(state, NULL);
}

bool pageinit_in_guest(void)
{
	return boot_cpu_has(X86_FEATURE_HYPERVISOR);
}
#else
bool pageinit_esr_is_missing_page(unsigned long esr)
{
	return ESR_ELx_EC(esr) == ESR_ELx_EC_DABT_CUR && esr_fsc_is_translation_fault(esr);
}

bool pageinit_esr_is_forbidden(unsigned long esr)
{
	return ESR_ELx_EC(esr) == ESR_ELx_EC_DABT_CUR && esr_fsc_is_permission_fault(esr);
}

unsigned int pageinit_cpu_cache(unsigned int cpu)
{
	return cpumask_first(topology_llc_cpumask(SOME_CPU(cpu)));
}

unsigned int pageinit_cache_kib(void)
{
	return 0;
}

bool pageinit_kernel_fpu_available(void)
{
	return kernel_fpu_available();
}

bool pageinit_in_guest(void)
{
	return of_machine_is_compatible("linux,dummy-virt") || dmi_match(DMI_SYS_VENDOR, "QEMU");
}
#endif
