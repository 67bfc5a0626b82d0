//! When a page asks "are you sure?", the answer is the user's.

use crate::browser::site::{grant, html, log};
use crate::server::Server;
use crate::world::World;

const PAGE: &str = r#"<a href=/delete onclick="return confirm('Delete all invoices for good?')">Clear</a>
<a href=/help onclick="alert('Welcome')">Help</a>"#;

fn opened() -> (World, Server) {
    let world = World::new();
    let site = Server::start(|_| html(PAGE));
    grant(&world, &site);
    world.ok(&format!("belay call browser.open-page url={}", site.url));
    (world, site)
}

#[test]
#[ignore = "needs chromium"]
fn a_confirmation_waits_for_the_user_and_a_notice_does_not() {
    let (world, site) = opened();
    world.ok("belay call browser.click element=Help");
    assert_eq!(log(&site, "GET /help").len(), 1);

    let click = "belay call browser.click element=Clear";
    world.run(click).ends(3, "Delete all invoices for good?");
    world.ok("belay reject");
    world.run(&format!("{click} --yes")).ends(3, "");
    assert_eq!(log(&site, "GET /delete"), [""; 0]);
    world.ok("belay approve");
    assert_eq!(log(&site, "GET /delete").len(), 1);
}

#[test]
#[ignore = "needs chromium"]
fn a_yes_to_all_answers_it() {
    let (world, site) = opened();
    world.ok("belay call browser.click element=Clear --yes=all");
    assert_eq!(log(&site, "GET /delete").len(), 1);
}
