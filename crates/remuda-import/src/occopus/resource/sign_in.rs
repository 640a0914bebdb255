//! Credentials as references. The values stay in `auth_data`, for the user to move.

use std::path::PathBuf;

use remuda_core::spec::yaml::Map;

use crate::occopus::template::Scope;
use crate::source::{Node, Place};

/// A key of `auth_data`, the cloud's key if it takes a reference, and the usual variable.
type Field = (&'static str, Option<&'static str>, &'static str);

const EC2: &[Field] = &[
    ("accesskey", Some("access_key_id"), "AWS_ACCESS_KEY_ID"),
    ("secretkey", Some("secret_access_key"), "AWS_SECRET_ACCESS_KEY"),
];
const NOVA: &[Field] =
    &[("username", None, "OS_USERNAME"), ("password", Some("password"), "OS_PASSWORD")];
const NOVA_APPLICATION: &[Field] = &[
    ("id", None, "OS_APPLICATION_CREDENTIAL_ID"),
    ("secret", Some("application_credential_secret"), "OS_APPLICATION_CREDENTIAL_SECRET"),
];
const CLOUDSIGMA: &[Field] = &[
    ("email", Some("email"), "CLOUDSIGMA_EMAIL"),
    ("password", Some("password"), "CLOUDSIGMA_PASSWORD"),
];
const CLOUDBROKER: &[Field] = &[
    ("email", Some("email"), "CLOUDBROKER_EMAIL"),
    ("password", Some("password"), "CLOUDBROKER_PASSWORD"),
];
const AZURE: &[Field] = &[
    ("subscription_id", None, "AZURE_SUBSCRIPTION_ID"),
    ("tenant_id", None, "AZURE_TENANT_ID"),
    ("client_id", None, "AZURE_CLIENT_ID"),
    ("client_secret", Some("client_secret"), "AZURE_CLIENT_SECRET"),
];

/// How one entry of `auth_data` signs in. Without an entry, the kind looks in its usual places.
#[derive(Default, PartialEq)]
pub struct SignIn {
    fields: &'static [Field],
    /// The fields' values, which tell accounts apart and are never written.
    values: Vec<Option<String>>,
    /// For each field, the file that it was imported from.
    files: Vec<Option<PathBuf>>,
    is_voms: bool,
}

impl SignIn {
    pub fn find(scope: &Scope<'_>) -> Self {
        let (auth, resource) = (&scope.context.auth, scope.implementation.resource);
        let warn = |place: &Place, message| scope.context.notes.warn(place, message);
        let Some(data) = auth.for_resource(resource) else {
            if auth.is_given() {
                warn(&resource.place, "no entry of the auth_data file matches this resource");
            }
            return Self::default();
        };
        let fields = match (scope.implementation.handler, data.get_str("type")) {
            ("nova", Some("voms")) => {
                let place = &data.get("type").unwrap_or(data).place;
                warn(place, "VOMS sign-in has no equivalent: use an application credential");
                return Self { is_voms: true, ..Self::default() };
            }
            ("nova", Some("application_credential")) => NOVA_APPLICATION,
            ("nova", _) => NOVA,
            ("ec2", _) => EC2,
            ("cloudsigma", _) => CLOUDSIGMA,
            ("cloudbroker", _) => CLOUDBROKER,
            _ => AZURE,
        };
        for (key, value) in data.entries().unwrap_or_default() {
            if key != "type" && !fields.iter().any(|(known, ..)| known == key) {
                warn(&value.place, "this key is no part of the sign-in, and is left out");
            }
        }
        let nodes = || fields.iter().map(|(key, ..)| data.get(key));
        let file = |node: &Node| std::path::absolute(&node.imported.as_ref()?.path).ok();
        Self {
            fields,
            values: nodes().map(|node| node?.as_str().map(str::to_owned)).collect(),
            files: nodes().map(|node| file(node?)).collect(),
            is_voms: false,
        }
    }

    /// Whether the two would want different values in the same variables.
    pub fn competes_with(&self, other: &Self) -> bool {
        self.fields == other.fields && self.values != other.values
    }

    /// The cloud's keys for signing in. With `own_name`, the variables are named after the cloud.
    pub fn keys(&self, own_name: Option<&str>) -> Map {
        let mut keys = Map::default();
        if self.is_voms {
            keys.comment("Left out: the VOMS sign-in. Use an application credential.");
        }
        for ((_, key, usual), file) in self.fields.iter().zip(&self.files) {
            let Some(key) = key else { continue };
            let own = own_name.map(|name| format!("{name}_{key}").replace('-', "_").to_uppercase());
            let reference = match file {
                Some(path) => Map::default().with("file", path.display().to_string()),
                None => Map::default().with("env", own.as_deref().unwrap_or(usual)),
            };
            keys.push(key, reference);
        }
        let others = self.fields.iter().filter(|(_, key, _)| key.is_none());
        let others = others.map(|(.., variable)| *variable).collect::<Vec<_>>().join(", ");
        match (others.is_empty(), own_name) {
            (true, _) => {}
            (false, None) => keys.comment(format!("Also set {others}.")),
            (false, Some(_)) => {
                keys.comment(format!("Another account: give it keys of its own for {others}."));
            }
        }
        keys
    }
}
