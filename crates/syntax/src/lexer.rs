//! Runs `sqlparser`'s tokenizer on a piece of the text at a time.
//!
//! It makes a token of about 90 bytes for every space. Between pieces those can be thinned out, and
//! a statement with too many tokens can be refused before they have all been made.

use freshet_base::Result;
use sqlparser::dialect::SnowflakeDialect;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::grammar::{offset_of, syntax_error};
use crate::limits::{MAX_STATEMENT_BYTES, MAX_TOKENS, statement_too_long, too_many_tokens};

const PIECE_BYTES: usize = 64 << 10;
/// So many tokens at the end of a piece may be what is left of one that was cut, and are read again.
const DOUBTFUL_TOKENS: usize = 8;

/// Of a run of spaces and comments only the first is kept. Quoted text is as it was written.
pub fn lex(sql: &str) -> Result<Vec<TokenWithSpan>> {
    if sql.len() > MAX_STATEMENT_BYTES {
        return Err(statement_too_long());
    }
    lex_in_pieces(sql, PIECE_BYTES)
}

fn lex_in_pieces(mut rest: &str, piece_bytes: usize) -> Result<Vec<TokenWithSpan>> {
    let (mut tokens, mut origin, mut length) = (Vec::new(), Location::new(1, 1), piece_bytes);
    loop {
        let (piece, known) = (&rest[..rest.ceil_char_boundary(length)], tokens.len());
        let outcome = Tokenizer::new(&SnowflakeDialect, piece)
            .with_unescape(false)
            .tokenize_with_location_into_buf(&mut tokens);
        if piece.len() == rest.len() {
            outcome.map_err(|error| syntax_error(moved(error.location, origin), error.message))?;
            return settle(&mut tokens, known, origin).map(|()| tokens);
        }
        tokens.truncate(tokens.len().saturating_sub(DOUBTFUL_TOKENS).max(known));
        let Some(end) = tokens[known..].last().map(|last| last.span.end) else {
            length *= 2;
            continue;
        };
        settle(&mut tokens, known, origin)?;
        (rest, origin, length) = (&rest[offset_of(piece, end)..], moved(end, origin), piece_bytes);
    }
}

/// Takes in the tokens from `first` on, which are of a piece that starts at `origin`.
fn settle(tokens: &mut Vec<TokenWithSpan>, first: usize, origin: Location) -> Result<()> {
    if let Some(comment) = tokens[first..].iter().find(|it| swallows_a_line(&it.token)) {
        let message = "a comment ends in a carriage return alone. End lines with a line feed";
        return Err(syntax_error(moved(comment.span.start, origin), message));
    }
    let is_space = |it: &TokenWithSpan| matches!(it.token, Token::Whitespace(_));
    let mut follows_space = tokens[..first].last().is_some_and(is_space);
    let surplus = tokens.extract_if(first.., |it| {
        it.span = Span::new(moved(it.span.start, origin), moved(it.span.end, origin));
        std::mem::replace(&mut follows_space, is_space(it)) && follows_space
    });
    surplus.for_each(drop);
    if tokens.len() > MAX_TOKENS { Err(too_many_tokens()) } else { Ok(()) }
}

/// The tokenizer ends a comment only at a line feed, and could so take the WHERE from a DELETE.
fn swallows_a_line(token: &Token) -> bool {
    matches!(token, Token::Whitespace(Whitespace::SingleLineComment { comment, .. })
        if comment.trim_end().contains('\r'))
}

fn moved(place: Location, origin: Location) -> Location {
    let indent = if place.line == 1 { origin.column - 1 } else { 0 };
    Location::new(place.line + origin.line - 1, place.column + indent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_may_not_run_on_past_a_carriage_return() {
        assert!(lex("DELETE FROM t -- one\r\nWHERE a = 1 -- two\r").is_ok());
        let error = lex("DELETE FROM t -- one\rWHERE a = 1").unwrap_err();
        assert!(error.message().contains("a carriage return alone"), "{error}");
    }

    #[test]
    fn the_size_of_the_pieces_changes_nothing() {
        let sql = "SELECT 1.5e+10, 'é''\\' , , , , , , , , ,', t.a, \"x\"\"y\" ->> $$a, b, c, d, e, f$$\r\n\
                   -- c, o, m, m, e, n, t\n  /* a, \n b, c, d, e */ v:a[0]::INT || $1 <> ?\r";
        for sql in [sql.repeat(3), sql.repeat(3) + " 'open"] {
            let spans = |tokens: Vec<TokenWithSpan>| format!("{tokens:?}");
            let whole = lex_in_pieces(&sql, sql.len()).map(spans);
            assert_eq!(whole.is_err(), sql.ends_with("open"));
            for piece_bytes in 1..sql.len() {
                assert_eq!(lex_in_pieces(&sql, piece_bytes).map(spans), whole, "{piece_bytes}");
            }
        }
    }
}
