//! TLS, with a failure that says which certificate the server showed.

use std::{
    net::TcpStream,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
    StreamOwned,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use sha2::{Digest, Sha256};

use crate::{Address, Error, Result, TlsProblem};

#[derive(Clone, Debug, PartialEq)]
pub enum Trust {
    /// The operating system's authorities.
    System,
    /// The certificates in a PEM file: authorities, or the server's own.
    File(PathBuf),
    /// The one certificate with this SHA-256, whatever its name and dates.
    Fingerprint([u8; 32]),
    /// Encryption without authentication.
    Anyone,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    trust: Trust,
    listed: Arc<[CertificateDer<'static>]>,
    /// The name that the certificate must have: a host, `*.domain`, or `*` for any.
    server_name: Option<String>,
    /// The name that the handshake asks for, by which HANA Cloud finds the instance.
    sni_name: Option<String>,
}

pub(crate) fn provider() -> CryptoProvider {
    // Unlike rustls's default provider, ring builds with a C compiler alone.
    #[allow(deprecated)]
    crypto::ring::default_provider()
}

/// Lines are often indented, after a way through YAML.
pub(crate) fn tidy_pem(pem: &str) -> String {
    Vec::from_iter(pem.trim_start_matches('\u{feff}').lines().map(str::trim)).join("\n")
}

impl Tls {
    /// Fails with the reason why the PEM file is of no use.
    pub fn new(
        trust: Trust,
        server_name: Option<String>,
        sni_name: Option<String>,
    ) -> std::result::Result<Self, String> {
        let listed = match &trust {
            Trust::System => rustls_native_certs::load_native_certs().certs,
            Trust::File(path) => {
                let pem = tidy_pem(&String::from_utf8_lossy(&std::fs::read(path).map_err(|error| error.to_string())?));
                CertificateDer::pem_slice_iter(pem.as_bytes())
                    .collect::<std::result::Result<Vec<_>, _>>()
                    .ok()
                    .filter(|listed| !listed.is_empty())
                    .ok_or("it holds no PEM certificate; one in DER is converted by openssl x509 -inform der")?
            }
            Trust::Fingerprint(_) | Trust::Anyone => Vec::new(),
        };
        Ok(Self { trust, listed: listed.into(), server_name, sni_name })
    }

    /// Whether only the server that was meant can pass.
    pub fn verifies_server(&self) -> bool {
        match self.trust {
            Trust::Anyone => false,
            Trust::Fingerprint(_) => true,
            Trust::System | Trust::File(_) => self.server_name.as_deref() != Some("*"),
        }
    }

    /// The host that is dialled, unless that is only the near end of a tunnel.
    fn sni_name<'a>(&'a self, host: &'a str) -> &'a str {
        let is_nameless = host == "localhost" || host.parse::<std::net::IpAddr>().is_ok();
        let certified = self.server_name.as_deref().filter(|name| is_nameless && !name.starts_with('*'));
        self.sni_name.as_deref().or(certified).unwrap_or(host)
    }

    pub(crate) fn handshake(
        &self,
        address: &Address,
        listed_host: &str,
        mut tcp: TcpStream,
    ) -> Result<StreamOwned<ClientConnection, TcpStream>> {
        let fail = |problem| Error::Tls { address: address.to_string(), problem };
        let handshake = |error: &dyn std::fmt::Display| fail(TlsProblem::Handshake(error.to_string()));
        let provider = Arc::new(provider());
        let names = match self.server_name.as_deref() {
            Some("*") => None,
            // Only a certificate for the whole domain has this name.
            Some(name) => Some(vec![name.replace('*', "any-name-at-all")]),
            // A tenant's address is often an internal one, which its certificate does not name.
            None => Some(vec![address.host.clone(), listed_host.to_owned()]),
        };
        let verifier = Arc::new(Verifier {
            tls: self.clone(),
            names: names.map(|names| names.into_iter().filter_map(|name| name.try_into().ok()).collect()),
            algorithms: provider.signature_verification_algorithms,
            refused: OnceLock::new(),
        });
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| handshake(&error))?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_no_client_auth();
        let name = ServerName::try_from(self.sni_name(&address.host).to_owned()).map_err(|error| handshake(&error))?;
        let mut session = ClientConnection::new(Arc::new(config), name).map_err(|error| handshake(&error))?;
        while session.is_handshaking() {
            if let Err(error) = session.complete_io(&mut tcp) {
                return Err(match verifier.refused.get() {
                    Some((cause, fingerprint)) => fail(self.problem(cause, *fingerprint)),
                    None => match Error::from(error) {
                        Error::Lost(error) => handshake(&error),
                        timeout => timeout,
                    },
                });
            }
        }
        Ok(StreamOwned::new(session, tcp))
    }

    fn problem(&self, cause: &rustls::Error, fingerprint: [u8; 32]) -> TlsProblem {
        use CertificateError::*;
        match cause {
            _ if matches!(self.trust, Trust::Fingerprint(_)) => TlsProblem::WrongFingerprint { fingerprint },
            rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
                TlsProblem::WrongName { fingerprint }
            }
            rustls::Error::InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            ) => TlsProblem::Expired { fingerprint },
            _ => TlsProblem::Untrusted { fingerprint },
        }
    }
}

#[derive(Debug)]
struct Verifier {
    tls: Tls,
    /// The certificate must have one of these, if they are given.
    names: Option<Vec<ServerName<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
    refused: OnceLock<(rustls::Error, [u8; 32])>,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl Verifier {
    fn verify_chain(&self, own: &CertificateDer<'_>, chain: &[CertificateDer<'_>], now: UnixTime) -> Verdict<()> {
        let parsed = ParsedCertificate::try_from(own)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.tls.listed.iter().cloned());
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, chain, now, self.algorithms.all) {
            // A self-signed certificate often claims to be an authority, which no chain may end in.
            // Its dates have passed by then, and the user listed this very certificate.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.tls.listed.iter().any(|listed| listed == own) => {}
            verdict => verdict?,
        }
        match &self.names {
            Some(names) if names.iter().all(|name| verify_server_name(&parsed, name).is_err()) => {
                Err(CertificateError::NotValidForName.into())
            }
            _ => Ok(()),
        }
    }
}

/// rustls's own checks take only X.509 version 3, but a pinned or unchecked certificate may be older.
fn public_key(certificate: &CertificateDer<'_>) -> Verdict<SubjectPublicKeyInfoDer<'static>> {
    let parsed = webpki::anchor_from_trusted_cert(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(webpki::spki_for_anchor(&parsed))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _asked_for: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        let fingerprint: [u8; 32] = Sha256::digest(own).into();
        match &self.tls.trust {
            Trust::Anyone => Ok(()),
            Trust::Fingerprint(wanted) if *wanted == fingerprint => Ok(()),
            Trust::Fingerprint(_) => Err(CertificateError::ApplicationVerificationFailure.into()),
            Trust::System | Trust::File(_) => self.verify_chain(own, chain, now),
        }
        .inspect_err(|cause| {
            self.refused.get_or_init(|| (cause.clone(), fingerprint));
        })
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let mut algorithms = self
            .algorithms
            .mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signature.scheme)
            .flat_map(|(_, algorithms)| *algorithms);
        match algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature.signature()).is_ok()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        crypto::verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
