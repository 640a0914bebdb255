//! The infrastructure description: nodes, how many of each, and which waits for which.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use remuda_core::spec::LoadError;
use remuda_core::suggest::nearest;

use crate::names::Names;
use crate::notes::Notes;
use crate::section::Section;
use crate::source::{Data, Node, Place};

/// The most entries of `nodes`, which keeps ordering them cheap. These are kinds of node, not
/// machines.
const MOST_NODES: usize = 1000;

pub struct Infra<'a> {
    pub name: &'a str,
    pub fleet: String,
    pub user_id: Option<&'a Node>,
    pub variables: Option<&'a Node>,
    pub nodes: Vec<InfraNode<'a>>,
    /// For each node, those that it waits for. Templates add to it.
    after: RefCell<Vec<BTreeSet<usize>>>,
}

pub struct InfraNode<'a> {
    pub name: &'a str,
    pub pool: String,
    pub place: &'a Place,
    pub node_type: &'a Node,
    pub variables: Option<&'a Node>,
    pub filter: Option<&'a Node>,
    pub min: u32,
    pub max: u32,
}

impl<'a> Infra<'a> {
    pub fn read(root: &'a Node, notes: &Notes) -> Result<Self, LoadError> {
        if root.get("infra_name").is_none() && root.get("nodes").is_none() {
            let hint = "name the file that has `infra_name` and `nodes`";
            return Err(root.place.error("not an infrastructure description of Occopus", hint));
        }
        let top = Section::new(root, "an infrastructure description")?;
        let (name, fleet) = read_name(top.require("infra_name")?, &mut Names::default(), notes)?;
        let listed = top.require("nodes")?;
        if !(1..=MOST_NODES).contains(&listed.items().len()) {
            let message = format!("`nodes` needs from 1 to {MOST_NODES} entries");
            return Err(listed.place.error(message, "use `scaling` for nodes that are alike"));
        }
        let mut pools = Names::default();
        let nodes = listed.items().iter().map(|node| InfraNode::read(node, &mut pools, notes));
        let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
        let mut seen = BTreeMap::new();
        for node in &nodes {
            if let Some(line) = seen.insert(node.name, node.place.at.line) {
                let hint = format!("rename this one or the one on line {line}");
                return Err(node.place.error(format!("a second node `{}`", node.name), hint));
            }
        }
        let after = RefCell::new(vec![BTreeSet::new(); nodes.len()]);
        let (user_id, variables) = (top.get("user_id"), top.get("variables"));
        let infra = Self { name, fleet, user_id, variables, nodes, after };
        top.items("dependencies").iter().try_for_each(|edge| infra.read_edge(edge, notes))?;
        top.finish(notes);
        Ok(infra)
    }

    fn read_edge(&self, edge: &Node, notes: &Notes) -> Result<(), LoadError> {
        let mut ends = edge;
        if let Data::Map(_) = edge.data {
            let section = Section::new(edge, "a dependency")?;
            ends = section.require("connection")?;
            if let Some(mappings) = section.get("mappings") {
                let message = "`mappings` are for Chef, which has no equivalent: \
                               pass addresses with `pools.NAME.private_ips` in a script";
                notes.warn(&mappings.place, message);
            }
            section.finish(notes);
        }
        let [dependent, needed] = ends.items() else {
            let hint = "write `[ *A, *B ]` for an A that depends on B";
            return Err(ends.place.error("a dependency has two nodes", hint));
        };
        if self.wait_for(self.end_of_edge(dependent)?, self.end_of_edge(needed)?) {
            return Ok(());
        }
        Err(ends.place.error("this dependency closes a cycle", "none of its nodes could start"))
    }

    fn end_of_edge(&self, end: &Node) -> Result<usize, LoadError> {
        let name = end.as_str().or(end.get_str("name")).unwrap_or_default();
        self.find(name).ok_or_else(|| {
            let hint = match nearest(name, self.nodes.iter().map(|node| node.name)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "write an alias of an entry of `nodes`".to_owned(),
            };
            end.place.error("not one of the nodes", hint)
        })
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.nodes.iter().position(|node| node.name == name)
    }

    pub fn after(&self, node: usize) -> BTreeSet<usize> {
        self.after.borrow()[node].clone()
    }

    /// All nodes that are up before `node` starts.
    pub fn ancestors(&self, node: usize) -> BTreeSet<usize> {
        let after = self.after.borrow();
        let mut found = BTreeSet::new();
        let mut open = vec![node];
        while let Some(next) = open.pop() {
            open.extend(after[next].iter().filter(|other| found.insert(**other)));
        }
        found
    }

    /// Makes `node` wait for `other`. Returns `false` instead if that would close a cycle.
    pub fn wait_for(&self, node: usize, other: usize) -> bool {
        let is_possible = node != other && !self.ancestors(other).contains(&node);
        if is_possible {
            self.after.borrow_mut()[node].insert(other);
        }
        is_possible
    }
}

impl<'a> InfraNode<'a> {
    fn read(node: &'a Node, pools: &mut Names, notes: &Notes) -> Result<Self, LoadError> {
        let section = Section::new(node, "a node")?;
        let named = section.require("name")?;
        let (name, pool) = read_name(named, pools, notes)?;
        let (min, max) = section.get("scaling").map_or(Ok((1, 1)), |it| scaling(it, notes))?;
        let read = Self {
            name,
            pool,
            place: &named.place,
            node_type: section.require("type")?,
            variables: section.get("variables"),
            filter: section.get("filter"),
            min,
            max,
        };
        section.finish(notes);
        Ok(read)
    }
}

/// A name as it is written, and as the fleet file has it.
fn read_name<'a>(
    node: &'a Node,
    names: &mut Names,
    notes: &Notes,
) -> Result<(&'a str, String), LoadError> {
    let written = node.text()?;
    let name = names.claim(written);
    if name != written {
        let rule = "a name has at most 32 lower-case letters, digits, `-` and `_`";
        notes.warn(&node.place, format!("`{written}` becomes `{name}`: {rule}"));
    }
    Ok((written, name))
}

fn scaling(node: &Node, notes: &Notes) -> Result<(u32, u32), LoadError> {
    let section = Section::new(node, "`scaling`")?;
    let min = section.whole_number("min")?;
    if let (Some(0), Some(zero)) = (min, node.get("min")) {
        notes.warn(&zero.place, "Occopus reads `min: 0` as 1, so `count` is 1; Remuda allows 0");
    }
    let min = min.unwrap_or(1).max(1);
    let max = section.whole_number("max")?.unwrap_or(min).max(min);
    if let Some(limit) = node.get("max").filter(|_| max > min) {
        notes.warn(&limit.place, "`max` has no equivalent: `remuda scale` sets any count");
    }
    section.finish(notes);
    Ok((min, max))
}
