//! Drives the `local` driver directly, and asks `/proc` what is left.

#![cfg(target_os = "linux")]

mod access;
mod container;
mod creating;
mod deleting;
mod earlier;
mod example;
mod fixture;
mod health;
mod idle;
mod keys;
mod killed;
mod power;
mod updating;
mod volumes;
