//! Who hands out tokens: Microsoft Entra, and a machine's metadata service.

use serde_json::json;

use super::{CLI_TOKEN, CLIENT, Reply, Request, SECRET, TENANT};

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const AUDIENCE: &str = "https://management.azure.com/";

#[derive(Default)]
pub struct Directory {
    /// Only tokens of the latest are good.
    generation: u32,
}

impl Directory {
    pub fn expire_tokens(&mut self) {
        self.generation += 1;
    }

    pub fn admits(&self, request: &Request) -> bool {
        let token = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        token.is_some_and(|token| token == CLI_TOKEN || token == self.token(AUDIENCE))
    }

    /// One for another of Azure's clouds is of no use in this one.
    fn token(&self, audience: &str) -> String {
        format!("hush-token-{}-for-{audience}", self.generation)
    }

    pub fn answer(&self, request: &Request) -> Reply {
        let segments = request.segments();
        match (&*request.method, &segments.iter().map(String::as_str).collect::<Vec<_>>()[..]) {
            ("POST", [TENANT, "oauth2", "v2.0", "token"]) => self.sign_in(request),
            ("POST", [_, "oauth2", ..]) => {
                refuse(400, "invalid_request", "AADSTS90002: Tenant not found.")
            }
            ("GET", [TENANT, "v2.0", ".well-known", "openid-configuration"]) => {
                let base = format!("{}/{TENANT}", request.origin.replace("http:", "https:"));
                let discovery = json!({
                    "issuer": format!("{base}/v2.0"),
                    "authorization_endpoint": format!("{base}/oauth2/v2.0/authorize"),
                    "token_endpoint": format!("{base}/oauth2/v2.0/token"),
                });
                Reply::json(200, discovery)
            }
            ("GET", ["metadata", "identity", "oauth2", "token"]) => self.managed_identity(request),
            _ => Reply::text(404, "<html>Not found</html>"),
        }
    }

    fn sign_in(&self, request: &Request) -> Reply {
        let form = request.form();
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        let is_asserted = field("client_assertion_type") == ASSERTION_TYPE;
        let proof = field(if is_asserted { "client_assertion" } else { "client_secret" });
        let Some(audience) = field("scope").strip_suffix(".default") else {
            return refuse(400, "invalid_scope", "AADSTS1002012: The scope is not valid.");
        };
        if field("grant_type") != "client_credentials" || field("client_id") != CLIENT {
            return refuse(400, "unauthorized_client", "AADSTS700016: Application not found.");
        }
        if proof != SECRET {
            // The real one is not known to repeat it, but must be allowed to.
            return refuse(401, "invalid_client", &format!("AADSTS7000215: `{proof}` is invalid."));
        }
        let token = self.token(audience);
        Reply::json(
            200,
            json!({ "token_type": "Bearer", "expires_in": 3599, "access_token": token }),
        )
    }

    fn managed_identity(&self, request: &Request) -> Reply {
        if request.header("metadata") != Some("true") {
            return refuse(400, "invalid_request", "Required metadata header not specified");
        }
        if request.param("client_id").is_some_and(|id| id != CLIENT) {
            return refuse(400, "invalid_request", "Identity not found");
        }
        let token = self.token(request.param("resource").unwrap_or_default());
        Reply::json(
            200,
            json!({ "token_type": "Bearer", "expires_in": "86399", "access_token": token }),
        )
    }
}

fn refuse(status: u16, error: &str, description: &str) -> Reply {
    Reply::json(status, json!({ "error": error, "error_description": description }))
}
