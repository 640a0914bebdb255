//! EC2's catalogues. The Query API has one URL, so a path here is the name of an action.

use async_trait::async_trait;
use remuda_core::driver::{CataloguePath, CloudError, Document, Lookup, Proxy};

use super::api::Api;
use super::call::Call;

const PARAMETERS: &[&str] = &[
    "AllRegions",
    "Filter.*",
    "ImageId.*",
    "InstanceType.*",
    "LocationType",
    "MaxResults",
    "NextToken",
    "Owner.*",
    "ProductDescription.*",
    "StartTime",
];

const PATHS: &[CataloguePath] = &CataloguePath::all(
    [
        "DescribeAvailabilityZones",
        "DescribeImages",
        "DescribeInstanceTypeOfferings",
        "DescribeInstanceTypes",
        "DescribeRegions",
        "DescribeSpotPriceHistory",
    ],
    PARAMETERS,
);

#[async_trait]
impl Proxy for Api {
    fn paths(&self) -> &'static [CataloguePath] {
        PATHS
    }

    async fn browse(&self, lookup: &Lookup) -> Result<Document, CloudError> {
        let action = Call::new(lookup.listed.path);
        let call = lookup.query.iter().fold(action, |call, (name, value)| call.set(name, value));
        Ok(Document::Xml(self.invoke_for_xml(&call).await?.into()))
    }
}
