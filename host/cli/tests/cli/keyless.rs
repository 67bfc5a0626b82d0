//! Signatures without a key, by a Sigstore of our own.

use serde_json::{Value, json};

use crate::server::{Server, response};
use crate::sigstore::{ISSUER, Signed, Sigstore, base64, hex_hash};
use crate::supply::{kit, version};
use crate::world::World;

const AUTHOR: &str = "author@example.org";
const WORKFLOW: &str = "https://forge.example.org/team/kit/release.yml";

fn start() -> (World, Sigstore) {
    let (world, sigstore) = (World::new(), Sigstore::new());
    world.write("root.json", sigstore.root());
    world.policy("[trust]\nroot = '../root.json'");
    (world, sigstore)
}

fn release(world: &World, sigstore: &Sigstore, version: &str, signer: &str) -> Signed {
    let wasm = kit(version, json!({}));
    let signed = sigstore.sign(signer, &wasm, false);
    world.write("kit.wasm", wasm);
    world.write("kit.wasm.sigstore.json", signed.bundle.to_string());
    signed
}

#[test]
fn a_signer_is_shown_trusted_by_a_command_and_then_required() {
    let (world, sigstore) = start();
    world.policy("[trust]\nroot = '../root.json'\nrequire_signature = true");
    release(&world, &sigstore, "1", AUTHOR);
    let shown = world.run("belay plugin show kit.wasm");
    assert!(shown.stdout.contains(&format!("signed by {AUTHOR}, as {ISSUER} attests, whom you have not")));
    let other_issuer = format!("--identity {AUTHOR} --issuer https://elsewhere.example.org");
    world
        .run(&format!("belay plugin trust {other_issuer} && belay plugin install kit.wasm"))
        .ends(2, "requires one");
    world.ok(shown.remedy());
    world.run(&format!("belay plugin install kit.wasm {other_issuer}")).ends(2, "is not signed by");
    world.ok(&format!("belay plugin install kit.wasm --identity {AUTHOR} --issuer {ISSUER}"));
    world.ok("belay call kit.area width=1 height=1 && belay call kit.wasm area width=1 height=1");
    world.ok(&format!("{} --remove", shown.remedy()));
    world.run("belay call kit.area width=1 height=1").ends(2, "requires one");
    world.run(&format!("belay plugin trust --identity '*' --issuer {ISSUER}")).ends(2, "not an identity");
}

#[test]
fn an_update_keeps_its_signer_and_is_no_older_unless_it_is_named() {
    let (world, sigstore) = start();
    release(&world, &sigstore, "1.9", &format!("{WORKFLOW}@refs/tags/v1.9"));
    world.ok("belay plugin install kit.wasm");
    for other in [AUTHOR, &format!("{WORKFLOW}@refs/heads/trial"), &format!("{WORKFLOW}x@refs/tags/v2")] {
        release(&world, &sigstore, "2", other);
        world.run("belay plugin update kit").ends(2, "lacks the signer of the installed kit");
    }
    world.run("rm kit.wasm.sigstore.json; belay plugin update kit").ends(2, "it is not signed");
    release(&world, &sigstore, "1.10", &format!("{WORKFLOW}@refs/tags/v1.10"));
    world.ok("belay plugin update kit");
    release(&world, &sigstore, "1.9", &format!("{WORKFLOW}@refs/tags/v1.9"));
    world.run("belay plugin install kit.wasm").ends(2, "older than the installed 1.10");
    let refused = world.run("belay plugin update kit").ends(2, "older than the installed 1.10");
    assert_eq!(version(&world), "1.10");
    world.ok(refused.remedy());
    assert_eq!(version(&world), "1.9");
}

#[test]
fn a_forged_signature_installs_nothing() {
    let (world, sigstore) = start();
    let good = release(&world, &sigstore, "1", AUTHOR).bundle;
    let of_other_bytes = sigstore.sign(AUTHOR, b"other", false).bundle;
    let by_other_root = Sigstore::new().sign(AUTHOR, &kit("1", json!({})), false).bundle;
    let with = |place: &str, from: &Value| {
        let mut bundle = good.clone();
        *bundle.pointer_mut(place).unwrap() = from.pointer(place).unwrap().clone();
        bundle
    };
    let entry = "/verificationMaterial/tlogEntries/0";
    let forged = [
        with("/messageSignature/signature", &of_other_bytes),
        with("/verificationMaterial/certificate", &of_other_bytes),
        with(entry, &of_other_bytes),
        with(&format!("{entry}/inclusionProof"), &of_other_bytes),
        with(&format!("{entry}/inclusionPromise"), &by_other_root),
        with("/verificationMaterial/tlogEntries", &json!({"verificationMaterial": {"tlogEntries": []}})),
        of_other_bytes,
        by_other_root,
    ];
    for bundle in forged {
        world.write("kit.wasm.sigstore.json", bundle.to_string());
        assert!(!world.ok("belay plugin show kit.wasm").contains(&format!("signed by {AUTHOR}")));
        world.run("belay plugin install kit.wasm").ends(2, "does not hold");
    }
    world.write("kit.wasm.sigstore.json", good.to_string());
    world.policy("");
    world.run("belay plugin install kit.wasm").ends(2, "does not hold");
    assert!(!world.has("state/plugins.lock"));
}

#[test]
fn a_ceiling_that_requires_an_identity_names_the_root() {
    let (mut world, sigstore) = start();
    release(&world, &sigstore, "1", AUTHOR);
    world.variables.push(("BELAY_CEILING", "team.toml".into()));
    let trust = format!(
        "[trust]\nrequire_signature = true\nidentities = [{{ name = '{AUTHOR}', issuer = '{ISSUER}' }}]"
    );
    for (root, exit) in [("", 2), ("root = 'root.json'", 0)] {
        world.write("team.toml", format!("{trust}\n{root}"));
        world.run("belay plugin install kit.wasm").ends(exit, "");
    }
}

#[test]
fn the_bundle_of_cosign_2_is_read() {
    let (world, sigstore) = start();
    let Signed { signature, certificate, promise, .. } = release(&world, &sigstore, "1", AUTHOR);
    let old = json!({"base64Signature": signature, "cert": base64(certificate), "rekorBundle": promise});
    world.write("kit.wasm.sigstore.json", old.to_string());
    world.ok(&format!("belay plugin install kit.wasm --identity {AUTHOR} --issuer {ISSUER}"));
}

#[test]
fn a_registry_may_hold_either_form_and_list_it_on_a_later_page() {
    let (world, sigstore) = start();
    let descriptor = |kind: &str, bytes: &[u8]| json!({"mediaType": kind, "digest": format!("sha256:{}", hex_hash(bytes))});
    let wasm = kit("1", json!({}));
    let top =
        json!({"layers": [descriptor("application/vnd.wasm.content.layer.v1+wasm", &wasm)]}).to_string();
    let hash = hex_hash(top.as_bytes());

    let message =
        json!({"critical": {"image": {"docker-manifest-digest": format!("sha256:{hash}")}}}).to_string();
    let Signed { signature, certificate, promise, .. } =
        sigstore.sign("old@example.org", message.as_bytes(), false);
    let mut layer = descriptor("", message.as_bytes());
    layer["annotations"] = json!({
        "dev.cosignproject.cosign/signature": signature,
        "dev.sigstore.cosign/certificate": certificate,
        "dev.sigstore.cosign/bundle": promise.to_string(),
    });
    let statement = json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"digest": {"sha256": hash}}],
        "predicateType": "https://sigstore.dev/cosign/sign/v1",
        "predicate": {},
    });
    let bundle = sigstore.sign("new@example.org", statement.to_string().as_bytes(), true).bundle.to_string();
    let referrer =
        json!({"layers": [descriptor("application/vnd.dev.sigstore.bundle.v0.3+json", bundle.as_bytes())]})
            .to_string();
    let second_page = json!({"manifests": [descriptor("", referrer.as_bytes())]}).to_string();
    let parts = [wasm, message.into(), bundle.into(), referrer.into()];
    let registry = Server::start(move |asked| match asked.path.rsplit('/').next().unwrap() {
        "_trial" => response(200, &[], &top),
        "more" => response(200, &[], &second_page),
        name if name.ends_with(".sig") => response(200, &[], json!({"layers": [layer]}).to_string()),
        _ if asked.path.contains("/referrers/") => {
            response(200, &[("link", "</v2/kit/more>; rel=\"next\"")], r#"{"manifests": []}"#)
        }
        name => match parts.iter().find(|part| name.ends_with(&hex_hash(part))) {
            Some(part) => response(200, &[], part),
            None => response(404, &[], ""),
        },
    });
    for (name, exit) in [("old", 0), ("new", 0), ("other", 2)] {
        let signer = format!("--identity {name}@example.org --issuer {ISSUER}");
        world
            .run(&format!("belay plugin show 127.0.0.1:{}/kit:_trial {signer}", registry.port))
            .ends(exit, "");
    }
}
