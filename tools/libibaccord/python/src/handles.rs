// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The one Python object that stands for each endpoint, connection, group and route.
//!
//! The library could keep each one's address for us, but the garbage collector must see them all.

use crate::error::Result;
use ibaccord::{Addr, Cause, Conn, Endpoint, Error, Group, Handle, Host, Route};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::{types::PyDict, PyTraverseError, PyVisit};

/// One of the library's types of handle.
pub trait Kind: Copy + Into<Handle> {
    /// Its class in `_handles.py`.
    const CLASS: &str;

    fn from_object(id: u64, object: &Bound<'_, PyAny>) -> PyResult<Self>;
}

impl Kind for Endpoint {
    const CLASS: &str = "Endpoint";

    fn from_object(id: u64, object: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self::from_id(id, object.getattr("port")?.extract()?))
    }
}

macro_rules! kinds {
    ($($type:ident = $class:literal),*) => {$(
        impl Kind for $type {
            const CLASS: &str = $class;

            fn from_object(id: u64, _: &Bound<'_, PyAny>) -> PyResult<Self> {
                Ok(Self::from_id(id))
            }
        }
    )*};
}

kinds!(
    Conn = "Connection",
    Group = "Group",
    Route = "Route",
    Handle = "Handle"
);

/// An entry goes with its object's last event, so the module's limit on objects bounds the table.
pub struct Handles {
    classes: Py<PyModule>,
    /// A weak reference to the `Accord`.
    owner: Py<PyAny>,
    /// By id.
    objects: Py<PyDict>,
}

impl Handles {
    pub fn new(owner: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            classes: owner.py().import("ibaccord._handles")?.unbind(),
            owner: owner.clone().unbind(),
            objects: PyDict::new(owner.py()).unbind(),
        })
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        visit.call(&self.objects)
    }

    pub fn find<'py>(&self, py: Python<'py>, id: impl Kind) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.objects.bind(py).get_item(id.into().id())
    }

    pub fn is<K: Kind>(&self, object: &Bound<'_, PyAny>) -> PyResult<bool> {
        object.is_instance(&self.classes.bind(object.py()).getattr(K::CLASS)?)
    }

    /// The handle behind an argument, which must be a live object of this context.
    pub fn get<K: Kind>(&self, object: &Bound<'_, PyAny>) -> Result<K> {
        if !self.is::<K>(object)? {
            let (wanted, given) = (K::CLASS, object.get_type().name()?);
            let message = format!("expected an ibaccord.{wanted}, not {given}");
            return Err(PyTypeError::new_err(message).into());
        }
        let handle = K::from_object(object.getattr("id")?.extract()?, object)?;
        match (self.find(object.py(), handle)?).is_some_and(|it| it.is(object)) {
            true => Ok(handle),
            false => Err(Error::from(Cause::BadHandle).into()),
        }
    }

    /// As `get`, but `None` if the object has ended, as another thread may find at any time.
    pub fn unless_ended<K: Kind>(&self, object: &Bound<'_, PyAny>) -> Result<Option<K>> {
        match self.is::<K>(object)? && object.getattr("_ended")?.is_truthy()? {
            true => Ok(None),
            false => self.get(object).map(Some),
        }
    }

    fn make<'py, K: Kind>(&self, py: Python<'py>, handle: K) -> PyResult<Bound<'py, PyAny>> {
        let (object, id) = (
            self.classes.bind(py).call_method0(K::CLASS)?,
            handle.into().id(),
        );
        object.setattr("id", id)?;
        object.setattr("_owner", &self.owner)?;
        self.objects.bind(py).set_item(id, &object)?;
        Ok(object)
    }

    pub fn add_endpoint<'py>(
        &self,
        py: Python<'py>,
        endpoint: Endpoint,
    ) -> PyResult<Bound<'py, PyAny>> {
        let object = self.make(py, endpoint)?;
        object.setattr("port", endpoint.port())?;
        Ok(object)
    }

    /// A request can outlast its endpoint, and then gets a closed one.
    pub fn endpoint<'py>(
        &self,
        py: Python<'py>,
        endpoint: Endpoint,
    ) -> PyResult<Bound<'py, PyAny>> {
        if let Some(object) = self.find(py, endpoint)? {
            return Ok(object);
        }
        let object = self.add_endpoint(py, endpoint)?;
        self.remove(py, endpoint)?;
        object.setattr("closed", true)?;
        Ok(object)
    }

    /// Adds the connection if it is new.
    pub fn conn<'py>(
        &self,
        py: Python<'py>,
        conn: Conn,
        endpoint: Endpoint,
        peer: Addr,
    ) -> PyResult<Bound<'py, PyAny>> {
        if let Some(object) = self.find(py, conn)? {
            return Ok(object);
        }
        let (endpoint, object) = (self.endpoint(py, endpoint)?, self.make(py, conn)?);
        object.setattr("user_data", endpoint.getattr("user_data")?)?;
        object.setattr("endpoint", endpoint)?;
        object.setattr("peer", peer.to_string())?;
        Ok(object)
    }

    /// Adds a group or a route.
    pub fn add<'py>(
        &self,
        py: Python<'py>,
        handle: impl Kind,
        address: Host,
    ) -> PyResult<Bound<'py, PyAny>> {
        let object = self.make(py, handle)?;
        object.setattr("address", address.to_string())?;
        Ok(object)
    }

    pub fn remove(&self, py: Python<'_>, handle: impl Kind) -> PyResult<()> {
        let Some(object) = self.find(py, handle)? else {
            return Ok(());
        };
        object.setattr("_ended", true)?;
        self.objects.bind(py).del_item(handle.into().id())
    }

    /// Marks every object as closed, and forgets it.
    pub fn clear(&self, py: Python<'_>) -> PyResult<()> {
        let objects = self.objects.bind(py);
        for object in objects.values() {
            object.setattr("_ended", true)?;
            object.setattr("closed", true)?;
        }
        objects.clear();
        Ok(())
    }
}
