//! Text to tokens, mending what `sqlparser` reads differently from Snowflake.

use freshet_base::Result;
use sqlparser::dialect::SnowflakeDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::grammar::syntax_error;

pub fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let tokenizer = Tokenizer::new(&SnowflakeDialect, sql);
    let tokens = tokenizer.with_unescape(false).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| syntax_error(error.location, error.message))?;
    for token in &mut tokens {
        match &mut token.token {
            Token::SingleQuotedString(text) if text.contains(['\\', '\'']) => {
                *text = unescape(text)
            }
            // `sqlparser` would bind it as tightly as `*`, and read `'n' || 2 * 3` as `('n' || 2) * 3`.
            Token::StringConcat => token.token = Token::CustomBinaryOperator("||".into()),
            Token::Word(word) if word.quote_style.is_some() => {
                word.value = word.value.replace("\"\"", "\"")
            }
            _ => {}
        }
    }
    let places =
        (0..tokens.len()).filter(|&place| !matches!(tokens[place].token, Token::Whitespace(_)));
    let places = Vec::from_iter(places);
    // From the end, so that a change moves no place that is still to come.
    for start in (0..places.len()).rev() {
        respell_local_time_zone(&mut tokens, &places[start..]);
        respell_star_object(&mut tokens, &places[start..]);
        complete_changes(&mut tokens, places[start]);
    }
    Ok(tokens)
}

/// `TIMESTAMP WITH LOCAL TIME ZONE` is `TIMESTAMP_LTZ`.
fn respell_local_time_zone(tokens: &mut [TokenWithSpan], places: &[usize]) {
    let phrase = ["TIMESTAMP", "WITH", "LOCAL", "TIME", "ZONE"];
    let is_word = |(&place, expected): (&usize, &str)| matches!(&tokens[place].token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected));
    if places.len() >= phrase.len() && places.iter().zip(phrase).all(is_word) {
        tokens[places[0]].token = Token::make_word("TIMESTAMP_LTZ", None);
        places[1..phrase.len()]
            .iter()
            .for_each(|&place| tokens[place].token = Token::Whitespace(Whitespace::Space));
    }
}

/// `{* ...}` and `{t.* ...}` are `OBJECT_CONSTRUCT(...)`.
fn respell_star_object(tokens: &mut Vec<TokenWithSpan>, places: &[usize]) {
    let at = |offset: usize| places.get(offset).map(|&place| &tokens[place].token);
    let starred = at(0) == Some(&Token::LBrace)
        && (at(1) == Some(&Token::Mul)
            || (at(2), at(3)) == (Some(&Token::Period), Some(&Token::Mul)));
    let end = starred
        .then(|| (places[0]..tokens.len()).find(|&place| tokens[place].token == Token::RBrace));
    if let Some(end) = end.flatten() {
        (tokens[places[0]].token, tokens[end].token) = (Token::LParen, Token::RParen);
        let name =
            TokenWithSpan::new(Token::make_word("OBJECT_CONSTRUCT", None), tokens[places[0]].span);
        tokens.insert(places[0], name);
    }
}

/// `sqlparser` needs an AT after `t CHANGES(...)`. One that has none gets an empty one.
fn complete_changes(tokens: &mut Vec<TokenWithSpan>, start: usize) {
    let is = |token: &Token, expected: &str| matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected));
    let solid = |place: &usize| !matches!(tokens[*place].token, Token::Whitespace(_));
    let is_name = |place: usize| matches!(&tokens[place].token, Token::Word(word) if !matches!(word.keyword, Keyword::FUNCTION | Keyword::SELECT));
    if !is(&tokens[start].token, "CHANGES") || !(0..start).rfind(solid).is_some_and(is_name) {
        return;
    }
    let after = Vec::from_iter((start + 1..tokens.len()).filter(solid).take(6));
    let (end, next) = match Vec::from_iter(after.iter().map(|&place| &tokens[place].token))[..] {
        [Token::LParen, Token::RParen, ref rest @ ..] => (after[1], rest.first().copied()),
        [Token::LParen, name, Token::RArrow, _, Token::RParen, ref rest @ ..]
            if is(name, "INFORMATION") =>
        {
            (after[4], rest.first().copied())
        }
        _ => return,
    };
    if !next.is_some_and(|next| is(next, "AT") || is(next, "BEFORE")) {
        let (span, empty) =
            (tokens[end].span, [Token::make_word("AT", None), Token::LParen, Token::RParen]);
        tokens.splice(end + 1..end + 1, empty.map(|token| TokenWithSpan::new(token, span)));
    }
}

/// A backslash before any other character stands for that character.
fn unescape(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, after)) = rest.split_once(['\\', '\'']) {
        text.push_str(plain);
        let code = |prefix: &str, digits: usize, radix: u32| {
            let number = after
                .strip_prefix(prefix)?
                .get(..digits)
                .filter(|number| !number.starts_with('+'))?;
            Some((char::from_u32(u32::from_str_radix(number, radix).ok()?)?, prefix.len() + digits))
        };
        let (character, length) = code("x", 2, 16)
            .or_else(|| code("u", 4, 16))
            .or_else(|| code("", 3, 8))
            .unwrap_or_else(|| {
                let next = after.chars().next().unwrap_or('\\');
                let named = [
                    ('b', '\u{8}'),
                    ('f', '\u{c}'),
                    ('n', '\n'),
                    ('r', '\r'),
                    ('t', '\t'),
                    ('0', '\0'),
                ];
                (
                    named
                        .iter()
                        .find(|(name, _)| *name == next)
                        .map_or(next, |(_, meaning)| *meaning),
                    next.len_utf8(),
                )
            });
        text.push(character);
        rest = after.get(length..).unwrap_or_default();
    }
    text + rest
}
