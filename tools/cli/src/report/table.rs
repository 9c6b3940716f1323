// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lists, which may have 100,000 rows: in columns, or as one JSON object a line.

use super::{write, Report};
use serde_json::Value;
use std::{fmt::Write, iter};

/// How much output is gathered for one write.
const CHUNK: usize = 64 << 10;

fn write_lines<T>(items: impl Iterator<Item = T>, mut put: impl FnMut(&mut String, T)) {
    let mut text = String::new();
    for item in items {
        put(&mut text, item);
        text.push('\n');
        if text.len() >= CHUNK {
            write(&text);
            text.clear();
        }
    }
    write(&text);
}

impl Report {
    /// Prints each item's `fields` unless those are null, or else its `cells` under the `heads`.
    /// An empty list prints nothing.
    pub fn table<T, const N: usize>(
        self,
        heads: [&str; N],
        items: &[T],
        fields: impl Fn(&T) -> Value,
        cells: impl Fn(&T) -> [String; N],
    ) {
        if self.json || items.is_empty() {
            let objects = items.iter().map(fields).filter(Value::is_object);
            return write_lines(objects, |text, object| text.push_str(&object.to_string()));
        }
        let rows: Vec<_> = iter::once(heads.map(String::from))
            .chain(items.iter().map(cells))
            .collect();
        let width = |column: usize| rows.iter().map(|cells| cells[column].chars().count()).max();
        let widths: [_; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
        write("\n");
        write_lines(rows.iter(), |text, cells| {
            for (cell, width) in cells.iter().zip(widths) {
                // Writing to a string cannot fail.
                let _ = write!(text, "{cell:<width$}  ");
            }
            text.truncate(text.trim_end_matches(' ').len());
        });
    }
}
