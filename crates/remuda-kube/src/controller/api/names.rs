//! Labels, annotations, taints and conditions. Other programs read them, so none is ever renamed.

pub const FINALIZER: &str = "karpenter.sh/termination";

/// The annotation that holds a claim's part of the ledger.
pub const LEDGER: &str = "remuda.dev/ledger";
pub const TERMINATION_TIME: &str = "karpenter.sh/nodeclaim-termination-timestamp";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// The Node label that has the claim's UID. A class's machine sets it when it joins.
pub const CLAIM: &str = "remuda.dev/claim";
pub const CLOUD: &str = "remuda.dev/cloud";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const OS: &str = "kubernetes.io/os";
pub const ARCHITECTURE: &str = "kubernetes.io/arch";
pub const REGISTERED_LABEL: &str = "karpenter.sh/registered";
pub const INITIALIZED_LABEL: &str = "karpenter.sh/initialized";
pub const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
pub const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

pub const UNREGISTERED_TAINT: &str = "karpenter.sh/unregistered";
pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";

pub const LAUNCHED: &str = "Launched";
pub const REGISTERED: &str = "Registered";
pub const INITIALIZED: &str = "Initialized";
pub const READY: &str = "Ready";
pub const DRIFTED: &str = "Drifted";
pub const DRAINED: &str = "Drained";
pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";

/// A value of [`CAPACITY_TYPE`].
pub fn capacity_type(is_spot: bool) -> &'static str {
    if is_spot { "spot" } else { "on-demand" }
}
