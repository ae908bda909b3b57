//! The table that a statement writes to: its old rows, and how a new one is put together.

use std::borrow::Cow;

use datafusion::logical_expr::LogicalPlan;
use freshet_base::{Code, Error, Name, ObjectName, Result};
use freshet_execute::plan;
use freshet_syntax::{ast, parse_expr};
use freshet_types::{Column, KeptParameters, SqlType};

use super::assign;
use crate::binder::Binder;
use crate::binder::from::offer;
use crate::binder::scope::{Block, ScopeColumn};
use crate::binder::values::wrong_width;
use crate::functions::FormatScope;
use crate::kernel::counter;
use crate::typed::Typed;
use crate::{Context, DefaultValue, Guarded, Parameters, SqlTable};

pub struct Target<'a> {
    /// With their types in the session's time zone.
    pub columns: Vec<Column>,
    defaults: &'a [DefaultValue],
}

/// The rows that the table has.
pub struct Scanned {
    pub plan: LogicalPlan,
    /// As expressions see them, under any masks.
    pub columns: Vec<ScopeColumn>,
    stored: Vec<Typed>,
    pub row_id: Typed,
    pub locator: Typed,
}

impl Target<'_> {
    /// No names stand for all the columns.
    pub fn places_of(&self, names: &[Name]) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        for name in names {
            let place = self.columns.iter().position(|column| column.name == *name);
            let place = place.ok_or_else(|| invalid_identifier(name))?;
            if places.contains(&place) {
                let message = format!("duplicate column name '{name}'");
                return Err(Error::compilation(Code::DUPLICATE_COLUMN, message));
            }
            places.push(place);
        }
        Ok(if names.is_empty() { (0..self.columns.len()).collect() } else { places })
    }

    /// Whether `values` has a DEFAULT, and a default's text could mean something else in `context`.
    pub fn needs_own_parameters(&self, values: &ast::Values, context: &Context) -> bool {
        let differs = |default: &DefaultValue| matches!(default, DefaultValue::Expression(_, kept) if kept.parameters != context.parameters.kept().parameters);
        values.rows.iter().any(|row| row.content.iter().any(is_default))
            && self.defaults.iter().any(differs)
    }

    /// `values`, which are for the columns at `places`, with each DEFAULT spelled out.
    pub fn with_defaults<'v>(
        &self,
        values: &'v ast::Values,
        places: &[usize],
    ) -> Result<Cow<'v, ast::Values>> {
        if !values.rows.iter().any(|row| row.content.iter().any(is_default)) {
            return Ok(Cow::Borrowed(values));
        }
        let mut values = values.clone();
        let cells = values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(places));
        for (cell, &place) in cells.filter(|(cell, _)| is_default(cell)) {
            *cell = match &self.defaults[place] {
                DefaultValue::Null => parse_expr("NULL")?,
                DefaultValue::Expression(text, _) => parse_expr(text)?,
                DefaultValue::Sequence(draw) => parse_expr(&draw(1)?[0].to_string())?,
            };
        }
        Ok(Cow::Owned(values))
    }
}

impl Scanned {
    pub fn assigned_places(
        &self,
        target: &Target,
        assignments: &[(ObjectName, ast::Expr)],
    ) -> Result<Vec<usize>> {
        target.places_of(&self.own_names(assignments.iter().map(|(name, _)| name))?)
    }

    /// The names of `written`, which may be qualified by the table's.
    pub fn own_names<'n>(
        &self,
        written: impl IntoIterator<Item = &'n ObjectName>,
    ) -> Result<Vec<Name>> {
        let own = |name: &ObjectName| {
            let answers = self.columns.iter().any(|column| column.answers_to(&name.containers));
            if answers { Ok(name.name.clone()) } else { Err(invalid_identifier(name)) }
        };
        written.into_iter().map(own).collect()
    }
}

impl Binder<'_> {
    pub(super) fn target<'d>(
        &self,
        columns: &[Column],
        defaults: &'d [DefaultValue],
    ) -> Target<'d> {
        let in_zone = |column: &Column| Column {
            sql_type: column.sql_type.in_zone(self.context.time_zone),
            ..column.clone()
        };
        Target { columns: columns.iter().map(in_zone).collect(), defaults }
    }

    /// `table` ends in two hidden columns.
    pub(super) fn scan_target(
        &mut self,
        Guarded { relation: table, policies }: Guarded<SqlTable>,
        alias: Option<&Name>,
    ) -> Result<Scanned> {
        let qualifier = alias.map_or_else(|| table.name.path(), |alias| vec![alias.clone()]);
        let scan = self.scan(table)?;
        let hidden = <[_; 2]>::try_from(plan::columns_of(&scan.plan).split_off(scan.items.len()));
        let hidden = hidden.map_err(|_| Error::internal("a target's rows are not located"))?;
        let [row_id, locator] = hidden.map(|column| Typed::new(column, SqlType::Integer));
        let stored = scan.items.iter().map(|item| item.value.clone()).collect();
        let seen = self.guarded(policies, scan)?;
        let columns = offer(&qualifier, &seen.items);
        Ok(Scanned { columns, stored, plan: seen.plan, row_id, locator })
    }

    /// The `given` values at their places, and the defaults at the others.
    pub(super) fn new_row(
        &mut self,
        target: &Target,
        given: Vec<(usize, Typed)>,
    ) -> Result<Vec<Typed>> {
        let mut row = vec![None; target.columns.len()];
        given.into_iter().for_each(|(place, value)| row[place] = Some(value));
        let value = |(place, value): (usize, Option<Typed>)| {
            assign(value.map_or_else(|| self.default(target, place), Ok)?, &target.columns[place])
        };
        row.into_iter().enumerate().map(value).collect()
    }

    /// As [`Self::new_row`], for a list of VALUES.
    pub(super) fn written_row(
        &mut self,
        target: &Target,
        places: Vec<usize>,
        values: &[ast::Expr],
        block: &mut Block,
    ) -> Result<Vec<Typed>> {
        if places.len() != values.len() {
            return Err(wrong_width(places.len(), values.len()));
        }
        let cells = places.into_iter().zip(values);
        let cells =
            cells.map(|(place, written)| Ok((place, self.cell(target, place, written, block)?)));
        let given = cells.collect::<Result<_>>()?;
        self.new_row(target, given)
    }

    pub(super) fn updated_row(
        &mut self,
        target: &Target,
        old: &Scanned,
        assignments: &[(ObjectName, ast::Expr)],
        block: &mut Block,
    ) -> Result<Vec<Typed>> {
        let mut row = old.stored.clone();
        let places = old.assigned_places(target, assignments)?;
        for (place, (_, written)) in places.into_iter().zip(assignments) {
            row[place] = assign(self.cell(target, place, written, block)?, &target.columns[place])?;
        }
        Ok(row)
    }

    /// What is written for the column at `place`, which may be DEFAULT.
    fn cell(
        &mut self,
        target: &Target,
        place: usize,
        written: &ast::Expr,
        block: &mut Block,
    ) -> Result<Typed> {
        if is_default(written) {
            return self.default(target, place);
        }
        let value = self.expr(written, block)?;
        block.forbid_calls(&value.expr, "the value of a column").map(|()| value)
    }

    fn default(&mut self, target: &Target, place: usize) -> Result<Typed> {
        match target.defaults[place].clone() {
            DefaultValue::Null => Ok(Typed::null()),
            // Its type was checked when it was defined. The time zone is the session's, as for the column.
            DefaultValue::Expression(text, kept) => {
                let kept = KeptParameters { time_zone: self.context.time_zone, ..kept };
                let author = Context::clone(&self.context).under(Parameters::restored(&kept)?);
                let _formats = FormatScope::enter(&author.parameters);
                let session = self.replace_context(author.into());
                let value = self.expr(&parse_expr(&text)?, &mut Block::default());
                let value = value.and_then(|value| value.cast(target.columns[place].sql_type));
                self.replace_context(session);
                value
            }
            DefaultValue::Sequence(draw) => counter(draw),
        }
    }
}

fn is_default(written: &ast::Expr) -> bool {
    matches!(written, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("DEFAULT"))
}

fn invalid_identifier(name: &impl std::fmt::Display) -> Error {
    Error::compilation(Code::INVALID_IDENTIFIER, format!("invalid identifier '{name}'"))
}
