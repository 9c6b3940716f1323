// SPDX-License-Identifier: GPL-2.0

//! x
pub fn cases() -> Vec<crate::ktap::Case> {
    vec![]
}
