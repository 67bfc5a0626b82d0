//! A small shop with a login, and the invoices of two months.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::server::{Asked, Server, response};
use crate::world::World;

pub const USER: &str = "ada@example.org";
pub const PASSWORD: &str = "correct horse&battery";
/// Each invoice's number and date. The latest month is March 2027.
pub const INVOICES: [(u32, &str); 4] =
    [(104, "2027-03-18"), (103, "2027-03-02"), (102, "2027-02-16"), (101, "2027-02-03")];
const COOKIE: &str = "session=k7f3q9";

pub fn html(body: &str) -> Vec<u8> {
    response(
        200,
        &[("content-type", "text/html; charset=utf-8")],
        format!("<!doctype html><title>Shop</title>{body}"),
    )
}

/// The bytes of `invoice-NUMBER.pdf`.
pub fn invoice(number: u32) -> Vec<u8> {
    [format!("%PDF-1.4 invoice {number}\n").as_bytes(), &[0, 159, 255]].concat()
}

fn login(token: u32, complaint: &str) -> Vec<u8> {
    html(&format!(
        "<h1>Sign in</h1><p>{complaint}<form method=post action=/login>\
         <input type=hidden name=csrf value=t{token}><label>Email <input name=email></label>\
         <label>Password <input type=password name=pw></label><button>Sign in</button></form>"
    ))
}

fn answer(asked: &Asked, tokens: &AtomicU32) -> Vec<u8> {
    let is_in = asked.headers.get("cookie").is_some_and(|cookies| cookies.contains(COOKIE));
    let number = asked.path.strip_prefix("/invoices/").and_then(|number| number.parse().ok());
    let cookie = format!("{COOKIE}; HttpOnly; Path=/");
    let welcome = response(303, &[("location", "/invoices"), ("set-cookie", &cookie)], "");
    let form = |complaint| login(tokens.fetch_add(1, Ordering::Relaxed) + 1, complaint);
    match (&*asked.method, &*asked.path, number) {
        ("POST", "/login", _) => {
            let token = tokens.load(Ordering::Relaxed);
            let right = format!("csrf=t{token}&email=ada%40example.org&pw=correct+horse%26battery");
            if asked.body == right { welcome } else { form("Wrong email or password.") }
        }
        (_, "/link-from-a-mail", _) => welcome,
        (_, "/login", _) => form(""),
        (_, "/favicon.ico", _) => response(404, &[], ""),
        _ if !is_in => response(302, &[("location", "/login")], ""),
        (_, _, Some(number)) => {
            let name = format!("inline; filename=\"invoice-{number}.pdf\"");
            response(
                200,
                &[("content-type", "application/pdf"), ("content-disposition", &name)],
                invoice(number),
            )
        }
        _ => {
            let row =
                |(number, date)| format!("<tr><td>{date}<td><a href=/invoices/{number}>Invoice {number}</a>");
            html(&format!("<h1>Your invoices</h1><table>{}</table>", INVOICES.map(row).concat()))
        }
    }
}

pub fn shop() -> Server {
    let tokens = AtomicU32::new(0);
    Server::start(move |asked| answer(asked, &tokens))
}

/// Gives the plugin a browser, the shop, its password as the secret `shop`, and the folder `Invoices`.
pub fn grant(world: &World, shop: &Server) {
    let url = &shop.url;
    world.ok(&format!("mkdir -p Invoices && echo '{PASSWORD}' | belay secret set shop"));
    world.ok(&format!(
        "belay grant browser --browser --net {url} --secret 'shop@{url} [password]' --write Invoices"
    ));
}

/// Such as `POST /login`, for each request that starts so.
pub fn log(server: &Server, start: &str) -> Vec<String> {
    let lines = server.asked().into_iter().map(|asked| format!("{} {}", asked.method, asked.path));
    lines.filter(|line| line.starts_with(start)).collect()
}
