// SPDX-License-Identifier: GPL-2.0

/* DAX files, and the address spaces that map them. */

struct inode *pageinit_fault_inode(struct vm_fault *fault)
{
	return fault->vma->vm_file->f_mapping->host;
}

unsigned long pageinit_fault_index(struct vm_fault *fault)
{
	return fault->pgoff;
}

struct super_block *pageinit_inode_super(struct inode *inode)
{
	return inode->i_sb;
}

bool pageinit_super_trylock(struct super_block *sb)
{
	return down_read_trylock(&sb->s_umount);
}

bool pageinit_super_is_frozen(struct super_block *sb)
{
	return sb->s_writers.frozen != SB_UNFROZEN;
}

bool pageinit_super_is_active(struct super_block *sb)
{
	return sb->s_flags & SB_ACTIVE;
}

bool pageinit_inode_is_deleted(struct inode *inode)
{
	return !inode->i_nlink;
}

bool pageinit_has_dax_entries(struct inode *inode)
{
	return IS_DAX(inode) && S_ISREG(inode->i_mode) && !mapping_empty(&inode->i_data);
}

unsigned long pageinit_find_entry(struct inode *inode, unsigned long *index, unsigned long last)
{
	return (unsigned long)xa_find(&inode->i_mapping->i_pages, index, last, XA_PRESENT);
}

bool pageinit_has_dirty_entry(struct inode *inode, unsigned long first, unsigned long last)
{
	struct xarray *entries = &inode->i_mapping->i_pages;
	unsigned long again = first;

	return xa_find(entries, &first, last, PAGECACHE_TAG_DIRTY) ||
	       xa_find(entries, &again, last, PAGECACHE_TAG_TOWRITE);
}

int pageinit_write_back(struct inode *inode, long long first, long long last)
{
	return filemap_fdatawrite_range(inode->i_mapping, first, last);
}

void pageinit_unmap_file(struct inode *inode, unsigned long first, unsigned long pages)
{
	unmap_mapping_pages(inode->i_mapping, first, pages, false);
}

void pageinit_super_unlock(struct super_block *sb)
{
	up_read(&sb->s_umount);
}

void pageinit_hold_super(struct super_block *sb)
{
	atomic_inc(&sb->s_active);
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

struct inode *pageinit_grab_inode(struct inode *inode)
{
	return inode_state_read_once(inode) & I_NEW ? NULL : igrab(inode);
}

bool pageinit_put_inode_unless_last(struct inode *inode)
{
	return atomic_add_unless(&inode->i_count, -1, 1);
}

bool pageinit_last_entry_is_busy(unsigned long pfn)
{
	struct folio *folio = pfn_folio(pfn);

	return (folio->mapping || folio->share <= 1) && folio_ref_count(folio);
}

int pageinit_dax_break_layout(struct inode *inode, long long first, long long last)
{
	return dax_break_layout(inode, first, last, NULL);
}

int pageinit_mmap_write_lock_killable(struct mm_struct *mm)
{
	return mmap_write_lock_killable(mm);
}

void pageinit_mmap_read_lock(struct mm_struct *mm)
{
	mmap_read_lock(mm);
}

void pageinit_mmap_read_unlock(struct mm_struct *mm)
{
	mmap_read_unlock(mm);
}

void pageinit_mmap_write_unlock(struct mm_struct *mm)
{
	mmap_write_unlock(mm);
}

struct vm_area_struct *pageinit_vma_after(struct mm_struct *mm, struct vm_area_struct *vma)
{
	return find_vma(mm, vma ? vma->vm_end : 0);
}

void pageinit_lock_vma_if_dax(struct vm_area_struct *vma)
{
	if (vma_is_dax(vma)) vma_start_write(vma);
}
