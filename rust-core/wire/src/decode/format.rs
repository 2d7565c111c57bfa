use crate::{
    Error, Kind, Result,
    metadata::{Column, code::*},
};

/// A LOB's first piece or an array has no declared length; this stands in for it.
const UNBOUNDED_BYTES: usize = 16 << 10;

/// How a column's values lie on the wire.
#[derive(Clone, Debug)]
pub enum Format {
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Fixed8(i8),
    Fixed12(i8),
    Fixed16(i8),
    /// The 16-byte floating form, for a column that has a scale.
    Scaled(i8),
    Floating,
    Real,
    Double,
    Boolean,
    Text,
    Alphanum,
    Binary,
    DayDate,
    SecondTime,
    SecondDate,
    LongDate,
    /// The calendar forms, which servers still use for some expressions.
    Date,
    Time,
    Timestamp,
    Lob {
        text: bool,
        utf16: bool,
    },
    Array(Box<Format>),
}

/// How far it is from a value to the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Fixed(u8),
    /// One byte if that is 0, for NULL.
    Flagged(u8),
    /// As its length says.
    Sized,
    /// It shows once the value is read.
    Rare,
}

impl Format {
    pub fn of(column: &Column) -> Result<Self> {
        let scale = i8::try_from(column.scale).ok().filter(|scale| (0..=38).contains(scale));
        let format = match (column.code, scale) {
            (TINYINT, _) => Self::TinyInt,
            (SMALLINT, _) => Self::SmallInt,
            (INTEGER, _) => Self::Int,
            (BIGINT, _) => Self::BigInt,
            (FIXED8, Some(scale)) => Self::Fixed8(scale),
            (FIXED12, Some(scale)) => Self::Fixed12(scale),
            (FIXED16, Some(scale)) => Self::Fixed16(scale),
            (DECIMAL, Some(scale)) => Self::Scaled(scale),
            (DECIMAL | SMALLDECIMAL, _) => Self::Floating,
            (REAL, _) => Self::Real,
            (DOUBLE, _) => Self::Double,
            (BOOLEAN, _) => Self::Boolean,
            (CHAR | VARCHAR | NCHAR | NVARCHAR | STRING | NSTRING | VARCHAR2 | SHORTTEXT, _) => Self::Text,
            (ALPHANUM, _) => Self::Alphanum,
            (BINARY | VARBINARY | BSTRING | ST_GEOMETRY | ST_POINT | REAL_VECTOR, _) => Self::Binary,
            (DAYDATE, _) => Self::DayDate,
            (SECONDTIME, _) => Self::SecondTime,
            (SECONDDATE, _) => Self::SecondDate,
            (LONGDATE, _) => Self::LongDate,
            (DATE, _) => Self::Date,
            (TIME, _) => Self::Time,
            (TIMESTAMP, _) => Self::Timestamp,
            (BLOB | BLOCATOR, _) => Self::Lob { text: false, utf16: false },
            (CLOB, _) => Self::Lob { text: true, utf16: false },
            (NCLOB | NLOCATOR | TEXT | BINTEXT, _) => Self::Lob { text: true, utf16: true },
            (code, _) => {
                let problem = format!("has a type that cannot be read (code {code})");
                return Err(Error::Column { column: column.name.clone(), problem });
            }
        };
        Ok(if column.array { Self::Array(Box::new(format)) } else { format })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt => Kind::Integer,
            Self::Fixed8(scale) | Self::Fixed12(scale) | Self::Fixed16(scale) | Self::Scaled(scale) => {
                Kind::Decimal { scale: *scale }
            }
            Self::Floating => Kind::FloatingDecimal,
            Self::Real => Kind::Real,
            Self::Double => Kind::Double,
            Self::Boolean => Kind::Boolean,
            Self::Text | Self::Alphanum | Self::Lob { text: true, .. } => Kind::Text,
            Self::Binary | Self::Lob { text: false, .. } => Kind::Binary,
            Self::DayDate | Self::Date => Kind::Date,
            Self::SecondTime | Self::Time => Kind::Time,
            Self::SecondDate | Self::LongDate | Self::Timestamp => Kind::Timestamp,
            Self::Array(item) => Kind::List(Box::new(item.kind())),
        }
    }

    pub fn width(&self) -> Width {
        match self {
            Self::Text | Self::Binary => Width::Sized,
            Self::TinyInt => Width::Flagged(2),
            Self::SmallInt => Width::Flagged(3),
            Self::Int => Width::Flagged(5),
            Self::BigInt | Self::Fixed8(_) => Width::Flagged(9),
            Self::Fixed12(_) => Width::Flagged(13),
            Self::Fixed16(_) => Width::Flagged(17),
            Self::Boolean => Width::Fixed(1),
            Self::Real | Self::DayDate | Self::SecondTime => Width::Fixed(4),
            Self::Double | Self::SecondDate | Self::LongDate => Width::Fixed(8),
            _ => Width::Rare,
        }
    }

    pub fn max_bytes(&self, declared_length: usize) -> usize {
        match self {
            Self::Text | Self::Alphanum => 3 + 3 * declared_length,
            Self::Binary => 3 + declared_length,
            Self::Lob { .. } | Self::Array(_) => UNBOUNDED_BYTES,
            Self::Fixed12(_) | Self::Fixed16(_) | Self::Scaled(_) | Self::Floating => 17,
            _ => 9,
        }
    }
}
