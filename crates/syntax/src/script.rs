//! Cuts a stream of bytes into statements, each as soon as its semicolon arrives.

use freshet_base::{Code, Error, Result};

use crate::limits::{MAX_STATEMENT_BYTES, statement_too_long};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// How far the splitter looks back.
const RECALLED_BYTES: usize = 7;
const SLACK_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct ScriptStatement {
    /// The line of the script on which it starts, counted from one.
    pub line: usize,
    /// Without the semicolon, and without the comments before it.
    pub sql: Result<String>,
}

#[derive(Debug, Default)]
pub struct Splitter {
    pending: Vec<u8>,
    /// Where in `pending` the statement starts, once something other than a comment has come.
    start: Option<usize>,
    lines_before: usize,
    /// The line breaks in the part of an overlong statement that has not been kept.
    lines_dropped: usize,
    state: State,
}

/// What the bytes so far have opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Code,
    /// Inside an unquoted name, where `$` opens nothing.
    Word,
    /// After a byte that may be the first of `--`, `//`, `/*` or `$$`.
    Opening(u8),
    /// In an unquoted `file://...`, where `//` and `/*` open nothing.
    Url,
    LineComment,
    BlockComment {
        star: bool,
    },
    Text {
        escaped: bool,
    },
    QuotedName,
    DollarText {
        dollar: bool,
    },
}

impl Splitter {
    /// The statements that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<ScriptStatement> {
        bytes.iter().filter_map(|&byte| self.step(byte)).collect()
    }

    /// What is left at the end of the input: the last statement needs no semicolon.
    pub fn finish(&mut self) -> Option<ScriptStatement> {
        if matches!(self.state, State::Opening(_) | State::BlockComment { .. }) {
            self.start.get_or_insert(0);
        }
        self.take()
    }

    pub fn is_inside_statement(&self) -> bool {
        self.start.is_some() || self.state != State::Code
    }

    fn step(&mut self, byte: u8) -> Option<ScriptStatement> {
        let at = self.pending.len();
        self.state = match (self.state, byte) {
            (State::LineComment, b'\n' | b'\r') | (State::QuotedName, b'"') => State::Code,
            (State::LineComment | State::QuotedName, _) => self.state,
            (State::BlockComment { star: true }, b'/') => State::Code,
            (State::BlockComment { .. }, _) => State::BlockComment { star: byte == b'*' },
            (State::Text { escaped: false }, b'\'') => State::Code,
            (State::Text { escaped }, _) => State::Text { escaped: !escaped && byte == b'\\' },
            (State::DollarText { dollar: true }, b'$') => State::Code,
            (State::DollarText { .. }, _) => State::DollarText { dollar: byte == b'$' },
            (State::Opening(b'/'), b'/') if self.follows_file_scheme() => State::Url,
            (State::Url, _) if byte != b';' && !byte.is_ascii_whitespace() => State::Url,
            (State::Opening(b'-'), b'-') | (State::Opening(b'/'), b'/') => State::LineComment,
            (State::Opening(b'/'), b'*') => State::BlockComment { star: false },
            (State::Opening(b'$'), b'$') => State::DollarText { dollar: false },
            (State::Word, b'$') => State::Word,
            (before, _) => {
                if matches!(before, State::Opening(_)) {
                    self.start.get_or_insert(at - 1);
                }
                if byte == b';' {
                    return self.take();
                }
                if !byte.is_ascii_whitespace() && !matches!(byte, b'-' | b'/') {
                    self.start.get_or_insert(at);
                }
                match byte {
                    b'-' | b'/' | b'$' => State::Opening(byte),
                    b'\'' => State::Text { escaped: false },
                    b'"' => State::QuotedName,
                    b'_' | b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | 0x80.. => State::Word,
                    _ => State::Code,
                }
            }
        };
        self.pending.push(byte);
        if self.pending == BYTE_ORDER_MARK {
            self.take();
        }
        self.bound_memory();
        None
    }

    /// Forgets long comments before a statement, and the middle of one that will be refused.
    fn bound_memory(&mut self) {
        let kept = self.start.map_or(0, |start| start + MAX_STATEMENT_BYTES + 1);
        if self.pending.len() > kept + SLACK_BYTES {
            let middle = self.pending.drain(kept..self.pending.len() - RECALLED_BYTES);
            let lines = newlines(middle.as_slice());
            *self.start.map_or(&mut self.lines_before, |_| &mut self.lines_dropped) += lines;
        }
    }

    fn follows_file_scheme(&self) -> bool {
        self.pending.last_chunk::<RECALLED_BYTES>().is_some_and(|[before, scheme @ ..]| {
            before.is_ascii_whitespace() && scheme.eq_ignore_ascii_case(b"file:/")
        })
    }

    fn take(&mut self) -> Option<ScriptStatement> {
        let mut before = std::mem::take(&mut self.pending);
        let first_line = self.lines_before + 1;
        self.lines_before += newlines(&before) + std::mem::take(&mut self.lines_dropped);
        self.state = State::Code;
        let text = before.split_off(self.start.take()?);
        let sql = if text.len() > MAX_STATEMENT_BYTES {
            Err(statement_too_long())
        } else {
            let problem = "The statement is not UTF-8. Save the script as UTF-8.";
            String::from_utf8(text).map_err(|_| Error::compilation(Code::SYNTAX, problem))
        };
        Some(ScriptStatement { line: first_line + newlines(&before), sql })
    }
}

fn newlines(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(script: &str) -> Vec<(usize, String)> {
        let mut splitter = Splitter::default();
        let mut statements: Vec<_> =
            script.bytes().flat_map(|byte| splitter.push(&[byte])).collect();
        statements.extend(splitter.finish());
        statements.into_iter().map(|statement| (statement.line, statement.sql.unwrap())).collect()
    }

    #[test]
    fn semicolons_in_quotes_and_comments_end_nothing() {
        for sql in [
            r"SELECT 'a;''b\';', '\\'",
            r#"SELECT 1 AS "a;""b""#,
            "SELECT $$a;'$b$$",
            "SELECT 1 -- it's;\n + 2 // ;\n /* ; **/ - 3 / 4",
            "SELECT a$$b",
            "PUT file:///data/*.csv @s",
            "GET @s file:///data/",
        ] {
            assert_eq!(split(&format!("{sql};x")).first(), Some(&(1, sql.to_owned())));
        }
    }

    #[test]
    fn comments_and_empty_statements_are_skipped() {
        let statements = split("\u{feff}-- one\r\n;; /* two */\nSELECT 1;\n\n  SELECT 2 ; -- end");
        assert_eq!(statements, [(3, "SELECT 1".to_owned()), (5, "SELECT 2 ".to_owned())]);
    }

    #[test]
    fn a_comment_does_not_swallow_a_script_whose_lines_end_in_carriage_returns() {
        let statements = split("-- one\rSELECT 1; -- two\rSELECT 2;\r");
        assert_eq!(statements, [(1, "SELECT 1".to_owned()), (1, "SELECT 2".to_owned())]);
    }

    #[test]
    fn an_overlong_statement_is_refused_without_being_kept() {
        let (mut splitter, lines) = (Splitter::default(), 20 << 20);
        splitter.push(&[b"SELECT '".as_slice(), &vec![b'\n'; lines]].concat());
        assert!(splitter.pending.len() < 18 << 20);
        let statements = splitter.push(b";'; SELECT 1;");
        let refused = ScriptStatement { line: 1, sql: Err(statement_too_long()) };
        let next = ScriptStatement { line: lines + 1, sql: Ok("SELECT 1".into()) };
        assert_eq!(statements, [refused, next]);
    }

    #[test]
    fn an_unfinished_tail_is_passed_on_to_be_refused() {
        assert_eq!(split("SELECT 'a"), [(1, "SELECT 'a".to_owned())]);
        assert_eq!(split("/* DROP"), [(1, "/* DROP".to_owned())]);
    }
}
