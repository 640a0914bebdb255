//! The leader's tasks: the sweeps, and three watches that trigger the reconciling of claims.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{self, Event};
use kube::runtime::{Controller, WatchStreamExt, reflector};
use remuda_core::Owner;
use remuda_core::spec::Cloud;
use remuda_engine::Runtime;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::api::{NodeClaim, NodeClass, node};
use super::cluster::{Cluster, ClusterScoped};
use super::context::Context;
use super::lifecycle::{error_policy, is_node_of, reconcile};
use super::metrics::Metrics;
use super::requests::{Classes, publish};
use super::{Settings, lock, sweep};

/// What a replica has set up before it becomes the leader.
pub struct Replica {
    pub settings: Settings,
    pub cluster: Cluster,
    pub owner: Owner,
    pub clouds: BTreeMap<String, Cloud>,
    pub runtime: Runtime,
    pub metrics: Arc<Metrics>,
}

/// Runs the leader's tasks, and returns only if one has broken. Dropping the future stops them all,
/// as safely as a crash would.
pub async fn lead(replica: Replica) {
    let Replica { settings, cluster, owner, clouds, runtime, metrics } = replica;
    let (claims, claim_writer) = reflector::store::<NodeClaim>();
    let (classes, class_writer) = reflector::store::<NodeClass>();
    let (nodes, node_writer) = reflector::store::<Node>();
    let (wakes, mut woken) = mpsc::unbounded_channel();
    let _ = metrics.watched.set(claims.clone());
    let context = Arc::new(Context {
        since: runtime.clock.now(),
        claims: claims.clone(),
        classes: Classes::new(classes.clone()),
        notes: Mutex::default(),
        settings,
        cluster,
        owner,
        clouds,
        runtime,
        metrics,
        nodes,
        wakes,
    });

    let node_watch = watch(&context, node_writer, node::trim, |context, event| match event {
        Event::Apply(node) | Event::Delete(node) => wake(context, |claim| {
            let source = context.source(claim);
            node::is_owned_by(node, claim.id())
                || source.is_some_and(|it| is_node_of(claim, it, node))
        }),
        Event::InitDone => wake(context, |_| true),
        _ => {}
    });
    let class_watch = watch(
        &context,
        class_writer,
        |_| {},
        |context, event| match event {
            Event::Apply(class) | Event::Delete(class) => wake(context, |claim| {
                Some(&claim.spec.node_class_ref.name) == class.metadata.name.as_ref()
            }),
            Event::InitDone => wake(context, |_| true),
            _ => {}
        },
    );
    let claim_watch = watch(
        &context,
        claim_writer,
        |_| {},
        |context, event| {
            if let Event::Delete(claim) = event {
                lock(&context.notes).remove(claim.id());
            }
        },
    );

    let publishing = Controller::for_stream(class_watch.applied_objects(), classes.clone());
    let publishing = publishing.run(publish, error_policy, Arc::clone(&context));
    let serving = async {
        // Before the caches are filled, every Node and class would seem to be missing.
        let _ = context.nodes.wait_until_ready().await;
        let _ = classes.wait_until_ready().await;
        let controller = Controller::for_stream(claim_watch.applied_objects(), claims);
        let controller =
            controller.reconcile_on(stream::poll_fn(move |task| woken.poll_recv(task)));
        controller.run(reconcile, error_policy, Arc::clone(&context)).count().await
    };
    let mut sweepers = JoinSet::new();
    for cloud in context.clouds.keys() {
        sweepers.spawn(sweep::sweep_for_ever(Arc::clone(&context), cloud.clone()));
    }
    tokio::select! {
        _ = node_watch.count() => {}
        _ = publishing.count() => {}
        _ = serving => {}
        Some(_) = sweepers.join_next() => {}
    }
}

/// Caches one kind of object, and calls `react` with each change once the cache has it.
fn watch<K: ClusterScoped + Send + Sync + 'static>(
    context: &Arc<Context>,
    writer: Writer<K>,
    trim: fn(&mut K),
    react: fn(&Context, &Event<K>),
) -> impl Stream<Item = Result<Event<K>, watcher::Error>> + Send + use<K> {
    let context = Arc::clone(context);
    let events =
        watcher::watcher(context.cluster.api::<K>(), watcher::Config::default().page_size(100));
    let trimmed = events.default_backoff().modify(move |object| {
        object.meta_mut().managed_fields = None;
        trim(object);
    });
    (trimmed.reflect(writer).inspect_ok(move |event| react(&context, event)))
        .inspect_err(|error| tracing::warn!("cannot watch {}: {error}", K::plural(&())))
}

fn wake(context: &Context, is_concerned: impl Fn(&NodeClaim) -> bool) {
    context.claims.state_filter(is_concerned).iter().for_each(|claim| context.wake(claim));
}
