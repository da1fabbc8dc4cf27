//! The cases that `fixtures/scripts/nn_ops.py` recorded from TensorFlow 1.15.5.

use serde_json::Value as Json;
use tensorferry_ops_api::testing::{difference, tensor};

use super::*;

fn numbers(json: &Json) -> Vec<f64> {
    json.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

fn layout(spec: &Json) -> (DType, Shape) {
    let dtype = DType::from_name(spec["dtype"].as_str().unwrap()).unwrap();
    (dtype, numbers(&spec["shape"]).into_iter().map(|size| size as usize).collect())
}

fn input(spec: &Json) -> Tensor {
    let (dtype, shape) = layout(spec);
    let Some(noise) = spec.get("noise").map(numbers) else { return tensor(dtype, shape, &numbers(&spec["values"])) };
    let value = |i: usize| {
        let i = i + 31 * noise[0] as usize;
        noise[1] + (noise[2] - noise[1]) * (((i * i * 7919 + i * 104_729) % 20_011) as f64 / 20_011.0)
    };
    tensor(dtype, &shape, &(0..shape.elements()).map(value).collect::<Vec<_>>())
}

fn attr(json: &Json) -> Attr {
    match json {
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| (number.as_f64().unwrap() as f32).into(), Attr::from),
        Json::String(text) => DType::from_name(text).map_or_else(|| text.as_str().into(), Attr::from),
        list => Attr::List(list.as_array().unwrap().iter().map(attr).collect()),
    }
}

fn mismatch(actual: &Tensor, spec: &Json) -> Option<String> {
    let ((dtype, shape), expected) = (layout(spec), numbers(&spec["values"]));
    if (actual.dtype(), actual.shape()) != (dtype, &shape) {
        return Some(format!("got {} {}, expected {dtype} {shape}", actual.dtype(), actual.shape()));
    }
    let sample: Vec<_> =
        actual.to_f64s().unwrap().into_iter().step_by(spec["step"].as_u64().unwrap() as usize).collect();
    difference(&tensor(dtype, [sample.len()], &sample), &tensor(dtype, [expected.len()], &expected), 2e-5)
}

#[test]
fn every_case_matches_tensorflow() {
    let (ops, mut failures) = (ops(), Vec::new());
    for (index, line) in include_str!("../../../../../fixtures/ops/nn.jsonl").lines().enumerate() {
        let case: Json = serde_json::from_str(line).unwrap();
        let attrs = case["attrs"].as_object().unwrap().iter();
        let call = attrs.fold(ops.op(case["op"].as_str().unwrap()), |call, (name, value)| call.attr(name, attr(value)));
        let name = format!("line {}, {} {}", index + 1, case["op"], case["attrs"]);
        let outputs = call.run(case["inputs"].as_array().unwrap().iter().map(input).collect::<Vec<_>>());
        let (outputs, expected) =
            (outputs.unwrap_or_else(|error| panic!("{name}: {error}")), case["outputs"].as_array().unwrap());
        assert_eq!(outputs.len(), expected.len(), "{name}");
        for (index, (output, spec)) in outputs.iter().zip(expected).enumerate().filter(|(_, (_, spec))| !spec.is_null())
        {
            failures.extend(mismatch(output, spec).map(|why| format!("{name}, output {index}: {why}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
