//! How far a source has come with one table, by what it has emitted.

use super::{AuditStatus, Epoch};

/// What the table's lanes are doing. A number is the percentage of the rows that is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// The source has stopped, or has paused this table, over a gap.
    Gap,
    /// A reader has yet to report.
    #[default]
    Starting,
    Snapshot(u8),
    Backfill(u8),
    Reload(u8),
    Streaming,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Emitted {
    pub progress: Progress,
    /// Every lane has emitted the changes up to here.
    pub epoch: Epoch,
    pub audit: AuditStatus,
}

impl Progress {
    /// As the capture schema holds it: the phase in the hundreds, and the percentage below.
    pub fn to_number(self) -> i64 {
        let phase = match self {
            Self::Starting => 0,
            Self::Snapshot(_) => 100,
            Self::Backfill(_) => 200,
            Self::Reload(_) => 300,
            Self::Streaming => 400,
            Self::Gap => 500,
        };
        phase + i64::from(self.percent().unwrap_or(0).min(99))
    }

    pub fn from_number(number: i64) -> Self {
        let percent = (number % 100) as u8;
        match number / 100 {
            1 => Self::Snapshot(percent),
            2 => Self::Backfill(percent),
            3 => Self::Reload(percent),
            4 => Self::Streaming,
            5 => Self::Gap,
            _ => Self::Starting,
        }
    }

    pub fn percent(self) -> Option<u8> {
        match self {
            Self::Snapshot(percent) | Self::Backfill(percent) | Self::Reload(percent) => Some(percent),
            Self::Gap | Self::Starting | Self::Streaming => None,
        }
    }
}
