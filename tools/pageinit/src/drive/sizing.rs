// SPDX-License-Identifier: GPL-2.0

//! The guest that a job needs: its memory, CPUs, NVDIMM and kernel arguments.

use pageinit_guest::{self as guest, Kernel, Module, Need};

use crate::failure::{Context, Result};
use crate::job::{Job, Shape, Subject, Target};
use crate::units::{Size, GIB};

/// Room for the kernel, the guest's files and the programs.
const SYSTEM: u64 = GIB;

/// What `job` needs of a guest of `kernel`. Refuses a kernel that lacks something.
pub fn guest_job(job: &Job, kernel: &Kernel) -> Result<guest::Job> {
    let mut needs = Vec::new();
    let mut boot = hardware(job);
    match job {
        Job::Bench(bench) if bench.methods.is_empty() => boot.module = Module::Absent,
        // Skipping the only method would leave nothing to measure.
        Job::Bench(bench) if bench.methods == ["kernel"] => needs.push(Need::Hook),
        Job::Pin(pin) if pin.methods.is_empty() => boot.module = Module::Absent,
        Job::Rebind(rebind) => {
            let ours = rebind
                .contenders
                .iter()
                .any(|contender| contender.method != "kernel");
            if rebind.named && ours {
                needs.push(Need::Hook);
            } else if kernel.require(&[Need::Module, Need::Hook]).is_err() {
                boot.module = Module::Absent;
                needs.push(Need::PrDebug);
            }
        }
        _ => {}
    }
    needs.extend((boot.module != Module::Absent).then_some(Need::Module));
    needs.extend(needs_nvdimm(job).then_some(Need::Pmem));
    if matches!(job, Job::Rebind(_) | Job::Pin(_))
        && shapes(job).iter().any(|shape| shape.mode == "devdax")
    {
        needs.push(Need::Devdax);
        needs.extend(matches!(job, Job::Pin(_)).then_some(Need::DaxMmap));
    }
    kernel.require(&needs)?;

    if kernel.config.enabled("CONFIG_KASAN") {
        // An eighth for the shadow, and more for the quarantine.
        boot.memory += boot.memory / 4;
    }
    let job = serde_json::to_string(job).or_cannot("write the job")?;
    boot.command = ["pageinit", "work", &job].map(Into::into).to_vec();
    Ok(boot)
}

/// Whether `job` overwrites an NVDIMM.
pub fn needs_nvdimm(job: &Job) -> bool {
    !hardware(job).pmem.is_empty()
}

/// The namespaces that `job` creates, one after another.
fn shapes(job: &Job) -> Vec<&Shape> {
    match job {
        Job::Bench(bench) if bench.methods.is_empty() => Vec::new(),
        Job::Bench(bench) => vec![&bench.shape],
        Job::Footprint(shapes) => shapes.iter().collect(),
        Job::Rebind(rebind) => new_shape(&rebind.subject).into_iter().collect(),
        Job::Pin(pin) => {
            let shapes = pin.targets.iter().filter_map(|target| match target {
                Target::Devdax(subject) => new_shape(subject),
                Target::Hugetlbfs(_) => None,
            });
            shapes.collect()
        }
    }
}

fn new_shape(subject: &Subject) -> Option<&Shape> {
    match subject {
        Subject::New(shape) => Some(shape),
        Subject::Existing(_) => None,
    }
}

/// The RAM for the descriptors of `shape`. RAM that a guest never touches costs the host nothing,
/// so this allows for 80-byte descriptors, their page tables, and tails that are not shared.
fn descriptor_memory(shape: &Shape) -> u64 {
    match shape.map.as_str() {
        "mem" => shape.size / 48,
        _ => shape.size / 4096,
    }
}

fn hardware(job: &Job) -> guest::Job {
    let shapes = shapes(job);
    let mut boot = guest::Job {
        memory: SYSTEM
            + shapes
                .iter()
                .copied()
                .map(descriptor_memory)
                .max()
                .unwrap_or(0),
        ..guest::Job::default()
    };
    let real = matches!(job, Job::Rebind(_) | Job::Pin(_));
    let backed = shapes.iter().filter(|shape| real || shape.needs_range());
    // The test namespace may have to skip to an aligned start.
    let slack = if real { 0 } else { GIB };
    boot.pmem.extend(
        backed
            .map(|shape| shape.size.next_multiple_of(GIB) + slack)
            .max(),
    );

    match job {
        Job::Bench(bench) => {
            let reader = u64::from(bench.controls.contains_key("reader"));
            boot.cpus = (bench.threads.iter().max().unwrap_or(&1) + reader) as u32;
            if bench.shape.mode == "hugetlb" {
                // One real gigantic page is the reference for verification.
                reserve(
                    &mut boot,
                    GIB,
                    if bench.boot_path {
                        bench.shape.size
                    } else {
                        GIB
                    },
                );
                boot.append.push("hugetlb_free_vmemmap=off".to_owned());
            }
        }
        Job::Rebind(rebind) => {
            let threads = rebind
                .contenders
                .iter()
                .filter_map(|contender| contender.threads);
            boot.cpus = threads.max().unwrap_or(1) as u32;
        }
        Job::Pin(pin) => {
            // The pinner keeps a pointer for each page.
            boot.memory += pin.size / 128;
            for target in &pin.targets {
                if let Target::Hugetlbfs(page) = target {
                    reserve(&mut boot, *page, pin.size);
                }
            }
        }
        Job::Footprint(_) => {}
    }
    boot
}

/// Has the kernel set `bytes` aside at boot, in huge pages of `page` bytes.
fn reserve(boot: &mut guest::Job, page: u64, bytes: u64) {
    boot.append.push(format!(
        "hugepagesz={} hugepages={}",
        Size(page),
        bytes / page
    ));
    // The kernel's image and the firmware spoil the gigabytes at either end of low memory.
    let spoiled = if page == GIB { 2 * GIB } else { 0 };
    boot.memory += bytes + bytes / 48 + spoiled;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guest(line: &str) -> guest::Job {
        hardware(&crate::cli::tests::jobs(line).unwrap()[0])
    }

    #[test]
    fn descriptors_get_ram_or_an_nvdimm() {
        let in_ram = guest("bench --size 1T");
        assert!(in_ram.memory > 17 * GIB && in_ram.pmem.is_empty());
        let on_device = guest("bench --size 1T --map dev");
        assert!(on_device.memory < 2 * GIB && on_device.pmem == [1025 * GIB]);
        assert_eq!(guest("rebind --map mem").pmem, [100 * GIB]);
    }

    #[test]
    fn threads_and_the_reader_get_cpus() {
        assert_eq!(guest("bench --threads 4,2 --reader").cpus, 5);
        assert_eq!(guest("rebind --threads 3").cpus, 3);
    }

    #[test]
    fn hugetlb_boots_with_a_reference_or_with_all_its_pages() {
        assert_eq!(
            guest("bench --mode hugetlb").append[0],
            "hugepagesz=1G hugepages=1"
        );
        let boot_path = guest("bench --mode hugetlb --method kernel");
        assert_eq!(
            boot_path.append,
            ["hugepagesz=1G hugepages=64", "hugetlb_free_vmemmap=off"]
        );
        assert!(boot_path.memory > 66 * GIB);
    }
}
