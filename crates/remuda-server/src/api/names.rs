//! A list of names in one parameter of a query.

use remuda_engine::NodeStatus;
use serde::Deserialize;

/// Names, separated by commas.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct Names(pub Vec<String>);

impl From<String> for Names {
    fn from(text: String) -> Self {
        Self(text.split(',').filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }
}

impl Names {
    /// Whether the list has the node's name, or a range such as `workers-0..7` that includes it.
    pub fn include(&self, node: &NodeStatus) -> bool {
        self.0.iter().any(|name| covers(name, &node.name))
    }
}

fn covers(name: &str, node: &str) -> bool {
    let is_in_range = || {
        let ((pool, range), (own_pool, index)) = (name.rsplit_once('-')?, node.rsplit_once('-')?);
        let (first, last) = range.split_once("..")?;
        let range = first.parse::<u32>().ok()?..=last.parse().ok()?;
        Some(pool == own_pool && range.contains(&index.parse().ok()?))
    };
    name == node || is_in_range().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_both_its_ends_and_only_the_regular_nodes_of_its_pool() {
        let nodes = ["a-b-1", "a-b-2", "a-b-10", "a-b-11", "a-b-2-new", "b-2", "a-b-2-failed"];
        let covered = |name| nodes.into_iter().filter(|it| covers(name, it)).collect::<Vec<_>>();
        assert_eq!(covered("a-b-2..10"), ["a-b-2", "a-b-10"]);
        assert_eq!(covered("a-b-1"), ["a-b-1"]);
        for name in ["a-b", "a-b-..", "a-b-1..", "a-b-10..2", "a-b-1..x"] {
            assert_eq!(covered(name), [""; 0], "{name}");
        }
    }
}
