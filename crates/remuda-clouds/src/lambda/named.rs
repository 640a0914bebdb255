//! SSH keys, firewall rulesets and filesystems. They take no tags, so the mark is in the name.

use remuda_driver_kit::firewall::{self, RULES};
use remuda_driver_kit::prelude::*;

use super::{Lambda, api};

pub const LONGEST_NAME: usize = 64;
pub const LONGEST_FILESYSTEM: usize = 60;
/// The attribute by which a launch asks for a key.
pub const NAME: &str = "name";

#[derive(Deserialize)]
pub struct Key {
    id: String,
    name: String,
}

impl Item for Key {
    const COLLECTION: Collection = api::collection(&["ssh-keys"]);

    fn resource(&self) -> Resource {
        ssh_key::resource(&self.id, &self.name, "").with_attribute(NAME, &self.name)
    }
}

#[async_trait]
impl ItemHandler<Lambda> for Key {
    async fn create(cloud: &Lambda, request: &Create) -> Result<Vec<Resource>> {
        // Without a public key, Lambda would generate a pair.
        let key = request.public_key.as_ref().ok_or_else(|| invalid("the fleet has no key"))?;
        let body = json!({ "name": request.mark.to_name("", 0), "public_key": key });
        Ok(vec![cloud.api.create::<Self>(body).await?.resource()])
    }
}

#[derive(Deserialize)]
pub struct Ruleset {
    id: String,
    name: String,
    #[serde(default)]
    rules: Vec<Value>,
}

impl Item for Ruleset {
    const COLLECTION: Collection = api::collection(&["firewall-rulesets"]);

    fn resource(&self) -> Resource {
        let rules = self.rules.iter().map(|rule| {
            let ports = format!("{}-{}", rule["port_range"][0], rule["port_range"][1]);
            let text = |key| rule[key].as_str().unwrap_or_default();
            firewall::rule(text("protocol"), &ports, text("source_network"))
        });
        let mark = Mark::from_name(&self.name).map(|(_, mark)| mark);
        Resource::new(&self.id, mark, Status::Active).with_attribute(RULES, firewall::join(rules))
    }
}

fn rules(attributes: &Attributes) -> Value {
    let rule = |(protocol, ports, source): (&str, String, &str)| {
        let (first, last) = ports.split_once('-').unwrap_or((&ports, &ports));
        let ports = [first, last].map(|port| port.parse::<u16>().ok());
        json!({ "protocol": protocol, "port_range": ports, "source_network": source, "description": "Remuda" })
    };
    firewall::parse(attributes.get(RULES).map_or("", |it| it)).map(rule).collect()
}

#[async_trait]
impl ItemHandler<Lambda> for Ruleset {
    async fn create(cloud: &Lambda, request: &Create) -> Result<Vec<Resource>> {
        let Create { mark, attributes, .. } = request;
        let name = mark.to_name(mark.pool.as_deref().unwrap_or_default(), LONGEST_NAME);
        let body = json!({ "name": name, "region": cloud.region, "rules": rules(attributes) });
        Ok(vec![cloud.api.create::<Self>(body).await?.resource()])
    }

    async fn update(cloud: &Lambda, seen: &Resource, to: &Changes) -> Result<Resource> {
        let body = json!({ "rules": rules(&to.attributes) });
        cloud.api.resource_from::<Self>(Method::PATCH, &["firewall-rulesets", &seen.id], body).await
    }
}

#[derive(Deserialize)]
pub struct Filesystem {
    id: String,
    name: String,
}

impl Item for Filesystem {
    /// Only the listing has a hyphen.
    const COLLECTION: Collection = api::collection(&["file-systems"]);

    fn resource(&self) -> Resource {
        let mark = Mark::from_name(&self.name).map(|(prefix, mark)| {
            let mut words = prefix.splitn(3, '-');
            let mut place = || Some((words.next()?, words.next()?.parse().ok()?, words.next()?));
            let place = place()
                .map(|(pool, index, name)| ((pool.into(), index), Part::name_of_volume(name)));
            let (slot, part) = place.unzip();
            let (pool, index) = slot.unzip();
            Mark { part, pool, index, keep: true, ..mark }
        });
        Resource { device: Some(Device::Mounted), ..Resource::new(&self.id, mark, Status::Active) }
    }
}

#[async_trait]
impl ItemHandler<Lambda> for Filesystem {
    /// The name starts with `POOL-INDEX-VOLUME` if that fits, is valid and can be read back.
    async fn create(cloud: &Lambda, Create { part, mark, .. }: &Create) -> Result<Vec<Resource>> {
        let (pool, volume) = (mark.pool.as_deref().unwrap_or_default(), part.params::<String>()?);
        let place = format!("{pool}-{}-{volume}", mark.index.unwrap_or_default());
        let fits = place.len() <= Mark::room_in_name(&mark.fleet, LONGEST_FILESYSTEM)
            && place.starts_with(|c: char| c.is_ascii_alphabetic())
            && !(pool.contains('-') || place.contains('_'));
        let name = mark.to_name(if fits { &place } else { "" }, LONGEST_FILESYSTEM);
        let body = json!({ "name": name, "region": cloud.region });
        Ok(vec![cloud.api.resource_from::<Self>(Method::POST, &["filesystems"], body).await?])
    }

    async fn delete(cloud: &Lambda, seen: &Resource) -> Result<()> {
        Ok(cloud.api.send(Call::new(Method::DELETE, &["filesystems", &seen.id])).await.map(drop)?)
    }
}
