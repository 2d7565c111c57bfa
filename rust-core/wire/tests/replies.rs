//! The whole client against a recorded conversation: as it is, and then corrupted or cut short.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    io::{Read, Write},
    net::{Shutdown, TcpListener},
    thread,
    time::Duration,
};

use hana_wire::{Address, Connection, Error, Fetch, Interrupter, Kind, Result, Settings, Value};
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};

thread_local!(static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) });

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

// SAFETY: both calls go to the system's allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

const TEXT: &[u8] = b"\xe2\x82\xac\xed\xa0\xbd\xed\xb8\x80";
const ONE_AND_A_HALF: &[u8] = b"\x0f\0\0\0\0\0\0\0\0\0\0\0\0\0\x3e\x30";

/// Options, type code, scale, a value's bytes, and the value.
const COLUMNS: &[(u8, u8, i16, &[u8], &str)] = &[
    (2, 1, 0, b"\x01\xff", "255"),
    (2, 2, 0, b"\0", "NULL"),
    (2, 3, 0, b"\x01\xff\xff\xff\xff", "-1"),
    (2, 4, 0, b"\x01\x02\0\0\0\0\0\0\0", "2"),
    (2, 5, i16::MAX, ONE_AND_A_HALF, "1.5"),
    (2, 5, 3, ONE_AND_A_HALF, "1.5"),
    (2, 81, 1, b"\x01\x0f\0\0\0\0\0\0\0", "1.5"),
    (2, 82, 1, b"\x01\x0f\0\0\0\0\0\0\0\0\0\0\0", "1.5"),
    (2, 76, 1, b"\x01\x0f\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", "1.5"),
    (2, 6, 0, b"\0\0\xc0\x3f", "1.5"),
    (2, 7, 0, b"\0\0\0\0\0\0\xf8\x3f", "1.5"),
    (2, 28, 0, b"\x02", "true"),
    (2, 11, 0, b"\x06\xed\xa0\xbd\xed\xb8\x80", "😀"),
    (2, 13, 0, b"\xf6\x02\0\xca\xfe", "CAFE"),
    (2, 55, 0, b"\x02\x847", "0007"),
    (2, 63, 0, b"\x01\0\0\0", "0001-01-01"),
    (2, 64, 0, b"\x81\x51\x01\0", "24:00:00"),
    (2, 62, 0, b"\x02\0\0\0\0\0\0\0", "0001-01-01 00:00:01"),
    (2, 61, 0, b"\x02\0\0\0\0\0\0\0", "0001-01-01 00:00:00.0000001"),
    (2, 14, 0, b"\xe8\x87\x01\x1d", "2024-02-29"),
    (2, 15, 0, b"\x81\x02\xb8\x0b", "01:02:03"),
    (2, 16, 0, b"\xe8\x87\x01\x1d\x81\x02\xb9\x0b", "2024-02-29 01:02:03.001"),
    (0x42, 3, 0, b"\x0a\x02\0\0\0\x01\x07\0\0\0\0", "[7, NULL]"),
    // Its first piece ends inside the emoji, whose start the server is asked for again.
    (2, 26, 0, b"\0\x02\0\0\x03\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0LOCATOR!\x07\0\0\0\xe2\x82\xac\xed\xa0\xbd\xed", "€😀"),
];

/// Each part is its kind, attributes, count and data.
fn message(parts: &[(u8, u8, usize, &[u8])], compressed: bool) -> Vec<u8> {
    let mut body = Vec::new();
    for (kind, attributes, count, data) in parts {
        body.extend([*kind, *attributes, *count as u8, 0, 0, 0, 0, 0]);
        body.extend([(data.len() as u32).to_le_bytes(); 2].concat());
        body.extend(*data);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    let mut headers = [0; 56];
    (headers[0], headers[20], headers[40], headers[44]) = (9, 1, parts.len() as u8, 2);
    if compressed {
        headers[22] = 2;
        headers[24..28].copy_from_slice(&(24 + body.len() as u32).to_le_bytes());
        body = lz4_flex::block::compress(&body);
    }
    headers[12..16].copy_from_slice(&(24 + body.len() as u32).to_le_bytes());
    [&headers[..], &body].concat()
}

/// All that a server says to [`talk`].
fn conversation() -> Vec<u8> {
    let offer = [b"\x02\0\x0bSCRAMSHA256\x44\x02\0\x10".as_slice(), &[1; 16], b"\x30", &[2; 48]].concat();
    let describe = |(options, code, scale, ..): &(u8, u8, i16, &[u8], &str)| {
        [&[*options, *code], &scale.to_le_bytes()[..], &[9], &[0; 19]].concat()
    };
    let columns = Vec::from_iter(COLUMNS.iter().flat_map(describe).chain(*b"\x01C"));
    let row = Vec::from_iter(COLUMNS.iter().flat_map(|column| column.3).copied());
    let piece = message(&[(18, 0, 1, &[b"LOCATOR!\x06\x06\0\0\0\0\0\0", &TEXT[3..]].concat())], false);
    let warning = b"\xaf\x01\0\0\0\0\0\0\x04\0\0\0\0HY000soon\0";
    [
        vec![4, 20, 0, 4, 1, 0, 0, 0],
        message(&[(67, 0, 1, b"\x04\x1c\x01")], false),
        message(&[(33, 0, 1, &offer)], false),
        message(&[(6, 0, 1, warning), (42, 0, 2, b"\x0b\x1d\x03\0HXE\x01\x03\x2a\0\0\0")], false),
        message(
            &[
                (10, 0, 1, &[3; 8]),
                (47, 0, 1, b"\x02\x03\x01\0\0\0\0\0\x0a\0\0\0\0\0\0\0"),
                (48, 0, COLUMNS.len(), &columns),
            ],
            false,
        ),
        message(&[(13, 0, 1, &[4; 8]), (5, 0, 1, &row)], false),
        piece.clone(),
        message(&[(5, 0x11, 2, &row.repeat(2))], true),
        piece.clone(),
        piece,
        message(&[], false),
        message(&[(12, 0, 1, &[5, 0, 0, 0])], false),
    ]
    .concat()
}

fn talk(settings: &Settings) -> Result<Vec<Vec<String>>> {
    let mut connection = Connection::open(settings, &Interrupter::default())?;
    let mut rows = connection.query("SELECT", &[1.into()], Fetch::default())?;
    let mut all = Vec::new();
    while let Some(batch) = rows.next_batch()? {
        let cells = || batch.rows.columns().iter().zip(batch.rows.schema_ref().fields());
        let row = |row| cells().map(|(column, field)| Value::at(column, &Kind::of(field), row).to_string()).collect();
        all.extend((0..batch.rows.num_rows()).map(row));
    }
    drop(rows);
    connection.execute("DELETE", &[])?;
    Ok(all)
}

/// The client's outcome, and all that it sent.
fn replay(replies: &[u8]) -> (Result<Vec<Vec<String>>>, Vec<u8>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = Address { host: "127.0.0.1".to_owned(), port: listener.local_addr().unwrap().port() };
    let settings = Settings {
        database: Some("HXE".to_owned()),
        timeout: Some(Duration::from_secs(60)),
        ..Settings::new(address, "USER", "password")
    };
    thread::scope(|scope| {
        let server = scope.spawn(|| {
            let (mut socket, mut requests) = (listener.accept().unwrap().0, Vec::new());
            // The client may hang up at any point.
            let _ = socket.write_all(replies).and_then(|()| socket.shutdown(Shutdown::Write));
            let _ = socket.read_to_end(&mut requests);
            requests
        });
        LARGEST_ALLOCATION.set(0);
        let outcome = talk(&settings);
        assert!(LARGEST_ALLOCATION.get() <= 2 << 20, "{} bytes at once", LARGEST_ALLOCATION.get());
        assert!(!matches!(outcome, Err(Error::TimedOut)));
        (outcome, server.join().unwrap())
    })
}

#[test]
fn the_conversation_is_read_whole() {
    let row = Vec::from_iter(COLUMNS.iter().map(|column| column.4));
    assert_eq!(replay(&conversation()).0.unwrap(), [&row[..]; 3]);
}

#[test]
fn requests_are_framed_as_saps_clients_frame_them() {
    let requests = replay(&conversation()).1;
    let (greeting, mut rest) = requests.split_at(14);
    assert_eq!(greeting, [255, 255, 255, 255, 4, 20, 0, 4, 1, 0, 0, 1, 1, 1]);
    let size = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[at..][..4].try_into().unwrap()) as usize;
    let mut seen = Vec::new();
    while !rest.is_empty() {
        let request;
        (request, rest) = rest.split_at(32 + size(rest, 12));
        let (mut parts, mut kinds) = (&request[56..], Vec::new());
        while !parts.is_empty() {
            assert_eq!(size(parts, 12), parts.len(), "a part's size is the room that is left");
            if parts[0] == 17 {
                assert_eq!(size(parts, 24), 2, "a LOB goes on behind its last whole character");
            }
            kinds.push(parts[0]);
            parts = &parts[16 + size(parts, 8).next_multiple_of(8)..];
        }
        // The session, then the type, the commit flag and the options, then the parts.
        seen.push(format!("{} {:?} {kinds:?}", request[0], &request[45..48]));
    }
    let lob = "9 [16, 0, 0] [17]";
    let expected = [
        "0 [82, 0, 0] [67]",
        "0 [65, 0, 0] [29, 33, 67]",
        "0 [66, 0, 0] [33, 35, 42]",
        "9 [3, 0, 8] [3, 57]",
        "9 [13, 0, 8] [10, 32]",
        lob,
        "9 [71, 0, 0] [13, 45]",
        lob,
        lob,
        "9 [67, 0, 0] []",
        "9 [2, 1, 8] [3]",
        "9 [77, 0, 0] []",
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_conversation_that_is_cut_anywhere_is_an_error() {
    let whole = conversation();
    for length in 0..whole.len() {
        assert!(replay(&whole[..length]).0.is_err(), "{length}");
    }
}

proptest! {
    #![proptest_config(Config {
        cases: if std::env::var_os("HANA_CDC_FULL").is_some() { 200_000 } else { 5000 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    /// The protocol has no checksum, so a changed value may pass; [`replay`] checks the rest.
    #[test]
    fn corruption_causes_no_panic_hang_or_huge_allocation(
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), 0..3u8, Just(0x7f), 0xf6..=0xffu8], 1..5usize), 1..4)
    ) {
        let mut replies = conversation();
        for (at, byte, run) in edits {
            let at = at.index(replies.len());
            replies[at..].iter_mut().take(run).for_each(|old| *old = byte);
        }
        let _ = replay(&replies);
    }
}
