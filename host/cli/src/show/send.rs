//! A send, as it is about to leave.

use belay_journal::SendKind;
use belay_policy::units::size;
use belay_runtime::SendPreview;

use super::{BOLD, DIM, YELLOW, inline, paint};

/// How much of a body is shown unasked. A mail is shown whole.
const SHOWN: usize = 1500;

pub fn send(send: &SendPreview, in_full: bool) -> String {
    let mut text = format!("  {}\n", paint(BOLD, &inline(&send.what)));
    if !send.caption.is_empty() {
        text.push_str(&format!("  {} says: {}\n", inline(&send.tool), inline(&send.caption)));
    }
    text.extend(
        send.headers
            .iter()
            .map(|(name, value)| format!("  {}\n", paint(DIM, &inline(&format!("{name}: {value}"))))),
    );
    let shown = if in_full || matches!(send.kind, SendKind::Mail | SendKind::Draft) {
        send.body.len()
    } else {
        send.body.floor_char_boundary(SHOWN)
    };
    text.extend(send.body[..shown].lines().map(|line| format!("  │ {}\n", inline(line))));
    if shown < send.body.len() {
        text.push_str(&paint(
            DIM,
            &format!("  … and {} more, which the diff shows\n", size((send.body.len() - shown) as u64)),
        ));
    }
    text.extend(
        send.earlier.iter().map(|what| format!("  {} {}\n", paint(YELLOW, "already sent:"), inline(what))),
    );
    if send.may_carry {
        text.push_str(&format!(
            "  {}, and this could carry their text away.\n",
            paint(YELLOW, "Your files, mail or memories have been read")
        ));
    }
    if send.is_personal {
        text.push_str(&format!(
            "  {} that the model knows only by its placeholder.\n",
            paint(YELLOW, "It may carry a personal value")
        ));
    }
    text.extend(
        send.rests_on.iter().map(|memory| {
            format!("  {} {}\n", paint(YELLOW, "It may rest on an old memory:"), inline(memory))
        }),
    );
    if !send.read_from.is_empty() {
        let sources = inline(&send.read_from.iter().cloned().collect::<Vec<_>>().join(", "));
        text.push_str(&format!(
            "  {} {sources}. That text may have steered the model.\n",
            paint(YELLOW, "This run has read text from")
        ));
    }
    text
}
