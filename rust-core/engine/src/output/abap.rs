//! ABAP's stored forms as true values, a column at a time, by the rules of the `sap` module's SQL functions.

use std::{collections::BTreeMap, sync::Arc};

use arrow_array::{
    Array, ArrayRef, Decimal128Array, PrimitiveArray, StringArray,
    types::{ArrowPrimitiveType, Date32Type, Int64Type, Time32SecondType},
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use hana_wire::calendar::{SECONDS_PER_DAY, TICKS_PER_SECOND};

use crate::model::{AMOUNT_SCALE, USUAL_DECIMALS};

const END_OF_DAY: u32 = 240_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lack {
    Unset,
    Invalid,
}

/// A column with NULL for each value that is unset or invalid, and how many were invalid.
pub struct Parsed {
    pub values: ArrayRef,
    pub invalid: usize,
}

pub fn dates(texts: &StringArray) -> Parsed {
    parse::<Date32Type>(texts, |row| match number::<8>(texts.value(row))? {
        0 => Err(Lack::Unset),
        digits => day(digits),
    })
}

/// The end of the day becomes its last second, since no TIME is later.
pub fn times(texts: &StringArray) -> Parsed {
    parse::<Time32SecondType>(texts, |row| match number::<6>(texts.value(row))? {
        END_OF_DAY => Ok(SECONDS_PER_DAY as i32 - 1),
        digits => second(digits),
    })
}

/// Ticks in UTC, from packed timestamps that have seven decimals.
pub fn timestamps(packed: &Decimal128Array) -> Parsed {
    parse::<Int64Type>(packed, |row| ticks(packed.value(row)))
}

#[inline]
fn parse<T: ArrowPrimitiveType>(stored: &dyn Array, value: impl Fn(usize) -> Result<T::Native, Lack>) -> Parsed {
    let (mut values, mut invalid, nulls) = (vec![T::Native::default(); stored.len()], 0, stored.nulls());
    let is_set = BooleanBuffer::collect_bool(stored.len(), |row| match value(row) {
        _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => false,
        Ok(value) => {
            values[row] = value;
            true
        }
        Err(lack) => {
            invalid += usize::from(lack == Lack::Invalid);
            false
        }
    });
    let nulls = Some(NullBuffer::new(is_set)).filter(|nulls| nulls.null_count() > 0);
    Parsed { values: Arc::new(PrimitiveArray::<T>::new(values.into(), nulls)), invalid }
}

/// The number that exactly `N` digits spell, for `N` up to 8. All of them are handled at once, a byte each.
#[inline]
fn number<const N: usize>(text: &str) -> Result<u32, Lack> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    if text.len() == N {
        let mut bytes = [b'0'; 8];
        bytes[8 - N..].copy_from_slice(text.as_bytes());
        let digits = u64::from_le_bytes(bytes) ^ (EACH * 0x30);
        if (digits | digits.wrapping_add(EACH * 6)) & (EACH * 0xF0) == 0 {
            let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
            let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
            return Ok(fours as u32 * 10_000 + (fours >> 32) as u32);
        }
    }
    Err(if text.bytes().all(|byte| byte <= b' ') { Lack::Unset } else { Lack::Invalid })
}

/// The day since 1970 that Flink's all-Gregorian calendar shows as YYYYMMDD.
#[inline]
fn day(digits: u32) -> Result<i32, Lack> {
    const DAYS_BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    const FROM_YEAR_ONE_TO_1970: i32 = 719_162;
    let (year, month, date) = (digits / 10_000, (digits / 100 % 100) as usize, digits % 100);
    if !(1..=9999).contains(&year) || !(1..=12).contains(&month) {
        return Err(Lack::Invalid);
    }
    let is_leap = year.is_multiple_of(if year.is_multiple_of(25) { 16 } else { 4 });
    let before = |month: usize| DAYS_BEFORE[month] + u32::from(is_leap & (month >= 2));
    if date == 0 || before(month - 1) + date > before(month) {
        return Err(Lack::Invalid);
    }
    let past = year - 1;
    Ok((past * 365 + past / 4 - past / 100 + past / 400 + before(month - 1) + date - 1) as i32 - FROM_YEAR_ONE_TO_1970)
}

#[inline]
fn second(digits: u32) -> Result<i32, Lack> {
    match (digits / 10_000, digits / 100 % 100, digits % 100) {
        (hour @ ..24, minute @ ..60, second @ ..60) => Ok((hour * 3600 + minute * 60 + second) as i32),
        _ => Err(Lack::Invalid),
    }
}

fn ticks(packed: i128) -> Result<i64, Lack> {
    let unit = i128::from(TICKS_PER_SECOND);
    let whole = match packed {
        0 => return Err(Lack::Unset),
        _ if packed < 0 || packed >= unit * 10i128.pow(14) => return Err(Lack::Invalid),
        _ => (packed / unit) as i64,
    };
    let second = match (whole % 1_000_000) as u32 {
        END_OF_DAY => SECONDS_PER_DAY,
        digits => second(digits)?.into(),
    };
    let fraction = (packed - i128::from(whole) * unit) as i64;
    Ok((i64::from(day((whole / 1_000_000) as u32)?) * SECONDS_PER_DAY + second) * TICKS_PER_SECOND + fraction)
}

/// True amounts, from stored ones of at most 33 digits. `None` if a currency has decimals that none can have.
pub fn amounts(
    stored: &Decimal128Array,
    currencies: &StringArray,
    decimals: &BTreeMap<String, i64>,
) -> Option<ArrayRef> {
    let (mut factors, mut is_sound) = (Factors { decimals, recent: [(u64::MAX, 0); 64] }, true);
    let scale = |(row, units): (usize, &i128)| {
        let factor = factors.of(if currencies.is_valid(row) { currencies.value(row) } else { "" });
        is_sound &= factor != 0 || stored.is_null(row);
        units.wrapping_mul(factor.into())
    };
    let units = Vec::from_iter(stored.values().iter().enumerate().map(scale));
    let scaled = Decimal128Array::new(units.into(), stored.nulls().cloned());
    is_sound.then(|| Arc::new(scaled.with_data_type(DataType::Decimal128(38, AMOUNT_SCALE as i8))) as ArrayRef)
}

/// What a stored amount's units are multiplied by. A search for each row would cost more than decoding the row.
struct Factors<'a> {
    decimals: &'a BTreeMap<String, i64>,
    /// Currencies as numbers, each at the place that its hash gives.
    recent: [(u64, u32); 64],
}

impl Factors<'_> {
    #[inline]
    fn of(&mut self, currency: &str) -> u32 {
        if currency.len() > 7 {
            return self.search(currency);
        }
        let key = currency.bytes().fold(1, |key, byte| key << 8 | u64::from(byte));
        let place = (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) as usize;
        if self.recent[place].0 != key {
            self.recent[place] = (key, self.search(currency));
        }
        self.recent[place].1
    }

    /// Zero if there is none.
    #[cold]
    fn search(&self, currency: &str) -> u32 {
        let decimals = self.decimals.get(currency).copied().unwrap_or(USUAL_DECIMALS.into());
        let shift = u8::try_from(decimals).ok().and_then(|decimals| AMOUNT_SCALE.checked_sub(decimals));
        shift.map_or(0, |shift| 10u32.pow(shift.into()))
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::{cast::AsArray, types::Decimal128Type};
    use jiff::civil::Date;

    use super::*;

    #[test]
    fn dates_are_those_of_the_gregorian_calendar() {
        for year in [0, 1, 4, 100, 400, 1500, 1582, 1900, 1969, 1970, 2000, 2023, 2024, 2100, 9999] {
            for (month, date) in (0..14).flat_map(|month| (0..33).map(move |date| (month, date))) {
                let known = Date::new(year, month, date).ok().filter(|_| year > 0);
                let expected =
                    known.map(|known| (known.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24) as i32);
                let text = format!("{year:04}{month:02}{date:02}");
                assert_eq!(number::<8>(&text).and_then(day).ok(), expected, "{text}");
            }
        }
    }

    #[test]
    fn only_digits_are_a_number_and_only_blanks_are_unset() {
        for odd in (0..128).filter(|byte: &u8| !byte.is_ascii_digit()) {
            for at in 0..6 {
                let mut text = *b"909090";
                text[at] = odd;
                assert_eq!(number::<6>(str::from_utf8(&text).unwrap()), Err(Lack::Invalid));
            }
        }
        assert_eq!(["", " ", "      "].map(number::<6>), [Err(Lack::Unset); 3]);
        assert_eq!(["12345", "1234567", "1234ä", "12345 "].map(number::<6>), [Err(Lack::Invalid); 4]);
        assert_eq!(number::<8>("99999999"), Ok(99_999_999));
    }

    #[test]
    fn many_currencies_keep_their_own_decimals() {
        let decimals = BTreeMap::from_iter((0..500).map(|index| (format!("C{index}"), index % 6)));
        let currencies = StringArray::from_iter_values((0..1000).map(|row| format!("C{}", row % 500)));
        let stored = Decimal128Array::from_iter_values([-7; 1000]);
        let scaled = amounts(&stored, &currencies, &decimals).unwrap();
        let expected = (0..1000).map(|row| -7 * 10i128.pow(5 - row % 500 % 6));
        assert!(scaled.as_primitive::<Decimal128Type>().values().iter().copied().eq(expected));
        assert!(amounts(&stored, &currencies, &BTreeMap::from([("C9".to_owned(), 6)])).is_none());
    }
}
