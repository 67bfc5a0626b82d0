//! The components that are committed already built.

use crate::world::{REPOSITORY, World};

#[test]
fn they_were_built_from_todays_sources() {
    let checked = World::new().run(&format!("'{REPOSITORY}/plugins/build' --check"));
    assert_eq!(checked.code, Some(0), "run plugins/build: {checked:?}");
}

#[test]
fn every_description_says_when_to_use_the_tool_and_when_not_and_gives_an_example() {
    for tool in World::new().json("belay tools").as_array().unwrap() {
        let description = tool["description"].as_str().unwrap();
        assert!(
            ["Use it", " not ", "Example: {"].iter().all(|words| description.contains(words)),
            "{description}"
        );
    }
}
