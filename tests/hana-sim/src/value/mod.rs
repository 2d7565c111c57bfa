//! Literals and parameters, and their conversion to a declared type.

pub mod calendar;
mod decimal;
mod shapes;

pub use decimal::Decimal;

use crate::error::{Error, Result, fail};
use crate::text;
use crate::types::{Kind, Type};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Decimal(Decimal),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Temporal(Kind, i64),
}

/// Marks an all-digit ALPHANUM, which is held padded with zeros so that it sorts as a number.
pub const NUMERIC_ALPHANUM: char = '\u{1}';

impl Value {
    /// Lengths are not checked here: a value that is only compared may be longer than its column.
    pub fn convert(self, to: Type) -> Result<Self> {
        let mismatch = || fail(266, format!("the value is incompatible with {} type", to.name()));
        Ok(match self {
            Self::Null => self,
            _ if to.array => return mismatch(),
            Self::Text(s) if to.kind == Kind::Alphanum && !s.is_empty() && s.bytes().all(|b| b.is_ascii_digit()) => {
                Self::Text(format!("{NUMERIC_ALPHANUM}{s:0>127}"))
            }
            Self::Text(_) if to.is_text() => self,
            Self::Bytes(bytes) if to.is_lob() && to.is_text() => Self::Text(text::from_cesu8(&bytes)?),
            _ if to.is_text() => Self::Text(self.to_text()).convert(to)?,
            Self::Bool(_) if to.kind == Kind::Boolean => self,
            Self::Int(n) if to.kind == Kind::Boolean => Self::Bool(n != 0),
            Self::Text(s) if to.kind == Kind::Boolean => match s.to_uppercase().as_str() {
                "TRUE" | "1" => Self::Bool(true),
                "FALSE" | "0" => Self::Bool(false),
                "UNKNOWN" => Self::Null,
                _ => return mismatch(),
            },
            Self::Bytes(_) | Self::Temporal(..) if to.is_number() => return mismatch(),
            _ if to.is_number() => self.into_number(to)?,
            Self::Text(s) if to.is_temporal() => match calendar::parse(&s, to.kind) {
                Some(raw) => Self::Temporal(to.kind, raw),
                None => return fail(303, format!("Error while parsing '{s}' as {}", to.name())),
            },
            Self::Temporal(kind, raw) if !calendar::in_range(kind, raw) => {
                return fail(303, "out of range");
            }
            Self::Temporal(kind, raw) if to.is_temporal() && (kind == to.kind || kind != Kind::Time) => {
                Self::Temporal(to.kind, calendar::convert(raw, kind, to.kind))
            }
            Self::Text(s) if to.is_bytes() => Self::Bytes(text::to_cesu8(s.as_bytes()).into_owned()),
            Self::Text(s) if to.is_spatial() => {
                Self::Bytes(shapes::wkb(&s).ok_or_else(|| Error::new(669, "invalid or unsupported well-known text"))?)
            }
            Self::Text(s) if to.kind == Kind::Vector => {
                Self::Bytes(shapes::vector(&s).ok_or_else(|| Error::new(8, "invalid vector format"))?)
            }
            Self::Bytes(_) if to.is_bytes() || to.kind >= Kind::Point => self,
            _ => return mismatch(),
        })
    }

    fn into_number(self, to: Type) -> Result<Self> {
        let overflow = || Error::new(314, format!("the value does not fit {}", to.name()));
        let number = match self {
            Self::Bool(b) => Decimal { mantissa: b.into(), exponent: 0 },
            Self::Int(n) => Decimal { mantissa: n.into(), exponent: 0 },
            Self::Decimal(number) => number,
            Self::Float(f) if to.is_float() => {
                let f = if to.kind == Kind::Real { f64::from(f as f32) } else { f };
                // Adding zero turns -0.0 into 0.0.
                return if f.is_finite() { Ok(Self::Float(f + 0.0)) } else { Err(overflow()) };
            }
            Self::Float(f) => Decimal::parse(&format!("{f:e}")).ok_or_else(overflow)?,
            _ => Decimal::parse(&self.to_text())
                .ok_or_else(|| Error::new(339, format!("not a valid number string '{}'", self.to_text())))?,
        };
        let (lowest, highest) = match to.kind {
            Kind::Fixed => return number.fixed(to.length, to.scale).map(Self::Decimal),
            Kind::Decimal | Kind::SmallDecimal => {
                return number.floating(to.length).map(Self::Decimal);
            }
            Kind::Real | Kind::Double => {
                return Self::Float(number.to_string().parse().map_err(|_| overflow())?).into_number(to);
            }
            Kind::TinyInt => (0, 255),
            Kind::SmallInt => (i16::MIN.into(), i16::MAX.into()),
            Kind::Integer => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        };
        let whole = number.scaled(0).and_then(|n| i64::try_from(n).ok());
        whole.filter(|n| (lowest..=highest).contains(n)).map(Self::Int).ok_or_else(overflow)
    }

    /// Whether a converted value is short enough for a column.
    pub fn fits(&self, ty: Type) -> bool {
        let limit = ty.length as usize;
        match self {
            Self::Text(s) if ty.kind == Kind::Alphanum && s.starts_with(NUMERIC_ALPHANUM) => {
                s[1..].trim_start_matches('0').len() <= limit
            }
            Self::Text(s) => s.len() <= limit || s.chars().count() <= limit,
            Self::Bytes(bytes) if ty.kind == Kind::Vector => limit == 0 || bytes.len() == 4 + 4 * limit,
            Self::Bytes(bytes) => bytes.len() <= limit,
            _ => true,
        }
    }

    pub fn to_text(&self) -> String {
        match self {
            Self::Null => String::new(),
            Self::Bool(b) => b.to_string().to_uppercase(),
            Self::Int(n) => n.to_string(),
            Self::Decimal(number) => number.to_string(),
            Self::Float(f) if *f == 0.0 || (1e-5..1e16).contains(&f.abs()) => f.to_string(),
            Self::Float(f) => format!("{f:e}"),
            Self::Text(s) => s.clone(),
            Self::Bytes(bytes) => text::hex(bytes),
            Self::Temporal(kind, raw) => calendar::format(*raw, *kind),
        }
    }

    /// The value as PostgreSQL reads it from text.
    pub fn to_pg(&self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Bytes(bytes) => Some(format!("\\x{}", text::hex(bytes))),
            Self::Temporal(_, raw) => Some(raw.to_string()),
            _ => Some(self.to_text()),
        }
    }
}

/// The digits of an all-digit ALPHANUM, without its padding.
pub fn alphanum_digits(held: &[u8]) -> Option<&[u8]> {
    let digits = held.strip_prefix(&[NUMERIC_ALPHANUM as u8])?;
    Some(&digits[digits.iter().position(|&digit| digit != b'0').unwrap_or(digits.len().saturating_sub(1))..])
}
