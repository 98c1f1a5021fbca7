// SPDX-License-Identifier: GPL-2.0

//! Device memory other than NVDIMMs: a stand-in for a GPU, an NVMe controller, and CXL.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use pageinit_tests::case::assert_mentions;
use pageinit_tests::record::{number, Record};
use pageinit_tests::sys::{self, page_size, Mapping};
use pageinit_tests::{suite, GIB, MIB};

use crate::fixtures::debugfs::{self, descriptor_size, read, records, request};
use crate::fixtures::hook::assert_ours;
use crate::fixtures::memory::{self, pattern, Baseline};
use crate::fixtures::nvdimm::Device;
use crate::fixtures::{lazy, module, system};
use crate::OPTIONS;

suite![
    the_stand_in_works_without_the_module,
    a_gpu_is_not_lazy_unless_named,
    a_large_gpu_takes_little_ram,
    migration_keeps_data_while_reclaim_runs,
    a_driver_that_touches_all_is_refused,
    peer_to_peer_memory_works_without_the_module,
    peer_to_peer_memory_takes_little_ram,
    cxl_memory_takes_little_ram,
    a_bound_gpu_is_adopted,
    a_gpu_is_adopted_while_pages_migrate,
    doctor_advises_on_a_bound_gpu,
    doctor_advises_on_bound_peer_to_peer_memory,
];

/// The bytes of the `struct page`s of `size` bytes.
fn vmemmap_of(size: u64) -> u64 {
    size / page_size() * descriptor_size()
}

/// Asserts that free memory has fallen by no more than `limit`.
#[track_caller]
fn assert_takes(before: &Baseline, limit: u64) {
    let fall = before.fall();
    println!("free memory fell by {} KiB", fall / 1024);
    let slack = if OPTIONS.debug { memory::noise() } else { 0 };
    assert!(fall <= limit + slack, "{}", read("lazy"));
}

/// The latest line of a file that is about `device`.
#[track_caller]
fn line_of(file: &str, device: &str) -> Record {
    let mut lines = records(file).into_iter();
    let Some(line) = lines.rfind(|line| line.get("device") == Some(device)) else {
        panic!("{file} does not list {device}:\n{}", read(file))
    };
    line
}

/// A device and its driver.
struct Binding {
    device: String,
    /// The driver's directory in sysfs.
    driver: String,
}

impl Binding {
    fn bind(&self) {
        system::write(&format!("{}/bind", self.driver), &self.device);
    }

    fn unbind(&self) {
        system::write(&format!("{}/unbind", self.driver), &self.device);
    }

    fn file(&self, name: &str) -> String {
        format!("{}/{}/{name}", self.driver, self.device)
    }
}

/// The device of `tests/standin/standin_gpu.c`.
struct Gpu(Binding);

impl Gpu {
    const MODULE: &str = "/standin_gpu.ko";

    /// Loads the driver under this name, and so binds its device.
    fn load(name: &str, size: u64, parameters: &str) -> Self {
        system::need(Self::MODULE, "the guest has no stand-in for a GPU");
        system::afterwards("rmmod standin_gpu");
        let parameters = format!("name={name} size={size} {parameters}");
        sys::load_module(&File::open(Self::MODULE).unwrap(), &parameters).expect("insmod");
        let gpu = Self(Binding {
            device: format!("{name}.0"),
            driver: format!("/sys/bus/platform/drivers/{name}"),
        });
        assert!(system::exists(&gpu.0.file("")), "the probe failed");
        gpu
    }

    fn unload(self) {
        sys::unload_module("standin_gpu").expect("rmmod");
    }

    /// The bytes that are on the device.
    fn resident(&self) -> u64 {
        number(&system::read(&self.0.file("resident"))) * page_size()
    }

    /// Moves random data to the device, calls `meanwhile`, and checks the data as it comes back.
    fn round_trip(&self, meanwhile: impl FnOnce()) {
        const BYTES: u64 = 8 * MIB;
        // Both are mappings, since the heap would keep the memory and look like a leak.
        let [mut data, mut mapping] = [(); 2].map(|()| Mapping::anonymous(BYTES, 0));
        let mut random = File::open("/dev/urandom").unwrap();
        random.read_exact(data.bytes()).unwrap();
        mapping.bytes().copy_from_slice(data.bytes());
        // To collapse a range, khugepaged would fault its pages back from the device.
        mapping.keep_pages_small();
        let range = format!("{} {BYTES}", mapping.address());
        // A page that the kernel holds for a moment does not move.
        system::wait_until("all pages are on the device", || {
            system::write(&self.0.file("migrate"), &range);
            self.resident() == BYTES
        });
        meanwhile();
        let (stayed, reader) = (self.resident(), system::read(&self.0.file("last_reader")));
        assert!(mapping.bytes() == data.bytes(), "the data changed");
        assert_eq!(stayed, BYTES, "{reader} took pages off the device");
        system::wait_until("all pages have left the device", || self.resident() == 0);
    }
}

fn the_stand_in_works_without_the_module() {
    let vmemmap = vmemmap_of(4 * GIB);
    module::unload();
    let before = Baseline::take();
    for parameters in ["", "plain=1 touch_all=1"] {
        let gpu = Gpu::load("standin", 4 * GIB, parameters);
        assert!(before.fall() + memory::noise() >= vmemmap);
        gpu.round_trip(|| ());
        gpu.unload();
    }
    before.assert_restored();
}

fn a_gpu_is_not_lazy_unless_named() {
    for drivers in ["", "driver=nvme,stand,standin2"] {
        lazy::arm(&format!("overcommit=yes {drivers}"));
        request("binds", "clear");
        let before = Baseline::take();
        let gpu = Gpu::load("standin", 4 * GIB, "");
        line_of("binds", "standin.0").assert("reason=driver");
        assert_eq!(read("lazy"), "");
        assert!(before.fall() + memory::noise() >= vmemmap_of(4 * GIB));
        gpu.unload();
    }
}

/// The kernel alone would need 3 GiB, which the guest does not have.
fn a_large_gpu_takes_little_ram() {
    lazy::arm("overcommit=yes driver=standin");
    let before = Baseline::take();
    let gpu = Gpu::load("standin", 192 * GIB, "");
    assert_ours(&line_of("binds", "standin.0"));
    let range = line_of("lazy", "standin.0");
    assert_eq!(range.number("pages"), 192 * GIB / page_size());
    assert_takes(&before, 4 * MIB);
    gpu.round_trip(|| ());
    gpu.0.unbind();
    assert_eq!(read("lazy"), "");
    gpu.0.bind();
    assert_takes(&before, 4 * MIB);
    gpu.unload();
    before.assert_restored();
}

fn migration_keeps_data_while_reclaim_runs() {
    // A caller of plain memremap_pages() has no device, and goes by its module's name.
    // The ninth round is the first to get used pages again.
    for (driver, parameters, rounds) in [("standin", "", 9), ("standin_gpu", "plain=1", 1)] {
        lazy::arm(&format!("overcommit=yes driver={driver}"));
        let gpu = Gpu::load("standin", 32 * GIB, parameters);
        let unused = lazy::range().number("ram_bytes");
        let reclaim = || request("lazy", "reclaim");
        system::alongside(&[&reclaim], || {
            for _ in 0..if OPTIONS.full { 100 } else { rounds } {
                gpu.round_trip(reclaim);
            }
        });
        let range = lazy::range();
        println!("{range:?}");
        range.assert("refused=0");
        assert!(range.number("peak_bytes") > unused);
        assert!(range.number("ram_bytes") < vmemmap_of(32 * GIB) / 10);
        gpu.unload();
    }
}

fn a_driver_that_touches_all_is_refused() {
    lazy::arm("overcommit=yes");
    let setting = "method=lazy overcommit=yes driver=standin,nouveau";
    debugfs::refused("hook", setting, libc::EOPNOTSUPP, "nouveau");
    let gpu = Gpu::load("nouveau", GIB, "touch_all=1");
    line_of("binds", "nouveau.0").assert("reason=driver");
    assert_eq!(
        doctor_on("nouveau.0").len(),
        1,
        "it advises what is refused"
    );
    assert_eq!(read("lazy"), "");
    gpu.round_trip(|| ());
}

/// The size of the NVMe controller's memory, as the table of guests gives it.
const CONTROLLER_MEMORY: u64 = 2 * GIB;

/// The guest's NVMe controller, unbound.
fn nvme() -> Binding {
    let driver = "/sys/bus/pci/drivers/nvme".to_owned();
    system::afterwards("rmmod nvme");
    system::try_sh("modprobe nvme");
    let device = system::entries(&driver, "0000:").pop().unwrap_or_default();
    let nvme = Binding { device, driver };
    system::need(&nvme.file("nvme"), "the guest has no NVMe controller");
    disk_of(&nvme);
    system::need(&nvme.file("p2pmem"), "there is no peer-to-peer memory");
    nvme.unbind();
    nvme
}

/// Waits for a controller's disk, which comes after the probe.
fn disk_of(nvme: &Binding) -> String {
    let disks = || system::entries("/dev", "nvme").into_iter();
    let disk = || disks().find(|name| name.ends_with("n1"));
    system::wait_until(&format!("{} has a disk", nvme.device), || disk().is_some());
    format!("/dev/{}", disk().unwrap())
}

/// Has the controller read from its disk into its own memory, and write that back elsewhere.
fn assert_direct_io_works(nvme: &Binding, meanwhile: impl FnOnce()) {
    const BYTES: u64 = 4 * MIB;
    let open = |path: &str, flags| {
        let mut options = File::options();
        options.read(true).write(true).custom_flags(flags);
        options.open(path).expect(path)
    };
    let (data, disk) = (pattern(BYTES), disk_of(nvme));
    let direct = open(&disk, libc::O_DIRECT);
    let mut ram = Mapping::anonymous(BYTES, 0);
    ram.bytes().copy_from_slice(&data);
    direct.write_all_at(ram.bytes(), 0).unwrap();

    let mut peer = Mapping::of(&open(&nvme.file("p2pmem/allocate"), 0), BYTES);
    direct.read_exact_at(peer.bytes(), 0).unwrap();
    meanwhile();
    assert!(peer.bytes()[..4096] == data[..4096], "the read went astray");
    direct.write_all_at(peer.bytes(), BYTES).unwrap();
    ram.bytes().fill(0);
    direct.read_exact_at(ram.bytes(), BYTES).unwrap();
    assert!(ram.bytes() == data, "the data changed");
}

fn peer_to_peer_memory_works_without_the_module() {
    let vmemmap = vmemmap_of(CONTROLLER_MEMORY);
    module::unload();
    let (nvme, before) = (nvme(), Baseline::take());
    nvme.bind();
    disk_of(&nvme);
    let fall = before.fall();
    println!("free memory fell by {} KiB", fall / 1024);
    assert!(fall + memory::noise() >= vmemmap);
    assert_direct_io_works(&nvme, || ());
}

fn peer_to_peer_memory_takes_little_ram() {
    let nvme = nvme();
    // The driver's queues take about a mebibyte, whoever writes the `struct page`s.
    let before = Baseline::take();
    nvme.bind();
    disk_of(&nvme);
    let queues = before.fall().saturating_sub(vmemmap_of(CONTROLLER_MEMORY));
    nvme.unbind();

    lazy::arm("overcommit=yes driver=nvme");
    let before = Baseline::take();
    nvme.bind();
    disk_of(&nvme);
    assert_ours(&line_of("binds", &nvme.device));
    let range = line_of("lazy", &nvme.device);
    assert_eq!(range.number("pages"), CONTROLLER_MEMORY / page_size());
    assert_takes(&before, queues + MIB);
    let reclaim = || request("lazy", "reclaim");
    system::alongside(&[&reclaim], || {
        (0..3).for_each(|_| assert_direct_io_works(&nvme, reclaim));
    });
    nvme.unbind();
    assert_eq!(read("lazy"), "");
}

/// Makes one region of all the memory of the guest's CXL card.
const CXL_REGION: &str = "
    cd /sys/bus/cxl/devices
    decoder=$(basename endpoint*/decoder*.0) size=$(cat mem0/ram/size)
    region=$(cat decoder0.0/create_ram_region)
    echo $region > decoder0.0/create_ram_region
    echo 256 > $region/interleave_granularity; echo 1 > $region/interleave_ways
    echo ram > $decoder/mode; echo $size > $decoder/dpa_size
    echo $size > $region/size; echo $decoder > $region/target0
    echo 1 > $region/commit; echo $region > ../drivers/cxl_region/bind";

/// Its `struct page`s would fill the guest's RAM.
fn cxl_memory_takes_little_ram() {
    system::need("/sys/firmware/acpi/tables/CEDT", "the guest has no CXL");
    system::try_sh("modprobe -a cxl_acpi cxl_pci cxl_mem dax_cxl device_dax");
    system::need("/sys/bus/cxl/drivers/cxl_mem", "the kernel has no CXL");
    system::wait_until("the card is found", || {
        let found = system::try_sh("ls /sys/bus/cxl/devices/endpoint*/driver/");
        found.status == Some(0)
    });
    system::sh(CXL_REGION);
    system::wait_until("the region has a device", || {
        system::exists("/sys/bus/dax/devices/dax0.0")
    });
    // Device-dax is in compound pages unless it is told otherwise.
    system::write("/sys/bus/dax/devices/dax0.0/align", "4096");
    lazy::arm("overcommit=yes");
    let before = Baseline::take();
    system::afterwards("echo dax0.0 > /sys/bus/dax/drivers/device_dax/unbind");
    system::write("/sys/bus/dax/drivers/device_dax/new_id", "dax0.0");
    let device = Device::dax("dax0.0");
    system::wait_until("it is bound", || system::exists(&device.node));
    assert_ours(&line_of("binds", "dax0.0"));
    assert_eq!(lazy::range().number("pages"), 64 * GIB / page_size());
    assert_takes(&before, 2 * MIB);
    device.assert_keeps_data();
}

fn adopt() {
    lazy::arm("overcommit=yes adopt=yes driver=standin");
    request("lazy", "reclaim");
    line_of("binds", "standin.0").assert("ran=adopted");
}

fn a_bound_gpu_is_adopted() {
    let size = if OPTIONS.debug { 16 * GIB } else { 64 * GIB };
    let vmemmap = vmemmap_of(size);
    module::unload();
    let before = Baseline::take();
    let gpu = Gpu::load("standin", size, "");
    assert!(before.fall() + memory::noise() >= vmemmap);
    module::load("");
    adopt();
    assert_takes(&before, vmemmap / 100);

    // What stays behind is a device like any other.
    gpu.round_trip(|| request("hook", "off"));
    assert_eq!(read("lazy"), "");
    assert!(before.fall() + memory::noise() >= vmemmap);
    gpu.round_trip(module::unload);
    gpu.0.unbind();
    before.assert_restored();
    gpu.0.bind();
    gpu.round_trip(|| ());
}

fn a_gpu_is_adopted_while_pages_migrate() {
    let gpu = Gpu::load("standin", 4 * GIB, "");
    // It is taken both with pages that stay on the device, and with pages on the move.
    gpu.round_trip(adopt);
    system::alongside(&[&|| gpu.round_trip(|| ())], || {
        for _ in 0..if OPTIONS.full { 30 } else { 3 } {
            request("hook", "off");
            adopt();
            let kept = line_of("lazy", "standin.0").number("ram_bytes");
            assert!(kept < vmemmap_of(4 * GIB) / 4, "{kept} bytes stayed");
        }
    });
}

/// The lines of `pageinit doctor` about the device whose name begins with `device`.
fn doctor_on(device: &str) -> Vec<String> {
    let (report, mut is_ours) = (system::sh("pageinit doctor"), false);
    let lines = report.lines().filter(|line| {
        is_ours = line.starts_with(device) || (is_ours && line.starts_with(' '));
        is_ours
    });
    lines.map(str::to_owned).collect()
}

/// Begins without the module, does as `doctor` says, and expects the RAM that it promised.
fn assert_advice_works(device: &str, vmemmap: u64) {
    let [_, advice] = &doctor_on(device)[..] else {
        panic!("{}", system::sh("pageinit doctor"))
    };
    assert_mentions(advice, &format!("up to {} MiB", vmemmap / MIB));
    module::load("hook=5");
    assert_mentions(&doctor_on(device)[0], "bound before the hook was on");
    system::sh(advice.split_once("RAM: ").unwrap().1);
    request("lazy", "reclaim");
    assert!(line_of("lazy", device).number("ram_bytes") < vmemmap / 20);
    assert_eq!(doctor_on(device).len(), 1, "it still gives advice");
}

fn doctor_advises_on_a_bound_gpu() {
    let vmemmap = vmemmap_of(4 * GIB);
    module::unload();
    let gpu = Gpu::load("standin", 4 * GIB, "");
    assert_advice_works("standin.0", vmemmap);
    gpu.round_trip(|| ());
    gpu.unload();
    assert!(doctor_on("standin").is_empty());

    // The hook knows this bind by its module, and the kernel by its device.
    lazy::arm("overcommit=yes driver=standin_gpu");
    let _gpu = Gpu::load("standin", 4 * GIB, "plain=1");
    assert_eq!(doctor_on("standin").len(), 1, "it is listed twice");
}

fn doctor_advises_on_bound_peer_to_peer_memory() {
    let vmemmap = vmemmap_of(CONTROLLER_MEMORY);
    module::unload();
    let nvme = nvme();
    nvme.bind();
    disk_of(&nvme);
    assert_advice_works(&nvme.device, vmemmap);
    assert_direct_io_works(&nvme, || request("lazy", "reclaim"));
}
