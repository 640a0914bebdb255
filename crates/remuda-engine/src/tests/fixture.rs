//! A fleet of one node on a cloud that a test edits by hand, and the planner's view of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, Connector, Create, Driver,
    ErrorKind, Lifetime, ListQuery, Part, Resource, ResourceKind, Scope, Status, Stopping,
};
use remuda_core::spec::{Cloud, Problem, PublicIp, Slot};
use remuda_core::state::{Aim, FleetState, Goal, RecordId};
use remuda_core::{Owner, Timestamp};
use serde_json::{Value, json};

use crate::apply::{self, Call, Response};
use crate::model::{CheckedGoal, RunKind, RunState};
use crate::plan::{self, Decision, Operation, Schedule};

pub const SETTLE: Duration = Duration::from_secs(60);

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[
        ResourceKind { machine: true, ..ResourceKind::new("machine") },
        ResourceKind { disk: true, ..ResourceKind::new("volume") },
        ResourceKind::new("interface"),
        ResourceKind::new("address"),
        ResourceKind::new("firewall"),
    ],
    settle: SETTLE,
    poll: Duration::from_secs(1),
    billed: false,
    ssh_key: false,
    features: &[],
};

/// A driver that only builds blueprints. The fixture answers its calls.
struct Blueprints;

fn not_called<T>() -> Result<T, CloudError> {
    panic!("the planner has called a cloud")
}

#[async_trait]
impl Driver for Blueprints {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        let mut machine = Part::new("machine", "machine", &()).depends_on("firewall");
        machine.stopping = Stopping::Free;
        let volumes = request.pool.volumes.iter().map(|volume| {
            let lifetime = if volume.keep { Lifetime::Kept } else { Lifetime::Machine };
            Part::new(Part::name_of_volume(&volume.name), "volume", &()).lasting(lifetime)
        });
        let firewall = Part::new("firewall", "firewall", &()).shared_by(Scope::Pool);
        let mut network = vec![firewall];
        if request.pool.public_ip == PublicIp::Static {
            network.push(Part::new("address", "address", &()));
            network.push(Part::new("interface", "interface", &()).depends_on("address"));
            machine = machine.depends_on("interface");
        }
        Ok(volumes.chain(network).chain([machine]).collect())
    }

    async fn account(&self) -> Result<String, CloudError> {
        not_called()
    }

    async fn list(&self, _: &str, _: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        not_called()
    }

    async fn create(&self, _: &Create) -> Result<Vec<Resource>, CloudError> {
        not_called()
    }

    async fn update(
        &self,
        _kind: &str,
        _: &Resource,
        _changes: &Changes,
    ) -> Result<Resource, CloudError> {
        not_called()
    }

    async fn delete(&self, _: &str, _: &[Resource]) -> Result<(), CloudError> {
        not_called()
    }
}

impl Connector for Blueprints {
    fn open(&self, _: &Cloud) -> Result<Arc<dyn Driver>, Problem> {
        Ok(Arc::new(Self))
    }
}

/// What the cloud does with the create of a machine, or of its interface.
#[derive(Clone, Copy)]
pub enum Launch {
    Runs,
    Pends,
    IsRefused(ErrorKind),
}

pub struct Fixture {
    /// The keys of the one pool, `w`.
    pub pool: Value,
    pub aim: Aim,
    pub now: Timestamp,
    /// The resources that exist, by kind. A resource's kind is also its id.
    pub cloud: BTreeMap<&'static str, Resource>,
    pub state: RunState,
}

pub fn slot() -> Slot {
    Slot::new("w", 0)
}

fn start(pool: &Value, aim: Aim, stored: FleetState, now: Timestamp) -> RunState {
    let fleet =
        json!({ "fleet": "f", "clouds": { "c": { "kind": "any" } }, "pools": { "w": pool } });
    let goal = Goal::new(serde_json::from_value(fleet).unwrap(), aim);
    let goal = CheckedGoal { goal, unreadable_secrets: BTreeMap::new() };
    apply::start(Owner::from_bits(1), goal, stored, &Blueprints, now.0 as u64, None, now)
}

impl Fixture {
    /// An `up` just after the response to its machine's create, before any decision about that.
    pub fn launched(launch: Launch) -> Self {
        Self::launched_as_far_as("machine", launch)
    }

    /// The same for any kind. Only for "interface" does the node have one, and an address on it.
    pub fn launched_as_far_as(kind: &str, launch: Launch) -> Self {
        let mut pool = json!({
            "ready": "running",
            "timeout": "10m",
            "from": [{ "cloud": "c", "type": "small" }],
            "volumes": [{ "name": "data", "size": 10 }],
        });
        if kind == "interface" {
            pool["public_ip"] = json!("static");
        }
        let now = Timestamp(1_800_000_000_000);
        let state = start(&pool, Aim::Up, FleetState::default(), now);
        let mut fixture = Self { pool, aim: Aim::Up, now, cloud: BTreeMap::new(), state };
        fixture.refresh();
        while fixture.record(kind).is_none() {
            apply::decide_all(&mut fixture.state, now, |_, _| {});
            fixture.respond(plan::schedule(&fixture.state, now), launch);
        }
        fixture
    }

    /// A fleet whose node became ready an hour ago.
    pub fn ready() -> Self {
        let mut fixture = Self::launched(Launch::Runs);
        apply::decide_all(&mut fixture.state, fixture.now, |_, _| {});
        assert!(fixture.state.stored.nodes[&slot()].ready_at.is_some());
        fixture.now = fixture.now + SETTLE * 60;
        fixture
    }

    /// Begins another run from the stored state, and refreshes it.
    pub fn next_run(&mut self, kind: RunKind) {
        self.state = start(&self.pool, self.aim, self.state.stored.clone(), self.now);
        self.state.run.kind = kind;
        self.refresh();
    }

    pub fn set_status(&mut self, kind: &str, status: Status) {
        self.cloud.get_mut(kind).unwrap().status = status;
    }

    pub fn record(&self, kind: &str) -> Option<RecordId> {
        self.state.stored.records.iter().find(|(_, it)| it.kind == kind).map(|(id, _)| *id)
    }

    /// Applies all that the planner decides, and names each decision.
    pub fn decisions(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        apply::decide_all(&mut self.state, self.now, |state, it| names.extend(name(state, it)));
        names
    }

    fn refresh(&mut self) {
        while !self.state.is_refreshed("c") {
            self.respond(plan::refresh(&self.state, self.now), Launch::Runs);
        }
    }

    fn respond(&mut self, schedule: Schedule, launch: Launch) {
        assert!(!schedule.steps.is_empty(), "the run is stuck");
        for step in schedule
            .steps
            .into_iter()
            .filter(|it| !matches!(it.operation, Operation::Delete { .. }))
        {
            let response = match apply::begin(&mut self.state, step, None, None, self.now).unwrap()
            {
                Call::SignIn(request) => Response::SignedIn(Ok(crate::apply::SignedIn {
                    driver: request.first,
                    account: "me".to_owned(),
                    is_renamed: false,
                })),
                Call::List(request, _) => Response::Listed(
                    request,
                    Ok(Vec::from_iter(self.cloud.get(request.kind).cloned())),
                ),
                Call::Create(request, records) => {
                    Response::Created(request.mark.token, records, self.create(&request, launch))
                }
                _ => panic!("the fixture has no answer to this call"),
            };
            apply::receive(&mut self.state, "c", response, self.now);
        }
    }

    fn create(&mut self, request: &Create, launch: Launch) -> Result<Vec<Resource>, CloudError> {
        let kind = request.part.kind;
        let status = match (kind, launch) {
            ("machine" | "interface", Launch::IsRefused(error)) => {
                return Err(CloudError::new(error, "no"));
            }
            ("machine", Launch::Pends) => Status::Pending,
            _ => Status::Active,
        };
        let resource = Resource::new(kind, Some(request.mark.clone()), status);
        self.cloud.insert(kind, resource.clone());
        Ok(vec![resource])
    }
}

/// A decision's variant and its subject. `None` for those that only begin or end the term.
fn name(state: &RunState, decision: &Decision) -> Option<String> {
    let variant = |text: String| text.split(['(', ' ']).next().unwrap().to_owned();
    let kinds =
        |ids: &[RecordId]| Vec::from_iter(ids.iter().map(|id| &*state.stored.records[id].kind));
    let detail = match decision {
        Decision::BeginTerm | Decision::EndTerm => return None,
        Decision::Terminate(_, it) => {
            let (cause, deleted) =
                (variant(format!("{:?}", it.cause)), kinds(&it.to_delete).join("+"));
            match kinds(&it.spared).join("+") {
                spared if spared.is_empty() => format!("{cause}, deletes {deleted}"),
                spared => format!("{cause}, deletes {deleted}, spares {spared}"),
            }
        }
        Decision::CreateNode(slot, _) | Decision::BeginAttempt(slot) => slot.to_string(),
        Decision::SetPower(_, Some(power)) => format!("{power:?}"),
        Decision::MarkForDeletion(id)
        | Decision::Forget(id)
        | Decision::Spare(id)
        | Decision::GiveUpDeletion(id, _)
        | Decision::SetLifetime(id, _) => kinds(&[*id]).concat(),
        _ => String::new(),
    };
    Some(format!("{} {detail}", variant(format!("{decision:?}"))).trim_end().to_owned())
}
