//! `run --seed`.

use serde_json::Value;

use super::*;

/// Each draws in another way. The two calls share one node of a function.
const UNSEEDED: [&str; 7] = ["uniform", "twin", "call", "other_call", "shuffled", "pool:1", "glimpse"];

fn desk_with_graph() -> Desk {
    let node = |name: &str, op: &str, inputs: &str, attrs: &[(&str, &str)]| {
        let inputs = inputs.split_whitespace().map(|input| format!("input: '{input}' "));
        let attrs = attrs.iter().map(|(key, value)| format!("attr {{ key: '{key}' value {{ {value} }} }} "));
        format!("{{ name: '{name}' op: '{op}' {} }}", inputs.chain(attrs).collect::<String>())
    };
    let constant = |name, dtype: &str, dims: &[usize], values: &str| {
        let dims: String = dims.iter().map(|size| format!("dim {{ size: {size} }} ")).collect();
        let value = format!("tensor {{ dtype: {dtype} tensor_shape {{ {dims} }} {values} }}");
        node(name, "Const", "", &[("dtype", &format!("type: {dtype}")), ("value", &value)])
    };
    let uniform = |name, shape, seed| {
        node(name, "RandomUniform", shape, &[("T", "type: DT_INT32"), ("dtype", "type: DT_FLOAT"), ("seed", seed)])
    };
    let items =
        [("output_types", "list { type: DT_INT64 }"), ("output_shapes", "list { shape { unknown_rank: true } }")];
    let ratio = ("pooling_ratio", "list { f: [1, 1.5, 1, 1] }");
    let nodes = [
        constant("shape", "DT_INT32", &[1], "int_val: 8"),
        uniform("uniform", "shape", "i: 0"),
        uniform("twin", "shape", "i: 0"),
        uniform("seeded", "shape", "i: 5"),
        node("call", "draw", "shape", &[]),
        node("other_call", "draw", "shape", &[]),
        constant("zero", "DT_INT64", &[], "int64_val: 0"),
        constant("one", "DT_INT64", &[], "int64_val: 1"),
        constant("count", "DT_INT64", &[], "int64_val: 50"),
        node("range", "RangeDataset", "zero count one", &items),
        node("shuffle", "ShuffleDataset", "range count zero zero", &items),
        node("batch", "BatchDataset", "shuffle count", &items),
        node("shuffled", "DatasetToSingleElement", "batch", &items),
        constant("image", "DT_FLOAT", &[1, 150, 1, 1], "float_val: [0, 1]"),
        node("pool", "FractionalMaxPool", "image", &[("T", "type: DT_FLOAT"), ratio]),
        constant("size", "DT_INT32", &[2], "int_val: [3, 3]"),
        constant("offsets", "DT_FLOAT", &[1, 2], "float_val: 0"),
        node("glimpse", "ExtractGlimpse", "image size offsets", &[]),
    ];
    let library = format!(
        "library {{ function {{ node_def {} ret {{ key: 'y' value: 'inner:output:0' }} signature {{ name: 'draw'
         is_stateful: true input_arg {{ name: 'x' type: DT_INT32 }} output_arg {{ name: 'y' type: DT_FLOAT }} }} }} }}",
        uniform("inner", "x", "i: 0")
    );
    let desk = Desk::new();
    desk.write("random.pbtxt", nodes.map(|node| format!("node {node}\n")).concat() + &library);
    desk
}

fn fetching_all(flags: &str) -> String {
    format!("run random.pbtxt --fetch seeded --fetch {}{flags}", UNSEEDED.join(" --fetch "))
}

#[track_caller]
fn assert_only_the_seeded_op_agrees(first: &Value, second: &Value) {
    assert_eq!(first["seeded"], second["seeded"]);
    UNSEEDED.iter().for_each(|name| assert_ne!(first[name], second[name], "{name}"));
}

#[test]
fn a_seed_repeats_the_ops_that_have_none() {
    let desk = desk_with_graph();
    let draw = |flags| desk.json(&fetching_all(flags));
    let (seeded, unseeded) = (draw(" --seed 0"), draw(""));
    assert_eq!(seeded, draw(" --seed 0"));
    assert_only_the_seeded_op_agrees(&seeded, &draw(" --seed 1"));
    assert_only_the_seeded_op_agrees(&seeded, &unseeded);
    assert_only_the_seeded_op_agrees(&unseeded, &draw(""));
}

#[test]
fn every_op_call_and_step_draws_numbers_of_its_own() {
    let desk = desk_with_graph();
    let all = desk.json(&fetching_all(" --seed 3"));
    assert_ne!(all["uniform"], all["twin"]);
    assert_ne!(all["call"], all["other_call"]);
    assert_eq!(desk.json("run random.pbtxt --fetch twin --seed 3")["twin"], all["twin"]);
    assert_ne!(desk.json("run random.pbtxt --target twin --fetch twin --seed 3")["twin"], all["twin"]);
}

#[test]
fn the_environment_gives_the_default_seed() {
    let desk = desk_with_graph();
    let with = |seed, flags| desk.command(&fetching_all(flags)).env("TENSORFERRY_RUN_SEED", seed).output().unwrap();
    let expected = desk.run(&fetching_all(" --seed 4")).out;
    assert_eq!(with("4", "").stdout, expected.as_bytes());
    assert_eq!(with("9", " --seed 4").stdout, expected.as_bytes());
    assert_eq!(with("soon", "").status.code(), Some(2));
}
