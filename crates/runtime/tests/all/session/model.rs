use tempfile::TempDir;
use tensorferry_formats::{Checkpoint, CheckpointWriter};
use tensorferry_runtime::Model;
use tensorferry_tensor::ByteString;

use super::*;

fn open(checkpoint: Option<&Path>) -> Model {
    Model::open(&fixture("runtime/saver/model.meta"), checkpoint).unwrap()
}

fn fetch(session: &Session, name: &str) -> Result<Vec<f64>> {
    session.run(&[], &[session.graph().find_output(name)?], &[])?[0].to_f64s()
}

/// A session on a copy of the checkpoint, in which `edit` may rename, replace or drop each tensor.
fn edited(edit: impl Fn(&str, Tensor) -> Option<(&str, Tensor)>) -> (TempDir, Session) {
    let (folder, source) = (tempfile::tempdir().unwrap(), Checkpoint::open(&fixture("runtime/saver/model")).unwrap());
    let mut writer = CheckpointWriter::create(&folder.path().join("edited"), false).unwrap();
    for (name, value) in
        source.entries().iter().filter_map(|entry| edit(entry.name(), source.read(entry.name()).unwrap()))
    {
        writer.add(name, &value).unwrap();
    }
    writer.finish().unwrap();
    let session = open(Some(&folder.path().join("edited"))).session(SessionOptions::default()).unwrap();
    (folder, session)
}

fn keys(model: &Model) -> Vec<String> {
    let slice = |slice: &Option<(_, tensorferry_formats::Slice)>| {
        slice.as_ref().map(|(_, slice)| format!(" {slice}")).unwrap_or_default()
    };
    model
        .saved_variables()
        .iter()
        .map(|saved| format!("{} = {}{}", model.graph[saved.node].name, saved.key, slice(&saved.slice)))
        .collect()
}

#[test]
fn keys_follow_the_saver_with_or_without_its_definition() {
    let expected = [
        "layer/kernel = weights",
        "layer/unused = unused",
        "parts/part_0 = parts 0,2:0,2",
        "parts/part_1 = parts 2,1:0,2",
    ];
    let model = open(None);
    assert_eq!(keys(&model), expected);
    assert_eq!(model.read_variable(model.saved_variables()[3].node).unwrap().to_f64s().unwrap(), [2.0, -0.75]);

    let mut files = model.files;
    files.meta_graph.saver_def = None;
    assert_eq!(keys(&Model::from_files(files).unwrap()), expected);
}

#[test]
fn without_a_saver_keys_are_names_and_declared_partitions() {
    let mut files = open(None).files;
    files.meta_graph.graph_def.as_mut().unwrap().node.retain(|node| !node.name.starts_with("save/"));
    let model = Model::from_files(files).unwrap();
    assert_eq!(keys(&model)[0], "layer/kernel = layer/kernel");
    assert_eq!(keys(&model)[3], "parts/part_1 = parts 2,1:0,2");
}

#[test]
fn missing_keys_fail_only_the_jobs_that_need_them_and_are_all_listed() {
    let (_folder, session) = edited(|name, value| match name {
        "weights" => Some(("weight", value)),
        "parts" | "ids-keys" => None,
        _ => Some((name, value)),
    });
    assert_eq!(fetch(&session, "out/word").unwrap(), [2.0, -1.0]);
    assert_fails(
        fetch(&session, "out/product"),
        &["2 keys are not found", r#""weights" [2, 3], nearest: "weight""#, r#""parts" [3, 2]"#],
    );
    assert_fails(fetch(&session, "out/id"), &["cannot restore node 'ids'", r#""ids-keys""#]);
}

#[test]
fn a_wrong_dtype_or_shape_fails_only_the_jobs_that_need_it() {
    for (dtype, shape, text) in
        [(DType::F64, [2, 3], "is float64 in the checkpoint"), (DType::F32, [3, 2], "has shape [3, 2] in the")]
    {
        let (_folder, session) = edited(|name, value| {
            Some((name, if name == "weights" { Tensor::zeros(dtype, shape).unwrap() } else { value }))
        });
        assert_eq!(fetch(&session, "parts/part_1").unwrap(), [2.0, -0.75]);
        assert_fails(fetch(&session, "out/product"), &[text]);
    }
}

#[test]
fn a_saved_session_continues_where_it_stopped() {
    let (model, folder) = (open(None), tempfile::tempdir().unwrap());
    let (session, prefix) = (model.session(SessionOptions::default()).unwrap(), folder.path().join("later"));
    session.run(&[], &[], &[model.graph.find_node("change").unwrap()]).unwrap();
    model.save(&session, &prefix, false).unwrap();
    assert_fails(model.save(&session, &prefix, false), &["already exists"]);

    let later = open(Some(&prefix));
    let listing = |model: &Model| -> Vec<_> {
        model
            .files
            .checkpoint
            .iter()
            .flat_map(|c| c.entries())
            .map(|entry| (entry.name().to_owned(), entry.slices().len()))
            .collect()
    };
    assert_eq!(listing(&later), listing(&model));
    let restored = later.session(SessionOptions::default()).unwrap();
    assert_eq!(fetch(&restored, "out/word").unwrap(), [2.0, 3.0]);
    assert_eq!(fetch(&restored, "out/product").unwrap(), fetch(&session, "out/product").unwrap());
}

#[test]
fn a_saved_model_of_functions_gets_its_variables_tables_and_assets() {
    let model = Model::open(&fixture("runtime/objects"), None).unwrap();
    assert!(keys(&model).contains(&"first = scale/.ATTRIBUTES/VARIABLE_VALUE".into()), "{:?}", keys(&model));
    let [words, scores] =
        ["serving_default_words", "StatefulPartitionedCall"].map(|name| model.graph.find_output(name).unwrap());
    let feeds = [(words, Tensor::vector(vec![ByteString::from("one"), ByteString::from("zero")]))];
    let session = model.session(SessionOptions::default()).unwrap();
    assert_eq!(session.run(&feeds, &[scores], &[]).unwrap(), [Tensor::vector(vec![13f32, 2.0])]);
}
