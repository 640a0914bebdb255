//! `kube manifests`, judged by a real API server.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use remuda_testkit::fake::{Reply, Server};
use remuda_testkit::kubernetes::Cluster;
use remuda_testkit::user::{User, eventually};
use serde_json::{Value, json};

const MANIFESTS: &str = "kube manifests --server-url https://gpustack.example.com";
const VENDORS: [&str; 9] =
    ["nvidia", "amd", "ascend", "cambricon", "hygon", "iluvatar", "metax", "mthreads", "thead"];
const HOSTILE: &str =
    "a\"\n---\nkind: Pod # 'b' \\n {{ c }} \u{85}\u{2028}\t🐎 $(GPUSTACK_TOKEN) $$ ";

fn user() -> User {
    let mut user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.variables.extend(
        [("TOKEN", "gpustack_1_2"), ("HOSTILE", HOSTILE)]
            .map(|(name, value)| (name.into(), value.into())),
    );
    user
}

fn find<'a>(list: &'a Value, kind: &str) -> &'a Value {
    list["items"].as_array().unwrap().iter().find(|item| item["kind"] == kind).unwrap()
}

fn pod(list: &Value) -> &Value {
    &find(list, "DaemonSet")["spec"]["template"]["spec"]
}

fn variable<'a>(list: &'a Value, name: &str) -> &'a Value {
    let env = pod(list)["containers"][0]["env"].as_array().unwrap();
    &env.iter().find(|variable| variable["name"] == name).unwrap()["value"]
}

fn secret(list: &Value, name: &str) -> String {
    let encoded = find(list, "Secret")["data"][name].as_str().unwrap();
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}

/// A namespace in the shared cluster, whose workers keep to Nodes that are labelled with its name.
struct Install<'a> {
    cluster: &'a Cluster,
    name: String,
}

impl<'a> Install<'a> {
    fn new(cluster: &'a Cluster, name: &str) -> Self {
        let install = Self { cluster, name: format!("manifests-{name}-{}", std::process::id()) };
        // A dry run does not create it for the objects that follow.
        install.kubectl(&format!("create namespace {}", install.name), "").unwrap();
        install
    }

    fn kubectl(&self, args: &str, input: &str) -> Result<String, String> {
        let line = format!("kubectl --namespace {} {args}", self.name);
        self.cluster.try_run(&line.split_whitespace().collect::<Vec<_>>(), input)
    }

    /// What the API server made of the printed YAML.
    fn apply(&self, how: &str, flags: &[&str]) -> Value {
        let own = format!("{MANIFESTS} --namespace {0} --node-selector install={0}", self.name);
        let token: &[_] =
            if flags.contains(&"--token-env") { &[] } else { &["--token-env", "TOKEN"] };
        let args = [&own.split(' ').collect::<Vec<_>>(), token, flags].concat();
        let printed = user().run(&args).exits(0).stdout;
        let applied =
            self.kubectl(&format!("apply --validate=strict {how} -f - -o json"), &printed);
        serde_json::from_str(&applied.unwrap()).unwrap()
    }

    fn add_node(&self, name: &str, taint: &str, pci_ids: &[&str]) {
        let present = |id| (format!("feature.node.kubernetes.io/pci-{id}.present"), "true");
        let mut labels: BTreeMap<_, _> = pci_ids.iter().map(present).collect();
        labels.insert("install".into(), &self.name);
        let (key, value) = taint.split_once('=').unwrap();
        self.cluster.register_node(&json!({
            "metadata": { "name": format!("{name}.{}", self.name), "labels": labels },
            "spec": { "taints": [{ "key": key, "value": value, "effect": "NoSchedule" }] },
        }));
    }

    /// Each Node that the scheduler has given a pod, and the pod's DaemonSet.
    fn placements(&self) -> Vec<String> {
        let pods = self.cluster.items(&format!("/api/v1/namespaces/{}/pods", self.name));
        let placement = |pod: &Value| {
            let (node, _) = pod["spec"]["nodeName"].as_str()?.split_once('.')?;
            Some(format!("{node} {}", pod["metadata"]["ownerReferences"][0]["name"].as_str()?))
        };
        let mut found: Vec<_> = pods.iter().filter_map(placement).collect();
        found.sort();
        found
    }

    fn wanted_pods(&self) -> u64 {
        let sets =
            self.cluster.items(&format!("/apis/apps/v1/namespaces/{}/daemonsets", self.name));
        let wanted = |set: &Value| set["status"]["desiredNumberScheduled"].as_u64().unwrap();
        sets.iter().map(wanted).sum()
    }

    fn worker_can(&self, action: &str) -> bool {
        let account = format!("system:serviceaccount:{}:gpustack-worker", self.name);
        let answer = self.kubectl(&format!("auth can-i --as {account} {action}"), "");
        // A plain no comes with no complaint.
        answer.inspect_err(|complaint| assert_eq!(complaint, "")).is_ok()
    }
}

impl Drop for Install<'_> {
    fn drop(&mut self) {
        let name = &self.name;
        for what in [
            "daemonsets,pods --all --force".to_owned(),
            format!("nodes,runtimeclasses --selector install={name}"),
            format!("clusterrole,clusterrolebinding gpustack-worker:{name}"),
            format!("namespace {name}"),
        ] {
            let _ = self.kubectl(&format!("delete --wait=false {what}"), "");
        }
    }
}

#[test]
#[ignore = "needs labs/kubernetes"]
fn the_manifests_of_every_vendor_pass_strict_validation() {
    let cluster = Cluster::borrow();
    let install = Install::new(&cluster, "vendors");
    let mut needs = String::new();
    for vendor in VENDORS {
        let applied = install.apply("--dry-run=server", &["--runtime", vendor]);
        let pod = pod(&applied);
        needs += &format!("{vendor}: class {}", pod["runtimeClassName"]);
        for mount in &pod["containers"][0]["volumeMounts"].as_array().unwrap()[3..] {
            let mode = if mount["readOnly"] == true { "ro" } else { "rw" };
            needs += &format!(", {} {mode}", mount["mountPath"].as_str().unwrap());
        }
        needs += "\n";
    }
    insta::assert_snapshot!(needs, @r#"
    nvidia: class "nvidia"
    amd: class null, /opt/rocm ro
    ascend: class null, /usr/local/Ascend/driver ro, /usr/local/Ascend/ascend-toolkit ro
    cambricon: class null, /usr/bin/cnmon rw, /usr/local/neuware ro
    hygon: class null, /opt/hyhal ro, /opt/dtk ro
    iluvatar: class null, /usr/local/corex ro
    metax: class null, /opt/mxdriver ro, /opt/maca ro
    mthreads: class "mthreads"
    thead: class null, /usr/local/PPU_SDK ro
    "#);
    let all = install.apply("--dry-run=server", &VENDORS.map(|name| ["--runtime", name]).concat());
    let items = all["items"].as_array().unwrap().iter();
    assert_eq!(items.filter(|item| item["kind"] == "DaemonSet").count(), VENDORS.len());
}

#[test]
#[ignore = "needs labs/kubernetes"]
fn each_tainted_gpu_node_gets_one_worker_of_its_vendor() {
    let cluster = Cluster::borrow();
    let install = Install::new(&cluster, "nodes");
    let class = json!({
        "metadata": { "name": "nvidia", "labels": { "install": install.name } },
        "handler": "nvidia",
    });
    cluster.call("POST /apis/node.k8s.io/v1/runtimeclasses", &class);
    install.add_node("amd", "team=vision", &["1002"]);
    install.add_node("both", "sku=gpu", &["1002", "10de"]);
    install.add_node("reserved", "team=speech", &["10de"]);
    install.add_node("unlabelled", "sku=gpu", &[]);

    install.apply("", &["--runtime", "nvidia"]);
    let expected = ["both gpustack-worker", "unlabelled gpustack-worker"];
    eventually("two workers", || install.placements() == expected && install.wanted_pods() == 2);

    install.kubectl("delete daemonsets --all", "").unwrap();
    install.apply("", &["--runtime=nvidia", "--runtime=amd", "--toleration=team=vision"]);
    let expected = ["amd gpustack-worker-amd", "both gpustack-worker-nvidia"];
    eventually("a worker for each vendor", || {
        // There is no kubelet to confirm the end of the first pods.
        let first = "--selector app.kubernetes.io/name=gpustack-worker";
        let _ = install.kubectl(&format!("delete pods --force {first}"), "");
        install.placements() == expected && install.wanted_pods() == 2
    });
}

#[test]
#[ignore = "needs labs/kubernetes"]
fn two_installs_keep_their_own_bindings_and_neither_is_an_administrator() {
    let cluster = Cluster::borrow();
    let [first, second] = ["first", "second"].map(|name| Install::new(&cluster, name));
    first.apply("", &[]);
    second.apply("", &[]);
    for (install, other) in [(&first, &second), (&second, &first)] {
        for action in ["list nodes -A", "create pods", "create pods --subresource exec"] {
            eventually(action, || install.worker_can(action));
        }
        let next_door = format!("get secrets --namespace {}", other.name);
        for action in ["* * -A", "patch nodes -A", "create rolebindings", &next_door] {
            assert!(!install.worker_can(action), "{action}");
        }
    }
    drop(second);
    assert!(first.worker_can("list nodes -A"));
}

#[test]
#[ignore = "needs labs/kubernetes"]
fn hostile_text_reaches_the_cluster_as_text() {
    let path = "/a b/\"c' #d/$(HOME)/- e,f=🐎";
    let (env, mount) = (format!("ON={HOSTILE}"), format!("hostPath:{path}:{path}:Directory:ro"));
    let mut flags = vec!["--token-env", "HOSTILE", "--env", &env, "--mount", &mount];
    flags.extend(["--arg", HOSTILE, "--arg", "one\n---\ntwo\n", "--arg", "0644"]);
    flags.extend(["--node-selector=no=true", "--node-selector=1e3=null", "--toleration=*"]);
    flags.extend(["--mount=pvc:yes:/models:ro", "--mount=configMap:007:/etc/x:optional"]);
    flags.push("--pull-secret=off");
    let applied = Install::new(&Cluster::borrow(), "text").apply("--dry-run=server", &flags);

    assert_eq!(secret(&applied, "GPUSTACK_TOKEN"), HOSTILE);
    let unexpanded = HOSTILE.replace("$(GPUSTACK_TOKEN) $$", "$$(GPUSTACK_TOKEN) $$$$");
    assert_eq!(*variable(&applied, "ON"), unexpanded);
    let (pod, container) = (pod(&applied), &pod(&applied)["containers"][0]);
    assert_eq!(container["args"], json!([unexpanded, "one\n---\ntwo\n", "0644"]));
    assert_eq!([&pod["nodeSelector"]["no"], &pod["nodeSelector"]["1e3"]], ["true", "null"]);
    assert_eq!(pod["imagePullSecrets"], json!([{ "name": "off" }]));
    assert_eq!(pod["tolerations"][3], json!({ "operator": "Exists" }));
    let volumes = &pod["volumes"];
    assert_eq!(volumes[3]["hostPath"], json!({ "path": path, "type": "Directory" }));
    assert_eq!(
        volumes[4]["persistentVolumeClaim"],
        json!({ "claimName": "yes", "readOnly": true })
    );
    assert_eq!(
        volumes[5]["configMap"],
        json!({ "name": "007", "optional": true, "defaultMode": 420 })
    );
    let mounted = json!({ "name": "mount-1", "mountPath": path, "readOnly": true });
    assert_eq!(container["volumeMounts"][3], mounted);
}

#[test]
fn the_namespace_is_the_chosen_one_or_else_has_the_clusters_suffix() {
    let namespace = |flags: &str| {
        let list = user().remuda(&format!("{MANIFESTS} --token-env TOKEN --json {flags}")).json();
        find(&list, "Namespace")["metadata"]["name"].clone()
    };
    assert_eq!(namespace(""), "gpustack-system");
    assert_eq!(namespace("--cluster-suffix 0a1b"), "gpustack-system-0a1b");
    assert_eq!(namespace("--cluster-suffix 0a1b --namespace gpus"), "gpus");
}

#[test]
fn a_new_token_restarts_the_workers() {
    let template = |variable: &str| {
        let list = user().remuda(&format!("{MANIFESTS} --token-env {variable} --json")).json();
        find(&list, "DaemonSet")["spec"]["template"].clone()
    };
    assert_eq!(template("TOKEN"), template("TOKEN"));
    assert_ne!(template("TOKEN"), template("HOSTILE"));
}

#[test]
fn the_registration_can_come_from_the_server() {
    let server =
        Server::answering(|request| match (request.header("authorization"), &*request.path) {
            (Some("Bearer admin-key"), "/v2/clusters/7/registration-token") => {
                let registration = json!({
                    "token": "gpustack_3_4",
                    "server_url": "http://gpustack.internal/",
                    "image": "gpustack/gpustack:v2.1.0",
                    "env": { "GPUSTACK_TOKEN": "gpustack_3_4", "HF_TOKEN": "hf_5" },
                    "args": [],
                });
                Reply::json(200, registration)
            }
            (Some("Bearer admin-key"), "/v2/clusters/8/registration-token") => {
                Reply::json(200, json!("gpustack_3_4"))
            }
            (Some("Bearer admin-key"), _) => Reply::text(404, "no such cluster"),
            (key, _) => Reply::json(401, json!({ "message": key })),
        });
    let mut user = user();
    user.variables.insert("KEY".into(), "admin-key".into());
    let fetch = |cluster: u8, key: &str| {
        let flags = format!("--cluster-id {cluster} --api-key-env {key} --json");
        user.remuda(&format!("kube manifests --server-url {} {flags}", server.url()))
    };

    let list = fetch(7, "KEY").exits(0).json();
    assert_eq!(
        [secret(&list, "GPUSTACK_TOKEN"), secret(&list, "HF_TOKEN")],
        ["gpustack_3_4", "hf_5"]
    );
    assert_eq!(variable(&list, "GPUSTACK_SERVER_URL"), "http://gpustack.internal");
    assert_eq!(pod(&list)["containers"][0]["image"], "gpustack/gpustack:v2.1.0");
    for refused in [
        fetch(7, "TOKEN").exits(2).says("an administrator's key"),
        fetch(8, "KEY").exits(1).says("not a registration"),
        fetch(9, "KEY").exits(2).says("no such cluster"),
    ] {
        assert!(!refused.to_string().contains("gpustack_"), "{refused}");
    }
}

#[test]
fn bad_flags_are_named_and_nothing_is_printed() {
    let user = user();
    for (flags, cause) in [
        ("--runtime intel", "possible values: nvidia, amd"),
        ("--namespace GPUs", "`GPUs` cannot name a namespace"),
        ("--cluster-suffix a_b", "`gpustack-system-a_b` cannot name a namespace"),
        ("--image $(id)", "image: not a usable value"),
        ("--env GPUSTACK_TOKEN=x", "GPUSTACK_TOKEN: this variable is set already"),
        ("--env GPUSTACK_WORKER_NAME=x", "GPUSTACK_WORKER_NAME: this variable is set already"),
        ("--env 1=x", "not a variable's name"),
        ("--secret-env UNSET", "--secret-env names an environment variable that is not set"),
        ("--mount /a:/b", "not a mount"),
        ("--mount hostPath:/a/../b:/b", "not a usable path"),
        ("--mount pvc:a:b", "not an absolute path"),
        ("--mount pvc:A:/b", "not the name of a Kubernetes object"),
        ("--mount pvc:a:/b:optional", "no option `optional`"),
        ("--runtime amd --mount pvc:a:/opt/rocm/", "mounted at `/opt/rocm` already"),
        ("--node-selector a=b\"c", "Kubernetes would refuse this"),
        ("--node-selector a=b --node-selector a=c", "`a` is selected twice"),
        ("--toleration sku:Never", "not a taint's effect"),
        ("--port 10151", "the same port"),
        ("--data-dir data", "--data-dir: not an absolute path"),
    ] {
        let ran = user.remuda(&format!("{MANIFESTS} --token-env TOKEN {flags}"));
        assert_eq!(ran.exits(2).says(cause).stdout, "");
    }
    for (flags, cause) in [
        ("--server-url http://a --token-env marker", "--token-env names an environment variable"),
        ("--server-url http://a:marker@b --token-env TOKEN", "--server-url: this is not an http"),
    ] {
        let ran = user.remuda(&format!("kube manifests {flags}")).exits(2).says(cause);
        assert!(!ran.stderr.contains("marker"), "{ran}");
    }
}
