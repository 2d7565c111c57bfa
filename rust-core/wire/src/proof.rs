//! What each login method offers, and how it answers the server's challenge.

use cbc::cipher::{BlockModeEncrypt, KeyIvInit, block_padding::Pkcs7};
use hmac::{Hmac, KeyInit, Mac};
use rsa::{Oaep, PublicKey, pkcs8::DecodePublicKey};
use sha2::{Digest, Sha256};

use crate::{
    Certificate, Credential, Error, Method, Result, Secret, Settings,
    bytes::{Input, LONGEST_SHORT_LENGTH},
    text::to_cesu8,
};

/// Fewer would let a false server guess the password cheaply; more would let it hold a thread.
const ROUNDS: std::ops::RangeInclusive<u32> = 15_000..=10_000_000;
const NONCE_BYTES: usize = 64;
const LDAP_CAPABILITIES: [u8; 8] = [1, 0, 0, 0, 0, 0, 0, 0];

/// The client's side of one login.
pub struct Prover<'a> {
    settings: &'a Settings,
    methods: Vec<Method>,
    nonce: [u8; NONCE_BYTES],
}

pub struct Proof {
    pub method: Method,
    /// The content of the second request.
    pub answer: Vec<u8>,
    /// What the server owes us under PBKDF2.
    server_proof: Option<[u8; 32]>,
}

impl<'a> Prover<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        Ok(Self { settings, methods: settings.offered_methods(), nonce: random()? })
    }

    /// The content of the first request.
    pub fn offer(&self) -> Vec<u8> {
        let mut fields = vec![to_cesu8(&self.settings.user).into_owned()];
        for method in &self.methods {
            let opening = match (method, &self.settings.credential) {
                (Method::Ldap, _) => join(&[&self.nonce[..], &LDAP_CAPABILITIES[..]]),
                (_, Credential::Password(_)) => self.nonce.to_vec(),
                (_, Credential::Token(Secret(token))) => token.clone().into(),
                (_, Credential::Certificate(_)) => Vec::new(),
            };
            fields.extend([method.name().into(), opening]);
        }
        join(&fields)
    }

    /// Answers the server's reply to the offer, and only by a method that was offered.
    pub fn prove(&self, reply: &[u8]) -> Result<Proof> {
        let [chosen, challenge, ..] = split(reply)?[..] else {
            return Err(Error::Protocol("the login has no challenge"));
        };
        let method = self.methods.iter().copied().find(|method| method.name().as_bytes() == chosen);
        let method = method.ok_or(Error::Login("the server asks for a login method that was not offered"))?;
        let user = to_cesu8(&self.settings.user);
        let (user, proof, server_proof) = match (method, &self.settings.credential) {
            (Method::Ldap, Credential::Password(password)) => (&*user, self.ldap(password, challenge)?, None),
            (_, Credential::Password(password)) => {
                let (proof, server_proof) = self.scram(password, method, challenge)?;
                (&*user, join(&[proof]), server_proof)
            }
            // The challenge is the name of the token's user.
            (_, Credential::Token(_)) => (challenge, Vec::new(), None),
            (_, Credential::Certificate(certificate)) => (&[][..], signed_chain(certificate, challenge)?, None),
        };
        Ok(Proof { method, answer: join(&[user, chosen, &proof]), server_proof })
    }

    /// Our proof, and the one that the server owes us under PBKDF2.
    fn scram(&self, password: &Secret, method: Method, challenge: &[u8]) -> Result<([u8; 32], Option<[u8; 32]>)> {
        let password = password.0.as_bytes();
        let (salt, theirs, salted) = match (method, &split(challenge)?[..]) {
            (Method::Scram, [salt, theirs]) => (*salt, *theirs, hmac(password, &[salt])),
            (Method::Pbkdf2, [salt, theirs, rounds]) => {
                let rounds = u32::from_be_bytes(Input(rounds).array()?);
                if !ROUNDS.contains(&rounds) {
                    return Err(Error::Login("the server asks for an unsafe number of PBKDF2 rounds"));
                }
                (*salt, *theirs, pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password, salt, rounds))
            }
            _ => return Err(ODD_CHALLENGE),
        };
        let key = Sha256::digest(salted);
        let signature = hmac(&Sha256::digest(key), &[salt, theirs, &self.nonce]);
        let proof = std::array::from_fn(|at| key[at] ^ signature[at]);
        let expected = (method == Method::Pbkdf2).then(|| hmac(&hmac(&salted, &[salt]), &[&self.nonce, salt, theirs]));
        Ok((proof, expected))
    }

    /// A new key under the server's public one, and the password under that key.
    fn ldap(&self, password: &Secret, challenge: &[u8]) -> Result<Vec<u8>> {
        let [ours, theirs, public_key, [1, ..], ..] = split(challenge)?[..] else { return Err(ODD_CHALLENGE) };
        if ours != self.nonce || theirs.len() != NONCE_BYTES {
            return Err(ODD_CHALLENGE);
        }
        let public_key = String::from_utf8_lossy(public_key);
        let public_key =
            PublicKey::from_public_key_pem(public_key.trim_end_matches('\0')).map_err(|_| ODD_CHALLENGE)?;
        let key = random::<32>()?;
        let sealed_key = public_key
            .encrypt(
                &mut rsa::rand_core::UnwrapErr(getrandom::SysRng),
                Oaep::<sha1::Sha1>::new(),
                &[&key, theirs].concat(),
            )
            .map_err(|_| ODD_CHALLENGE)?;
        let cipher = cbc::Encryptor::<aes::Aes256>::new_from_slices(&key, &theirs[..16]).map_err(|_| ODD_CHALLENGE)?;
        Ok(join(&[sealed_key, cipher.encrypt_padded_vec::<Pkcs7>(&[password.0.as_bytes(), &[0], theirs].concat())]))
    }
}

const ODD_CHALLENGE: Error = Error::Login("the server's challenge is not what its login method calls for");

impl Proof {
    pub fn check_server(&self, reply: Option<&[u8]>) -> Result<()> {
        let Some(expected) = &self.server_proof else { return Ok(()) };
        let fields = split(reply.ok_or(Error::Protocol("a part is missing"))?)?;
        match split(fields.get(1).copied().unwrap_or_default()).ok() == Some(vec![&expected[..]]) {
            true => Ok(()),
            false => Err(Error::Login("the server could not prove that it knows the user")),
        }
    }
}

fn signed_chain(certificate: &Certificate, nonce: &[u8]) -> Result<Vec<u8>> {
    if nonce.len() < NONCE_BYTES {
        return Err(ODD_CHALLENGE);
    }
    let chain = certificate.chain();
    let signature = certificate.sign(&[&chain.concat(), nonce].concat())?;
    let issuers = if chain.len() > 1 { join(&chain[1..]) } else { Vec::new() };
    Ok(join(&[chain[0], &issuers, &signature]))
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|_| Error::Login("the system has no random numbers"))?;
    Ok(bytes)
}

fn hmac(key: &[u8], pieces: &[&[u8]]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    pieces.iter().for_each(|piece| mac.update(piece));
    mac.finalize().into_bytes().into()
}

/// No field is near 64 KiB, since the files that they come from are smaller.
fn join(fields: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut out = (fields.len() as u16).to_le_bytes().to_vec();
    for field in fields.iter().map(AsRef::as_ref) {
        match u8::try_from(field.len()) {
            Ok(short @ ..=LONGEST_SHORT_LENGTH) => out.push(short),
            _ => out.extend([246].into_iter().chain((field.len() as u16).to_le_bytes())),
        }
        out.extend(field);
    }
    out
}

fn split(data: &[u8]) -> Result<Vec<&[u8]>> {
    let mut input = Input(data);
    // Counts are tiny, and come in either byte order.
    let [low, high] = input.array()?;
    (0..low.max(high))
        .map(|_| {
            let length = match input.length()? {
                Some(length) => length,
                None => u16::from_be_bytes(input.array()?).into(),
            };
            Ok(input.take(length)?)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Address, Tls, Trust,
        vectors::{unhex, vectors},
    };

    #[test]
    #[cfg_attr(not(has_vectors), ignore = "needs recorded bytes that are not part of the project")]
    fn proofs_equal_the_vectors_of_other_clients() {
        for case in vectors("/scram").as_array().unwrap() {
            let settings =
                Settings::new(Address { host: "db".into(), port: 1 }, "U", case["password"].as_str().unwrap());
            let nonce = unhex(&case["clientChallenge"]).try_into().unwrap();
            let mut challenge = vec![unhex(&case["salt"]), unhex(&case["serverChallenge"])];
            challenge.extend(case["rounds"].as_u64().map(|rounds| (rounds as u32).to_be_bytes().to_vec()));
            let reply = join(&[case["method"].as_str().unwrap().as_bytes(), &join(&challenge)]);
            let proof = Prover { nonce, ..Prover::new(&settings).unwrap() }.prove(&reply).unwrap();
            assert_eq!(split(&proof.answer).unwrap()[2], join(&[unhex(&case["clientProof"])]));
            assert_eq!(proof.server_proof.map(Vec::from), case.get("serverProof").map(unhex));
        }
        let settings = Settings::new(Address { host: "db".into(), port: 1 }, "U", "P");
        let proof = Prover::new(&settings).unwrap().prove(&unhex(&vectors("/authenticateReplyPart/hex")));
        assert_eq!(proof.unwrap().method, Method::Scram);
    }

    #[test]
    fn a_long_field_is_marked_as_in_a_result() {
        assert_eq!(join(&[[7; 300]])[..6], [1, 0, 246, 44, 1, 7]);
    }

    #[test]
    fn only_a_verified_server_is_offered_ldap_or_answered_by_it() {
        let pinned = Trust::Fingerprint([0; 32]);
        for (trust, name, is_verified) in [
            (None, None, false),
            (Some(Trust::Anyone), None, false),
            (Some(Trust::System), Some("*"), false),
            (Some(Trust::System), None, true),
            (Some(pinned), None, true),
        ] {
            let tls = trust.map(|trust| Tls::new(trust, name.map(str::to_owned), None).unwrap());
            let settings = Settings { tls, ..Settings::new(Address { host: "db".into(), port: 1 }, "U", "P") };
            let prover = Prover::new(&settings).unwrap();
            assert_eq!(split(&prover.offer()).unwrap().contains(&&b"LDAP"[..]), is_verified);
            let refusal = prover.prove(&join(&[&b"LDAP"[..], &[0, 0]])).err().unwrap().to_string();
            assert_eq!(refusal.contains("not offered"), !is_verified, "{refusal}");
        }
    }
}
