//! Users and accounts, and the secrets that their statements have.

use std::fmt;
use std::sync::LazyLock;

use freshet_base::{Code, Error, Name, ObjectKind, ObjectName, Result, SecondaryRoles};
use regex::Regex;
use sqlparser::tokenizer::Token;

use crate::grammar::{Grammar, invalid_value};
use crate::{Ddl, NewObject, Statement, parse_name};

/// They are stored and shown, and have no effect.
const DETAILS: [&str; 7] = [
    "DISPLAY_NAME",
    "FIRST_NAME",
    "MIDDLE_NAME",
    "LAST_NAME",
    "EMAIL",
    "TYPE",
    "MUST_CHANGE_PASSWORD",
];

/// `None` unsets it.
#[derive(Debug)]
pub enum UserSetting {
    Password(Option<Secret>),
    /// The first or the second.
    PublicKey(usize, Option<String>),
    LoginName(Option<Name>),
    Disabled(bool),
    DefaultRole(Option<Name>),
    DefaultSecondaryRoles(SecondaryRoles),
    DefaultWarehouse(Option<Name>),
    DefaultNamespace(Option<ObjectName>),
    Detail(String, Option<String>),
}

pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

#[derive(Debug)]
pub struct NewAccount {
    pub name: Name,
    pub comment: Option<String>,
    pub admin: Name,
    pub admin_settings: Vec<UserSetting>,
}

const MASK: &str = "'***'";

/// On the text and not on tokens, so that it also works for a statement that does not parse.
#[expect(clippy::unwrap_used, reason = "a test compiles it")]
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let (gap, quoted) = (
        r"(?:\s|/\*.*?\*/|(?:--|//)[^\n]*\n)*",
        r#"''[^\s;,)](?:[^']|'{4})*''|'(?:[^'\\]|\\.|'')*'?|\$\$.*?(?:\$\$|$)"#,
    );
    Regex::new(&format!(r#"(?is)(?:password|passphrase|secret_key|(?:aws|sas)_token)\b{gap}(?:({quoted})|=>?{gap}({quoted}|"[^"]*"?|[^\s;]+))"#)).unwrap()
});

fn secrets(sql: &str) -> impl Iterator<Item = regex::Match<'_>> {
    SECRETS.captures_iter(sql).filter_map(|found| found.get(1).or(found.get(2)))
}

/// `sql` without the value of any password or key.
pub fn redacted(sql: &str) -> String {
    let (mut text, mut copied) = (String::new(), 0);
    for secret in secrets(sql) {
        text.extend([&sql[copied..secret.start()], MASK]);
        copied = secret.end();
    }
    text + &sql[copied..]
}

/// A syntax error quotes the token at which it arose, which may be one of them or a part of one.
pub(crate) fn without_secrets(error: Error, sql: &str) -> Error {
    let quotes_one = |secret: regex::Match| {
        let mut parts =
            secret.as_str().split(|c: char| !c.is_alphanumeric()).filter(|part| part.len() > 2);
        parts.any(|part| error.message().to_uppercase().contains(&part.to_uppercase()))
    };
    if secrets(sql).any(quotes_one) {
        Error::compilation(Code::SYNTAX, "syntax error at or after a secret, which is not shown.")
    } else {
        error
    }
}

impl Grammar<'_> {
    pub fn user(&mut self, comment: &mut Option<String>) -> Result<NewObject> {
        self.words("WITH");
        let mut settings = Vec::new();
        self.properties(ObjectKind::User, comment, |grammar, option| {
            Ok(grammar.user_setting(option, true)?.map(|setting| settings.push(setting)).is_some())
        })?;
        Ok(NewObject::User(settings))
    }

    /// With `set`, it reads the value of `option`. `None` if that is no setting.
    pub fn user_setting(&mut self, option: &str, set: bool) -> Result<Option<UserSetting>> {
        let set = set && !self.null_setting();
        Ok(Some(match option {
            "PASSWORD" => {
                UserSetting::Password(set.then(|| self.setting().map(Secret)).transpose()?)
            }
            "RSA_PUBLIC_KEY" | "RSA_PUBLIC_KEY_2" => UserSetting::PublicKey(
                usize::from(option.ends_with('2')),
                set.then(|| self.setting()).transpose()?,
            ),
            "LOGIN_NAME" => UserSetting::LoginName(
                set.then(|| self.setting()).transpose()?.map(|it| Name::folded(&it)),
            ),
            "DISABLED" => UserSetting::Disabled(set && self.flag(option)?),
            "DEFAULT_ROLE" => {
                UserSetting::DefaultRole(set.then(|| self.warehouse_name()).transpose()?)
            }
            "DEFAULT_WAREHOUSE" => {
                UserSetting::DefaultWarehouse(set.then(|| self.warehouse_name()).transpose()?)
            }
            "DEFAULT_NAMESPACE" => {
                UserSetting::DefaultNamespace(set.then(|| self.name_setting()).transpose()?)
            }
            "DEFAULT_SECONDARY_ROLES" if !set => {
                UserSetting::DefaultSecondaryRoles(SecondaryRoles::All)
            }
            "DEFAULT_SECONDARY_ROLES" => {
                UserSetting::DefaultSecondaryRoles(match &self.format_value()?[..] {
                    [] => SecondaryRoles::None,
                    [all] if all.eq_ignore_ascii_case("ALL") => SecondaryRoles::All,
                    other => return Err(invalid_value(option, &other.join(", "), "('ALL') or ()")),
                })
            }
            _ if DETAILS.contains(&option) => {
                UserSetting::Detail(option.to_owned(), set.then(|| self.setting()).transpose()?)
            }
            _ => return Ok(None),
        }))
    }

    /// `= name`, with or without single quotes.
    pub fn name_setting(&mut self) -> Result<ObjectName> {
        self.expect_symbol(&Token::Eq)?;
        self.string().map_or_else(|_| self.object_name(), |text| parse_name(&text))
    }

    pub fn secondary_roles(&mut self) -> Result<SecondaryRoles> {
        let fixed = self
            .one_of(&[("ALL", true), ("NONE", false)])
            .map(|all| if all { SecondaryRoles::All } else { SecondaryRoles::None });
        fixed.map_or_else(|| self.list(Self::name).map(SecondaryRoles::Named), Ok)
    }

    pub fn create_account(&mut self) -> Result<Statement> {
        let (name, mut comment, mut admin, mut admin_settings) =
            (self.name()?, None, None, Vec::new());
        self.properties(ObjectKind::Account, &mut comment, |grammar, option| {
            match option {
                "ADMIN_NAME" => admin = Some(grammar.warehouse_name()?),
                "EDITION" | "REGION" | "REGION_GROUP" => drop(grammar.setting()?),
                _ => {
                    let option = option.trim_start_matches("ADMIN_").trim_start_matches("USER_");
                    return Ok(grammar
                        .user_setting(option, true)?
                        .map(|it| admin_settings.push(it))
                        .is_some());
                }
            }
            Ok(true)
        })?;
        let can_sign_in = admin_settings.iter().any(|it| {
            matches!(it, UserSetting::Password(Some(_)) | UserSetting::PublicKey(_, Some(_)))
        });
        let missing = || {
            Error::compilation(
                Code::INVALID_VALUE,
                "CREATE ACCOUNT needs ADMIN_NAME, and ADMIN_PASSWORD or ADMIN_RSA_PUBLIC_KEY.",
            )
        };
        let admin = admin.filter(|_| can_sign_in).ok_or_else(missing)?;
        Ok(Statement::Ddl(Ddl::CreateAccount(Box::new(NewAccount {
            name,
            comment,
            admin,
            admin_settings,
        }))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_however_they_are_written() {
        for (sql, expected) in [
            (
                "CREATE USER a PASSWORD = 'it''s \\' on' EMAIL = 'e'",
                "CREATE USER a PASSWORD = '***' EMAIL = 'e'",
            ),
            ("admin_password/* c */=\n$$a 'b$$ x", "admin_password/* c */=\n'***' x"),
            ("SET password=\"a b\", PASSWORD = bare;", "SET password='***', PASSWORD = '***';"),
            ("ALTER USER a SET PASSWORD 'unclosed", "ALTER USER a SET PASSWORD '***'"),
            ("SELECT password FROM t", "SELECT password FROM t"),
        ] {
            assert_eq!(redacted(sql), expected);
        }
    }
}
