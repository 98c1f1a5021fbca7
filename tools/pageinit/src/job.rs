// SPDX-License-Identifier: GPL-2.0

//! A measurement, fully decided: what the host hands to a guest, or runs itself with `--here`.

use std::collections::BTreeMap;

use pageinit_results::Row;
use serde::{Deserialize, Serialize};

/// One command's work in one boot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Job {
    /// Time the methods on the test namespace.
    Bench(Bench),
    /// Time the binds of a real namespace.
    Rebind(Rebind),
    /// Count what the vmemmap of each of these takes.
    Footprint(Vec<Shape>),
    /// Time long-term pins.
    Pin(Pin),
}

impl Job {
    /// The subcommand that asks for this job.
    pub fn command(&self) -> &'static str {
        match self {
            Self::Bench(_) => "bench",
            Self::Rebind(_) => "rebind",
            Self::Footprint(_) => "footprint",
            Self::Pin(_) => "pin",
        }
    }
}

/// The geometry of a namespace, in the module's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// `fsdax`, `devdax`, `private`, `hugetlb` or `ordinary`.
    pub mode: String,
    /// The bytes of memory.
    pub size: u64,
    /// The bytes of a compound page; `None` is one page of the measured kernel.
    pub align: Option<u64>,
    /// `mem` or `dev`.
    pub map: String,
    /// `kernel` or `shared`.
    pub layout: String,
    /// The physical start, where the user named one.
    pub base: Option<u64>,
    /// Whether what the range holds may be destroyed.
    pub overwrite: bool,
}

impl Shape {
    /// The request that maps this shape.
    pub fn request(&self) -> String {
        let Self {
            mode,
            size,
            map,
            layout,
            ..
        } = self;
        let mut request = format!("mode={mode} size={size} map={map} layout={layout}");
        request.extend(self.align.map(|align| format!(" align={align}")));
        request.extend(self.base.map(|base| format!(" base={base:#x}")));
        request.extend(self.overwrite.then_some(" overwrite=yes"));
        request
    }

    /// A row of this shape, with no samples yet.
    pub fn row(&self) -> Row {
        Row {
            mode: self.mode.clone(),
            size: self.size,
            align: self.align.unwrap_or_else(crate::system::page_size),
            map: self.map.clone(),
            layout: self.layout.clone(),
            ..Row::default()
        }
    }

    /// Whether the descriptors need a range of real memory, and none is named yet.
    pub fn needs_range(&self) -> bool {
        self.map == "dev" && self.base.is_none()
    }
}

/// The job of `bench`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bench {
    /// The test namespace.
    pub shape: Shape,
    /// Whether to read from the log how long this boot took over its gigantic pages.
    pub boot_path: bool,
    /// The methods that the module runs.
    pub methods: Vec<String>,
    /// The thread counts; none leaves the choice to the module.
    pub threads: Vec<u64>,
    /// The rounds of each method.
    pub rounds: u64,
    /// Further keys of the `run` request.
    pub controls: BTreeMap<String, String>,
}

/// The job of `rebind`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rebind {
    /// What to bind.
    pub subject: Subject,
    /// The methods, with their thread counts. The first one makes the first bind.
    pub contenders: Vec<Contender>,
    /// Whether the user named the methods. If not, a kernel without the hook measures its own.
    pub named: bool,
    /// The rebinds of each contender.
    pub rounds: u64,
    /// Further keys of the `hook` request.
    pub controls: BTreeMap<String, String>,
}

/// The namespace that `rebind` works on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// A new one, on a guest's empty NVDIMM.
    New(Shape),
    /// The one of this name, as it is.
    Existing(String),
}

/// A method at one thread count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contender {
    /// The method's name.
    pub method: String,
    /// The threads; `None` leaves the choice to the module.
    pub threads: Option<u64>,
}

/// The job of `pin`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// The memory to pin.
    pub targets: Vec<Target>,
    /// The bytes to pin.
    pub size: u64,
    /// The module's ways to pin: `page`, `batched`.
    pub methods: Vec<String>,
    /// Whether to register the memory through libibverbs too.
    pub rdma: bool,
    /// The rounds of each method.
    pub rounds: u64,
}

/// What backs a pinned range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// A device-dax namespace.
    Devdax(Subject),
    /// Huge pages of this size.
    Hugetlbfs(u64),
}
