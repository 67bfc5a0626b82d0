//! Decisions by effect.

use std::collections::BTreeSet;

use belay_policy::{Ask, Decision, Effect, Policy};

#[test]
fn effects_and_their_number_decide_and_a_standing_yes_lifts_no_denial() {
    let confirm = Policy::parse(b"[confirm]\nmodify = \"deny\"").unwrap().confirm;
    let decide = |effects: &[Effect], touched, standing: &[Ask]| {
        confirm.decide(
            &effects.iter().copied().collect(),
            touched,
            &standing.iter().copied().collect::<BTreeSet<_>>(),
        )
    };
    let delete = Ask::Effect(Effect::Delete);
    assert_eq!(decide(&[Effect::Create, Effect::Move], 20, &[]), Decision::Allow);
    assert_eq!(decide(&[Effect::Delete], 21, &[]), Decision::Ask(vec![delete, Ask::Bulk]));
    assert_eq!(decide(&[Effect::Delete], 21, &[delete]), Decision::Ask(vec![Ask::Bulk]));
    assert_eq!(decide(&[Effect::Modify], 1, &[Ask::Effect(Effect::Modify)]), Decision::Deny(Effect::Modify));
}
