// SPDX-License-Identifier: GPL-2.0

/* The macros and inline functions that the backports need, as functions. */

#include <linux/atomic.h>
#include <linux/mutex.h>
#include <linux/rcupdate.h>

void pageinit_cpu_relax(void)
{
	cpu_relax();
}

void pageinit_rcu_read_lock(void)
{
	rcu_read_lock();
}

void pageinit_rcu_read_unlock(void)
{
	rcu_read_unlock();
}

s64 pageinit_atomic_read(atomic64_t *word)
{
	return atomic64_read(word);
}

s64 pageinit_atomic_read_acquire(atomic64_t *word)
{
	return atomic64_read_acquire(word);
}

void pageinit_atomic_set_release(atomic64_t *word, s64 value)
{
	atomic64_set_release(word, value);
}

s64 pageinit_atomic_fetch_add(atomic64_t *word, s64 value)
{
	return atomic64_fetch_add(value, word);
}

s64 pageinit_atomic_xchg(atomic64_t *word, s64 value)
{
	return atomic64_xchg(word, value);
}

s64 pageinit_atomic_cmpxchg(atomic64_t *word, s64 old, s64 new)
{
	return atomic64_cmpxchg(word, old, new);
}

void pageinit_mutex_init(struct mutex *mutex, const char *name, struct lock_class_key *key)
{
	__mutex_init(mutex, name, key);
}

void pageinit_mutex_lock(struct mutex *mutex)
{
	mutex_lock(mutex);
}

bool pageinit_mutex_trylock(struct mutex *mutex)
{
	return mutex_trylock(mutex);
}

void pageinit_mutex_unlock(struct mutex *mutex)
{
	mutex_unlock(mutex);
}
