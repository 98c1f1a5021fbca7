// SPDX-License-Identifier: GPL-2.0

//! What the replacements ask of the rest of the module.

use crate::{
    hook::{bind::Bind, memremap::Memremap},
    lazy::{ranges::Ranges, Supplier},
    sys::mm::owner::Owner,
};
use kernel::sync::Arc;

/// Serves binds. It is called in the binding task, which may sleep.
pub(crate) trait Handler: Send + Sync + 'static {
    /// A driver names the device of the pagemap `pgmap`. Unless this runs `call`, which maps it,
    /// that is done afterwards.
    fn name(&self, pgmap: usize, owner: Owner, call: &mut dyn FnMut());

    /// A pagemap is mapped. Unless this runs `call`, that is done afterwards.
    fn map(&self, call: &mut Memremap<'_>);

    /// One of its ranges is initialized. Unless this completes the bind, the kernel does the work.
    fn initialize(&self, bind: &mut Bind);
}

/// What the replacements share.
pub(super) struct Context<S: Supplier> {
    pub(super) handler: Arc<dyn Handler>,
    pub(super) supplier: Arc<S>,
    pub(super) ranges: Arc<Ranges<S::Account>>,
}
