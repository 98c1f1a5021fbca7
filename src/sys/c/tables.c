// SPDX-License-Identifier: GPL-2.0

/* Reads page tables. Their entries are passed as words. */

#ifdef CONFIG_X86_64
/* init_mm is not exported, but every address space has the kernel's half. */
#define KERNEL_PGD __va(read_cr3_pa())
#else
#define KERNEL_PGD __va(read_sysreg(ttbr1_el1) & GENMASK(47, PAGE_SHIFT))
#endif

bool pageinit_pte_present(unsigned long entry)
{
	return pte_present((pte_t){ entry });
}

unsigned long pageinit_pte_pfn(unsigned long entry)
{
	return pte_pfn((pte_t){ entry });
}

bool pageinit_pmd_leaf(unsigned long entry)
{
	return pmd_leaf((pmd_t){ entry });
}

bool pageinit_pmd_write(unsigned long entry)
{
	return pmd_write((pmd_t){ entry });
}

unsigned long pageinit_pmd_pfn(unsigned long entry)
{
	return pmd_pfn((pmd_t){ entry });
}

unsigned long *pageinit_pud_entry(unsigned long address)
{
	pgd_t *pgd;

	guard(preempt)();
	pgd = pgd_offset_pgd(KERNEL_PGD, address);
	if (pgd_none(*pgd) || p4d_none(*p4d_offset(pgd, address)))
		return NULL;
	return (void *)pud_offset(p4d_offset(pgd, address), address);
}

unsigned long *pageinit_pmd_entry(unsigned long *pud, unsigned long address)
{
	if (pud_none(*(pud_t *)pud) || pud_leaf(*(pud_t *)pud))
		return NULL;
	return (void *)pmd_offset((pud_t *)pud, address);
}
