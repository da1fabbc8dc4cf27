//! What TensorFlow 1.15 computed, as `fixtures/scripts/make_runtime_cases.py` recorded it.

use tensorferry_ops::testing::difference;
use tensorferry_runtime::Model;
use tensorferry_tensor::ByteString;

use super::*;

fn check(case: &str, file: &str) {
    let folder = fixture("runtime").join(case);
    let model = Model::open(&folder.join(file), None).unwrap();
    let expected = tensorferry_formats::npz::read(&folder.join("expected.npz")).unwrap();
    assert!(!expected.is_empty());
    let mut failures = Vec::new();
    for (way, options) in every_way().into_iter().enumerate() {
        let session = model.session(options).unwrap();
        for (name, want) in &expected {
            let failure = match session.run(&[], &[model.graph.find_output(name).unwrap()], &[]) {
                Ok(got) => difference(&got[0], want, 1e-4),
                Err(error)
                    if want.item::<ByteString>().is_ok_and(|text| text == format!("raises {:?}", error.code())) =>
                {
                    None
                }
                Err(error) => Some(format!("{error:?}, expected {want:?}")),
            };
            failures.extend(failure.map(|failure| format!("{name} in way {way}: {failure}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn gradients_through_frames() {
    check("frames", "graph.pb");
}

#[test]
fn gradients_through_functional_control_flow() {
    check("functions", "graph.pb");
}

#[test]
fn containers_and_variables() {
    check("containers", "graph.pb");
}

#[test]
fn what_a_saver_restores() {
    check("saver", "model.meta");
}
