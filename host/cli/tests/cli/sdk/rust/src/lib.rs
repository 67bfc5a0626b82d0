use belay_sdk::http::Request;
use belay_sdk::{Result, config, log, process, progress, state};

wit_bindgen::generate!({ with: { "belay:host/types@0.1.0": belay_sdk::types } });

struct Plugin;

export!(Plugin);

impl Guest for Plugin {
    fn around_a_program(write_first: bool) -> Result<String> {
        let before = std::fs::read_to_string("/work/a")? + &std::fs::read_to_string("/work/b")?;
        if write_first {
            std::fs::write("/work/c", "")?;
        }
        let argv = ["sh", "-c", "cat >>a; mv a c; mv b a; echo more >>a"].map(String::from).into();
        process::run(&process::Command { argv, dir: None, stdin: Some(b"!".into()), read_only: false })?;
        std::fs::write("/work/b", before + &std::fs::read_to_string("/work/a")?)?;
        Ok(std::fs::read_to_string("/work/c")?)
    }

    fn relay(path: String) -> Result<String> {
        belay_sdk::tools::call("files.read-file", &format!(r#"{{"path": {path:?}}}"#))
    }

    fn visit(url: String) -> Result<String> {
        progress(1, Some(2), "visiting");
        log("a logged line");
        let counter = state()?.join("visits");
        let visits = std::fs::read_to_string(&counter).unwrap_or_default() + "x";
        std::fs::write(counter, &visits)?;
        let response =
            Request::new("POST", &url).header("Authorization", "mine").body([b'a'; 100_000]).send()?;
        let greeting = config("greeting").ok_or(Error::new("no greeting").suggest("set one").retryable())?;
        Ok(format!("{greeting} {} {visits}", response.text()))
    }
}
