//! The fleet's SSH key as a resource, for a cloud whose keys have a name and no tags.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use remuda_core::Mark;
use remuda_core::driver::{CloudError, Create, ErrorKind, Part, Resource, Scope, Status};
use ring::digest;

use crate::Result;
use crate::errors::{invalid, recast};

pub const PART: &str = "key";
const FINGERPRINT: &str = "fingerprint";

pub fn part(kind: &'static str) -> Part {
    Part::new(PART, kind, &()).shared_by(Scope::Fleet)
}

/// A key as its cloud shows it. `fingerprint` is the MD5 one.
pub fn resource(id: impl ToString, name: &str, fingerprint: &str) -> Resource {
    let mark = Mark::from_name(name).map(|(_, mark)| Mark { part: Some(PART.to_owned()), ..mark });
    Resource::new(id.to_string(), mark, Status::Active).with_attribute(FINGERPRINT, fingerprint)
}

/// Creates the part in an account that takes each public key only once. `find` looks for a key by
/// its fingerprint, and `upload` sends a name and a public key.
///
/// The account may have the fleet's key already: from the user, or from this fleet in another
/// region. That one is borrowed, and may go at any time. But a machine with no key may get a root
/// password, so then the part is a placeholder that opens nothing.
pub async fn create<F, U>(
    request: &Create,
    find: impl Fn(String) -> F,
    upload: impl Fn(String, String) -> U,
) -> Result<Resource>
where
    F: Future<Output = Result<Option<Resource>>>,
    U: Future<Output = Result<Resource>>,
{
    let (name, own) = (request.mark.to_name("", 0), request.public_key.clone().unwrap_or_default());
    let placeholder = placeholder(&name);
    let mut key = &own;
    // A repeat of a request that got through must not now upload the other key.
    for candidate in [&placeholder, &own] {
        let found = find(fingerprint(candidate)?).await.map_err(CloudError::before_sending)?;
        let Some(found) = found else { continue };
        if found.mark.as_ref().is_some_and(|mark| mark.token == request.mark.token) {
            return Ok(found);
        }
        key = &placeholder;
        break;
    }
    // If another request was quicker, the next attempt finds its key.
    upload(name, key.clone()).await.map_err(recast(ErrorKind::Exists, ErrorKind::Busy))
}

/// For the create of a machine: the fingerprint of the fleet's key, if its part is a placeholder.
/// cloud-init must then deliver that key.
pub fn borrowed(request: &Create) -> Result<Option<String>> {
    let own = fingerprint(request.public_key.as_deref().unwrap_or_default())?;
    Ok((request.input(PART)?.attribute(FINGERPRINT) != Some(&own)).then_some(own))
}

fn fingerprint(public_key: &str) -> Result<String> {
    let blob = public_key.split(' ').nth(1).and_then(|text| BASE64_STANDARD.decode(text).ok());
    let hash = Md5::digest(blob.ok_or_else(|| invalid("the fleet has no public key"))?);
    Ok(hash.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
}

/// A public key that opens nothing. Its point is a hash, so nobody knows a private half for it.
fn placeholder(name: &str) -> String {
    let point = digest::digest(&digest::SHA256, name.as_bytes());
    let blob = [b"\0\0\0\x0bssh-ed25519\0\0\0\x20", point.as_ref()].concat();
    format!("ssh-ed25519 {}", BASE64_STANDARD.encode(blob))
}
