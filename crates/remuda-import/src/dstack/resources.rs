//! A run's `resources`, and the keys that say where they are bought.

use remuda_core::market::{Count, Memory, Money};
use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::Yaml;
use remuda_core::units::Size;

use crate::notes::Notes;
use crate::section::Section;
use crate::source::{Data, Node};
use crate::task::clouds::{MOST_TARGETS, owner};
use crate::task::values::{self, checked};
use crate::task::{Settings, Task};

pub fn read(top: &Section<'_>, task: &mut Task, notes: &Notes) -> Result<(), LoadError> {
    let mut common = Settings::default();
    if let Some(node) = top.get("resources") {
        hardware(&Section::new(node, "`resources`")?, task, &mut common, notes)?;
    }
    task.pool.or_default("cpus", "2+");
    task.pool.or_default("memory", "8GB+");
    common.or_default("root_disk", "100GB");
    if let Some(node) = top.get("spot_policy") {
        match node.text()? {
            "spot" => common.set("spot", Yaml::bare(true), node),
            "auto" => common.set("spot", "prefer", node),
            "on-demand" => {}
            _ => {
                return Err(node
                    .place
                    .error("not a spot policy", "write `spot`, `on-demand` or `auto`"));
            }
        }
    }
    if let Some(node) = top.get("max_price")
        && let Some(price) = checked::<Money>("max_price", node.text()?, node, notes)
    {
        task.pool.set("max_price", price, node);
    }
    if let Some(node) = top.get("tags") {
        task.pool.set("labels", values::labels(node)?, node);
    }
    task.targets = targets(top, &common, notes)?;
    Ok(())
}

fn hardware(
    section: &Section<'_>,
    task: &mut Task,
    common: &mut Settings,
    notes: &Notes,
) -> Result<(), LoadError> {
    if let Some(node) = section.get("gpu")
        && let Some(gpu) = gpu(node, notes)?
    {
        task.pool.set("gpu", gpu, node);
    }
    if let Some(node) = section.get("cpu") {
        for part in joined(node, &["arch", "count"], notes)?
            .split(':')
            .filter(|part| !part.eq_ignore_ascii_case("x86"))
        {
            if part.eq_ignore_ascii_case("arm") {
                notes.warn(
                    &node.place,
                    "`arm` is left out; name an Arm machine as the placement's `type`",
                );
            } else if let Some(count) = checked::<Count>("cpu", part, node, notes) {
                task.pool.set("cpus", count, node);
            }
        }
    }
    if let Some(node) = section.get("memory")
        && let Some(memory) = checked::<Memory>("memory", &range(node)?, node, notes)
    {
        task.pool.set("memory", memory, node);
    }
    if let Some(node) = section.get("disk") {
        let sizes = joined(node, &["size"], notes)?;
        let least = sizes.split("..").find(|size| !size.is_empty()).unwrap_or_default();
        if let Some(size) = checked::<Size>("disk", least, node, notes) {
            common.set("root_disk", size, node);
        }
    }
    if task.container.get("image").is_none() {
        section.leave_out(&[("shm_size", "with no container, `/dev/shm` is the machine's")], notes);
    } else if let Some(node) = section.get("shm_size") {
        task.container.offer("shm_size", checked::<Size>("shm_size", node.text()?, node, notes));
    }
    section.finish(notes);
    Ok(())
}

fn gpu(node: &Node, notes: &Notes) -> Result<Option<Yaml>, LoadError> {
    let mut parts = Vec::new();
    if matches!(node.data, Data::Map(_)) {
        let section = Section::new(node, "`gpu`")?;
        let names: Result<Vec<_>, _> = section.items("name").iter().map(Node::text).collect();
        parts.push(names?.join(","));
        parts.extend(section.get("vendor").map(range).transpose()?);
        // Without a unit, the memory would be taken for the count.
        let with_unit = |size: &str| {
            format!("{size}{}", if size.ends_with(char::is_numeric) { "GB" } else { "" })
        };
        let memory = section.get("memory").map(range).transpose()?;
        parts.extend(memory.map(|it| it.split("..").map(with_unit).collect::<Vec<_>>().join("..")));
        parts.push(section.get("count").map_or(Ok("1+".to_owned()), range)?);
        section
            .leave_out(&[("total_memory", ""), ("compute_capability", "name the models")], notes);
        section.finish(notes);
    } else {
        parts.extend(range(node)?.split(':').map(str::to_owned));
    }
    let is_vendor =
        |part: &str| ["nvidia", "amd", "intel"].iter().any(|it| it.eq_ignore_ascii_case(part));
    let (models, conditions): (Vec<_>, Vec<_>) = (parts.iter().map(String::as_str))
        .partition(|part| part.starts_with(char::is_alphabetic) && !is_vendor(part));
    let models: Vec<_> = models.iter().flat_map(|names| names.split(',')).collect();
    Ok(values::gpu(&models, &conditions, node, notes))
}

/// A value in its short form, also if it is written as a mapping with these keys.
fn joined(node: &Node, keys: &[&'static str], notes: &Notes) -> Result<String, LoadError> {
    if keys.iter().all(|key| node.get(key).is_none()) {
        return range(node);
    }
    let section = Section::new(node, "this resource")?;
    let parts: Result<Vec<_>, _> =
        keys.iter().filter_map(|key| section.get(key)).map(range).collect();
    section.finish(notes);
    Ok(parts?.join(":"))
}

/// An amount or a range as text, which dstack also takes as `{min, max}`.
fn range(node: &Node) -> Result<String, LoadError> {
    let text = match (node.get_str("min"), node.get_str("max")) {
        (None, None) => node.text()?.to_owned(),
        (least, most) => format!("{}..{}", least.unwrap_or_default(), most.unwrap_or_default()),
    };
    Ok(text.replace(' ', ""))
}

/// Each backend with each of its regions, zones and types. dstack lists those of all backends
/// together, so their spelling has to tell whose they are.
fn targets(
    top: &Section<'_>,
    common: &Settings,
    notes: &Notes,
) -> Result<Vec<Settings>, LoadError> {
    let lists = [("region", "regions"), ("zone", "availability_zones"), ("type", "instance_types")];
    let lists = lists.map(|(ours, theirs)| (ours, top.items(theirs)));
    let listed = || lists.iter().flat_map(|(_, items)| items.iter());
    let mut backends = Vec::new();
    for node in top.items("backends") {
        backends.push((node.text()?, node));
    }
    let is_alone = backends.len() == 1;
    let is_open = backends.is_empty();
    for node in listed() {
        let owner = owner(node.text()?);
        let is_named = backends.iter().any(|it| Some(it.0) == owner);
        match owner {
            _ if is_alone || is_named => {}
            Some(owner) if is_open => backends.push((owner, node)),
            _ => notes.warn(
                &node.place,
                format!("`{}` is left out: its backend is not known", node.text()?),
            ),
        }
    }

    let mut all = Vec::new();
    for (backend, origin) in backends {
        let mut targets = vec![common.clone()];
        targets[0].set("cloud", backend, origin);
        for (key, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
            let own = items.iter().filter_map(|node| Some((node.as_str()?, node)));
            let own = own.filter(|(word, _)| is_alone || owner(word) == Some(backend));
            let combined = targets.iter().flat_map(|target| {
                let region = target.get("region").and_then(Yaml::as_str).filter(|_| *key == "zone");
                let fits =
                    move |(word, _): &(&str, _)| region.is_none_or(|it| word.starts_with(it));
                own.clone().filter(fits).map(move |(word, node)| {
                    let mut target = target.clone();
                    target.set(key, word, node);
                    target
                })
            });
            targets = combined.take(MOST_TARGETS + 1).collect();
        }
        if targets.is_empty() {
            notes.warn(
                &origin.place,
                format!("`{backend}` is left out: the listed regions, zones or types rule it out"),
            );
        }
        all.extend(targets.into_iter().take((MOST_TARGETS + 1).saturating_sub(all.len())));
    }
    if all.is_empty() {
        all.push(common.clone());
    }
    Ok(all)
}
