//! The top of the grammar: which statement this is.

use freshet_base::{Error, ObjectKind, Result};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::Statement;
use crate::grammar::{Grammar, Variables};
use crate::tokens::tokenize;

/// Statements of Snowflake's that are refused by name, not as a syntax error.
const UNSUPPORTED_VERBS: [&str; 8] =
    ["DECLARE", "EXECUTE", "GET", "GRANT", "LIST", "PUT", "REMOVE", "REVOKE"];

const MAX_INNER_STATEMENTS: usize = 8;

/// Reads what follows the verb of a statement.
type Rule<G> = fn(&mut G) -> Result<Statement>;

pub fn parse_statement(sql: &str, variables: Variables) -> Result<Statement> {
    let mut tokens = tokenize(sql)?;
    let links = unchain(&mut tokens);
    Grammar::over(sql, tokens, Some(variables), |grammar| {
        if links == 0 {
            return grammar.statement();
        }
        let mut chain = vec![grammar.statement()?];
        for _ in 0..links {
            grammar.expect_symbol(&Token::SemiColon)?;
            match (chain.last_mut(), grammar.statement()?) {
                // So EXPLAIN COST in front of a chain of DDL runs none of it.
                (Some(Statement::ExplainCost(supposed)), Statement::Ddl(ddl)) => supposed.push(ddl),
                (_, statement) => chain.push(statement),
            }
        }
        Ok(Statement::Chain(chain))
    })
}

/// Makes each `->>` end a statement, where `sqlparser` would take it for an operator, and makes
/// a table's name of `FROM $1` after one. Returns their number.
fn unchain(tokens: &mut [TokenWithSpan]) -> usize {
    let (mut links, mut table_follows) = (0, false);
    for TokenWithSpan { token, .. } in tokens {
        match token {
            Token::Whitespace(_) => continue,
            Token::LongArrow => (*token, links) = (Token::SemiColon, links + 1),
            Token::Placeholder(name) if links > 0 && table_follows => {
                *token = Token::make_word(name, Some('"'))
            }
            _ => {}
        }
        table_follows = matches!(token, Token::Word(word) if matches!(word.keyword, Keyword::FROM | Keyword::JOIN));
    }
    links
}

impl Grammar<'_> {
    /// A statement that is part of another.
    pub fn inner_statement(&mut self) -> Result<Statement> {
        self.statements_open += 1;
        if self.statements_open > MAX_INNER_STATEMENTS {
            return Err(Error::unsupported("statements nested this deep"));
        }
        self.statement().inspect(|_| self.statements_open -= 1)
    }

    fn statement(&mut self) -> Result<Statement> {
        if self.at_query() {
            return Ok(Statement::Query(self.query()?));
        }
        if let Some(statement) = self.file_statement()? {
            return Ok(Statement::File(Box::new(statement)));
        }
        if let Some(statement) = self.transaction_control() {
            return Ok(statement);
        }
        if self.at("CREATE") {
            return self.create();
        }
        let rules: [(&str, Rule<Self>); 20] = [
            ("INSERT", Self::insert),
            ("UPDATE", Self::update),
            ("DELETE", Self::delete),
            ("MERGE", Self::merge),
            ("TRUNCATE", Self::truncate),
            ("DROP", Self::drop),
            ("UNDROP", Self::undrop),
            ("USE", Self::use_object),
            ("ALTER SESSION", Self::alter_session),
            ("ALTER ACCOUNT", Self::alter_account),
            ("ALTER", Self::alter),
            ("COMMENT", Self::comment_on),
            ("SET", Self::set_variables),
            ("UNSET", Self::unset_variables),
            ("SHOW", Self::show),
            ("DESCRIBE", Self::describe),
            ("DESC", Self::describe),
            ("CALL", Self::call),
            ("EXPLAIN", Self::explain),
            ("EXECUTE TASK", |grammar| grammar.object_name().map(Statement::ExecuteTask)),
        ];
        if let Some(rule) = self.one_of(&rules) {
            rule(self)
        } else if UNSUPPORTED_VERBS.iter().any(|verb| self.at(verb)) {
            let object = self.word_at(1).unwrap_or_default();
            Err(Error::unsupported(format!("{} {object}", self.any_word()?).trim_end()))
        } else {
            Err(self.unexpected("a statement"))
        }
    }

    fn call(&mut self) -> Result<Statement> {
        let procedure = self.object_name()?;
        Ok(Statement::Call { procedure, arguments: self.parenthesized(Self::expr)? })
    }

    fn transaction_control(&mut self) -> Option<Statement> {
        let statement = if self.words("BEGIN") || self.words("START TRANSACTION") {
            Statement::Begin
        } else if self.words("COMMIT") {
            Statement::Commit
        } else if self.words("ROLLBACK") {
            Statement::Rollback
        } else {
            return None;
        };
        let _ = self.words("WORK") || self.words("TRANSACTION");
        Some(statement)
    }

    fn use_object(&mut self) -> Result<Statement> {
        if self.at("ROLE") || self.at("SECONDARY ROLES") {
            return Err(Error::unsupported("USE ROLE"));
        }
        let kinds = [
            ("DATABASE", ObjectKind::Database),
            ("SCHEMA", ObjectKind::Schema),
            ("WAREHOUSE", ObjectKind::Warehouse),
        ];
        let kind = self.one_of(&kinds);
        let name = self.object_name()?;
        let implied =
            if name.containers.is_empty() { ObjectKind::Database } else { ObjectKind::Schema };
        Ok(Statement::Use { kind: kind.unwrap_or(implied), name })
    }
}
