//! What a grant gives to each path.

use std::path::{Path, PathBuf};

use belay_policy::{Access, Grant, GrantError, Mode, Mount, Policy};

fn try_grant(policy: &str, mounts: &[(&str, &str, Mode)]) -> Result<Grant, GrantError> {
    let mounts =
        mounts.iter().map(|&(guest, real, mode)| Mount { guest: guest.into(), real: real.into(), mode });
    Grant::new(
        Policy::parse(policy.as_bytes()).unwrap().plugin("p"),
        mounts.collect(),
        &[PathBuf::from("/u/state/belay")],
    )
}

#[test]
fn the_defaults_hide_credentials_and_protect_what_would_run_later() {
    let grant = try_grant("", &[("/u", "/u", Mode::Write)]).unwrap();
    for (access, paths) in [
        (Access::Write, &["/u/a.txt", "/u/app/.env.example", "/u/.gitignore", "/u/state/other"][..]),
        (
            Access::Hidden,
            &["/u/.ssh/config", "/u/app/.ENV", "/u/.config/gh/hosts.yml", "/u/state/Belay/journal"],
        ),
        (
            Access::Protected,
            &["/u/app/.git/hooks/pre-commit", "/u/.bashrc", "/u/x/agents.MD", "/u/.claude/skills/s"],
        ),
        (Access::Outside, &["/", "/user", "/etc/passwd"]),
    ] {
        paths.iter().for_each(|path| assert_eq!(grant.access(Path::new(path), false), access, "{path}"));
    }
}

#[test]
fn a_plugin_adds_and_lifts_patterns_which_anchor_at_the_root() {
    let grant =
        try_grant("[plugins.p]\nhide = [\"/Privé\", \"!*.pem\"]", &[("/u", "/u", Mode::Read)]).unwrap();
    let access = |path| grant.access(Path::new(path), false);
    assert_eq!(
        [access("/u/PRIVÉ/x"), access("/u/d/privé"), access("/u/a.pem")],
        [Access::Hidden, Access::Read, Access::Read]
    );
}

#[test]
fn the_innermost_grant_decides_and_outer_patterns_still_hold() {
    let mounts = [("/u", "/u", Mode::Write), ("/r", "/u/r", Mode::Read), ("/w", "/u/r/w", Mode::Write)];
    let grant = try_grant("[plugins.p]\nhide = [\"r/w/secret\"]", &mounts).unwrap();
    let access =
        ["/u/a", "/u/r/a", "/u/r/w/a", "/u/r/w/secret"].map(|path| grant.access(Path::new(path), false));
    assert_eq!(access, [Access::Write, Access::Read, Access::Write, Access::Hidden]);
    assert_eq!(grant.guest_path(Path::new("/u/r/w/a")).unwrap(), "/w/a");
    assert_eq!(
        ["/u/r", "/u/state", "/u/other"].map(|path| grant.is_pinned(Path::new(path))),
        [true, true, false]
    );
}

#[test]
fn belays_own_folder_and_two_folders_under_one_name_are_refused() {
    assert!(matches!(
        try_grant("", &[("/b", "/u/state/belay/blobs", Mode::Read)]),
        Err(GrantError::Private(_))
    ));
    assert!(matches!(
        try_grant("", &[("/a", "/x/a", Mode::Read), ("/a", "/y/a", Mode::Read)]),
        Err(GrantError::Clash { .. })
    ));
}

#[test]
fn a_pattern_of_two_names_holds_in_a_grant_of_the_first() {
    let mounts = [("/c", "/u/.config", Mode::Write), ("/l", "/u/.local", Mode::Write)];
    let grant = try_grant("", &mounts).unwrap();
    let access = ["/u/.config/gcloud/db", "/u/.local/bin/ls", "/u/.local/share/bin"]
        .map(|path| grant.access(path.as_ref(), false));
    assert_eq!(access, [Access::Hidden, Access::Protected, Access::Write]);
    let lifted = try_grant("[plugins.p]\nprotect = ['!**/bin']", &mounts).unwrap();
    assert_eq!(lifted.access("/u/.local/bin/ls".as_ref(), false), Access::Write);
}

/// Most names are passed over by their first and last letters, and never reach the matcher.
#[test]
fn what_is_hidden_is_what_gitignore_matches() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut text = |pieces: &[&str], most| -> String {
        (0..random.usize(1..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
    };
    let mut hidden = 0;
    for _ in 0..1500 {
        let pieces = ["a", "b", "é", ".", "*", "?", "/", "**/", "/**", "[ab]", "{a,b/a}", "\\a", " "];
        let lines = [text(&pieces, 4), text(&["", "!"], 1) + &text(&pieces, 3)]
            .map(|line| line.trim_start().to_owned());
        let mut plain = ignore::gitignore::GitignoreBuilder::new(".");
        if lines.iter().any(|line| line.starts_with("./") || plain.add_line(None, line).is_err()) {
            continue;
        }
        let (plain, policy) = (plain.build().unwrap(), format!("defaults.hide = {lines:?}"));
        let grant = try_grant(&policy, &[("/w", "/work", Mode::Read)]).unwrap();
        for depth in (1..4).cycle().take(12) {
            let names: Vec<_> = (0..depth).map(|_| text(&["a", "b", "é", ".a", "b "], 2)).collect();
            let is_match = |end: usize| plain.matched(names[..end].join("/"), end < depth).is_ignore();
            let is_hidden = grant.access(&Path::new("/work").join(names.join("/")), false) == Access::Hidden;
            // `**/a/b` also counts the grant's own name, which can only hide more.
            let is_floating = lines.iter().any(|line| line.starts_with("**/"));
            assert!(
                (1..=depth).any(is_match) == is_hidden || is_hidden && is_floating,
                "{lines:?} {names:?}"
            );
            let folder = grant.access(
                &Path::new("/work").join(names[..depth - 1].join("/")).components().collect::<PathBuf>(),
                true,
            );
            assert!(!grant.is_plain(names[depth - 1].as_ref()) || is_hidden == (folder == Access::Hidden));
            hidden += usize::from(is_hidden);
        }
    }
    assert!(hidden > 1000, "{hidden}");
}

#[test]
fn a_name_is_not_plain_if_a_mount_or_one_of_belays_files_has_it() {
    let grant = try_grant("", &[("/u", "/u", Mode::Read), ("/in", "/u/Inner", Mode::Write)]).unwrap();
    assert!(grant.is_plain("notes.txt".as_ref()));
    for name in ["Inner", "BELAY", ".Env", "a.PEM", ".git"] {
        assert!(!grant.is_plain(name.as_ref()), "{name}");
    }
}

#[test]
fn a_list_under_defaults_adds_to_the_built_in_one() {
    use Access::{Hidden, Protected, Write};
    let access = |policy: &str| {
        let grant = try_grant(policy, &[("/u", "/u", Mode::Write)]).unwrap();
        ["diary", ".env", "a.pem", ".env.example", "Makefile", ".zshrc"]
            .map(|name| grant.access(&Path::new("/u").join(name), false))
    };
    let added = "[defaults]\nhide = ['diary', '!*.pem']\nprotect = ['Makefile']";
    assert_eq!(access(added), [Hidden, Hidden, Write, Write, Protected, Protected]);
    let alone = "[defaults]\nhide = ['!*', 'diary']\nprotect = ['!*']";
    assert_eq!(access(alone), [Hidden, Write, Write, Write, Write, Write]);
    assert_eq!(access(belay_policy::DEFAULT_POLICY), access(""));
}

#[test]
fn a_grant_of_git_or_ssh_itself_keeps_what_runs_code_protected() {
    use Access::{Protected, Write};
    let access = |policy: &str| {
        let grant =
            try_grant(policy, &[("/g", "/u/.git", Mode::Write), ("/s", "/u/.ssh", Mode::Write)]).unwrap();
        [
            "/u/.git/hooks/pre-commit",
            "/u/.git/config",
            "/u/.git/HEAD",
            "/u/.ssh/authorized_keys",
            "/u/.ssh/known_hosts",
        ]
        .map(|path| grant.access(path.as_ref(), false))
    };
    assert_eq!(access(""), [Protected, Protected, Write, Protected, Write]);
    assert_eq!(access("plugins.p.protect = ['!**/hooks']"), [Write, Protected, Write, Protected, Write]);
    assert_eq!(access("plugins.p = { protect = ['!.git'], hide = ['!.ssh'] }"), [Write; 5]);
}
