//! The real controller on the Kubernetes lab, under the chart's ServiceAccount, and a kubelet's part.

use std::path::PathBuf;
use std::sync::Once;
use std::time::{Duration, Instant};

use remuda_core::Environment;
use serde_json::{Value, json};

use crate::kubernetes::Cluster;
use crate::lab::shared;
use crate::processes;
use crate::user::{Running, User};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/remuda");
pub const NAMESPACE: &str = "remuda";
pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const CLASSES: &str = "/apis/remuda.dev/v1/remudanodeclasses";
pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/remuda/leases/remuda-controller";
pub const JOIN_TOKEN: &str = "hush-join-token";
const EVENTS: &str = "/api/v1/namespaces/default/events";
/// Only there to turn a hang into a failure. It outlasts the deadline of a call to a cloud.
const LIMIT: Duration = Duration::from_secs(300);

/// A cluster with no claim, class or Node, and an operator's attributes for its controller.
pub struct Site {
    /// Declared first, so that its controllers end before the next test gets the cluster.
    pub user: User,
    pub cluster: Cluster,
}

impl Site {
    pub fn new(binary: &str, clouds: Value, credentials: &Environment) -> Self {
        static INSTALLED: Once = Once::new();
        let mut site = Self { cluster: Cluster::borrow(), user: User::new(binary) };
        INSTALLED.call_once(|| install(&site.cluster));
        site.clear();
        let config = json!({ "clouds": clouds, "secrets": { "join": { "env": "JOIN_TOKEN" } } });
        site.user.write("config.yaml", config.to_string());
        site.sign_in_as("remuda-controller");
        let own = [
            ("KUBECONFIG", "kubeconfig"),
            ("REMUDA_CONFIG", "config.yaml"),
            ("JOIN_TOKEN", JOIN_TOKEN),
            ("HEALTH_PROBE_PORT", "0"),
            ("METRICS_PORT", "0"),
            ("LOG_LEVEL", "debug"),
        ];
        let variables = credentials.vars().chain(own);
        site.user.variables.extend(variables.map(|(name, value)| (name.into(), value.into())));
        site
    }

    pub fn sign_in_as(&self, account: &str) {
        let view = self.cluster.run(&["kubectl", "config", "view", "--raw", "-o", "json"], "");
        let mut config: Value = serde_json::from_str(&view).unwrap();
        let call = format!("POST /api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token");
        let token = self.cluster.call(&call, &json!({ "spec": {} }))["status"]["token"].take();
        config["users"][0]["user"] = json!({ "token": token });
        config["contexts"][0]["context"]["namespace"] = json!(NAMESPACE);
        self.user.write("kubeconfig", config.to_string());
    }

    /// The home directory, which is in the environment of every controller.
    pub fn home(&self) -> PathBuf {
        self.user.variables["HOME"].clone().into()
    }

    fn clear(&self) {
        for kind in [BUDGETS, PODS, NODES, CLAIMS, CLASSES] {
            for item in self.cluster.items(kind) {
                self.cluster.purge(&format!("{kind}/{}", text(&item["metadata"]["name"])));
            }
        }
        self.cluster.purge(LEASE);
    }

    /// Starts a replica, with flags that hold no spaces. It keeps no file, so it starts with nothing.
    pub fn start(&self, flags: &str) -> Running {
        let words = ["kube", "controller"].into_iter().chain(flags.split_whitespace());
        self.user.start(&words.collect::<Vec<_>>())
    }

    pub fn create(&self, kind: &str, object: &Value) -> Value {
        self.cluster.call(&format!("POST {kind}"), object)
    }

    pub fn patch(&self, kind: &str, name: &str, change: Value) {
        self.cluster.call(&format!("PATCH {kind}/{name}"), &change);
    }

    pub fn delete(&self, kind: &str, name: &str) {
        self.cluster.call(&format!("DELETE {kind}/{name}"), &Value::Null);
    }

    /// An object of the cluster, or null if there is none.
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.cluster.find(&format!("{kind}/{name}")).unwrap_or_default()
    }

    /// Returns the object once it passes.
    #[track_caller]
    pub fn wait_for(&self, kind: &str, name: &str, passes: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        loop {
            let object = self.get(kind, name);
            if passes(&object) {
                return object;
            }
            assert!(began.elapsed() < LIMIT, "gave up waiting for {name}: {object:#}");
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Waits until a claim's condition is like `Launched=False/BadRequest`, or starts so.
    #[track_caller]
    pub fn wait_until(&self, claim: &str, wanted: &str) -> Value {
        let name = wanted.split('=').next().unwrap_or_default();
        self.wait_for(CLAIMS, claim, |claim| verdict(claim, name).starts_with(wanted))
    }

    #[track_caller]
    pub fn wait_until_gone(&self, kind: &str, name: &str) {
        self.wait_for(kind, name, Value::is_null);
    }

    /// Waits for an Event about a claim, and returns its message.
    #[track_caller]
    pub fn event(&self, claim: &Value, reason: &str) -> String {
        let uid = text(&claim["metadata"]["uid"]);
        let about = format!("?fieldSelector=involvedObject.uid={uid},reason={reason}");
        let events = self.wait_for(EVENTS, &about, |it| !it["items"][0].is_null());
        text(&events["items"][0]["message"]).to_owned()
    }

    /// Registers a Node named after a claim, as the kubelet of its machine would.
    pub fn join(&self, name: &str, provider_id: &str, labels: Value, taints: Value) {
        self.cluster.register_node(&json!({
            "metadata": { "name": name, "labels": labels },
            "spec": { "providerID": provider_id, "taints": taints },
        }));
    }

    /// Puts a running pod on a Node. `more` has further `metadata` and `spec`.
    pub fn run_pod(&self, name: &str, node: &str, mut more: Value) {
        more["metadata"]["name"] = json!(name);
        more["spec"]["nodeName"] = json!(node);
        more["spec"]["containers"] = json!([{ "name": "main", "image": "work" }]);
        self.create(PODS, &more);
        let ready = json!({ "type": "Ready", "status": "True" });
        let status = json!({ "status": { "phase": "Running", "conditions": [ready] } });
        self.patch(PODS, &format!("{name}/status"), status);
    }

    /// Waits until a pod is told to go, and ends it as its kubelet would.
    #[track_caller]
    pub fn finish_pod(&self, name: &str) -> Value {
        let pod = self.wait_for(PODS, name, is_leaving);
        self.cluster.purge(&format!("{PODS}/{name}"));
        pod
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        processes::kill_all(&self.home());
        if !std::thread::panicking() {
            self.clear();
        }
    }
}

fn install(cluster: &Cluster) {
    let claims = shared("specs/karpenter/karpenter.sh_nodeclaims.yaml");
    let namespace =
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAMESPACE } });
    let files = ["-f", claims.to_str().unwrap(), "-f", "-"];
    cluster.run(&[&["kubectl", "apply"], &files[..]].concat(), &namespace.to_string());
    // No kubelet would run its pods, and they would hold up a drain.
    let render = ["helm", "template", "remuda", CHART, "-n", NAMESPACE, "--include-crds"];
    let objects = cluster.run(&[&render[..], &["--set", "controller.replicas=0"]].concat(), "");
    cluster.run(&["kubectl", "apply", "-f", "-"], &objects);
    cluster.run(&["kubectl", "wait", "crd", "--all", "--for=condition=Established"], "");
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn is_leaving(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// A condition of an object, or null if it has none of this name.
pub fn condition<'o>(object: &'o Value, name: &str) -> &'o Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

/// A condition in one line, such as `Launched=False/BadRequest`.
pub fn verdict(object: &Value, name: &str) -> String {
    let condition = condition(object, name);
    format!("{name}={}/{}", text(&condition["status"]), text(&condition["reason"]))
}

/// A RemudaNodeClass that joins through K3s, unless `spec` says otherwise.
pub fn class(name: &str, mut spec: Value) -> Value {
    if spec["join"].is_null() {
        let token = json!({ "secret": "join" });
        spec["join"] =
            json!({ "k3s": { "server": "https://k3s.example.com:6443", "token": token } });
    }
    json!({ "apiVersion": "remuda.dev/v1", "kind": "RemudaNodeClass", "metadata": { "name": name }, "spec": spec })
}

/// A NodeClaim. Each requirement is like `KEY In a,b`.
pub fn claim(name: &str, class: &str, requirements: &[&str]) -> Value {
    let requirement = |words: &&str| {
        let words: Vec<_> = words.split([' ', ',']).collect();
        json!({ "key": words[0], "operator": words[1], "values": words[2..] })
    };
    json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": { "name": name },
        "spec": {
            "nodeClassRef": { "group": "remuda.dev", "kind": "RemudaNodeClass", "name": class },
            "requirements": requirements.iter().map(requirement).collect::<Vec<_>>(),
        },
    })
}

/// A claim as KAITO makes it for a workspace.
pub fn kaito_claim(name: &str, size: &str) -> Value {
    let requirements = [
        "karpenter.sh/nodepool In kaito",
        &format!("node.kubernetes.io/instance-type In {size}"),
        "kubernetes.io/os In linux",
        &format!("karpenter.azure.com/sku-name In {size}"),
    ];
    let mut claim = claim(name, "default", &requirements);
    claim["metadata"]["labels"] = json!({
        "karpenter.sh/nodepool": "kaito",
        "kaito.sh/workspace": "chat",
        "kaito.sh/workspacenamespace": "team-a",
        "apps": "chat",
    });
    claim["metadata"]["annotations"] =
        json!({ "karpenter.sh/do-not-disrupt": "true", "kaito.sh/node-image-family": "ubuntu" });
    let spec = &mut claim["spec"];
    spec["nodeClassRef"] =
        json!({ "group": "kaito.sh", "kind": "KaitoNodeClass", "name": "default" });
    spec["taints"] = json!([{ "key": "sku", "value": "gpu", "effect": "NoSchedule" }]);
    spec["resources"] = json!({ "requests": { "storage": "200Gi" } });
    claim
}

/// The provider id of an agent pool's machine.
pub fn aks_provider_id(pool: &str) -> String {
    format!(
        "azure:///subscriptions/s/resourceGroups/mc/providers/Microsoft.Compute/virtualMachineScaleSets/aks-{pool}-12345678-vmss/virtualMachines/0"
    )
}

/// What a Node of an agent pool registers with, besides the pool's own labels.
pub fn aks_labels(pool: &str) -> Value {
    json!({ "agentpool": pool, "kubernetes.azure.com/agentpool": pool })
}
