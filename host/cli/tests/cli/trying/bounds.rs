//! A program's limits, and its network.

use super::{WAYS, tries};
use crate::server::{Server, response};
use crate::world::World;

#[test]
#[ignore = "needs bubblewrap"]
fn each_limit_is_named_and_changes_nothing() {
    for way in WAYS {
        for (setting, script, words) in [
            ("run_timeout = '1s'", "sleep 30", "timeout of 1s"),
            (
                "run_processes = 20",
                "while true; do sleep 30 & sleep 0.01; done",
                "more processes than its limit of 20",
            ),
            (
                "run_memory = '50 MiB'",
                "head -c 200M /dev/zero | tail | sleep 30",
                "more memory than its limit of 50 MiB",
            ),
            ("run_memory = '50 MiB'", "head -c 100M /dev/zero >/tmp/big; sleep 30", "more memory"),
            ("disk = '1 MiB'", "head -c 3M /dev/zero >big; true", "its disk limit of 1 MiB"),
        ] {
            let world = World::new();
            world.policy(&format!("[defaults]\n{setting}"));
            tries(&world, way, "--yes", &format!("touch made; {script}")).ends(4, words);
            assert!(world.tree("work").is_empty(), "{setting}");
        }
    }
}

/// Sends these lines to the proxy, and prints its answer.
///
/// In one write: the shell's own printf writes line by line, and may meet a connection that the proxy has closed.
fn asks_proxy(lines: &str) -> String {
    format!(
        r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}} && env printf "{lines}" >&3 && cat <&3'"#
    )
}

#[test]
#[ignore = "needs bubblewrap"]
fn it_reaches_just_what_its_rules_name() {
    for way in WAYS {
        let world = World::new();
        let [server, other] = [(); 2].map(|()| Server::start(|_| response(200, &[], "hello")));
        let plain =
            |server: &Server, path: &str| asks_proxy(&format!(r"GET {}{path} HTTP/1.1\r\n\r\n", server.url));
        let tunnel = |server: &Server| {
            asks_proxy(&format!(r"CONNECT 127.0.0.1:{} HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\n\r\n", server.port))
        };
        let direct = format!("bash -c 'echo >/dev/tcp/127.0.0.1/{}'; true", server.port);
        let whole = format!("--net {}", server.url);
        let part = format!("--net 'GET {}/open/*'", server.url);
        for (rule, script, refusal) in [
            (&whole, plain(&server, "/"), ""),
            (&whole, tunnel(&server), ""),
            (&part, plain(&server, "/open/a"), ""),
            (&part, plain(&server, "/shut"), "no rule allows"),
            (&part, tunnel(&server), "belay"),
            (&whole, plain(&other, "/"), "no rule allows"),
            (&whole, tunnel(&other), "no rule allows"),
            (&format!("--net http://*:{}", other.port), plain(&other, "/"), "not a public address"),
            (&whole, direct, "refused"),
        ] {
            let ran = tries(&world, way, rule, &script).ends(0, "");
            let said = format!("{}{}", ran.stdout, ran.stderr);
            assert!(
                said.contains("hello") == refusal.is_empty() && said.contains(refusal),
                "{rule}: {ran:?}"
            );
        }
        assert_eq!((server.asked().len(), other.asked().len()), (3, 0));
    }
}
