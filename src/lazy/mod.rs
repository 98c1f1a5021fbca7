// SPDX-License-Identifier: GPL-2.0

//! Which ranges are lazy, when they are written, and what is given back.
//!
//! `vmemmap` and `dax` have the mechanism. `docs/architecture.md` shows how the parts work together.

mod allocator;
pub(crate) mod dax;
pub(crate) mod drivers;
mod faults;
mod finish;
pub(crate) mod range;
pub(crate) mod ranges;
mod reclaim;
mod services;
#[expect(unreachable_pub)]
pub(crate) mod states;
pub(crate) mod vmemmap;

pub(crate) use allocator::{Allocator, Fault};

use crate::{
    fill::{Runtime, Store},
    methods::in_kernel::{self, Kernel},
    report::{output::Output, reason::Reason},
    request::setting::{LazyAction, Names, Replacement, Setting},
    sys::{
        context::MaySleep,
        hibernation::Notifier,
        machine,
        mm::{
            owner::Owner,
            pagemaps::{self, BoundRange},
        },
    },
    text::refusal::{ensure, refusal, Cause, Refusal},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use ranges::Level;
use reclaim::{Reach, Reclaimer};
use services::Overcommit;
use vmemmap::Style;
use {range::LazyRange, ranges::Ranges};

fn style(how: &Replacement) -> Style {
    let streams = !machine::SANITIZED || how.force;
    let widest = how.store.unwrap_or(in_kernel::widest_store(u64::MAX));
    Style {
        overcommit: how.overcommit,
        verify: how.verify,
        streams_in_faults: streams,
        bulk: if streams {
            widest
        } else {
            Store::CachedGeneral
        },
    }
}

/// While this exists, no bind is lazy.
pub(crate) struct Pause<'a>(&'a Ranges);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.pause(false);
    }
}

/// The lazy ranges, and the `lazy` file.
#[pin_data]
pub(crate) struct Lazy {
    pub(crate) ranges: Arc<Ranges>,
    /// What finds their memory.
    pub(crate) allocator: Arc<Allocator>,
    #[pin]
    services: Mutex<(Option<Notifier>, Option<Overcommit>)>,
    /// Whether the module has been tested on this series of Linux.
    pub(crate) is_tried: bool,
}

impl Lazy {
    /// With no range.
    pub(crate) fn new(is_tried: bool) -> Result<impl PinInit<Self>> {
        let ranges = Ranges::new()?;
        let reclaimer = Arc::pin_init(Reclaimer::new(ranges.clone()), GFP_KERNEL)?;
        let allocator = Arc::new(Allocator::new(reclaimer)?, GFP_KERNEL)?;
        Ok(pin_init!(Self {
            ranges,
            allocator,
            services <- new_mutex!((None, None)),
            is_tried,
        }))
    }

    /// Starts what the ranges of `level` need, unless it is running.
    pub(crate) fn start(&self, context: MaySleep<'_>, level: Level) -> Result<(), Refusal> {
        let (hibernation, overcommit) = &mut *self.services.lock();
        let no_memory = |_| refusal!(NoMemory, "out of memory, or of threads");
        if level >= Level::Lazy && hibernation.is_none() {
            *hibernation = Some(services::hibernation(&self.allocator).map_err(no_memory)?);
        }
        if level >= Level::Cache && overcommit.is_none() {
            *overcommit = Some(Overcommit::start(context, &self.allocator).map_err(no_memory)?);
        }
        Ok(())
    }

    /// Stops that, once no range is unfinished and none can begin.
    pub(crate) fn stop(&self) {
        *self.services.lock() = (None, None);
    }

    /// Limits what all overcommitted ranges keep together. 0 is no limit.
    pub(crate) fn set_cap(&self, context: MaySleep<'_>, bytes: u64) {
        self.allocator.reclaimer.set_cap(context, bytes);
    }

    /// How the ranges of `owner` are lazy under `setting`, or why they are not.
    fn admit<'a>(&self, owner: &Owner, setting: &'a Setting) -> Result<&'a Replacement, Reason> {
        if !self.is_tried {
            Err(Reason::UntriedKernel)
        } else if !setting.devices.select(owner.name().as_str()) {
            Err(Reason::Device)
        } else if !owner.is_lazy(setting.drivers.iter()) {
            Err(Reason::Driver)
        } else if machine::tracing() {
            Err(Reason::Tracepoint)
        } else {
            setting.lazy().ok_or(Reason::Busy)
        }
    }

    /// How the bind of `owner` is lazy under `setting`, or why it is not.
    pub(crate) fn style_for(&self, owner: &Owner, setting: &Setting) -> Result<Style, Reason> {
        self.admit(owner, setting).map(style)
    }

    /// Counts and logs that the bind of `owner` got no memory.
    pub(crate) fn refuse_bind(&self, owner: &Owner) {
        self.allocator.refuse(&owner.name(), None, "its bind");
    }

    /// Starts the workers of a range that has been bound, if it is to have any.
    pub(crate) fn start_workers(&self, range: &Arc<LazyRange>, how: &Replacement) {
        if how.background && range.is_unfinished() && !range.is_overcommitted() {
            // Without a worker the range is still written as it is touched.
            let _ = finish::start_workers(range, how.threads);
        }
    }

    /// Whether `bound` is lazy already.
    pub(crate) fn holds(&self, bound: &BoundRange) -> bool {
        self.ranges
            .with(bound.geometry().all.start, |range| range.is_unfinished())
            == Some(true)
    }

    /// Takes over a range that is bound, and gives back what is idle of it.
    pub(crate) fn adopt(
        &self,
        context: MaySleep<'_>,
        bound: &BoundRange,
        setting: &Setting,
    ) -> Result<(), Reason> {
        let how = self.admit(bound.owner(), setting)?;
        if bound.geometry().altmap {
            return Err(Reason::MapDev);
        }
        if bound.is_claimed() && drivers::may_keep_pages() {
            return Err(Reason::DeviceMapper);
        }
        let range = self.ranges.adopt(context, bound, style(how))?;
        self.allocator
            .reclaimer
            .give_back(context, &range, Reach::Unmapped);
        self.allocator.reclaimer.enforce_cap(context);
        Ok(())
    }

    /// Gives back what `file_system` has used, once it has lost its inodes.
    pub(crate) fn unmounted(&self, context: MaySleep<'_>, file_system: usize) {
        for range in self
            .ranges
            .all()
            .filter(|it| it.forget_file_system(file_system))
        {
            self.allocator
                .reclaimer
                .give_back(context, &range, Reach::Unmapped);
        }
    }

    fn selected<'a>(&'a self, devices: &'a Names) -> impl Iterator<Item = Arc<LazyRange>> + 'a {
        self.ranges
            .all()
            .filter(|range| range.holds_module() && devices.select(range.name().as_str()))
    }

    fn finish(&self, context: MaySleep<'_>, devices: &Names) -> Result<(), Refusal> {
        let runtime = Kernel::interruptible(context);
        self.selected(devices).try_for_each(|range| {
            finish::finish(context, &self.allocator, &range, &|| runtime.stopped())
        })
    }

    /// Finishes the ranges of `devices`, and keeps new ones from beginning.
    pub(crate) fn finish_for(
        &self,
        context: MaySleep<'_>,
        devices: &Names,
    ) -> Result<Pause<'_>, Refusal> {
        self.ranges.pause(true);
        let pause = Pause(&self.ranges);
        self.finish(context, devices)?;
        Ok(pause)
    }

    /// Refuses a name that no bound range has. One that is bound and not lazy has nothing to do.
    fn check_devices(&self, devices: &Names) -> Result<(), Refusal> {
        for device in devices.iter() {
            let mut is_known = self
                .ranges
                .all()
                .any(|range| range.name().as_str() == device);
            if !is_known {
                pagemaps::each_bound(|range| is_known |= range.owner().name().as_str() == device)?;
            }
            ensure!(
                is_known,
                Missing,
                "no device {device} is bound; pageinit status shows their names"
            );
        }
        Ok(())
    }

    /// Carries out a request.
    pub(crate) fn serve(
        &self,
        context: MaySleep<'_>,
        action: LazyAction,
        devices: &Names,
    ) -> Result<(), Refusal> {
        self.check_devices(devices)?;
        match action {
            LazyAction::Finish => self.finish(context, devices)?,
            LazyAction::Reclaim => {
                for range in self.selected(devices) {
                    self.allocator
                        .reclaimer
                        .give_back(context, &range, Reach::Mapped);
                }
            }
            LazyAction::Touch | LazyAction::Race => {
                self.selected(devices)
                    .for_each(|range| range.provoke_fault(action == LazyAction::Race));
            }
        }
        Ok(())
    }

    /// How often memory has been refused since the load.
    pub(crate) fn refused(&self) -> u64 {
        self.allocator.refused.load()
    }

    /// Prints the file.
    pub(crate) fn show(&self, out: &Output<'_>) {
        self.selected(&Names::default())
            .for_each(|range| range::show(&range, out));
    }
}
