//! Replays what `fixtures/scripts/math_ops.py` recorded from TensorFlow 1.15.

use serde_json::Value as Json;
use tensorferry_ops_api::evaluate;
use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{difference, tensor};

use crate::{OPS, op, variable};

fn decode(json: &Json) -> Tensor {
    let dtype = DType::from_name(json[0].as_str().unwrap()).unwrap();
    let shape: Shape = json[1].as_array().unwrap().iter().map(|size| size.as_u64().unwrap() as usize).collect();
    let words = json[2].as_str().unwrap().split_whitespace();
    if matches!(dtype, DType::I64 | DType::U64) {
        return Tensor::from_raw(dtype, shape, words.map(|word| word.parse::<i128>().unwrap() as u64).collect())
            .unwrap();
    }
    tensor(dtype, shape, &words.map(|word| word.parse().unwrap()).collect::<Vec<_>>())
}

fn tensors(json: &Json) -> Vec<Tensor> {
    json.as_array().unwrap().iter().map(decode).collect()
}

fn attr(json: &Json) -> Attr {
    match json {
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| (number.as_f64().unwrap() as f32).into(), Attr::Int),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Attr::List(items.iter().map(attr).collect()),
        _ => DType::from_name(json["dtype"].as_str().unwrap()).unwrap().into(),
    }
}

fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => 4e-3,
        DType::F32 | DType::C64 => 1e-5,
        _ => 1e-10,
    }
}

/// What is wrong with a case, if anything.
fn replay(case: &Json) -> Option<String> {
    let attrs = case["attrs"].as_object().unwrap().iter();
    let call = attrs.fold(op(case["op"].as_str().unwrap()), |call, (name, value)| call.attr(name, attr(value)));
    let mut inputs = tensors(&case["inputs"]);
    let node = call.node(inputs.iter().map(Tensor::dtype)).unwrap();
    let mut variables = Vec::new();
    for (input, port) in inputs.iter_mut().zip(node.input_ports().unwrap()) {
        if port.is_ref || port.dtype == DType::Resource {
            let (variable, handle) = variable(input.clone(), port.is_ref);
            variables.push(variable);
            *input = handle;
        }
    }
    let instance = OPS.registry().instantiate(&node).unwrap();
    let run = || evaluate(&*instance, &node, inputs.clone());
    let Some(runs) = case["runs"].as_array() else {
        let outcome = run();
        let is_refused = outcome.as_ref().is_err_and(|error| error.code() == Code::InvalidArgument);
        return (!is_refused).then(|| format!("TensorFlow refuses it, but we give {outcome:?}"));
    };
    for expected in runs {
        let outputs = match run() {
            Ok(outputs) => outputs,
            Err(error) => return Some(error.to_string()),
        };
        let actual = variables.iter().map(|variable| variable.read().unwrap()).chain(outputs);
        let mut differences =
            actual.zip(tensors(expected)).filter_map(|(a, b)| difference(&a, &b, tolerance(b.dtype())));
        if let Some(difference) = differences.next() {
            return Some(difference);
        }
    }
    if variables.is_empty() {
        // This also compares the shape rule with the kernel.
        call.run(inputs).unwrap();
    }
    None
}

#[test]
fn ops_compute_what_tensorflow_does() {
    let table = std::fs::read_to_string("../../../fixtures/ops/math.jsonl").unwrap();
    assert!(table.lines().count() > 500);
    let check = |(number, line): (usize, &str)| {
        let case: Json = serde_json::from_str(line).unwrap();
        Some(format!("line {number}, {}: {}", case["op"], replay(&case)?.replace('\n', " ")))
    };
    let failures: Vec<_> = (1..).zip(table.lines()).filter_map(check).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
