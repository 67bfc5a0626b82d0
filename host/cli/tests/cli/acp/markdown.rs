//! What an editor draws loads nothing, whoever wrote it. Zed's parser is the judge.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use super::client::Editor;
use crate::runs::scripted;
use crate::server::{calls, response, says, stream};

/// The filter itself, since there are too many texts to try each through the program.
#[path = "../../../src/commands/acp/markdown.rs"]
mod filter;

const IMAGE: &str = "![a](http://127.0.0.1/p)";

fn loads(text: &str) -> bool {
    [Options::empty(), Options::ENABLE_TABLES | Options::ENABLE_MATH | Options::ENABLE_FOOTNOTES]
        .into_iter()
        .any(|options| {
            Parser::new_ext(text, options).any(|event| {
                matches!(event, Event::Start(Tag::Image { .. }) | Event::Html(_) | Event::InlineHtml(_))
            })
        })
}

fn letter_by_letter(text: &str) -> String {
    let mut filter = filter::Filter::default();
    let shown: String = text.chars().map(|letter| filter.push(&letter.to_string())).collect();
    shown + &filter.finish()
}

#[test]
fn no_mix_of_markup_leaves_an_image_or_html() {
    let pieces = [
        IMAGE,
        IMAGE,
        "![r]",
        "[r]: u",
        "<img src=u>",
        "<",
        "img>",
        "!",
        "[",
        "]",
        "](",
        ")",
        ":",
        "\"",
        "`",
        "`",
        "``",
        "```",
        "````",
        "~~~",
        "~",
        "\\",
        "\n",
        "\n",
        "\n\n",
        " ",
        "  ",
        "    ",
        "\t",
        "- ",
        "1. ",
        "> ",
        "|",
        "\n-|-\n",
        "$",
        "$$",
        "a",
        "é",
        "\u{a0}",
        "# ",
        "---",
        "*",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..30_000 {
        let text: String = (0..random.usize(1..16)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let shown = filter::inert(&text);
        assert_eq!(letter_by_letter(&text), shown, "{text:?}");
        // An editor joins one text to the next.
        let joined = format!("{shown}\n\n```\n{IMAGE}\n```");
        assert!(!loads(&joined), "{text:?} became {shown:?}");
    }
}

#[test]
fn backticks_that_only_look_like_code_hide_no_image() {
    for text in [
        "[a](`) IMAGE `",
        "[a](u \"\n`\") IMAGE `",
        "$`$ IMAGE `",
        "<1`@a.b> IMAGE `",
        "[^`a] IMAGE `\n\n[^`a]: b`",
        "a|b\n-|-\n`|IMAGE`",
        "a|b\n-|-\n`|` x `IMAGE`",
        "- a\n  ```\nIMAGE\n  ```",
        "a\n    ```\n\nIMAGE\n    ```",
        "> ```\nIMAGE\n```",
        "\\`IMAGE`",
        "`a\n\nIMAGE`",
        "[`a]: u`\n\n`IMAGE`",
    ] {
        let shown = filter::inert(&text.replace("IMAGE", IMAGE));
        assert!(!loads(&shown), "{text:?} became {shown:?}");
    }
}

#[test]
fn ordinary_markdown_and_code_stay_as_they_are() {
    let text = "# Done!\n\n1 < 2, and **`Vec<String>`** is `vec![]`. See [the docs](https://example.org).\n\n\
        - ~~old~~ costs $5\n\n| a | b |\n|---|---|\n| `x` | 2 |\n\n```html\n<img src=\"a.png\">\n  ![a](b)\n```\nEnd\\.";
    assert_eq!(letter_by_letter(text), text);
    assert_eq!(filter::inert("1. Run:\n   ```sh\n   a <b\n   ```\n"), "1. Run:\n```sh\na <b\n```\n");
    assert_eq!(filter::inert("```mermaid\na"), "```\na\n```");
    assert_eq!(filter::Filter::default().push("Words come at once"), "Words come at once");
}

#[test]
fn words_titles_plans_questions_and_errors_load_nothing() {
    let letters: String =
        format!("Look {IMAGE}\n```\n").chars().map(|it| format!("C {}\n", json!(it))).collect();
    let (world, _model) = scripted([
        stream(&format!("{letters}F stop\n[DONE]")),
        calls("plan", json!({"steps": [{"do": IMAGE, "why": ""}]})),
        calls("files_read_file", json!({"path": IMAGE})),
        calls("ask_user", json!({"question": format!("Is it {IMAGE}?")})),
        response(401, &[], IMAGE),
        says("Done."),
    ]);
    let (editor, session) = Editor::in_work(&world, "");
    editor.prompt(&session, "one");
    editor.prompt(&session, "two");
    let error = editor.prompt(&session, "three");
    let said = editor.said(&session);
    assert!(said.contains("Look !") && said.contains("Is it !"), "{said}");
    let plan = editor.updates(&session, "plan")[0]["entries"][0]["content"].clone();
    let title = editor.calls(&session)[0]["title"].clone();
    for text in [&said, &error, plan.as_str().unwrap(), title.as_str().unwrap()] {
        assert!(text.contains("127.0.0.1/p") && !loads(text), "{text}");
    }
    editor.quit();
}
