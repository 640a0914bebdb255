//! Pins: each machine's host key and the login that it accepted, saved at the first login.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use remuda_core::driver::{ControlSocket, Keys};
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use crate::error::Cause;
use crate::{Ledger, LedgerError, files};

/// The file in a machine's directory with the pin as the database last had it. It shows which side
/// has changed.
const AS_SHARED: &str = "shared.json";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pin {
    host_key: String,
    login: String,
}

/// One fleet's pins: a directory for each machine, beside files that they have in common.
pub(crate) struct Pins {
    fleet: String,
    directory: PathBuf,
}

impl Ledger {
    pub(crate) fn pins(&self, fleet: &str) -> Option<Pins> {
        // No fleet's name has a dot.
        let directory = self.ssh_key_path(fleet)?.with_added_extension("hosts");
        Some(Pins { fleet: fleet.to_owned(), directory })
    }

    /// Uploads the pins of machines that are not in `shared`. With none, it makes no database call.
    pub(crate) async fn share_new_pins(
        &self,
        pins: &Pins,
        shared: &mut BTreeSet<String>,
    ) -> Result<(), LedgerError> {
        for machine in &pins.machines() - shared {
            if let Some(pin) = pins.read(&machine) {
                let (name, pin) = (machine.as_str(), &pin);
                self.with(|mut db| async move { pins.share(&mut db, name, pin).await }).await?;
                shared.insert(machine);
            }
        }
        Ok(())
    }

    pub(crate) async fn retain_shared_pins(
        &self,
        fleet: &str,
        holder: &str,
        machines: &BTreeSet<String>,
    ) -> Result<(), LedgerError> {
        self.with(|mut db| async move {
            let stored = Pins::stored(&mut db, fleet).await?;
            for gone in
                stored.into_keys().filter(|machine| !machines.contains(machine)).collect::<Vec<_>>()
            {
                let query = sqlx::query(
                    "DELETE FROM pins WHERE fleet = $1 AND id = $2 \
                     AND EXISTS (SELECT 1 FROM fleets WHERE name = $1 AND holder = $3)",
                );
                query.bind(fleet).bind(gone).bind(holder).execute(&mut *db).await?;
            }
            Ok(())
        })
        .await
    }

    /// A fleet's original pins, from PostgreSQL or from the files beside SQLite.
    pub(crate) async fn export_pins(
        &self,
        db: &mut AnyConnection,
        fleet: &str,
    ) -> Result<BTreeMap<String, Pin>, Cause> {
        let Some(pins) = self.pins(fleet).filter(|_| !self.is_shared()) else {
            return Pins::stored(db, fleet).await;
        };
        let machines = pins.machines().into_iter();
        Ok(machines.filter_map(|machine| pins.read(&machine).map(|pin| (machine, pin))).collect())
    }

    pub(crate) async fn import_pin(
        &self,
        db: &mut AnyConnection,
        fleet: &str,
        machine: &str,
        pin: &Pin,
    ) -> Result<(), Cause> {
        match self.pins(fleet).filter(|_| !self.is_shared()) {
            Some(pins) => pins.write(machine, pin),
            None => Pins::store(db, fleet, machine, pin, "").await.map(drop),
        }
    }
}

impl Pins {
    pub fn directory_of(&self, machine: &str) -> PathBuf {
        self.directory.join(machine)
    }

    /// Removes the pins of all other machines, and closes their shared connections. A pin that
    /// cannot be removed does no harm, since no other machine gets its name.
    pub fn retain(&self, machines: &BTreeSet<String>) {
        for gone in self.machines().difference(machines) {
            ControlSocket::in_pins(&self.directory_of(gone)).close();
            let _ = fs::remove_dir_all(self.directory_of(gone));
        }
        if machines.is_empty() {
            let _ = fs::remove_dir_all(&self.directory);
        }
    }

    /// Syncs the pins with the database, whose pin wins where both sides have changed. Returns the
    /// machines whose pins the database has.
    pub async fn exchange(&self, db: &mut AnyConnection) -> Result<BTreeSet<String>, Cause> {
        let stored = Self::stored(db, &self.fleet).await?;
        let mut shared: BTreeSet<_> = stored.keys().cloned().collect();
        for machine in &shared | &self.machines() {
            let before = self.as_shared(&machine).and_then(|text| serde_json::from_str(&text).ok());
            match (stored.get(&machine), self.read(&machine)) {
                (None, _) if before.is_some() => {
                    _ = fs::remove_dir_all(self.directory_of(&machine))
                }
                (Some(theirs), _) if before.as_ref() != Some(theirs) => {
                    self.write(&machine, theirs)?;
                    self.note_as_shared(&machine, theirs)?;
                }
                (_, Some(ours)) if before.as_ref() != Some(&ours) => {
                    self.share(db, &machine, &ours).await?;
                    shared.insert(machine);
                }
                _ => {}
            }
        }
        Ok(shared)
    }

    async fn share(&self, db: &mut AnyConnection, machine: &str, pin: &Pin) -> Result<(), Cause> {
        let before = self.as_shared(machine).unwrap_or_default();
        match Self::store(db, &self.fleet, machine, pin, &before).await? {
            true => self.note_as_shared(machine, pin),
            false => Ok(()),
        }
    }

    /// Stores a pin. Returns false if the database has a pin other than the one in `replaces`.
    async fn store(
        db: &mut AnyConnection,
        fleet: &str,
        machine: &str,
        pin: &Pin,
        replaces: &str,
    ) -> Result<bool, Cause> {
        let query = sqlx::query(
            "INSERT INTO pins (fleet, id, body) VALUES ($1, $2, $3) \
             ON CONFLICT (fleet, id) DO UPDATE SET body = $3 WHERE pins.body = $4",
        );
        let query = query.bind(fleet).bind(machine).bind(serde_json::to_string(pin)?);
        Ok(query.bind(replaces).execute(db).await?.rows_affected() == 1)
    }

    async fn stored(db: &mut AnyConnection, fleet: &str) -> Result<BTreeMap<String, Pin>, Cause> {
        let query = sqlx::query_as("SELECT id, body FROM pins WHERE fleet = $1").bind(fleet);
        let rows: Vec<(String, String)> = query.fetch_all(db).await?;
        // The id becomes the name of a directory.
        let rows = rows.into_iter().filter(|(id, _)| !id.contains('/') && !id.starts_with('.'));
        rows.map(|(machine, body)| Ok((machine, serde_json::from_str(&body)?))).collect()
    }

    fn machines(&self) -> BTreeSet<String> {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let directories = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        directories.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// A machine's pin. `None` until a login has succeeded.
    fn read(&self, machine: &str) -> Option<Pin> {
        let read = |name| {
            let text = fs::read_to_string(self.directory_of(machine).join(name));
            text.ok().filter(|text| !text.is_empty())
        };
        Some(Pin { login: read(Keys::LOGIN)?, host_key: read(Keys::HOST_KEY)? })
    }

    fn write(&self, machine: &str, pin: &Pin) -> Result<(), Cause> {
        let directory = self.directory_of(machine);
        files::write_whole(&directory.join(Keys::HOST_KEY), pin.host_key.as_bytes())?;
        Ok(files::write_whole(&directory.join(Keys::LOGIN), pin.login.as_bytes())?)
    }

    fn as_shared(&self, machine: &str) -> Option<String> {
        fs::read_to_string(self.directory_of(machine).join(AS_SHARED)).ok()
    }

    fn note_as_shared(&self, machine: &str, pin: &Pin) -> Result<(), Cause> {
        let path = self.directory_of(machine).join(AS_SHARED);
        Ok(files::write_whole(&path, &serde_json::to_vec(pin)?)?)
    }
}
