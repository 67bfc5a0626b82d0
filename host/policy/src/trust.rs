//! The `[trust]` table: whose signatures count.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::SettingsError;
use crate::document::Setting;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trust {
    /// Paths of public keys.
    pub keys: Vec<String>,
    pub identities: Vec<Identity>,
    /// The path of a Sigstore trusted root, to use in place of the public one.
    pub root: Option<String>,
    pub require_signature: bool,
}

/// Whom a keyless signature's certificate names, and who vouched for that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// A mail address, or a workflow's URL. In one that is trusted, a final `/*` or `@*` stands for any ending.
    pub name: String,
    pub issuer: String,
}

impl Identity {
    /// Refuses one that would match nobody, or more than was meant.
    pub fn new(name: &str, issuer: &str) -> Result<Self, String> {
        let new = Self { name: name.into(), issuer: issuer.into() };
        if name.is_empty() || new.prefix().unwrap_or(name).contains('*') {
            Err(format!("`{name}` is not an identity: give it whole, or a URL that ends in /* or @*"))
        } else if !issuer.contains("://") || issuer.contains(char::is_whitespace) {
            Err(format!("`{issuer}` is not an issuer: give its URL, as `belay plugin show` does"))
        } else {
            Ok(new)
        }
    }

    fn prefix(&self) -> Option<&str> {
        self.name.strip_suffix('*').filter(|start| start.contains("://") && start.ends_with(['/', '@']))
    }

    pub fn covers(&self, signer: &Self) -> bool {
        self.issuer == signer.issuer
            && self.prefix().map_or(self.name == signer.name, |start| signer.name.starts_with(start))
    }

    /// The same signer, whatever it is releasing: a workflow's name ends in the tag that it ran for.
    pub fn for_any_release(&self) -> Self {
        match self.name.split_once("@refs/tags/") {
            Some((workflow, _)) => Self { name: format!("{workflow}@refs/tags/*"), ..self.clone() },
            None => self.clone(),
        }
    }

    fn parse(list: &Setting, fields: &[Setting]) -> Result<Self, SettingsError> {
        const KEYS: [&str; 2] = ["name", "issuer"];
        if let Some(unknown) = fields.iter().find(|field| !KEYS.contains(&field.name())) {
            return Err(unknown.unknown(&KEYS));
        }
        let text = |key| fields.iter().find(|field| field.name() == key).map_or(Ok(""), Setting::text);
        Self::new(text("name")?, text("issuer")?)
            .map_err(|why| list.error(why, format!("for example: {EXAMPLE}")))
    }
}

const EXAMPLE: &str = r#"[{ name = "me@example.org", issuer = "https://accounts.example.org" }]"#;

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, as {} attests", self.name, self.issuer)
    }
}

impl Trust {
    pub(crate) fn set(&mut self, setting: &Setting) -> Result<(), SettingsError> {
        match setting.name() {
            "keys" => self.keys = setting.texts()?,
            "identities" => {
                let tables = setting.tables().ok_or_else(|| setting.expected("a list of tables", EXAMPLE))?;
                let all = tables.iter().map(|fields| Identity::parse(setting, fields));
                self.identities = all.collect::<Result<_, _>>()?;
            }
            "root" => self.root = Some(setting.text()?.into()),
            "require_signature" => self.require_signature = setting.flag()?,
            _ => return Err(setting.unknown(&["keys", "identities", "root", "require_signature"])),
        }
        Ok(())
    }
}
