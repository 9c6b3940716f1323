// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord._native`, the part of the Python package that calls the library.

mod context;
mod error;
mod event;
mod handles;
mod options;
mod pyverbs;
mod supplier;

use pyo3::prelude::*;

/// The calls behind the package `ibaccord`. They are not for use by themselves.
// The GIL is what keeps a pyverbs QP from being closed under the library.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<context::Context>()?;
    module.add_class::<context::Meshing>()?;
    module.add_class::<event::Destination>()?;
    module.add_function(wrap_pyfunction!(options::numeric, module)?)
}
