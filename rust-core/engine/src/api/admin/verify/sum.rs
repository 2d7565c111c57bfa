//! A checksum of a set of rows, to which a row can be added and from which it can be taken.

use std::ops::{Add, Neg};

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::output::Summer;

/// The rows' number, and the sum of their hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    pub rows: i64,
    /// As text, since many readers of JSON round long numbers.
    #[serde(with = "hex")]
    hash: [u8; 8],
}

impl Add for Sum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let hash = u64::from_be_bytes(self.hash).wrapping_add(u64::from_be_bytes(other.hash));
        Self { rows: self.rows + other.rows, hash: hash.to_be_bytes() }
    }
}

impl Neg for Sum {
    type Output = Self;

    fn neg(self) -> Self {
        Self { rows: -self.rows, hash: u64::from_be_bytes(self.hash).wrapping_neg().to_be_bytes() }
    }
}

/// Each row's own sum.
pub fn of_rows(summer: &Summer, rows: &RecordBatch) -> impl Iterator<Item = Sum> + use<> {
    summer.rows(rows).into_iter().map(|hash| Sum { rows: 1, hash: hash.to_be_bytes() })
}
