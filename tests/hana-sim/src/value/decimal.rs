//! Decimal numbers of up to 38 digits.

use crate::bytes::Reader;
use crate::error::{Result, fail};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decimal {
    pub mantissa: i128,
    pub exponent: i32,
}

const TENS: [i128; 39] = {
    let mut tens = [1; 39];
    let mut i = 1;
    while i < 39 {
        tens[i] = tens[i - 1] * 10;
        i += 1;
    }
    tens
};

impl Decimal {
    /// Digits after the 38th are dropped.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let mut exponent = i32::from(exponent.parse::<i16>().ok()?);
        let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        exponent -= i32::try_from(fraction.len()).ok()?;
        let mut mantissa = 0;
        for c in whole.chars().chain(fraction.chars()) {
            let digit = i128::from(c.to_digit(10)?);
            if mantissa < TENS[37] { mantissa = mantissa * 10 + digit } else { exponent += 1 }
        }
        Some(Self { mantissa: if number.starts_with('-') { -mantissa } else { mantissa }, exponent })
    }

    /// Reads PostgreSQL's binary `numeric`, which has four digits to a word.
    pub fn from_pg(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let (words, weight, sign, scale) = (reader.be16()?, reader.be16()?, reader.be16()?, reader.be16()?);
        let (mut mantissa, mut exponent) = (0, 4 * (i32::from(weight) + 1));
        for _ in 0..words {
            let word = i128::from(reader.be16()?);
            let room = if mantissa < TENS[34] { 4 } else { 38 - Self { mantissa, exponent }.digits() as usize };
            mantissa = mantissa * TENS[room] + if room == 4 { word } else { word / TENS[4 - room] };
            exponent -= room as i32;
        }
        let number = Self { mantissa: if sign == 0 { mantissa } else { -mantissa }, exponent };
        Ok(if words == 0 { Self { mantissa: 0, exponent: -i32::from(scale).min(34) } } else { number })
    }

    pub fn digits(self) -> u32 {
        self.mantissa.unsigned_abs().checked_ilog10().map_or(1, |log| log + 1)
    }

    /// The value in units of the last of `scale` fractional digits, truncated.
    pub fn scaled(self, scale: u32) -> Option<i128> {
        let shift = self.exponent + scale as i32;
        let ten = TENS.get(shift.unsigned_abs() as usize);
        if shift <= 0 || self.mantissa == 0 {
            return Some(ten.map_or(0, |ten| self.mantissa / ten));
        }
        self.mantissa.checked_mul(*ten?)
    }

    pub fn fixed(self, precision: u32, scale: u32) -> Result<Self> {
        match self.scaled(scale) {
            Some(mantissa) if mantissa.unsigned_abs() < TENS[precision as usize] as u128 => {
                Ok(Self { mantissa, exponent: -(scale as i32) })
            }
            _ => fail(314, format!("the value does not fit DECIMAL({precision},{scale})")),
        }
    }

    /// Rounds to a floating decimal of 16 or 34 digits, without trailing zeros in its fraction.
    pub fn floating(mut self, digits: u32) -> Result<Self> {
        let (lowest, highest) = if digits == 16 { (-368, 369) } else { (-6176, 6111) };
        let excess = (self.digits() as i32 - digits as i32).max(lowest - self.exponent);
        if excess > 0 {
            let kept = TENS.get(excess as usize - 1).map_or(0, |ten| self.mantissa / ten);
            self = Self { mantissa: (kept + 5 * kept.signum()) / 10, exponent: self.exponent + excess };
        }
        if self.mantissa == 0 {
            self.exponent = 0;
        }
        while self.mantissa % 10 == 0 && (self.exponent < 0 || self.digits() > digits) {
            self = Self { mantissa: self.mantissa / 10, exponent: self.exponent + 1 };
        }
        while self.exponent > highest {
            if self.digits() == digits {
                return fail(314, "the value does not fit a floating decimal");
            }
            self = Self { mantissa: self.mantissa * 10, exponent: self.exponent - 1 };
        }
        Ok(self)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.mantissa < 0 { "-" } else { "" };
        let (digits, places) = (self.mantissa.unsigned_abs(), self.exponent.unsigned_abs() as usize);
        if self.exponent >= 0 {
            return write!(f, "{sign}{digits}{}", "0".repeat(if digits == 0 { 0 } else { places }));
        }
        let padded = format!("{digits:0width$}", width = places + 1);
        let (whole, fraction) = padded.split_at(padded.len() - places);
        write!(f, "{sign}{whole}.{fraction}")
    }
}
