//! Conditions on a converted value, as filters on the stored one.
//!
//! Each conversion keeps the order of the values that it takes, an amount's within one currency. So a bound on the
//! converted value is a bound on the stored one, and only the unset values, which lie below all others, need a
//! condition of their own. Text that is no date counts as the text that it is.

use hana_wire::{
    Decimal, Value,
    calendar::{self, SECONDS_PER_DAY, TICKS_PER_DAY, TICKS_PER_SECOND},
};

use super::Filter;
use crate::{
    config::Test,
    model::{AMOUNT_SCALE, Column, Conversion, Family, Meaning, Root, Table, USUAL_DECIMALS, literal},
};

/// A column, and how it is read.
#[derive(Clone, Copy)]
pub struct Converted<'a> {
    table: &'a Table,
    column: usize,
    pub conversion: Conversion,
}

impl<'a> Converted<'a> {
    /// `None` if the column needs no conversion to be read as that type.
    pub fn of(table: &'a Table, column: usize, declared: &Root) -> Option<Self> {
        Some(Self { table, column, conversion: table.columns[column].conversion(declared)? })
    }

    /// The rows whose converted value passes the test; `None` if a text spells no such value.
    pub fn filter(self, op: Test, texts: &[&str]) -> Option<Filter> {
        let lowest = match self.conversion {
            Conversion::Date => Some(Value::from("00010101")),
            Conversion::Time => Some(Value::from("000000")),
            Conversion::Timestamp => Some(Value::Decimal(Decimal::new(1, 0))),
            Conversion::Amount => None,
        };
        let to_lowest = |op| lowest.clone().map(|lowest| self.test(op, vec![lowest]));
        match op {
            Test::Null => {
                return Some(Filter::Or([self.test(op, vec![])].into_iter().chain(to_lowest(Test::Below)).collect()));
            }
            Test::NotNull => return Some(to_lowest(Test::AtLeast).unwrap_or(self.test(op, vec![]))),
            _ => {}
        }
        let digits = |spell: fn(&str) -> Option<String>| {
            texts.iter().map(|text| spell(text).map(Value::Text)).collect::<Option<_>>()
        };
        let each = |one: &dyn Fn(&str) -> Option<Filter>| {
            let parts = texts.iter().map(|text| one(text)).collect::<Option<_>>()?;
            Some(if op == Test::Unequal { Filter::And(parts) } else { Filter::Or(parts) })
        };
        let compared = match self.conversion {
            Conversion::Date => self.test(op, digits(date_digits)?),
            Conversion::Time => self.time(op, digits(time_digits)?),
            Conversion::Timestamp => each(&|text| Some(self.timestamp(op, literal::ticks(text)?)))?,
            Conversion::Amount => each(&|text| self.amount(op, amount_units(text)?))?,
        };
        let is_set = to_lowest(Test::AtLeast).filter(|_| matches!(op, Test::Unequal | Test::Below | Test::AtMost));
        Some(Filter::And([compared].into_iter().chain(is_set).collect()))
    }

    /// The rows in which Flink sees this value in a column of the declared type.
    pub fn matching(self, declared: &Root, text: &str) -> Option<Filter> {
        match declared {
            // Flink sees it cut to its declared precision.
            Root::Timestamp { precision, .. } => {
                let unit = 10i64.pow(7u32.saturating_sub((*precision).into()));
                let first = literal::ticks(text).filter(|ticks| ticks % unit == 0)?;
                Some(Filter::And(vec![
                    self.timestamp(Test::AtLeast, first),
                    self.timestamp(Test::AtMost, first + unit - 1),
                ]))
            }
            Root::Text { .. } if literal::print_units(amount_units(text)?, AMOUNT_SCALE) != text => None,
            _ => self.filter(Test::Equal, &[text]),
        }
    }

    fn test(self, op: Test, values: Vec<Value>) -> Filter {
        Filter::Test { column: self.column, op, values }
    }

    /// The day's last second may be stored in two ways.
    fn time(self, op: Test, mut digits: Vec<Value>) -> Filter {
        if digits.contains(&Value::from("235959")) {
            match op {
                Test::Equal | Test::Unequal => digits.push("240000".into()),
                Test::AtMost | Test::Above => digits = vec!["240000".into()],
                _ => {}
            }
        }
        self.test(op, digits)
    }

    fn timestamp(self, op: Test, ticks: i64) -> Filter {
        let each = |ops: [Test; 2]| ops.map(|op| self.timestamp(op, ticks)).to_vec();
        let (day, time) = (ticks.div_euclid(TICKS_PER_DAY), ticks.rem_euclid(TICKS_PER_DAY));
        let packed = match op {
            Test::Equal => return Filter::And(each([Test::AtLeast, Test::AtMost])),
            Test::Unequal => return Filter::Or(each([Test::Below, Test::Above])),
            // Midnight may be stored as 24:00:00 of the day before, which is the lower number.
            Test::AtLeast | Test::Below if time == 0 => pack(day - 1, SECONDS_PER_DAY),
            _ => pack(day, time / TICKS_PER_SECOND),
        };
        self.number(op, i128::from(packed) * i128::from(TICKS_PER_SECOND) + i128::from(time % TICKS_PER_SECOND), 7)
    }

    /// One condition for each number of decimals.
    fn amount(self, op: Test, units: i128) -> Option<Filter> {
        let currency = self.table.position(self.table.columns[self.column].currency()?)?;
        let test = |op, values| Filter::Test { column: currency, op, values };
        let listed = |wanted: &dyn Fn(i64) -> bool| {
            let currencies = self.table.currency_decimals.iter().filter(|(_, decimals)| wanted(**decimals));
            Some(Vec::from_iter(currencies.map(|(name, _)| Value::from(name.as_str()))))
                .filter(|names| !names.is_empty())
        };
        let group = |decimals: u8| {
            let in_group = match decimals {
                USUAL_DECIMALS => listed(&|other| other != i64::from(decimals))
                    .map(|others| Filter::Or(vec![test(Test::Unequal, others), test(Test::Null, vec![])])),
                _ => Some(test(Test::Equal, listed(&|other| other == i64::from(decimals))?)),
            };
            let compared = self.number(op, units, AMOUNT_SCALE + USUAL_DECIMALS - decimals);
            Some(Filter::And(in_group.into_iter().chain([compared]).collect()))
        };
        Some(Filter::Or((0..=AMOUNT_SCALE).filter_map(group).collect()))
    }

    /// Compares the stored number with one that may have more digits than the column, on either side of the point.
    fn number(self, op: Test, units: i128, units_scale: u8) -> Filter {
        let (precision, scale) = match self.table.columns[self.column].hana_type.family() {
            Family::Decimal { precision, scale } => (precision, scale.min(units_scale)),
            _ => (38, 0),
        };
        let (step, most) = (10i128.pow((units_scale - scale).into()), 10i128.pow(precision.into()) - 1);
        let floor = units.div_euclid(step);
        let bound = floor.clamp(-most, most);
        let op = match op {
            _ if floor == bound && units % step == 0 => op,
            Test::Unequal => return self.test(Test::NotNull, vec![]),
            Test::Equal => return Filter::And(vec![self.test(Test::Null, vec![]), self.test(Test::NotNull, vec![])]),
            Test::Below | Test::AtMost if floor < bound => Test::Below,
            Test::Below | Test::AtMost => Test::AtMost,
            _ if floor < bound => Test::AtLeast,
            _ => Test::Above,
        };
        self.test(op, vec![Value::Decimal(Decimal::new(bound, -i32::from(scale)))])
    }
}

/// A date or time as people write it, in the digits that such a column stores. Other text stays as it is.
pub fn as_stored(column: &Column, text: &str) -> String {
    let digits = match (column.hana_type.family(), column.hana_type.length) {
        (Family::Text, 8) if text.len() > 8 => date_digits(text),
        (Family::Text, 6) if text.len() > 6 => time_digits(text),
        _ if column.meaning == Some(Meaning::Timestamp) => literal::ticks(text).map(|ticks| {
            pack(ticks.div_euclid(TICKS_PER_DAY), ticks.rem_euclid(TICKS_PER_DAY) / TICKS_PER_SECOND).to_string()
        }),
        _ => None,
    };
    digits.unwrap_or_else(|| text.to_owned())
}

fn amount_units(text: &str) -> Option<i128> {
    text.trim().parse::<Decimal>().ok()?.at_scale(AMOUNT_SCALE.into())
}

/// The number that reads as YYYYMMDDhhmmss.
fn pack(day: i64, second: i64) -> i64 {
    let (year, month, date) = calendar::label(day as i32);
    i64::from(year * 10_000 + month * 100 + date) * 1_000_000
        + second / 3600 * 10_000
        + second / 60 % 60 * 100
        + second % 60
}

fn date_digits(text: &str) -> Option<String> {
    let ticks = literal::ticks(text).filter(|ticks| ticks % TICKS_PER_DAY == 0)?;
    Some(format!("{:08}", pack(ticks / TICKS_PER_DAY, 0) / 1_000_000))
}

fn time_digits(text: &str) -> Option<String> {
    let ticks = literal::time_of_day(text.trim()).filter(|ticks| ticks % TICKS_PER_SECOND == 0)?;
    Some(format!("{:06}", pack(0, ticks / TICKS_PER_SECOND) % 1_000_000))
}
