// SPDX-License-Identifier: GPL-2.0

//! What a row has measured.

use pageinit_memmap::{request::PinMethod, Method, Named};
use serde::{Deserialize, Serialize};

/// The method of a row, which is saved as its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum RowMethod {
    /// It has none, as a footprint has not.
    #[default]
    None,
    /// A way to initialize `struct page`s.
    Init(Method),
    /// A way to pin a range.
    Pin(PinMethod),
    /// Registering a range with an RDMA device.
    Rdma,
    /// One that a later version has saved.
    Unknown(String),
}

impl RowMethod {
    /// Its name in documents and reports.
    pub fn name(&self) -> &str {
        match self {
            Self::None => "",
            Self::Init(method) => method.name(),
            Self::Pin(method) => method.name(),
            Self::Rdma => "rdma",
            Self::Unknown(name) => name,
        }
    }
}

impl From<Method> for RowMethod {
    fn from(method: Method) -> Self {
        Self::Init(method)
    }
}

impl From<PinMethod> for RowMethod {
    fn from(method: PinMethod) -> Self {
        Self::Pin(method)
    }
}

impl From<&str> for RowMethod {
    fn from(name: &str) -> Self {
        let inits = Method::ALL.iter().copied().map(Self::Init);
        let pins = PinMethod::ALL.iter().copied().map(Self::Pin);
        let mut known = inits.chain(pins).chain([Self::Rdma, Self::None]);
        (known.find(|it| it.name() == name)).unwrap_or_else(|| Self::Unknown(name.to_owned()))
    }
}

impl From<String> for RowMethod {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl From<RowMethod> for String {
    fn from(method: RowMethod) -> Self {
        method.name().to_owned()
    }
}
