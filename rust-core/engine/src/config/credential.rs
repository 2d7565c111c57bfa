//! What proves who logs in: a password, a token or a certificate.
//!
//! No error quotes an option's value, in case that is the secret itself.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use hana_wire::{Certificate, CertificateProblem, Credential, Method, Secret};

use super::options::Options;
use crate::model::{Error, Result, refuse};

const PASSWORD_FILE_KIB: u64 = 4;
/// A field of the login has at most 64 KiB, and holds a whole chain.
const OTHER_FILE_KIB: u64 = 48;
const PASSWORD_OPTIONS: [&str; 3] = ["password", "password.env", "password.file"];

/// The files that are read again at each login.
#[derive(Clone, Debug, PartialEq)]
pub enum CredentialFiles {
    Password(PathBuf),
    Token(PathBuf),
    /// Without a file of its own, the key is beside the certificate.
    Certificate {
        chain: PathBuf,
        key: Option<PathBuf>,
    },
}

impl CredentialFiles {
    pub fn read(&self) -> Result<Credential> {
        match self {
            Self::Password(path) => {
                let text = read_file("password.file", path, PASSWORD_FILE_KIB)?;
                one_line(text.trim()).map(Credential::Password)
            }
            Self::Token(path) => token(&read_file("jwt.file", path, OTHER_FILE_KIB)?).map(Credential::Token),
            Self::Certificate { chain, key } => {
                let chain = read_file("x509.cert-file", chain, OTHER_FILE_KIB)?;
                let own_key = key.as_ref().map(|key| read_file("x509.key-file", key, OTHER_FILE_KIB)).transpose()?;
                Certificate::from_pem(&chain, own_key.as_ref().unwrap_or(&chain))
                    .map(Credential::Certificate)
                    .map_err(|problem| explain(problem, if key.is_some() { "x509.key-file" } else { "x509.cert-file" }))
            }
        }
    }
}

/// Whether the options ask for a login that names its user itself.
pub fn names_user(options: &Options) -> bool {
    options.has("jwt.file") || options.has("x509.cert-file")
}

/// The credential, if one is given, and the files to read it from again.
pub fn read(options: &Options) -> Result<(Option<Credential>, Option<CredentialFiles>)> {
    let path = |name| options.text(name).map(|path| path.map(PathBuf::from));
    if !options.has("x509.cert-file") {
        options.forbid(&["x509.key-file"], "'x509.cert-file'");
    }
    let given = PASSWORD_OPTIONS.iter().chain(&["jwt.file", "x509.cert-file"]).filter(|name| options.has(name));
    let given = Vec::from_iter(given.map(|name| format!("'{name}'")));
    if given.len() > 1 {
        refuse!("Give only one of {}.", given.join(" and "));
    } else if names_user(options) && options.has("username") {
        refuse!("{} says who logs in. Remove 'username'.", given[0]);
    }
    let files = match (path("password.file")?, path("jwt.file")?, path("x509.cert-file")?) {
        // A pipe can be read only once.
        (Some(pipe), ..) if !pipe.is_file() => return Ok((Some(CredentialFiles::Password(pipe).read()?), None)),
        (Some(path), ..) => CredentialFiles::Password(path),
        (_, Some(path), _) => CredentialFiles::Token(path),
        (.., Some(chain)) => CredentialFiles::Certificate { chain, key: path("x509.key-file")? },
        _ => return Ok((password(options, "password", "password.env")?.map(Credential::Password), None)),
    };
    Ok((Some(files.read()?), Some(files)))
}

/// A password from the option that holds it, or from the one that names its variable.
pub fn password(options: &Options, direct: &str, by_variable: &str) -> Result<Option<Secret>> {
    let password = match (options.raw(direct), options.text(by_variable)?) {
        (None, None) => return Ok(None),
        (Some(password), None) => password.to_owned(),
        (None, Some(variable)) => std::env::var(variable).map_err(|_| {
            Error::stop(format!(
                "Option '{by_variable}' names a variable that is not set. Set it for the JobManager and every TaskManager."
            ))
        })?,
        _ => refuse!("Give only one of '{direct}' and '{by_variable}'."),
    };
    one_line(&password).map(Some)
}

/// The methods that may be offered, in the words of SAP's drivers. Those that we do not have are passed over.
pub fn methods(options: &Options) -> Vec<Method> {
    let named = |word: &str| match word.trim().to_lowercase().as_str() {
        "all" => Some(Method::ALL.to_vec()),
        "password" => Some(vec![Method::Pbkdf2, Method::Scram]),
        "pbkdf2" => Some(vec![Method::Pbkdf2]),
        "ldap" => Some(vec![Method::Ldap]),
        "jwt" => Some(vec![Method::Jwt]),
        "x509" => Some(vec![Method::X509]),
        "saml" | "saplogon" | "kerberos" | "sessioncookie" => Some(Vec::new()),
        _ => None,
    };
    let expected = "must list some of password, pbkdf2, ldap, jwt and x509";
    let listed =
        options.parse("login.methods", expected, |list| list.split(',').map(named).collect::<Option<Vec<_>>>());
    let listed = listed.map(|listed| listed.concat());
    Method::ALL.into_iter().filter(|method| listed.as_ref().is_none_or(|listed| listed.contains(method))).collect()
}

fn read_file(option: &str, path: &Path, most_kib: u64) -> Result<String> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(most_kib << 10))).map_err(|error| {
        Error::stop(format!("Option '{option}' cannot be read: {error}. Every Flink process needs it, as UTF-8 text. Convert a certificate or key in DER to PEM, with openssl x509 or openssl pkey and -inform der."))
    })?;
    if text.contains('\0') {
        refuse!("Option '{option}' names a file that is binary or UTF-16. Save it as UTF-8 text.");
    } else if text.len() as u64 == most_kib << 10 {
        refuse!("Option '{option}' names a file of {most_kib} KiB or more. It must hold nothing else.");
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn one_line(password: &str) -> Result<Secret> {
    let password = password.trim_end_matches(['\r', '\n']);
    if password.is_empty() || password.contains(['\r', '\n', '\0']) {
        refuse!("The password is empty or has several lines. Check 'password', 'password.env' or 'password.file'.");
    }
    Ok(Secret(password.to_owned()))
}

/// A token may have been wrapped into lines, or copied with the word before it in an HTTP header.
fn token(text: &str) -> Result<Secret> {
    let token = String::from_iter(text.split_whitespace().skip_while(|word| word.eq_ignore_ascii_case("bearer")));
    let is_part = |part: &str| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=".contains(&byte));
    if token.split('.').count() != 3 || !token.split('.').all(is_part) {
        refuse!(
            "Option 'jwt.file' names a file that does not hold one JWT. It takes the token alone, whose three parts have dots between them."
        );
    }
    Ok(Secret(token))
}

fn explain(problem: CertificateProblem, key_option: &str) -> Error {
    Error::stop(match problem {
        CertificateProblem::NoCertificate => {
            "Option 'x509.cert-file' names a file without a PEM certificate. Convert a PKCS #12 file with openssl pkcs12 -nodes.".to_owned()
        }
        CertificateProblem::NoKey => format!(
            "Option '{key_option}' names a file without a PEM private key. Put the key beside the certificate, or name its file in 'x509.key-file'."
        ),
        CertificateProblem::EncryptedKey => {
            format!("Option '{key_option}' names an encrypted key. Decrypt it with openssl pkey, into a file that only Flink may read.")
        }
        CertificateProblem::UnusableKey => format!(
            "Option '{key_option}' names a key of a kind that cannot be used. It takes RSA of 2,048 to 4,096 bits, P-256, P-384 or Ed25519."
        ),
        CertificateProblem::OtherKey => format!(
            "The key in '{key_option}' does not belong to the first certificate in 'x509.cert-file'. Put the user's own certificate first."
        ),
    })
}
