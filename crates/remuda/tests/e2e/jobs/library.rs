//! Jobs in the public library.

use remuda::{ErrorKind, Fleet, JobRequest, JobState};

use super::{project, read};

#[test]
fn a_program_submits_jobs_waits_for_them_and_fetches_their_outputs() {
    let user = project(1, "jobs: { copy: { run: cp version out; echo $WORD, outputs: [out] } }\n");
    let cloud =
        format!("clouds: {{ local: {{ kind: local, dir: {} }} }}\n", user.local_cloud().display());
    user.write("remuda.yaml", read(&user, "remuda.yaml") + &cloud);
    let fleet = Fleet::load(user.path("remuda.yaml")).unwrap().with_state(user.path("ledger.db"));
    let into = user.path("got");
    let work = async move {
        let refusal = fleet.submit(JobRequest::named("copy").nodes(2)).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::BadInput);
        let slow = fleet.submit(JobRequest::command(["sleep", "600"])).await.unwrap();
        let id =
            fleet.submit(JobRequest::named("copy").env("WORD", "hi").down()).await.unwrap().id();
        let job = fleet.job(id).await.unwrap();
        assert_eq!(job.status().await.unwrap().state, JobState::Queued);
        assert_eq!(slow.cancel().await.unwrap().state, JobState::Cancelled);
        assert_eq!(job.wait().await.unwrap().exit_code, Some(0));
        (job.logs().await.unwrap(), job.fetch(into).await.unwrap())
    };
    // Spawned, since callers depend on the futures being `Send`.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (log, folders) = runtime.block_on(async { tokio::spawn(work).await.unwrap() });
    assert_eq!((&log[..], folders), (&b"hi\n"[..], vec![user.path("got/rank-0")]));
    assert_eq!(read(&user, "got/rank-0/out"), "1\n");
    user.assert_nothing_local();
}
