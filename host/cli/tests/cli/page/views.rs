//! The page in headless Chromium, judged by the disk.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::Served;
use crate::server::{Server, calls, response, says};
use crate::world::{REPOSITORY, World};

const HOSTILE: &str = "<img src=x onerror=alert(1)>";

struct Browser(Child);

impl Browser {
    fn open(served: &Served, view: &str) -> Self {
        let mut node = Command::new("node");
        node.arg(format!("{REPOSITORY}/host/cli/tests/cli/page/driver.cjs"));
        let mut browser = Self(node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        browser.run(&format!("await page.goto('{}#/{view}')", served.link));
        browser
    }

    /// Fails on any error, dialog or breach of the content security policy in the page.
    #[track_caller]
    fn run(&mut self, script: &str) -> Value {
        writeln!(self.0.stdin.as_ref().unwrap(), "{}", json!(script)).unwrap();
        let line = BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next().expect("the driver ended");
        let mut answer: Value = line.unwrap().parse().unwrap();
        assert_eq!(answer["faults"], json!([]), "{script}");
        answer["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // That closes its stdin first.
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs chromium and playwright-core"]
fn a_run_is_started_answered_approved_in_part_and_undone() {
    let hostile = format!("work/{HOSTILE}");
    let mut world = World::with(&[
        ("work/keep.txt", "keep"),
        ("work/old.txt", "old"),
        (&hostile, "<script>alert(2)</script>"),
    ]);
    let model = Server::model([
        calls("plan", json!({"steps": [{"do": "Clear <b>it</b> out", "why": ""}]})),
        calls("ask_user", json!({"question": "Is <i>all</i> of it old?"})),
        calls("files_delete_files", json!({"paths": ["keep.txt", "old.txt", HOSTILE]})),
        says("Cleared <u>two</u>."),
    ]);
    world.use_model(&model);
    let (before, served) = (world.tree("work"), Served::start(&world, ""));
    let mut browser = Browser::open(&served, "runs");
    browser.run(
        "await page.getByLabel('What do you want done?').fill('Clear out');
         await page.getByLabel('Folders to change').fill('~/missing');
         await press('Start'); await see('cannot be granted');
         await page.getByLabel('Folders to change').fill('~/work');
         await page.getByText('Checks and budget').click(); await page.getByLabel('What must be so').fill('tidy');
         await press('Start'); await see('is not a check');
         await page.getByLabel('What must be so').fill('old.txt is absent');
         await press('Start'); await page.locator('.plan').getByText('Clear <b>it</b> out').waitFor();
         await page.locator('.asks').getByText('Is <i>all</i> of it old?').waitFor();
         await page.getByLabel('Your answer').fill('Mostly'); await page.keyboard.press('Enter');
         await see('<script>alert(2)</script>'); await see('tokens in')",
    );
    assert!(json!(model.posts()).to_string().contains("Mostly"));
    assert_eq!(world.tree("work"), before);
    assert_eq!(
        browser.run("return page.locator('.file .grow').allInnerTexts()"),
        json!([HOSTILE, "keep.txt", "old.txt"])
    );
    assert_eq!(browser.run("return page.locator('main :is(img, script, b, i)').count()"), 0);

    // By the keyboard alone.
    browser.run(
        "await page.getByRole('listbox').focus();
         for (const key of ['ArrowDown', 'Space']) await page.keyboard.press(key);
         await page.getByRole('button', { name: 'Approve 2 files' }).press('Enter'); await see('Reject the rest')",
    );
    assert_eq!(
        browser.run("return page.getByRole('button', { name: 'Approve 0 files' }).isDisabled()"),
        true
    );
    assert_eq!(world.tree("work").into_keys().collect::<Vec<_>>(), [world.path("work/keep.txt")]);
    browser.run("await press('Reject the rest'); await press('Go on'); await see('Cleared <u>two</u>.')");
    assert_eq!(served.get("runs/r1")["state"], "succeeded");

    browser.run("await page.getByRole('link', { name: 'History' }).click(); await see('Rejection of'); await press('Undo'); await see('undone')");
    assert_eq!(world.tree("work"), before);
    world.write("work/old.txt", "newer");
    browser.run("await press('Redo'); await see('has changed since')");
    assert!(world.has(&hostile));
    browser.run("await press('Leave those, and do the rest'); await see('was skipped')");
    assert_eq!((world.has(&hostile), &*world.read("work/old.txt")), (false, "newer"));
}

#[test]
#[ignore = "needs chromium and playwright-core"]
fn only_the_later_work_that_was_listed_is_replaced() {
    let world = World::with(&[("work/a", "1"), ("work/b", "2")]);
    world.ok("belay call files.delete-files paths=a paths=b --write work --yes");
    world.write("work/a", "later");
    let served = Served::start(&world, "");
    let mut browser = Browser::open(&served, "change/1");
    browser.run("await press('Undo all'); await see('Later work is in the way')");
    world.write("work/b", "later still");
    browser.run(
        "await press('Replace the later work'); await page.getByRole('alert').getByText('work/b').waitFor()",
    );
    assert_eq!([world.read("work/a"), world.read("work/b")], ["later", "later still"]);
    browser.run("await press('Replace the later work'); await see('Undo of #1')");
    assert_eq!([world.read("work/a"), world.read("work/b")], ["1", "2"]);

    world.write("work/a", "mine");
    browser.run("await press('Redo'); await press('Replace the later work'); await see('Redo: ')");
    assert_eq!(world.read("work/a"), "later");
    browser.run("await page.getByRole('link', { name: 'History' }).click(); await see('#3'); await press('Undo'); await see('#4')");
    assert_eq!(world.read("work/a"), "mine");
}

#[test]
#[ignore = "needs chromium and playwright-core"]
fn the_inbox_shows_diffs_images_moves_and_sends_from_the_terminal() {
    let (world, site) = (
        World::with(&[("work/a.txt", "one\ntwo\n"), ("work/b.txt", "b")]),
        Server::start(|_| response(201, &[], "")),
    );
    world.write(
        "work/picture",
        std::fs::read(format!("{REPOSITORY}/plugins/documents/samples/plain.png")).unwrap(),
    );
    world.ok("belay call files.edit-file path=a.txt old=two new=three --write work --dry-run");
    world.ok(r#"belay call files.move-files '{"moves": [{"from": "picture", "to": "Images/picture"}]}' --write work --dry-run"#);
    world
        .run(&format!(
            "belay call http.send-request method=POST url={0} 'body=<b>hi</b>' --net {0}",
            site.url
        ))
        .ends(3, "");
    let served = Served::start(&world, "");
    let mut browser = Browser::open(&served, "inbox");
    let shown = browser.run(
        "await page.setViewportSize({ width: 360, height: 700 }); await see('<b>hi</b>'); await see('three');
         await page.waitForFunction(() => document.querySelector('main img')?.naturalWidth > 0);
         return [await page.locator('.diff tr:last-child td').allInnerTexts(), await page.locator('.tree').allInnerTexts(),
           await page.title(), await page.evaluate(() => document.documentElement.scrollWidth)]",
    );
    assert_eq!(
        shown,
        json!([["2", "two", "2", "three"], ["picture", "Images/ 1\npicture"], "(3) Belay", 360])
    );
    browser.run(
        "for (const [id, name] of [[1, 'Reject all'], [2, 'Approve all'], [3, 'Approve']])
           await page.getByLabel(`Change ${id}`).getByRole('button', { name }).dblclick({ delay: 150 });
         await see('Nothing waits for you')",
    );
    assert_eq!(
        (&*world.read("work/a.txt"), world.has("work/Images/picture"), &*site.asked()[0].body),
        ("one\ntwo\n", true, "<b>hi</b>")
    );
}

#[test]
#[ignore = "needs chromium and playwright-core"]
fn of_ten_thousand_files_only_those_in_sight_are_drawn() {
    let world = World::new();
    (0..10_000).for_each(|number| std::fs::write(world.path(&format!("work/{number:05}.txt")), "").unwrap());
    world.ok("belay call files.organise-files path=/work by=type --write work --dry-run");
    let served = Served::start(&world, "");
    let mut browser = Browser::open(&served, "change/1");
    let elements = browser.run(
        "await page.getByRole('listbox').press('End'); await page.getByRole('option', { name: '09999.txt' }).waitFor();
         return page.locator('main *').count()",
    );
    assert!(elements.as_u64().unwrap() < 500, "{elements}");
    browser.run(
        "await page.getByLabel('All', { exact: true }).uncheck(); await page.getByLabel('Filter the files').fill('0999');
         await page.getByLabel('All', { exact: true }).check(); await press('Approve 11 files'); await see('Reject the rest')",
    );
    assert_eq!(
        ["00999", "09995", "09899"].map(|name| world.has(&format!("work/{name}.txt"))),
        [false, false, true]
    );
}

#[test]
#[ignore = "needs chromium and playwright-core"]
fn access_is_shown_and_memories_and_jobs_are_edited() {
    let world = World::new();
    world.ok("belay grant files --write work && belay grant http --net 'GET example.org' && belay memory add 'I like tea'");
    world
        .run("belay call documents.read-document path=/work/a.pdf; belay call notify.notify text=hi")
        .ends(4, "");
    world.ok("belay schedule add --call files.write-file path=a text=b --cron '0 8 1 1 *'");
    let served = Served::start(&world, "");
    let mut browser = Browser::open(&served, "access");
    let table = browser
        .run("await see('may not post to the webhook'); return page.locator('tbody tr').allInnerTexts()");
    assert_eq!(table, json!(["files\twrite\t·", "http\t·\tread", "job 1\twrite\t·"]));

    browser.run(
        "await page.getByRole('link', { name: 'Memories' }).click(); await press('Edit');
         await page.getByLabel('Memory', { exact: true }).fill('I like coffee'); await press('Save');
         await page.locator('.row p').getByText('I like coffee').waitFor()",
    );
    assert_eq!(world.json("belay memory list")[0]["text"], "I like coffee");
    browser.run("await press('Forget'); await press('Forget for good?'); await see('No memories yet')");
    assert_eq!(world.json("belay memory list"), json!([]));

    browser.run(
        "await page.getByRole('link', { name: 'Jobs' }).click(); await press('Run now'); await see('wrote 1 byte');
         await press('Edit'); await page.getByLabel('Minute, hour').fill('often'); await press('Save'); await see('is not a cron');
         await page.getByLabel('Minute, hour').fill('30 9 1 1 *'); await press('Save'); await see('(30 9 1 1 *)');
         await press('Pause'); await see('paused')",
    );
    let job = &world.json("belay schedule list")[0];
    assert_eq!(
        (&job["cron"], &job["state"], &*world.read("work/a")),
        (&json!("30 9 1 1 *"), &json!("paused"), "b")
    );
}

#[test]
#[ignore = "needs chromium"]
fn the_browser_tool_cannot_reach_the_page() {
    let world = World::new();
    let served = Served::start(&world, "");
    let line = format!(
        "belay call browser.open-page 'url={}' --browser --net http://127.0.0.1:{}",
        served.link, served.port
    );
    world.run(&line).ends(4, "may not reach Belay's own page");
}
