//! `config.toml` in Belay's home, and the variables that override it.

use belay_agent::ToolMode;
use belay_agent::discover::Settings;
use belay_policy::SettingsError;
use belay_policy::document::Document;

use crate::home::{read_or_empty, variable};
use crate::{Failure, Home};

const MODES: [(&str, Option<ToolMode>); 3] =
    [("auto", None), ("native", Some(ToolMode::Native)), ("schema", Some(ToolMode::Schema))];

fn parse(bytes: &[u8]) -> Result<Settings, SettingsError> {
    let mut settings = Settings::default();
    for setting in Document::parse(bytes)?.settings() {
        match setting.name() {
            "base_url" => settings.base_url = Some(setting.text()?.into()),
            "model" => settings.model = Some(setting.text()?.into()),
            "api_key" => settings.api_key = Some(setting.text()?.into()),
            "tool_mode" => settings.tool_mode = setting.choice(&MODES)?,
            _ => return Err(setting.unknown(&["base_url", "model", "api_key", "tool_mode"])),
        }
    }
    Ok(settings)
}

pub(crate) fn model_settings(home: &Home) -> Result<Settings, Failure> {
    let path = home.join("config.toml");
    let file = parse(&read_or_empty(&path)?).map_err(|error| Failure::settings(&path, error))?;
    let tool_mode = match variable("BELAY_TOOL_MODE") {
        Some(word) => {
            let known = MODES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
            known
                .ok_or_else(|| {
                    Failure::usage(format!("BELAY_TOOL_MODE is `{word}`"), "set it to auto, native or schema")
                })?
                .1
        }
        None => file.tool_mode,
    };
    let base_url = variable("BELAY_BASE_URL").or(file.base_url.clone());
    // The file's key is for the file's server, and must not follow a variable to another one.
    let file_key = file.api_key.filter(|_| file.base_url.is_none() || file.base_url == base_url);
    Ok(Settings {
        base_url,
        model: variable("BELAY_MODEL").or(file.model),
        api_key: variable("BELAY_API_KEY").or(file_key),
        tool_mode,
    })
}
