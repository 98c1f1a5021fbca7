// SPDX-License-Identifier: GPL-2.0

//! `stall COMMAND...`: takes short naps while the command runs, and prints by how many nanoseconds
//! the longest one was too long. `benchmarks/device-cost.sh` runs it at a real-time priority on the
//! only CPU, where nothing but a stretch without preemption can delay it.

use std::time::{Duration, Instant};
use std::{env, error::Error, process::Command, thread};

/// A stretch can begin up to this long before the nap ends, and is then seen as that much shorter.
const NAP: Duration = Duration::from_micros(20);

fn main() -> Result<(), Box<dyn Error>> {
    let mut words = env::args_os().skip(1);
    let program = words.next().ok_or("usage: stall COMMAND...")?;
    let mut child = Command::new(program).args(words).spawn()?;
    let mut longest = NAP;
    let status = loop {
        let began = Instant::now();
        thread::sleep(NAP);
        longest = longest.max(began.elapsed());
        if let Some(status) = child.try_wait()? {
            break status;
        }
    };
    if !status.success() {
        return Err(format!("the command ended with {status}").into());
    }
    println!("{}", (longest - NAP).as_nanos());
    Ok(())
}
