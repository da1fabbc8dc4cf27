//! Output for people: notes, progress bars, tables and sizes.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tensorferry_converter::checkpoint::Progress;

/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// Runs `work` with a bar on standard error, if that is a terminal.
pub fn with_progress<T>(label: &'static str, work: impl FnOnce(Progress) -> T) -> T {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
    let bar = ProgressBar::no_length().with_message(label).with_style(style.unwrap_or(ProgressStyle::default_bar()));
    let start = Instant::now();
    let result = work(&|done, total| {
        if start.elapsed() > PATIENCE {
            bar.update(|state| state.set_len(total));
            bar.set_position(done);
        }
    });
    bar.finish_and_clear();
    result
}

/// Prints each line on standard error, after `note:` or `warning:`.
pub fn remark(kind: &str, lines: &[String]) {
    lines.iter().for_each(|line| eprintln!("{kind}: {}", printable(line)));
}

/// A name from a file, with the control characters that would steer a terminal spelled out.
pub fn printable(name: &str) -> Cow<'_, str> {
    if !name.contains(char::is_control) {
        return name.into();
    }
    name.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Rows as lines, with the columns aligned. One very long cell does not widen its whole column.
pub fn table<const N: usize>(indent: &str, rows: &[[String; N]]) -> String {
    const MAX_WIDTH: usize = 90;
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).filter(|&width| width <= MAX_WIDTH).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<String> =
            row.iter().zip(widths).map(|(cell, width)| format!("{:width$}", printable(cell))).collect();
        format!("{indent}{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// `1 tensor`, `1,024 tensors`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
