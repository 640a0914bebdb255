//! A task's `resources`, with its alternatives under `any_of` or `ordered`.

use std::time::Duration;

use remuda_core::market::{Count, Memory, Money};
use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::Yaml;
use remuda_core::units::{Port, Size};

use crate::notes::Notes;
use crate::section::{Section, boolean};
use crate::source::{Data, Node};
use crate::task::values::{self, checked};
use crate::task::{Settings, Task};

const MINUTE: Duration = Duration::from_secs(60);
const NO_EQUIVALENT: &[(&str, &str)] = &[
    ("job_recovery", "a job starts again after a lost node, as often as its `retries` says"),
    ("spot_recovery", "a job starts again after a lost node, as often as its `retries` says"),
    ("volumes", "give the pool `volumes` of its own"),
    ("accelerator_args", ""),
    ("disk_tier", ""),
    ("network_tier", ""),
    ("local_disk", ""),
    ("ephemeral_storage", ""),
    ("priority", ""),
    ("priority_class", ""),
];

/// Fills in the task's pool and targets. The result is the container's image, if there is one.
pub fn read<'a>(
    resources: Option<&'a Node>,
    task: &mut Task,
    notes: &Notes,
) -> Result<Option<&'a str>, LoadError> {
    let mut image = None;
    match resources {
        Some(node) => image = Resources::new(node, notes)?.read(task)?,
        None => task.targets.push(Settings::default()),
    }
    task.targets.iter_mut().for_each(|target| target.or_default("root_disk", "256GB"));
    if ["gpu", "cpus", "memory"].iter().all(|key| task.pool.get(key).is_none()) {
        task.pool.or_default("cpus", "8+");
    }
    Ok(image)
}

struct Resources<'a, 'n> {
    common: Section<'a>,
    alternatives: Vec<Section<'a>>,
    notes: &'n Notes,
}

impl<'a, 'n> Resources<'a, 'n> {
    fn new(node: &'a Node, notes: &'n Notes) -> Result<Self, LoadError> {
        let common = Section::new(node, "`resources`")?;
        let listed = common.items("any_of").iter().chain(common.items("ordered"));
        let mut alternatives: Vec<_> =
            listed.map(|it| Section::new(it, "`resources`")).collect::<Result<_, _>>()?;
        if alternatives.is_empty() {
            alternatives.push(Section::new(node, "`resources`")?);
            alternatives[0].get("any_of");
            alternatives[0].get("ordered");
        }
        Ok(Self { common, alternatives, notes })
    }

    fn get(&self, alternative: &Section<'a>, key: &'static str) -> Option<&'a Node> {
        alternative.get(key).or(self.common.get(key))
    }

    /// The value of a key that the whole pool shares. The first alternative that has it decides.
    fn shared(&self, key: &'static str) -> Option<&'a Node> {
        let all: Vec<_> = self.alternatives.iter().filter_map(|it| self.get(it, key)).collect();
        let first = *all.first()?;
        for other in all.iter().filter(|it| it.to_value() != first.to_value()) {
            let line = first.place.at.line;
            let message = format!("a pool has one `{key}`, so that of line {line} is used");
            self.notes.warn(&other.place, message);
        }
        Some(first)
    }

    fn read(&self, task: &mut Task) -> Result<Option<&'a str>, LoadError> {
        let (pool, notes) = (&mut task.pool, self.notes);
        self.accelerators(pool)?;
        type Check = fn(&str, &str, &Node, &Notes) -> Option<Yaml>;
        let amounts: [(_, _, Check); 3] = [
            ("cpus", "cpus", checked::<Count>),
            ("memory", "memory", checked::<Memory>),
            ("max_hourly_cost", "max_price", checked::<Money>),
        ];
        for (theirs, ours, check) in amounts {
            if let Some(node) = self.shared(theirs)
                && let Some(value) = check(theirs, node.text()?, node, notes)
            {
                pool.set(ours, value, node);
            }
        }
        if let Some(node) = self.shared("ports") {
            let mut ports = vec![Yaml::bare(22)];
            for item in node.items() {
                for port in item.text()?.split(',').map(str::trim) {
                    let port = checked::<Port>("ports", port, item, notes);
                    ports.extend(port.filter(|port| !ports.contains(port)));
                }
            }
            pool.set("ports", ports, node);
        }
        if let Some(node) = self.shared("labels") {
            pool.set("labels", values::labels(node)?, node);
        }

        let mut image = None;
        for alternative in &self.alternatives {
            task.targets.push(self.target(alternative, &mut image)?);
        }
        task.is_ordered = self.common.get("ordered").is_some();
        self.autostop(task)?;
        for section in self.alternatives.iter().chain([&self.common]) {
            section.leave_out(NO_EQUIVALENT, notes);
            section.finish(notes);
        }
        Ok(image)
    }

    fn target(
        &self,
        alternative: &Section<'a>,
        container: &mut Option<&'a str>,
    ) -> Result<Settings, LoadError> {
        let (mut target, notes) = (Settings::default(), self.notes);
        let get = |key| self.get(alternative, key);
        if let Some(infra) = get("infra") {
            let parts = ["cloud", "region", "zone"].into_iter().zip(infra.text()?.split('/'));
            for (key, part) in parts.filter(|(_, part)| !matches!(*part, "" | "*")) {
                target.set(key, part, infra);
            }
        }
        let keys =
            [("cloud", "cloud"), ("region", "region"), ("zone", "zone"), ("instance_type", "type")];
        for (theirs, ours) in keys {
            if let Some(node) = get(theirs) {
                target.set(ours, node.text()?, node);
            }
        }
        if let Some(node) = get("image_id") {
            let id = node.as_str().filter(|id| !id.starts_with("skypilot:"));
            match id.map(|id| (id, id.strip_prefix("docker:"))) {
                Some((id, None)) => target.set("image", id, node),
                Some((_, Some(image))) if *container.get_or_insert(image) == image => {}
                Some(_) => {
                    notes.warn(&node.place, "a pool has one `container`, so this is left out")
                }
                None => notes.warn(
                    &node.place,
                    "this `image_id` is left out; give each placement an `image`",
                ),
            }
        }
        if let Some(node) = get("disk_size")
            && let Some(size) = checked::<Size>("disk_size", node.text()?, node, notes)
        {
            target.set("root_disk", size, node);
        }
        let is_spot = alternative.flag("use_spot")?.or(self.common.flag("use_spot")?);
        if let Some(node) = get("use_spot").filter(|_| is_spot == Some(true)) {
            target.set("spot", Yaml::bare(true), node);
        }
        Ok(target)
    }

    /// One request for the accelerators of all alternatives. It has one count: that of the first.
    fn accelerators(&self, pool: &mut Settings) -> Result<(), LoadError> {
        let mut wanted: Vec<(String, &Node)> = Vec::new();
        for node in self.alternatives.iter().filter_map(|it| self.get(it, "accelerators")) {
            if let Data::Map(entries) = &node.data {
                // `{A100:1, L4:2}` has keys without values, and `{A100: 1}` a count.
                wanted.extend(entries.iter().map(|(name, count)| match count.as_str() {
                    Some(number) => (format!("{name}:{number}"), count),
                    None => (name.clone(), count),
                }));
            } else {
                for item in node.items() {
                    wanted.push((item.text()?.to_owned(), item));
                }
            }
        }
        let Some((first, origin)) = wanted.first() else { return Ok(()) };
        let (_, conditions) = split(first);
        let mut models = Vec::new();
        for (text, node) in &wanted {
            let (model, others) = split(text);
            if others != conditions {
                let message =
                    format!("`{text}` is left out: a pool asks for one number and size of GPUs");
                self.notes.warn(&node.place, message);
            } else {
                models.extend(model.filter(|model| !models.contains(model)));
            }
        }
        let is_ordered = self.common.get("ordered").is_some()
            || matches!(self.common.get("accelerators"), Some(Node { data: Data::List(_), .. }));
        if is_ordered && models.len() > 1 {
            self.notes.warn(&origin.place, "these GPUs are tried by price, not in this order");
        }
        if let Some(gpu) = values::gpu(&models, &conditions, origin, self.notes) {
            pool.set("gpu", gpu, origin);
        }
        Ok(())
    }

    fn autostop(&self, task: &mut Task) -> Result<(), LoadError> {
        let Some(node) = self.shared("autostop") else { return Ok(()) };
        let (limit, is_down) = match node.as_str().map(boolean) {
            Some(Some(false)) => return Ok(()),
            Some(Some(true)) => (None, false),
            Some(None) => (Some(node), false),
            None => {
                let section = Section::new(node, "`autostop`")?;
                let read = (section.get("idle_minutes"), section.flag("down")? == Some(true));
                section
                    .leave_out(&[("wait_for", ""), ("hook", ""), ("hook_timeout", "")], self.notes);
                section.finish(self.notes);
                read
            }
        };
        if limit.and_then(Node::as_str).is_some_and(|it| it.starts_with('-')) {
            return Ok(());
        }
        if !is_down && task.targets.iter().any(|target| target.get("spot").is_some()) {
            let message =
                "`autostop` is left out, as spot machines cannot stop; `idle` would delete them";
            self.notes.warn(&node.place, message);
            return Ok(());
        }
        let limit = limit.map_or(Ok(5 * MINUTE), |it| values::duration(it, MINUTE))?;
        task.pool.set("idle", values::idle(limit), node);
        if !is_down {
            task.pool.set("on_idle", "stop", node);
        }
        Ok(())
    }
}

/// An accelerator's model, if it names one, and its other conditions. The last is the count, which
/// is exactly one unless it is given, and a whole GPU for a fraction of one.
fn split(text: &str) -> (Option<&str>, Vec<&str>) {
    let mut parts: Vec<_> = text.split(':').map(str::trim).collect();
    match &mut parts[1..] {
        [.., count] if count.starts_with("0.") => *count = "1",
        [.., count] if !count.contains(char::is_alphabetic) => {}
        _ => parts.push("1"),
    }
    let is_model = parts[0].starts_with(char::is_alphabetic);
    (is_model.then(|| parts.remove(0)), parts)
}
