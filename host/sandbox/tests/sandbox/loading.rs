//! Reading what a `.wasm` file is, without running it.

use belay_sandbox::{Description, LoadError};

const PROBE: &[u8] = include_bytes!("../../../../plugins/fixtures/probe/probe.wasm");

fn importing(interfaces: &[&str]) -> Result<Description, LoadError> {
    let imports: String = interfaces
        .iter()
        .map(|name| format!("(import \"{name}\" (instance (export \"f\" (func))))"))
        .collect();
    let source = format!(
        "(component {imports} (core module $m (func (export \"f\"))) (core instance $i (instantiate $m))
           (func (export \"go\") (canon lift (core func $i \"f\"))))"
    );
    Description::read(&wat::parse_str(source).unwrap())
}

#[test]
fn every_unmet_import_is_listed() {
    assert!(importing(&["wasi:io/poll@0.2.0", "wasi:clocks/wall-clock@0.2.12"]).is_ok());
    let unmet = ["wasi:io/poll@0.2.0-rc-2023-11-10", "wasi:keyvalue/store@0.2.0", "acme:db/query"];
    let message = importing(&unmet).unwrap_err().to_string();
    assert!(unmet.iter().all(|name| message.contains(name)), "{message}");
}

#[test]
fn a_function_with_no_json_form_is_skipped_and_the_rest_are_tools() {
    let description = Description::read(PROBE).unwrap();
    assert!(description.tool("area").is_some() && description.tool("paint").is_none());
    assert!(
        description
            .skipped
            .iter()
            .any(|skipped| skipped.name == "paint" && skipped.reason.contains("resource"))
    );
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    for length in (0..PROBE.len() / 2).step_by(997) {
        assert!(Description::read(&PROBE[..length]).is_err(), "{length}");
    }
}
