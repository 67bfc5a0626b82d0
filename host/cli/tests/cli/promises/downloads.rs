//! A download is saved as it was served, or not at all.

use std::fs;

use super::{VALUE, store_secret};
use crate::server::{Server, response};
use crate::world::World;

/// The bytes that are saved as `name`, if any are.
fn download(world: &World, site: &Server, name: &str, options: &str) -> Option<Vec<u8>> {
    let url = &site.url;
    let ran = world.run(&format!(
        "belay call http.download-file url={url}/{name} path=/work/{name} --write work --net {url} {options}"
    ));
    let saved = fs::read(world.path("work").join(name)).ok();
    assert!(!site.asked().is_empty() && saved.is_some() == (ran.code == Some(0)), "{ran:?}");
    saved
}

fn gzip(text: &str) -> Vec<u8> {
    let world = World::with(&[("plain", text)]);
    world.ok("gzip plain");
    fs::read(world.path("plain.gz")).unwrap()
}

#[test]
fn a_file_that_happens_to_hold_a_secrets_value_is_saved_intact() {
    let world = World::new();
    store_secret(&world);
    for (name, kind, start) in
        [("a.zip", "application/zip", &b"PK\x03\x04\xff"[..]), ("a.txt", "text/plain", b"See ")]
    {
        let body = [start, VALUE.as_bytes(), b".md"].concat();
        let answer = response(200, &[("content-type", kind)], &body);
        assert_eq!(download(&world, &Server::start(move |_| answer.clone()), name, ""), Some(body));
    }
}

#[test]
fn a_page_that_holds_it_is_still_read_without_it() {
    let world = World::new();
    store_secret(&world);
    let site = Server::start(|_| response(200, &[("content-type", "text/plain")], format!("See {VALUE}")));
    assert_eq!(
        world.ok(&format!("belay call http.fetch-url url={0} --net {0}", site.url)),
        "See [secret:shop]\n"
    );
}

#[test]
fn an_answer_that_echoes_the_secret_of_its_request_is_not_saved() {
    let world = World::new();
    store_secret(&world);
    let site = Server::start(|asked| match &*asked.path {
        "/echo" => response(200, &[], &asked.headers["authorization"]),
        _ => response(200, &[], "a report"),
    });
    let signed_in = format!("--secret shop@{}", site.url);
    assert_eq!(download(&world, &site, "report", &signed_in), Some(b"a report".into()));
    assert_eq!(download(&world, &site, "echo", &signed_in), None);
}

#[test]
fn an_archive_stays_packed() {
    let packed = gzip(&"x".repeat(5000));
    for (name, kind) in [("a.tar.gz", "application/gzip"), ("a.tgz", "application/x-tar")] {
        let answer = response(200, &[("content-type", kind), ("content-encoding", "gzip")], &packed);
        let saved = download(&World::new(), &Server::start(move |_| answer.clone()), name, "");
        assert!(saved.as_ref() == Some(&packed), "{name} has {:?} bytes", saved.map(|bytes| bytes.len()));
    }
}

#[test]
fn a_file_that_is_packed_only_for_the_way_is_saved_plain() {
    let packed = response(200, &[("content-type", "text/csv"), ("content-encoding", "gzip")], gzip("a,b"));
    let site = Server::start(move |asked| match asked.headers.get("accept-encoding") {
        Some(accepted) if accepted.contains("gzip") => packed.clone(),
        _ => response(200, &[("content-type", "text/csv")], "a,b"),
    });
    assert_eq!(download(&World::new(), &site, "a.csv", ""), Some(b"a,b".into()));
}

#[test]
fn a_gzipped_page_still_reads() {
    let page =
        response(200, &[("content-type", "text/html"), ("content-encoding", "gzip")], gzip("<p>Rain today"));
    let site = Server::start(move |_| page.clone());
    let read = World::new().ok(&format!("belay call http.fetch-url url={0} --net {0}", site.url));
    assert!(read.contains("Rain today"), "{read}");
}
