//! The `umbel` command, which the Python package installs too.

fn main() -> std::process::ExitCode {
    umbel_cli::run(std::env::args_os()).into()
}
