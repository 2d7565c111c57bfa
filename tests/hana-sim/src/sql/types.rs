//! Type names.

use super::parser::Parser;
use crate::error::{Result, fail};
use crate::types::{Kind, Type};

impl Parser<'_> {
    /// A string without a length has `default_length`: 1 in a column, 5000 in a cast.
    pub fn data_type(&mut self, default_length: u32) -> Result<Type> {
        use Kind::*;
        let name = self.word()?;
        let kind = match name.as_str() {
            "BOOLEAN" => Boolean,
            "TINYINT" => TinyInt,
            "SMALLINT" => SmallInt,
            "INT" | "INTEGER" => Integer,
            "BIGINT" => BigInt,
            "DECIMAL" | "DEC" | "NUMERIC" => Decimal,
            "SMALLDECIMAL" => SmallDecimal,
            "REAL" => Real,
            "DOUBLE" | "FLOAT" => Double,
            "ALPHANUM" => Alphanum,
            "CHAR" => Char,
            "VARCHAR" => Varchar,
            "NCHAR" => NChar,
            "NVARCHAR" => NVarchar,
            "SHORTTEXT" => ShortText,
            "CLOB" => Clob,
            "NCLOB" => NClob,
            "TEXT" => Text,
            "BINTEXT" => BinText,
            "BINARY" => Binary,
            "VARBINARY" => VarBinary,
            "BLOB" => Blob,
            "TIME" | "SECONDTIME" => Time,
            "DATE" | "DAYDATE" => Date,
            "SECONDDATE" => SecondDate,
            "TIMESTAMP" | "LONGDATE" | "DATETIME" => Timestamp,
            "ST_POINT" => Point,
            "ST_GEOMETRY" => Geometry,
            "REAL_VECTOR" => Vector,
            _ => return fail(264, format!("unknown type {name}")),
        };
        if name == "DOUBLE" {
            self.eat("PRECISION");
        }
        let plain = Type::of(kind);
        let has_length = (plain.is_text() || plain.is_bytes()) && !plain.is_lob();
        let takes_size = has_length || kind >= Point || kind == Decimal || name == "FLOAT";
        let sizes = if takes_size && self.sees("(") { self.enclosed(|p| p.list(Self::unsigned))? } else { Vec::new() };
        let ty = match (kind, &sizes[..]) {
            (_, []) if has_length => Type::sized(kind, default_length.min(plain.length)),
            (_, []) | (Point | Geometry, [_]) | (Double, [25..=53]) => plain,
            (Double, [1..25]) => Real.into(),
            (Decimal, &[precision @ 1..=38]) => Type::fixed(precision as u32, 0),
            (Decimal, &[precision @ 1..=38, scale]) if scale <= precision => {
                Type::fixed(precision as u32, scale as u32)
            }
            (Vector, &[length @ 1..=65_000]) => Type::sized(kind, length as u32),
            (_, &[length]) if has_length && (1..=plain.length.into()).contains(&length) => {
                Type::sized(kind, length as u32)
            }
            _ => return fail(267, name),
        };
        let array = self.eat("ARRAY");
        if array && !ty.is_comparable() {
            return fail(7, format!("an array of {name}"));
        }
        Ok(Type { array, ..ty })
    }
}
