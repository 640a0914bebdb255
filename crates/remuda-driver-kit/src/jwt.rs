//! The JSON Web Token with which a service account proves that it has its key.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::Result;
use crate::errors::denied;

/// Signs `claims` with RS256. They get an `iat` of now, and an `exp` so many `seconds` later.
pub fn sign(key_pem: &str, key_id: &str, mut claims: Value, seconds: i64) -> Result<String> {
    let unusable = || denied("its private key is not an RSA key of 2048 to 4096 bits in PEM");
    let key = match PrivateKeyDer::from_pem_slice(key_pem.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()),
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        _ => return Err(unusable()),
    };
    let key = key.map_err(|_| unusable())?;
    let now = jiff::Timestamp::now().as_second();
    (claims["iat"], claims["exp"]) = (now.into(), (now + seconds).into());
    let header = json!({ "alg": "RS256", "typ": "JWT", "kid": key_id });
    let signed = [header, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| unusable())?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
