//! `ckpt rename --like`.

use serde_json::{Value, json};

use crate::{Desk, assert_has};

/// The map that is proposed, and the plan.
fn propose(old: &[(&str, usize)], new: &[(&str, usize)]) -> (Value, Value) {
    let desk = Desk::new();
    desk.save("old", old);
    desk.save("new", new);
    let plan = desk.json("ckpt rename old --like new --dry-run --write-map map.json");
    (serde_json::from_str(&desk.read("map.json")).unwrap(), plan)
}

#[test]
fn pairs_across_scopes_and_vocabularies() {
    let old =
        [("G/fc/weights", 4), ("G/fc/weights/Adam", 4), ("D/fc/weights", 4), ("D/bn/scale", 2), ("D/bn/offset", 2)];
    let new = [("gan/g/fc/kernel", 4), ("gan/d/fc/kernel", 4), ("gan/d/norm/gamma", 2), ("gan/d/norm/beta", 2)];
    let expected = json!({
        "D/bn/offset": "gan/d/norm/beta",
        "D/bn/scale": "gan/d/norm/gamma",
        "D/fc/weights": "gan/d/fc/kernel",
        "G/fc/weights": "gan/g/fc/kernel",
        "G/fc/weights/Adam": "gan/g/fc/kernel/Adam",
    });
    assert_eq!(propose(&old, &new).0, expected);
}

#[test]
fn a_shifted_numbering_is_a_shift_and_is_marked_as_a_guess() {
    let old = [("dense_1/kernel", 4), ("dense_2/kernel", 4), ("dense_10/kernel", 4)];
    let (map, plan) = propose(&old, &[("dense/kernel", 4), ("dense_1/kernel", 4), ("dense_2/kernel", 4)]);
    let expected = json!({"dense_1/kernel": "dense/kernel", "dense_10/kernel": "dense_2/kernel", "dense_2/kernel": "dense_1/kernel"});
    assert_eq!((map, &plan["tensors"][0]["reason"]), (expected, &json!("same_order")));
}

#[test]
fn what_is_ambiguous_or_of_another_shape_is_listed() {
    let old = [("query/w", 4), ("key/w", 4), ("logits/w", 10), ("bn/gamma", 3)];
    let (_, plan) = propose(&old, &[("a/w", 4), ("b/w", 4), ("logits/w", 5), ("bn/beta", 3)]);
    assert_eq!(plan["unpaired"], json!(["bn/gamma", "key/w", "logits/w", "query/w"]));
    assert_eq!(plan["unfilled"], json!(["a/w", "b/w", "bn/beta", "logits/w"]));
}

#[test]
fn a_checkpoint_can_be_fitted_to_a_graph() {
    let desk = Desk::new();
    desk.run("ckpt rename trained other/m --regex ^ tower/ --regex kernel W --regex hidden fc1");
    assert_has(&desk.run("ckpt rename other fitted/m --like trained/model.ckpt-2.meta").out, "16 tensors renamed");
    desk.run("ckpt diff trained fitted --exit-code");
}

#[test]
fn a_replaced_scope_or_number_is_a_guess_and_an_added_scope_is_not() {
    let desk = Desk::new();
    desk.save("old", &[("generator/fc/bias", 7), ("layer_3/attn/kernel", 4), ("head/kernel", 2)]);
    desk.save("new", &[("discriminator/fc/bias", 7), ("layer_9/attn/kernel", 4), ("model/head/kernel", 2)]);
    let printed = desk.run("ckpt rename old out --like new").out;
    let guesses = printed.lines().filter(|line| line.contains("guessed")).filter_map(|line| line.split(' ').next());
    assert_eq!(guesses.collect::<Vec<_>>(), ["generator/fc/bias", "layer_3/attn/kernel"]);
}
