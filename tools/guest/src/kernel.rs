// SPDX-License-Identifier: GPL-2.0

//! A kernel that guests can boot.

use std::fs;
use std::path::PathBuf;

use crate::{project, Arch, Config, Context, Failure, Need, Result, Types};

/// A built kernel, and what a result file records about it.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// What `--kernel` called it.
    pub label: String,
    /// Its release, as `uname -r` gives it.
    pub release: String,
    /// Its architecture.
    pub arch: Arch,
    /// The commit of its tree, the version of its package, or empty.
    pub commit: String,
    /// Its configuration.
    pub config: Config,
    /// The version of the QEMU that boots it.
    pub qemu_version: String,
    pub(crate) image: PathBuf,
    /// The build tree, which holds that QEMU.
    pub(crate) tree: PathBuf,
}

impl Kernel {
    /// Finds `stock`, `stock:VERSION`, `debug`, `debug:VERSION` or a directory, and sets it up if need be.
    pub fn resolve(name: &str, arch: Option<Arch>) -> Result<Self> {
        let answer = project::set_up(&["kernel", arch.map_or("any", Arch::name), name])?;
        let path: PathBuf = answer.get("config")?;
        let text = fs::read_to_string(&path).or_cannot(format_args!("read {}", path.display()))?;
        let config = Config::parse(&text);
        let kernel = Self {
            label: name.into(),
            release: answer.get("release")?,
            arch: if config.enabled("CONFIG_ARM64") {
                Arch::Arm64
            } else {
                Arch::X86_64
            },
            commit: answer.get("commit")?,
            config,
            qemu_version: answer.get("qemu")?,
            image: answer.get("image")?,
            tree: answer.get("tree")?,
        };
        kernel.require(&[Need::Guest, Need::Console(kernel.arch)])?;
        Ok(kernel)
    }

    /// Builds a commit of the repository that has these git `objects`, unless that has been done.
    /// Returns a directory for [`Self::resolve`].
    pub fn build(
        objects: &str,
        commit: &str,
        config: Option<&str>,
        arch: Option<Arch>,
    ) -> Result<String> {
        let words = ["commit", arch.map_or("any", Arch::name), objects, commit];
        project::set_up(&[&words, config.as_slice()].concat())?.get("kernel")
    }

    /// The layouts of `struct page` and its like, as far as the kernel has type information.
    pub fn types(&self) -> Result<Types> {
        let answer = project::set_up(&["fields", self.arch.name(), &self.label])?;
        Ok(Types::parse(answer.pairs()))
    }

    /// The first two numbers of its release.
    pub fn version(&self) -> (u32, u32) {
        let mut numbers = self.release.split(|c: char| !c.is_ascii_digit());
        let mut next = || numbers.next().unwrap_or_default().parse().unwrap_or(0);
        (next(), next())
    }

    /// Whether pageinit is built into it.
    pub fn has_pageinit(&self) -> bool {
        self.config.enabled("CONFIG_PAGEINIT")
    }

    /// Refuses a kernel that lacks options, naming each with the fragment that sets it.
    pub fn require(&self, needs: &[Need]) -> Result<()> {
        let describe = |&need: &Need| {
            let missing = self.config.missing(need).join(", ");
            (!missing.is_empty()).then(|| format!("\n  {missing}: see {}", need.fragment().0))
        };
        // Built in, it needs neither modules nor ftrace.
        let is_met =
            |need: &&Need| self.has_pageinit() && matches!(need, Need::Module | Need::Hook);
        let lacking: String = needs
            .iter()
            .filter(|it| !is_met(it))
            .filter_map(describe)
            .collect();
        if lacking.is_empty() {
            return Ok(());
        }
        let mut instead = "";
        if needs.contains(&Need::Module)
            && !self.has_pageinit()
            && !self.config.missing(Need::Module).is_empty()
        {
            instead = "\nAs it is, it can have no module. These work on it:\n  \
                pageinit rebind --method kernel\n  \
                pageinit bench --mode hugetlb --method kernel\n  \
                pageinit pin --rdma\n  \
                pageinit vm --no-module";
        }
        Err(Failure::refused(format!(
            "the kernel {} lacks options:{lacking}\n\
             add them with the kernel's scripts/kconfig/merge_config.sh, and build it again{instead}",
            self.label
        )))
    }
}
