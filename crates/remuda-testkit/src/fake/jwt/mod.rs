//! The key of the fakes' service accounts, and the check of what it has signed. The key was made for
//! these tests, and opens nothing else.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ring::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use serde_json::Value;

/// PKCS #8 in base64.
const KEY: &str = include_str!("test_key.txt");

pub fn private_key_pem() -> String {
    format!("-----BEGIN PRIVATE KEY-----\n{KEY}-----END PRIVATE KEY-----\n")
}

/// The header and the claims of a token that the key has signed, and that has not expired.
pub fn verify(token: &str) -> Option<(Value, Value)> {
    let key = BASE64_STANDARD.decode(KEY.replace('\n', "")).expect("base64");
    let key = RsaKeyPair::from_pkcs8(&key).expect("an RSA key");
    let (signed, signature) = token.rsplit_once('.')?;
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key());
    public.verify(signed.as_bytes(), &decode(signature)?).ok()?;
    let json = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (header, claims) = signed.split_once('.')?;
    let (header, claims) = (json(header)?, json(claims)?);
    let now = std::time::UNIX_EPOCH.elapsed().ok()?.as_secs();
    (header["alg"] == "RS256" && claims["exp"].as_u64()? > now).then_some((header, claims))
}
