//! The ledger, on both databases. The cases for PostgreSQL are lab tests.

/// Runs each of these functions of a [`Site`] on both databases.
macro_rules! on_both {
    ($($case:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $case() {
                super::$case(crate::Site::sqlite()).await;
            })+
        }
        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs labs/postgres"]
            async fn $case() {
                super::$case(crate::Site::postgres()).await;
            })+
        }
    };
}

mod gone;
mod holding;
mod keepers;
mod keys;
mod opening;
mod outages;
mod pruning;
mod records;
mod released;
mod transfer;

use std::path::{Path, PathBuf};

use remuda_core::spec::Slot;
use remuda_core::state::{Aim, FleetState, Goal, Node};
use remuda_core::store::Store;
use remuda_core::{Clock, Environment, Event, EventKind, Timestamp};
use remuda_ledger::{FleetStore, Ledger, Location, Swap, locate};
use remuda_testkit::postgres::{Postgres, STATE_KEY};
use sqlx::{AnyConnection, Connection};
use tempfile::TempDir;

/// A place for a ledger, with nothing in it yet.
struct Site {
    directory: TempDir,
    postgres: Option<Postgres>,
}

impl Site {
    fn sqlite() -> Self {
        Self { directory: TempDir::new().unwrap(), postgres: None }
    }

    fn postgres() -> Self {
        Self { postgres: Some(Postgres::start()), ..Self::sqlite() }
    }

    fn file(&self) -> PathBuf {
        self.directory.path().join("new dir/50% #1?.db")
    }

    fn server(&self) -> &Postgres {
        self.postgres.as_ref().unwrap()
    }

    fn location(&self) -> Location {
        self.seen_from("here", STATE_KEY)
    }

    /// Each computer has a home of its own.
    fn seen_from(&self, computer: &str, key: &str) -> Location {
        let name = self.postgres.as_ref().map_or_else(|| self.file(), |it| it.url().into());
        self.locate(&name, computer, key)
    }

    fn locate(&self, name: &Path, computer: &str, key: &str) -> Location {
        let home = self.directory.path().join(computer);
        let variables = [("HOME", home.to_str().unwrap()), ("REMUDA_STATE_KEY", key)];
        locate(Some(name), &Environment::from_iter(variables)).unwrap()
    }

    async fn open(&self) -> Ledger {
        Ledger::open(self.location()).await.unwrap()
    }

    async fn refusal(&self) -> String {
        Ledger::open(self.location()).await.err().expect("it should be refused").to_string()
    }

    async fn held(&self) -> FleetStore {
        held(&self.open().await, "f").await
    }

    async fn sql(&self, sql: &'static str) {
        if let Some(server) = &self.postgres {
            return drop(server.sql(sql));
        }
        sqlx::any::install_default_drivers();
        std::fs::create_dir_all(self.file().parent().unwrap()).unwrap();
        let file = url::Url::from_file_path(self.file()).unwrap();
        let url = format!("sqlite://{}?mode=rwc", file.path());
        let mut connection = AnyConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
        sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }

    /// As if no process had been heard of for longer than a hold lasts.
    async fn let_holds_expire(&self) {
        self.sql("UPDATE fleets SET renewed = renewed - 21000; UPDATE runs SET renewed = renewed - 21000")
            .await;
    }

    /// SQLite sees a death at once.
    async fn let_deaths_show(&self) {
        if self.postgres.is_some() {
            self.let_holds_expire().await;
        }
    }
}

fn now() -> Timestamp {
    Clock::system().now()
}

fn goal_of(fleet: &str, aim: Aim) -> Goal {
    let fleet = serde_json::json!({ "fleet": fleet, "pools": {} });
    Goal::new(serde_json::from_value(fleet).unwrap(), aim)
}

fn goal(aim: Aim) -> Goal {
    goal_of("f", aim)
}

fn slot(index: u32) -> Slot {
    Slot::new("it's; --\0", index)
}

fn nodes(count: u32) -> FleetState {
    let mut state = FleetState::default();
    (0..count).for_each(|index| state.nodes.insert(slot(index), Node::new(index)));
    state
}

fn event(number: i64) -> Event {
    Event::new(Timestamp(number), EventKind::Warning, number.to_string())
}

fn operation<'a>(expected: i64, goal: &'a Goal, event: &'a Event) -> Swap<'a> {
    Swap { event: Some(event), operation: Some("{}"), ..Swap::new(expected, goal) }
}

async fn held(ledger: &Ledger, fleet: &str) -> FleetStore {
    let mut store = ledger.fleet(fleet);
    store.load().await.unwrap();
    assert!(store.swap_goal(&goal_of(fleet, Aim::Up)).await.unwrap());
    assert!(store.try_lock(now()).await.unwrap());
    store.load().await.unwrap();
    store
}
