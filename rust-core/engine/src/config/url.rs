//! JDBC URLs and host lists. A URL only sets options, so both ways obey the same rules.
//!
//! No error quotes the URL, since people put passwords there.

use percent_encoding::percent_decode_str;

use super::{
    connect::stays_on_this_machine,
    options::Options,
    url_keys::{self, Use},
};
use crate::model::{Error, Result, names, refuse};

const FORM: &str = "Write it as jdbc:sap://host:30015/?databaseName=HXE&currentschema=SAPHANA.";
const MAX_BYTES: usize = 8192;

pub type Host = (String, Option<u16>);

/// Sets the options that the URL implies, and returns its hosts.
pub fn apply(url: &str, options: &mut Options) -> Result<Vec<Host>> {
    let malformed = |problem: &str| Error::stop(format!("Option 'url' {problem}. {FORM}"));
    if url.len() > MAX_BYTES {
        return Err(malformed("is longer than 8,192 bytes"));
    }
    let rest = match url.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("jdbc:sap") => rest,
        _ => return Err(malformed("must start with jdbc:sap://")),
    };
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let lower = url.to_lowercase().replace(char::is_whitespace, "");
    if location.contains('@') || ["password=", "pwd=", "-----begin"].iter().any(|sign| lower.contains(sign)) {
        refuse!(
            "Option 'url' holds a password or a key, which Flink would print. Use 'password', 'password.env', 'password.file', 'proxy.password' or 'x509.cert-file'. A PEM trust store needs no password."
        );
    }
    let (hosts, path) = location.split_once('/').unwrap_or((location, ""));
    let hosts = parse_hosts(hosts).ok_or_else(|| malformed("has a host or port that cannot be read"))?;
    let (mut encrypt, mut validate) = (None, None);
    for pair in query.split(['&', ';']).map(str::trim).filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').ok_or_else(|| malformed("has a key without a value"))?;
        let (key, value) = (key.trim(), percent_decode_str(value.trim()).decode_utf8_lossy());
        let (shown, spelling): (String, _) = (key.chars().take(40).collect(), format!("url: {key}"));
        let flag =
            || value.to_lowercase().parse::<bool>().map_err(|_| malformed(&format!("needs true or false for {key}")));
        match url_keys::find(key) {
            Some(Use::Option(name)) => options.set(name, &spelling, &value)?,
            Some(Use::Flag(name, [on, off])) => options.set(name, &spelling, if flag()? { on } else { off })?,
            Some(Use::Variable) => {
                options.variables.add(&key[url_keys::VARIABLE.len()..], &value).map_err(Error::stop)?
            }
            Some(Use::Tls) if key.eq_ignore_ascii_case("encrypt") => encrypt = Some(flag()?),
            Some(Use::Tls) => validate = Some(flag()?),
            Some(Use::Only(accepted, reason)) if !accepted.contains(&value.to_lowercase().as_str()) => {
                options.note(format!("Option 'url' has the key '{shown}', which cannot be honoured. {reason}"));
            }
            Some(Use::NoEffect | Use::Only(..)) => options.idle.push(spelling),
            None => {
                let hint = names::suggest(&shown, url_keys::names());
                options.note(format!("Option 'url' has the unknown key '{shown}'.{hint} Remove or correct it."));
            }
        }
    }
    let is_unverified = options.raw("tls.mode").is_some_and(|mode| mode.eq_ignore_ascii_case("require"));
    match (encrypt, validate) {
        (Some(false), _) => options.set("tls.mode", "url: encrypt", "disable")?,
        (Some(true), Some(false)) => options.set("tls.mode", "url: validateCertificate", "require")?,
        (Some(true), Some(true)) => options.set("tls.mode", "url: validateCertificate", "verify")?,
        (None, Some(true)) if is_unverified => options.set("tls.mode", "url: validateCertificate", "verify")?,
        (Some(true), None) if is_unverified => {}
        (Some(true), None) => options.set("tls.mode", "url: encrypt", "verify")?,
        (None, Some(false)) if !options.has("tls.mode") && !stays_on_this_machine(options, &hosts) => {
            options.set("tls.mode", "url: validateCertificate", "require")?;
        }
        (None, _) => {}
    }
    let path = path.trim().trim_end_matches('/');
    if path.contains(['=', '/']) {
        return Err(malformed("needs a question mark before its keys"));
    }
    if !path.is_empty() && !options.has("database-name") {
        options.set("database-name", "url", path)?;
    }
    Ok(hosts)
}

/// `host[:port]`, several of them separated by `;` or `,`.
pub fn parse_hosts(list: &str) -> Option<Vec<Host>> {
    let entries = list.split([';', ',']).map(str::trim).filter(|entry| !entry.is_empty());
    let hosts = entries.map(|entry| {
        let (host, port) = match entry.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(port.trim().parse().ok().filter(|port| *port > 0)?))
            }
            _ => (entry, None),
        };
        let host = host.trim().trim_start_matches('[').trim_end_matches(']');
        let plausible = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
        let plausible = plausible && (!host.contains(':') || host.parse::<std::net::Ipv6Addr>().is_ok());
        plausible.then(|| (host.to_lowercase(), port))
    });
    hosts.collect::<Option<Vec<_>>>().filter(|hosts| !hosts.is_empty())
}
