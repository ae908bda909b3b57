//! Small files that stand for too much. Each is refused by the name of its limit.

use std::fs;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use freshet_syntax::Hints;

use super::{Stage, assert_has, gzip, with_table};

const RECORD_LIMIT: &str = "is over the limit of 128 MiB";
const COLUMN_LIMIT: &str = "more columns than the limit of 2000";
const MEBIBYTE: usize = 1 << 20;

impl Stage {
    #[track_caller]
    fn assert_copy_refused(&mut self, format: &str, limit: &str) {
        let copy = format!("COPY INTO t FROM @s FILES = ('f') FILE_FORMAT = ({format})");
        assert_has(self.client.error(&copy), limit);
        assert_eq!(self.client.run("SELECT COUNT(*) FROM t"), ["0"]);
    }

    fn detect(&mut self) -> Result<u64, String> {
        let path = self.folder.path().join("f");
        let report = self.client.0.load_file(&path, "new", &Hints::default(), &|_| {}, &|_| {});
        report.map(|report| report.rows).map_err(|error| error.to_string())
    }

    /// `text` as the store itself compresses it, with no line end.
    fn compressed(&mut self, text: &str, compression: &str) -> Vec<u8> {
        self.client.run(&format!(
            "COPY INTO @s/part FROM (SELECT {text}) SINGLE = TRUE OVERWRITE = TRUE \
             FILE_FORMAT = (TYPE = CSV COMPRESSION = {compression} RECORD_DELIMITER = NONE)"
        ));
        fs::read(self.folder.path().join("part")).unwrap()
    }
}

/// `start`, and then 16 GiB of `filler`.
fn endless(start: &str, filler: &str) -> Vec<u8> {
    [gzip(start), gzip(&filler.repeat(MEBIBYTE)).repeat(16 << 10)].concat()
}

#[test]
fn an_endless_field_is_refused_in_every_compression() {
    with_table("v VARIANT", |mut stage| {
        for compression in ["GZIP", "ZSTD", "BZ2"] {
            let part = stage.compressed(&format!("REPEAT('x', {MEBIBYTE})"), compression);
            stage.write("f", part.repeat(16 << 10));
            stage.assert_copy_refused("TYPE = CSV", RECORD_LIMIT);
        }
    });
}

#[test]
fn an_endless_header_quote_document_or_gap_is_refused() {
    with_table("v VARIANT", |mut stage| {
        for (start, filler, format) in [
            ("", "x", "TYPE = CSV SKIP_HEADER = 1"),
            ("\"", "\n", "TYPE = CSV FIELD_OPTIONALLY_ENCLOSED_BY = '\"'"),
            ("", " ", "TYPE = JSON"),
            ("{\"a\": \"", "x", "TYPE = JSON"),
        ] {
            stage.write("f", endless(start, filler));
            stage.assert_copy_refused(format, RECORD_LIMIT);
        }
        assert_has(stage.detect().unwrap_err(), RECORD_LIMIT);
    });
}

#[test]
fn short_records_after_a_long_one_all_arrive_with_their_lines() {
    with_table("a TEXT", |mut stage| {
        let long = "x".repeat(2 * MEBIBYTE + 1);
        let short = String::from_iter((0..200_000).map(|n| format!("{n}\n")));
        stage.write("f", format!("{long}\n{short}{long}\n{short}"));
        let query = "SELECT COUNT(*), SUM(TRY_TO_NUMBER($1)), \
                     MAX(IFF(LENGTH($1) > 9, METADATA$FILE_ROW_NUMBER, 0)) FROM @s";
        assert_eq!(stage.client.run(query), ["400002 | 39999800000 | 200002"]);
    });
}

#[test]
fn json_may_not_nest_without_end() {
    with_table("v VARIANT", |mut stage| {
        stage.write("f", format!("{{\"a\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000)));
        stage.assert_copy_refused("TYPE = JSON", "limit of 256 levels");
        assert_has(stage.detect().unwrap_err(), "limit of 256 levels");
    });
}

#[test]
fn a_file_may_have_2000_columns_and_a_record_4096_fields() {
    let table = |width: usize| {
        let names = Vec::from_iter((0..width).map(|n| format!("c{n}")));
        format!("{}\n{}\n", names.join(";"), vec!["1"; width].join(";"))
    };
    with_table("v VARIANT", |mut stage| {
        stage.write("f", table(4097));
        stage.assert_copy_refused("TYPE = CSV FIELD_DELIMITER = ';'", "limit of 4096");
        stage.write("f", table(4096).replace(';', ","));
        assert_eq!(stage.client.run("SELECT $1, $4096 FROM @s"), ["c0 | c4095", "1 | 1"]);
        stage.write("f", table(2001));
        assert_has(stage.detect().unwrap_err(), COLUMN_LIMIT);
        stage.write("f", String::from_iter((0..2001).map(|n| format!("{{\"c{n}\": 1}}\n"))));
        assert_has(stage.detect().unwrap_err(), COLUMN_LIMIT);
        stage.write("f", table(2000));
        assert_eq!(stage.detect(), Ok(1));
    });
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// In Thrift, a field of 32 bits whose id is one more than that of the last.
fn next_integer(value: u64) -> Vec<u8> {
    [vec![0x15], varint(value << 1)].concat()
}

/// In Thrift, the start of a first field that is a list of structs.
fn list(id: u8, count: u64) -> Vec<u8> {
    [vec![(id << 4) | 9, 0xFC], varint(count)].concat()
}

/// An element of a schema, whose name has `length` letters.
fn named(length: usize, children: u64) -> Vec<u8> {
    [vec![0x48], varint(length as u64), vec![b'g'; length], next_integer(children), vec![0]]
        .concat()
}

fn group(children: u64) -> Vec<u8> {
    named(1, children)
}

#[test]
fn a_parquet_footer_is_not_taken_at_its_word() {
    let file = |footer: &[u8], length: usize| {
        [&b"PAR1\x15"[..], footer, &(length as u32).to_le_bytes()[..], &b"PAR1"[..]].concat()
    };
    with_table("v VARIANT", |mut stage| {
        stage.write("f", file(b"", 1 << 30));
        stage.assert_copy_refused("TYPE = PARQUET", "its footer is over the limit of 64 MiB");
        let many = i32::MAX as u64;
        for (footer, limit) in [
            ([list(2, 500_000), group(1).repeat(500_000)].concat(), "limit of 100 levels"),
            ([list(2, 2002), group(2001)].concat(), COLUMN_LIMIT),
            ([list(2, 2), group(1), group(many)].concat(), "it is damaged"),
            (
                [list(2, 200), named(MEBIBYTE, 199), group(0).repeat(199)].concat(),
                "its schema is over",
            ),
            (list(4, many), "more row groups than the limit of 32768"),
            (list(5, many), "it is damaged"),
        ] {
            stage.write("f", file(&footer, footer.len()));
            stage.assert_copy_refused("TYPE = PARQUET", limit);
            assert_has(stage.detect().unwrap_err(), limit);
        }
    });
}

/// The header of a page that takes `length` bytes with it: its type, its two sizes, and a struct of
/// that `id` which starts with a count of values.
fn page_header(length: u64, inflated: u64, id: u8, values: u64) -> Vec<u8> {
    let storing = |stored| {
        let sizes = [0, inflated, stored].map(next_integer).concat();
        [sizes, vec![((id - 3) << 4) | 12], next_integer(values), vec![0, 0]].concat()
    };
    storing(length - storing(0).len() as u64)
}

#[test]
fn a_parquet_page_is_not_taken_at_its_word() {
    with_table("v VARIANT", |mut stage| {
        let (names, values) = (('a'..='i').map(String::from), Int64Array::from(vec![1, 2]));
        let (names, values): (_, ArrayRef) = (Vec::from_iter(names), Arc::new(values));
        stage.put("f", names.iter().map(|name| (name.as_str(), values.clone())).collect());
        let path = stage.folder.path().join("f");
        let whole = fs::read(&path).unwrap();
        let metadata =
            ParquetMetaDataReader::new().parse_and_finish(&fs::File::open(path).unwrap());
        let chunks = metadata.unwrap().row_group(0).columns().to_vec();
        for (inflated, id, values, limit) in [
            (1 << 30, 5, 2, "a page is over the limit of 256 MiB"),
            (16, 7, 1 << 30, "it is damaged"),
            (256 << 20, 5, 2, "one page of each column together is over the limit of 2048 MiB"),
            (32 << 20, 5, 2, "a row is over the limit of 128 MiB"),
        ] {
            let mut changed = whole.clone();
            for (start, length) in chunks.iter().map(|chunk| chunk.byte_range()) {
                let header = page_header(length, inflated, id, values);
                changed[start as usize..][..header.len()].copy_from_slice(&header);
            }
            stage.write("f", changed);
            stage.assert_copy_refused("TYPE = PARQUET", limit);
        }
        stage.write("f", whole);
        assert_eq!(stage.detect(), Ok(2));
    });
}
