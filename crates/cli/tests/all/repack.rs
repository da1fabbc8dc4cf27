use std::collections::BTreeSet;
use std::fs;

use serde_json::json;
use tensorferry_formats::{ModelFiles, npy, npz};
use tensorferry_tensor::{ByteString, Tensor};

use crate::{Desk, assert_has};

const COUNTER: &str = r#"
node { name: "count" op: "VariableV2" device: "/job:ps" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "shape" value { shape { dim { size: 1 } } } } }
node { name: "step" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "next" op: "AssignAdd" input: "count" input: "step" attr { key: "T" value { type: DT_FLOAT } } }
"#;

fn ops(desk: &Desk, model: &str) -> BTreeSet<String> {
    ModelFiles::open(&desk.path(model), None).unwrap().graph_def().node.iter().map(|node| node.op.clone()).collect()
}

#[test]
fn a_frozen_graph_computes_the_same_with_no_trace_of_variables() {
    let desk = Desk::new();
    for file in ["frozen.pb", "frozen.pbtxt"] {
        assert_has(&desk.run(&format!("freeze trained --output head/y -o {file}")).err, "variables no longer change");
        desk.assert_computes_as_trained(file);
        let stateful = |op: &&String| ["Var", "Ref", "Assign", "Save"].iter().any(|part| op.contains(part));
        assert_eq!(ops(&desk, file).iter().find(stateful), None);
    }
}

#[test]
fn inputs_cut_the_graph_and_settings_become_constants() {
    let desk = Desk::new();
    let summary = desk.json("freeze trained --input hidden/BiasAdd --set training=false --output head/y -o tail.pb");
    assert_eq!((&summary["inputs"], &summary["variables"]), (&json!(["hidden/BiasAdd:0"]), &json!(6)));
    assert!(!ops(&desk, "tail.pb").contains("PlaceholderWithDefault"));
    desk.fails("freeze trained --set x=1 --output head/y -o bad.pb", "only a scalar can be set");
}

#[test]
fn a_saved_model_has_a_signature_and_only_the_needed_variables() {
    let desk = Desk::new();
    desk.run("export trained --input features=x --output scores=head/y -o exported");
    desk.assert_computes_as_trained("exported");
    let signature = &desk.json("inspect exported")["signatures"]["serving_default"];
    assert_eq!(signature["inputs"], json!({"features": {"name": "x:0", "dtype": "float32", "shape": [null, 2]}}));
    assert_eq!(signature["outputs"]["scores"]["shape"], json!([null, 2]));
    assert_eq!((desk.keys("exported").len(), ops(&desk, "exported").contains("VariableV2")), (8, false));
    desk.fails("export trained --output head/y -o trained --force", "would replace the input");
}

#[test]
fn tables_travel_without_their_asset() {
    let desk = Desk::new();
    assert_has(&desk.run("freeze served -o frozen.pb").err, "run 'init_all_tables' once");
    desk.run("export served -o exported");
    fs::remove_dir_all(desk.path("served")).unwrap();
    npy::write(&desk.path("words.npy"), &Tensor::vector(vec![ByteString::from("two")]), false).unwrap();
    for model in ["frozen.pb --init init_all_tables", "exported"] {
        desk.run(&format!("run {model} --feed words=words.npy --fetch vectors --out out.npz --force"));
        assert_eq!(npz::read(&desk.path("out.npz")).unwrap()[0].1.to_f64s().unwrap(), [4.0, 5.0]);
    }
}

#[test]
fn state_is_kept_by_export_and_lost_by_freeze_only_on_request() {
    let desk = Desk::new();
    desk.write("counter.pbtxt", COUNTER);
    desk.save("counter", &[("count", 1)]);
    desk.fails("freeze counter.pbtxt --output next -o frozen.pb", "--drop-updates");
    desk.run("freeze counter.pbtxt --output next --drop-updates -o frozen.pb");
    desk.run("export counter.pbtxt --output next -o exported");
    npy::write(&desk.path("step.npy"), &Tensor::vector(vec![2f32]), false).unwrap();
    for (model, expected) in [("frozen.pb", 2.0), ("exported", 4.0)] {
        desk.run(&format!("run {model} --feed step=step.npy --target next --fetch next --out out.npz --force"));
        assert_eq!(npz::read(&desk.path("out.npz")).unwrap()[0].1.to_f64s().unwrap(), [expected]);
    }
    let frozen = ModelFiles::open(&desk.path("frozen.pb"), None).unwrap();
    assert!(frozen.graph_def().node.iter().all(|node| node.device.is_empty()));
}

#[test]
fn every_missing_key_is_listed_at_once() {
    let desk = Desk::new();
    desk.run("ckpt rename trained other/m --preset slim --regex kernel W");
    let message = desk.expect(1, "freeze trained --checkpoint other --output head/y -o frozen.pb").err;
    ["\"hidden/kernel\"", "\"head/weights\"", "\"head/biases\"", "\"hidden/W\""]
        .iter()
        .for_each(|key| assert_has(&message, key));
}

#[test]
fn subtracting_a_product_is_not_a_moving_average() {
    let desk = Desk::new();
    let node = |name: &str, op: &str, inputs: &str| {
        format!("node {{ name: '{name}' op: '{op}' input: {inputs} attr {{ key: 'T' value {{ type: DT_FLOAT }} }} }}\n")
    };
    let nodes = [
        node("square", "Mul", "['step', 'step']"),
        node("down", "AssignSub", "['count', 'square']"),
        node("gap", "Sub", "['count', 'step']"),
        node("delta", "Mul", "['gap', 'step']"),
        node("average", "AssignSub", "['count', 'delta']"),
    ];
    desk.write("counter.pbtxt", format!("{COUNTER}{}", nodes.concat()));
    desk.save("counter", &[("count", 1)]);
    assert_has(&desk.run("freeze counter.pbtxt --output average -o average.pb").err, "gives the saved value");
    desk.fails("freeze counter.pbtxt --output down -o down.pb", "--drop-updates");
    desk.run("export counter.pbtxt --output down -o exported");
    npy::write(&desk.path("step.npy"), &Tensor::vector(vec![2f32]), false).unwrap();
    assert_eq!(
        desk.json("run exported --feed step=step.npy --target down --fetch down")["down"]["values"],
        json!([-8.0])
    );
}
