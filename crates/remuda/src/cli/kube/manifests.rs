//! `kube manifests`. It talks to no cluster and opens no ledger.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use remuda_bootstrap::GPUSTACK_IMAGE;
use remuda_clouds::GpustackRegistration;
use remuda_core::driver::ErrorKind;
use remuda_core::spec::checks::check_image;
use remuda_core::spec::yaml::{Style, Yaml};
use remuda_core::spec::{Problem, Secret};
use remuda_driver_kit::http;
use remuda_kube::manifests::{self, Install, Label, Mount, Name, Toleration, Variable, Vendor};
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::exit::{Exit, Failure};
use crate::cli::output;

#[derive(clap::Args)]
pub struct ManifestsArgs {
    /// The GPUStack server
    #[arg(long, value_name = "URL")]
    server_url: String,
    /// The environment variable that holds the cluster's registration token
    #[arg(long, value_name = "NAME", required_unless_present = "cluster_id")]
    token_env: Option<String>,
    /// Fetch the token, the image and the rest from the server, for its cluster with this id
    #[arg(long, value_name = "ID", conflicts_with = "token_env", requires = "api_key_env")]
    cluster_id: Option<u64>,
    /// The environment variable that holds an administrator's key, for --cluster-id
    #[arg(long, value_name = "NAME", conflicts_with = "token_env")]
    api_key_env: Option<String>,
    /// Who made the GPUs; may be repeated
    #[arg(long, value_name = "VENDOR", value_parser = vendors())]
    runtime: Vec<Vendor>,
    /// The workers' own namespace [default: gpustack-system]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Without --namespace, use gpustack-system-SUFFIX
    #[arg(long, value_name = "SUFFIX")]
    cluster_suffix: Option<String>,
    /// The workers' image, which should match the server's version
    #[arg(long)]
    image: Option<String>,
    /// An argument for the workers; may be repeated
    #[arg(long, allow_hyphen_values = true)]
    arg: Vec<String>,
    /// A variable for the workers; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<Variable>,
    /// A variable of this environment to pass on in the Secret; may be repeated
    #[arg(long, value_name = "NAME")]
    secret_env: Vec<String>,
    /// A hostPath, pvc or configMap, such as pvc:models:/models:ro; may be repeated
    #[arg(long, value_name = "KIND:SOURCE:TARGET")]
    mount: Vec<Mount>,
    /// Only nodes with this label; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    node_selector: Vec<Label>,
    /// A taint to tolerate, besides the usual ones of GPU nodes; may be repeated
    #[arg(long, value_name = "KEY[=VALUE][:EFFECT]")]
    toleration: Vec<Toleration>,
    /// A Secret in the namespace with which to pull the image; may be repeated
    #[arg(long, value_name = "NAME")]
    pull_secret: Vec<Name>,
    /// Where on each node its worker keeps its data
    #[arg(long, value_name = "PATH", default_value = manifests::DATA_DIR)]
    data_dir: String,
    /// The port of the workers' API, on each node
    #[arg(long, default_value_t = 10150, value_parser = value_parser!(u16).range(1..))]
    port: u16,
    /// The port of the workers' metrics, on each node
    #[arg(long, value_name = "PORT", default_value_t = 10151, value_parser = value_parser!(u16).range(1..))]
    metrics_port: u16,
}

fn vendors() -> impl TypedValueParser<Value = Vendor> {
    PossibleValuesParser::new(Vendor::ALL.map(|vendor| vendor.name)).try_map(|name| {
        Vendor::ALL.into_iter().find(|vendor| vendor.name == name).ok_or("no such vendor")
    })
}

pub async fn print(context: &Context, args: ManifestsArgs) -> Result<Exit, Failure> {
    let namespace =
        manifests::namespace(args.namespace.as_deref(), args.cluster_suffix.as_deref())?;
    let server_url = usable_url(&args.server_url, "--server-url")?;
    let registration = registration(context, &args, &server_url).await?;
    let image = args.image.or(registration.image);
    check_image(&image)?;
    let mut secret_env = registration.env.unwrap_or_default();
    for name in args.secret_env {
        let value = secret(context, &name, "--secret-env")?;
        secret_env.insert(name, value);
    }
    secret_env.insert(manifests::TOKEN.to_owned(), registration.token);

    let install = Install {
        namespace,
        server_url: match registration.server_url {
            Some(url) => usable_url(&url, "the registration's server_url")?,
            None => server_url,
        },
        image: image.unwrap_or_else(|| GPUSTACK_IMAGE.to_owned()),
        args: [registration.args.unwrap_or_default(), args.arg].concat(),
        env: args.env.into_iter().map(|Variable { name, value }| (name, value)).collect(),
        secret_env,
        vendors: args.runtime,
        data_dir: args.data_dir,
        mounts: args.mount,
        node_selector: args.node_selector,
        tolerations: args.toleration,
        pull_secrets: args.pull_secret,
        port: args.port,
        metrics_port: args.metrics_port,
    };
    let objects = install.objects()?;
    if context.options.json {
        output::json(&json!({ "apiVersion": "v1", "kind": "List", "items": objects }));
    } else {
        let documents = objects.iter().map(|it| Yaml::from_json(it).to_document(Style::Strict));
        output::raw(documents.collect::<Vec<_>>().join("---\n").as_bytes());
    }
    Ok(Exit::DONE)
}

async fn registration(
    context: &Context,
    args: &ManifestsArgs,
    server_url: &str,
) -> Result<GpustackRegistration, Failure> {
    let (Some(cluster), Some(key_variable)) = (args.cluster_id, &args.api_key_env) else {
        let token = secret(context, args.token_env.as_deref().unwrap_or_default(), "--token-env")?;
        return Ok(GpustackRegistration { token, ..Default::default() });
    };
    secret(context, key_variable, "--api-key-env")?;
    let api_key = Secret::Env(key_variable.clone());
    let fetched = GpustackRegistration::fetch(server_url, cluster, &api_key, &context.environment);
    fetched.await.map_err(|error| match error.kind {
        ErrorKind::Denied => {
            Failure::bad_input(error.message).hint("--api-key-env needs an administrator's key")
        }
        ErrorKind::Invalid => {
            Failure::bad_input(error.message).hint("check --server-url and --cluster-id")
        }
        _ => Failure::failed(error.message),
    })
}

/// Reads the variable `name`. The error leaves `name` out, since it may be the secret itself.
fn secret(context: &Context, name: &str, flag: &str) -> Result<String, Failure> {
    context.environment.var(name).map(str::to_owned).ok_or_else(|| {
        Failure::bad_input(format!("{flag} names an environment variable that is not set"))
            .hint("export the variable, and give its name alone: without `$`, and not its value")
    })
}

fn usable_url(text: &str, source: &str) -> Result<String, Problem> {
    let url =
        http::endpoint(text).map_err(|problem| Problem { path: vec![source.into()], ..problem })?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
