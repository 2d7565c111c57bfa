use std::sync::Arc;

use arrow_schema::{DataType, Field, TimeUnit};

const EXTENSION: &str = "ARROW:extension:name";
const TICKS: &str = "hana.timestamp";
const FLOATING: &str = "hana.decimal";

/// How a column's values lie in Arrow. Every value of HANA's has an exact place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `Int64`.
    Integer,
    /// `Decimal128`.
    Decimal {
        scale: i8,
    },
    /// `Utf8`, as [`crate::Decimal`] prints it.
    FloatingDecimal,
    /// `Float32`.
    Real,
    /// `Float64`.
    Double,
    Boolean,
    /// `Utf8`.
    Text,
    Binary,
    /// `Date32`, in the days of [`crate::calendar`].
    Date,
    /// `Time32`: seconds, up to 86,400.
    Time,
    /// `Int64`: ticks of 100 ns since 1970, since no unit of Arrow's has both range and precision.
    Timestamp,
    List(Box<Kind>),
}

impl Kind {
    pub fn field(&self, name: &str) -> Field {
        let (data_type, extension) = match self {
            Self::Integer => (DataType::Int64, None),
            Self::Decimal { scale } => (DataType::Decimal128(38, *scale), None),
            Self::FloatingDecimal => (DataType::Utf8, Some(FLOATING)),
            Self::Real => (DataType::Float32, None),
            Self::Double => (DataType::Float64, None),
            Self::Boolean => (DataType::Boolean, None),
            Self::Text => (DataType::Utf8, None),
            Self::Binary => (DataType::Binary, None),
            Self::Date => (DataType::Date32, None),
            Self::Time => (DataType::Time32(TimeUnit::Second), None),
            Self::Timestamp => (DataType::Int64, Some(TICKS)),
            Self::List(item) => (DataType::List(Arc::new(item.field("item"))), None),
        };
        let metadata = extension.map(|name| (EXTENSION.to_owned(), name.to_owned()));
        Field::new(name, data_type, true)
            .with_metadata(metadata.into_iter().collect::<std::collections::HashMap<_, _>>())
    }

    /// The kind of a field that [`Kind::field`] made.
    pub fn of(field: &Field) -> Self {
        match (field.data_type(), field.extension_type_name()) {
            (_, Some(TICKS)) => Self::Timestamp,
            (_, Some(FLOATING)) => Self::FloatingDecimal,
            (DataType::Int64, _) => Self::Integer,
            (DataType::Decimal128(_, scale), _) => Self::Decimal { scale: *scale },
            (DataType::Float32, _) => Self::Real,
            (DataType::Float64, _) => Self::Double,
            (DataType::Boolean, _) => Self::Boolean,
            (DataType::Utf8, _) => Self::Text,
            (DataType::Date32, _) => Self::Date,
            (DataType::Time32(_), _) => Self::Time,
            (DataType::List(item), _) => Self::List(Box::new(Self::of(item))),
            _ => Self::Binary,
        }
    }
}
