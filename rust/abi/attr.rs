// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The types of attribute, and the table in which a method declares its own.

use crate::{
    call::{Call, Error, Memory},
    uapi::{ib_accord_addr, MAX_LANES},
};
use accord_api::{request::Data, Addr, Cause, Handle, Host};
use accord_proto::{Qpn, Qpns};
use core::ops::RangeInclusive;
use zerocopy::IntoBytes;

const ALL_QPNS: RangeInclusive<u32> = 0..=0xff_ffff;
/// 0 and 1 are the management QPs, and all ones means multicast.
const ORDINARY_QPNS: RangeInclusive<u32> = 2..=0xff_fffe;

/// Loads the attributes of `$call`, and checks them against a table with a row for each that the
/// method knows: its id, its [`Type`], and where its value goes if it is given.
macro_rules! attributes {
    ($call:ident; $($id:ident: $type:expr $(=> $place:expr)?,)*) => {
        $call.load_attrs(&[$($id),*])?;
        $(if let Some(_value) = $crate::attr::Type::read($type, $call, $id)? {
            $($place = _value.into();)?
        })*
    };
}

pub(crate) use attributes;

/// The value of an attribute, if it was given.
type Given<T> = Result<Option<T>, Error>;

pub(crate) trait Type {
    type Value;

    fn read(self, call: &Call<'_, impl Memory>, id: u16) -> Given<Self::Value>;
}

/// A number in this range.
impl<T: TryFrom<u64> + PartialOrd> Type for RangeInclusive<T> {
    type Value = T;

    fn read(self, call: &Call<'_, impl Memory>, id: u16) -> Given<T> {
        call.number(id, self)
    }
}

/// Without it the call fails.
pub(crate) struct Required<T>(pub(crate) T);

impl<T: Type> Type for Required<T> {
    type Value = T::Value;

    fn read(self, call: &Call<'_, impl Memory>, id: u16) -> Given<T::Value> {
        let value = self.0.read(call, id)?;
        value.map(Some).ok_or(Cause::MissingAttr.at(id))
    }
}

/// A number that has no bits but these. Its value says which of them it has.
pub(crate) struct Flags<const N: usize>(pub(crate) [u32; N]);

impl<const N: usize> Type for Flags<N> {
    type Value = [bool; N];

    fn read(self, call: &Call<'_, impl Memory>, id: u16) -> Given<[bool; N]> {
        let given = call.number(id, 0..=u64::MAX)?.unwrap_or(0);
        let known = self.0.map(u64::from);
        if known.iter().fold(given, |rest, flag| rest & !flag) != 0 {
            return Err(Cause::Reserved.at(id));
        }
        Ok(Some(known.map(|flag| given & flag != 0)))
    }
}

/// One QPN for each lane, all different.
pub(crate) struct Lanes {
    /// Whether a number that no ordinary QP has will do.
    pub(crate) is_verbatim: bool,
}

impl Type for Lanes {
    type Value = Qpns;

    fn read(self, call: &Call<'_, impl Memory>, id: u16) -> Given<Qpns> {
        let mut room = [0u32; MAX_LANES];
        let Some(len) = call.bytes(id, room.as_mut_bytes(), Cause::BadLength)? else {
            return Ok(None);
        };
        if len == 0 || len % size_of::<u32>() != 0 {
            return Err(Cause::BadLength.at(id));
        }
        let valid = if self.is_verbatim {
            ALL_QPNS
        } else {
            ORDINARY_QPNS
        };
        let qpns = room.iter().copied().take(len / size_of::<u32>());
        for (index, qpn) in qpns.clone().enumerate() {
            if !valid.contains(&qpn) || qpns.clone().take(index).any(|it| it == qpn) {
                return Err(Cause::BadValue.at(id));
            }
        }
        Ok(Some(qpns.map(Qpn::new).collect()))
    }
}

/// Declares types that have no parameters, each with the function that reads it.
macro_rules! types {
    ($($(#[$doc:meta])* $name:ident($call:pat, $id:pat) -> $value:ty $read:block)*) => {$(
        $(#[$doc])*
        pub(crate) struct $name;

        impl Type for $name {
            type Value = $value;

            fn read(self, $call: &Call<'_, impl Memory>, $id: u16) -> Given<$value> $read
        }
    )*};
}

types! {
    /// A handle.
    Object(call, id) -> Handle {
        Ok(call.number(id, 0..=u64::MAX)?.map(Handle))
    }

    /// An MTU of InfiniBand, in bytes.
    Mtu(call, id) -> u16 {
        match call.number(id, 256..=4096u16)? {
            Some(mtu) if !mtu.is_power_of_two() => Err(Cause::BadValue.at(id)),
            mtu => Ok(mtu),
        }
    }

    /// A `struct ib_accord_addr`.
    Address(call, id) -> Addr {
        let addr = call.structure::<ib_accord_addr>(id)?.map(Addr::try_from);
        addr.transpose().map_err(|cause| cause.at(id))
    }

    /// The same, with no port.
    Portless(call, id) -> Host {
        match Address.read(call, id)? {
            Some(addr) if addr.port != 0 => Err(Cause::BadValue.at(id)),
            addr => Ok(addr.map(|addr| addr.host)),
        }
    }

    /// An application's private data.
    PrivateData(call, id) -> Data {
        Data::fill(|room| call.bytes(id, room, Cause::DataTooLong))
    }

    /// A buffer that is too large for the stack, and is read later.
    Large(_, _) -> () {
        Ok(None)
    }

    /// A number that the method gives. It is found writable before the method has any effect.
    OutNumber(call, id) -> () {
        call.number(id, 0..=u64::MAX)?;
        call.prepare_output(id).map(Some)
    }

    /// A buffer that the method fills.
    OutBuffer(call, id) -> () {
        call.prepare_output(id).map(Some)
    }
}
