//! The common formats, each read for a whole run.

use super::{
    BATCH_BYTES,
    builder::Builder,
    format::Format,
    run::{SLACK, Spots},
};
use crate::{
    bytes::{Input, ones},
    calendar::{FIRST_DAY, LAST_DAY, SECONDS_PER_DAY, TICKS_PER_DAY, TICKS_PER_SECOND},
};

const NULL_DAYDATE: i64 = 3_652_062;
const NULL_SECONDTIME: i64 = 86_402;
const NULL_SECONDDATE: i64 = 315_538_070_401;
const NULL_LONGDATE: i64 = 3_155_380_704_000_000_001;
const DAYS: i64 = (LAST_DAY - FIRST_DAY + 1) as i64;
const FIRST_TICK: i64 = FIRST_DAY as i64 * TICKS_PER_DAY;

/// One column of a run. Each way to read it appends to `out`, and gives the NULLs, with row 0 in bit 0.
#[derive(Clone, Copy)]
struct Values<'a> {
    bytes: &'a [u8],
    starts: &'a [u32],
    nulls: u64,
}

impl Builder {
    /// Does nothing for a rare format, whose values were read as they were found.
    pub fn gather(&mut self, bytes: &[u8], spots: &Spots, rows: usize) {
        let values = Values { bytes, starts: &spots.starts[..rows], nulls: spots.nulls };
        let Self { narrow, wide, huge, out_of_range: odd, .. } = self;
        let (int, long) = (|raw| i64::from(i32::from_le_bytes(raw)), i64::from_le_bytes);
        let nulls = match self.format {
            Format::Text | Format::Binary if spots.has_long => self.long_texts(values),
            Format::Text | Format::Binary => self.short_texts(values, &spots.lengths[..rows]),
            Format::TinyInt => values.flagged(wide, |[byte]| byte.into()),
            Format::SmallInt => values.flagged(wide, |raw| i16::from_le_bytes(raw).into()),
            Format::Int => values.flagged(wide, int),
            Format::BigInt => values.flagged(wide, long),
            Format::Fixed8(_) => values.flagged(huge, |raw| long(raw).into()),
            Format::Fixed12(_) => values.flagged(huge, |raw| i128::from_le_bytes(raw) << 32 >> 32),
            Format::Fixed16(_) => values.flagged(huge, i128::from_le_bytes),
            Format::Real => values.fixed(narrow, |raw| (i32::from_le_bytes(raw), raw == [0xff; 4])),
            Format::Double => values.fixed(wide, |raw| (long(raw), raw == [0xff; 8])),
            Format::Boolean => values.fixed(narrow, |[flag]| (flag.into(), flag == 1)),
            Format::DayDate => {
                values.counted(narrow, int, (DAYS, NULL_DAYDATE, odd), |day| (day as i32).wrapping_add(FIRST_DAY))
            }
            Format::SecondTime => {
                values.counted(narrow, int, (SECONDS_PER_DAY + 1, NULL_SECONDTIME, odd), |second| second as i32)
            }
            Format::SecondDate => {
                values.counted(wide, long, (DAYS * SECONDS_PER_DAY, NULL_SECONDDATE, odd), |second| {
                    second.wrapping_mul(TICKS_PER_SECOND).wrapping_add(FIRST_TICK)
                })
            }
            Format::LongDate => values.counted(wide, long, (DAYS * TICKS_PER_DAY, NULL_LONGDATE, odd), |ticks| {
                ticks.wrapping_add(FIRST_TICK)
            }),
            _ => return,
        };
        self.added(rows, nulls);
    }

    fn long_texts(&mut self, values: Values<'_>) -> u64 {
        for start in values.starts {
            let value = Input(&values.bytes[*start as usize..]).sized().expect("it was found by its length");
            self.bytes.extend(value.unwrap_or_default());
            self.narrow.push(self.bytes.len() as i32);
        }
        values.nulls
    }

    fn short_texts(&mut self, values: Values<'_>, lengths: &[u8]) -> u64 {
        let first = self.bytes.len();
        let end = first + usize::from(lengths.iter().fold(0u16, |sum, length| sum.wrapping_add((*length).into())));
        if end == first {
            self.narrow.resize(self.rows + 1 + lengths.len(), end as i32);
            return values.nulls;
        } else if self.bytes.capacity() < end + SLACK {
            // The rows so far tell what the rest will need.
            let rows = self.rows + lengths.len();
            let rest = end * self.expected_rows.saturating_sub(rows) / rows;
            self.bytes.reserve(end + SLACK + (rest + rest / 8).min(BATCH_BYTES) - first);
        }
        let copy = match usize::from(lengths.iter().fold(0, |bits, length| bits | length)) {
            ..16 => copy_blocks::<16>,
            16..32 => copy_blocks::<32>,
            32..64 => copy_blocks::<64>,
            64..SLACK => copy_blocks::<SLACK>,
            _ => return self.long_texts(values),
        };
        self.bytes.resize(end + SLACK, 0);
        self.narrow.resize(self.rows + 1 + lengths.len(), 0);
        copy(values.bytes, values.starts, lengths, &mut self.bytes, &mut self.narrow[self.rows..]);
        self.bytes.truncate(end);
        values.nulls
    }
}

/// Each value overwrites what the block before it copied too much. `offsets` starts with the first one's.
fn copy_blocks<const N: usize>(bytes: &[u8], starts: &[u32], lengths: &[u8], out: &mut [u8], offsets: &mut [i32]) {
    let mut end = offsets[0] as u32;
    let (lengths, ends) = (&lengths[..starts.len()], &mut offsets[1..][..starts.len()]);
    for row in 0..starts.len() {
        out[end as usize..end as usize + N].copy_from_slice(&block::<N>(bytes, starts[row] as usize + 1));
        end = end.wrapping_add(lengths[row].into());
        ends[row] = end as i32;
    }
}

impl Values<'_> {
    /// For values behind a byte that is 0 for NULL, and is then all there is.
    fn flagged<T: Default, const N: usize>(self, out: &mut Vec<T>, read: impl Fn([u8; N]) -> T) -> u64 {
        let first = out.len();
        out.extend(self.starts.iter().map(|start| read(block(self.bytes, *start as usize + 1))));
        blank(&mut out[first..], self.nulls)
    }

    /// `read` also says whether the value is NULL.
    fn fixed<T: Default + Clone, const N: usize>(self, out: &mut Vec<T>, read: impl Fn([u8; N]) -> (T, bool)) -> u64 {
        let (first, mut nulls) = (out.len(), 0u64);
        out.resize(first + self.starts.len(), T::default());
        let out = &mut out[first..][..self.starts.len()];
        for row in (0..out.len()).rev() {
            let (value, is_null) = read(block(self.bytes, self.starts[row] as usize));
            (out[row], nulls) = (value, nulls << 1 | u64::from(is_null));
        }
        blank(out, nulls)
    }

    /// For dates and times, which count from 1 up to `last`; 0 is the empty date. Sets `odd` at any other number.
    fn counted<T: Default + Clone, const N: usize>(
        self,
        out: &mut Vec<T>,
        read: impl Fn([u8; N]) -> i64,
        (last, null, odd): (i64, i64, &mut bool),
        convert: impl Fn(i64) -> T,
    ) -> u64 {
        let nulls = self.fixed(out, |raw| {
            let count = read(raw).wrapping_sub(1);
            (convert(count), count as u64 >= last as u64)
        });
        *odd |= ones(nulls).any(|row| ![0, null].contains(&read(block(self.bytes, self.starts[row] as usize))));
        nulls
    }
}

/// Zeroes what was read in place of each NULL.
fn blank<T: Default>(values: &mut [T], nulls: u64) -> u64 {
    ones(nulls).for_each(|row| values[row] = T::default());
    nulls
}

#[inline(always)]
fn block<const N: usize>(bytes: &[u8], start: usize) -> [u8; N] {
    bytes[start..start + N].try_into().expect("the slice has this length")
}
