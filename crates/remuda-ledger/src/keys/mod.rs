//! Each fleet's generated SSH key, and the pins of its machines.
//!
//! OpenSSH reads only files. With a SQLite ledger, the files beside it are the only copies.
//! PostgreSQL has the originals, and each computer has copies.

mod pins;
mod seal;

use std::collections::BTreeSet;
use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use sqlx::{AnyConnection, Connection};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use crate::error::Cause;
use crate::{Ledger, LedgerError, files};
pub(crate) use pins::Pins;
pub(crate) use seal::StateKey;

impl Ledger {
    /// Where a fleet's generated SSH key is on this computer, once there is one.
    pub fn ssh_key_path(&self, fleet: &str) -> Option<PathBuf> {
        let location = &self.database.location;
        let directory = match location.postgres() {
            Some(postgres) => postgres.copies.as_ref()?.join(format!("{}.keys", self.owner)),
            None => location.file()?.with_added_extension("keys"),
        };
        Some(directory.join(fleet))
    }

    /// Fails unless this process could store and read SSH keys.
    pub fn check_ssh_keys_are_usable(&self) -> Result<(), LedgerError> {
        let key = if self.is_shared() { self.state_key().map(drop) } else { Ok(()) };
        key.and(self.key_file("").map(drop)).map_err(|cause| self.error(cause))
    }

    /// Updates this computer's copies of a fleet's key and pins, and uploads its new pins. Taking
    /// the fleet's lock does this too.
    pub async fn sync_keys(&self, fleet: &str) -> Result<(), LedgerError> {
        self.exchange_keys(fleet).await.map(drop)
    }

    /// Syncs the key and pins with PostgreSQL. Returns the machines whose pins the database has.
    pub(crate) async fn exchange_keys(&self, fleet: &str) -> Result<BTreeSet<String>, LedgerError> {
        let Some(pins) = &self.pins(fleet).filter(|_| self.is_shared()) else {
            return Ok(BTreeSet::new());
        };
        self.with(|mut db| async move {
            let shared = pins.exchange(&mut db).await?;
            if let Some(key) = self.private_key(&mut db, fleet).await? {
                self.write_key_file(fleet, &key)?;
            }
            Ok(shared)
        })
        .await
    }

    /// Returns the fleet's public key, and generates one if needed. Only the lock holder calls
    /// this.
    pub(crate) async fn public_key(&self, fleet: &str) -> Result<String, LedgerError> {
        self.with(|mut db| async move {
            if self.private_key(&mut db, fleet).await?.is_none() {
                let mut transaction = db.begin().await?;
                self.store_private_key(&mut transaction, fleet, &generate()?).await?;
                self.commit(transaction).await?;
            }
            // Read again, since the first key that was stored wins.
            let key = self.private_key(&mut db, fleet).await?.unwrap_or_default();
            self.write_key_file(fleet, &key)?;
            let public = PrivateKey::from_openssh(key.expose_secret())
                .and_then(|key| key.public_key().to_openssh());
            let path = self.key_file(fleet)?;
            public.map_err(|error| {
                Cause::Unusable(format!("the SSH key {}: {error}", path.display()))
            })
        })
        .await
    }

    /// The fleet's private key, in OpenSSH's format.
    pub(crate) async fn private_key(
        &self,
        db: &mut AnyConnection,
        fleet: &str,
    ) -> Result<Option<SecretString>, Cause> {
        if !self.is_shared() {
            return Ok(files::read_if_there(&self.key_file(fleet)?)?.map(SecretString::from));
        }
        let query = sqlx::query_scalar("SELECT sealed FROM ssh_keys WHERE fleet = $1").bind(fleet);
        let sealed: Option<String> = query.fetch_optional(db).await?;
        sealed.map(|sealed| self.state_key()?.open(fleet, &sealed)).transpose()
    }

    pub(crate) async fn store_private_key(
        &self,
        db: &mut AnyConnection,
        fleet: &str,
        key: &SecretString,
    ) -> Result<(), Cause> {
        if !self.is_shared() {
            return self.write_key_file(fleet, key);
        }
        sqlx::query("INSERT INTO ssh_keys (fleet, sealed) VALUES ($1, $2) ON CONFLICT DO NOTHING")
            .bind(fleet)
            .bind(self.state_key()?.seal(fleet, key)?)
            .execute(db)
            .await?;
        Ok(())
    }

    /// Refuses a wrong `REMUDA_STATE_KEY` at once, before anything is encrypted with it.
    pub(crate) async fn check_state_key(&self) -> Result<(), LedgerError> {
        let Ok(key) = self.state_key() else { return Ok(()) };
        self.with(|mut db| async move {
            let query = sqlx::query_as("SELECT fleet, sealed FROM ssh_keys ORDER BY fleet LIMIT 1");
            let any: Option<(String, String)> = query.fetch_optional(&mut *db).await?;
            any.map_or(Ok(()), |(fleet, sealed)| key.open(&fleet, &sealed).map(drop))
        })
        .await
    }

    fn write_key_file(&self, fleet: &str, key: &SecretString) -> Result<(), Cause> {
        let (path, key) = (self.key_file(fleet)?, key.expose_secret());
        if files::read_if_there(&path)?.as_deref() != Some(key) {
            files::write_whole(&path, key.as_bytes())?;
        }
        Ok(())
    }

    pub(crate) fn key_file(&self, fleet: &str) -> Result<PathBuf, Cause> {
        self.ssh_key_path(fleet).ok_or_else(|| match self.is_shared() {
            true => {
                Cause::Other("there is no place for SSH keys: set HOME or XDG_STATE_HOME".into())
            }
            false => Cause::InMemory,
        })
    }

    fn state_key(&self) -> Result<&StateKey, Cause> {
        let postgres = self.database.location.postgres();
        postgres.and_then(|postgres| postgres.key.as_ref()).ok_or_else(StateKey::missing)
    }
}

fn generate() -> Result<SecretString, Cause> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    let text = PrivateKey::from(Ed25519Keypair::from_seed(&seed)).to_openssh(LineEnding::LF);
    let text = text.map_err(|error| Cause::Other(format!("no SSH key could be made: {error}")))?;
    Ok(text.as_str().into())
}
