//! The API's bearer tokens. Only their hashes are stored.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use remuda_core::Timestamp;
use ring::digest::{SHA256, digest};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sqlx::Connection;

use crate::error::Cause;
use crate::{Ledger, LedgerError};

/// Every token's prefix, which lets a scanner recognise one that has leaked.
const PREFIX: &str = "remuda_";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Admin,
    ReadOnly,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::ReadOnly => "read-only",
        }
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let role = [Self::Admin, Self::ReadOnly].into_iter().find(|role| role.as_str() == text);
        role.ok_or_else(|| "a role is `admin` or `read-only`".to_owned())
    }
}

/// A token's metadata, without the secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiToken {
    pub name: String,
    pub role: Role,
    pub created: Timestamp,
}

impl ApiToken {
    fn from_row((name, role, created): (String, String, i64)) -> Result<Self, Cause> {
        Ok(Self { name, role: role.parse().map_err(Cause::Damaged)?, created: Timestamp(created) })
    }
}

impl Ledger {
    /// Creates a token and returns it, which cannot be read again. `None` if the name is taken.
    pub async fn create_token(
        &self,
        name: &str,
        role: Role,
        now: Timestamp,
    ) -> Result<Option<SecretString>, LedgerError> {
        self.with(|mut db| async move {
            let mut random = [0; 32];
            getrandom::fill(&mut random)?;
            let token =
                SecretString::from(PREFIX.to_owned() + &BASE64_URL_SAFE_NO_PAD.encode(random));
            let mut transaction = db.begin().await?;
            let inserted = sqlx::query(
                "INSERT INTO tokens (name, role, hash, created) VALUES ($1, $2, $3, $4) \
                 ON CONFLICT (name) DO NOTHING",
            )
            .bind(name)
            .bind(role.as_str())
            .bind(hash(token.expose_secret()))
            .bind(now.0)
            .execute(&mut *transaction)
            .await?;
            self.commit(transaction).await?;
            Ok((inserted.rows_affected() == 1).then_some(token))
        })
        .await
    }

    /// Every token, sorted by name.
    pub async fn tokens(&self) -> Result<Vec<ApiToken>, LedgerError> {
        self.with(|mut db| async move {
            let query = sqlx::query_as("SELECT name, role, created FROM tokens");
            let mut rows: Vec<(String, String, i64)> = query.fetch_all(&mut *db).await?;
            rows.sort();
            rows.into_iter().map(ApiToken::from_row).collect()
        })
        .await
    }

    /// Returns whether there was such a token.
    pub async fn revoke_token(&self, name: &str) -> Result<bool, LedgerError> {
        self.with(|mut db| async move {
            let mut transaction = db.begin().await?;
            let query = sqlx::query("DELETE FROM tokens WHERE name = $1").bind(name);
            let deleted = query.execute(&mut *transaction).await?;
            self.commit(transaction).await?;
            Ok(deleted.rows_affected() == 1)
        })
        .await
    }

    /// Looks up the token that a client has presented. Only hashes are compared, so the time that
    /// this takes reveals nothing about any token.
    ///
    /// It works even if the ledger's file is gone, so that a server can still show the alert.
    pub async fn find_token(&self, presented: &str) -> Result<Option<ApiToken>, LedgerError> {
        let find = |mut db: crate::ConnectionGuard| async move {
            let query = sqlx::query_as("SELECT name, role, created FROM tokens WHERE hash = $1");
            let row = query.bind(hash(presented)).fetch_optional(&mut *db).await?;
            row.map(ApiToken::from_row).transpose()
        };
        match self.database.file() {
            Some(file) => find(file.acquire().await).await.map_err(|cause| self.error(cause)),
            None => self.with(find).await,
        }
    }
}

/// A token has 256 random bits, so it needs neither salt nor a slow hash.
fn hash(token: &str) -> String {
    BASE64_STANDARD.encode(digest(&SHA256, token.as_bytes()))
}
