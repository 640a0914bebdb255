//! The route table, from which both the router and the OpenAPI document are built.

use remuda_control::jobs::JobStatus;
use remuda_engine::{Cost, FleetStatus, Leases, Offers, Orphans};

use super::route::{BYTES, Route};
use super::wire::{
    Alerts, Clouds, DeleteVolumes, Event, Events, Extend, FleetNode, FleetSummary, Fleets, Health,
    Jobs, Me, NewJob, Nodes, Operation, Operations, Paged, Plan, Scale, Selection, SnapshotFiles,
    Spending, Submitted, Upload, Volumes,
};
use super::{changes, clouds, events, fleets, jobs, operations, paging, service, snapshots};

const ACCEPTED: &str = "The request is stored, and the work has begun.";
const DRY_RUN: &str = "With `dry_run`: what would be done.";

pub fn all() -> Vec<Route> {
    [about_the_server(), reading(), changing(), following(), about_jobs(), about_clouds()]
        .into_iter()
        .flatten()
        .collect()
}

fn about_the_server() -> Vec<Route> {
    vec![
        Route::get("/healthz", service::health)
            .named("getHealth", "Whether the process is alive.")
            .without_token()
            .gives::<Health>(),
        Route::get("/readyz", service::readiness)
            .named("getReadiness", "Whether the ledger answers and can be written.")
            .without_token()
            .gives::<Health>(),
        Route::get("/metrics", service::metrics)
            .named("getMetrics", "Metrics for Prometheus.")
            .gives_text(service::OPENMETRICS),
        Route::get("/openapi.json", service::openapi)
            .named("getOpenapi", "This document.")
            .gives::<serde_json::Map<String, serde_json::Value>>(),
        Route::get("/v1/me", service::me).named("getMe", "Who bears this token.").gives::<Me>(),
    ]
}

/// The routes that read fleets. Only `status` calls a cloud; the rest return what the repair loop
/// last saw.
fn reading() -> Vec<Route> {
    vec![
        Route::get("/v1/fleets", fleets::list)
            .named("listFleets", "Every fleet in the ledger, by name.")
            .query::<paging::Page>()
            .gives::<Paged<Fleets>>(),
        Route::get("/v1/fleets/{fleet}", fleets::read)
            .named("getFleet", "One fleet.")
            .gives::<FleetSummary>(),
        Route::get("/v1/fleets/{fleet}/status", fleets::status)
            .named(
                "getStatus",
                "What `remuda status` prints, checked against the clouds and the nodes now.",
            )
            .gives::<FleetStatus>(),
        Route::get("/v1/fleets/{fleet}/spending", fleets::spending)
            .named("getSpending", "A fleet's spend over time, and its budget.")
            .gives::<Spending>(),
        Route::get("/v1/fleets/{fleet}/nodes", fleets::nodes_of_one)
            .named("listFleetNodes", "A fleet's nodes, by pool and index.")
            .query::<paging::Page>()
            .query::<fleets::NodeFilter>()
            .gives::<Paged<Nodes>>(),
        Route::get("/v1/fleets/{fleet}/nodes/{node}", fleets::node)
            .named("getNode", "One node.")
            .gives::<FleetNode>(),
        Route::get("/v1/fleets/{fleet}/volumes", fleets::volumes)
            .named(
                "listVolumes",
                "A fleet's kept volumes, and the disks that lost nodes have left.",
            )
            .query::<paging::Page>()
            .gives::<Paged<Volumes>>(),
        Route::get("/v1/nodes", fleets::nodes_of_all)
            .named("listNodes", "The nodes of every fleet.")
            .query::<paging::Page>()
            .query::<fleets::NodeFilter>()
            .gives::<Paged<Nodes>>(),
        Route::get("/v1/alerts", fleets::alerts)
            .named("listAlerts", "Whatever may be leaking or needs a person, the worst first.")
            .query::<paging::Page>()
            .gives::<Paged<Alerts>>(),
    ]
}

fn changing() -> Vec<Route> {
    vec![
        Route::put("/v1/fleets/{fleet}", changes::up)
            .named("putFleet", "Keep a fleet as this file says. Safe to repeat.")
            .query::<changes::WaitForCapacity>()
            .query::<changes::Replacement>()
            .query::<changes::MayReplace>()
            .query::<changes::Source>()
            .takes_fleet()
            .answers::<Operation>(202, ACCEPTED),
        Route::post("/v1/fleets/{fleet}/plan", changes::plan)
            .named("planFleet", "What putting this file would do and cost.")
            .query::<changes::Replacement>()
            .takes_fleet()
            .gives::<Plan>(),
        Route::post("/v1/fleets/{fleet}/scale", changes::scale)
            .named("scaleFleet", "Change how many nodes a pool has.")
            .query::<changes::DryRun>()
            .query::<changes::WaitForCapacity>()
            .query::<changes::MayReplace>()
            .query::<changes::KeepVolumes>()
            .takes::<Scale>()
            .answers::<Plan>(200, DRY_RUN)
            .answers::<Operation>(202, ACCEPTED),
        Route::post("/v1/fleets/{fleet}/extend", changes::extend)
            .named("extendFleet", "Move the end of a fleet's `ttl`, in the clouds too.")
            .takes::<Extend>()
            .answers::<Operation>(202, ACCEPTED),
        Route::post("/v1/fleets/{fleet}/stop", changes::stop)
            .named("stopNodes", "Stop nodes, and keep their disks.")
            .query::<changes::DryRun>()
            .takes::<Selection>()
            .answers::<Plan>(200, DRY_RUN)
            .answers::<Operation>(202, ACCEPTED),
        Route::post("/v1/fleets/{fleet}/start", changes::start)
            .named("startNodes", "Start nodes that are stopped.")
            .query::<changes::DryRun>()
            .query::<changes::WaitForCapacity>()
            .takes::<Selection>()
            .answers::<Plan>(200, DRY_RUN)
            .answers::<Operation>(202, ACCEPTED),
        Route::post("/v1/fleets/{fleet}/volumes/delete", changes::delete_volumes)
            .named("deleteVolumes", "Delete kept or spared disks that no node uses.")
            .query::<changes::DryRun>()
            .takes::<DeleteVolumes>()
            .answers::<Plan>(200, DRY_RUN)
            .answers::<Operation>(202, ACCEPTED),
        Route::delete("/v1/fleets/{fleet}", changes::down)
            .named("deleteFleet", "Give everything back. The fleet's history stays.")
            .query::<changes::DryRun>()
            .query::<changes::IncludeKept>()
            .query::<changes::KeepVolumes>()
            .answers::<Plan>(200, DRY_RUN)
            .answers::<Operation>(202, ACCEPTED),
        Route::delete("/v1/fleets/{fleet}/nodes/{node}", changes::remove_node)
            .named("deleteNode", "Remove one node. The next put or scale fills its place.")
            .query::<changes::DryRun>()
            .answers::<Plan>(200, DRY_RUN)
            .answers::<Operation>(202, ACCEPTED),
    ]
}

fn following() -> Vec<Route> {
    vec![
        Route::get("/v1/operations", operations::list)
            .named("listOperations", "Recent operations, newest first.")
            .query::<paging::Page>()
            .query::<fleets::FleetFilter>()
            .gives::<Paged<Operations>>(),
        Route::get("/v1/operations/{operation}", operations::read)
            .named("getOperation", "An operation's progress, and then its report.")
            .query::<operations::Wait>()
            .gives::<Operation>(),
        Route::post("/v1/operations/{operation}/interrupt", operations::interrupt)
            .named("interruptOperation", "Give back the nodes that are not ready, as Ctrl-C does.")
            .answers::<Operation>(202, "No more is bought until the next request."),
        Route::get("/v1/events", events::of_all)
            .named("listEvents", "What happened to every fleet.")
            .query::<paging::Page>()
            .query::<events::Filter>()
            .gives::<Paged<Events>>(),
        Route::get("/v1/fleets/{fleet}/events", events::of_one)
            .named("listFleetEvents", "What happened to a fleet.")
            .query::<paging::Page>()
            .query::<events::Filter>()
            .gives::<Paged<Events>>(),
        Route::get("/v1/events/stream", events::stream)
            .named("streamEvents", "Events as they happen, as server-sent events.")
            .query::<events::Since>()
            .query::<fleets::FleetFilter>()
            .streams::<Event>(),
    ]
}

fn about_jobs() -> Vec<Route> {
    vec![
        Route::post("/v1/fleets/{fleet}/jobs", jobs::submit)
            .named("submitJob", "Queue a job, and bring its fleet up if need be.")
            .query::<changes::DryRun>()
            .query::<changes::WaitForCapacity>()
            .query::<changes::MayReplace>()
            .takes::<NewJob>()
            .answers::<Plan>(200, DRY_RUN)
            .answers::<Submitted>(202, "The job is in its queue."),
        Route::get("/v1/jobs", jobs::list)
            .named("listJobs", "The jobs of every fleet, oldest first.")
            .query::<paging::Page>()
            .query::<fleets::FleetFilter>()
            .gives::<Paged<Jobs>>(),
        Route::get("/v1/jobs/{job}", jobs::read)
            .named("getJob", "One job, with its tasks and their attempts.")
            .gives::<JobStatus>(),
        Route::delete("/v1/jobs/{job}", jobs::delete)
            .named("deleteJob", "Forget a job that has ended, with its logs and outputs.")
            .gives::<JobStatus>(),
        Route::post("/v1/jobs/{job}/cancel", jobs::cancel)
            .named("cancelJob", "End a job, and save its results.")
            .answers::<JobStatus>(202, ACCEPTED),
        Route::post("/v1/jobs/{job}/save", jobs::save)
            .named("saveJob", "Try again to save the results that are still on a job's nodes.")
            .answers::<JobStatus>(202, ACCEPTED),
        Route::get("/v1/jobs/{job}/log", jobs::log)
            .named("getJobLog", "A piece of one rank's log. The header `Remuda-Is-Last` says whether more can follow.")
            .query::<jobs::Position>()
            .gives_text(BYTES),
        Route::get("/v1/jobs/{job}/outputs", jobs::outputs)
            .named("getJobOutputs", "A piece of one rank's saved outputs, which are tar archives one after the other.")
            .query::<jobs::Position>()
            .gives_text(BYTES),
        Route::get("/v1/fleets/{fleet}/snapshots", snapshots::list)
            .named("listSnapshotFiles", "The files that the server has of the snapshots of a fleet's workdirs.")
            .gives::<SnapshotFiles>(),
        Route::put("/v1/fleets/{fleet}/snapshots/{file}", snapshots::upload)
            .named("uploadSnapshotFile", "Send the next piece of such a file.")
            .query::<snapshots::Extent>()
            .takes_bytes()
            .gives::<Upload>(),
    ]
}

fn about_clouds() -> Vec<Route> {
    vec![
        Route::get("/v1/clouds", clouds::list)
            .named("listClouds", "The clouds that fleets may use.")
            .query::<paging::Page>()
            .gives::<Paged<Clouds>>(),
        Route::get("/v1/clouds/{cloud}/proxy/{*path}", clouds::proxy)
            .named("browseCloud", "A catalogue of the cloud's own API, as the cloud gives it.")
            .gives_text("*/*"),
        Route::get("/v1/offers", clouds::offers)
            .named("listOffers", "What the clouds sell, by price.")
            .query::<paging::Page>()
            .query::<clouds::CloudFilter>()
            .query::<clouds::OfferFilter>()
            .gives::<Paged<Offers>>(),
        Route::get("/v1/leases", clouds::leases)
            .named("listLeases", "The leases of every cloud that has them.")
            .query::<paging::Page>()
            .query::<clouds::CloudFilter>()
            .gives::<Paged<Leases>>(),
        Route::get("/v1/cost", clouds::cost)
            .named("getCost", "What the fleets are estimated to have spent, past ones too.")
            .query::<paging::Page>()
            .query::<fleets::FleetFilter>()
            .gives::<Paged<Cost>>(),
        Route::get("/v1/orphans", clouds::orphans)
            .named("listOrphans", "Marked resources that the ledger does not hold.")
            .query::<paging::Page>()
            .query::<clouds::CloudFilter>()
            .gives::<Paged<Orphans>>(),
    ]
}
