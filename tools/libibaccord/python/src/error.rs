// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The library's errors, as Python exceptions.

use ibaccord::{Error, ErrorKind};
use pyo3::prelude::*;
use std::fmt::Debug;

/// An error that becomes an exception only once the context is unlocked, as that runs Python code.
pub enum Failure {
    Library(Error),
    Python(PyErr),
    Closed,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Python::attach(|py| {
            let made = match failure {
                Failure::Library(error) => exception(py, &error, "Error"),
                Failure::Python(error) => Err(error),
                Failure::Closed => {
                    let error = Error::new(ErrorKind::Other, "the Accord is closed");
                    exception(py, &error, "ClosedError")
                }
            };
            made.map_or_else(|error| error, PyErr::from_value)
        })
    }
}

/// An instance of the class for the error's kind, or else of `class`.
pub fn exception<'py>(py: Python<'py>, error: &Error, class: &str) -> PyResult<Bound<'py, PyAny>> {
    let (class, errno) = match error.kind() {
        ErrorKind::NoModule => ("NoModuleError", error.errno()),
        ErrorKind::Address => ("AddressError", error.errno()),
        ErrorKind::Full => ("QueueFullError", Some(libc::EAGAIN)),
        _ => (class, error.errno()),
    };
    let cause = error.cause().map(snake_case);
    let class = py.import("ibaccord._errors")?.getattr(class)?;
    class.call1((error.message(), cause, errno, error.cure()))
}

/// A variant's name, as the command's JSON has it.
pub fn snake_case(variant: impl Debug) -> String {
    let spell = |letter: char| match letter.is_uppercase() {
        true => format!("_{}", letter.to_ascii_lowercase()),
        false => letter.into(),
    };
    let name: String = format!("{variant:?}").chars().map(spell).collect();
    name.trim_start_matches('_').into()
}
