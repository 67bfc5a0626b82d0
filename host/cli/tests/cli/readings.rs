//! The text says what a person looking at the file would take from it.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::server::{Server, response};
use crate::world::World;

fn zipped(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn read(bytes: impl AsRef<[u8]>) -> Value {
    let world = World::new();
    world.write("work/a", bytes);
    world.json("belay call documents.read-document path=a --read work")["data"]["text"].take()
}

#[test]
fn word_keeps_equations_links_and_looks_that_mean_something() {
    let run = |look: &str, text: &str| format!("<r><rPr>{look}</rPr><t>{text}</t></r>");
    let plain = |text| run("", text);
    let raised = |text| run("<vertAlign val='superscript'/>", text);
    let half = format!("<f><num>{}</num><den>{}</den></f>", plain("1"), plain("2"));
    let paragraphs = [
        format!("<oMath>{half}</oMath>{}", plain(" tablet")),
        format!("<oMath>{}{half}</oMath>", plain("3")),
        format!("<oMath><sSup><e>{}</e><sup>{}</sup></sSup></oMath>", plain("10"), plain("n+1")),
        plain("10") + &raised("-") + &raised("3") + &plain(" on the 4") + &raised("th"),
        plain("Note") + &raised("1") + &plain("5"),
        run("<strike/>", "900") + &run("<strike val='0'/>", "950") + &run("<vanish/>", "ask"),
        format!("<hyperlink id='r1' anchor='june'>{}</hyperlink>", plain("here")),
    ];
    let body = format!("<document><body><p>{}</p></body></document>", paragraphs.join("</p><p>"));
    let targets = "<Relationships><Relationship Id='r1' Target='https://example.org/'/></Relationships>";
    assert_eq!(
        read(zipped(&[("word/document.xml", &body), ("word/_rels/document.xml.rels", targets)])),
        "1/2 tablet\n3(1/2)\n10^(n+1)\n10^(-3) on the 4th\nNote^(1)5\n~~900~~950[hidden: ask]\n[here](https://example.org/#june)\n"
    );
}

#[test]
fn a_sheet_keeps_signs_and_zeros_and_marks_what_it_hides() {
    let world = World::new();
    let code = r##"import openpyxl
book = openpyxl.Workbook(); sheet = book.active
cells = [(0.15, '0%'), (120, '"€"0'), (120.4, '"£"0'), (1067, '00000'), (1234.567, '#,##0.00'), (-5, '0;(0)')]
for column, (value, code) in enumerate(cells, 1):
    sheet.cell(1, column, value).number_format = code
sheet.append(['old']); sheet.append(['new', None, None, None, None, None, 'margin'])
sheet.row_dimensions[2].hidden = sheet.column_dimensions['G'].hidden = True
book.save('a.xlsx')"##;
    world.write("make.py", code);
    world.ok("belay exec make.py --write work");
    assert_eq!(
        read(std::fs::read(world.path("work/a.xlsx")).unwrap()),
        "1: 15% | €120 | £120 (=120.4) | 01067 | 1234.567 | -5\n2: [hidden: old]\n3: new |  |  |  |  |  | [hidden: margin]\n"
    );
}

#[test]
fn a_pdf_gives_its_fields_and_reads_hebrew_from_the_right() {
    let stream = |text: &str| format!("<</Length {}>>stream\n{text}\nendstream", text.len());
    let letters = "begincmap 1 begincodespacerange <00> <FF> endcodespacerange 1 beginbfrange <41> <43> <05D0> endbfrange \
        1 beginbfrange <20> <39> <0020> endbfrange endcmap";
    let field = |more: &str| format!("<</Subtype/Widget/Rect[0 0 9 9]{more}>>");
    let fields = [
        "/FT/Tx/T(boat)/V(\\225ukasz \\240)",
        "/FT/Btn/T(paid)/AS/Yes",
        "/FT/Btn/T(late)/AS/Off",
        "/FT/Tx/T(id)/V(7)/F 2",
    ];
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".into(),
        format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>/Annots[{}]>>",
            fields.map(field).concat()
        ),
        stream("BT /F 12 Tf 20 250 Td (12 CBA) Tj ET"),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 6 0 R>>".into(),
        stream(letters),
    ];
    let body: String =
        (1..).zip(objects).map(|(number, it)| format!("{number} 0 obj\n{it}\nendobj\n")).collect();
    assert_eq!(
        read(format!("%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF")),
        "[page 1]\n\u{5d0}\u{5d1}\u{5d2} 12\n[field boat: Łukasz €]\n[ticked paid: Yes]\n\n"
    );
}

#[test]
fn a_search_takes_globs_and_puts_generated_folders_last() {
    let files = ["build/a.js", "node_modules/b.js", "src/ui/c.ts", "z.js"]
        .map(|name| (format!("work/{name}"), "parse"));
    let world = World::with(&[("work/.gitignore", "/build/\n")]);
    files.iter().for_each(|(name, text)| world.write(name, text));
    let found = |pattern: &str| {
        let data =
            world.json(&format!("belay call files.search-files path=. 'pattern={pattern}' --read work"));
        let hits = data["data"]["matches"].as_array().unwrap().iter();
        Vec::from_iter(hits.map(|hit| hit["path"].as_str().unwrap().rsplit('/').next().unwrap())).join(" ")
    };
    assert_eq!(found("./*.js"), "z.js");
    assert_eq!(found("parse"), "c.ts z.js a.js b.js");
    assert_eq!([found("src/**/*.ts"), found("src/*.ts"), found("{c,z}.{ts,js}")], ["c.ts", "", "c.ts z.js"]);
}

#[test]
fn a_hard_link_wastes_nothing_and_a_running_download_stays() {
    let world =
        World::with(&[("work/a.txt", "12345"), ("work/maps.zip", ""), ("work/maps.zip.part", "half")]);
    let wasted =
        || world.json("belay call files.find-duplicates path=. --read work")["data"]["wasted_bytes"].take();
    world.ok("ln work/a.txt work/b.txt");
    assert_eq!(wasted(), 0);
    world.ok("cp work/a.txt work/c.txt");
    assert_eq!(wasted(), 5);
    world.ok("belay call files.organise-files path=. --write work --yes");
    assert!(world.has("work/maps.zip") && !world.has("work/c.txt"));
}

#[test]
fn a_page_leaves_out_what_it_hides_and_a_rough_feed_comes_newest_first() {
    let page = "<h1 title='hidden gems'>Kettle</h1><ul><li hidden>Sold out<li>In stock</ul><p style='DISPLAY: none'>Gone";
    let feed = b"<?xml version='1.0' encoding='utf-8'?><rss version='2.0'><channel>\
        <item><title>Old caf\xc3</title><pubDate>Mon, 11 Jan 2027 09:30:00 GMT</pubDate></item>\
        <item><title>New</title><pubDate>Tue, 12 Jan 2027 09:30:00 CET</pubDate></item></channel></rss>";
    let server = Server::start(move |asked| match asked.path.as_str() {
        "/feed" => response(200, &[("content-type", "text/xml; charset=iso-8859-1")], feed),
        _ => response(200, &[("content-type", "text/html")], page),
    });
    let world = World::new();
    let call = |tool: &str, path: &str| {
        world.json(&format!("belay call http.{tool} url={0}{path} --net {0}", server.url))["data"].take()
    };
    assert_eq!(call("fetch-url", "/")["text"], "# Kettle\n\n- In stock");
    let items = call("read-feed", "/feed")["items"].take();
    assert_eq!(items[0], json!({"title": "New", "date": "2027-01-12T08:30:00+00:00"}));
    assert_eq!(items[1]["title"], "Old caf\u{fffd}");
}

#[test]
fn a_second_fact_with_a_number_does_not_replace_the_first() {
    let world = World::new();
    for fact in ["7 years old", "allergic to vitamin B12", "8 years old"] {
        world.ok(&format!("belay memory add 'My daughter is {fact}'"));
    }
    let listed = world.ok("belay memory list");
    assert!(listed.contains("B12") && listed.contains("8 years") && !listed.contains("7 years"), "{listed}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_honours_the_users_excludes_by_any_name() {
    let config = "[user]\nname = A\nemail = a@example.org\n[core]\nexcludesfile = ~/.config/git/excludes";
    let world = World::with(&[
        (".gitconfig", config),
        (".config/git/excludes", "*.private"),
        ("work/a", "1"),
        ("work/b.private", "2"),
    ]);
    world.ok("git init -q work && belay call git.commit message=Start --write work --yes=all");
    assert_eq!(world.ok("git -C work ls-files"), "a\n");
}
