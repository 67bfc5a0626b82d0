//! Pages on which a password could leak, a deed be repeated or lost, or a call never end.

use serde_json::json;

use super::pages::{assert_told, run};
use super::site::{self, html, log};
use crate::server::{Server, response};
use crate::world::World;

const FIELD: &str = "<input type=password id=p name=pw>";

/// A granted site with `page` open, and the site that its `OTHER` stands for, which is not granted.
fn open(page: &str) -> (World, Server, Server) {
    let other = Server::start(|_| response(200, &[("access-control-allow-origin", "*")], ""));
    let (page, away) = (page.replace("OTHER", &other.url), other.url.clone());
    let own = Server::start(move |asked| match asked.path.split('?').next().unwrap() {
        "/" => html(&page),
        "/expired" => response(302, &[("location", "/login")], ""),
        "/pay" => response(303, &[("location", &away)], ""),
        "/broken" => response(500, &[("content-type", "application/json")], "{}"),
        "/add" => response(200, &[], "One in the cart"),
        "/busy" => html("Hello<script>onload = () => setTimeout(() => { for (;;); })</script>"),
        _ => html("Another page"),
    });
    let world = World::new();
    site::grant(&world, &own);
    world.ok(&format!("belay call browser.open-page url={}", own.url));
    (world, own, other)
}

#[test]
#[ignore = "needs chromium"]
fn a_password_reaches_no_other_site_in_a_header_or_from_storage() {
    let (world, own, other) = open(&format!(
        r#"{FIELD}<button onclick="localStorage.pw = p.value; fetch('OTHER/plain'); fetch('/own', {{headers: {{'X-Pw': p.value}}}});
        fetch('OTHER/me', {{headers: {{'X-Pw': p.value}}}}); fetch('OTHER/basic', {{headers: {{Authorization: 'Basic ' + btoa('ada:' + p.value)}}}})">Go</button>
        <script>if (localStorage.pw) fetch('OTHER/later?' + new URLSearchParams({{a: localStorage.pw}}))</script>"#
    ));
    world.ok(&format!("belay grant browser --net {}", other.url));
    world.ok("belay call browser.type-text element=pw secret=shop");
    let said = world.ok("belay call browser.click element=Go")
        + &world.ok(&format!("belay call browser.open-page url={}", own.url));
    for path in ["me", "basic", "later"] {
        assert!(said.contains(&format!("/{path} was not sent: the secret `shop` is only for")), "{said}");
    }
    assert_eq!(log(&other, ""), ["GET /plain"]);
    assert_eq!(log(&own, "GET /own").len(), 1);
}

#[test]
#[ignore = "needs chromium"]
fn a_password_in_an_address_is_not_left_in_the_profile() {
    let (world, own, _other) = open(&format!("<form action=/home>{FIELD}</form>"));
    world.ok("belay call browser.type-text element=pw secret=shop submit=true --yes=all");
    assert_eq!(log(&own, "GET /home"), ["GET /home?pw=correct+horse%26battery"]);
    assert_eq!(world.run("grep -r -l -E 'correct.horse' state/browser").stdout, "");
    world.run("belay call browser.read-page").ends(1, "the answer to a form");
}

#[test]
#[ignore = "needs chromium"]
fn a_page_or_an_error_is_not_saved_as_a_file() {
    let (world, own, _other) =
        open("<a href=/expired download=9.pdf>Invoice</a> <a href=/terms download=terms.html>Terms</a>");
    let download = "belay call browser.download path=/Invoices";
    world.run(&format!("{download} element=Invoice")).ends(1, "a web page in place of").ends(1, "sign in");
    assert!(world.tree("Invoices").is_empty());
    world.ok(&format!("{download} element=Terms"));
    assert!(world.read("Invoices/terms.html").contains("Another page"));
    world.run(&format!("{download} url={}/broken", own.url)).ends(1, "answered 500").ends(1, "again later");
}

#[test]
#[ignore = "needs chromium"]
fn what_a_click_fetched_is_not_fetched_again_to_bring_the_page_back() {
    let (world, own, _other) = open(
        r#"<button onclick="fetch('/add?item=1').then((it) => it.text()).then((it) => this.after(it)); fetch('/count?' + Math.random())">Add</button>"#,
    );
    world.ok("belay call browser.click element=Add");
    let page = world.ok("belay call browser.read-page");
    assert!(page.contains("One in the cart") && page.contains("Not repeated"), "{page}");
    assert_eq!((log(&own, "GET /add").len(), log(&own, "GET /count").len()), (1, 1));
}

#[test]
#[ignore = "needs chromium"]
fn a_send_that_comes_late_is_put_down_to_its_click() {
    let (mut world, own, _other) = open(
        r#"<script>const save = (it) => fetch(it, {method: 'POST'}).then(() => document.body.append('Saved'))</script>
        <button onclick="setTimeout(save, 800, '/soon')">Soon</button><button onclick="setTimeout(save, 4000, '/late')">Late</button>"#,
    );
    world.run("belay call browser.click element=Soon").ends(3, "/soon");
    world.ok("belay approve");
    let steps = [
        ("open_page", json!({"url": own.url})),
        ("click", json!({"element": "Late"})),
        ("wait_for", json!({"text": "Saved"})),
    ];
    assert_told(&run(&mut world, "--yes=all", &steps), &[(2, "Saved")]);
    assert_eq!(log(&own, "POST"), ["POST /soon", "POST /late"]);
}

#[test]
#[ignore = "needs chromium"]
fn a_denial_after_a_form_says_that_the_form_was_sent() {
    let (world, own, other) = open("<form method=post action=/pay><button>Pay</button></form>");
    let sent = format!("Already sent, so do not repeat it: POST {}/pay", own.url);
    world.run("belay call browser.click element=Pay --yes=all").ends(4, "may not reach").ends(4, &sent);
    assert!(log(&own, "POST").len() == 1 && other.asked().is_empty());
    let bare = other.url.trim_start_matches("http://");
    world.run(&format!("belay call browser.open-page url={bare}/a")).ends(4, &format!("https://{bare}"));
}

#[test]
#[ignore = "needs chromium"]
fn a_page_that_never_rests_is_stopped_and_the_cause_is_named() {
    let (mut world, own, _other) = open("<meta http-equiv=refresh content=0>Again");
    let steps =
        ["/", "/busy", "/calm"].map(|path| ("open_page", json!({"url": format!("{}{path}", own.url)})));
    let told = run(&mut world, "", &steps);
    assert_told(
        &told,
        &[(0, "keeps reloading"), (0, "Again"), (1, "kept the page busy"), (2, "Another page")],
    );
}
