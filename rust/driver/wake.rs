// SPDX-License-Identifier: GPL-2.0

//! How the lower layers have objects looked at, without knowing any.

/// These only set a timer, and may be called in any context.
pub(crate) trait Wake: Send + Sync {
    /// Has every object revalidated.
    fn revalidate_soon(&self);

    /// Has what is cheap to see collected for every group, and monitors' news.
    fn poll_now(&self);

    /// The same for the groups that wait for an answer, after a pause in which more may come.
    fn poll_soon(&self);

    /// A route has been resolved, or is so no longer.
    fn routes_recount(&self);

    /// The routing tables have changed, or are about to.
    fn routes_changing(&self);
}
