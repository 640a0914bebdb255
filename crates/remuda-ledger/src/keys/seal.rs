//! Encrypts SSH keys for PostgreSQL, with a key that the database never sees.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use remuda_core::Environment;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Salt};
use secrecy::{ExposeSecret, SecretString};

use crate::error::Cause;

const VARIABLE: &str = "REMUDA_STATE_KEY";
const SHORTEST: usize = 32;
const HOW_TO_MAKE: &str = "`openssl rand -base64 32` makes one";

#[derive(Clone)]
pub(crate) struct StateKey(SecretString);

impl StateKey {
    pub fn from_environment(environment: &Environment) -> Result<Option<Self>, String> {
        match environment.var(VARIABLE).map(str::trim) {
            Some(key) if key.len() < SHORTEST => Err(format!(
                "{VARIABLE} needs at least {SHORTEST} random characters; {HOW_TO_MAKE}"
            )),
            key => Ok(key.map(|key| Self(key.into()))),
        }
    }

    pub fn missing() -> Cause {
        Cause::Other(format!(
            "it keeps SSH keys encrypted, and {VARIABLE} is not set. All who use the ledger need \
             the same value; for a new ledger, {HOW_TO_MAKE}"
        ))
    }

    /// Encrypts a secret for one fleet. Returns the nonce and then the ciphertext, in base64.
    pub fn seal(&self, fleet: &str, secret: &SecretString) -> Result<String, Cause> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce)?;
        let mut text = secret.expose_secret().as_bytes().to_vec();
        let sealing = self.cipher().and_then(|cipher| {
            let nonce = Nonce::assume_unique_for_key(nonce);
            cipher.seal_in_place_append_tag(nonce, Aad::from(fleet), &mut text).ok()
        });
        sealing.ok_or_else(|| Cause::Other("an SSH key could not be encrypted".to_owned()))?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &text].concat()))
    }

    pub fn open(&self, fleet: &str, sealed: &str) -> Result<SecretString, Cause> {
        let open = || {
            let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
            let (nonce, text) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            let nonce = Nonce::assume_unique_for_key(*nonce);
            let text = self.cipher()?.open_in_place(nonce, Aad::from(fleet), text).ok()?;
            Some(SecretString::from(str::from_utf8(text).ok()?))
        };
        open().ok_or_else(|| {
            Cause::Other(format!(
                "{VARIABLE} is not the key that fleet `{fleet}`'s SSH key was encrypted with. Set \
                 the right one; `remuda down` works with none"
            ))
        })
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        let secret = Salt::new(HKDF_SHA256, b"remuda").extract(self.0.expose_secret().as_bytes());
        let key = secret.expand(&[b"ssh keys"], &CHACHA20_POLY1305).ok()?;
        Some(LessSafeKey::new(UnboundKey::from(key)))
    }
}
