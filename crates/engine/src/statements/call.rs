//! CALL, for the procedures that are built in.

use std::time::Duration;

use freshet_base::{Code, Error, ObjectName, Result, Timestamp};
use freshet_syntax::ast::Expr;
use freshet_syntax::parse_name;

use crate::result::Report;
use crate::{QueryResult, Session};

const VERIFY: &str = "SYSTEM$VERIFY_DYNAMIC_TABLE";
const WAIT: &str = "SYSTEM$WAIT";
const SECONDS_PER_UNIT: [(&str, f64); 7] = [
    ("days", 86_400.0),
    ("hours", 3600.0),
    ("minutes", 60.0),
    ("seconds", 1.0),
    ("milliseconds", 1e-3),
    ("microseconds", 1e-6),
    ("nanoseconds", 1e-9),
];

impl Session {
    pub(crate) fn call(&self, procedure: &ObjectName, arguments: &[Expr]) -> Result<QueryResult> {
        match (procedure.to_string().as_str(), arguments) {
            (WAIT, _) => self.wait(arguments),
            (VERIFY, [table]) => {
                let name =
                    self.view(None).bind(|mut binder| binder.bind_constant(table, VERIFY))?;
                let report = self.verify(&parse_name(&name.text()?.unwrap_or_default())?)?;
                Report::on(&[report]).text(VERIFY, Some).finish()
            }
            (VERIFY, _) => Err(Error::compilation(
                Code::INVALID_VALUE,
                format!("{VERIFY} takes the name of one table."),
            )),
            _ => Err(Error::unsupported(format!("procedure {procedure}"))),
        }
    }

    fn wait(&self, arguments: &[Expr]) -> Result<QueryResult> {
        let usage = || {
            let message = format!(
                "{WAIT} takes an amount that is not negative, and then optionally 'SECONDS', 'MINUTES', 'HOURS' or 'DAYS'."
            );
            Error::compilation(Code::INVALID_VALUE, message)
        };
        let constant = |expr| self.view(None).bind(|mut binder| binder.bind_constant(expr, WAIT));
        let (amount, unit) = match arguments {
            [amount] => (constant(amount)?.float()?, Some("seconds".to_owned())),
            [amount, unit] => (constant(amount)?.float()?, constant(unit)?.text()?),
            _ => return Err(usage()),
        };
        let (amount, unit) = amount.zip(unit).ok_or_else(usage)?;
        let known = SECONDS_PER_UNIT.iter().find(|(name, _)| name.eq_ignore_ascii_case(&unit));
        let (unit, seconds) = known.ok_or_else(usage)?;
        let end = self.services.clock().now()
            + Duration::try_from_secs_f64(amount * seconds).map_err(|_| usage())?;
        if end > Timestamp::MAX {
            return Err(Error::new(
                Code::OUT_OF_RANGE,
                format!("{WAIT} would end after the year 9999."),
            ));
        }
        self.services.wait_until(end)?;
        Report::on(&[format!("waited {amount} {unit}")]).text(WAIT, Some).finish()
    }
}
