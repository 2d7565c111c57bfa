//! The limit: a query's replies, read from the socket and dropped.
//!
//! Our client logs in and runs the query through a relay. At its first request for more rows the
//! relay drops it, and repeats that request until the last reply.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use hana_rig::{Db, Options};

use crate::report::Cost;

const MESSAGE_HEADER: usize = 32;
const SEGMENT_HEADER: usize = 24;
const FETCH_NEXT: u8 = 71;
const LAST_PACKET: u8 = 1;

/// The cost of a row, and its bytes.
pub fn drain(options: &Options, query: &str) -> (Cost, f64) {
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let relayed = options.with(&[("port", &relay.local_addr().unwrap().port().to_string())]);
    let mut server = TcpStream::connect(format!("127.0.0.1:{}", options.options["port"])).unwrap();
    server.set_nodelay(true).unwrap();
    let mut buffer = vec![0; 16 << 20];
    let fetch = thread::scope(|scope| {
        scope.spawn(|| Db::new(&relayed, None).try_rows(query).is_err());
        let mut client = relay.accept().unwrap().0;
        drop(relay);
        client.read_exact(&mut buffer[..14]).unwrap();
        server.write_all(&buffer[..14]).unwrap();
        server.read_exact(&mut buffer[..8]).unwrap();
        client.write_all(&buffer[..8]).unwrap();
        loop {
            let request = message(&mut client, &mut buffer);
            if request[MESSAGE_HEADER + 13] == FETCH_NEXT {
                break request.to_vec();
            }
            server.write_all(request).unwrap();
            client.write_all(message(&mut server, &mut buffer)).unwrap();
        }
    });
    let (mut rows, mut bytes) = (0, 0);
    let cost = Cost::of(|| {
        loop {
            server.write_all(&fetch).unwrap();
            let part = &message(&mut server, &mut buffer)[MESSAGE_HEADER + SEGMENT_HEADER..];
            rows += usize::from(u16::from_le_bytes([part[2], part[3]]));
            bytes += part.len();
            if part[1] & LAST_PACKET != 0 {
                break rows;
            }
        }
    });
    (cost, bytes as f64 / rows as f64)
}

fn message<'a>(stream: &mut TcpStream, buffer: &'a mut [u8]) -> &'a [u8] {
    stream.read_exact(&mut buffer[..MESSAGE_HEADER]).unwrap();
    let end = MESSAGE_HEADER + u32::from_le_bytes(buffer[12..16].try_into().unwrap()) as usize;
    stream.read_exact(&mut buffer[MESSAGE_HEADER..end]).unwrap();
    &buffer[..end]
}
