//! What things cost: from the Price List, and as spot from EC2's history.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::driver::{CloudError, ErrorKind, PriceList};
use remuda_core::market::{Catalogue, Money};
use serde::Deserialize;
use serde_json::json;

use super::api::Api;
use super::call::Call;
use super::wire::{Set, Text};
use super::{Ec2, listing, volume};

/// The Price List's group of public addresses, and their key in a catalogue's `rates`.
const ADDRESSES: &str = "VPCPublicIPv4Address";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Products {
    /// Each is JSON inside a string.
    price_list: Vec<String>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    product: Product,
    #[serde(default)]
    terms: Terms,
}

#[derive(Deserialize)]
struct Product {
    attributes: ProductAttributes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProductAttributes {
    instance_type: Option<String>,
    volume_api_name: Option<String>,
    group: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Terms {
    on_demand: BTreeMap<String, Term>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    price_dimensions: BTreeMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dimension {
    unit: String,
    price_per_unit: BTreeMap<String, String>,
}

impl Entry {
    fn price_per(&self, units: &[&str]) -> Option<Money> {
        let dimensions = self.terms.on_demand.values().flat_map(|t| t.price_dimensions.values());
        let fitting =
            dimensions.filter(|it| units.iter().any(|unit| unit.eq_ignore_ascii_case(&it.unit)));
        fitting.filter_map(|dimension| dollars(dimension.price_per_unit.get("USD")?)).max()
    }

    fn hourly(&self) -> Option<Money> {
        self.price_per(&["Hrs", "Hours"])
    }
}

/// Reads a price. AWS lists a zero for what is paid for in another way, such as a capacity block.
fn dollars(text: &str) -> Option<Money> {
    Money::from_dollars(text.parse().ok()?).filter(|price| *price > Money::ZERO)
}

/// The on-demand prices, by type.
pub async fn on_demand(api: &Api, region: &str) -> Result<BTreeMap<String, Money>, CloudError> {
    let filters = [
        ("regionCode", region),
        ("operatingSystem", "Linux"),
        ("preInstalledSw", "NA"),
        ("tenancy", "Shared"),
        ("capacitystatus", "Used"),
        ("marketoption", "OnDemand"),
    ];
    products(api, "AmazonEC2", &filters, |it| it.hourly().zip(it.product.attributes.instance_type))
        .await
}

/// Dollars a month for a GB of each type of volume, and an hour for an address. What cannot be read
/// is left out.
pub async fn rates(api: &Api, region: &str) -> BTreeMap<String, f64> {
    let storage = [("regionCode", region), ("productFamily", "Storage")];
    let public = [("regionCode", region), ("group", ADDRESSES)];
    let (volumes, addresses) = tokio::join!(
        products(api, "AmazonEC2", &storage, |it| {
            it.price_per(&["GB-Mo", "GB-month"]).zip(it.product.attributes.volume_api_name)
        }),
        products(api, "AmazonVPC", &public, |it| it.hourly().zip(it.product.attributes.group)),
    );
    let prices = [volumes, addresses].into_iter().flatten().flatten();
    prices.map(|(name, price)| (name, price.dollars())).collect()
}

impl PriceList for Ec2 {
    fn disk(&self, catalogue: &Catalogue, disk_type: Option<&str>, gb: u32) -> Option<Money> {
        let monthly = catalogue.rates.get(disk_type.unwrap_or(volume::TYPE))?;
        Money::from_dollars(monthly * f64::from(gb) / f64::from(Money::HOURS_A_MONTH))
    }

    fn address(&self, catalogue: &Catalogue) -> Option<Money> {
        Money::from_dollars(*catalogue.rates.get(ADDRESSES)?)
    }
}

/// Prices by the names that `read` gives them. Where the list has several for one, the highest.
async fn products(
    api: &Api,
    service: &str,
    filters: &[(&str, &str)],
    read: fn(Entry) -> Option<(Money, String)>,
) -> Result<BTreeMap<String, Money>, CloudError> {
    let filter = |(field, value): &(&str, &str)| json!({ "Type": "TERM_MATCH", "Field": field, "Value": value });
    let filters: Vec<_> = filters.iter().map(filter).collect();
    let mut request = json!({ "ServiceCode": service, "Filters": filters, "MaxResults": 100 });
    let unreadable = |why| CloudError::new(ErrorKind::Unknown, format!("GetProducts: {why}"));
    let (mut prices, mut tokens) = (BTreeMap::new(), BTreeSet::new());
    loop {
        let page: Products = api.invoke_price_list("GetProducts", &request).await?;
        for text in page.price_list {
            let entry: Entry =
                serde_json::from_str(&text).map_err(|_| unreadable("cannot read a product"))?;
            if let Some((price, name)) = read(entry) {
                let highest = prices.entry(name).or_insert(price);
                *highest = price.max(*highest);
            }
        }
        match page.next_token.filter(|token| !token.is_empty()) {
            Some(token) if tokens.insert(token.clone()) => request["NextToken"] = token.into(),
            Some(_) => return Err(unreadable("the pages go round in a circle")),
            None => return Ok(prices),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    spot_price_history_set: Set<Change>,
    #[serde(default)]
    next_token: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    instance_type: String,
    availability_zone: String,
    spot_price: String,
    timestamp: String,
}

/// Spot prices by type and zone, for each that is sold as spot.
pub type SpotPrices = BTreeMap<(String, String), Option<Money>>;

pub async fn spot(api: &Api) -> Result<SpotPrices, CloudError> {
    // With a start of now, EC2 gives just the change that is in force.
    let call = Call::new("DescribeSpotPriceHistory")
        .set("StartTime", format!("{:.0}", jiff::Timestamp::now()))
        .list("ProductDescription", ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"])
        .set("MaxResults", 1000);
    let open = |page: History| (page.spot_price_history_set.items, page.next_token.some());
    let mut changes = listing::pages(api, call, open).await?;
    changes.sort_by_cached_key(|change| change.timestamp.parse::<jiff::Timestamp>().ok());
    let mut latest = SpotPrices::new();
    for Change { instance_type, availability_zone, spot_price, .. } in changes {
        latest.insert((instance_type, availability_zone), dollars(&spot_price));
    }
    Ok(latest)
}
