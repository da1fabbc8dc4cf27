//! Replays what `fixtures/scripts/make_array_cases.py` recorded from TensorFlow.

use serde_json::Value as Json;
use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{self, difference};

use crate::op;

fn each<T>(list: &Json, read: impl Fn(&Json) -> T) -> Vec<T> {
    list.as_array().unwrap().iter().map(read).collect()
}

fn dtype(name: &Json) -> DType {
    DType::from_name(name.as_str().unwrap()).unwrap()
}

fn tensor(json: &Json) -> Tensor {
    let shape = each(&json[1], |size| size.as_u64().unwrap() as usize);
    let numbers = || each(&json[2], |x| x.as_f64().unwrap_or_else(|| x.as_str().unwrap().parse().unwrap()));
    match dtype(&json[0]) {
        DType::String => {
            Tensor::from_vec(shape, each(&json[2], |text| ByteString::from(text.as_str().unwrap().to_owned()))).unwrap()
        }
        DType::C128 => {
            Tensor::from_vec(shape, numbers().chunks(2).map(|z| Complex64::new(z[0], z[1])).collect()).unwrap()
        }
        dtype => testing::tensor(dtype, shape, &numbers()),
    }
}

fn attr(json: &Json) -> Attr {
    match json {
        Json::Bool(flag) => (*flag).into(),
        Json::String(text) => text.as_str().into(),
        Json::Array(_) => Attr::List(each(json, attr)),
        Json::Object(fields) => dtype(&fields["dtype"]).into(),
        number => number.as_i64().unwrap().into(),
    }
}

fn mismatch(line: &str) -> Option<String> {
    let case: Json = serde_json::from_str(line).unwrap();
    let attrs = case[1].as_object().unwrap().iter();
    let call = attrs.fold(op(case[0].as_str().unwrap()), |call, (name, value)| call.attr(name, attr(value)));
    let expected = case[3].is_array().then(|| each(&case[3], tensor));
    let why = match (call.run(each(&case[2], tensor)), expected) {
        (Ok(ours), Some(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(&theirs).find_map(|(ours, theirs)| difference(ours, theirs, 1e-6))?
        }
        (Err(error), None) if error.code() == Code::InvalidArgument => return None,
        (ours, _) => format!("got {ours:?}"),
    };
    Some(format!("{line}\n    {}", why.replace('\n', "")))
}

#[test]
fn results_and_errors_are_tensorflows() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../fixtures/array");
    let files = [1, 2].map(|version| format!("{folder}/tensorflow-{version}.jsonl"));
    for file in files.into_iter().chain(std::env::var("TENSORFERRY_ARRAY_CASES")) {
        let cases = std::fs::read_to_string(&file).unwrap();
        assert!(!cases.is_empty(), "{file} is empty");
        let mismatches: Vec<String> = cases.lines().filter_map(mismatch).collect();
        assert!(mismatches.is_empty(), "{} cases of {file} differ:\n{}", mismatches.len(), mismatches.join("\n"));
    }
}
