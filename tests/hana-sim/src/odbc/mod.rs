//! PostgreSQL's protocol in front of the same HANA parser, so that psqlODBC can stand in for SAP's ODBC driver.

mod driver;
mod values;

use crate::bytes::Reader;
use crate::error::{CUT, Error, Result, SILENT, fail};
use crate::pg::push_message;
use crate::server::{Server, TENANT};
use crate::session::{Executed, IDLE_INTERVAL, Prepared, Session};
use crate::text;
use crate::translate::Verb;
use crate::value::Value;
use driver::Piece;
use std::collections::HashMap;
use std::io::Write;
use std::net::TcpStream;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const PROTOCOL_3: i32 = 196_608;
const CANCEL_REQUEST: i32 = 80_877_102;
const LARGEST_MESSAGE: usize = 1 << 30;
const SETTINGS: [(&str, &str); 5] = [
    ("server_version", "15.0"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("standard_conforming_strings", "on"),
    ("integer_datetimes", "on"),
];

/// A piece of a query, with its HANA statement prepared if it has one.
#[derive(Clone)]
struct Statement(Piece, Option<Rc<Prepared>>);

struct Client {
    session: Session,
    out: Vec<u8>,
    in_transaction: bool,
    timeout: Option<Duration>,
    statements: HashMap<String, Statement>,
    portals: HashMap<String, (Statement, Vec<Value>)>,
    /// A cursor that has ended has no id.
    cursors: HashMap<String, (Rc<Prepared>, Option<u64>)>,
}

fn read_body(session: Option<&mut Session>, mut socket: &TcpStream) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    Session::read(session, &mut socket, &mut length)?;
    let length @ 4..=LARGEST_MESSAGE = u32::from_be_bytes(length) as usize else {
        return fail(CUT, "not PostgreSQL's protocol");
    };
    let mut body = vec![0; length - 4];
    Session::read(None, &mut socket, &mut body).map(|()| body)
}

fn read_message(
    mut session: Option<&mut Session>,
    mut socket: &TcpStream,
) -> Result<(u8, Vec<u8>)> {
    let mut tag = [0];
    Session::read(session.as_deref_mut(), &mut socket, &mut tag)?;
    Ok((tag[0], read_body(session, socket)?))
}

/// psqlODBC passes on no native error code, so the text carries HANA's, where SAP's driver has it too.
fn push_error(out: &mut Vec<u8>, severity: &str, error: &Error) {
    let state = if error.code == 10 {
        "28P01"
    } else {
        error.sql_state()
    };
    let message = text::to_unicode(&error.message).replace('\0', " ");
    push_message(out, b'E', |out| {
        out.extend(
            format!(
                "S{severity}\0C{state}\0MGeneral error;{} {message}\0\0",
                error.code
            )
            .bytes(),
        )
    });
}

fn log_in(server: &Arc<Server>, mut socket: &TcpStream) -> Result<Session> {
    let mut settings = HashMap::new();
    loop {
        let body = read_body(None, socket)?;
        let mut reader = Reader(&body);
        match reader.be32()? {
            PROTOCOL_3 => {
                while reader.0.len() > 1 {
                    settings.insert(reader.c_string()?, reader.c_string()?);
                }
                break;
            }
            CANCEL_REQUEST => {
                let link = server.links.lock().get(&reader.be32()?.into()).cloned();
                link.iter()
                    .filter(|link| link.state.lock().running)
                    .for_each(|link| link.cancelled.store(true, SeqCst));
                return fail(CUT, "after a cancel request");
            }
            _ => socket.write_all(b"N")?,
        }
    }
    let user = text::from_unicode(
        &settings
            .get("user")
            .map_or(String::new(), |user| user.to_uppercase()),
    );
    if let Some(name) = settings
        .get("database")
        .filter(|name| !name.eq_ignore_ascii_case(TENANT) && Some(*name) != settings.get("user"))
    {
        return fail(2, format!("database '{name}' not connected"));
    }
    socket.write_all(b"R\0\0\0\x08\0\0\0\x03")?;
    let password = Reader(&read_message(None, socket)?.1).c_string()?;
    server.authenticate(&user, |verifier| verifier.accepts(&password))?;
    let mut session = Session::open(server, &user, socket)?;
    session.set_variable(
        "APPLICATION".into(),
        settings
            .get("application_name")
            .map(|name| text::from_unicode(name)),
    );
    Ok(session)
}

pub fn serve(server: &Arc<Server>, socket: TcpStream) -> Result<()> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(IDLE_INTERVAL))?;
    let mut out = Vec::new();
    let session = match log_in(server, &socket) {
        Ok(session) => session,
        Err(error) if error.ends_session() => return hang_up(None, &socket, error),
        Err(error) => {
            push_error(&mut out, "FATAL", &error);
            return Ok((&socket).write_all(&out)?);
        }
    };
    push_message(&mut out, b'R', |out| out.extend([0; 4]));
    for (name, value) in SETTINGS {
        push_message(&mut out, b'S', |out| {
            out.extend(format!("{name}\0{value}\0").bytes())
        });
    }
    push_message(&mut out, b'K', |out| {
        out.extend([session.link.id as i32, 0].map(i32::to_be_bytes).concat())
    });
    let mut client = Client {
        session,
        out,
        in_transaction: false,
        timeout: None,
        statements: HashMap::new(),
        portals: HashMap::new(),
        cursors: HashMap::new(),
    };
    let (mut tag, mut failed) = (b'S', false);
    loop {
        if matches!(tag, b'S' | b'Q') {
            failed = false;
            push_message(&mut client.out, b'Z', |out| {
                out.push(if client.in_transaction { b'T' } else { b'I' })
            });
        }
        if matches!(tag, b'S' | b'Q' | b'H') {
            server.delay();
            (&socket).write_all(&std::mem::take(&mut client.out))?;
        }
        let body;
        (tag, body) = read_message(Some(&mut client.session), &socket)?;
        match if failed && tag != b'X' {
            Ok(())
        } else {
            client.handle(tag, Reader(&body))
        } {
            Err(error) if error.ends_session() => {
                return hang_up(Some(&mut client.session), &socket, error);
            }
            Err(error) => {
                push_error(&mut client.out, "ERROR", &error);
                failed = true;
            }
            Ok(()) => {}
        }
    }
}

fn hang_up(mut session: Option<&mut Session>, mut socket: &TcpStream, error: Error) -> Result<()> {
    while error.code == SILENT
        && Session::read(session.as_deref_mut(), &mut socket, &mut [0]).is_ok()
    {}
    Err(error)
}

impl Client {
    fn handle(&mut self, tag: u8, mut reader: Reader) -> Result<()> {
        let unknown = || Error::new(1033, "invalid statement id");
        match tag {
            b'Q' => {
                for piece in driver::split(&reader.c_string()?) {
                    let statement = self.prepare(piece)?;
                    self.describe(&statement, false);
                    self.execute(&statement, Vec::new())?;
                }
            }
            b'P' => {
                let (name, mut pieces) = (reader.c_string()?, driver::split(&reader.c_string()?));
                let statement = self.prepare(
                    pieces
                        .pop()
                        .filter(|_| pieces.is_empty())
                        .ok_or_else(|| Error::new(257, "one statement is expected"))?,
                )?;
                self.session
                    .server
                    .count(&self.session.link.user, |usage| usage.prepares += 1);
                self.statements.insert(name, statement);
                push_message(&mut self.out, b'1', |_| {});
            }
            b'B' => {
                let (portal, statement) = (
                    reader.c_string()?,
                    self.statements
                        .get(&reader.c_string()?)
                        .ok_or_else(unknown)?,
                );
                let params = values::params(
                    &mut reader,
                    statement
                        .1
                        .as_ref()
                        .map_or(&[], |prepared| &prepared.plan.params),
                )?;
                self.portals.insert(portal, (statement.clone(), params));
                push_message(&mut self.out, b'2', |_| {});
            }
            b'D' if reader.u8()? == b'S' => {
                let statement = self
                    .statements
                    .get(&reader.c_string()?)
                    .ok_or_else(unknown)?
                    .clone();
                values::describe_params(
                    &mut self.out,
                    statement
                        .1
                        .as_ref()
                        .map_or(&[], |prepared| &prepared.plan.params),
                );
                self.describe(&statement, true);
            }
            b'D' => self.describe(
                &self
                    .portals
                    .get(&reader.c_string()?)
                    .ok_or_else(unknown)?
                    .0
                    .clone(),
                true,
            ),
            b'E' => {
                let (statement, params) = self
                    .portals
                    .remove(&reader.c_string()?)
                    .ok_or_else(unknown)?;
                self.execute(&statement, params)?;
            }
            b'C' => {
                if reader.u8()? == b'S' {
                    self.statements.remove(&reader.c_string()?);
                }
                push_message(&mut self.out, b'3', |_| {});
            }
            b'S' | b'H' => {}
            _ => return fail(CUT, "by the client"),
        }
        self.session.link.state.lock().statements = self
            .statements
            .keys()
            .filter(|name| !name.is_empty())
            .count();
        Ok(())
    }

    fn prepare(&mut self, piece: Piece) -> Result<Statement> {
        let prepared = match &piece {
            Piece::Hana(sql) | Piece::Declare(_, sql) => {
                Some(self.session.prepare(&text::from_unicode(sql))?)
            }
            _ => None,
        };
        Ok(Statement(piece, prepared))
    }

    fn describe(&mut self, statement: &Statement, asked: bool) {
        match statement {
            Statement(Piece::Hana(_), Some(prepared)) if prepared.plan.verb == Verb::Select => {
                values::describe_columns(&mut self.out, &prepared.plan.columns)
            }
            Statement(Piece::Fetch(name, _), _) if self.cursors.contains_key(name) => {
                values::describe_columns(&mut self.out, &self.cursors[name].0.plan.columns)
            }
            Statement(Piece::Canned(name, _), _) => values::describe_text(&mut self.out, name),
            _ if asked => push_message(&mut self.out, b'n', |_| {}),
            _ => {}
        }
    }

    fn execute(&mut self, statement: &Statement, params: Vec<Value>) -> Result<()> {
        let link = self.session.link.clone();
        link.state.lock().deadline = self.timeout.map(|timeout| Instant::now() + timeout);
        let outcome = self.run(statement, params);
        let late = link
            .state
            .lock()
            .deadline
            .take()
            .is_some_and(|deadline| deadline <= Instant::now());
        let tag = outcome.map_err(|error| {
            if late && error.code == 139 {
                Error::new(613, "")
            } else {
                error
            }
        })?;
        push_message(&mut self.out, b'C', |out| {
            out.extend(tag.bytes().chain([0]))
        });
        Ok(())
    }

    /// Returns PostgreSQL's tag for the finished command.
    fn run(
        &mut self,
        Statement(piece, prepared): &Statement,
        params: Vec<Value>,
    ) -> Result<String> {
        if let Some(prepared) = prepared {
            let prepared = self.session.current(prepared)?;
            return Ok(
                match (
                    self.session
                        .execute(&prepared, vec![params], !self.in_transaction, true)?,
                    piece,
                ) {
                    (Executed::Cursor(id), Piece::Declare(name, _)) => {
                        self.cursors.insert(name.clone(), (prepared, Some(id)));
                        "DECLARE CURSOR".into()
                    }
                    (Executed::Cursor(id), _) => {
                        format!("SELECT {}", self.rows(&prepared, id, false, usize::MAX)?.0)
                    }
                    (Executed::Counts(counts), _) => {
                        format!("UPDATE {}", counts.into_iter().sum::<Result<i64>>()?)
                    }
                    (Executed::Done, _) => "DO".into(),
                },
            );
        }
        Ok(match piece {
            Piece::Transaction(verb) => {
                self.in_transaction = *verb == "BEGIN";
                match *verb {
                    "COMMIT" => self.session.commit()?,
                    "ROLLBACK" => self.session.rollback()?,
                    _ => {}
                }
                (*verb).into()
            }
            Piece::Fetch(name, count) => {
                let (prepared, id) = self
                    .cursors
                    .get(name)
                    .cloned()
                    .ok_or_else(|| Error::new(306, name))?;
                let (sent, ended) =
                    id.map_or(Ok((0, true)), |id| self.rows(&prepared, id, true, *count))?;
                self.cursors
                    .insert(name.clone(), (prepared, id.filter(|_| !ended)));
                format!("FETCH {sent}")
            }
            Piece::Close(name) => {
                self.cursors
                    .remove(name)
                    .and_then(|cursor| cursor.1)
                    .map_or(Ok(()), |id| self.session.close_cursor(id))?;
                "CLOSE CURSOR".into()
            }
            Piece::Deallocate(name) => {
                self.statements.remove(name);
                "DEALLOCATE".into()
            }
            Piece::Timeout(millis) => {
                self.timeout = (*millis > 0).then(|| Duration::from_millis(*millis));
                "SET".into()
            }
            Piece::Canned(_, value) => {
                value
                    .iter()
                    .for_each(|value| values::text_row(&mut self.out, value));
                "SHOW".into()
            }
            Piece::Ignored(tag) => (*tag).into(),
            Piece::Hana(_) | Piece::Declare(..) => String::new(),
        })
    }

    /// How many rows it sent, and whether they were the last.
    fn rows(
        &mut self,
        prepared: &Prepared,
        id: u64,
        asked: bool,
        count: usize,
    ) -> Result<(usize, bool)> {
        let mut sent = 0;
        let ended = self.session.fetch(id, asked, count, &mut |row| {
            sent += 1;
            values::row(&mut self.out, &prepared.plan.columns, row).map(|()| true)
        })?;
        Ok((sent, ended))
    }
}
