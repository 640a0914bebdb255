//! What a simulated cloud does with the calls that change it.

use std::time::Duration;

use remuda_core::driver::{
    Changes, CloudError, Create, EndChange, ErrorKind, Health, Part, Power, Resource, Status, Timer,
};
use remuda_core::market::Offer;

use super::{Carelessness, LEASE_LENGTH, Launch, SimCloud, Thing};

fn refusal<T>(kind: ErrorKind, message: &str) -> Result<T, CloudError> {
    Err(CloudError::new(kind, message))
}

fn resize(disk: &mut Resource, size: &str) {
    disk.size = size.parse().ok();
    disk.attributes.insert("size".to_owned(), size.to_owned());
}

impl SimCloud {
    pub(in crate::sim) fn create(&mut self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let Create { part, mark, inputs, .. } = request;
        assert_eq!(mark.owner, self.owner);
        let places = self.places_by_token.get(&mark.token).into_iter().flatten();

        let earlier: Vec<_> = places
            .map(|place| &self.things[*place])
            .filter(|thing| thing.kind == part.kind)
            .map(|thing| self.show(thing))
            .collect();
        match part.kind {
            "machine" if self.has_client_tokens && !earlier.is_empty() => return Ok(earlier),
            "firewall" if earlier.iter().any(|it| self.get(&it.id).is_some()) => {
                return refusal(ErrorKind::Exists, "name in use");
            }
            _ => {}
        }
        if inputs
            .values()
            .any(|input| self.get(&input.id).is_none_or(|thing| thing.gone_from.is_some()))
        {
            return refusal(ErrorKind::Busy, "an input does not exist");
        }
        let machine = inputs.get("machine").map(|machine| machine.id.clone());
        if part.kind == "floating"
            && self.existing().any(|t| t.kind == "floating" && t.resource.attached_to == machine)
        {
            return refusal(ErrorKind::Exists, "the machine has one");
        }
        match part.kind {
            "machine" => self.launch(request),
            _ => Ok(vec![self.make(request, 0, Launch::default())]),
        }
    }

    fn launch(&mut self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let (machine_type, zone, spot): Launch = request.part.params()?;
        let (name, zone) =
            (machine_type.clone().unwrap_or_default(), zone.or(request.zone.clone()));
        let words = [Some(name.as_str()), zone.as_deref(), spot.then_some("spot")];
        let launch = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let refused = self.refusals.get(&format!("launch {launch}")).copied();
        self.launches.push(launch);
        if let Some(kind) = refused {
            return refusal(kind, "not this one");
        }
        let zone = zone.unwrap_or_else(|| format!("z{}", self.random.u8(1..3)));
        let room = |limit: String, counts: &dyn Fn(&Thing) -> bool| {
            let like = self.existing().filter(|it| {
                it.kind == "machine" && it.resource.machine_type == machine_type && !it.is_off
            });
            Some(self.capacity.get(&limit)?.saturating_sub(like.filter(|it| counts(it)).count())
                as u32)
        };
        let rooms = [
            room(name.clone(), &|_| true),
            room(format!("{name} {zone}"), &|it| it.resource.zone.as_ref() == Some(&zone)),
            room(format!("{name} spot"), &|it| it.is_spot).filter(|_| spot),
        ];
        let count = rooms.into_iter().flatten().fold(request.count, u32::min);
        if count == 0 || (request.whole && count < request.count) {
            return refusal(ErrorKind::Capacity, "sold out");
        }
        let launch = (machine_type, Some(zone), spot);
        Ok((0..count).map(|member| self.make(request, member, launch.clone())).collect())
    }

    fn make(
        &mut self,
        request: &Create,
        member: u32,
        (machine_type, zone, spot): Launch,
    ) -> Resource {
        let is_it = |it: &&Offer| {
            (Some(&it.name), &it.zone, it.spot) == (machine_type.as_ref(), &zone, spot)
        };
        let price =
            self.offers.iter().find(is_it).and_then(|offer| offer.price).unwrap_or_default();
        let timer = self.has_timers.then_some(Timer::Movable);
        let end = request.end.or(request.mark.expires);
        let (kind, now, lease_delay) = (request.part.kind, self.clock.now(), self.lease_delay);
        let is_marked = kind != "floating" && self.careless != Some(Carelessness::OmitsTheMark);
        let mark = is_marked.then(|| request.mark.clone());
        let fails = self.random.f64() < self.weather.machine_fails;
        let thing = self.add(kind, mark.clone(), Some(request.mark.clone()));
        thing.volume = Part::volume_in(&request.part.name).map(str::to_owned);
        if let Some(size) = request.attributes.get("size") {
            resize(&mut thing.resource, size);
        }
        (thing.resource.member, thing.member) = (member, member);
        thing.uses = request.inputs.values().map(|input| input.id.clone()).collect();
        match kind {
            "floating" => thing.resource.attached_to = thing.uses.pop(),
            "lease" => {
                thing.active_from = thing.active_from + lease_delay;
                thing.resource.starts_at = Some(now + lease_delay);
                thing.resource.ends_at =
                    end.into_iter().chain([now + lease_delay + LEASE_LENGTH]).min();
                thing.resource.attributes = request.attributes.clone();
            }
            "machine" => {
                (thing.resource.machine_type, thing.resource.zone) = (machine_type, zone);
                (thing.is_spot, thing.price) = (spot, price);
                (thing.resource.timer, thing.resource.ends_at) = (timer, timer.and(end));
                (thing.setup, thing.start) =
                    (request.boot.setup.clone(), request.boot.start.clone());
                if fails {
                    thing.resource.status =
                        Status::Failed(CloudError::new(ErrorKind::Capacity, "no valid host"));
                } else if request.attributes.contains_key("power") {
                    thing.resource.status = Status::Stopped;
                }
            }
            _ => {}
        }
        let thing = thing.clone();
        if kind == "machine" {
            let volumes = request.boot.volumes.iter().enumerate().filter(|(_, it)| !it.keep);
            let volumes: Vec<_> = volumes.filter(|_| self.makes_volumes).map(Some).collect();
            for volume in [None].into_iter().chain(volumes) {
                let disk = self.add("disk", mark.clone(), thing.made_by.clone());
                (disk.resource.attached_to, disk.goes_with_machine) =
                    (Some(thing.resource.id.clone()), true);
                disk.member = member;
                if let Some((position, volume)) = volume {
                    (disk.resource.position, disk.volume) =
                        (Some(position), Some(volume.name.clone()));
                    disk.resource
                        .attributes
                        .insert("machine".to_owned(), thing.resource.id.clone());
                    resize(&mut disk.resource, &volume.size.gib().to_string());
                }
                // A machine's disks show in listings together.
                if volume.is_some() {
                    let last = self.things.len() - 1;
                    self.things[last].listed_from = self.things[last - 1].listed_from;
                }
            }
        }
        self.show(&thing)
    }

    fn users_of(&self, id: &str) -> impl Iterator<Item = &Thing> {
        self.existing().filter(move |thing| thing.uses.iter().any(|used| used == id))
    }

    fn ours_to_change(&mut self, id: &str, verb: &str) -> Result<Thing, CloudError> {
        let Some(thing) = self.get(id).cloned() else {
            return refusal(ErrorKind::NotFound, "no such thing");
        };
        if thing.made_by.is_none() {
            self.violations.push(format!("{verb} {id}, which is somebody else's"));
        }
        Ok(thing)
    }

    pub(in crate::sim) fn set_power(&mut self, id: &str, power: Power) -> Result<(), CloudError> {
        let machine = self.ours_to_change(id, "switched")?.resource;
        let like = self.existing().filter(|it| it.resource.machine_type == machine.machine_type);
        let running = like.filter(|it| !it.is_off).count();
        let limit = machine.machine_type.as_ref().and_then(|name| self.capacity.get(name));
        match (power, &machine.status) {
            (Power::Off, _) => self.stop(id),
            (Power::On, Status::Stopped) if limit.is_some_and(|limit| running >= *limit) => {
                return refusal(ErrorKind::Capacity, "sold out");
            }
            (Power::On, Status::Stopped) => {
                let running_from = self.clock.now() + self.up_to(Duration::from_secs(20));
                let machine = self.edit(id);
                (machine.resource.status, machine.active_from, machine.idle_for) =
                    (Status::Active, running_from, None);
                (machine.is_off, machine.health) = (false, Health::Healthy);
            }
            (Power::On, _) => {}
        }
        Ok(())
    }

    pub(in crate::sim) fn update(
        &mut self,
        Resource { id, mark, .. }: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let attributes = &changes.attributes;
        self.ours_to_change(id, "changed")?;
        if attributes.get("machine").is_some_and(|machine| self.get(machine).is_none()) {
            return refusal(ErrorKind::NotFound, "no such machine");
        }
        let holder = self.get(id).and_then(|thing| self.show(thing).attached_to);
        if attributes.get("machine").zip(holder).is_some_and(|(new, old)| *new != old) {
            return refusal(ErrorKind::Busy, "another machine has it");
        }
        let end = changes.end.map(EndChange::time);
        let is_longer = matches!(changes.end, Some(EndChange::MoveTo(_)));
        let has_timer = self.edit(id).resource.timer.is_some();
        if !has_timer && is_longer && end > Some(self.clock.now() + self.longest_lease) {
            return refusal(ErrorKind::Invalid, "too long");
        }
        if let Some(hosts) = attributes.get("hosts")
            && let users = self.users_of(id).count()
            && hosts.parse::<usize>().unwrap() < users
            && !self.has_acted_after_settle
        {
            self.violations.push(format!("shrank {id} under {users} machines"));
        }
        let thing = self.edit(id);
        thing.resource.attributes.extend(attributes.clone());
        thing
            .resource
            .attributes
            .extend(changes.kept_for.clone().map(|name| ("name".to_owned(), name)));
        let end = end.or(thing.resource.ends_at);
        thing.resource.ends_at = end.filter(|end| *end < Resource::NEVER);
        if let Some(machine) = attributes.get("machine") {
            thing.resource.attached_to = Some(machine.clone());
        }
        if let Some(size) = attributes.get("size") {
            resize(&mut thing.resource, size);
        }
        if changes.keep.is_some() {
            (thing.resource.mark, thing.made_by, thing.member) = (mark.clone(), mark.clone(), 0);
            thing.goes_with_machine = false;
        }
        if attributes.contains_key("power") && thing.resource.status == Status::Stopped {
            thing.resource.status = Status::Active;
        }
        let thing = thing.clone();
        Ok(self.show(&thing))
    }

    /// One bad id fails them all.
    pub(in crate::sim) fn delete(&mut self, ids: &[String]) -> Result<(), CloudError> {
        for id in ids {
            let thing = self.ours_to_change(id, "deleted")?;
            let is_attached = thing.kind != "floating" && self.show(&thing).attached_to.is_some();
            let is_input = matches!(thing.kind, "drive" | "firewall" | "lease");
            if is_attached || (is_input && self.users_of(id).next().is_some()) {
                return refusal(ErrorKind::Busy, "in use");
            }
        }
        if self.random.f64() < self.weather.refused_delete {
            return refusal(ErrorKind::Denied, "locked");
        }
        if self.random.f64() >= self.weather.ignored_delete {
            for id in ids {
                let erased = self.remove(id);
                self.erased.extend(erased);
            }
        }
        Ok(())
    }
}
