//! Drives, and the library that they are cloned from.

use serde_json::{Value, json};

use super::wire::{
    Object, absent, add, expect_state, invalid, reference, refuse, require, with_status, wrapped,
};
use super::{Account, CD, IMAGE, IMAGE_NAME, servers};
use crate::fake::{Answer, GONE, Reply};

pub fn library() -> Vec<Value> {
    let drive = |uuid, name, media| {
        json!({
            "uuid": uuid, "name": name, "media": media, "size": 2_u64 << 30, "owner": null,
            "status": "unmounted", "meta": { "distribution": "Ubuntu" },
        })
    };
    vec![
        drive(CD, "Ubuntu 24.04 LTS installer", "cdrom"),
        drive(IMAGE, IMAGE_NAME, "disk"),
        drive("aaaaaaaa-0000-4000-8000-000000000003", "Ubuntu 24.04.1 Desktop", "disk"),
        drive("aaaaaaaa-0000-4000-8000-000000000004", "Ubuntu 22.04.5 LTS", "disk"),
    ]
}

impl Account {
    fn users_of(&self, drive: &str) -> Vec<&Object> {
        self.servers
            .all()
            .filter(|server| servers::drives_of(server).any(|id| id == drive))
            .collect()
    }

    pub(super) fn show_drive(&self, drive: &Object) -> Value {
        let users = self.users_of(&drive.id);
        let mut shown = with_status(drive);
        if drive.state() == "unmounted" && !users.is_empty() {
            shown["status"] = "mounted".into();
        }
        shown["mounted_on"] = users.iter().map(|user| reference("servers", &user.id)).collect();
        shown
    }

    pub(super) fn read_drive(&self, id: &str) -> Result<Value, Reply> {
        match library().into_iter().find(|drive| drive["uuid"] == id) {
            Some(drive) => Ok(drive),
            None => Ok(self.show_drive(self.drives.get(id)?)),
        }
    }

    pub(super) fn create_drive(&mut self, definition: &Value) -> Answer {
        require(definition, &["name", "media", "size"])?;
        Ok(wrapped(201, self.add_drive(definition.clone(), "creating")))
    }

    pub(super) fn clone_drive(&mut self, from: &str, id: &str, body: &Value) -> Answer {
        let mut clone = self.read_drive(id)?;
        if from == "libdrives" && !clone["owner"].is_null() {
            return Err(absent(id));
        }
        for field in ["name", "media"].into_iter().filter(|field| !body[field].is_null()) {
            clone[field] = body[field].clone();
        }
        Ok(wrapped(202, self.add_drive(clone, "cloning_dst")))
    }

    fn add_drive(&mut self, mut fields: Value, first_state: &'static str) -> Value {
        fields["mounted_on"] = json!([]);
        with_status(add(&mut self.drives, "drives", fields).pass(&[first_state; 2], "unmounted"))
    }

    /// A resize replaces the definition, name and `meta` included.
    pub(super) fn resize_drive(&mut self, id: &str, body: &Value) -> Answer {
        require(body, &["name", "media", "size"])?;
        if self.users_of(id).iter().any(|server| server.state() != "stopped") {
            return Err(refuse(
                403,
                "permission",
                "Cannot resize a drive mounted on a running guest",
            ));
        }
        let drive = self.drives.get_mut(id)?;
        expect_state(drive, "resize drive", &["unmounted"])?;
        if !body["size"].is_u64() {
            return Err(invalid("size", "Expected an integer"));
        }
        for field in ["name", "media", "size", "meta"] {
            drive.fields[field] = body[field].clone();
        }
        Ok(wrapped(202, with_status(drive.pass(&["resizing"], "unmounted"))))
    }

    /// An edit replaces the name and `meta`, even of a drive on a running server.
    pub(super) fn edit_drive(&mut self, id: &str, body: &Value) -> Answer {
        require(body, &["name", "media", "size"])?;
        let drive = self.drives.get_mut(id)?;
        for field in ["name", "meta"] {
            drive.fields[field] = body[field].clone();
        }
        Ok(Reply::json(200, self.read_drive(id)?))
    }

    pub(super) fn delete_drive(&mut self, id: &str) -> Answer {
        if !self.users_of(id).is_empty() {
            return Err(refuse(403, "permission", "Cannot delete a drive mounted on a guest"));
        }
        let drive = self.drives.get_mut(id)?;
        expect_state(drive, "delete drive", &["unmounted"])?;
        drive.pass(&["unmounted"], GONE);
        Ok(Reply::empty(204))
    }
}
