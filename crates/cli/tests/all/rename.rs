use std::fs;

use serde_json::json;
use tensorferry_formats::checkpoint::OBJECT_GRAPH_KEY;
use tensorferry_formats::{npy, npz};
use tensorferry_proto::{Message, TrackableObjectGraph};
use tensorferry_tensor::{ByteString, Tensor};

use crate::{Desk, assert_has};

/// The keys after renaming a checkpoint that has these.
#[track_caller]
fn renamed(keys: &[&str], rules: &str) -> Vec<String> {
    let desk = Desk::new();
    desk.save("old", &keys.iter().map(|&key| (key, 2)).collect::<Vec<_>>());
    let plan = desk.json(&format!("ckpt rename old --dry-run {rules}"));
    let new = |key: &&str| {
        plan["tensors"].as_array().unwrap().iter().find(|step| step["old"] == *key).unwrap()["new"].clone()
    };
    keys.iter().map(new).map(|new| new.as_str().unwrap_or("-").into()).collect()
}

#[test]
fn replacements_take_groups_as_python_and_sed_users_write_them() {
    for to in [r"\2_\1", "$2_$1", r"\g<2>_\g<word>", "${2}_${word}"] {
        assert_eq!(renamed(&["a/1"], &format!(r"--regex (?P<word>\w)/(\d) {to}")), ["1_a"]);
    }
    assert_eq!(renamed(&["a/a"], r"--regex a $$x\\ --regex / -"), [r"$x\-$x\"]);
    let desk = Desk::new();
    assert_has(&desk.expect(2, r"ckpt rename v2 new --regex (a) \2").err, "uses group 2");
    assert_has(&desk.expect(2, "ckpt rename v2 new --regex ( a").err, "not a valid regular expression");
    desk.expect(2, "ckpt rename v2 --regex a b");
}

#[test]
fn slots_follow_their_variable_through_every_rule() {
    let keys =
        ["m/w", "m/w/Adam_1", "train/m/w/RMSProp", "m/w/ExponentialMovingAverage", "m/w/mine", "m/v", "m/v/mine"];
    let expected =
        ["n/k", "n/k/Adam_1", "train/n/k/RMSProp", "n/k/ExponentialMovingAverage", "n/k/mine", "n/v", "n/v/mine"];
    assert_eq!(renamed(&keys, "--regex ^m/ n/ --regex /w$ /k"), expected);
    assert_eq!(renamed(&keys, "--drop ^m/w$"), ["-", "-", "-", "-", "-", "m/v", "m/v/mine"]);
    assert_eq!(renamed(&["a", "a/bias", "b", "b/bias"], "--regex ^a$ c"), ["c", "a/bias", "b", "b/bias"]);
}

#[test]
fn stripping_keeps_what_inference_needs() {
    let statistics = "bn/moments/Squeeze/ExponentialMovingAverage";
    let keys = ["w", "w/Adam", "w/ExponentialMovingAverage", "beta1_power_1", "global_step", statistics];
    assert_eq!(renamed(&keys, "--strip-slots"), ["w", "-", "-", "-", "global_step", statistics]);
    assert_eq!(renamed(&keys, "--strip-slots --use-moving-averages"), ["-", "-", "w", "-", "global_step", statistics]);
}

#[test]
fn presets_make_tensorflows_own_renames() {
    let rnn = [
        ("rnn/multi_rnn_cell/cell_0/basic_lstm_cell/weights", "rnn/multi_rnn_cell/cell_0/basic_lstm_cell/kernel"),
        ("rnn/gru_cell/gates/biases", "rnn/gru_cell/gates/bias"),
        ("rnn/gru_cell/gates/biases/Adam", "rnn/gru_cell/gates/bias/Adam"),
        ("RNN/MultiRNNCell/Cell1/BasicLSTMCell/Linear/Matrix", "rnn/multi_rnn_cell/cell_1/basic_lstm_cell/kernel"),
        ("BiRNN/FW/LSTMCell/W_P_0", "bidirectional_rnn/fw/lstm_cell/projection/kernel"),
        ("softmax/weights", "softmax/weights"),
    ];
    let slim =
        [("Conv_1/weights", "conv2d_1/kernel"), ("net/Conv/BatchNorm/beta", "net/conv2d/batch_normalization/beta")];
    for (preset, pairs) in [("rnn", &rnn[..]), ("slim", &slim)] {
        let (old, new): (Vec<&str>, Vec<&str>) = pairs.iter().copied().unzip();
        assert_eq!(renamed(&old, &format!("--preset {preset}")), new);
    }
}

#[test]
fn a_map_works_as_people_write_it() {
    let desk = Desk::new();
    desk.save("old", &[("größe", 1), ("größe/Adam", 1), ("a", 2), ("b", 3), ("c", 1)]);
    desk.write("map.json", "\u{feff}{ // swap\r\n\"a\": \"b\", \"b\": \"a\", /* gone */ \"c\": null,\r\n\"größe:0\": \"x//y:0\", \"typo\": \"z\",\r\n}");
    assert_has(&desk.run("ckpt rename old new --map map.json").err, "the checkpoint lacks: \"typo\"");
    assert_eq!(desk.keys("new"), ["a", "b", "x//y", "x//y/Adam"]);
    assert_eq!(desk.open("new").entry("a").unwrap().shape()[..], [3]);

    desk.write("map.json", "{\"a\": \"x\",\n\"a\": \"y\"}");
    desk.fails("ckpt rename old other --map map.json", "\"a\" is given two new names at line 2");
}

#[test]
fn mistakes_write_nothing() {
    let desk = Desk::new();
    desk.fails("ckpt rename v2 out/new --regex ^u?int8 byte", "\"byte\" from \"int8\", \"uint8\"");
    desk.fails("ckpt rename v2 out/new --regex ^u?int8 byte --dry-run", "the same name");
    desk.fails("ckpt rename v2 out/new --drop .", "drop all 13 tensors");
    desk.fails("ckpt rename v2 out/new --meta", "there is no v2/model.ckpt.meta");
    desk.fails("ckpt rename v2 out/", "is a folder, not a prefix");
    desk.fails("ckpt rename v2 v2/model.ckpt --force", "--in-place");
    desk.fails("ckpt rename v2 v1/model.ckpt", "--force");
    let dry = desk.run("ckpt rename v2 out/new --regex ^rows r --regex nothing x --dry-run");
    assert_has(&dry.out, "rows       -> r\n");
    assert_has(&dry.err, "warning: --regex 'nothing' matches no name");
    assert!(!desk.path("out").exists());
}

#[test]
fn in_place_replaces_either_format() {
    let desk = Desk::new();
    for folder in ["v1", "v2"] {
        let columns = desk.open(folder).read("columns").unwrap();
        desk.run(&format!("ckpt rename {folder} --in-place --regex ^ new/ --state"));
        assert_eq!(desk.open(folder).read("new/columns").unwrap(), columns);
        assert_eq!(fs::read_dir(desk.path(folder)).unwrap().count(), 3);
        assert_has(&desk.read(&format!("{folder}/checkpoint")), "model_checkpoint_path: \"model.ckpt\"\n");
    }
}

#[test]
fn the_rewritten_meta_graph_restores_the_renamed_checkpoint() {
    let desk = Desk::new();
    desk.run("ckpt rename trained new/m --strip-slots --preset slim --regex ^(hidden|norm) body/$1 --meta --state");
    desk.assert_computes_as_trained("new");
    desk.run("run new --fetch body/hidden/kernel --fetch head/kernel/part_1");

    desk.run("ckpt rename trained stale/m --preset slim");
    desk.fails(
        "run trained/model.ckpt-2.meta --checkpoint stale --fetch head/biases/Read/ReadVariableOp",
        "head/bias\"",
    );
    assert_has(&desk.run("ckpt rename trained --in-place --preset slim --dry-run").err, "--meta rewrites it too");
    assert_has(&desk.run("ckpt rename trained --in-place --preset slim").err, "`ckpt rename --like` with that file");
    desk.run("ckpt rename trained --in-place --like trained/model.ckpt-2.meta");
    desk.assert_computes_as_trained("trained");
}

#[test]
fn a_saver_from_before_the_v2_format_gets_restore_ops_that_can_read_it() {
    let desk = Desk::new();
    let string = |name: &str, value: &str| {
        let value = format!("attr {{ key: 'value' value {{ tensor {{ dtype: DT_STRING string_val: '{value}' }} }} }}");
        format!("node {{ name: '{name}' op: 'Const' {value} attr {{ key: 'dtype' value {{ type: DT_STRING }} }} }}")
    };
    let restore = "node { name: 'prefix' op: 'Placeholder' attr { key: 'dtype' value { type: DT_STRING } } }
        node { name: 'restore' op: 'RestoreSlice' input: ['prefix', 'key', 'slice'] attr { key: 'dt' value { type: DT_INT32 } } }";
    desk.write(
        "v1/model.ckpt.meta",
        format!("graph_def {{ {} {} {restore} }}", string("key", "int32"), string("slice", "2 3 1,1:-")),
    );
    desk.run("ckpt rename v1 new/m --regex ^int32 counts --meta");
    assert_has(&desk.read("new/m.meta"), "op: \"RestoreV2\"");
    npy::write(&desk.path("prefix.npy"), &Tensor::string("new/m"), false).unwrap();
    desk.run("run new/m.meta --feed prefix=prefix.npy --fetch restore --out out.npz");
    assert_eq!(npz::read(&desk.path("out.npz")).unwrap()[0].1, Tensor::from_vec([1, 3], vec![3, 4, 5]).unwrap());
}

/// The key that an object graph holds at the end of a path of attributes.
fn key_at(desk: &Desk, checkpoint: &str, path: &[&str]) -> Option<String> {
    let serialized = desk.open(checkpoint).read(OBJECT_GRAPH_KEY).unwrap().item::<ByteString>().unwrap();
    let nodes = TrackableObjectGraph::decode(serialized).unwrap().nodes;
    let child = |node: usize, name: &&str| {
        Some(nodes[node].children.iter().find(|child| child.local_name == *name)?.node_id as usize)
    };
    Some(nodes[path.iter().try_fold(0, child)?].attributes[0].checkpoint_key.clone())
}

#[test]
fn an_object_graph_follows_its_keys() {
    let desk = Desk::new();
    desk.run("ckpt rename objects new --regex ^layer dense --drop ^iterator");
    assert_eq!(key_at(&desk, "new", &["layer", "kernel"]).unwrap(), "dense/kernel/.ATTRIBUTES/VARIABLE_VALUE");
    assert_eq!(key_at(&desk, "new", &["iterator"]), None);
    desk.run("ckpt rename objects moved --regex ^iterator input");
    assert_eq!(key_at(&desk, "moved", &["iterator"]).unwrap(), "input/.ATTRIBUTES/ITERATOR");
    desk.fails("ckpt rename objects broken --regex _STATE$ _DATA", "keep their endings");
}

#[test]
fn new_names_can_be_the_attributes_of_an_object_graph() {
    let desk = Desk::new();
    desk.write("map.json", r#"{"hidden/kernel": "model/by_name/v1.0/kernel"}"#);
    desk.run("ckpt rename trained new --map map.json --strip-slots --object-based");
    let key = key_at(&desk, "new", &["model", "by_name", "v1.0", "kernel"]).unwrap();
    assert_eq!(desk.open("new").read(&key).unwrap(), desk.open("trained").read("hidden/kernel").unwrap());
    assert!(key_at(&desk, "new", &["save_counter"]).is_some());
}

#[test]
fn a_conversion_gives_the_attributes_and_the_rearranged_weights() {
    let desk = Desk::new();
    desk.run("convert trained --output head/y -o converted");
    desk.run("ckpt rename trained new --variables converted/variables.json");
    let read = |checkpoint: &str, path: &[&str]| {
        desk.open(checkpoint).read(&key_at(&desk, checkpoint, path).unwrap()).unwrap()
    };
    assert_eq!(read("new", &["model", "head", "kernel"]), desk.open("trained").read("head/weights").unwrap());
    desk.fails("ckpt rename v2 other --variables converted/variables.json", "7 keys are not found");

    let by_hand = |end: usize| {
        let row = json!({"op": "slice", "axis": 0, "start": 1, "end": end, "of": ["float32"]});
        let column = json!({"op": "transpose", "axes": [1, 0], "of": [row]});
        let from = json!({"op": "add", "of": [column, {"op": "fill", "shape": [3, 1], "value": 1}]});
        let weights = json!({"w": {"dtype": "float32", "shape": [3, 1], "from": from}});
        json!({"format": "tensorferry-variables", "version": 1, "variables": {}, "weights": weights}).to_string()
    };
    desk.write("variables.json", by_hand(2));
    desk.run("ckpt rename v2 moved --variables variables.json");
    assert_eq!(read("moved", &["model", "w"]).to_f64s().unwrap(), [4.0, 5.0, 6.0]);
    desk.write("variables.json", by_hand(0));
    desk.fails("ckpt rename v2 broken --variables variables.json", "cannot make the weight \"w\"");
}

#[test]
fn a_slot_with_its_own_map_entry_never_follows_its_variable() {
    let desk = Desk::new();
    desk.run("ckpt rename trained a/m --use-moving-averages --strip-slots --write-map m.json");
    desk.run("ckpt rename trained b/m --map m.json");
    desk.run("ckpt diff a/m b/m --exit-code");
    desk.write("m.json", r#"{"hidden/kernel/Adam:0": "kept"}"#);
    desk.run("ckpt rename trained c/m --map m.json --drop ^hidden/kernel$");
    assert!(desk.keys("c/m").contains(&"kept".into()));
}

#[test]
fn force_replaces_no_input() {
    let desk = Desk::new();
    desk.save("old", &[("a/w", 2)]);
    desk.save("new", &[("b/w", 2)]);
    desk.run("ckpt rename trained like/m --meta");
    let packed = std::process::Command::new("tar").args(["cf", "t.tar", "trained"]).current_dir(desk.path("")).status();
    assert!(packed.unwrap().success());
    desk.write("trained/checkpoint", "model_checkpoint_path: \"model.ckpt-2\"\n");
    for line in [
        "run trained --checkpoint t.tar --fetch global_step --out t.tar",
        "run trained --fetch global_step --out trained/checkpoint",
        "freeze trained --checkpoint t.tar --output head/y -o t.tar",
        "ckpt rename t.tar --dry-run --write-map t.tar",
        "ckpt rename trained --dry-run --write-map trained/model.ckpt-2.meta",
        "ckpt rename old new --like new",
        "ckpt rename trained like/m --like like/m.meta --strip-slots --meta",
    ] {
        desk.fails(&format!("{line} --force"), "would replace the input");
    }
    desk.run("ckpt rename trained like/m --like like/m.meta --force");
}

#[test]
fn dropping_a_guessed_slot_is_reported() {
    let desk = Desk::new();
    desk.save("old", &[("a/w", 2), ("a/w/Adam", 2), ("a/w/mask", 2), ("b/w", 2), ("b/w/mask", 2)]);
    let warnings = |rules: &str| desk.run(&format!("ckpt rename old --dry-run {rules}")).err;
    assert_has(&warnings("--strip-slots"), r#"dropping "a/w/mask", "b/w/mask", which are only guessed"#);
    assert_has(&warnings("--drop ^a/w$"), r#"dropping "a/w/mask", which"#);
    assert_eq!(warnings("--drop mask"), "");
}

#[test]
fn stripping_keeps_the_averages_of_a_hand_written_batch_norm() {
    let keys = ["a/mean", "a/mean/ExponentialMovingAverage", "bn/mean/ExponentialMovingAverage"];
    assert_eq!(renamed(&keys, "--strip-slots"), keys);
}

#[test]
fn keras_slots_are_recognised() {
    let keys = ["d/kernel", "Adam/d/kernel/m", "training/SGD/d/kernel/momentum", "Adam/iter", "Adam/beta_1", "d/decay"];
    assert_eq!(renamed(&keys, "--strip-slots"), ["d/kernel", "-", "-", "-", "-", "d/decay"]);
    assert_eq!(renamed(&keys, "--regex ^d/kernel w")[..3], ["w", "Adam/w/m", "training/SGD/w/momentum"]);
}
