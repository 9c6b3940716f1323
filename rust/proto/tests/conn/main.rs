// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One `Conn` on virtual time. `tools/testing/model` checks two against each other.

mod calling;
mod crossing;
mod listening;
mod lookup;
mod random;
mod rig;
