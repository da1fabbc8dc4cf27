//! What all subcommands share.

use std::io::{self, Write};

use serde::Serialize;
use tensorferry_tensor::{Context, Result, error};

/// Writes to standard output. A reader that has gone away, as `head` does, is no failure.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context(|| "cannot write to standard output"),
    }
}

pub fn print_json(document: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(document).map_err(|cause| error!(Internal, "{cause}"))?;
    print(&(text + "\n"))
}
