//! Tests of the planner as a function, with no executor, ledger or clock. The simulation tests them
//! together.

mod fixture;
mod layers;
mod nodes;
mod records;
