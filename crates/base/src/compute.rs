//! The settings of warehouses, resource monitors and accounts.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Name, ObjectId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WarehouseSettings {
    pub size: WarehouseSize,
    /// `None` is never.
    pub auto_suspend_seconds: Option<u32>,
    pub auto_resume: bool,
    pub initially_suspended: bool,
    /// For each statement or refresh. `None` is no limit, here and in the next.
    pub timeout: Option<Duration>,
    pub queued_timeout: Option<Duration>,
    /// The statements that one cluster runs at once. This and the next two are at least one.
    pub concurrency: u32,
    pub min_clusters: u32,
    pub max_clusters: u32,
    /// It may have been dropped.
    pub monitor: Option<ObjectId>,
}

impl Default for WarehouseSettings {
    fn default() -> Self {
        Self {
            size: WarehouseSize::XSmall,
            auto_suspend_seconds: Some(600),
            auto_resume: true,
            initially_suspended: false,
            timeout: None,
            queued_timeout: None,
            concurrency: 8,
            min_clusters: 1,
            max_clusters: 1,
            monitor: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WarehouseSize {
    XSmall,
    Small,
    Medium,
    Large,
    XLarge,
    X2Large,
    X3Large,
    X4Large,
    X5Large,
    X6Large,
}

impl WarehouseSize {
    /// Smallest first.
    pub const ALL: [Self; 10] = [
        Self::XSmall,
        Self::Small,
        Self::Medium,
        Self::Large,
        Self::XLarge,
        Self::X2Large,
        Self::X3Large,
        Self::X4Large,
        Self::X5Large,
        Self::X6Large,
    ];

    /// For one cluster of the first generation.
    pub fn credits_per_hour(self) -> u32 {
        1 << self as u32
    }

    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.to_uppercase().as_str() {
            "XSMALL" | "X-SMALL" => Self::XSmall,
            "SMALL" => Self::Small,
            "MEDIUM" => Self::Medium,
            "LARGE" => Self::Large,
            "XLARGE" | "X-LARGE" => Self::XLarge,
            "XXLARGE" | "X2LARGE" | "2X-LARGE" => Self::X2Large,
            "XXXLARGE" | "X3LARGE" | "3X-LARGE" => Self::X3Large,
            "X4LARGE" | "4X-LARGE" => Self::X4Large,
            "X5LARGE" | "5X-LARGE" => Self::X5Large,
            "X6LARGE" | "6X-LARGE" => Self::X6Large,
            _ => return None,
        })
    }
}

impl fmt::Display for WarehouseSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::XSmall => "X-Small",
            Self::Small => "Small",
            Self::Medium => "Medium",
            Self::Large => "Large",
            Self::XLarge => "X-Large",
            Self::X2Large => "2X-Large",
            Self::X3Large => "3X-Large",
            Self::X4Large => "4X-Large",
            Self::X5Large => "5X-Large",
            Self::X6Large => "6X-Large",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MonitorSettings {
    /// Credits for each period.
    pub quota: Option<f64>,
    pub frequency: Frequency,
    /// Without it, periods count from the start of a calendar year.
    pub starts_at: Option<Timestamp>,
    /// From then on its warehouses stay suspended.
    pub ends_at: Option<Timestamp>,
    pub notify_users: Vec<Name>,
    pub triggers: Vec<MonitorTrigger>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Frequency {
    Daily,
    Weekly,
    #[default]
    Monthly,
    Yearly,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MonitorTrigger {
    /// Of the quota.
    pub percent: u32,
    pub action: MonitorAction,
}

/// Mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MonitorAction {
    Notify,
    /// Running statements finish.
    Suspend,
    SuspendImmediate,
}

impl Frequency {
    pub const ALL: [Self; 5] =
        [Self::Daily, Self::Weekly, Self::Monthly, Self::Yearly, Self::Never];

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Daily => "DAILY",
            Self::Weekly => "WEEKLY",
            Self::Monthly => "MONTHLY",
            Self::Yearly => "YEARLY",
            Self::Never => "NEVER",
        }
    }
}

impl MonitorAction {
    pub const ALL: [Self; 3] = [Self::Notify, Self::Suspend, Self::SuspendImmediate];

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Notify => "NOTIFY",
            Self::Suspend => "SUSPEND",
            Self::SuspendImmediate => "SUSPEND_IMMEDIATE",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AccountSettings {
    pub prices: Prices,
    /// It watches every warehouse, and may have been dropped.
    pub monitor: Option<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    pub credit: f64,
    pub terabyte_month: f64,
}

impl Default for Prices {
    fn default() -> Self {
        Self { credit: 3.0, terabyte_month: 23.0 }
    }
}

/// How long a refresh takes on Snowflake, as the user has seen it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AssumedDuration {
    pub duration: Duration,
    pub size: WarehouseSize,
}

impl AssumedDuration {
    /// Twice the size is taken to halve the time, down to a second.
    pub fn on(self, size: WarehouseSize) -> Duration {
        let scaled = self.duration * self.size.credits_per_hour() / size.credits_per_hour();
        scaled.max(self.duration.min(Duration::from_secs(1)))
    }
}
