use std::process::ExitCode;

fn main() -> ExitCode {
    tensorferry::main(std::env::args_os()).into()
}
