//! Bounds-checked reading of little-endian fields.

use crate::Error;

/// A length up to this is one byte, and a higher first byte is a mark.
pub const LONGEST_SHORT_LENGTH: u8 = 245;

/// The input ended early. It has no payload, so that the decoder's hot loop stays in registers.
#[derive(Debug)]
pub struct Short;

impl From<Short> for Error {
    fn from(_: Short) -> Self {
        Self::Protocol("a field is cut short")
    }
}

#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Short> {
        let (head, rest) = self.0.split_at_checked(length).ok_or(Short)?;
        self.0 = rest;
        Ok(head)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Short> {
        let (head, rest) = self.0.split_first_chunk().ok_or(Short)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Result<u8, Short> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline(always)]
    pub fn i16(&mut self) -> Result<i16, Short> {
        self.array().map(i16::from_le_bytes)
    }

    #[inline(always)]
    pub fn i32(&mut self) -> Result<i32, Short> {
        self.array().map(i32::from_le_bytes)
    }

    #[inline(always)]
    pub fn i64(&mut self) -> Result<i64, Short> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline(always)]
    pub fn size16(&mut self) -> Result<usize, Short> {
        Ok(u16::from_le_bytes(self.array()?).into())
    }

    #[inline(always)]
    pub fn size32(&mut self) -> Result<usize, Short> {
        Ok(u32::from_le_bytes(self.array()?) as usize)
    }

    /// The length before a text or binary value, or `None` for NULL.
    #[inline(always)]
    pub fn length(&mut self) -> Result<Option<usize>, Short> {
        match self.u8()? {
            short @ ..=LONGEST_SHORT_LENGTH => Ok(Some(short.into())),
            246 => self.size16().map(Some),
            247 => self.size32().map(Some),
            255 => Ok(None),
            _ => Err(Short),
        }
    }

    /// A text or binary value, or `None` for NULL.
    pub fn sized(&mut self) -> Result<Option<&'a [u8]>, Short> {
        self.length()?.map(|length| self.take(length)).transpose()
    }
}

/// The numbers of the bits that are set.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = std::num::NonZero::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(lowest as usize)
    })
}

/// Appends a value after the length that [`Input::length`] reads.
pub fn put_sized(out: &mut Vec<u8>, value: &[u8]) {
    match value.len() {
        short @ 0..=245 => out.push(short as u8),
        medium @ 246..=0x7fff => {
            out.push(246);
            out.extend((medium as u16).to_le_bytes());
        }
        long => {
            out.push(247);
            out.extend((long as u32).to_le_bytes());
        }
    }
    out.extend(value);
}
