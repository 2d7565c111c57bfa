//! How each type lies in a row or an array of Flink's.

use arrow_array::{
    Array, ArrayRef, BinaryArray, ListArray,
    cast::AsArray,
    types::{ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, Time32SecondType},
};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use hana_engine::declared::Root;

use super::Place;

const TICKS_PER_MILLI: i64 = 10_000;

/// One field's values.
pub trait Cells {
    fn nulls(&self) -> Option<&NullBuffer>;

    /// The bytes that a value takes beyond its slot.
    fn extra(&self, row: usize) -> usize;

    /// Appends what does not fit the slot to `record` at `used`, and returns the slot.
    fn slot(&self, row: usize, record: &mut [u8], used: &mut usize) -> u64;

    fn is_fixed(&self) -> bool {
        false
    }

    fn measure(&self, picks: &[u32], sizes: &mut [usize]) {
        if self.is_fixed() {
            return;
        }
        let nulls = self.nulls();
        for (pick, size) in picks.iter().zip(sizes) {
            if nulls.is_none_or(|nulls| nulls.is_valid(*pick as usize)) {
                *size += self.extra(*pick as usize);
            }
        }
    }

    fn write(&self, picks: &[u32], places: &mut [Place], slot_at: usize, null_bit: usize, out: &mut [u8]) {
        let nulls = self.nulls();
        for (pick, place) in picks.iter().zip(places) {
            let record = &mut out[place.start..];
            if nulls.is_none_or(|nulls| nulls.is_valid(*pick as usize)) {
                let slot = self.slot(*pick as usize, record, &mut place.used);
                record[slot_at..][..8].copy_from_slice(&slot.to_le_bytes());
            } else {
                record[null_bit / 8] |= 1 << (null_bit % 8);
            }
        }
    }
}

/// The cells of a column that is conformed to `root`.
pub fn of(column: &ArrayRef, root: &Root) -> Box<dyn Cells> {
    match root {
        Root::Boolean => {
            let values: ScalarBuffer<u8> = column.as_boolean().values().iter().map(u8::from).collect();
            Box::new(Fixed { values, nulls: column.nulls().cloned(), bits: u64::from })
        }
        Root::Integer { bytes } => {
            let mask = u64::MAX >> (64 - 8 * bytes);
            fixed::<Int64Type>(column, move |number| number as u64 & mask)
        }
        Root::Decimal { precision: ..=18, .. } => fixed::<Decimal128Type>(column, |units| units as u64),
        Root::Decimal { .. } => {
            Box::new(WideDecimals(column.as_primitive::<Decimal128Type>().values().clone(), column.nulls().cloned()))
        }
        Root::Float => fixed::<Float32Type>(column, |number| number.to_bits().into()),
        Root::Double => fixed::<Float64Type>(column, f64::to_bits),
        Root::Date => fixed::<Date32Type>(column, |day| (day as u32).into()),
        Root::Time => fixed::<Time32SecondType>(column, |second| second as u64 * 1000),
        Root::Timestamp { precision: ..=3, .. } => {
            fixed::<Int64Type>(column, |ticks| ticks.div_euclid(TICKS_PER_MILLI) as u64)
        }
        Root::Timestamp { .. } => {
            Box::new(WideTimestamps(column.as_primitive::<Int64Type>().values().clone(), column.nulls().cloned()))
        }
        Root::Text { .. } => Box::new(Bytes::new(column.as_string::<i32>().clone().into())),
        Root::Array(item) => Box::new(Bytes::new(arrays(column.as_list(), &item.root))),
        Root::Binary { .. } | Root::Other(_) => Box::new(Bytes::new(column.as_binary().clone())),
    }
}

struct Fixed<T: ArrowNativeType, F> {
    values: ScalarBuffer<T>,
    nulls: Option<NullBuffer>,
    bits: F,
}

fn fixed<T: ArrowPrimitiveType>(column: &ArrayRef, bits: impl Fn(T::Native) -> u64 + 'static) -> Box<dyn Cells> {
    Box::new(Fixed { values: column.as_primitive::<T>().values().clone(), nulls: column.nulls().cloned(), bits })
}

impl<T: ArrowNativeType, F: Fn(T) -> u64> Cells for Fixed<T, F> {
    fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    fn is_fixed(&self) -> bool {
        true
    }

    fn extra(&self, _: usize) -> usize {
        0
    }

    #[inline(always)]
    fn slot(&self, row: usize, _: &mut [u8], _: &mut usize) -> u64 {
        (self.bits)(self.values[row])
    }
}

/// Takes `length` bytes, padded to eight, and returns them with a slot that points there.
#[inline(always)]
fn append<'a>(record: &'a mut [u8], used: &mut usize, length: usize) -> (&'a mut [u8], u64) {
    let start = *used;
    *used += length.next_multiple_of(8);
    (&mut record[start..*used], (start as u64) << 32)
}

struct WideDecimals(ScalarBuffer<i128>, Option<NullBuffer>);

impl Cells for WideDecimals {
    fn nulls(&self) -> Option<&NullBuffer> {
        self.1.as_ref()
    }

    fn extra(&self, _: usize) -> usize {
        16
    }

    /// The shortest big-endian two's complement, as `BigInteger.toByteArray` gives it.
    #[inline(always)]
    fn slot(&self, row: usize, record: &mut [u8], used: &mut usize) -> u64 {
        let units = self.0[row];
        let spare = ((units ^ units >> 127).leading_zeros() - 1) / 8;
        let (space, slot) = append(record, used, 16);
        space.copy_from_slice(&(units << (8 * spare)).to_be_bytes());
        slot | u64::from(16 - spare)
    }
}

struct WideTimestamps(ScalarBuffer<i64>, Option<NullBuffer>);

impl Cells for WideTimestamps {
    fn nulls(&self) -> Option<&NullBuffer> {
        self.1.as_ref()
    }

    fn extra(&self, _: usize) -> usize {
        8
    }

    #[inline(always)]
    fn slot(&self, row: usize, record: &mut [u8], used: &mut usize) -> u64 {
        let ticks = self.0[row];
        let (space, slot) = append(record, used, 8);
        space.copy_from_slice(&ticks.div_euclid(TICKS_PER_MILLI).to_le_bytes());
        slot | (ticks.rem_euclid(TICKS_PER_MILLI) * 100) as u64
    }
}

/// Text, binary, and whatever is nested, which is never short enough to lie in its slot.
pub struct Bytes {
    offsets: OffsetBuffer<i32>,
    bytes: Buffer,
    nulls: Option<NullBuffer>,
}

impl Bytes {
    pub fn new(values: BinaryArray) -> Self {
        let (offsets, bytes, nulls) = values.into_parts();
        Self { offsets, bytes, nulls }
    }

    #[inline(always)]
    fn span(&self, row: usize) -> (usize, usize) {
        let ends = &self.offsets[row..row + 2];
        (ends[0] as usize, ends[1].wrapping_sub(ends[0]) as usize)
    }
}

impl Cells for Bytes {
    fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    #[inline(always)]
    fn extra(&self, row: usize) -> usize {
        let (_, length) = self.span(row);
        if length < 8 { 0 } else { length.next_multiple_of(8) }
    }

    #[inline(always)]
    fn slot(&self, row: usize, record: &mut [u8], used: &mut usize) -> u64 {
        let (start, length) = self.span(row);
        let rest = &self.bytes[start..];
        if length < 8 {
            let word = rest.first_chunk().map_or_else(
                || rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
                |word| u64::from_le_bytes(*word),
            );
            return word & !(u64::MAX << (8 * length)) | (0x80 | length as u64) << 56;
        }
        let (value, (space, slot)) = (&rest[..length], append(record, used, length));
        // Two overlapping copies of a fixed size cover the usual lengths without a call.
        match length {
            ..=16 => copy_ends::<8>(value, space),
            17..=32 => copy_ends::<16>(value, space),
            _ => space[..length].copy_from_slice(value),
        }
        slot | length as u64
    }
}

#[inline(always)]
fn copy_ends<const N: usize>(value: &[u8], space: &mut [u8]) {
    let last = value.len() - N;
    space[..N].copy_from_slice(&value[..N]);
    space[last..][..N].copy_from_slice(&value[last..]);
}

/// Each list as a `BinaryArrayData`: the count, null bits in ints, the slots, and the long values.
fn arrays(lists: &ListArray, item: &Root) -> BinaryArray {
    let cells = of(lists.values(), item);
    let width = match item {
        Root::Boolean => 1,
        Root::Integer { bytes } => (*bytes).into(),
        Root::Float | Root::Date | Root::Time => 4,
        _ => 8,
    };
    let encode = |list: usize| {
        let items = lists.offsets()[list] as usize..lists.offsets()[list + 1] as usize;
        let is_valid = |item: &usize| lists.values().is_valid(*item);
        let header = 4 + items.len().div_ceil(32) * 4;
        let mut used = (header + width * items.len()).next_multiple_of(8);
        let mut array = vec![0; used + items.clone().filter(is_valid).map(|item| cells.extra(item)).sum::<usize>()];
        array[..4].copy_from_slice(&(items.len() as u32).to_le_bytes());
        for (index, item) in items.enumerate() {
            if is_valid(&item) {
                let slot = cells.slot(item, &mut array, &mut used).to_le_bytes();
                array[header + width * index..][..width].copy_from_slice(&slot[..width]);
            } else {
                array[4 + index / 8] |= 1 << (index % 8);
            }
        }
        array
    };
    (0..lists.len()).map(|list| lists.is_valid(list).then(|| encode(list))).collect()
}
