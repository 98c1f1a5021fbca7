// SPDX-License-Identifier: GPL-2.0

//! The types of ZONE_DEVICE memory: the value of `mode=` in `binds`.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MemoryType {
    Fsdax,
    Devdax,
    Private,
    Coherent,
    P2pdma,
    #[default]
    Unknown,
}

impl MemoryType {
    pub fn parse(name: &str) -> Self {
        use MemoryType::*;
        let mut known = [Fsdax, Devdax, Private, Coherent, P2pdma].into_iter();
        known.find(|it| it.name() == name).unwrap_or(Unknown)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Fsdax => "fsdax",
            Self::Devdax => "devdax",
            Self::Private => "private",
            Self::Coherent => "coherent",
            Self::P2pdma => "p2pdma",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for MemoryType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
