//! The keys that all of Azure's kinds add to the fleet file.

use remuda_core::spec::{Options, Problem, Secret, decode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    /// The subscription's id. Default: AZURE_SUBSCRIPTION_ID, or the Azure CLI's subscription.
    pub subscription: Option<String>,
    /// How to sign in. Default: a client secret or a workload identity if one is set, else `cli`.
    pub credential: Option<Credential>,
    /// The directory's id or domain. Default: AZURE_TENANT_ID.
    pub tenant: Option<String>,
    /// The id of the application or the managed identity. Default: AZURE_CLIENT_ID.
    pub client_id: Option<String>,
    /// The application's secret. Default: AZURE_CLIENT_SECRET.
    pub client_secret: Option<Secret>,
    /// Which of Azure's separate clouds.
    #[serde(default)]
    pub environment: AzureEnvironment,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// An application's secret.
    ClientSecret,
    /// The token in the file that AZURE_FEDERATED_TOKEN_FILE names.
    WorkloadIdentity,
    /// The identity of the Azure machine that Remuda runs on. Never tried unless it is named.
    ManagedIdentity,
    /// Whoever has run `az login`.
    Cli,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AzureEnvironment {
    #[default]
    Public,
    UsGovernment,
    China,
}

impl AzureEnvironment {
    pub fn arm(self) -> &'static str {
        match self {
            Self::Public => "https://management.azure.com",
            Self::UsGovernment => "https://management.usgovcloudapi.net",
            Self::China => "https://management.chinacloudapi.cn",
        }
    }

    pub fn authority(self) -> &'static str {
        match self {
            Self::Public => "https://login.microsoftonline.com",
            Self::UsGovernment => "https://login.microsoftonline.us",
            Self::China => "https://login.chinacloudapi.cn",
        }
    }

    /// China's own list is in yuan.
    pub fn price_list(self) -> Option<&'static str> {
        (!matches!(self, Self::China)).then_some("https://prices.azure.com")
    }

    pub fn container_domain(self) -> &'static str {
        match self {
            Self::Public => "azurecontainer.io",
            Self::UsGovernment => "azurecontainer.console.azure.us",
            Self::China => "azurecontainer.console.azure.cn",
        }
    }
}

impl Identity {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        let ids = [
            ("subscription", &read.subscription),
            ("tenant", &read.tenant),
            ("client_id", &read.client_id),
        ];
        // The value is not repeated, as it may be a secret in the wrong place.
        if let Some((key, _)) =
            ids.iter().find(|(_, id)| id.as_deref().is_some_and(|id| !is_id(id)))
        {
            let hint = "write it like 00000000-0000-0000-0000-000000000000";
            return Err(Problem::at(key, "not an id").hint(hint));
        }
        if read.client_secret.is_some()
            && read.credential.is_some_and(|credential| credential != Credential::ClientSecret)
        {
            return Err(Problem::at("client_secret", "this `credential` takes no secret")
                .hint("remove one of the two keys"));
        }
        Ok(read)
    }
}

/// The keys of a kind that makes its resources in a region.
#[derive(Deserialize, JsonSchema)]
pub struct CloudOptions {
    /// Such as westeurope.
    pub region: String,
    /// Borrowed if it exists, else made and later removed. Default: a new one for the fleet.
    pub resource_group: Option<String>,
    #[serde(flatten)]
    #[schemars(with = "Identity")]
    pub identity: Options,
}

impl CloudOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let mut read: Self = decode(options)?;
        read.region = read.region.replace(' ', "").to_lowercase();
        if read.region.is_empty() || !read.region.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(Problem::at("region", "not a region").hint("write it like westeurope"));
        }
        read.resource_group.iter().try_for_each(|name| check_name("resource_group", name))?;
        Ok(read)
    }
}

/// A resource that the user names, as `NAME` in the cloud's resource group or as `GROUP/NAME`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reference {
    /// `None` for the cloud's own.
    pub group: Option<String>,
    pub name: String,
}

impl Reference {
    pub fn read(key: &str, text: &str, own_group: Option<&str>) -> Result<Self, Problem> {
        let (group, name) = text.split_once('/').map_or((None, text), |(g, name)| (Some(g), name));
        let explain = |problem: Problem| problem.hint("write NAME, or GROUP/NAME");
        group
            .into_iter()
            .chain([name])
            .try_for_each(|name| check_name(key, name))
            .map_err(explain)?;
        let is_other =
            |group: &&str| Some(group.to_lowercase()) != own_group.map(str::to_lowercase);
        Ok(Self { group: group.filter(is_other).map(str::to_owned), name: name.to_owned() })
    }
}

/// Checks a name. It becomes part of a URL's path, so nothing else may pass for one.
pub fn check_name(key: &str, name: &str) -> Result<(), Problem> {
    let is_allowed = |c: char| c.is_alphanumeric() || "-_.()".contains(c);
    let fits = (1..=90).contains(&name.chars().count());
    if fits && name.chars().all(is_allowed) && !name.ends_with('.') {
        return Ok(());
    }
    Err(Problem::at(key, "not a name that Azure allows")
        .hint("use up to 90 letters, digits and `-_.()`, and do not end with `.`"))
}

/// A GUID, or a directory's domain.
pub fn is_id(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

/// The size of a virtual machine.
pub fn machine_size(written: Option<&str>) -> Result<String, Problem> {
    const HINT: &str = "write it like `type: Standard_NC24ads_A100_v4`";
    let size = written.ok_or_else(|| {
        Problem::new("a placement on Azure needs a `type`")
            .hint(format!("{HINT}, or give the pool `gpu` or `cpus`"))
    })?;
    if size.contains('_') && size.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Ok(size.to_owned());
    }
    Err(Problem::at("type", format!("`{size}` is not the size of an Azure machine")).hint(HINT))
}

pub fn check_zone(zone: Option<&str>) -> Result<(), Problem> {
    match zone.map(str::as_bytes) {
        None | Some([b'1'..=b'9']) => Ok(()),
        Some(_) => Err(Problem::at("zone", "not a zone").hint("write its number, such as 1")),
    }
}
