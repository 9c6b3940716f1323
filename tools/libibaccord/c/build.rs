// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the header, which is the one source of the C ABI's layouts and prototypes.

use std::{env, error::Error, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let bindings = bindgen::builder()
        .header("../../../include/ibaccord.h")
        .clang_arg("-I../../../include/uapi")
        .allowlist_item("(ibaccord|IBACCORD).*")
        .allowlist_recursively(false)
        .prepend_enum_name(false)
        .generate_comments(false)
        .layout_tests(false)
        .formatter(bindgen::Formatter::None)
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate()?;
    Ok(bindings.write_to_file(Path::new(&env::var("OUT_DIR")?).join("header.rs"))?)
}
