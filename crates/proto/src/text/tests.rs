use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::{AttrValue, CheckpointState, GraphDef, MetaGraphDef, NodeDef, TensorProto, attr_value::Value};

#[test]
fn reads_every_spelling_of_a_value() {
    let tensor: TensorProto = parse(
        "\u{feff}# a comment\r\ndtype: DT_FLOAT, float_val: [1, -2.5e-1f, -inf, .5];\r\n\
         int_val: [0x10, 017, -3] bool_val: True bool_val: 0 uint64_val: 18446744073709551615\r\n\
         string_val: 'a\\x41\\101\\n' \"\\u00e9é\" tensor_shape: < dim [{ size: -1 }, { size: 2 }] >",
    )
    .unwrap();
    assert_eq!(tensor.dtype, 1);
    assert_eq!(tensor.float_val, [1.0, -0.25, f32::NEG_INFINITY, 0.5]);
    assert_eq!(tensor.int_val, [16, 15, -3]);
    assert_eq!(tensor.bool_val, [true, false]);
    assert_eq!(tensor.uint64_val, [u64::MAX]);
    assert_eq!(tensor.string_val, ["aAA\néé"]);
    assert_eq!(tensor.tensor_shape.unwrap().dim.iter().map(|dim| dim.size).collect::<Vec<_>>(), [-1, 2]);
}

#[test]
fn skips_unknown_fields_and_says_where() {
    let text = b"node {\n  name: 'x' imput: ['a'] experimental_type { args { s: '}' } } [a.com/B] { c: 1 } op: 'A' }";
    let (graph, skipped) = parse_with_skipped::<GraphDef>(text).unwrap();
    assert_eq!(graph.node, [NodeDef { name: "x".into(), op: "A".into(), ..Default::default() }]);
    assert_eq!(
        skipped.iter().map(|s| s.to_string()).collect::<Vec<_>>(),
        ["line 2, column 13: NodeDef has no field 'imput'"]
    );
}

#[test]
fn errors_give_line_and_column() {
    for (text, expected) in [
        ("node {\n name: x }", "line 2, column 8: expected a quoted string, found \"x }\""),
        ("node {\n name: 'x'\n", "line 3, column 1: expected '}', found the end of the text"),
        ("version: 4294967296", "line 1, column 10: '4294967296' is not a valid value for 'version'"),
        ("version: [1]", "line 1, column 10: 'version' takes one value, not a list"),
        ("node { name: 'é\\q' }", "line 1, column 16: unknown escape; a backslash itself is written \\\\"),
        ("node { name: 'x\n' }", "line 1, column 14: this string has no closing quote on its line"),
    ] {
        assert_eq!(parse::<GraphDef>(text).unwrap_err().to_string(), expected);
    }
}

#[test]
fn refuses_deep_nesting() {
    assert!(parse::<GraphDef>("a {".repeat(100_000)).unwrap_err().message.contains("nest more than 100 deep"));
}

#[test]
fn tells_kinds_apart_by_the_first_field() {
    assert!(starts_like::<MetaGraphDef>(b"# saved by hand\nmeta_info_def {"));
    assert!(starts_like::<CheckpointState>(b"model_checkpoint_path: 'a'"));
    assert!(!starts_like::<GraphDef>(b"version https://git-lfs.github.com/spec/v1"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn printed_graphs_parse_back(
        name in any::<String>(),
        content in vec(any::<u8>(), 0..40),
        float_val in vec(any::<f32>(), 0..5),
        double_val in vec(any::<f64>(), 0..5),
        int64_val in vec(any::<i64>(), 0..5),
        dtype in -1..30,
    ) {
        let tensor = TensorProto { dtype, tensor_content: content.into(), float_val, double_val, int64_val, ..Default::default() };
        let attr = [(name.clone(), Value::Tensor(tensor)), ("zero".into(), Value::I(0))];
        let attr = attr.map(|(key, value)| (key, AttrValue { value: Some(value) })).into();
        let graph = GraphDef { node: vec![NodeDef { name, attr, ..Default::default() }], ..Default::default() };
        prop_assert_eq!(parse::<GraphDef>(print(&graph)).unwrap(), graph);
    }
}
