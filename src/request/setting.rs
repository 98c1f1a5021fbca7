// SPDX-License-Identifier: GPL-2.0

//! What is written to the hook's files.

#![forbid(unsafe_code)]

use super::preset::Preset;
use crate::{
    base::Message,
    fill::{method::Method, store::Store},
    text::{
        self, keys, named,
        refusal::{ensure, refusal, Cause, Refusal},
        Named, Words, MAX_NAME,
    },
};
use core::fmt::{self, Write};

/// The most threads on one range.
pub const MAX_THREADS: u32 = 256;

/// How the hook does the kernel's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replacement {
    /// Any but a floor.
    pub method: Method,
    /// The thread count, if it is named.
    pub threads: Option<u32>,
    /// The stores of `stream`, if they are named.
    pub store: Option<Store>,
    /// Whether every bind is compared in full with the kernel's result.
    pub verify: bool,
    /// Whether stores may bypass a sanitizer.
    pub force: bool,
    /// The offset of a byte to flip in what is about to be compared.
    pub corrupt: Option<u64>,
    /// For `lazy`: whether a worker writes what nobody has touched.
    pub background: bool,
    /// For `lazy`: whether vmemmap in RAM is allocated only when it is used.
    pub overcommit: bool,
}

impl Replacement {
    /// `method`, with everything else left at its default.
    pub fn new(method: Method) -> Self {
        Self {
            method,
            threads: None,
            store: None,
            verify: false,
            force: false,
            corrupt: None,
            background: true,
            overcommit: false,
        }
    }
}

/// What the hook does. It displays as the request that makes it so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookRequest {
    /// Nothing is hooked.
    Off,
    /// The kernel's routine is timed.
    Observe,
    /// The kernel's routine is replaced.
    Replace(Replacement),
}

impl fmt::Display for HookRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match self {
            Self::Off => return f.write_str("off"),
            Self::Observe => return f.write_str("observe"),
            Self::Replace(how) => how,
        };
        write!(f, "method={}", how.method)?;
        if let Some(threads) = how.threads {
            write!(f, " threads={threads}")?;
        }
        if let Some(store) = how.store {
            write!(f, " store={store}")?;
        }
        if !how.background {
            f.write_str(" background=no")?;
        }
        if how.overcommit {
            f.write_str(" overcommit=yes")?;
        }
        if how.verify {
            f.write_str(" verify=yes")?;
        }
        if how.force {
            f.write_str(" force=yes")?;
        }
        if let Some(offset) = how.corrupt {
            write!(f, " corrupt={offset}")?;
        }
        Ok(())
    }
}

/// Names of devices or drivers, between commas.
#[derive(Default)]
pub struct Names(Message);

impl Names {
    fn parse(key: &str, value: &str) -> Result<Self, Refusal> {
        for name in value.split(',') {
            ensure!(
                !name.is_empty(),
                Invalid,
                "the {key} list has an empty item; put no space after a comma"
            );
            ensure!(
                name.len() <= MAX_NAME
                    && name
                        .bytes()
                        .all(|it| it.is_ascii_graphic() && !b"/=\"'".contains(&it)),
                Invalid,
                "{key} '{name:.40}' is no name; write it as sysfs does, with no path and no quotes"
            );
        }
        let mut names = Message::default();
        names
            .write_str(value)
            .map_err(|_| refusal!(NoMemory, "out of memory"))?;
        Ok(Self(names))
    }

    /// Each of them.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.as_str().split_terminator(',')
    }

    /// Whether none is given.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Whether `name` is one of them, or none is given.
    pub fn select(&self, name: &str) -> bool {
        self.is_empty() || self.iter().any(|it| it == name)
    }
}

/// The hook's whole setting. It displays as the request that makes it.
pub struct Setting {
    /// What the hook does.
    pub request: HookRequest,
    /// The only devices that it does so for, if any are named.
    pub devices: Names,
    /// The drivers that are lazy, besides those that always are.
    pub drivers: Names,
    /// The most bytes that overcommitted ranges keep together, or 0 for no limit.
    pub max_ram: u64,
    /// Whether ranges that are bound already are taken over.
    pub adopt: bool,
}

impl Preset {
    /// What it has the hook do.
    pub fn request(self) -> HookRequest {
        let method = match self {
            Self::Off => return HookRequest::Off,
            Self::Observe => return HookRequest::Observe,
            Self::Auto => Method::Auto,
            Self::Stream => Method::Stream,
            Self::Lazy | Self::Overcommit => Method::Lazy,
        };
        HookRequest::Replace(Replacement {
            overcommit: self == Self::Overcommit,
            ..Replacement::new(method)
        })
    }

    /// The one that comes closest to `request`.
    pub fn closest_to(request: HookRequest) -> Self {
        match request {
            HookRequest::Off => Self::Off,
            HookRequest::Observe => Self::Observe,
            HookRequest::Replace(how) => match how.method {
                Method::Auto => Self::Auto,
                Method::Lazy if how.overcommit => Self::Overcommit,
                Method::Lazy => Self::Lazy,
                _ => Self::Stream,
            },
        }
    }
}

impl Setting {
    /// `request`, for every device.
    pub fn new(request: HookRequest) -> Self {
        Self {
            request,
            devices: Names::default(),
            drivers: Names::default(),
            max_ram: 0,
            adopt: false,
        }
    }

    /// How it makes binds lazy, if it does.
    pub fn lazy(&self) -> Option<&Replacement> {
        match &self.request {
            HookRequest::Replace(how) if how.method == Method::Lazy => Some(how),
            _ => None,
        }
    }

    /// Reads a request: a [`Preset`], keys, or a preset and then keys.
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let words = Words::new(bytes)?;
        let first = words.first();
        let rest = words.rest();
        let (setting, how) = match Preset::from_word(first).map(Preset::request) {
            Some(HookRequest::Off) => {
                ensure!(
                    rest.first().is_empty(),
                    Invalid,
                    "off takes nothing after it"
                );
                return Ok(Self::new(HookRequest::Off));
            }
            Some(HookRequest::Observe) => {
                return Ok(Self {
                    devices: devices(rest)?,
                    ..Self::new(HookRequest::Observe)
                });
            }
            Some(HookRequest::Replace(preset)) => Self::parse_keys(rest, Some(preset))?,
            None => {
                // A space before '=' gets a refusal of its own.
                ensure!(
                    first.contains('=') || rest.first().starts_with('='),
                    Invalid,
                    "'{first:.24}' is no setting; write method=NAME, {}",
                    Preset::CHOICES
                );
                Self::parse_keys(words, None)?
            }
        };
        ensure!(
            how.method.floor().is_none(),
            Invalid,
            "method floor writes no struct pages, so it cannot serve a bind"
        );
        ensure!(
            how.method == Method::Lazy
                || (how.background && !how.overcommit && setting.drivers.is_empty()),
            Invalid,
            "background, overcommit and driver are options of lazy, as in 'lazy background=no'"
        );
        ensure!(
            how.overcommit || (setting.max_ram == 0 && !setting.adopt),
            Invalid,
            "max_ram and adopt need overcommit, as in 'overcommit max_ram=32M'"
        );
        Ok(setting)
    }

    /// Reads keys, which may add to `preset` but not contradict it.
    fn parse_keys(
        words: Words<'_>,
        preset: Option<Replacement>,
    ) -> Result<(Self, Replacement), Refusal> {
        keys! {
            Method = "method", Threads = "threads", Store = "store", Verify = "verify",
            Force = "force", Corrupt = "corrupt", Background = "background",
            Overcommit = "overcommit", Device = "device", Driver = "driver",
            MaxRam = "max_ram", Adopt = "adopt",
        }
        let mut method = preset.map(|preset| preset.method);
        let mut setting = Self::new(HookRequest::Off);
        let mut how = preset.unwrap_or(Replacement::new(Method::Auto));
        words.each(|key: Key, value| {
            let name = key.name();
            match key {
                Key::Method => method = Some(Method::parse(name, value)?),
                Key::Threads => how.threads = Some(text::count(name, value, MAX_THREADS)?),
                Key::Store => how.store = Some(Store::parse(name, value)?),
                Key::Verify => how.verify = text::switch(name, value)?,
                Key::Force => how.force = text::switch(name, value)?,
                Key::Corrupt => how.corrupt = Some(text::size(name, value)?),
                Key::Background => how.background = text::switch(name, value)?,
                Key::Overcommit => how.overcommit = text::switch(name, value)?,
                Key::Device => setting.devices = Names::parse(name, value)?,
                Key::Driver => setting.drivers = Names::parse(name, value)?,
                Key::MaxRam => setting.max_ram = cap(value)?,
                Key::Adopt => setting.adopt = text::switch(name, value)?,
            }
            Ok(())
        })?;
        let Some(method) = method else {
            return Err(refusal!(
                Invalid,
                "start with {}, or add method=NAME",
                Preset::CHOICES
            ));
        };
        how.method = method;
        if let Some(preset) = preset {
            let word = Preset::closest_to(HookRequest::Replace(preset));
            ensure!(
                method == preset.method,
                Invalid,
                "method={method} contradicts {word}; write only one of them"
            );
            ensure!(
                how.overcommit || !preset.overcommit,
                Invalid,
                "overcommit=no contradicts overcommit; write lazy"
            );
        }
        setting.request = HookRequest::Replace(how);
        Ok((setting, how))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.request)?;
        if self.max_ram > 0 {
            write!(f, " max_ram={}", self.max_ram)?;
        }
        for (key, names) in [("device", &self.devices), ("driver", &self.drivers)] {
            if !names.is_empty() {
                write!(f, " {key}={}", names.0.as_str())?;
            }
        }
        if self.adopt {
            f.write_str(" adopt=yes")?;
        }
        Ok(())
    }
}

impl PartialEq for Setting {
    fn eq(&self, other: &Self) -> bool {
        self.request == other.request
            && self.max_ram == other.max_ram
            && self.adopt == other.adopt
            && self.devices.iter().eq(other.devices.iter())
            && self.drivers.iter().eq(other.drivers.iter())
    }
}

/// Reads the value of `max_ram`. Less than a page can only be a number whose unit is missing.
fn cap(value: &str) -> Result<u64, Refusal> {
    let bytes = text::size("max_ram", value)?;
    ensure!(
        bytes == 0 || bytes >= 4096,
        Invalid,
        "max_ram={value} is {bytes} bytes, which is less than a page; give a unit, as in max_ram={bytes}M"
    );
    Ok(bytes)
}

/// Reads words that may only name devices.
fn devices(words: Words<'_>) -> Result<Names, Refusal> {
    keys! { Device = "device" }
    let mut devices = Names::default();
    words.each(|key: Key, value| {
        devices = Names::parse(key.name(), value)?;
        Ok(())
    })?;
    Ok(devices)
}

named! {
    /// What can be done to lazy ranges.
    pub enum LazyAction {
        /// Write all that is unwritten.
        Finish = "finish",
        /// Give back all that can be.
        Reclaim = "reclaim",
        /// Read one unwritten `struct page` of each.
        Touch = "touch",
        /// The same on every CPU at once, in interrupt context.
        Race = "race",
    }
}

/// Reads a request to the `lazy` file: what to do, and to which devices.
pub fn parse_lazy(bytes: &[u8]) -> Result<(LazyAction, Names), Refusal> {
    let words = Words::new(bytes)?;
    for &action in LazyAction::ALL {
        if let Some(rest) = words.after(action.name()) {
            return Ok((action, devices(rest)?));
        }
    }
    Err(refusal!(Invalid, "write finish, reclaim, touch or race"))
}

/// Accepts only `clear`.
pub fn parse_clear(bytes: &[u8]) -> Result<(), Refusal> {
    ensure!(
        Words::new(bytes)?.is("clear"),
        Invalid,
        "the only request here is 'clear'"
    );
    Ok(())
}
