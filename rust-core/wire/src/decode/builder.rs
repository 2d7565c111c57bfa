//! One column under construction. Values are stored as they come, and checked in bulk at the end.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int64Array,
    ListArray, StringArray, Time32SecondArray,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;

use super::{format::Format, unreadable};
use crate::{
    Kind, Result,
    bytes::{Input, Short},
    calendar::{FIRST_DAY, LAST_DAY, SECONDS_PER_DAY, TICKS_PER_DAY, TICKS_PER_SECOND},
    text,
};

const NULL_DAYDATE: i32 = 3_652_062;
const NULL_SECONDTIME: i32 = 86_402;
const NULL_SECONDDATE: i64 = 315_538_070_401;
const NULL_LONGDATE: i64 = 3_155_380_704_000_000_001;
const DAYS: i64 = (LAST_DAY - FIRST_DAY + 1) as i64;
/// Short text is copied as one block of this size, which needs no call.
const BLOCK: usize = 32;

/// Only the vectors that the format needs are used.
pub struct Builder {
    pub format: Format,
    pub narrow: Vec<i32>,
    pub wide: Vec<i64>,
    pub huge: Vec<i128>,
    pub bytes: Vec<u8>,
    pub items: Option<Box<Builder>>,
    pub null_rows: Vec<u32>,
    out_of_range: bool,
}

impl Builder {
    pub fn new(format: &Format, rows: usize) -> Self {
        let mut builder = Self {
            format: format.clone(),
            narrow: Vec::new(),
            wide: Vec::new(),
            huge: Vec::new(),
            bytes: Vec::new(),
            items: None,
            null_rows: Vec::new(),
            out_of_range: false,
        };
        match format.kind() {
            Kind::Integer | Kind::Double | Kind::Timestamp => builder.wide.reserve_exact(rows),
            Kind::Decimal { .. } => builder.huge.reserve_exact(rows),
            Kind::Real | Kind::Boolean | Kind::Date | Kind::Time => builder.narrow.reserve_exact(rows),
            Kind::Text | Kind::Binary | Kind::FloatingDecimal | Kind::List(_) => {
                builder.narrow.reserve_exact(rows + 1);
                builder.narrow.push(0);
                builder.bytes.reserve_exact(rows * 12 + BLOCK);
            }
        }
        if let Format::Array(item) = format {
            builder.items = Some(Box::new(Self::new(item, 0)));
        }
        builder
    }

    pub fn text_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Reads one value, or returns false for a format that [`Builder::push_rare`] reads.
    #[inline(always)]
    pub fn push_common(&mut self, input: &mut Input<'_>, row: usize) -> std::result::Result<bool, Short> {
        macro_rules! push {
            ($vector:ident, $value:expr) => {{
                let value = $value;
                if value.is_none() {
                    self.null_rows.push(row as u32);
                }
                self.$vector.push(value.unwrap_or(0));
            }};
        }
        macro_rules! flagged {
            ($vector:ident, $value:expr) => {
                push!($vector, if input.u8()? == 0 { None } else { Some($value.into()) })
            };
        }
        // Dates count from 1, and 0 is the empty date.
        macro_rules! counted {
            ($vector:ident, $raw:expr, $null:expr, $count:expr, $convert:expr) => {{
                let raw = $raw;
                let valid = raw > 0 && raw <= $count;
                if !valid {
                    self.out_of_range |= raw != 0 && raw != $null;
                }
                push!($vector, valid.then(|| $convert(raw - 1)))
            }};
        }
        const ORIGIN: i64 = FIRST_DAY as i64 * TICKS_PER_DAY;
        match self.format {
            Format::Text | Format::Binary => {
                match input.length()? {
                    None => self.null_rows.push(row as u32),
                    Some(length) => {
                        let end = self.bytes.len() + length;
                        let block = input.0.first_chunk::<BLOCK>();
                        let value = input.take(length)?;
                        match block {
                            Some(block) if length <= BLOCK => {
                                self.bytes.extend_from_slice(block);
                                self.bytes.truncate(end);
                            }
                            _ => self.bytes.extend_from_slice(value),
                        }
                    }
                }
                self.narrow.push(self.bytes.len() as i32);
            }
            Format::TinyInt => flagged!(wide, input.u8()?),
            Format::SmallInt => flagged!(wide, input.i16()?),
            Format::Int => flagged!(wide, input.i32()?),
            Format::BigInt => flagged!(wide, input.i64()?),
            Format::Fixed8(_) => flagged!(huge, input.i64()?),
            Format::Fixed12(_) => flagged!(huge, i128::from(input.i64()? as u64) | i128::from(input.i32()?) << 64),
            Format::Fixed16(_) => flagged!(huge, i128::from_le_bytes(input.array()?)),
            Format::Real => push!(narrow, Some(input.i32()?).filter(|bits| *bits != -1)),
            Format::Double => push!(wide, Some(input.i64()?).filter(|bits| *bits != -1)),
            Format::Boolean => push!(narrow, Some(i32::from(input.u8()?)).filter(|flag| *flag != 1)),
            Format::DayDate => counted!(narrow, input.i32()?, NULL_DAYDATE, DAYS as i32, |day| day + FIRST_DAY),
            Format::SecondTime => {
                counted!(narrow, input.i32()?, NULL_SECONDTIME, 86_401, |second| { second })
            }
            Format::SecondDate => {
                counted!(wide, input.i64()?, NULL_SECONDDATE, DAYS * SECONDS_PER_DAY, |second| second
                    * TICKS_PER_SECOND
                    + ORIGIN)
            }
            Format::LongDate => {
                counted!(wide, input.i64()?, NULL_LONGDATE, DAYS * TICKS_PER_DAY, |ticks| ticks + ORIGIN)
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The values so far.
    pub fn count(&self) -> usize {
        match self.format.kind() {
            Kind::Text | Kind::Binary | Kind::FloatingDecimal | Kind::List(_) => self.narrow.len() - 1,
            _ => self.narrow.len() + self.wide.len() + self.huge.len(),
        }
    }

    /// Adds to `replaced` the values whose text was invalid.
    pub fn finish(self, replaced: &mut usize) -> Result<ArrayRef> {
        if self.out_of_range {
            return Err(unreadable("holds a date or time outside HANA's range"));
        }
        if i32::try_from(self.bytes.len()).is_err() {
            return Err(unreadable("holds more than 2 GiB in one batch"));
        }
        let rows = self.count();
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            valid.append_n(rows, true);
            self.null_rows.iter().for_each(|row| valid.set_bit(*row as usize, false));
            NullBuffer::new(valid.finish())
        });
        let Self { narrow, wide, huge, bytes, .. } = self;
        Ok(match self.format.kind() {
            Kind::Integer | Kind::Timestamp => Arc::new(Int64Array::new(wide.into(), nulls)),
            Kind::Decimal { scale } => {
                Arc::new(Decimal128Array::new(huge.into(), nulls).with_data_type(DataType::Decimal128(38, scale)))
            }
            Kind::Real => Arc::new(Float32Array::new(ScalarBuffer::from(Buffer::from_vec(narrow)), nulls)),
            Kind::Double => Arc::new(Float64Array::new(ScalarBuffer::from(Buffer::from_vec(wide)), nulls)),
            Kind::Boolean => {
                Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| narrow[row] != 0), nulls))
            }
            Kind::Date => Arc::new(Date32Array::new(narrow.into(), nulls)),
            Kind::Time => Arc::new(Time32SecondArray::new(narrow.into(), nulls)),
            Kind::Binary => {
                Arc::new(BinaryArray::new(OffsetBuffer::new(narrow.into()), Buffer::from_vec(bytes), nulls))
            }
            Kind::Text | Kind::FloatingDecimal => {
                let (offsets, bytes) = (OffsetBuffer::new(narrow.into()), Buffer::from_vec(bytes));
                // CESU-8 without surrogates is UTF-8 already.
                match StringArray::try_new(offsets.clone(), bytes.clone(), nulls.clone()) {
                    Ok(plain) => Arc::new(plain),
                    Err(_) => Arc::new(transcode(&offsets, &bytes, nulls, replaced)),
                }
            }
            Kind::List(item) => {
                let items = self.items.expect("an array's builder has items").finish(replaced)?;
                Arc::new(ListArray::new(Arc::new(item.field("item")), OffsetBuffer::new(narrow.into()), items, nulls))
            }
        })
    }
}

fn transcode(offsets: &[i32], raw: &[u8], nulls: Option<NullBuffer>, replaced: &mut usize) -> StringArray {
    let mut bytes = Vec::with_capacity(raw.len());
    let offsets = OffsetBuffer::from_lengths(offsets.windows(2).map(|bounds| {
        let start = bytes.len();
        let value = &raw[bounds[0] as usize..bounds[1] as usize];
        *replaced += usize::from(text::append_utf8(value, &mut bytes));
        bytes.len() - start
    }));
    StringArray::new(offsets, Buffer::from_vec(bytes), nulls)
}
