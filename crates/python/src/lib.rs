//! The extension module `tensorferry._native`. Its types are declared in `python/tensorferry/_native.pyi`.

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::{self, Write};

    use pyo3::prelude::*;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `tensorferry` command with these arguments, and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| {
            let status = tensorferry::main(std::iter::once("tensorferry".into()).chain(arguments));
            // Only a Rust executable flushes at exit. The command has already reported what it could not write.
            let _ = io::stdout().flush();
            status
        })
    }
}
