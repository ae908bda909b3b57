use std::path::{Path, PathBuf};

use chrono::DateTime;
use clap::{Args, Parser, Subcommand};
use freshet_base::Timestamp;
use freshet_engine::Options;
use freshet_syntax::{DateOrder, DecimalMark, Hints};

use crate::output::Format;

const LEAST_MEMORY: u64 = 16 << 20;

/// Dynamic tables on your own machine: write a query, and Freshet keeps its result fresh.
#[derive(Parser)]
#[command(name = "freshet", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch a sample pipeline follow a live feed for 20 seconds
    Demo,
    /// Run SQL from files, from -c, from a pipe, or at a prompt
    #[command(
        after_help = "Example: freshet sql --data ./store pipeline.sql -c 'SELECT * FROM revenue'"
    )]
    Sql(Sql),
    /// Load a CSV, JSON or Parquet file into a table, which is created if it is missing
    #[command(after_help = "Example: freshet load orders.csv --table orders --data ./store")]
    Load(Load),
    /// Show what a store's pipelines cost under Snowflake's billing rules, and how to cut that
    #[command(after_help = "Example: freshet costs --data ./store")]
    Costs(Costs),
    /// Copy a store to a folder that then opens as a store
    #[command(after_help = "Example: freshet backup --data ./store ./copy")]
    Backup(Backup),
    /// Verify a store's catalog and checksums, and name the tables that damage affects
    Check(Check),
}

#[derive(Args)]
pub struct Backup {
    /// The store
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,

    /// A folder that is empty or missing
    #[arg(value_name = "FOLDER")]
    pub to: PathBuf,
}

#[derive(Args)]
pub struct Costs {
    /// The store
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
}

#[derive(Args)]
pub struct Check {
    /// The store
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
}

#[derive(Args)]
pub struct Sql {
    /// Scripts to run in order; - is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// SQL to run after the files; may be repeated
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    pub commands: Vec<String>,

    /// The store, created if missing [default: a throwaway one]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,

    /// How results are printed
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,

    /// Carry on after an error; the exit status is still 1
    #[arg(long)]
    pub keep_going: bool,

    /// Start a virtual clock at this instant, and move it with CALL SYSTEM$WAIT(...)
    #[arg(long, value_name = "RFC3339", value_parser = parse_instant)]
    virtual_time: Option<Timestamp>,

    /// The budget for caches and execution, such as 2GB [default: half of RAM]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
}

impl Sql {
    pub fn options(&self) -> Options {
        Options {
            data: self.data.clone(),
            memory_bytes: self.memory,
            virtual_time: self.virtual_time,
            ..Options::default()
        }
    }

    /// Whether it was given nothing else to run.
    pub fn reads_standard_input(&self) -> bool {
        self.files.is_empty() && self.commands.is_empty()
    }
}

#[derive(Args)]
pub struct Load {
    /// The file; it may be compressed
    pub file: PathBuf,

    /// The table to create, or to append to by column name
    #[arg(long, value_name = "NAME")]
    pub table: String,

    /// The store, created if missing [default: a throwaway one, for a trial]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,

    /// What separates the fields; \t is a tab [default: detected]
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,

    /// The line of the column names, or 0 for none [default: detected]
    #[arg(long, value_name = "N")]
    header_line: Option<u64>,

    /// The file's encoding, such as windows-1250 [default: detected]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,

    /// What starts a number's decimals [default: detected]
    #[arg(long, value_name = "point|comma", value_parser = parse_mark)]
    decimal: Option<DecimalMark>,

    /// Whether dates have the day or the month first [default: detected]
    #[arg(long, value_name = "dmy|mdy", value_parser = parse_order)]
    date_order: Option<DateOrder>,
}

impl Load {
    pub fn hints(&self) -> Hints {
        Hints {
            encoding: self.encoding.clone(),
            delimiter: self.delimiter.as_ref().map(|text| text.replace("\\t", "\t")),
            header_line: self.header_line,
            decimal_mark: self.decimal,
            date_order: self.date_order,
        }
    }
}

fn parse_mark(text: &str) -> Result<DecimalMark, &'static str> {
    match text {
        "point" | "." => Ok(DecimalMark::Point),
        "comma" | "," => Ok(DecimalMark::Comma),
        _ => Err("it is point or comma"),
    }
}

fn parse_order(text: &str) -> Result<DateOrder, &'static str> {
    match text.to_lowercase().as_str() {
        "dmy" => Ok(DateOrder::DayFirst),
        "mdy" => Ok(DateOrder::MonthFirst),
        _ => Err("it is dmy or mdy"),
    }
}

pub fn is_standard_input(file: &Path) -> bool {
    file == Path::new("-")
}

fn parse_instant(text: &str) -> Result<Timestamp, String> {
    let instant =
        DateTime::parse_from_rfc3339(text).map(|instant| Timestamp(instant.timestamp_micros()));
    let instant =
        instant.map_err(|error| format!("{error}; write it like 2026-01-05T00:00:00Z"))?;
    Some(instant)
        .filter(|instant| (Timestamp(0)..=Timestamp::MAX).contains(instant))
        .ok_or("the year is from 1970 to 9999".into())
}

/// Units count in 1024s, however they are spelled.
fn parse_size(text: &str) -> Result<u64, String> {
    let upper = text.trim().to_uppercase();
    let (number, unit) =
        upper.split_at(upper.find(|c: char| c.is_alphabetic()).unwrap_or(upper.len()));
    let power = ["", "K", "M", "G", "T"].iter().position(|prefix| {
        unit.strip_prefix(prefix).is_some_and(|rest| matches!(rest, "" | "B" | "IB"))
    });
    let number = number.trim().parse::<f64>().ok();
    match number.zip(power).map(|(number, power)| (number * 1024_f64.powi(power as i32)) as u64) {
        None => Err("write it like 512MB or 2GB".into()),
        Some(..LEAST_MEMORY) => Err("it must be at least 16MB".into()),
        Some(bytes) => Ok(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        assert_eq!(parse_size("2GB"), Ok(2 << 30));
        assert_eq!(parse_size("1.5 gib"), Ok(3 << 29));
        assert_eq!(parse_size("512m"), Ok(512 << 20));
        for bad in ["", "GB", "2 GX", "-1GB", "100", "lots"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }
}
