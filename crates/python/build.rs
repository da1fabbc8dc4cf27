//! Lets a plain `cargo build` on macOS leave Python's symbols to be found at import.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
