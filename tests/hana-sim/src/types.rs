//! HANA's data types, and the PostgreSQL type that holds each.

use crate::error::{Result, fail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// NULL, or a parameter whose type is not inferred yet.
    Unknown,
    Boolean,
    // Within a family, a later kind takes precedence over an earlier one.
    TinyInt,
    SmallInt,
    Integer,
    BigInt,
    Fixed,
    SmallDecimal,
    Decimal,
    Real,
    Double,
    Alphanum,
    Char,
    Varchar,
    NChar,
    ShortText,
    NVarchar,
    Clob,
    Text,
    BinText,
    NClob,
    Binary,
    VarBinary,
    Blob,
    Time,
    Date,
    SecondDate,
    Timestamp,
    Point,
    Geometry,
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    /// Characters, bytes, decimal digits or dimensions.
    pub length: u32,
    pub scale: u32,
    pub array: bool,
}

use Kind::*;

pub const STRING: Type = Type::sized(NVarchar, 5000);

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self::of(kind)
    }
}

impl Type {
    pub const fn of(kind: Kind) -> Self {
        let length = match kind {
            Unknown | Vector => 0,
            Boolean => 1,
            TinyInt => 3,
            SmallInt => 5,
            Real => 7,
            Time => 8,
            Integer | Date => 10,
            Double => 15,
            SmallDecimal => 16,
            BigInt | SecondDate => 19,
            Timestamp => 27,
            Decimal => 34,
            Fixed => 38,
            Alphanum => 127,
            Char | Varchar | NChar | ShortText | NVarchar | Binary | VarBinary => 5000,
            Clob | Text | BinText | NClob | Blob | Point | Geometry => i32::MAX as u32,
        };
        Self::sized(kind, length)
    }

    pub const fn sized(kind: Kind, length: u32) -> Self {
        Self { kind, length, scale: if matches!(kind, Timestamp) { 7 } else { 0 }, array: false }
    }

    pub fn fixed(precision: u32, scale: u32) -> Self {
        Self { scale, ..Self::sized(Fixed, precision) }
    }

    pub fn element(self) -> Self {
        Self { array: false, ..self }
    }

    fn within(self, first: Kind, last: Kind) -> bool {
        !self.array && (first..=last).contains(&self.kind)
    }

    pub fn is_integer(self) -> bool {
        self.within(TinyInt, BigInt)
    }
    pub fn is_decimal(self) -> bool {
        self.within(Fixed, Decimal)
    }
    pub fn is_float(self) -> bool {
        self.within(Real, Double)
    }
    pub fn is_number(self) -> bool {
        self.within(TinyInt, Double)
    }
    /// Character strings and character LOBs.
    pub fn is_text(self) -> bool {
        self.within(Alphanum, NClob)
    }
    pub fn is_bytes(self) -> bool {
        self.within(Binary, Blob)
    }
    pub fn is_temporal(self) -> bool {
        self.within(Time, Timestamp)
    }
    pub fn is_spatial(self) -> bool {
        self.within(Point, Geometry)
    }
    pub fn is_lob(self) -> bool {
        self.within(Clob, NClob) || self.within(Blob, Blob)
    }

    /// Whether values can be compared, sorted, grouped and used as keys.
    pub fn is_comparable(self) -> bool {
        !self.array && !self.is_lob() && self.kind < Point
    }

    pub fn name(self) -> &'static str {
        self.describe().0
    }

    /// `SYS.TABLE_COLUMNS.DATA_TYPE_ID`, which follows ODBC.
    pub fn catalog_id(self) -> i64 {
        self.describe().1
    }

    fn describe(self) -> (&'static str, i64) {
        match self.kind {
            Unknown => ("NULL", 0),
            Boolean => ("BOOLEAN", 16),
            TinyInt => ("TINYINT", -6),
            SmallInt => ("SMALLINT", 5),
            Integer => ("INTEGER", 4),
            BigInt => ("BIGINT", -5),
            Fixed | Decimal => ("DECIMAL", 3),
            SmallDecimal => ("SMALLDECIMAL", 3),
            Real => ("REAL", 7),
            Double => ("DOUBLE", 8),
            Alphanum => ("ALPHANUM", -9),
            Char => ("CHAR", 1),
            Varchar => ("VARCHAR", 12),
            NChar => ("NCHAR", -8),
            ShortText => ("SHORTTEXT", -9),
            NVarchar => ("NVARCHAR", -9),
            Clob => ("CLOB", -1),
            Text => ("TEXT", -10),
            BinText => ("BINTEXT", -10),
            NClob => ("NCLOB", -10),
            Binary => ("BINARY", -2),
            VarBinary => ("VARBINARY", -3),
            Blob => ("BLOB", -4),
            Time => ("TIME", 92),
            Date => ("DATE", 91),
            SecondDate => ("SECONDDATE", 93),
            Timestamp => ("TIMESTAMP", 93),
            Point => ("ST_POINT", 29812),
            Geometry => ("ST_GEOMETRY", 29812),
            Vector => ("REAL_VECTOR", 29814),
        }
    }

    /// Dates and times are held as the integers that HANA sends, which keeps the empty date,
    /// hour 24, the Julian calendar and the seventh fractional digit.
    pub fn pg(self) -> String {
        let name = match self.kind {
            Boolean => "bool",
            TinyInt | SmallInt => "int2",
            Integer | Date | Time => "int4",
            BigInt | SecondDate | Timestamp => "int8",
            Fixed | SmallDecimal | Decimal => "numeric",
            Real => "float4",
            Double => "float8",
            Binary | VarBinary | Blob | Point | Geometry | Vector => "bytea",
            _ => "text",
        };
        format!("{name}{}", if self.array { "[]" } else { "" })
    }

    /// The type that both convert to implicitly.
    pub fn common(self, other: Self) -> Result<Self> {
        let (low, high) = if self.kind <= other.kind { (self, other) } else { (other, self) };
        let longer = Self { length: low.length.max(high.length), ..high };
        let is_string = |ty: Self| ty.is_text() && !ty.is_lob();
        Ok(match high.kind {
            _ if low.kind == Unknown || low == high => high,
            _ if low.array && high.array => Self { array: true, ..low.element().common(high.element())? },
            Fixed if low.is_number() => {
                let scale = low.scale.max(high.scale);
                let whole = (low.length - low.scale).max(high.length - high.scale);
                if whole + scale > 38 { Decimal.into() } else { Self::fixed(whole + scale, scale) }
            }
            SmallDecimal if low.is_number() => Decimal.into(),
            _ if low.is_number() && high.is_number() => high,
            _ if low.is_text() && high.is_text() || low.is_bytes() && high.is_bytes() => longer,
            _ if low.is_number() && is_string(high) => {
                if low.is_float() {
                    Double.into()
                } else {
                    Decimal.into()
                }
            }
            _ if low.kind == Boolean && (is_string(high) || high.is_integer()) => low,
            _ if is_string(low) && (high.is_temporal() || high.is_bytes()) => high,
            _ if low.is_temporal() && high.is_temporal() && low.kind != Time => high,
            _ if low.is_spatial() && high.is_spatial() => high,
            _ => {
                return fail(266, format!("{} type is incompatible with {} type", self.name(), other.name()));
            }
        })
    }
}
