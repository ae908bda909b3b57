//! The settings of a warehouse, in CREATE and in ALTER.

use std::time::Duration;

use freshet_base::{Result, WarehouseSettings, WarehouseSize};

use crate::grammar::{Grammar, invalid_value};

#[derive(Clone, Copy, Debug)]
pub enum WarehouseSetting {
    Size(WarehouseSize),
    AutoSuspend(Option<u32>),
    AutoResume(bool),
    InitiallySuspended(bool),
    Timeout(Option<Duration>),
}

impl WarehouseSetting {
    pub fn apply(self, settings: &mut WarehouseSettings) {
        match self {
            Self::Size(size) => settings.size = size,
            Self::AutoSuspend(seconds) => settings.auto_suspend_seconds = seconds,
            Self::AutoResume(resumes) => settings.auto_resume = resumes,
            Self::InitiallySuspended(suspended) => settings.initially_suspended = suspended,
            Self::Timeout(timeout) => settings.timeout = timeout,
        }
    }
}

pub(crate) const TIMEOUT: &str = "STATEMENT_TIMEOUT_IN_SECONDS";

impl Grammar<'_> {
    /// Reads the value of `option`, if that is a setting.
    pub fn warehouse_setting(&mut self, option: &str) -> Result<Option<WarehouseSetting>> {
        Ok(Some(match option {
            "WAREHOUSE_SIZE" => WarehouseSetting::Size(self.warehouse_size(option)?),
            "AUTO_SUSPEND" => {
                let value = self.setting()?;
                WarehouseSetting::AutoSuspend(match value.parse() {
                    Ok(seconds) => Some(seconds).filter(|&seconds| seconds > 0),
                    Err(_) if value.eq_ignore_ascii_case("NULL") => None,
                    Err(_) => return Err(invalid_value(option, &value, "seconds or NULL")),
                })
            }
            "AUTO_RESUME" => WarehouseSetting::AutoResume(self.flag(option)?),
            "INITIALLY_SUSPENDED" => WarehouseSetting::InitiallySuspended(self.flag(option)?),
            TIMEOUT => {
                let seconds = self.count(option)?;
                WarehouseSetting::Timeout(
                    (seconds > 0).then(|| Duration::from_secs(seconds.into())),
                )
            }
            _ => return Ok(None),
        }))
    }

    pub fn warehouse_size(&mut self, option: &str) -> Result<WarehouseSize> {
        let size = self.setting()?;
        WarehouseSize::parse(&size).ok_or_else(|| invalid_value(option, &size, "XSMALL to X6LARGE"))
    }
}
