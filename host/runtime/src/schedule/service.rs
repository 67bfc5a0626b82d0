//! The user unit that keeps `belay serve` running.

use std::path::{Path, PathBuf};

use crate::failure::Failure;
use crate::home::{Runtime, expand_tilde, replace, variable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Systemd,
    Launchd,
}

const LABEL: &str = "belay.serve";
/// A service starts with next to no environment. Keys are left out, since a unit is no place for them.
const CARRIED: [&str; 7] =
    ["PATH", "TZ", "BELAY_MODEL", "BELAY_BASE_URL", "BELAY_TOOL_MODE", "BELAY_CEILING", "BELAY_CA_FILE"];

/// One word of a unit, in which `%` starts a specifier even between quotes.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('\n', "\\n"))
}

fn string(text: &str) -> String {
    format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

impl Service {
    pub const USUAL: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    pub fn unit(self, runtime: &Runtime, program: &Path) -> String {
        let (program, home) = (program.display().to_string(), runtime.home.path().display().to_string());
        let policy = &runtime.policy().path;
        let policy = (*policy != runtime.home.join("policy.toml"))
            .then(|| ("BELAY_POLICY", policy.display().to_string()));
        let carried = CARRIED.into_iter().filter_map(|name| Some((name, variable(name)?)));
        let variables = [("BELAY_HOME", home.clone())].into_iter().chain(policy).chain(carried);
        match self {
            Self::Systemd => format!(
                "[Unit]\nDescription=Belay's scheduler\n\n[Service]\nExecStart={} serve\n{}Restart=on-failure\nRestartSec=10\n\n\
                 [Install]\nWantedBy=default.target\n",
                quoted(&program),
                variables
                    .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
                    .collect::<String>()
            ),
            Self::Launchd => format!(
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\">\n<dict>\n  <key>Label</key>{}\n  \
                 <key>ProgramArguments</key><array>{}{}</array>\n  <key>EnvironmentVariables</key>\n  <dict>\n{}  </dict>\n  \
                 <key>RunAtLoad</key><true/>\n  <key>KeepAlive</key><true/>\n  <key>StandardErrorPath</key>{}\n</dict>\n</plist>\n",
                string(LABEL),
                string(&program),
                string("serve"),
                variables
                    .map(|(name, value)| format!("    <key>{name}</key>{}\n", string(&value)))
                    .collect::<String>(),
                string(&format!("{home}/serve.log")),
            ),
        }
    }

    /// Gives its path, and the command that starts it.
    pub fn write(self, unit: &str) -> Result<(PathBuf, String), Failure> {
        let path = match self {
            Self::Systemd => format!(
                "{}/systemd/user/belay.service",
                variable("XDG_CONFIG_HOME").unwrap_or("~/.config".into())
            ),
            Self::Launchd => format!("~/Library/LaunchAgents/{LABEL}.plist"),
        };
        let path = expand_tilde(path.as_ref())?;
        replace(&path, unit.as_bytes())?;
        let start = match self {
            Self::Systemd => "systemctl --user daemon-reload && systemctl --user enable --now belay".into(),
            Self::Launchd => format!(
                "launchctl bootstrap gui/$(id -u) {}",
                belay_policy::quote(&path.to_string_lossy(), "")
            ),
        };
        Ok((path, start))
    }
}
