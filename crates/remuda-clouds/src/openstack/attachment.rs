//! Cinder's attachments. Nova can leave one behind when a server is deleted while it is being
//! built. The volume then stays `reserved` for good, and can be neither deleted nor used.

use remuda_core::driver::{CloudError, ErrorKind};
use serde::Deserialize;

use super::api::{Api, Collection};
use super::catalog::Service;
use super::listing;
use super::server::Server;

/// The first microversion that has attachments, from Ocata (2017).
const VERSION: &str = "volume 3.27";

const ATTACHMENTS: Collection = Collection {
    service: Service::Cinder,
    path: "attachments",
    one: "attachment",
    many: "attachments",
};

#[derive(Deserialize)]
struct Attachment {
    id: String,
    volume_id: String,
    instance: Option<String>,
}

/// Passes on the result of a call that needs these volumes of ours. If they were in use, it frees
/// them from servers that have gone, for the engine's next try.
pub async fn freeing<'a, T>(
    api: &Api,
    volumes: impl IntoIterator<Item = &'a str>,
    result: Result<T, CloudError>,
) -> Result<T, CloudError> {
    if result.as_ref().is_err_and(|error| error.kind == ErrorKind::Busy) {
        for volume in volumes {
            // The refusal says more than a failure here would.
            let _ = free(api, volume).await;
        }
    }
    result
}

async fn free(api: &Api, volume: &str) -> Result<(), CloudError> {
    let listing = ATTACHMENTS.get(&[]).filter("volume_id", volume).in_version(VERSION);
    let all: Vec<Attachment> = api.all(&listing).await?;
    // A site may ignore the filter.
    for attachment in all.iter().filter(|it| it.volume_id == volume) {
        let Some(server) = &attachment.instance else { continue };
        if listing::find::<Server>(api, server).await?.is_none() {
            api.execute(&ATTACHMENTS.delete(&[&attachment.id]).in_version(VERSION)).await?;
        }
    }
    Ok(())
}
