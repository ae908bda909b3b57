//! Tells a file's format from its first lines.

use std::collections::BTreeMap;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use freshet_base::Result;
use freshet_syntax::{FormatOptions, Hints};

use crate::block::{Blocks, Flaw};
use crate::compression::{PARQUET_START, read_up_to};
use crate::format::encoding_named;
use crate::profile::Profile;
use crate::{FileFormat, FileType, StagedFile, csv};

const SAMPLE_BYTES: usize = 64 << 10;
const ENCODING_BYTES: usize = 64 << 20;
const SAMPLE_RECORDS: usize = 100;
/// Of two that fit equally well, the later wins: commas also occur inside numbers.
const DELIMITERS: [&str; 4] = [",", "|", ";", "\t"];

/// A record of the sample.
struct Line {
    number: u64,
    cells: Vec<String>,
}

pub(crate) fn sniff(file: &StagedFile, hints: &Hints) -> Result<FileFormat> {
    let default = |file_type: FileType| {
        FileFormat::new(&FormatOptions::from([("TYPE".into(), vec![file_type.to_string()])]))
    };
    let start = file.start()?;
    if start.starts_with(PARQUET_START) {
        return Ok(FileFormat { binary_as_text: false, ..default(FileType::Parquet)? });
    }
    let encoding = hints.encoding.as_deref().map_or_else(|| encoding_of(file), encoding_named)?;
    let mut format = FileFormat { encoding, ..default(FileType::Csv)? };
    let sample = read_up_to(file.text(&format)?, SAMPLE_BYTES).map_err(|it| file.unreadable(it))?;
    let mut visible = sample.iter().filter(|byte| !byte.is_ascii_whitespace());
    match (visible.next(), visible.next()) {
        (None, _) => return Err(file.unreadable("it is empty")),
        _ if sample.contains(&0) => return Err(file.unreadable("it is not text, nor Parquet")),
        _ if hints.delimiter.is_some() => {}
        (Some(b'{'), _) | (Some(b'['), Some(b'{' | b'[' | b']' | b'"' | b'0'..=b'9')) => {
            return Ok(FileFormat {
                encoding,
                strip_outer_array: true,
                ..default(FileType::Json)?
            });
        }
        (Some(b'<'), Some(b'?' | b'!' | b'a'..=b'z' | b'A'..=b'Z')) => {
            return Err(file.unreadable("it is XML or HTML"));
        }
        _ => {}
    }

    let csv = &mut format.csv;
    (csv.quote, csv.escape_unenclosed, csv.null_if) = (Some(b'"'), None, vec![String::new()]);
    (csv.forgiving, csv.skip_blank_lines, csv.trim_space) = (true, true, true);
    let count = |wanted: u8| sample.iter().filter(|&&byte| byte == wanted).count();
    if count(b'\r') > 2 * count(b'\n') && !sample.windows(2).any(|pair| pair == b"\r\n") {
        csv.record_delimiter = b"\r".into();
    }
    csv.skip_lines = hints.header_line.unwrap_or(0).saturating_sub(1);

    let mut candidates = Vec::new();
    for delimiter in hints.delimiter.as_deref().map_or(DELIMITERS.to_vec(), |given| vec![given]) {
        format.csv.field_delimiter = delimiter.into();
        let lines = first_lines(file, &format)?;
        candidates.push((fit(&lines), delimiter, lines));
    }
    // Without a fit, it is the first candidate, and the file has one column.
    let best = (0..candidates.len()).filter(|&n| candidates[n].0.is_some());
    let best = best.max_by_key(|&n| candidates[n].0).unwrap_or(0);
    let (_, delimiter, lines) = &candidates[best];
    format.csv.field_delimiter = delimiter.as_bytes().into();
    let header_line = hints.header_line.map_or_else(|| header_line(file, lines), Ok)?;
    (format.csv.parse_header, format.csv.skip_lines) =
        (header_line > 0, header_line.saturating_sub(1));
    Ok(format)
}

/// Reads up to the first byte that is not ASCII. If that is beyond [`ENCODING_BYTES`], the file
/// counts as UTF-8, and the load stops at any byte that is not.
fn encoding_of(file: &StagedFile) -> Result<&'static Encoding> {
    let mut input = file.decompressed(None)?;
    let mut next = || read_up_to(&mut input, SAMPLE_BYTES).map_err(|error| file.unreadable(error));
    let mut bytes = next()?;
    match (Encoding::for_bom(&bytes), &bytes[..]) {
        (Some((marked, _)), _) => return Ok(marked),
        (_, [1..=255, 0, 1..=255, 0, ..]) => return Ok(UTF_16LE),
        (_, [0, 1..=255, 0, 1..=255, ..]) => return Ok(UTF_16BE),
        _ => {}
    }
    let mut samples = 1;
    while !bytes.is_empty() && bytes.is_ascii() {
        if samples * SAMPLE_BYTES >= ENCODING_BYTES {
            return Ok(UTF_8);
        }
        (bytes, samples) = (next()?, samples + 1);
    }
    bytes.extend(next()?);
    // Text in Windows-1252 hardly ever has a valid UTF-8 sequence by chance.
    let is_utf8 = bytes.is_empty() || bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
    Ok(if is_utf8 { UTF_8 } else { WINDOWS_1252 })
}

/// A malformed record has no cells. One with too many still shows its delimiter.
fn first_lines(file: &StagedFile, format: &FileFormat) -> Result<Vec<Line>> {
    let format = Arc::new(FileFormat { replace_invalid_characters: true, ..format.clone() });
    let block = Blocks::open(file, &format)?.next().transpose()?.unwrap_or_default();
    let (text, mut lines) = (block.text(&format), Vec::new());
    for record in block.records.iter().take(SAMPLE_RECORDS) {
        let has_cells = matches!(record.flaw, None | Some(Flaw::TooManyFields));
        let spans = if has_cells { block.spans(record) } else { &[] };
        lines.push(Line { number: record.line, cells: csv::cells(&text, spans, &format.csv)? });
    }
    Ok(lines)
}

/// The commonest number of fields, after how many lines have it.
fn usual_width(lines: &[Line]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    lines.iter().for_each(|line| *counts.entry(line.cells.len()).or_insert(0) += 1);
    counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
}

/// How many lines a delimiter cuts alike, if it makes a table of them at all.
fn fit(lines: &[Line]) -> Option<usize> {
    let first_cut = lines.iter().position(|line| line.cells.len() > 1)?;
    let (count, width) = usual_width(&lines[first_cut..]);
    (width > 1 && (count > 1 || first_cut == 0)).then_some(count)
}

/// The header is the first line that fills the table's width. A title or a note does not.
fn header_line(file: &StagedFile, lines: &[Line]) -> Result<u64> {
    let filled = |line: &Line| line.cells.iter().filter(|cell| !cell.is_empty()).count();
    let reach = |line: &Line| line.cells.iter().rposition(|it| !it.is_empty()).map_or(0, |n| n + 1);
    let table = lines.iter().position(|line| line.cells.len() > 1).filter(|_| fit(lines).is_some());
    let (_, width) = usual_width(&lines[table.unwrap_or(0)..]);
    let used = lines.iter().filter(|line| line.cells.len() == width).map(reach).max().unwrap_or(0);
    let is_header = |line: &&Line| {
        (reach(line) >= used && 2 * filled(line) >= used)
            || (line.cells.len() == width && 2 * filled(line) > used && !has_value(line))
    };
    let Some(header) = lines.iter().find(is_header).or(lines.first()) else { return Ok(1) };
    // Among rows of nothing but text, one with a stray cell looks just like a header below a title.
    // So only a single cell passes for a title that touches it.
    let above = || lines.iter().filter(|line| line.number < header.number);
    let has_rival = above().any(|line| line.number + 1 == header.number && filled(line) > 0)
        && above().map(filled).sum::<usize>() > 1;
    let doubt = if has_value(header) {
        "should be its header, but has a number or a date in it"
    } else if has_rival && !lines.iter().any(has_value) {
        "may be its header, but so may a shorter line above"
    } else {
        return Ok(header.number);
    };
    Err(file.unreadable(format!(
        "line {} {doubt}. Name the header's line with --header-line, or give 0 if there is none",
        header.number
    )))
}

fn has_value(line: &Line) -> bool {
    line.cells.iter().any(|cell| {
        let mut profile = Profile::default();
        profile.add_text(cell);
        !profile.marks().is_empty() || !profile.orders().is_empty()
    })
}
