// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keyword arguments, as the library's options. `_options.py` has their types and meanings.

use crate::error::Result;
use ibaccord::{interface_index, Accept, Bind, Connect, Host, Join, Listen, Profile, Resolve};
use ibaccord::{Addr, Error, Terms, VerbsConfig, Workers};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyMemoryView};
use std::{str::FromStr, time::Duration};

/// A copy of a bytes-like object.
pub fn bytes(data: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    if let Ok(bytes) = data.cast::<PyBytes>() {
        return Ok(bytes.as_bytes().to_vec());
    }
    bytes(&PyMemoryView::from(data)?.call_method0("tobytes")?)
}

/// The address without a host name. That lookup may block, so it comes before the context's lock.
#[pyfunction]
pub fn numeric(py: Python<'_>, address: &str, has_port: bool) -> Result<String> {
    Ok(match has_port {
        true => parse::<Addr>(py, address)?.to_string(),
        false => parse::<Host>(py, address)?.to_string(),
    })
}

/// Other threads run while a name is looked up.
pub fn parse<T: FromStr<Err = Error> + Send>(py: Python<'_>, text: &str) -> Result<T> {
    Ok(py.detach(|| text.parse())?)
}

pub fn seconds(value: &Bound<'_, PyAny>) -> PyResult<Duration> {
    let seconds = Duration::try_from_secs_f64(value.extract()?);
    seconds.map_err(|_| PyValueError::new_err("expected seconds, from 0 and finite"))
}

/// The keyword arguments that are yet to be read. `None` stands for the default.
pub struct Options<'py>(Bound<'py, PyDict>);

impl<'py> Options<'py> {
    /// Has `read` take the arguments that it knows, and refuses any others.
    pub fn read<T>(given: &Bound<'py, PyDict>, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let options = Self(given.copy()?);
        let known = read(&options)?;
        match options.0.keys().iter().next() {
            Some(name) => {
                Err(PyTypeError::new_err(format!("unexpected keyword argument '{name}'")).into())
            }
            None => Ok(known),
        }
    }

    fn with<T>(
        &self,
        name: &str,
        convert: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<T>,
    ) -> PyResult<Option<T>> {
        let py = self.0.py();
        let value = self.0.call_method1("pop", (name, py.None()))?;
        let converted = (!value.is_none()).then(|| convert(&value)).transpose();
        converted.map_err(|error| {
            let message = format!("{name}={value:?}: {}", error.value(py));
            match error.is_instance_of::<PyTypeError>(py) {
                true => PyTypeError::new_err(message),
                false => PyValueError::new_err(message),
            }
        })
    }

    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        self.with(name, |value| value.extract().map_err(Into::into))
    }

    fn flag(&self, name: &str) -> PyResult<bool> {
        Ok(self.with(name, |it| it.is_truthy())?.unwrap_or(false))
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> PyResult<Option<T>> {
        self.with(name, |value| {
            let word: String = value.extract()?;
            let found = choices.iter().find(|choice| choice.0 == word);
            found.map(|choice| choice.1).ok_or_else(|| {
                let words: Vec<_> = choices.iter().map(|choice| choice.0).collect();
                PyValueError::new_err(format!("expected one of {}", words.join(", ")))
            })
        })
    }

    fn source(&self) -> Result<Option<Host>> {
        let text = self.get::<String>("source")?;
        text.map(|text| parse(self.0.py(), &text)).transpose()
    }

    pub fn workers(&self) -> Result<Workers> {
        Ok(Workers {
            threads: self.get("workers")?.unwrap_or(0),
            stock: self.get("stock")?.unwrap_or(0),
        })
    }

    pub fn verbs(&self) -> Result<VerbsConfig> {
        let usual = VerbsConfig::default();
        Ok(VerbsConfig {
            message_size: self.get("message_size")?.unwrap_or(usual.message_size),
            depth: self.get("depth")?.unwrap_or(usual.depth),
            multicast_depth: (self.get("multicast_depth")?).unwrap_or(usual.multicast_depth),
            srq: self.get("srq")?,
        })
    }

    pub fn bind(&self) -> Result<Bind> {
        let profiles = [
            ("native", Profile::Native),
            ("rdma-cm", Profile::RdmaCm),
            ("rfc4755", Profile::Rfc4755),
            ("rfc4755-linux", Profile::Rfc4755Linux),
        ];
        Ok(Bind {
            profile: self.choice("profile", &profiles)?.unwrap_or_default(),
            datagram: self.flag("datagram")?,
            reuse_port: self.flag("reuse_port")?,
            qkey: self.get("qkey")?,
            recv_mtu: self.get("recv_mtu")?,
        })
    }

    pub fn listen(&self) -> Result<Listen> {
        Ok(Listen {
            backlog: self.get("backlog")?,
            deadline: self.with("timeout", seconds)?,
            accept: self.flag("accept")?.then(|| self.accept()).transpose()?,
        })
    }

    pub fn accept(&self) -> Result<Accept> {
        Ok(Accept {
            data: self.with("data", bytes)?,
            responder_resources: self.get("responder_resources")?,
            initiator_depth: self.get("initiator_depth")?,
            rnr_retry_count: self.get("rnr_retry_count")?,
            min_rnr_timer: self.get("min_rnr_timer")?,
            keepalive: self.with("keepalive", seconds)?,
        })
    }

    pub fn connect(&self) -> Result<Connect> {
        let terms = self.accept()?;
        Ok(Connect {
            from: self.source()?,
            key: self.get("key")?.unwrap_or(0),
            data: terms.data.unwrap_or_default(),
            lanes: self.get("lanes")?,
            no_wait: self.flag("no_wait")?,
            confirm: self.flag("confirm")?,
            deadline: self.with("timeout", seconds)?,
            keepalive: terms.keepalive,
            cm_timeout: self.get("cm_timeout")?,
            cm_retries: self.get("cm_retries")?,
            responder_resources: terms.responder_resources,
            initiator_depth: terms.initiator_depth,
            retry_count: self.get("retry_count")?,
            rnr_retry_count: terms.rnr_retry_count,
            min_rnr_timer: terms.min_rnr_timer,
            ack_timeout: self.get("ack_timeout")?,
            tos: self.get("tos")?,
            flow_label: self.get("flow_label")?,
            mtu: self.get("mtu")?,
            ..Connect::default()
        })
    }

    pub fn join(&self) -> Result<Join> {
        let terms = [
            ("bypass", Terms::Bypass),
            ("share", Terms::Share),
            ("exclusive", Terms::Exclusive),
        ];
        let interface = self.get::<String>("interface")?;
        let sources = self.with("sources", |given| {
            let ip = |text: String| Ok(text.parse()?);
            given.extract::<Vec<_>>()?.into_iter().map(ip).collect()
        })?;
        Ok(Join {
            interface: interface.as_deref().map(interface_index).transpose()?,
            attach: self.flag("attach")?,
            send_only: self.flag("send_only")?,
            no_announce: self.flag("no_announce")?,
            rdma_udp: self.flag("rdma_udp")?,
            terms: self.choice("terms", &terms)?.unwrap_or_default(),
            sources: sources.unwrap_or_default(),
            qkey: self.get("qkey")?,
            tos: self.get("tos")?,
            deadline: self.with("timeout", seconds)?,
            ..Join::default()
        })
    }

    pub fn resolve(&self) -> Result<Resolve> {
        let version = self.choice("gid_type", &[("roce_v1", 1), ("roce_v2", 2)])?;
        Ok(Resolve {
            from: self.source()?,
            roce_v1: version == Some(1),
            roce_v2: version == Some(2),
            fresh: self.flag("fresh")?,
            tos: self.get("tos")?,
            deadline: self.with("timeout", seconds)?,
        })
    }
}
