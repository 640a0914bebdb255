//! `token create`, `list` and `revoke`. They work on the ledger, and need no running server.

use remuda_ledger::{ApiToken, Role};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output;

const LONGEST_NAME: usize = 63;

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    Create {
        /// Whose it is. Events show this name
        #[arg(value_parser = token_name)]
        name: String,
        /// What it may do: admin or read-only
        #[arg(long, default_value = "read-only")]
        role: Role,
    },
    /// List the tokens' names and roles
    List,
    /// Revoke a token
    Revoke {
        /// Its name
        name: String,
    },
}

pub async fn token(context: &Context, command: TokenCommand) -> Result<Exit, Failure> {
    let ledger = context.ledger(!matches!(command, TokenCommand::Create { .. })).await?;
    match command {
        TokenCommand::Create { name, role } => {
            let created = context.runtime.clock.now();
            let secret = ledger.create_token(&name, role, created).await?.ok_or_else(|| {
                Failure::bad_input(format!("there is already a token named `{name}`"))
                    .hint(format!("choose another name, or run: remuda token revoke {name}"))
            })?;
            output::say(format!(
                "Made the {} token `{name}`. It is not shown again.",
                role.as_str()
            ));
            if context.options.json {
                let mut document = describe(&ApiToken { name, role, created });
                document["token"] = secret.expose_secret().into();
                output::json(&document);
            } else {
                output::data(secret.expose_secret());
            }
        }
        TokenCommand::List => list(context, &ledger.tokens().await?),
        TokenCommand::Revoke { name } => {
            if !ledger.revoke_token(&name).await? {
                let tokens = ledger.tokens().await?;
                // What was typed may be the token itself, so it is not repeated.
                let names: Vec<_> = tokens.iter().map(|token| token.name.as_str()).collect();
                let failure = Failure::bad_input("there is no token of that name");
                return Err(match names.is_empty() {
                    true => failure,
                    false => failure.hint(format!("there are: {}", names.join(", "))),
                });
            }
            if context.options.json {
                output::json(&json!({ "revoked": name }));
            }
            output::say(format!("Revoked the token `{name}`."));
        }
    }
    Ok(Exit::DONE)
}

fn list(context: &Context, tokens: &[ApiToken]) {
    if context.options.json {
        output::json(&json!({ "tokens": tokens.iter().map(describe).collect::<Vec<_>>() }));
    } else if tokens.is_empty() {
        output::data("No tokens.");
    } else {
        let zone = context.environment.time_zone();
        let rows = tokens.iter().map(|token| {
            [token.name.clone(), token.role.as_str().to_owned(), token.created.shown_in(&zone)]
        });
        output::data(output::table(["NAME", "ROLE", "CREATED"], rows));
    }
}

fn describe(ApiToken { name, role, created }: &ApiToken) -> Value {
    json!({ "name": name, "role": role, "created_at": format!("{:.0}", created.to_jiff()) })
}

fn token_name(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_@".contains(c);
    let is_valid = text.len() <= LONGEST_NAME
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_plain);
    is_valid.then(|| text.to_owned()).ok_or_else(|| {
        format!(
            "use up to {LONGEST_NAME} letters, digits and . - _ @, and begin with a letter or digit"
        )
    })
}
