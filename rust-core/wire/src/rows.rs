//! A cursor. The next reply is on its way while this one is decoded, and only one is ever held.

use std::{ops::Range, sync::Arc};

use crate::{
    Batch, Connection, Error, Result,
    bytes::Input,
    decode::{LobSource, Plan},
    packet::{Message, PartKind, Request},
    socket::{Buffer, Socket},
};

/// What a reply may hold if every value has its full declared length.
const REPLY_BYTES: usize = 10 << 20;
const LOB_PIECE: i32 = 256 << 10;
const LAST_PACKET: u8 = 0x01;
const CLOSED: u8 = 0x10;
const LAST_LOB_PIECE: u8 = 0x04;

/// How much to ask for at a time.
#[derive(Clone, Copy, Debug)]
pub struct Fetch {
    pub rows: usize,
    /// A bound on a row's bytes, from a caller who knows better than the result's declared types.
    pub row_bytes: Option<usize>,
}

impl Default for Fetch {
    fn default() -> Self {
        Self { rows: 10_000, row_bytes: None }
    }
}

/// Read it to its end or [`close`](Rows::close) it; dropping it earlier costs the connection.
pub struct Rows<'a> {
    connection: &'a mut Connection,
    plan: Arc<Plan>,
    id: [u8; 8],
    fetch_rows: i32,
    /// The undecoded bytes of the current reply, and the rows in them.
    unread: Range<usize>,
    rows_left: usize,
    attributes: u8,
    in_flight: bool,
    /// As node-hdb does under auto-commit, so that no fetch leaves a transaction open.
    commit_each: bool,
    commit_at_end: bool,
}

impl<'a> Rows<'a> {
    pub(crate) fn open(
        connection: &'a mut Connection,
        plan: Arc<Plan>,
        fetch: Fetch,
        commit_each: bool,
        commit_at_end: bool,
    ) -> Result<Self> {
        let id = Input(connection.buffer.reply().get(PartKind::ResultSetId)?.data).array()?;
        let row_bytes = fetch.row_bytes.unwrap_or(plan.max_row_bytes()).max(1);
        let fetch_rows = fetch.rows.min(REPLY_BYTES / row_bytes).max(1) as i32;
        let mut rows = Self {
            connection,
            plan,
            id,
            fetch_rows,
            unread: 0..0,
            rows_left: 0,
            attributes: 0,
            in_flight: false,
            commit_each,
            commit_at_end,
        };
        if rows.connection.buffer.reply().find(PartKind::ResultSet)?.is_some() {
            rows.adopt_reply()?;
        }
        Ok(rows)
    }

    /// The next rows, never none of them, or `None` at the end.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        while self.rows_left == 0 {
            if self.attributes & LAST_PACKET != 0 {
                return self.finish().map(|()| None);
            }
            self.ask()?;
            self.in_flight = false;
            self.connection.socket.receive(&mut self.connection.buffer)?;
            self.adopt_reply()?;
        }
        let Connection { socket, buffer, .. } = &mut *self.connection;
        let mut input = Input(&buffer.reply().0[self.unread.clone()]);
        let mut lobs = Lobs { socket, buffer: Buffer::default() };
        let batch = self.plan.decode(&mut input, self.rows_left, &mut lobs)?;
        self.unread.start = self.unread.end - input.0.len();
        self.rows_left -= batch.rows.num_rows();
        if self.rows_left == 0 && !self.unread.is_empty() {
            return Err(Error::Protocol("the rows do not match their description"));
        }
        Ok(Some(batch))
    }

    pub fn close(mut self) -> Result<()> {
        if std::mem::take(&mut self.in_flight) {
            let reply = self.connection.socket.receive(&mut self.connection.buffer)?;
            self.attributes = reply.get(PartKind::ResultSet)?.attributes;
        }
        self.finish()
    }

    fn adopt_reply(&mut self) -> Result<()> {
        let part = self.connection.buffer.reply().get(PartKind::ResultSet)?;
        if part.count > part.data.len() {
            return Err(Error::Protocol("a reply counts more rows than it holds"));
        }
        self.unread = part.offset..part.offset + part.data.len();
        self.rows_left = part.count;
        self.attributes = part.attributes;
        // Reading a LOB needs the line free.
        if self.attributes & LAST_PACKET == 0 && !self.plan.has_lobs() {
            self.ask()?;
        }
        Ok(())
    }

    fn ask(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.in_flight, true) {
            return Ok(());
        }
        let request = Request::new(Message::FetchNext)
            .committing(self.commit_each)
            .part(PartKind::ResultSetId, 1, &self.id)
            .part(PartKind::FetchSize, 1, &self.fetch_rows.to_le_bytes());
        self.connection.socket.send(request)
    }

    fn finish(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.attributes, LAST_PACKET | CLOSED) & CLOSED == 0 {
            let request = Request::new(Message::CloseResultSet).part(PartKind::ResultSetId, 1, &self.id);
            self.connection.call(request)?;
        }
        if std::mem::take(&mut self.commit_at_end) {
            self.connection.commit()?;
        }
        Ok(())
    }
}

impl Drop for Rows<'_> {
    fn drop(&mut self) {
        if self.in_flight {
            self.connection.socket.abandon();
        }
    }
}

struct Lobs<'a> {
    socket: &'a mut Socket,
    buffer: Buffer,
}

impl LobSource for Lobs<'_> {
    fn piece(&mut self, locator: [u8; 8], offset: usize) -> Result<(&[u8], bool)> {
        let mut data = locator.to_vec();
        data.extend((offset as i64 + 1).to_le_bytes());
        data.extend(LOB_PIECE.to_le_bytes());
        data.extend([0; 4]);
        let request = Request::new(Message::ReadLob).part(PartKind::ReadLobRequest, 1, &data);
        let reply = self.socket.exchange(request, &mut self.buffer)?;
        let mut input = Input(reply.get(PartKind::ReadLobReply)?.data);
        let (answered, options, length) = (input.array()?, input.u8()?, input.size32()?);
        if answered != locator {
            return Err(Error::Protocol("a piece belongs to another LOB"));
        }
        input.take(3)?;
        Ok((input.take(length)?, options & LAST_LOB_PIECE != 0))
    }
}
