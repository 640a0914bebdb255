//! `state move` and `state backup`.

use std::path::PathBuf;

use remuda_ledger::{Ledger, Location, Transferred, move_ledger};
use serde_json::json;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::{keeper, output};

#[derive(clap::Subcommand)]
pub enum StateCommand {
    /// Move a ledger, with its owner id, and retire the source
    Move {
        /// Where it is: a file or a postgres:// URL
        from: PathBuf,
        /// A new file, or an empty database
        to: PathBuf,
    },
    /// Copy the ledger as it is at one moment, even while it is in use
    Backup {
        /// A new file, or an empty database
        to: PathBuf,
    },
}

pub async fn state(context: &Context, command: StateCommand) -> Result<Exit, Failure> {
    match command {
        StateCommand::Move { from, to } => {
            let (from, to) = (context.locate(Some(&from))?, context.locate(Some(&to))?);
            // The source is closed already if this move was cut off before.
            let source = Ledger::open_or_empty(from.clone()).await;
            let keepers = match source {
                Ok(source) => source.keepers().await?,
                Err(_) => Vec::new(),
            };
            let moving = async { Ok(move_ledger(from.clone(), to.clone()).await?) };
            let moved =
                context.unless_interrupted(moving).await.map_err(|failure| {
                    match context.is_interrupted() {
                        true => failure.hint("run the same command again to finish the move"),
                        false => failure,
                    }
                })?;
            show_transfer(context, "Moved", &from, &to, moved);
            output::say("From now on, name it with --state or REMUDA_STATE.");
            keeper::restart_after_move(
                context,
                &context.control_of(Ledger::open(to).await?),
                &keepers,
            )
            .await;
        }
        StateCommand::Backup { to } => {
            let from = context.locate(context.options.state.as_deref())?;
            let to = context.locate(Some(&to))?;
            let ledger = Ledger::open_or_empty(from.clone()).await?;
            if !ledger.is_stored() {
                return Err(Failure::bad_input(format!("there is no ledger at {from} to back up")));
            }
            let copying = async { Ok(ledger.back_up(to.clone()).await?) };
            show_transfer(
                context,
                "Copied",
                &from,
                &to,
                context.unless_interrupted(copying).await?,
            );
        }
    }
    Ok(Exit::DONE)
}

fn show_transfer(context: &Context, verb: &str, from: &Location, to: &Location, what: Transferred) {
    let (from, to, Transferred { owner, fleets }) = (from.to_string(), to.to_string(), what);
    if context.options.json {
        output::json(&json!({ "from": from, "to": to, "owner": owner, "fleets": fleets }));
    }
    let fleets = output::count(fleets, "fleet");
    output::say(format!("{verb} the ledger of owner {owner}, with {fleets}, to {to}."));
}
