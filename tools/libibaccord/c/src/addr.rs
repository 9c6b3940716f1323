// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Addresses and UDP frames, which need no context.

use crate::edge::{bytes, given, null, refuse, Out};
use crate::sys;
use ibaccord::uapi::{ib_accord_addr, ib_accord_qp_attr};
use ibaccord::udp::{self, Udp};
use ibaccord::{ffi, Addr, Host, Result};
use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_void, CStr};
use std::net::{SocketAddr, SocketAddrV6};

/// # Safety
///
/// `text` is null, or a C string during `'a`.
unsafe fn string<'a>(text: *const c_char) -> Result<Cow<'a, str>> {
    // SAFETY: By the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    Ok(text.ok_or_else(|| null("the text"))?.to_string_lossy())
}

/// # Safety
///
/// `raw` is by the header's contract.
pub unsafe fn addr(raw: *const ib_accord_addr) -> Result<Addr> {
    // SAFETY: By the caller's promise.
    Addr::try_from(*unsafe { given(raw, "the address") }?)
}

fn socket(raw: ib_accord_addr) -> Result<SocketAddr> {
    let addr = Addr::try_from(raw)?;
    let parts = addr.host.ip().zip(u16::try_from(addr.port).ok());
    let parts = parts.ok_or_else(|| refuse(libc::EINVAL, "UDP needs IP addresses and ports"))?;
    Ok(parts.into())
}

fn too_small(needed: usize) -> ibaccord::Error {
    refuse(libc::ENOSPC, &format!("the result needs {needed} bytes"))
}

export! {
    fn ibaccord_parse_addr(text: *const c_char, addr: *mut ib_accord_addr) -> c_int {
        // SAFETY: By the header's contract.
        let (text, out) = unsafe { (string(text)?, Out::one(addr)?) };
        Ok(out.set(text.parse::<Addr>()?.to_raw()))
    }

    fn ibaccord_lookup_host(text: *const c_char, addrs: *mut ib_accord_addr, room: usize) -> c_int {
        // SAFETY: By the header's contract.
        let (text, out) = unsafe { (string(text)?, Out::list(addrs, room)?) };
        Ok(out.fill(Host::lookup(&text)?.into_iter().map(|host| Addr::new(host, 0).to_raw())))
    }

    fn ibaccord_from_sockaddr(from: *const libc::sockaddr, addr: *mut ib_accord_addr) -> c_int {
        // An address of another family may be shorter than a `sockaddr`.
        let family = from.cast::<libc::sa_family_t>();
        // SAFETY: By the header's contract.
        let (family, out) = unsafe { (*given(family, "the address")?, Out::one(addr)?) };
        let from = match family.into() {
            libc::AF_INET => {
                // SAFETY: The family tells the type.
                let from = unsafe { from.cast::<libc::sockaddr_in>().read_unaligned() };
                SocketAddr::from((from.sin_addr.s_addr.to_ne_bytes(), u16::from_be(from.sin_port)))
            }
            libc::AF_INET6 => {
                // SAFETY: The family tells the type.
                let from = unsafe { from.cast::<libc::sockaddr_in6>().read_unaligned() };
                let (ip, port) = (from.sin6_addr.s6_addr.into(), u16::from_be(from.sin6_port));
                SocketAddrV6::new(ip, port, 0, from.sin6_scope_id).into()
            }
            _ => return Err(refuse(libc::EAFNOSUPPORT, "the address is not IPv4 or IPv6")),
        };
        Ok(out.set(Addr::from(from).to_raw()))
    }

    fn ibaccord_format_addr(raw: *const ib_accord_addr, text: *mut c_char, size: usize) -> *mut c_char {
        // SAFETY: By the header's contract.
        let (addr, out) = unsafe { (addr(raw)?, Out::list(text.cast::<u8>(), size)?) };
        let words = match addr.port {
            0 => format!("{}\0", addr.host),
            _ => format!("{addr}\0"),
        };
        if words.len() > size {
            return Err(too_small(words.len()));
        }
        out.fill(words.bytes());
        Ok(text)
    }

    fn ibaccord_ah_attr(
        path: *const ib_accord_qp_attr,
        port_num: u8,
        attr: *mut ffi::ibv_ah_attr,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (path, out) = unsafe { (given(path, "the path")?, Out::one(attr)?) };
        ibaccord::check_ah_attr(path)?;
        Ok(out.set(ibaccord::ah_attr(path, port_num)))
    }

    fn ibaccord_udp_frame(udp: *const sys::ibaccord_udp, frame: *mut c_void, size: usize) -> c_int {
        // SAFETY: By the header's contract.
        let (udp, out) = unsafe { (given(udp, "the datagram")?, Out::list(frame.cast(), size)?) };
        let framed = udp::frame(&Udp {
            from: socket(udp.from)?,
            to: socket(udp.to)?,
            hop_limit: udp.hop_limit,
            // SAFETY: By the header's contract.
            data: unsafe { bytes(udp.data, udp.data_len) }?,
        })?;
        match framed.len() > size {
            true => Err(too_small(framed.len())),
            false => Ok(out.fill(framed)),
        }
    }

    fn ibaccord_udp_unframe(frame: *const c_void, length: usize, udp: *mut sys::ibaccord_udp) -> c_int {
        // SAFETY: By the header's contract.
        let (frame, out) = unsafe { (bytes(frame, length)?, Out::one(udp)?) };
        let udp = udp::unframe(frame);
        let udp = udp.ok_or_else(|| refuse(libc::EBADMSG, "this is no whole UDP datagram"))?;
        Ok(out.set(sys::ibaccord_udp {
            from: Addr::from(udp.from).to_raw(),
            to: Addr::from(udp.to).to_raw(),
            data: udp.data.as_ptr().cast(),
            data_len: udp.data.len(),
            hop_limit: udp.hop_limit,
        }))
    }
}
