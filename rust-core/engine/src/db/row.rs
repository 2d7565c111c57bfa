//! Typed rows of small results. A column too many or too few, a NULL that the type has no room for,
//! or a value of another type is an error.

use hana_wire::Value;

use crate::model::{Epoch, Error, Result, Ticks};

/// A type that one column can be read as.
pub trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

/// A type that a whole row can be read as: a tuple, or a struct made by [`select_row`].
pub trait FromRow: Sized {
    fn from_row(values: Vec<Value>) -> Result<Self>;
}

/// A row that can be one of several parts of a wider one.
pub trait Part: FromRow {
    const WIDTH: usize;

    fn take(values: &mut impl Iterator<Item = Value>) -> Result<Self> {
        Self::from_row(values.take(Self::WIDTH).collect())
    }
}

/// Declares a struct with the SQL expression of each field beside it, so that the two cannot get
/// out of step. `select_list()` gives the expressions for the statement.
macro_rules! select_row {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident {
        $($(#[$note:meta])* $field:ident: $type:ty = $expression:literal,)*
    }) => {
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$note])* pub $field: $type,)*
        }

        impl $name {
            pub fn select_list() -> $crate::db::Sql {
                $crate::db::Sql::verbatim(&[$($expression),*].join(", "))
            }
        }

        impl $crate::db::row::Part for $name {
            const WIDTH: usize = [$($expression),*].len();
        }

        impl $crate::db::FromRow for $name {
            fn from_row(values: Vec<hana_wire::Value>) -> $crate::model::Result<Self> {
                let [$($field),*] = $crate::db::row::columns(values)?;
                Ok(Self { $($field: $crate::db::row::read($field, $expression)?,)* })
            }
        }
    };
}
pub(crate) use select_row;

fn unexpected(what: String) -> Error {
    Error::stop(format!("HANA gave an answer that hana-cdc does not expect: {what}. Please report this."))
}

pub(super) fn no_row() -> Error {
    unexpected("it has no row".to_owned())
}

pub(crate) fn columns<const N: usize>(values: Vec<Value>) -> Result<[Value; N]> {
    values.try_into().map_err(|values: Vec<_>| unexpected(format!("it has {} columns, not {N}", values.len())))
}

pub(crate) fn read<T: FromValue>(value: Value, column: &str) -> Result<T> {
    let found = if value == Value::Null { "NULL" } else { "of another type" };
    T::from_value(value).ok_or_else(|| unexpected(format!("column {column} is {found}")))
}

macro_rules! tuples {
    ($(($($type:ident $value:ident $place:literal),*))*) => {$(
        impl<$($type: FromValue),*> FromRow for ($($type,)*) {
            fn from_row(values: Vec<Value>) -> Result<Self> {
                let [$($value),*] = columns(values)?;
                Ok(($(read($value, $place)?,)*))
            }
        }
    )*};
}
tuples! {
    (A a "1")
    (A a "1", B b "2")
    (A a "1", B b "2", C c "3")
    (A a "1", B b "2", C c "3", D d "4")
    (A a "1", B b "2", C c "3", D d "4", E e "5")
}

/// Any number of columns of one type.
impl<T: FromValue> FromRow for Vec<T> {
    fn from_row(values: Vec<Value>) -> Result<Self> {
        values.into_iter().map(|value| read(value, "of a list")).collect()
    }
}

impl FromValue for Value {
    fn from_value(value: Value) -> Option<Self> {
        Some(value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl FromValue for i64 {
    fn from_value(value: Value) -> Option<Self> {
        value.decimal()?.at_scale(0)?.try_into().ok()
    }
}

impl FromValue for Epoch {
    fn from_value(value: Value) -> Option<Self> {
        i64::from_value(value).map(Self)
    }
}

impl FromValue for Ticks {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Timestamp(ticks) = value { Some(Self(ticks)) } else { None }
    }
}

impl FromValue for String {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Text(text) = value { Some(text) } else { None }
    }
}

/// The catalog's flags are text.
impl FromValue for bool {
    fn from_value(value: Value) -> Option<Self> {
        String::from_value(value)?.to_lowercase().parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    select_row! {
        #[derive(Debug)]
        struct Slot {
            name: Option<String> = "S.NAME",
            epoch: Epoch = "S.EPOCH",
        }
    }

    #[test]
    fn a_row_that_differs_from_its_type_is_an_error() {
        assert_eq!(Slot::select_list().text, "S.NAME, S.EPOCH");
        let slot = Slot::from_row(vec![Value::Null, 7.into()]).unwrap();
        assert_eq!((slot.name, slot.epoch), (None, Epoch(7)));
        for (values, words) in [
            (vec![Value::Null], "1 columns, not 2"),
            (vec![Value::Null, Value::Null], "S.EPOCH is NULL"),
            (vec![7.into(), 7.into()], "S.NAME is of another type"),
        ] {
            assert!(Slot::from_row(values).unwrap_err().message.contains(words));
        }
    }
}
