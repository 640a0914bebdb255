//! Makes one call, and never waits for it without end.

use std::time::Duration;

use remuda_core::driver::{CloudError, Driver, ErrorKind, Health, Host, Probe};
use remuda_core::spec::Ready;
use remuda_core::units::HumanDuration;
use tokio::time::timeout;

use super::sign_in::sign_in;
use crate::market::{Freshness, describe, fetch};
use crate::session::Runtime;
use crate::world::CALL_DEADLINE;
use crate::world::calls::{Answer, Call};
use crate::world::visits::{Question, Reply};

const PROBE_DEADLINE: Duration = Duration::from_secs(60);

pub async fn perform(driver: &dyn Driver, call: Call, runtime: &Runtime) -> Answer {
    match call {
        Call::Identify(request) => Answer::Identified(sign_in(request).await),
        Call::Describe(shape, cloud, account, placement) => {
            Answer::Described(shape, describe(driver, &cloud, &account, &placement, runtime).await)
        }
        Call::Catalogue(cloud, account) => {
            Answer::Stocked(fetch(driver, &cloud, &account, runtime, Freshness::Cached).await)
        }
        Call::List(look, query) => {
            Answer::Listed(look, bounded(driver.list(look.kind, &query)).await)
        }
        Call::Create(request, records) => {
            Answer::Created(request.mark.token, records, bounded(driver.create(&request)).await)
        }
        Call::Adjust(record, resource, settings) => Answer::Adjusted(
            record,
            bounded(driver.adjust(&resource, &settings)).await.map(Box::new),
        ),
        Call::Prolong(record, end, resource, settings) => Answer::Prolonged(
            record,
            end,
            bounded(driver.adjust(&resource, &settings)).await.map(Box::new),
        ),
        Call::Delete(kind, records, resources) => {
            Answer::Deleted(kind, records, bounded(driver.delete(kind, &resources)).await)
        }
        Call::Visit(visit, host, question) => {
            Answer::Visited(visit, ask(driver, &host, question).await)
        }
    }
}

async fn ask(driver: &dyn Driver, host: &Host, question: Question) -> Reply {
    let no_way_in =
        || CloudError::new(ErrorKind::Invalid, "this kind of cloud allows only `ready: running`");
    let access = driver.access().ok_or_else(no_way_in);
    let late = || format!("its check took over {}", HumanDuration::new(PROBE_DEADLINE));
    let probe = async |check: &Ready| match &access {
        Ok(access) => timeout(PROBE_DEADLINE, access.probe(host, check))
            .await
            .unwrap_or_else(|_| Probe::NotYet(late())),
        Err(error) => Probe::Failed(error.message.clone()),
    };
    match question {
        Question::Probe(Ready::Running) => Reply::Probed(probe(&Ready::Booted).await),
        Question::Probe(check) => Reply::Probed(probe(&check).await),
        Question::Steps => Reply::Steps(probe(&Ready::Booted).await),
        Question::Health(check) => Reply::Health(match &access {
            // Silence does not tell a hung node from a lost connection, and only one is the node's fault.
            Ok(access) => timeout(PROBE_DEADLINE, access.health(host, &check))
                .await
                .unwrap_or_else(|_| Health::Unreachable(late())),
            Err(error) => Health::Unreachable(error.message.clone()),
        }),
        Question::Update(update) => {
            Reply::Updated(bounded(async { access.clone()?.update(host, &update).await }).await)
        }
        Question::Power(power) => {
            Reply::Switched(bounded(driver.set_power(&host.machine, power)).await)
        }
        Question::Sample => {
            Reply::Sampled(bounded(async { access.clone()?.gpus_idle_for(host).await }).await)
        }
    }
}

pub async fn bounded<T>(
    call: impl Future<Output = Result<T, CloudError>>,
) -> Result<T, CloudError> {
    timeout(CALL_DEADLINE, call).await.unwrap_or_else(|_| {
        Err(CloudError::new(
            ErrorKind::Unknown,
            format!("no answer in {}", HumanDuration::new(CALL_DEADLINE)),
        ))
    })
}
