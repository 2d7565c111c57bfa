//! Finds the server and logs in. A refused proof is never sent again, so one call costs the user one failed
//! attempt at most, however many hosts are listed.

use std::{
    fmt, slice,
    sync::{Mutex, PoisonError},
};

use crate::{
    Address, Error, Interrupter, Method, Result, Settings,
    packet::{Message, Part, PartKind, Request, Setting},
    proof::Prover,
    socket::{Buffer, Socket},
};

const CONNECTION_ID: u8 = 1;
const DISTRIBUTION_MODE: u8 = 15;
const DATA_FORMAT: u8 = 23;
const ARRAY_TYPES: u8 = 36;
const COMPRESSION: u8 = 49;
const IS_CURRENT_SESSION: u8 = 7;
const SITE_TYPE: u8 = 13;
const PRIMARY_SITE: i64 = 1;
const LZ4_SUPPORTED_AND_ENABLED: i64 = 0x300;

/// The targets of redirects that we last got round. Trying one first would cost each login a timeout.
static UNREACHABLE: Mutex<Vec<Address>> = Mutex::new(Vec::new());

/// What client and server have settled on.
#[derive(Clone, Copy, Debug)]
pub struct Agreement {
    pub product_version: u8,
    pub method: Method,
    pub data_format: i64,
    pub is_compressed: bool,
    pub route: Route,
    pub is_secondary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Direct,
    Redirected,
    /// The server sent us to an address that is out of reach, and the listed host served instead.
    AroundRedirect,
}

impl fmt::Display for Agreement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { product_version, method, data_format, is_compressed, route, is_secondary } = self;
        let site = if *is_secondary { ", a secondary site" } else { "" };
        let route = match route {
            Route::Direct => "no redirect",
            Route::Redirected => "redirected",
            Route::AroundRedirect => "redirected to an address that is out of reach",
        };
        let (method, compression) = (method.name(), if *is_compressed { "LZ4" } else { "none" });
        write!(
            out,
            "protocol {product_version}, login {method}, data format {data_format}, compression {compression}, {route}{site}"
        )
    }
}

/// A socket that is logged in, and its connection id.
pub fn login(settings: &Settings, interrupter: &Interrupter) -> Result<(Socket, i64, Agreement)> {
    let (mut addresses, mut secondary) = (settings.addresses.iter(), None);
    loop {
        match (log_in_at_first(&mut addresses, settings, interrupter), secondary) {
            (Ok((_, _, agreement, listed)), _) if agreement.is_secondary && settings.needs_primary => {
                secondary = Some(listed);
                if addresses.len() == 0 {
                    return Err(Error::Secondary(listed.to_string()));
                }
            }
            (Err(Error::Connect { .. } | Error::TimedOut), Some(listed)) => {
                return Err(Error::Secondary(listed.to_string()));
            }
            (outcome, _) => return outcome.map(|(socket, id, agreement, _)| (socket, id, agreement)),
        }
    }
}

/// Also gives the address that has answered, and leaves those after it.
fn log_in_at_first<'a>(
    addresses: &mut slice::Iter<'a, Address>,
    settings: &Settings,
    interrupter: &Interrupter,
) -> Result<(Socket, i64, Agreement, &'a Address)> {
    let prover = Prover::new(settings)?;
    let mut challenged = Err(Error::Login("no host is given"));
    for listed in addresses {
        let reached = Approach { listed, settings, interrupter, offer: prover.offer() }.reach();
        match reached.map(|(challenged, route)| (challenged, route, listed)) {
            last @ (Ok(_) | Err(Error::Interrupted | Error::Server { code: 10, .. })) => {
                challenged = last;
                break;
            }
            // What one host answered says more than that a standby is down.
            Err(Error::Connect { .. } | Error::TimedOut)
                if matches!(challenged, Err(Error::Tls { .. } | Error::Server { .. } | Error::Redirect { .. })) => {}
            failure => challenged = failure,
        }
    }
    let (Challenged { mut socket, challenge }, route, listed) = challenged?;
    let proof = prover.prove(&challenge)?;
    let mut options = vec![
        (DISTRIBUTION_MODE, Setting::Number(0)),
        (DATA_FORMAT, Setting::Number(8)),
        (ARRAY_TYPES, Setting::Flag(true)),
    ];
    if settings.compression {
        options.push((COMPRESSION, Setting::Number(LZ4_SUPPORTED_AND_ENABLED)));
    }
    let client = format!("{}@{}", std::process::id(), settings.application);
    let request = Request::new(Message::Connect)
        .part(PartKind::Authentication, 1, &proof.answer)
        .part(PartKind::ClientId, 1, client.as_bytes())
        .options(PartKind::ConnectOptions, &options);
    let mut buffer = Buffer::default();
    let reply = socket.exchange(request, &mut buffer)?;
    proof.check_server(reply.find(PartKind::Authentication)?.map(|part| part.data))?;
    let granted = reply.get(PartKind::ConnectOptions)?;
    let number = |key| if let Ok(Some(Setting::Number(number))) = granted.option(key) { Some(number) } else { None };
    let id = number(CONNECTION_ID).ok_or(Error::Protocol("the connection has no id"))?;
    let agreement = Agreement {
        product_version: socket.product_version,
        method: proof.method,
        data_format: number(DATA_FORMAT).unwrap_or(0),
        is_compressed: number(COMPRESSION).is_some_and(|flags| flags & LZ4_SUPPORTED_AND_ENABLED != 0),
        route,
        is_secondary: reply.find(PartKind::Topology)?.is_some_and(is_secondary),
    };
    socket.session = buffer.session;
    socket.set_timeout(settings.timeout)?;
    Ok((socket, id, agreement, listed))
}

/// A server without system replication gives 0 or nothing. A topology that we cannot read does not fail the login.
fn is_secondary(topology: Part<'_>) -> bool {
    let is_own = |option: &(u8, Setting)| matches!(option, (IS_CURRENT_SESSION, Setting::Flag(true)));
    let is_later_site =
        |option: &(u8, Setting)| matches!(option, (SITE_TYPE, Setting::Number(site)) if *site > PRIMARY_SITE);
    topology.option_rows().iter().flatten().any(|host| host.iter().any(is_own) && host.iter().any(is_later_site))
}

/// The way from one listed host to the server that challenges us.
struct Approach<'a> {
    listed: &'a Address,
    settings: &'a Settings,
    interrupter: &'a Interrupter,
    offer: Vec<u8>,
}

struct Challenged {
    socket: Socket,
    challenge: Vec<u8>,
}

enum Answer {
    Challenge(Challenged),
    Redirect { target: Address, is_to_tenant: bool },
}

impl Approach<'_> {
    /// Behind a tunnel or a container's mapped port, a redirect names an address that only the server's own network
    /// knows. The listed host may then serve: HANA Cloud if it is not asked for a redirect, and a tenant on its own port.
    fn reach(&self) -> Result<(Challenged, Route)> {
        let database = self.settings.database.as_deref();
        let (target, is_to_tenant) = match self.visit(self.listed, database, self.settings.asks_for_redirect)? {
            Answer::Challenge(challenged) => return Ok((challenged, Route::Direct)),
            Answer::Redirect { target, is_to_tenant } => (target, is_to_tenant),
        };
        let port = if is_to_tenant { target.port } else { self.listed.port };
        let detour = Address { port, ..self.listed.clone() };
        // It must say that it is the tenant, since that port may lead anywhere.
        let go_round = || match (detour != target).then(|| self.visit(&detour, database, false)) {
            Some(Ok(Answer::Challenge(challenged))) => Ok(Some((challenged, Route::AroundRedirect))),
            Some(Err(error @ (Error::Interrupted | Error::Server { code: 10, .. }))) => Err(error),
            _ => Ok(None),
        };
        let unreachable = || UNREACHABLE.lock().unwrap_or_else(PoisonError::into_inner);
        let was_unreachable = unreachable().contains(&target);
        if was_unreachable && let Some(reached) = go_round()? {
            return Ok(reached);
        }
        unreachable().retain(|known| *known != target);
        let cause = match self.visit(&target, None, false) {
            Ok(Answer::Challenge(challenged)) => return Ok((challenged, Route::Redirected)),
            Ok(Answer::Redirect { .. }) => {
                return Err(Error::Login("the server that we were sent to sends us on again"));
            }
            Err(cause @ (Error::Connect { .. } | Error::TimedOut | Error::Greeting(_) | Error::Proxy { .. })) => cause,
            Err(error) => return Err(error),
        };
        if !was_unreachable && let Some(reached) = go_round()? {
            unreachable().push(target);
            return Ok(reached);
        }
        Err(Error::Redirect { from: self.listed.clone(), target, cause: Box::new(cause) })
    }

    fn visit(&self, address: &Address, database: Option<&str>, asks_for_redirect: bool) -> Result<Answer> {
        let socket = Socket::open(address, &self.listed.host, self.settings, self.interrupter)?;
        // No client of SAP's checks the greeting, so an odd one only explains a failure.
        let is_odd = !socket.greets_as_usual();
        self.ask(socket, database, asks_for_redirect).map_err(|error| match error {
            Error::Lost(_) | Error::Protocol(_) | Error::TimedOut if is_odd => Error::Greeting(address.to_string()),
            error => error,
        })
    }

    fn ask(&self, mut socket: Socket, database: Option<&str>, asks_for_redirect: bool) -> Result<Answer> {
        let mut buffer = Buffer::default();
        if let Some(name) = database {
            let request = Request::new(Message::DbConnectInfo)
                .options(PartKind::DbConnectInfo, &[(1, Setting::Text(name.to_owned()))]);
            if let Some(target) = redirect(socket.exchange(request, &mut buffer)?.find(PartKind::DbConnectInfo)?)? {
                return Ok(Answer::Redirect { target, is_to_tenant: true });
            }
        }
        let context = [
            (1, Setting::Text(env!("CARGO_PKG_VERSION").to_owned())),
            (2, Setting::Text(env!("CARGO_PKG_NAME").to_owned())),
            (3, Setting::Text(self.settings.application.clone())),
        ];
        let mut request = Request::new(Message::Authenticate).options(PartKind::ClientContext, &context).part(
            PartKind::Authentication,
            1,
            &self.offer,
        );
        if asks_for_redirect {
            // An empty lookup asks HANA Cloud for a redirect.
            request = request.options(PartKind::DbConnectInfo, &[]);
        }
        socket.send(request)?;
        // A redirect may come with an error beside it.
        let refusal = match socket.receive(&mut buffer) {
            Ok(_) => None,
            Err(error @ Error::Server { .. }) => Some(error),
            Err(error) => return Err(error),
        };
        if let Some(target) = redirect(buffer.reply().find(PartKind::DbConnectInfo)?)? {
            return Ok(Answer::Redirect { target, is_to_tenant: false });
        }
        refusal.map_or(Ok(()), Err)?;
        let challenge = buffer.reply().get(PartKind::Authentication)?.data.to_vec();
        Ok(Answer::Challenge(Challenged { socket, challenge }))
    }
}

fn redirect(part: Option<Part<'_>>) -> Result<Option<Address>> {
    let Some(part) = part else { return Ok(None) };
    Ok(match (part.option(2)?, part.option(3)?, part.option(4)?) {
        (_, _, Some(Setting::Flag(true))) => None,
        (Some(Setting::Text(host)), Some(Setting::Number(port)), _) => {
            u16::try_from(port).ok().map(|port| Address { host, port })
        }
        _ => None,
    })
}
