//! Operations. Every change is one, and may fail long after it was accepted.

use remuda_core::{Owner, Token};
use remuda_driver_kit::prelude::*;

use super::api::{Api, Sort, entries};

/// The operations that decide whether a resource exists, and whether an instance runs.
const OF_LIFE: [&str; 6] = ["insert", "delete", "start", "resume", "stop", PREEMPTION];
pub const PREEMPTION: &str = "compute.instances.preempted";

#[derive(Deserialize)]
pub struct Operation(Value);

impl Operation {
    pub fn read(api: &Api, reply: Value) -> Result<Self> {
        let is_one = reply["name"].is_string() && reply["status"].is_string();
        if is_one { Ok(Self(reply)) } else { Err(api.rest.unreadable("status")) }
    }

    pub fn verb(&self) -> &str {
        self.0["operationType"].as_str().unwrap_or_default()
    }

    pub fn target(&self) -> &str {
        self.0["targetLink"].as_str().unwrap_or_default()
    }

    pub fn began(&self) -> Option<jiff::Timestamp> {
        self.0["insertTime"].as_str()?.parse().ok()
    }

    /// Whether it has ended, well or not.
    pub fn is_done(&self) -> bool {
        self.0["status"] == "DONE"
    }

    /// The failure that it has ended in, classified as the same refusal in a reply would be.
    pub fn failure(&self, api: &Api, secrets: &[&str]) -> Option<CloudError> {
        let first = entries(&self.0["error"]["errors"]).first().filter(|_| self.is_done())?;
        let message = first["message"].as_str().unwrap_or("Google gave no reason");
        let error = json!({ "message": message, "errors": [{ "reason": first["code"] }] });
        let mut reply = http::Response::new(json!({ "error": error }).to_string().into());
        let status = serde_json::from_value(self.0["httpErrorStatusCode"].clone()).ok();
        *reply.status_mut() = (status.and_then(|it: u16| it.try_into().ok()))
            .unwrap_or(http::StatusCode::BAD_REQUEST);
        Some(api.rest.failure(&Method::POST, &reply, secrets).error)
    }

    /// Why a machine has not started. What a wait would mend is no refusal of its launch.
    pub fn refusal(&self, api: &Api) -> Option<CloudError> {
        let error = self.failure(api, &[])?;
        let passes = matches!(error.kind, ErrorKind::Busy | ErrorKind::Throttled(_));
        Some(if passes { CloudError { kind: ErrorKind::Unknown, ..error } } else { error })
    }

    /// The mark of the create that began it. An operation has no labels, but has the request's id.
    pub fn mark(&self, fleet: &str) -> Option<Mark> {
        let id = self.0["clientOperationId"].as_str()?;
        let digits = [id.get(..14)?, id.get(15..19)?, id.get(20..)?].concat().replace('-', "");
        let bits = |digits| u64::from_str_radix(digits, 16).ok();
        let (owner, token) = digits.split_at_checked(15)?;
        Some(Mark::new(Owner::from_bits(bits(owner)?), fleet, Token::from_bits(bits(token)?)))
    }
}

/// A create's `requestId`: a UUID of version 4, whose free digits are the owner and the token.
pub fn request_id(mark: &Mark) -> String {
    let free = format!("{:015x}{:015x}", mark.owner.bits(), mark.token.bits());
    format!("{}-{}-4{}-8{}-{}", &free[..8], &free[8..12], &free[12..15], &free[15..18], &free[18..])
}

/// The newest operation that made, started, stopped or deleted a resource.
pub async fn last(api: &Api, sort: Sort, id: &str) -> Result<Option<Operation>> {
    let end = format!("/{}/{}", sort.name, id.rsplit('/').next().unwrap_or(id));
    let filter = format!("targetLink eq .*{end}");
    let path = api.beside(sort, id, &["operations"]);
    let all: Vec<Operation> = api.rest.pages(&path, &[("filter", &filter)], "items").await?;
    let own = all.into_iter().filter(|it| it.target().ends_with(&end));
    Ok(own.filter(|it| OF_LIFE.contains(&it.verb())).max_by_key(Operation::began))
}

/// An operation on a resource, once it has ended or Google has tired of waiting for that.
pub async fn awaited(api: &Api, sort: Sort, id: &str, begun: Operation) -> Result<Operation> {
    if begun.is_done() {
        return Ok(begun);
    }
    let path =
        api.beside(sort, id, &["operations", begun.0["name"].as_str().unwrap_or(""), "wait"]);
    // It is the operation that is not found, and not its resource.
    let reply = api.rest.json(Call::new(Method::POST, &path)).await.map_err(CloudError::from);
    Operation::read(api, reply.map_err(recast(ErrorKind::NotFound, ErrorKind::Unknown))?)
}
