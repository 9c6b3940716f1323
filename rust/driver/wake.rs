// SPDX-License-Identifier: GPL-2.0

//! How the lower layers have objects looked at, without knowing any.

/// These only set a timer, and may be called in any context.
pub(crate) trait Wake: Send + Sync {
    /// Has every object reviewed.
    fn survey_soon(&self);

    /// Has what is cheap to see collected: the SA's answers, IPoIB's state and monitors' news.
    fn glance_now(&self);

    /// The same, after a pause in which more news may come.
    fn glance_soon(&self);

    /// For a resolved route, which calls this again at each glance.
    fn glance_later(&self);
}
