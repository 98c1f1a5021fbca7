// SPDX-License-Identifier: GPL-2.0

/* Makes and writes the entries of page tables, which are passed as words. */

#ifdef CONFIG_ARM64
#include <asm/daifflags.h>
#endif

unsigned long pageinit_make_pte(unsigned long pfn)
{
	return pfn_pte(pfn, PAGE_KERNEL).pte;
}

unsigned long pageinit_make_read_only_pte(unsigned long pfn)
{
	return pfn_pte(pfn, PAGE_KERNEL_RO).pte;
}

unsigned long pageinit_make_invalid_pmd(unsigned long entry)
{
	return pmd_mkinvalid((pmd_t){ entry }).pmd;
}

#ifdef CONFIG_X86_64
unsigned long pageinit_make_frozen_pte(unsigned long pfn)
{
	return pfn_pte(pfn, PAGE_NONE).pte;
}

unsigned long pageinit_make_huge_pmd(unsigned long pfn)
{
	return pfn_pmd(pfn, PAGE_KERNEL_LARGE).pmd;
}

unsigned long pageinit_make_table_pmd(unsigned long pfn)
{
	return __pmd(PFN_PHYS(pfn) | _PAGE_TABLE).pmd;
}
#else
/* PAGE_NONE sets bits that are part of the address under LPA2. */
unsigned long pageinit_make_frozen_pte(unsigned long pfn)
{
	return pte_mkinvalid(pfn_pte(pfn, PAGE_KERNEL)).pte;
}

unsigned long pageinit_make_huge_pmd(unsigned long pfn)
{
	return pfn_pmd(pfn, mk_pmd_sect_prot(PAGE_KERNEL)).pmd;
}

unsigned long pageinit_make_table_pmd(unsigned long pfn)
{
	return __phys_to_pmd_val(PFN_PHYS(pfn)) | PMD_TYPE_TABLE | PMD_TABLE_AF | PMD_TABLE_UXN;
}

void pageinit_flush_tlb_all(void)
{
	flush_tlb_all();
	kick_all_cpus_sync();
}
#endif

#ifdef CONFIG_X86_64
void pageinit_set_pte(unsigned long *pte, unsigned long entry)
{
	set_pte((pte_t *)pte, (pte_t){ entry });
}

void pageinit_set_pmd(unsigned long *pmd, unsigned long entry)
{
	set_pmd((pmd_t *)pmd, (pmd_t){ entry });
}

void pageinit_replace_pmd(unsigned long *pmd, unsigned long entry)
{
	set_pmd((pmd_t *)pmd, (pmd_t){ entry });
}

void pageinit_set_pud_table(unsigned long *pud, unsigned long pfn)
{
	set_pud((pud_t *)pud, __pud(PFN_PHYS(pfn) | _PAGE_TABLE));
}
#else
void pageinit_set_pte(unsigned long *pte, unsigned long entry)
{
	WRITE_ONCE(*pte, entry);
	dsb(ishst);
	isb();
}

void pageinit_set_pmd(unsigned long *pmd, unsigned long entry)
{
	WRITE_ONCE(*pmd, entry);
	dsb(ishst);
	isb();
}

/* Break before make, with even pseudo-NMIs masked. */
void pageinit_replace_pmd(unsigned long *pmd, unsigned long entry)
{
	unsigned long flags = local_daif_save();

	WRITE_ONCE(*pmd, *pmd & ~PTE_VALID);
	flush_tlb_all();
	pageinit_set_pmd(pmd, entry);
	local_daif_restore(flags);
}

void pageinit_set_pud_table(unsigned long *pud, unsigned long pfn)
{
	unsigned long bits = PUD_TYPE_TABLE | PUD_TABLE_AF | PUD_TABLE_UXN;

	pageinit_set_pmd(pud, __phys_to_pud_val(PFN_PHYS(pfn)) | bits);
}
#endif
