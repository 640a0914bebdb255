//! What the importer makes of small descriptions. That `check` accepts them is tested with the
//! binary, in the `remuda` crate.

mod reading;
mod templates;

use std::fs;

use remuda_core::spec::layers;
use remuda_import::{Import, occopus};
use serde_json::{Value, json};

const INFRA: &str = "infra.yaml";
const NODES: &str = "nodes/node_definitions.yaml";
const AUTH: &str = "auth.yaml";

/// An `ec2` resource with nothing to warn of.
const RESOURCE: &str = "{ type: ec2, endpoint: 'https://ec2.example.org', regionname: r-1, \
                        image_id: ami-1, instance_type: small, security_group_ids: [sg-1] }";

/// Imports the files, and gives paths from their folder.
fn import(files: &[(&str, impl AsRef<[u8]>)]) -> Result<Import, String> {
    let dir = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let auth = Some(dir.path().join(AUTH)).filter(|path| path.exists());
    let shorten = |text: &str| text.replace(&format!("{}/", dir.path().display()), "");
    let result = occopus::import(&dir.path().join(INFRA), None, auth.as_deref());
    let mut import = result.map_err(|error| shorten(&error.to_string()))?;
    import.warnings.iter_mut().for_each(|warning| warning.file = shorten(&warning.file));
    Ok(import)
}

fn warnings(import: &Import) -> String {
    import.warnings.iter().map(|warning| format!("{warning}\n")).collect()
}

fn parse(yaml: &str) -> Value {
    layers::parse_with_tags(yaml, &[])
        .unwrap_or_else(|error| panic!("{error:?}\n{yaml}"))
        .to_value()
}

/// A pool's `cloud_init` as Remuda fills it in. Each pool that it waits for has two nodes.
fn user_data(import: &Import, pool: &str) -> String {
    let fleet = parse(&import.fleet_file);
    let pool = &fleet["pools"][pool];
    let after = pool["after"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let pools = after.map(|name| {
        let list = |sort| [0, 1].map(|index| format!("{name}.{sort}{index}"));
        (name, json!({ "private_ips": list("private"), "public_ips": list("public") }))
    });
    let names = json!({ "vars": fleet["vars"], "pools": pools.collect::<Value>(), "node": { "name": "n-0" } });
    let template = pool["cloud_init"].as_str().or(pool["cloud_init"]["text"].as_str()).unwrap();
    layers::render(template, minijinja::value::Serde(names).into(), layers::MAX_BYTES)
        .unwrap_or_else(|error| panic!("{error}\n{}", import.fleet_file))
}
