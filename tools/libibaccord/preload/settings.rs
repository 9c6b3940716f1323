// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the environment asks for, and what is said on standard error.

use std::{env, fmt, sync::LazyLock};

pub struct Settings {
    /// An id that we cannot carry fails, in place of going to rdma_cm.
    pub is_strict: bool,
    /// A connect outlasts a server that has not started.
    pub waits: bool,
    pub is_verbose: bool,
    pub keepalive_ms: Option<u32>,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let is_set = |name| env::var_os(name).is_some_and(|it| !it.is_empty() && it != "0");
    Settings {
        is_strict: is_set("IBACCORD_STRICT"),
        waits: is_set("IBACCORD_WAIT"),
        is_verbose: is_set("IBACCORD_VERBOSE"),
        keepalive_ms: env::var("IBACCORD_KEEPALIVE").ok().and_then(keepalive_ms),
    }
});

fn keepalive_ms(text: String) -> Option<u32> {
    let millis = text.trim().parse().map(|it: f64| (it * 1e3).ceil());
    let millis = millis
        .ok()
        .filter(|it| (0.0..=u32::MAX.into()).contains(it));
    if millis.is_none() {
        say(format_args!(
            "ignoring IBACCORD_KEEPALIVE={text:?}: expected seconds, up to 49 days, or 0 for never"
        ));
    }
    millis.map(|it| it as u32)
}

/// Writes a line in one piece, past the program's own buffers and locks.
pub fn say(text: fmt::Arguments<'_>) {
    let line = format!("ibaccord: {text}\n");
    let _ = rustix::io::write(rustix::stdio::stderr(), line.as_bytes());
}

/// The same, if that was asked for.
pub fn note(text: fmt::Arguments<'_>) {
    if SETTINGS.is_verbose {
        say(text);
    }
}
