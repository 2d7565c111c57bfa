//! PostgreSQL's protocol in front of the same HANA parser, so that psqlODBC can stand in for SAP's
//! ODBC driver.

mod driver;
mod requests;
mod values;

use crate::bytes::Reader;
use crate::error::{CUT, Error, Result, SILENT, fail};
use crate::pg::push_message;
use crate::server::{Server, TENANT};
use crate::session::{IDLE_INTERVAL, Session};
use crate::text;
use requests::Client;
use std::collections::HashMap;
use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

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

fn read_body(session: Option<&mut Session>, mut socket: &TcpStream) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    Session::read(session, &mut socket, &mut length)?;
    let length @ 4..=LARGEST_MESSAGE = u32::from_be_bytes(length) as usize else {
        return fail(CUT, "not PostgreSQL's protocol");
    };
    let mut body = vec![0; length - 4];
    Session::read(None, &mut socket, &mut body).map(|()| body)
}

fn read_message(mut session: Option<&mut Session>, mut socket: &TcpStream) -> Result<(u8, Vec<u8>)> {
    let mut tag = [0];
    Session::read(session.as_deref_mut(), &mut socket, &mut tag)?;
    Ok((tag[0], read_body(session, socket)?))
}

/// psqlODBC passes on no native error code, so the text carries HANA's, where SAP's driver has it
/// too.
fn push_error(out: &mut Vec<u8>, severity: &str, error: &Error) {
    let state = if error.code == 10 { "28P01" } else { error.sql_state() };
    let message = text::to_unicode(&error.message).replace('\0', " ");
    push_message(out, b'E', |out| {
        out.extend(format!("S{severity}\0C{state}\0MGeneral error;{} {message}\0\0", error.code).bytes())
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
    let user = text::from_unicode(&settings.get("user").map_or(String::new(), |user| user.to_uppercase()));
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
    session.set_variable("APPLICATION".into(), settings.get("application_name").map(|name| text::from_unicode(name)));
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
        push_message(&mut out, b'S', |out| out.extend(format!("{name}\0{value}\0").bytes()));
    }
    push_message(&mut out, b'K', |out| out.extend([session.link.id as i32, 0].map(i32::to_be_bytes).concat()));
    let mut client = Client::new(session, out);
    let (mut tag, mut failed) = (b'S', false);
    loop {
        if matches!(tag, b'S' | b'Q') {
            failed = false;
            push_message(&mut client.out, b'Z', |out| out.push(if client.in_transaction { b'T' } else { b'I' }));
        }
        if matches!(tag, b'S' | b'Q' | b'H') {
            server.delay();
            (&socket).write_all(&std::mem::take(&mut client.out))?;
        }
        let body;
        (tag, body) = read_message(Some(&mut client.session), &socket)?;
        match if failed && tag != b'X' { Ok(()) } else { client.handle(tag, Reader(&body)) } {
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
    while error.code == SILENT && Session::read(session.as_deref_mut(), &mut socket, &mut [0]).is_ok() {}
    Err(error)
}
