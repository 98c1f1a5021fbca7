// SPDX-License-Identifier: GPL-2.0

//! `fault-cost FILE PAGE`: times the first load from 64 pages of `PAGE` bytes, 4 MiB apart, in a
//! new mapping of `FILE`. It prints the median in nanoseconds. `benchmarks/fault-cost.sh` runs it.

use std::{env, error::Error, fs::File, hint::black_box, time::Instant};

use memmap2::MmapOptions;

const HUGE: usize = 2 << 20;
const PLACES: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, file, page]: [String; 3] =
        (env::args().collect::<Vec<_>>().try_into()).map_err(|_| "usage: fault-cost FILE PAGE")?;
    let (file, page): (File, usize) = (File::open(file)?, page.parse()?);
    let mut times = Vec::with_capacity(PLACES);
    for place in 1..=PLACES {
        let mut options = MmapOptions::new();
        // SAFETY: The bytes are only loaded and thrown away, so it does not matter who changes them.
        let mapping = unsafe {
            options
                .offset((place * 2 * HUGE) as u64)
                .len(page)
                .map(&file)
        }?;
        let began = Instant::now();
        black_box(black_box(&mapping)[0]);
        times.push(began.elapsed());
    }
    times.sort();
    println!("{}", times[PLACES / 2].as_nanos());
    Ok(())
}
