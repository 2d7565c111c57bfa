//! A checked reader over the bytes of a message.

use crate::error::{Result, fail};

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let Some((head, rest)) = self.0.split_at_checked(count) else {
            return fail(1033, "the message ends too early");
        };
        self.0 = rest;
        Ok(head)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn be16(&mut self) -> Result<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn be32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// A value of PostgreSQL's protocol, where a negative length means NULL.
    pub fn field(&mut self) -> Result<Option<&'a [u8]>> {
        usize::try_from(self.be32()?).ok().map(|length| self.take(length)).transpose()
    }

    pub fn c_string(&mut self) -> Result<String> {
        let length = self.0.iter().position(|&b| b == 0).unwrap_or(self.0.len());
        Ok(String::from_utf8_lossy(&self.take(length + 1)?[..length]).into_owned())
    }
}
