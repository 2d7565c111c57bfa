//! Messages, segments, parts and options.

use crate::bytes::Reader;
use crate::error::{Error, Result, fail};
use crate::text;

pub const MESSAGE_HEADER: usize = 32;
const SEGMENT_HEADER: usize = 24;
const HEADERS: usize = MESSAGE_HEADER + SEGMENT_HEADER;
const ERROR_HEADER: usize = 18;
const LARGEST_MESSAGE: usize = 1 << 30;
const COMPRESSED: u8 = 2;
const SMALLEST_COMPRESSED: usize = 10 * 1024;

/// The kinds of parts.
pub mod part {
    pub const COMMAND: u8 = 3;
    pub const RESULT_SET: u8 = 5;
    pub const ERROR: u8 = 6;
    pub const STATEMENT_ID: u8 = 10;
    pub const ROWS_AFFECTED: u8 = 12;
    pub const RESULT_SET_ID: u8 = 13;
    pub const READ_LOB_REQUEST: u8 = 17;
    pub const READ_LOB_REPLY: u8 = 18;
    pub const WRITE_LOB_REQUEST: u8 = 28;
    pub const WRITE_LOB_REPLY: u8 = 30;
    pub const PARAMETERS: u8 = 32;
    pub const AUTHENTICATION: u8 = 33;
    pub const TOPOLOGY: u8 = 15;
    pub const CONNECT_OPTIONS: u8 = 42;
    pub const FETCH_SIZE: u8 = 45;
    pub const PARAMETER_METADATA: u8 = 47;
    pub const RESULT_METADATA: u8 = 48;
    pub const CLIENT_INFO: u8 = 57;
    pub const TRANSACTION_FLAGS: u8 = 64;
    pub const DB_CONNECT_INFO: u8 = 67;
}

pub struct Request<'a> {
    pub kind: u8,
    pub autocommit: bool,
    pub holdable: bool,
    parts: Vec<(u8, Part<'a>)>,
}

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub count: usize,
    pub bytes: &'a [u8],
}

#[derive(Clone, PartialEq)]
pub enum Setting {
    Bool(bool),
    Int(i32),
    Text(String),
    Other,
}

pub fn body_length(header: &[u8; MESSAGE_HEADER]) -> Result<usize> {
    checked_length(&header[12..])
}

fn checked_length(bytes: &[u8]) -> Result<usize> {
    match Reader(bytes).u32()? as usize {
        length @ SEGMENT_HEADER..=LARGEST_MESSAGE => Ok(length),
        length => fail(1033, format!("a message of {length} bytes")),
    }
}

pub fn decompress(header: &[u8; MESSAGE_HEADER], body: &mut Vec<u8>) -> Result<()> {
    if header[22] == COMPRESSED {
        let mut plain = body[..SEGMENT_HEADER].to_vec();
        plain.resize(checked_length(&header[24..])?, 0);
        lz4_flex::block::decompress_into(&body[SEGMENT_HEADER..], &mut plain[SEGMENT_HEADER..])
            .map_err(|error| Error::new(1033, error))?;
        *body = plain;
    }
    Ok(())
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(body);
        let segment = reader.take(SEGMENT_HEADER)?;
        if segment[12] != 1 {
            return fail(1033, "the segment is not a request");
        }
        let mut parts = Vec::new();
        for _ in 0..Reader(&segment[8..]).u16()? {
            let (kind, _, count, big_count, length, _) =
                (reader.u8()?, reader.u8()?, reader.u16()?, reader.u32()?, reader.u32()? as usize, reader.u32()?);
            let count = if count == u16::MAX { big_count as usize } else { count.into() };
            parts.push((kind, Part { count, bytes: reader.take(length)? }));
            reader.take((length.next_multiple_of(8) - length).min(reader.0.len()))?;
        }
        Ok(Self { kind: segment[13], autocommit: segment[14] != 0, holdable: segment[15] & 8 != 0, parts })
    }

    pub fn find(&self, kind: u8) -> Option<Part<'a>> {
        self.parts.iter().find(|part| part.0 == kind).map(|part| part.1)
    }

    pub fn reader(&self, kind: u8) -> Result<Reader<'a>> {
        self.find(kind)
            .map(|part| Reader(part.bytes))
            .ok_or_else(|| Error::new(1033, format!("part {kind} is missing")))
    }

    pub fn option(&self, kind: u8, wanted: u8) -> Result<Option<Setting>> {
        let Some(part) = self.find(kind) else {
            return Ok(None);
        };
        let mut reader = Reader(part.bytes);
        for _ in 0..part.count {
            let key = reader.u8()?;
            let value = match reader.u8()? {
                28 => Setting::Bool(reader.u8()? != 0),
                3 => Setting::Int(reader.u32()? as i32),
                4 | 7 => reader.u64().map(|_| Setting::Other)?,
                29 | 33 => {
                    let length = reader.u16()?;
                    Setting::Text(String::from_utf8_lossy(reader.take(length.into())?).into_owned())
                }
                other => return fail(1033, format!("an option of type {other}")),
            };
            if key == wanted {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}

/// A length-prefixed value, or `None` for NULL.
pub fn read_bytes<'a>(reader: &mut Reader<'a>) -> Result<Option<&'a [u8]>> {
    let length = match reader.u8()? {
        255 => return Ok(None),
        246 => reader.u16()?.into(),
        247 => reader.u32()? as usize,
        short => short.into(),
    };
    reader.take(length).map(Some)
}

pub fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    match bytes.len() {
        length @ ..=245 => out.push(length as u8),
        length @ 246..=32_767 => out.extend([246, length as u8, (length >> 8) as u8]),
        length => out.extend([247].into_iter().chain((length as u32).to_le_bytes())),
    }
    out.extend_from_slice(bytes);
}

/// Its buffer is kept from one reply to the next.
#[derive(Default)]
pub struct Reply {
    pub out: Vec<u8>,
    pub function: u16,
    parts: u16,
    failed: bool,
}

impl Reply {
    pub fn reset(&mut self) {
        self.out.clear();
        self.out.resize(HEADERS, 0);
        (self.function, self.parts, self.failed) = (0, 0, false);
    }

    /// Starts a part, whose payload is then appended to `out`.
    pub fn begin(&mut self, kind: u8) -> usize {
        self.parts += 1;
        self.out.push(kind);
        self.out.extend([0; 15]);
        self.out.len()
    }

    pub fn end(&mut self, start: usize, count: usize, attributes: u8) {
        let length = ((self.out.len() - start) as u32).to_le_bytes();
        let (count, big_count) = i16::try_from(count).map_or((-1, count as u32), |count| (count, 0));
        self.out[start - 15..start].copy_from_slice(
            &[&[attributes][..], &count.to_le_bytes(), &big_count.to_le_bytes(), &length, &length].concat(),
        );
        self.out.resize(self.out.len().next_multiple_of(8), 0);
    }

    pub fn part(&mut self, kind: u8, count: usize, payload: &[u8]) {
        let start = self.begin(kind);
        self.out.extend_from_slice(payload);
        self.end(start, count, 0);
    }

    pub fn options(&mut self, kind: u8, options: &[(u8, Setting)]) {
        self.part(kind, options.len(), &Self::encode_options(options));
    }

    /// A part with a row of options for each host.
    pub fn option_rows(&mut self, kind: u8, rows: &[&[(u8, Setting)]]) {
        let row =
            |row: &&[(u8, Setting)]| [(row.len() as u16).to_le_bytes().to_vec(), Self::encode_options(row)].concat();
        self.part(kind, rows.len(), &rows.iter().flat_map(row).collect::<Vec<_>>());
    }

    fn encode_options(options: &[(u8, Setting)]) -> Vec<u8> {
        let encode = |(key, value): &(u8, Setting)| match value {
            Setting::Bool(flag) => vec![*key, 28, u8::from(*flag)],
            Setting::Int(number) => [&[*key, 3][..], &number.to_le_bytes()].concat(),
            Setting::Text(text) => [&[*key, 29][..], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat(),
            Setting::Other => vec![*key, 28, 0],
        };
        options.iter().flat_map(encode).collect()
    }

    pub fn errors(&mut self, errors: &[&Error]) {
        self.messages(errors, 1);
        self.failed = true;
    }

    pub fn warning(&mut self, warning: &Error) {
        self.messages(&[warning], 0);
    }

    /// A lone error's text is followed by one spare byte; each of several is padded.
    fn messages(&mut self, errors: &[&Error], level: u8) {
        let (start, count) = (self.begin(part::ERROR), errors.len());
        for error in errors {
            let mut message = text::to_cesu8(error.message.as_bytes()).into_owned();
            // The open clients disagree on the padding of an entry that needs none.
            if count > 1 && (ERROR_HEADER + message.len()).is_multiple_of(8) {
                message.push(b' ');
            }
            self.out.extend([error.code, error.position as i32, message.len() as i32].map(i32::to_le_bytes).concat());
            self.out.push(level);
            self.out.extend(error.sql_state().as_bytes());
            self.out.extend(message);
            self.out.resize(if count == 1 { self.out.len() + 1 } else { self.out.len().next_multiple_of(8) }, 0);
        }
        self.end(start, count, 0);
    }

    /// Fills in the headers. Returns whether it compressed the reply.
    pub fn finish(&mut self, session: i64, request: &[u8; MESSAGE_HEADER], compress: bool) -> bool {
        let length = self.out.len() - MESSAGE_HEADER;
        let packed =
            (compress && length >= SMALLEST_COMPRESSED).then(|| lz4_flex::block::compress(&self.out[HEADERS..]));
        let packed = packed.filter(|packed| packed.len() < length * 95 / 100);
        let length = (length as u32).to_le_bytes();
        if let Some(packed) = &packed {
            self.out.truncate(HEADERS);
            self.out.extend(packed);
            self.out[22] = COMPRESSED;
            self.out[24..28].copy_from_slice(&length);
        }
        let sent = ((self.out.len() - MESSAGE_HEADER) as u32).to_le_bytes();
        self.out[..22]
            .copy_from_slice(&[&session.to_le_bytes()[..], &request[8..12], &sent, &length, &[1, 0]].concat());
        let kind = if self.failed { 5 } else { 2 };
        self.out[MESSAGE_HEADER..MESSAGE_HEADER + 16].copy_from_slice(
            &[&length[..], &[0; 4], &self.parts.to_le_bytes(), &[1, 0, kind, 0], &self.function.to_le_bytes()].concat(),
        );
        packed.is_some()
    }
}
