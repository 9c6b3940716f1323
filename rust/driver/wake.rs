// SPDX-License-Identifier: GPL-2.0

//! How the lower layers have objects looked at, without knowing any.

/// These only set a timer, and may be called in any context.
pub(crate) trait Wake: Send + Sync {
    /// Has every object revalidated.
    fn revalidate_soon(&self);

    /// Has what is cheap to see collected: the SA's answers, IPoIB's state and monitors' news.
    fn poll_now(&self);

    /// The same, after a pause in which more news may come.
    fn poll_soon(&self);

    /// For a resolved route, which calls this again at each poll.
    fn poll_later(&self);
}
