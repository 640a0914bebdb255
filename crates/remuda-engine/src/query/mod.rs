//! Questions about many fleets or clouds at once. They change nothing.
//!
//! As in `outcome`, the serialised forms are what the commands print and the API gives.

mod cost;
mod leases;
mod offers;
mod orphans;

pub use cost::Cost;
pub use leases::{LeaseStatus, Leases};
pub use offers::{Market, OfferRow, Offers};
pub use orphans::{OrphanRow, Orphans, Search, find_orphans};
