//! `tensorferry completions`.

use clap::{Args, CommandFactory};
use tensorferry_tensor::Result;

use crate::common::print;

#[derive(Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "tensorferry", &mut script);
        print(&String::from_utf8_lossy(&script))
    }
}
