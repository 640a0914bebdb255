//! SSH keys and start scripts, which have only a name to hold their mark.

use remuda_driver_kit::listing::{confirm_absences, covered, if_found};
use remuda_driver_kit::prelude::*;

use super::{Verda, api};

/// A collection, by its path.
#[derive(PartialEq)]
pub struct Named(&'static str);

pub const KEYS: Named = Named("ssh-keys");
pub const SCRIPTS: Named = Named("scripts");

#[async_trait]
impl Handler<Verda> for Named {
    async fn list(&self, Verda { api, .. }: &Verda, query: &ListQuery) -> Result<Vec<Resource>> {
        let listed = api.listing(&[self.0], &[&[]], "", "id").await?.items;
        // The reply for one id is a list too.
        let find = |id: String| async move {
            let reply = if_found(api.get(&[self.0, &id], &[]).await)?.unwrap_or(json!([]));
            Ok(api.field::<Vec<Value>>(&reply, "")?.pop().map(|item| (id, item)))
        };
        let all = confirm_absences(listed, |(id, _)| id, &query.expected, find).await?;
        let resource = |(id, item): (String, Value)| {
            let part = (*self == KEYS).then(|| ssh_key::PART.to_owned());
            let mark = item["name"].as_str().and_then(Mark::from_name);
            Resource::new(id, mark.map(|(_, mark)| Mark { part, ..mark }), Status::Active)
        };
        Ok(covered(all.into_iter().map(resource), query))
    }

    /// Only a key is a part. A script is made with its instance, whose token it holds.
    async fn create(&self, cloud: &Verda, request: &Create) -> Result<Vec<Resource>> {
        let body = json!({ "name": request.mark.to_name("", 0), "key": request.public_key });
        let id = api::post(&cloud.api, KEYS.0, body, "").await?;
        Ok(vec![Resource::new(id, Some(request.mark.clone()), Status::Active)])
    }

    async fn delete(&self, cloud: &Verda, seen: &Resource) -> Result<()> {
        Ok(cloud.api.send(Call::new(Method::DELETE, &[self.0, &seen.id])).await.map(drop)?)
    }
}
