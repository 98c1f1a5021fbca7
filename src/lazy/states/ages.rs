// SPDX-License-Identifier: GPL-2.0

//! Finds the oldest of many pages in one pass, without a list of them.

/// The bits after an age's highest that choose its bucket. A bucket spans at most an eighth.
const PRECISION: u32 = 3;
const BUCKETS: usize = ((u32::BITS - PRECISION + 1) << PRECISION) as usize;

/// How many pages have each age.
pub struct Ages([u32; BUCKETS]);

impl Default for Ages {
    fn default() -> Self {
        Self([0; BUCKETS])
    }
}

impl Ages {
    /// Counts a page.
    pub fn add(&mut self, age: u64) {
        let age = u32::try_from(age).unwrap_or(u32::MAX);
        let shift = (age | 1).ilog2().saturating_sub(PRECISION);
        let bucket = &mut self.0[((shift << PRECISION) + (age >> shift)) as usize];
        *bucket = bucket.saturating_add(1);
    }

    /// The highest age that at least `count` pages have reached, or 0 if there are fewer.
    pub fn reached_by(&self, count: u64) -> u64 {
        let mut older = 0;
        for (bucket, &pages) in self.0.iter().enumerate().rev() {
            older += u64::from(pages);
            if older >= count {
                let shift = (bucket >> PRECISION).saturating_sub(1);
                return ((bucket - (shift << PRECISION)) as u64) << shift;
            }
        }
        0
    }
}
