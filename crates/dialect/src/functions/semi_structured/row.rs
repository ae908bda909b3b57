//! Kernels that are written for one row and, unlike those of text and numbers, see its NULLs.

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::Int64Type;
use freshet_base::Result;
use freshet_types::SqlType;
use freshet_types::variant::{Fields, Items, Variant};

use crate::functions::row::{Output, column_of};
use crate::functions::{Call, Function, Names, Registry};
use crate::kernel::Arguments;
use crate::typed::Typed;

/// The arguments in one row. Each is `None` if it is NULL, left out, or a VARIANT of another kind.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    columns: &'a [ArrayRef],
    index: usize,
}

impl<'a> Row<'a> {
    pub fn all(args: &Arguments<'a>) -> impl Iterator<Item = Self> {
        (0..args.rows).map(|index| Self { columns: args.columns, index })
    }

    pub fn width(self) -> usize {
        self.columns.len()
    }

    fn column(self, place: usize) -> Option<&'a ArrayRef> {
        self.columns.get(place).filter(|column| column.is_valid(self.index))
    }

    pub fn variant(self, place: usize) -> Option<Variant<'a>> {
        Some(Variant(self.column(place)?.as_binary::<i64>().value(self.index)))
    }

    /// The argument as an array would hold it.
    pub fn element(self, place: usize) -> Variant<'a> {
        self.variant(place).unwrap_or(Variant::UNDEFINED)
    }

    pub fn array(self, place: usize) -> Option<Items<'a>> {
        self.variant(place)?.as_array()
    }

    pub fn object(self, place: usize) -> Option<Fields<'a>> {
        self.variant(place)?.as_object()
    }

    pub fn text(self, place: usize) -> Option<&'a str> {
        Some(self.column(place)?.as_string::<i32>().value(self.index))
    }

    pub fn integer(self, place: usize) -> Option<i64> {
        Some(self.column(place)?.as_primitive::<Int64Type>().value(self.index))
    }

    pub fn boolean_or(self, place: usize, default: bool) -> Option<bool> {
        if place >= self.width() {
            return Some(default);
        }
        Some(self.column(place)?.as_boolean().value(self.index))
    }
}

/// A value, or the result of trying for one.
pub trait Outcome {
    type Value: Output;

    fn into_result(self) -> Result<Self::Value>;
}

impl<T: Output> Outcome for T {
    type Value = T;

    fn into_result(self) -> Result<T> {
        Ok(self)
    }
}

impl<T: Output> Outcome for Result<T> {
    type Value = T;

    fn into_result(self) -> Self {
        self
    }
}

/// Casts the arguments to `parameters`, which repeat if they are too few. An ARRAY or an OBJECT may
/// be given as a VARIANT.
pub fn arguments(call: &Call, parameters: &[SqlType]) -> Result<Vec<Typed>> {
    let convert = |(place, (argument, &parameter)): (usize, (&Typed, &SqlType))| match parameter {
        SqlType::Array | SqlType::Object => {
            let fits = [parameter, SqlType::Variant, SqlType::Null].contains(&argument.sql_type);
            if fits { call.cast(place, SqlType::Variant) } else { Err(call.invalid()) }
        }
        _ => call.cast(place, parameter),
    };
    call.arguments.iter().zip(parameters.iter().cycle()).enumerate().map(convert).collect()
}

pub fn map_rows<T: Outcome>(args: &Arguments, run: impl Fn(Row) -> Option<T>) -> Result<ArrayRef> {
    column_of(Row::all(args).map(|row| run(row).map(T::into_result).transpose()))
}

impl Registry {
    /// Adds a function that casts its [`arguments`], and that `run` computes a row at a time.
    pub(super) fn by_row<T: Outcome>(
        &mut self,
        names: Names,
        arity: RangeInclusive<usize>,
        parameters: &'static [SqlType],
        returns: SqlType,
        run: impl Fn(Row) -> Option<T> + Send + Sync + 'static,
    ) -> &mut Function {
        self.by_batch(names, arity, parameters, returns, move |args| map_rows(args, &run))
    }

    /// As [`Self::by_row`], for a function that `run` computes a batch at a time.
    pub(super) fn by_batch(
        &mut self,
        names: Names,
        arity: RangeInclusive<usize>,
        parameters: &'static [SqlType],
        returns: SqlType,
        run: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> &mut Function {
        let bind = move |call: Call| call.own_kernel(arguments(&call, parameters)?, returns);
        let function = self.function(names, arity, bind);
        function.run = Some(Arc::new(run));
        function
    }
}
