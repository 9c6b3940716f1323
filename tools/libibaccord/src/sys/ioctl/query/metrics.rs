// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Numbers over all users of the module, for monitoring.

use crate::error::Result;
use crate::sys::ioctl::object::State;
use accord_abi::{uapi::*, Cause};
use std::time::Duration;

/// A type of object.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(missing_docs)]
pub enum Kind {
    Endpoint,
    Connection,
    Group,
    Route,
}

/// What is timed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Histogram {
    /// From a connect or a request until the connection is up.
    Setup,
    /// From a question to the subnet administrator until its outcome.
    PathQuery,
    /// From a join until it is granted.
    Join,
}

/// What a number counts. A port is a [device](crate::Port::device) and its number.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// The objects that are in a state now.
    Objects(Kind, State),
    /// Those that came up, joined or resolved on a port.
    Ups(Option<(u32, u8)>, Kind),
    /// Those that ended or failed there.
    Ends(Option<(u32, u8)>, Kind, Cause),
    /// The times of up to this length, or of any. A histogram's buckets come in order.
    Bucket(Histogram, Option<Duration>),
    /// The microseconds of all times together.
    Sum(Histogram),
}

impl Metric {
    /// Gives `None` for one of a later release.
    fn decode(raw: &ib_accord_metric) -> Option<Self> {
        let port = (raw.port_num != 0).then_some((raw.device, raw.port_num as u8));
        let kind = match raw.object {
            OBJECT_ENDPOINT => Some(Kind::Endpoint),
            OBJECT_CONN => Some(Kind::Connection),
            OBJECT_GROUP => Some(Kind::Group),
            OBJECT_ROUTE => Some(Kind::Route),
            _ => None,
        };
        let histogram = match raw.label {
            HISTOGRAM_SETUP => Some(Histogram::Setup),
            HISTOGRAM_PATH_QUERY => Some(Histogram::PathQuery),
            HISTOGRAM_JOIN => Some(Histogram::Join),
            _ => None,
        };
        let bound = (raw.bound_us != u64::MAX).then(|| Duration::from_micros(raw.bound_us));
        let state = Some(State::from_raw(raw.label)).filter(|&it| it != State::Unknown);
        Some(match raw.type_ {
            METRIC_OBJECTS => Self::Objects(kind?, state?),
            METRIC_UPS => Self::Ups(port, kind?),
            METRIC_ENDS => Self::Ends(port, kind?, Cause::from_raw(raw.label)?),
            METRIC_BUCKET => Self::Bucket(histogram?, bound),
            METRIC_SUM => Self::Sum(histogram?),
            _ => return None,
        })
    }
}

/// Each number, since the module was loaded or the port's device was added.
pub fn metrics() -> Result<Vec<(Metric, u64)>> {
    let all = super::list::<ib_accord_metric>((ATTR_OUT_METRICS, ATTR_METRIC_STRIDE), None);
    let all = all.map_err(|error| error.context("cannot read the module's metrics"))?;
    Ok(all
        .iter()
        .filter_map(|raw| Some((Metric::decode(raw)?, raw.value)))
        .collect())
}
