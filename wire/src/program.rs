//! What the `main` of both programs needs.

use std::io::{self, Write};

pub use clap_complete::Shell;

/// Runs `work` on one thread, which is the quickest to start.
pub fn block_on<T, E: From<io::Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    // A read of stdin, or a write to a pipe that nobody reads, must not keep the program from ending.
    runtime.shutdown_background();
    outcome
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

pub fn print_completions(shell: Shell, mut command: clap::Command) -> io::Result<()> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, &name, &mut script);
    // For bash, clap_complete 4.6 spells a hyphen in the program's name in two ways, and so completes no flag.
    let [wrong, right] = ["__subcmd__", "__"].map(|hyphen| name.replace('-', hyphen));
    print(&String::from_utf8_lossy(&script).replace(&wrong, &right))
}
