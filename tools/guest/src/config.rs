// SPDX-License-Identifier: GPL-2.0

//! A kernel's architecture and configuration, checked against the fragments in `qemu/config`.

use std::collections::BTreeMap;

use clap::ValueEnum;
use sha2::{Digest, Sha256};

/// A guest's architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Arch {
    /// 64-bit x86
    #[value(name = "x86_64", aliases = ["x86-64", "amd64"])]
    X86_64,
    /// 64-bit Arm
    #[value(alias = "aarch64")]
    Arm64,
}

impl Arch {
    /// The architecture of this program.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Arm64
    } else {
        Self::X86_64
    };

    /// The name that `--arch` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "arm64",
        }
    }
}

/// Something that a job needs of a kernel. Each is one fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// To boot and run the guest's userland.
    Guest,
    /// To have a console.
    Console(Arch),
    /// To build and load the module.
    Module,
    /// To bind fsdax namespaces.
    Pmem,
    /// To bind virtio-pmem devices.
    VirtioPmem,
    /// To bind device-dax namespaces.
    Devdax,
    /// To map them.
    DaxMmap,
    /// To hook the kernel's routine.
    Hook,
    /// To log the kernel's own init time.
    PrDebug,
    /// To time functions without the module.
    Tracer,
    /// To tell where its `struct page`s lie.
    SameBytes,
}

impl Need {
    /// The fragment's path in the project, and its text.
    pub(crate) fn fragment(self) -> (&'static str, &'static str) {
        macro_rules! fragment {
            ($name:literal) => {
                (
                    concat!("qemu/config/", $name, ".config"),
                    include_str!(concat!("../../../qemu/config/", $name, ".config")),
                )
            };
        }
        match self {
            Self::Guest => fragment!("guest"),
            Self::Console(Arch::X86_64) => fragment!("x86_64"),
            Self::Console(Arch::Arm64) => fragment!("arm64"),
            Self::Module => fragment!("module"),
            Self::Pmem => fragment!("pmem"),
            Self::VirtioPmem => fragment!("virtio-pmem"),
            Self::Devdax => fragment!("devdax"),
            Self::DaxMmap => fragment!("dax-mmap"),
            Self::Hook => fragment!("hook"),
            Self::PrDebug => fragment!("pr-debug"),
            Self::Tracer => fragment!("tracer"),
            Self::SameBytes => fragment!("same-bytes"),
        }
    }
}

/// The options that are set in a `.config`, named with their `CONFIG_`.
#[derive(Clone, Debug, Default)]
pub struct Config(BTreeMap<String, String>);

/// The options that bear on the layout of `struct page` or on the cost of writing one.
const RELEVANT: &str = "CC_VERSION_TEXT RUSTC_VERSION_TEXT CC_OPTIMIZE_FOR_SIZE HZ PAGE_SHIFT \
    PREEMPT PREEMPT_DYNAMIC PREEMPT_RT NUMA NUMA_BALANCING MEMCG ZONE_DEVICE DEVICE_PRIVATE \
    HUGETLB_PAGE_OPTIMIZE_VMEMMAP DEFERRED_STRUCT_PAGE_INIT INIT_ON_ALLOC_DEFAULT_ON DEBUG_VM \
    DEBUG_PAGE_REF KASAN KMSAN UBSAN PROVE_LOCKING DYNAMIC_FTRACE RUST RUST_DEBUG_ASSERTIONS \
    RUST_OVERFLOW_CHECKS";

impl Config {
    /// Reads the text of a `.config` or of a fragment.
    pub fn parse(text: &str) -> Self {
        let options = text
            .lines()
            .filter(|line| line.starts_with("CONFIG_"))
            .filter_map(|line| line.split_once('='))
            .map(|(name, value)| (name.into(), value.trim_matches('"').into()));
        Self(options.collect())
    }

    /// Whether an option such as `CONFIG_RUST` is built in or a module.
    pub fn enabled(&self, name: &str) -> bool {
        matches!(self.0.get(name).map(String::as_str), Some("y" | "m"))
    }

    /// The bytes in a page.
    pub fn page_size(&self) -> u64 {
        1 << self
            .0
            .get("CONFIG_PAGE_SHIFT")
            .and_then(|shift| shift.parse().ok())
            .unwrap_or(12)
    }

    /// Sixteen hex digits that stand for every option.
    pub fn hash(&self) -> String {
        let mut hash = Sha256::new();
        for (name, value) in &self.0 {
            hash.update(format!("{name}={value}\n"));
        }
        format!("{:.16x}", hash.finalize())
    }

    /// The options worth recording beside a measurement, with `n` for those that are off.
    pub fn relevant(&self) -> BTreeMap<String, String> {
        let entry = |short| {
            let name = format!("CONFIG_{short}");
            let value = self.0.get(&name).map_or("n", String::as_str);
            (name.clone(), value.to_owned())
        };
        RELEVANT.split_whitespace().map(entry).collect()
    }

    /// The options in which any of `all` differ, with their values here.
    pub fn among(&self, all: &[&Self]) -> BTreeMap<String, String> {
        let names = all.iter().flat_map(|config| config.0.keys());
        let differing =
            names.filter(|&name| all.iter().any(|it| it.0.get(name) != self.0.get(name)));
        let value = |name| self.0.get(name).map_or("n", String::as_str).to_owned();
        differing.map(|name| (name.clone(), value(name))).collect()
    }

    /// The options of that need's fragment that are off here.
    pub fn missing(&self, need: Need) -> Vec<String> {
        let wanted = Self::parse(need.fragment().1).0.into_keys();
        wanted.filter(|name| !self.enabled(name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_only_the_options_that_are_off() {
        let text = Need::Module.fragment().1;
        assert!(Config::parse(text).missing(Need::Module).is_empty());
        let without =
            Config::parse(&text.replace("CONFIG_MODULES=y", "# CONFIG_MODULES is not set"));
        assert_eq!(without.missing(Need::Module), ["CONFIG_MODULES"]);
    }

    #[test]
    fn the_hash_follows_options_but_not_comments_or_order() {
        let hash = |text| Config::parse(text).hash();
        let plain = hash("CONFIG_A=y\nCONFIG_B=m\n");
        assert_eq!(plain.len(), 16);
        assert_eq!(plain, hash("# note\nCONFIG_B=m\nCONFIG_A=y\n"));
        assert_ne!(plain, hash("CONFIG_A=y\nCONFIG_B=y\n"));
    }
}
