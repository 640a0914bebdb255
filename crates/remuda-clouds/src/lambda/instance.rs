//! Instances. Their tags hold their mark and their labels.

use remuda_driver_kit::labels;
use remuda_driver_kit::marks::pairs::{self, Tag};
use remuda_driver_kit::prelude::*;

use super::blueprint::Launch;
use super::{Lambda, RULESET, api, named};

/// Tags that start with this are Lambda's, and no request may have them.
pub const RESERVED_TAGS: &str = "lambda-ai-";

/// It leaves out `jupyter_token` and `jupyter_url`, which are secrets.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Instance {
    id: String,
    status: String,
    ip: Option<String>,
    private_ip: Option<String>,
    instance_type: Value,
    tags: Vec<Tag>,
    actions: Value,
    firewall_rulesets: Value,
}

impl Item for Instance {
    const COLLECTION: Collection = api::collection(&["instances"]);

    fn resource(&self) -> Resource {
        let public_ip = self.ip.as_deref().and_then(parse_address);
        let unhealthy = CloudError::new(ErrorKind::Unknown, "Lambda reports it as unhealthy");
        let status = match self.status.as_str() {
            "active" if public_ip.is_some() => Status::Active,
            "unhealthy" => Status::Failed(unhealthy),
            "terminating" => Status::Deleting,
            "terminated" => Status::Gone,
            // Nothing says that a preempted instance ends by itself.
            "preempted" if self.actions["terminate"]["available"] == false => Status::Gone,
            "preempted" => Status::Stopped,
            _ => Status::Pending,
        };
        let ruleset = self.firewall_rulesets[0]["id"].as_str();
        Resource {
            public_ip,
            is_preempted: status == Status::Stopped,
            private_ip: self.private_ip.as_deref().and_then(parse_address),
            machine_type: self.instance_type["name"].as_str().map(excerpt),
            uses: ruleset.map(|id| (RULESET.to_owned(), id.to_owned())).into_iter().collect(),
            attributes: labels::attributes(pairs::read(&self.tags)),
            ..Resource::new(&self.id, Mark::from_tags(pairs::read(&self.tags)), status)
        }
    }
}

fn tags(mark: &Mark, attributes: &Attributes) -> Value {
    let mut tags = labels::tags(attributes);
    tags.retain(|key, value| key != labels::ROSTER_TAG || !value.is_empty());
    tags.retain(|key, _| !key.starts_with(RESERVED_TAGS));
    pairs::write(tags.into_iter().chain(mark.to_tags()))
}

#[async_trait]
impl ItemHandler<Lambda> for Instance {
    async fn create(cloud: &Lambda, request: &Create) -> Result<Vec<Resource>> {
        let (Create { part, mark, attributes, .. }, api) = (request, &cloud.api);
        let (mut body, mounts): Launch = part.params()?;
        let user_data = described_user_data(request, api.environment())?;
        let mounts = mounts.iter().map(|(part, path)| {
            Ok(json!({ "file_system_id": request.input(part)?.id, "mount_point": path }))
        });
        body["file_system_mounts"] = mounts.collect::<Result<_>>()?;
        let ruleset = request.inputs.get(RULESET).map(|it| json!({ "id": it.id }));
        body["firewall_rulesets"] = ruleset.into_iter().collect();
        if let Some(key) = request.inputs.get(ssh_key::PART) {
            body["ssh_key_names"] = json!([key.attribute(named::NAME)]);
        }
        let prefix = body["name"].as_str().unwrap_or_default();
        body["name"] = format!("{prefix}-{}", mark.index.unwrap_or_default()).into();
        (body["tags"], body["user_data"]) = (tags(mark, attributes), json!(user_data));
        let launch = Call::new(Method::POST, &["instance-operations", "launch"]);
        let reply =
            api.json(Call { body: body.to_string(), secrets: &[&user_data], ..launch }).await;
        // What is not found is a type, an image, a key or a filesystem.
        let reply =
            reply.map_err(|it| recast(ErrorKind::NotFound, ErrorKind::Invalid)(it.error))?;
        let id = reply["data"]["instance_ids"][0].as_str().filter(|id| !id.is_empty());
        let id = id.ok_or_else(|| api.unreadable("instance_ids"))?;
        Ok(vec![Resource::new(id, Some(mark.clone()), Status::Pending)])
    }

    /// Changes labels. The call replaces all tags, so it repeats the mark and other people's tags.
    async fn update(cloud: &Lambda, seen: &Resource, to: &Changes) -> Result<Resource> {
        let mut attributes = seen.attributes.clone();
        for label in labels::dropped(seen, &to.attributes) {
            attributes.remove(&format!("{}{label}", labels::PREFIX));
        }
        attributes.extend(to.attributes.clone());
        let body = json!({ "tags": tags(seen.own_mark()?, &attributes) });
        cloud.api.resource_from::<Self>(Method::POST, &["instances", &seen.id], body).await
    }

    async fn delete(cloud: &Lambda, seen: &Resource) -> Result<()> {
        let body = json!({ "instance_ids": [seen.id] });
        let ended =
            cloud.api.write(Method::POST, &["instance-operations", "terminate"], body).await;
        // An instance cannot be terminated until it has launched, or during another action.
        ended.map(drop).map_err(recast(ErrorKind::Invalid, ErrorKind::Busy))
    }
}
