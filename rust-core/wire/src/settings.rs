//! Where the server is, and who logs in.

use std::{fmt, time::Duration};

use crate::{Certificate, Proxy, Tls};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(out, "[{}]:{}", self.host, self.port),
            false => write!(out, "{}:{}", self.host, self.port),
        }
    }
}

/// Text that no log may show.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret(..)")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Credential {
    /// Of HANA's own, or of an LDAP directory.
    Password(Secret),
    /// A JWT, which names the user.
    Token(Secret),
    /// It names the user too.
    Certificate(Certificate),
}

impl Credential {
    pub fn password(&self) -> Option<&str> {
        if let Self::Password(Secret(password)) = self { Some(password) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Ldap,
    Pbkdf2,
    Scram,
    Jwt,
    X509,
}

impl Method {
    pub const ALL: [Self; 5] = [Self::Ldap, Self::Pbkdf2, Self::Scram, Self::Jwt, Self::X509];

    /// Its name in the protocol.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ldap => "LDAP",
            Self::Pbkdf2 => "SCRAMPBKDF2SHA256",
            Self::Scram => "SCRAMSHA256",
            Self::Jwt => "JWT",
            Self::X509 => "X509",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Tried in order, until one answers.
    pub addresses: Vec<Address>,
    /// The tenant to look up.
    pub database: Option<String>,
    /// Whether HANA Cloud is asked for a nearer address.
    pub asks_for_redirect: bool,
    /// A secondary site of system replication is passed over.
    pub needs_primary: bool,
    pub proxy: Option<Proxy>,
    /// Empty if the credential names the user.
    pub user: String,
    pub credential: Credential,
    /// Those that may be offered.
    pub methods: Vec<Method>,
    pub tls: Option<Tls>,
    pub compression: bool,
    pub keepalive: bool,
    pub connect_timeout: Duration,
    /// The longest wait for any reply.
    pub timeout: Option<Duration>,
    /// The name that a DBA sees.
    pub application: String,
}

impl Settings {
    pub fn new(address: Address, user: &str, password: &str) -> Self {
        Self {
            addresses: vec![address],
            database: None,
            asks_for_redirect: true,
            needs_primary: false,
            proxy: None,
            user: user.to_owned(),
            credential: Credential::Password(Secret(password.to_owned())),
            methods: Method::ALL.to_vec(),
            tls: None,
            compression: false,
            keepalive: true,
            connect_timeout: Duration::from_secs(30),
            timeout: None,
            application: env!("CARGO_PKG_NAME").to_owned(),
        }
    }

    /// The methods that suit the credential. LDAP lets the server read the password, so it needs a verified one.
    pub fn offered_methods(&self) -> Vec<Method> {
        let suits = |method: &Method| match (method, &self.credential) {
            (Method::Ldap, Credential::Password(_)) => self.tls.as_ref().is_some_and(Tls::verifies_server),
            (Method::Pbkdf2 | Method::Scram, Credential::Password(_)) => true,
            (Method::Jwt, Credential::Token(_)) | (Method::X509, Credential::Certificate(_)) => true,
            _ => false,
        };
        self.methods.iter().copied().filter(suits).collect()
    }
}
