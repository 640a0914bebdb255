//! All of Remuda's YAML: fleet files, cloud-configs, and what the importers read and write.
//!
//! The library parses. Its serde side is not used, because it would decide what `3.10`, `0644` or
//! `no` means, and decide otherwise than a fleet file or cloud-init (YAML 1.1) does.

mod cloud_config;
mod parse;
mod tree;
mod write;

pub use cloud_config::read_cloud_config;
pub(crate) use parse::parse;
pub use parse::{Content, Node, parse_with_tags, read};
pub use tree::{Map, Yaml};
pub(crate) use write::is_special;
pub use write::{Style, can_be_bare, looks_typed};
