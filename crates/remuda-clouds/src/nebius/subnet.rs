//! The subnet that a node is in. Remuda makes none.

use remuda_driver_kit::prelude::*;

use super::api::{Api, Object, Path};

const PATH: Path = ["vpc", "v1", "subnets"];
const HINT: &str = "set `subnet` to an id that `nebius vpc subnet list` shows";

/// The subnet with this id, or else the project's only or default one. It is a look-up for a create.
pub async fn choose(api: &Api, id: Option<&str>) -> Result<Object> {
    if let Some(id) = id {
        let found = api.find(PATH, id).await.map_err(CloudError::before_sending)?;
        return found.ok_or_else(|| invalid(format!("there is no subnet {id}")).hint(HINT));
    }
    let mut all = api.under(PATH, &api.project, &[]).await.map_err(CloudError::before_sending)?;
    if all.len() > 1 {
        all.retain(|it| {
            it.text("/metadata/name").is_some_and(|it| it.starts_with("default-subnet"))
        });
    }
    let only = all.pop().filter(|_| all.is_empty());
    only.ok_or_else(|| invalid(format!("{} has no default subnet", api.project)).hint(HINT))
}
