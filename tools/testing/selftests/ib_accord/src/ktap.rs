// SPDX-License-Identifier: GPL-2.0

//! Runs cases one after another, and prints KTAP. A case fails by panicking.

use crate::fixture::{self, nodes};
use std::ffi::CString;
use std::panic::{self, AssertUnwindSafe};
use std::{env, mem, process::ExitCode, ptr, time::Instant};

const KSFT_SKIP: u8 = 4;

pub struct Case {
    pub name: String,
    pub body: Box<dyn Fn()>,
}

impl Case {
    pub fn new(module: &str, call: &str, body: impl Fn() + 'static) -> Self {
        let topic = module.rsplit("::").next().unwrap();
        Self {
            name: format!("{topic}: {}", call.trim_end_matches("()")),
            body: Box::new(body),
        }
    }
}

/// Makes a case of each call, named by its text.
macro_rules! cases {
    ($($call:expr),* $(,)?) => {
        vec![$($crate::ktap::Case::new(module_path!(), stringify!($call), || { $call; })),*]
    };
}
pub(crate) use cases;

struct Skip(String);

/// Ends the case as skipped.
pub fn skip(why: String) -> ! {
    panic::resume_unwind(Box::new(Skip(why)))
}

pub fn note(text: impl ToString) {
    for line in text.to_string().lines() {
        println!("# {line}");
    }
}

/// In the shell tests' dialect, POSIX extended.
fn matches(pattern: &str, name: &str) -> bool {
    let [pattern, name] = [pattern, name].map(|text| CString::new(text).unwrap());
    // SAFETY: Both strings are terminated, and `regex` is used only once it has been compiled.
    unsafe {
        let mut regex = mem::zeroed();
        let compiled = libc::regcomp(&mut regex, pattern.as_ptr(), libc::REG_EXTENDED);
        assert_eq!(compiled, 0, "{pattern:?} is not a regular expression");
        let found = libc::regexec(&regex, name.as_ptr(), 0, ptr::null_mut(), 0);
        libc::regfree(&mut regex);
        found == 0
    }
}

pub fn run(cases: impl Iterator<Item = Case>) -> ExitCode {
    panic::set_hook(Box::new(|panic| note(panic)));
    let only = env::var("KTAP_ONLY").unwrap_or_default();
    let except = env::var("KTAP_EXCEPT").unwrap_or_default();
    let verbose = env::var_os("KTAP_VERBOSE").is_some_and(|value| !value.is_empty());
    let cases: Vec<_> = cases
        .filter(|case| matches(&only, &case.name))
        .filter(|case| except.is_empty() || !matches(&except, &case.name))
        .collect();

    println!("KTAP version 1");
    if let Some(lack) = fixture::lack() {
        println!("1..0 # SKIP {lack}");
        return KSFT_SKIP.into();
    }
    println!("1..{}", cases.len());
    let _fabric = nodes::Fabric::set_up();
    let mut failed = cases.is_empty();
    for (number, Case { name, body }) in (1..).zip(cases) {
        let start = Instant::now();
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| fixture::around(&body)));
        let skipped = outcome.as_ref().err().map(|it| it.downcast_ref::<Skip>());
        if verbose || matches!(skipped, Some(None)) {
            note(fixture::story(if verbose { usize::MAX } else { 30 }));
        }
        fixture::reset();
        let time = format!("time={}ms", start.elapsed().as_millis());
        match skipped {
            None => println!("ok {number} {name} # {time}"),
            Some(Some(Skip(why))) => println!("ok {number} {name} # SKIP {why}"),
            Some(None) => println!("not ok {number} {name} # {time}"),
        }
        failed |= matches!(skipped, Some(None));
    }
    u8::from(failed).into()
}
