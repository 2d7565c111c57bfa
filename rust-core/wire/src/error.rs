use std::io;

use crate::{Address, ProxyProblem};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to {address}: {source}")]
    Connect { address: String, source: io::Error },
    #[error("the {kind} proxy at {address} {problem}")]
    Proxy { kind: &'static str, address: Address, problem: ProxyProblem },
    #[error("HANA at {from} sent us on to {target}, which is out of reach: {cause}")]
    Redirect { from: Address, target: Address, cause: Box<Error> },
    #[error("the connection to HANA was lost: {0}")]
    Lost(io::Error),
    #[error("HANA did not answer in time")]
    TimedOut,
    #[error("the call was interrupted")]
    Interrupted,
    /// The text is HANA's own, and may quote a value.
    #[error("HANA error {code}: {text}")]
    Server { code: i32, text: String },
    #[error("the reply does not follow HANA's protocol: {0}")]
    Protocol(&'static str),
    /// The peer took the connection, but did not greet as HANA does in plain text.
    #[error("{0} does not answer as a HANA SQL port")]
    Greeting(String),
    #[error("{0} is a secondary site of system replication")]
    Secondary(String),
    #[error("{0}")]
    Login(&'static str),
    #[error("TLS with {address} failed: {problem}")]
    Tls { address: String, problem: TlsProblem },
    #[error("column {column} {problem}")]
    Column { column: String, problem: String },
    #[error("parameter {0} does not fit its type")]
    Parameter(usize),
}

/// What HANA says beside a reply that is no error. The text may quote a value.
#[derive(Debug)]
pub struct Warning {
    pub code: i32,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsProblem {
    #[error("the certificate is not signed by a trusted authority")]
    Untrusted { fingerprint: [u8; 32] },
    #[error("the certificate is for another name")]
    WrongName { fingerprint: [u8; 32] },
    #[error("the certificate has expired or is not yet valid")]
    Expired { fingerprint: [u8; 32] },
    #[error("the certificate has another fingerprint")]
    WrongFingerprint { fingerprint: [u8; 32] },
    #[error("the server did not complete a handshake ({0})")]
    Handshake(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Self::TimedOut,
            _ => Self::Lost(error),
        }
    }
}
