//! HANA's values in PostgreSQL's text form. Where that has no room, they follow SAP's driver: an
//! empty date is NULL.

use crate::bytes::Reader;
use crate::error::{Error, Result};
use crate::hana::{Format, array_bytes};
use crate::pg::push_message;
use crate::text;
use crate::translate::{Field, Param};
use crate::types::{Kind, STRING, Type};
use crate::value::{Decimal, Value, alphanum_digits, calendar};

const BYTEA: i32 = 17;

/// PostgreSQL's type and modifier.
fn pg_type(ty: Type) -> (i32, i32) {
    let length = ty.length as i32;
    match ty.kind {
        _ if ty.array => (BYTEA, -1),
        Kind::Boolean => (16, -1),
        Kind::TinyInt | Kind::SmallInt => (21, -1),
        Kind::Integer => (23, -1),
        Kind::BigInt => (20, -1),
        Kind::Fixed => (1700, (length << 16) + ty.scale as i32 + 4),
        Kind::Decimal | Kind::SmallDecimal => (1700, -1),
        Kind::Real => (700, -1),
        Kind::Double => (701, -1),
        Kind::Date => (1082, -1),
        Kind::Time => (1083, 0),
        Kind::SecondDate | Kind::Timestamp => (1114, ty.scale as i32),
        _ if !ty.is_text() => (BYTEA, -1),
        _ if length > 5000 => (25, -1),
        _ => (1043, length + 4),
    }
}

fn describe(out: &mut Vec<u8>, columns: &[(&str, Type)]) {
    push_message(out, b'T', |out| {
        out.extend((columns.len() as u16).to_be_bytes());
        for (name, ty) in columns {
            let (oid, modifier) = pg_type(*ty);
            out.extend(
                [
                    text::to_unicode(name).as_bytes(),
                    &[0; 7],
                    &oid.to_be_bytes(),
                    &[255; 2],
                    &modifier.to_be_bytes(),
                    &[0; 2],
                ]
                .concat(),
            );
        }
    });
}

pub fn describe_columns(out: &mut Vec<u8>, columns: &[Field]) {
    describe(out, &columns.iter().map(|column| (column.name.as_str(), column.term.ty)).collect::<Vec<_>>());
}

pub fn describe_text(out: &mut Vec<u8>, name: &str) {
    describe(out, &[(name, STRING)]);
}

pub fn describe_params(out: &mut Vec<u8>, params: &[Param]) {
    push_message(out, b't', |out| {
        out.extend((params.len() as u16).to_be_bytes());
        out.extend(params.iter().flat_map(|param| pg_type(param.sent_as.unwrap_or(param.ty)).0.to_be_bytes()));
    });
}

/// Reads the parameters of a Bind message.
pub fn params(reader: &mut Reader, declared: &[Param]) -> Result<Vec<Value>> {
    let formats = (0..reader.be16()?).map(|_| reader.be16()).collect::<Result<Vec<_>>>()?;
    let values = (0..reader.be16()? as usize).map(|index| {
        let Some(bytes) = reader.field()? else {
            return Ok(Value::Null);
        };
        if formats.get(index).or(formats.first()) == Some(&1) {
            return Ok(Value::Bytes(bytes.to_vec()));
        }
        let given = std::str::from_utf8(bytes).map_err(|error| Error::new(2, error))?;
        Ok(param(given, declared.get(index)))
    });
    values.collect()
}

pub fn param(given: &str, declared: Option<&Param>) -> Value {
    let is_bytes = declared.is_some_and(|param| pg_type(param.sent_as.unwrap_or(param.ty)).0 == BYTEA);
    given
        .strip_prefix("\\x")
        .filter(|_| is_bytes)
        .and_then(text::unhex)
        .map_or_else(|| Value::Text(text::from_unicode(given)), Value::Bytes)
}

fn push_row(out: &mut Vec<u8>, values: &[Option<String>]) {
    push_message(out, b'D', |out| {
        out.extend((values.len() as u16).to_be_bytes());
        for value in values {
            out.extend(value.as_ref().map_or(-1, |value| value.len() as i32).to_be_bytes());
            out.extend(value.as_deref().unwrap_or_default().as_bytes());
        }
    });
}

pub fn text_row(out: &mut Vec<u8>, value: &str) {
    push_row(out, &[Some(value.to_owned())]);
}

pub fn row(out: &mut Vec<u8>, columns: &[Field], row: &[u8]) -> Result<()> {
    let mut reader = Reader(row);
    let values = columns.iter().map(|column| reader.field()?.map_or(Ok(None), |bytes| printed(column.term.ty, bytes)));
    values.collect::<Result<Vec<_>>>().map(|values| push_row(out, &values))
}

fn printed(ty: Type, bytes: &[u8]) -> Result<Option<String>> {
    let integer = || bytes.iter().fold(if bytes[0] >= 0x80 { -1 } else { 0 }, |n, byte| (n << 8) | i64::from(*byte));
    let mut reader = Reader(bytes);
    Ok(Some(match ty.kind {
        _ if ty.array => {
            format!("\\x{}", text::hex(&array_bytes(ty, Format { version: 8, arrays: false }.code(ty), bytes)?))
        }
        Kind::Boolean => if bytes[0] == 0 { "f" } else { "t" }.into(),
        Kind::Fixed => Decimal::from_pg(bytes)?.fixed(ty.length, ty.scale)?.to_string(),
        Kind::Decimal | Kind::SmallDecimal => match Decimal::from_pg(bytes)?.floating(34)? {
            number if number.exponent.abs() > 40 => {
                format!("{}E{:+}", number.mantissa, number.exponent)
            }
            number => number.to_string(),
        },
        Kind::Real => format!("{:e}", f32::from_be_bytes(reader.array()?)),
        Kind::Double => Value::Float(f64::from_be_bytes(reader.array()?)).to_text(),
        Kind::Alphanum if alphanum_digits(bytes).is_some() => {
            String::from_utf8_lossy(&bytes[bytes.len() - ty.length as usize..]).into_owned()
        }
        _ if ty.is_integer() => integer().to_string(),
        _ if ty.is_temporal() => {
            return Ok((integer() != 0).then(|| calendar::format(integer(), ty.kind)));
        }
        _ if ty.is_text() => text::to_unicode(&String::from_utf8_lossy(bytes)),
        _ => format!("\\x{}", text::hex(bytes)),
    }))
}
