//! The `freshet` command. Like every front door, it holds a session and runs SQL.

mod arguments;
mod costs;
mod demo;
mod load;
mod maintenance;
mod output;
mod prompt;
mod script;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::thread;

use arguments::{Arguments, Command};
use clap::Parser;
use freshet_base::{Error, STACK_BYTES};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why the command ends unsuccessfully.
enum Failure {
    /// The user has been told.
    Reported,
    Engine(Error),
    Io(io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    tracing_subscriber::fmt()
        .with_max_level(tracing_subscriber::filter::LevelFilter::WARN)
        .with_target(false)
        .with_writer(io::stderr)
        .init();
    let run = move || match command {
        Command::Demo => demo::run(&mut io::stdout()),
        Command::Sql(sql) if sql.reads_standard_input() && io::stdin().is_terminal() => {
            prompt::run(&sql)
        }
        Command::Sql(sql) => script::run(&sql),
        Command::Load(load) => load::run(&load),
        Command::Costs(costs) => costs::run(&costs),
        Command::Backup(backup) => maintenance::back_up(&backup),
        Command::Check(check) => maintenance::check(&check),
    };
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(run).map_err(Failure::Io);
    match worker.and_then(|worker| worker.join().unwrap_or(Err(Failure::Reported))) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Reported) => {}
        // Whoever read the output has seen enough, as `head` does.
        Err(Failure::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(Failure::Io(error)) => eprintln!("error: {error}"),
        Err(Failure::Engine(error)) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
