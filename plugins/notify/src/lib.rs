//! Posts a message to a chat, through a webhook that only the host knows.

use belay_sdk::{Result, webhook};

wit_bindgen::generate!({
    path: ["../../wit", "wit"],
    world: "belay:notify/notify",
    with: { "belay:host/types@0.1.0": belay_sdk::types },
});

struct Notify;
export!(Notify);

impl Guest for Notify {
    fn notify(text: String, name: Option<String>) -> Result<String> {
        let name = match (name, &webhook::names()[..]) {
            (Some(name), _) => name,
            (None, [only]) => only.clone(),
            // The host's refusal then says how to grant one.
            (None, []) => "chat".into(),
            (None, all) => {
                let error = Error::new(format!("there are several chats: {}", all.join(", ")));
                return Err(error.suggest("name one as `webhook`"));
            }
        };
        webhook::post(&name, &text).map(|()| format!("Posted to {name}."))
    }
}
