//! Arrays as HANA sends them to a client that has no array type, such as ODBC: as bytes that hold a
//! count and then the elements in their wire form.

use crate::{
    Batch, Error, Result,
    bytes::{Input, put_sized},
    decode::{LobSource, Plan},
    metadata::{Column, code::*},
};

pub struct PackedArray {
    plan: Plan,
}

impl PackedArray {
    /// For elements of the type with this name in the catalog; `digits` are a fixed DECIMAL's precision and scale.
    pub fn of(item: &str, digits: Option<(u8, u8)>) -> Option<Self> {
        let code = match (item, digits) {
            ("TINYINT", _) => TINYINT,
            ("SMALLINT", _) => SMALLINT,
            ("INTEGER", _) => INTEGER,
            ("BIGINT", _) => BIGINT,
            ("DECIMAL", Some((..=18, _))) => FIXED8,
            ("DECIMAL", Some((..=28, _))) => FIXED12,
            ("DECIMAL", Some(_)) => FIXED16,
            ("DECIMAL" | "SMALLDECIMAL", _) => DECIMAL,
            ("REAL", _) => REAL,
            ("DOUBLE", _) => DOUBLE,
            ("BOOLEAN", _) => BOOLEAN,
            ("NVARCHAR" | "VARCHAR" | "NCHAR" | "CHAR" | "SHORTTEXT", _) => NVARCHAR,
            ("ALPHANUM", _) => ALPHANUM,
            ("VARBINARY" | "BINARY", _) => VARBINARY,
            ("DATE", _) => DAYDATE,
            ("TIME", _) => SECONDTIME,
            ("SECONDDATE", _) => SECONDDATE,
            ("TIMESTAMP", _) => LONGDATE,
            _ => return None,
        };
        let column = Column {
            name: String::new(),
            code,
            scale: digits.map_or(i16::MAX, |(_, scale)| scale.into()),
            length: 0,
            array: true,
        };
        Plan::new(vec![column]).ok().map(|plan| Self { plan })
    }

    /// One row of one column.
    pub fn unpack(&self, bytes: Option<&[u8]>) -> Result<Batch> {
        let mut row = Vec::new();
        match bytes {
            Some(bytes) => put_sized(&mut row, bytes),
            None => row.push(255),
        }
        let mut input = Input(&row);
        let batch = self.plan.decode(&mut input, 1, &mut NoLobs)?;
        match input.0 {
            [] => Ok(batch),
            _ => Err(Error::Protocol("an array does not match its type")),
        }
    }
}

pub struct NoLobs;

impl LobSource for NoLobs {
    fn piece(&mut self, _: [u8; 8], _: usize) -> Result<(&[u8], bool)> {
        Err(Error::Protocol("a LOB is out of place"))
    }
}
