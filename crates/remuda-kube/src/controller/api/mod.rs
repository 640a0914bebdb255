//! The objects that the controller reads and writes, as Karpenter's CRD and ours define them.

mod claim;
mod class;
mod conditions;
pub mod names;
pub mod node;
mod quantity;

pub use claim::{ClaimStatus, NodeClaim, Requirement, fleet_of};
pub use class::{ClassStatus, InstanceType, NodeClass};
pub use conditions::{ConditionStatus, Conditions, Reason};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use remuda_core::Timestamp;

/// Declares a cluster-scoped custom resource, for a type that has `metadata`.
macro_rules! custom_resource {
    ($type:ty, $group:literal, $kind:literal, $plural:literal) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &str = concat!($group, "/v1");
            const GROUP: &str = $group;
            const KIND: &str = $kind;
            const VERSION: &str = "v1";
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = k8s_openapi::ClusterResourceScope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}

custom_resource!(NodeClaim, "karpenter.sh", "NodeClaim", "nodeclaims");
custom_resource!(NodeClass, "remuda.dev", "RemudaNodeClass", "remudanodeclasses");

pub fn timestamp(time: &Time) -> Timestamp {
    Timestamp(time.0.as_millisecond())
}

/// Converts a timestamp to a Kubernetes time, which has whole seconds.
pub fn time(timestamp: Timestamp) -> Time {
    Time(k8s_openapi::jiff::Timestamp::from_second(timestamp.0 / 1000).unwrap_or_default())
}
