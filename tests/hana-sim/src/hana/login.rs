//! Finding the tenant, choosing a login, the two SCRAM logins, and the connect options.

use super::external::{self, Identity};
use super::packet::{Reply, Request, Setting, part};
use super::rows::Format;
use crate::bytes::Reader;
use crate::error::{Error, Result, fail};
use crate::server::{Server, TENANT};
use crate::session::Session;
use crate::{switches, text};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use std::net::TcpStream;
use std::sync::Arc;

const ROUNDS: u32 = 15_000;
const PBKDF2: &[u8] = b"SCRAMPBKDF2SHA256";
const SCRAM: &[u8] = b"SCRAMSHA256";
const LZ4_SUPPORTED: i32 = 0x100;
const LZ4_ENABLED: i32 = 0x200;

/// A password, salted for each of the two methods.
#[derive(Clone)]
pub struct Verifier {
    salt: [u8; 16],
    scram: [u8; 32],
    pbkdf2: [u8; 32],
}

pub struct Challenge {
    user: String,
    method: &'static [u8],
    client_nonce: Vec<u8>,
    server_nonce: Vec<u8>,
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of random bytes");
    bytes
}

fn hmac(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

impl Verifier {
    pub fn new(password: &str) -> Self {
        let (password, salt) = (text::to_unicode(password), random());
        Self {
            salt,
            scram: hmac(password.as_bytes(), &[&salt]),
            pbkdf2: pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), &salt, ROUNDS),
        }
    }

    pub fn accepts(&self, password: &str) -> bool {
        hmac(password.as_bytes(), &[&self.salt]) == self.scram
    }
}

pub(super) fn read_fields(mut reader: Reader<'_>) -> Result<Vec<&[u8]>> {
    let fields = (0..reader.u16()?).map(|_| {
        let length = match reader.u8()? {
            246 => reader.u16()?.into(),
            247 => reader.u32()? as usize,
            255 => usize::from(reader.be16()? as u16),
            short => short.into(),
        };
        reader.take(length)
    });
    fields.collect()
}

/// go-hdb reads a long field's length only in this form, so that is what HANA must send.
pub(super) fn fields(fields: &[&[u8]]) -> Vec<u8> {
    let mut out = vec![fields.len() as u8, 0];
    for field in fields {
        match field.len() {
            short @ ..=245 => out.push(short as u8),
            long => out.extend([255, (long >> 8) as u8, long as u8]),
        }
        out.extend(*field);
    }
    out
}

fn redirect(reply: &mut Reply, target: &str) -> bool {
    let Some((host, port)) = switches::address(target) else {
        return false;
    };
    reply.options(
        part::DB_CONNECT_INFO,
        &[(4, Setting::Bool(false)), (2, Setting::Text(host.into())), (3, Setting::Int(port.into()))],
    );
    true
}

pub fn find_tenant(server: &Server, request: &Request, reply: &mut Reply) -> Result<()> {
    if let Some(Setting::Text(name)) = request.option(part::DB_CONNECT_INFO, 1)?
        && !name.eq_ignore_ascii_case(TENANT)
    {
        return fail(2, format!("database '{name}' not connected"));
    }
    if !redirect(reply, &server.switch("redirect")) {
        reply.options(part::DB_CONNECT_INFO, &[(4, Setting::Bool(true))]);
    }
    Ok(())
}

/// `None` if the client was sent elsewhere.
pub fn challenge(server: &Server, request: &Request, reply: &mut Reply) -> Result<Option<Challenge>> {
    let elsewhere = server.switch("cloud-redirect");
    if !elsewhere.is_empty() && request.find(part::DB_CONNECT_INFO).is_some() {
        reply.errors(&[&Error::new(2, "connect to another host")]);
        redirect(reply, &elsewhere);
        return Ok(None);
    }
    let given = read_fields(request.reader(part::AUTHENTICATION)?)?;
    let (user, offers) = given.split_first().ok_or_else(|| Error::new(10, ""))?;
    let user = text::from_cesu8(user)?;
    let named =
        user.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"')).map_or(user.to_uppercase(), str::to_owned);
    let offer = |method: &[u8]| offers.chunks_exact(2).find(|offer| offer[0] == method).map(|offer| offer[1]);
    let (user, method, client_nonce, server_nonce, details);
    if let Some(chosen) = external::challenge(server, &named, offer)? {
        (user, method, client_nonce, server_nonce, details) =
            (chosen.user, chosen.method, Vec::new(), chosen.nonce, chosen.details);
    } else {
        let methods: &[&[u8]] = if server.switch("auth") == "scram" { &[SCRAM] } else { &[PBKDF2, SCRAM] };
        let offered = methods.iter().find_map(|method| Some((*method, offer(method)?.to_vec())));
        (method, client_nonce) = offered.ok_or_else(|| Error::new(10, ""))?;
        let salt = server.catalog().users.get(&named).map_or_else(random, |user| user.verifier.salt);
        (user, server_nonce) = (named, random::<48>().to_vec());
        let all: [&[u8]; 3] = [&salt, &server_nonce, &ROUNDS.to_be_bytes()];
        details = fields(&all[..if method == PBKDF2 { 3 } else { 2 }]);
    }
    reply.part(part::AUTHENTICATION, 1, &fields(&[method, &details]));
    Ok(Some(Challenge { user, method, client_nonce, server_nonce }))
}

impl Challenge {
    /// The user who has logged in, and what the server then tells of it.
    fn check(&self, server: &Server, given: &[&[u8]]) -> Result<(String, Vec<u8>)> {
        let Self { user, method, client_nonce, server_nonce } = self;
        if ![PBKDF2, SCRAM].contains(method) {
            return external::check(server, user, method, server_nonce, given);
        }
        let is_local = !matches!(server.identities.lock().get(user), Some(Identity::Ldap(_)));
        let mut server_proof = Vec::new();
        server.authenticate(user, |verifier| {
            let salted = if *method == PBKDF2 { &verifier.pbkdf2 } else { &verifier.scram };
            let key = Sha256::digest(salted);
            let signature = hmac(&Sha256::digest(key), &[&verifier.salt, server_nonce, client_nonce]);
            if *method == PBKDF2 {
                server_proof =
                    fields(&[&hmac(&hmac(salted, &[&verifier.salt]), &[client_nonce, &verifier.salt, server_nonce])]);
            }
            let expected = key.iter().zip(signature).map(|(a, b)| a ^ b);
            is_local
                && matches!(given, [_, used, [_, _, 32, proof @ ..]] if used == method && expected.eq(proof.iter().copied()))
        })?;
        Ok((user.clone(), server_proof))
    }
}

/// The session, its data format, and whether replies are compressed.
pub fn connect(
    server: &Arc<Server>,
    socket: &TcpStream,
    challenge: &Challenge,
    request: &Request,
    reply: &mut Reply,
) -> Result<(Session, Format, bool)> {
    let (user, server_proof) = challenge.check(server, &read_fields(request.reader(part::AUTHENTICATION)?)?)?;
    let number = |key| {
        request
            .option(part::CONNECT_OPTIONS, key)
            .map(|value| if let Some(Setting::Int(number)) = value { number } else { 0 })
    };
    let version = number(23)?.clamp(1, server.switch("data-format").parse().unwrap_or(8));
    let format = Format { version, arrays: request.option(part::CONNECT_OPTIONS, 36)? == Some(Setting::Bool(true)) };
    let wishes = if server.switch("compression") == "on" { number(49)? & (LZ4_SUPPORTED | LZ4_ENABLED) } else { 0 };
    let session = Session::open(server, &user, socket)?;
    reply.part(part::AUTHENTICATION, 1, &fields(&[challenge.method, &server_proof]));
    let mut options = vec![
        (1, Setting::Int(session.link.id as i32)),
        (2, Setting::Bool(true)),
        (11, Setting::Text(TENANT.into())),
        (12, Setting::Int(version)),
        (15, Setting::Int(0)),
        (23, Setting::Int(version)),
        (36, Setting::Bool(format.arrays)),
        (44, Setting::Text(server.switch("version"))),
        (45, Setting::Text(TENANT.into())),
    ];
    options.extend((wishes != 0).then_some((49, Setting::Int(wishes))));
    reply.options(part::CONNECT_OPTIONS, &options);
    // Option 7 marks the session's own host, and 13 is its site's type.
    let host = |site, is_own| {
        [(1, Setting::Text(format!("site-{site}"))), (7, Setting::Bool(is_own)), (13, Setting::Int(site))]
    };
    match server.switch("site").as_str() {
        "single" => reply.option_rows(part::TOPOLOGY, &[&host(0, true)]),
        site => reply.option_rows(part::TOPOLOGY, &[&host(1, site == "primary"), &host(2, site == "secondary")]),
    }
    Ok((session, format, wishes == LZ4_SUPPORTED | LZ4_ENABLED))
}
