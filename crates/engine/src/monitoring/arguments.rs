//! The arguments of a monitoring function. NULL is as good as none.

use std::collections::HashMap;

use freshet_base::{Code, Error, ObjectKind, QualifiedName, Result, Timestamp};
use freshet_catalog::Resolver;
use freshet_dialect::{Argument, Constant};
use freshet_syntax::parse_name;
use freshet_types::TimeZone;

use super::Monitor;
use crate::environment::View;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;

pub struct Arguments {
    function: &'static str,
    values: HashMap<&'static str, Constant>,
    time_zone: TimeZone,
}

impl Arguments {
    pub fn new(monitor: &Monitor, view: &View, given: Vec<Argument>) -> Result<Self> {
        let Monitor { name: function, parameters, .. } = *monitor;
        let mut arguments =
            Self { function, values: HashMap::new(), time_zone: view.context.time_zone };
        for (place, Argument { name, value }) in given.into_iter().enumerate() {
            let parameter = match &name {
                Some(name) => parameters.iter().find(|it| **it == name.as_str()),
                None => parameters.get(place),
            };
            let Some(parameter) = parameter else {
                let name = name.map_or(format!("number {}", place + 1), |name| name.to_string());
                return Err(arguments.invalid(&format!(
                    "has no argument {name}. It takes {}",
                    parameters.join(", ")
                )));
            };
            if arguments.values.insert(parameter, value).is_some() {
                return Err(arguments.invalid(&format!("is given {parameter} twice")));
            }
        }
        Ok(arguments)
    }

    pub fn invalid(&self, problem: &str) -> Error {
        Error::compilation(Code::INVALID_VALUE, format!("{} {problem}.", self.function))
    }

    fn get<T>(
        &self,
        name: &str,
        read: impl Fn(&Constant) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.values.get(name).map_or(Ok(None), read)
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.get(name, Constant::text)
    }

    pub fn required_text(&self, name: &str) -> Result<String> {
        self.text(name)?.ok_or_else(|| self.invalid(&format!("needs {name}")))
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        self.get(name, Constant::integer)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.get(name, Constant::boolean)?.unwrap_or(false))
    }

    pub fn time(&self, name: &str) -> Result<Option<Timestamp>> {
        self.get(name, |value| value.timestamp(self.time_zone))
    }

    pub fn limit(&self) -> Result<usize> {
        let limit =
            self.integer("RESULT_LIMIT")?.map_or(Some(DEFAULT_LIMIT), |it| it.try_into().ok());
        let limit = limit.filter(|limit| (1..=MAX_LIMIT).contains(limit));
        limit.ok_or_else(|| self.invalid(&format!("takes a RESULT_LIMIT from 1 to {MAX_LIMIT}")))
    }

    /// The table need not exist any longer.
    pub fn table_name(&self, name: &str, resolver: &Resolver) -> Result<Option<QualifiedName>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        let path = resolver.complete(ObjectKind::Table, &parse_name(&text)?)?.path();
        let [database, schema, name] =
            path.try_into().map_err(|_| Error::internal("a name is incomplete"))?;
        Ok(Some(QualifiedName { database, schema, name }))
    }
}
