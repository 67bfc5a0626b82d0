//! Answers a registry's challenge, with a password or with a token from its token server.

use docker_credential::DockerCredential;
use reqwest::RequestBuilder;
use serde_json::Value;
use url::Url;
use url::form_urlencoded::Serializer;

use super::{Access, Registry};
use crate::Error;
use crate::web::SMALL;

/// Gives the user's credentials for a registry's host. It is called only when the registry asks for a login.
pub type Credentials = fn(&str) -> Option<DockerCredential>;

/// The credentials that `docker login` or `podman login` saved, in a file or with a helper program.
pub fn docker_credentials(registry: &str) -> Option<DockerCredential> {
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    docker_credential::get_credential(server)
        .or_else(|_| docker_credential::get_podman_credential(registry))
        .ok()
}

/// What a request to the registry is authorised with.
pub(super) enum Login {
    Password { user: String, password: String },
    Token(String),
}

impl Login {
    pub fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Password { user, password } => request.basic_auth(user, Some(password)),
            Self::Token(token) => request.bearer_auth(token),
        }
    }
}

/// The quoted value of `key` in a `WWW-Authenticate` header.
fn parameter<'a>(challenge: &'a str, key: &str) -> Option<&'a str> {
    challenge.split_once(&format!("{key}=\""))?.1.split('"').next()
}

impl Registry<'_> {
    pub(super) fn not_let_in(&self) -> Error {
        let registry = &self.reference.registry;
        let actions = match self.access {
            Access::Pull => "pull",
            Access::Push => "pull and push",
        };
        Error::network(
            format!("{registry} does not let you {actions} {}", self.reference.repository),
            format!("check the name, or log in with: docker login {registry}"),
        )
    }

    /// The login that answers `challenge`, which is a `WWW-Authenticate` header.
    pub(super) async fn log_in(&self, challenge: &str) -> Result<Login, Error> {
        let saved = (self.credentials)(&self.reference.registry);
        if challenge.to_lowercase().starts_with("bearer")
            && let Some(realm) = parameter(challenge, "realm").and_then(|realm| Url::parse(realm).ok())
        {
            let service = parameter(challenge, "service").unwrap_or(&self.reference.registry);
            return self.token(self.token_request(realm, service, saved)).await.map(Login::Token);
        }
        match saved {
            Some(DockerCredential::UsernamePassword(user, password)) => {
                Ok(Login::Password { user, password })
            }
            _ => Err(self.not_let_in()),
        }
    }

    fn token_request(
        &self,
        mut realm: Url,
        service: &str,
        saved: Option<DockerCredential>,
    ) -> RequestBuilder {
        let actions = match self.access {
            Access::Pull => "pull",
            Access::Push => "pull,push",
        };
        let scope = format!("repository:{}:{actions}", self.reference.repository);
        let asked = [("scope", &*scope), ("service", service)];
        if let Some(DockerCredential::IdentityToken(token)) = &saved {
            let refresh = [("grant_type", "refresh_token"), ("client_id", "belay"), ("refresh_token", token)];
            let form = Serializer::new(String::new()).extend_pairs(asked).extend_pairs(refresh).finish();
            let request = self.web.client.post(realm);
            return request.header("content-type", "application/x-www-form-urlencoded").body(form);
        }
        realm.query_pairs_mut().extend_pairs(asked);
        let request = self.web.client.get(realm);
        match saved {
            Some(DockerCredential::UsernamePassword(user, password)) => {
                request.basic_auth(user, Some(password))
            }
            _ => request,
        }
    }

    async fn token(&self, request: RequestBuilder) -> Result<String, Error> {
        let response = self.web.send(request).await?;
        if matches!(response.status().as_u16(), 400..=403) {
            return Err(self.not_let_in());
        }
        let body = self.web.body(response, SMALL).await?.unwrap_or_default();
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = ["token", "access_token"]
            .iter()
            .find_map(|key| answer[key].as_str().filter(|token| !token.is_empty()));
        token.map(String::from).ok_or_else(|| self.not_let_in())
    }
}
