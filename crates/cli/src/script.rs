//! `freshet sql` on files, `-c` and pipes.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use freshet_syntax::Splitter;

use crate::Failure;
use crate::arguments::{Sql, is_standard_input};
use crate::output::run_and_print;
use crate::target::Target;

struct Script<'a> {
    name: String,
    text: Box<dyn BufRead + 'a>,
}

pub fn run(arguments: &Sql) -> Result<(), Failure> {
    // All are opened first, so that a mistyped name stops the run before it has done anything.
    let mut scripts =
        arguments.files.iter().map(|file| open(file)).collect::<io::Result<Vec<_>>>()?;
    scripts.extend(
        arguments
            .commands
            .iter()
            .map(|sql| Script { name: "-c".into(), text: Box::new(sql.as_bytes()) }),
    );
    if arguments.reads_standard_input() {
        scripts.push(open(Path::new("-"))?);
    }

    let (mut session, mut all_succeeded) = (Target::of(arguments)?, true);
    for script in scripts {
        if all_succeeded || arguments.keep_going {
            all_succeeded &= run_script(script, &mut session, arguments)?;
        }
    }
    warn_of_rollback(&session);
    if all_succeeded { Ok(()) } else { Err(Failure::Reported) }
}

pub fn warn_of_rollback(session: &Target) {
    if session.in_transaction() {
        eprintln!("warning: the open transaction was rolled back, because no COMMIT ended it");
    }
}

fn open(file: &Path) -> io::Result<Script<'static>> {
    if is_standard_input(file) {
        return Ok(Script { name: "stdin".into(), text: Box::new(BufReader::new(io::stdin())) });
    }
    let name = file.display().to_string();
    let unreadable =
        |error: io::Error| io::Error::new(error.kind(), format!("cannot read '{name}': {error}"));
    if file.is_dir() {
        return Err(unreadable(io::ErrorKind::IsADirectory.into()));
    }
    Ok(Script { text: Box::new(BufReader::new(File::open(file).map_err(unreadable)?)), name })
}

/// Runs each statement as soon as its semicolon has arrived. Returns whether all succeeded.
fn run_script(
    Script { name, mut text }: Script,
    session: &mut Target,
    arguments: &Sql,
) -> Result<bool, Failure> {
    let (mut splitter, mut all_succeeded) = (Splitter::default(), true);
    loop {
        let bytes = text.fill_buf()?;
        let length = bytes.len();
        let statements =
            if length == 0 { Vec::from_iter(splitter.finish()) } else { splitter.push(bytes) };
        text.consume(length);
        for statement in statements {
            let origin = format!("{name}:{}: ", statement.line);
            all_succeeded &= run_and_print(session, statement.sql, arguments.format, &origin)?;
            if !all_succeeded && !arguments.keep_going {
                return Ok(false);
            }
        }
        if length == 0 {
            return Ok(all_succeeded);
        }
    }
}
