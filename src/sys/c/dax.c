// SPDX-License-Identifier: GPL-2.0

/* DAX files, and the address spaces that map them. */

struct address_space *pageinit_fault_mapping(struct vm_fault *fault, unsigned long *index)
{
	*index = fault->pgoff;
	return fault->vma->vm_file->f_mapping;
}

bool pageinit_fault_may_be_shared(struct vm_fault *fault)
{
	return fault->vma->vm_file->f_op->remap_file_range;
}

struct address_space *pageinit_dax_mapping(struct inode *inode)
{
	return IS_DAX(inode) && S_ISREG(inode->i_mode) ? inode->i_mapping : NULL;
}

struct super_block *pageinit_mapping_super(struct address_space *mapping)
{
	return mapping->host->i_sb;
}

bool pageinit_mapping_is_going(struct address_space *mapping)
{
	return inode_state_read_once(mapping->host) & (I_NEW | I_FREEING | I_WILL_FREE);
}

unsigned long pageinit_find_entry(struct address_space *mapping, unsigned long *index,
				  unsigned long last)
{
	return (unsigned long)xa_find(&mapping->i_pages, index, last, XA_PRESENT);
}

unsigned long pageinit_load_entry(struct address_space *mapping, unsigned long index)
{
	return (unsigned long)xa_load(&mapping->i_pages, index);
}

void pageinit_store_entry(struct address_space *mapping, unsigned long index, unsigned long entry)
{
	__xa_store(&mapping->i_pages, index, (void *)entry, 0);
}

bool pageinit_has_dirty_entry(struct address_space *mapping, unsigned long first,
			      unsigned long last)
{
	unsigned long again = first;

	return xa_find(&mapping->i_pages, &first, last, PAGECACHE_TAG_DIRTY) ||
	       xa_find(&mapping->i_pages, &again, last, PAGECACHE_TAG_TOWRITE);
}

void pageinit_lock_entries(struct address_space *mapping)
{
	xa_lock_irq(&mapping->i_pages);
}

void pageinit_unlock_entries(struct address_space *mapping)
{
	xa_unlock_irq(&mapping->i_pages);
}

/* Returns whether the file is mapped. */
bool pageinit_lock_vmas(struct address_space *mapping)
{
	i_mmap_lock_read(mapping);
	return mapping_mapped(mapping);
}

void pageinit_unlock_vmas(struct address_space *mapping)
{
	i_mmap_unlock_read(mapping);
}

/* The VMA covers some of these pages. */
void pageinit_begin_walk(struct page_vma_mapped_walk *walk, struct vm_area_struct *vma,
			 unsigned long index, unsigned long pfn, unsigned long pages)
{
	unsigned long within = max(index, vma->vm_pgoff) - vma->vm_pgoff;

	*walk = (struct page_vma_mapped_walk){
		.vma = vma,
		.address = vma->vm_start + within * PAGE_SIZE,
		.pgoff = index,
		.pfn = pfn,
		.nr_pages = pages,
	};
}

void pageinit_end_walk(struct page_vma_mapped_walk *walk)
{
	page_vma_mapped_walk_done(walk);
}

int pageinit_wait_for_write_faults(struct address_space *mapping)
{
	if (!mapping_writably_mapped(mapping))
		return 0;
	if (down_write_killable(&mapping->invalidate_lock))
		return -EINTR;
	up_write(&mapping->invalidate_lock);
	return 0;
}

struct folio *pageinit_pfn_folio(unsigned long pfn, unsigned long *first)
{
	struct folio *folio = pfn_folio(pfn);

	*first = folio_pfn(folio);
	return folio;
}

void pageinit_dax_delete_entries(struct address_space *mapping, long long first, long long last)
{
	if (IS_ENABLED(CONFIG_FS_DAX))
		dax_delete_mapping_range(mapping, first, last);
}

void pageinit_dax_folio_reset(struct folio *folio)
{
	if (IS_ENABLED(CONFIG_FS_DAX))
		dax_folio_reset_order(folio);
}

void pageinit_dax_write_back(struct address_space *mapping, struct dax_device *device,
			     long long first, long long last)
{
	struct writeback_control control = {
		.sync_mode = WB_SYNC_ALL,
		.range_start = first,
		.range_end = last,
	};

	if (!IS_ENABLED(CONFIG_FS_DAX))
		return;
	/* virtiofs flushes nothing itself, and parts of its window may have no memory. */
	dax_write_cache(device, mapping->a_ops->writepages);
	dax_writeback_mapping_range(mapping, device, &control);
}

/* A DAX device with no memory. */
struct dax_device *pageinit_alloc_dax(void)
{
	struct dax_device *device = IS_BUILTIN(CONFIG_DAX) ? alloc_dax(NULL, NULL) : NULL;

	return IS_ERR(device) ? NULL : device;
}

void pageinit_free_dax(struct dax_device *device)
{
	if (IS_BUILTIN(CONFIG_DAX)) {
		kill_dax(device);
		put_dax(device);
	}
}

bool pageinit_super_is_frozen(struct super_block *sb)
{
	return sb->s_writers.frozen == SB_FREEZE_COMPLETE;
}

void pageinit_lock_inodes(struct super_block *sb)
{
	spin_lock(&sb->s_inode_list_lock);
}

void pageinit_unlock_inodes(struct super_block *sb)
{
	spin_unlock(&sb->s_inode_list_lock);
}

struct inode *pageinit_inode_after(struct super_block *sb, struct inode *inode)
{
	struct list_head *next = inode ? inode->i_sb_list.next : sb->s_inodes.next;

	return next == &sb->s_inodes ? NULL : list_entry(next, struct inode, i_sb_list);
}

bool pageinit_inode_is_deleted(struct inode *inode)
{
	return !inode->i_nlink;
}

bool pageinit_grab_inode(struct inode *inode)
{
	return !(inode_state_read_once(inode) & I_NEW) && igrab(inode);
}

/* Moves the number on, and to 0 at the end. */
struct mm_struct *pageinit_next_mm(unsigned long *number)
{
	struct task_struct *task;
	struct pid *pid;

	guard(rcu)();
	pid = find_ge_pid(*number, &init_pid_ns);
	task = pid_task(pid, PIDTYPE_PID);
	*number = pid ? pid_nr(pid) + 1 : 0;
	return task ? get_task_mm(task) : NULL;
}

struct vm_area_struct *pageinit_vma_after(struct mm_struct *mm, struct vm_area_struct *vma)
{
	return find_vma(mm, vma ? vma->vm_end : 0);
}

struct address_space *pageinit_vma_dax_mapping(struct vm_area_struct *vma, unsigned long *first,
					       unsigned long *end)
{
	*first = vma->vm_pgoff;
	*end = vma->vm_pgoff + vma_pages(vma);
	return vma_is_dax(vma) ? vma->vm_file->f_mapping : NULL;
}

void pageinit_fault_in(struct vm_area_struct *vma, unsigned long page)
{
	fixup_user_fault(vma->vm_mm, vma->vm_start + page * PAGE_SIZE, FAULT_FLAG_REMOTE, NULL);
}
