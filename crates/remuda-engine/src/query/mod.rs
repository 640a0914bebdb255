//! Read-only queries across many fleets or clouds.
//!
//! As in `report`, the serialised forms are what the commands print and the API returns.

mod cost;
mod leases;
mod offers;
mod orphans;

pub use cost::Cost;
pub use leases::{LeaseStatus, Leases};
pub use offers::{Market, OfferRow, Offers};
pub use orphans::{OrphanRow, Orphans, Search, find_orphans};
