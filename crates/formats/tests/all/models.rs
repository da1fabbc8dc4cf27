use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use tensorferry_formats::{Checkpoint, ModelFiles, ModelKind};
use tensorferry_proto::tensor_info::Encoding;
use tensorferry_proto::{AssetFileDef, Message, MetaGraphDef, SavedModel, TensorInfo, text};
use zip::write::SimpleFileOptions;

use crate::{assert_fails, copy_of, fixture, save_step};

fn open(path: &Path) -> ModelFiles {
    ModelFiles::open(path, None).unwrap()
}

fn served() -> MetaGraphDef {
    open(&fixture("served")).meta_graph
}

fn save(folder: &Path, meta_graphs: Vec<MetaGraphDef>) {
    fs::write(folder.join("saved_model.pb"), SavedModel { saved_model_schema_version: 1, meta_graphs }.encode_to_vec())
        .unwrap();
}

#[test]
fn content_decides_the_kind_whatever_the_name() {
    let (folder, meta_graph) = (tempfile::tempdir().unwrap(), served());
    let graph = meta_graph.graph_def.clone().unwrap();
    let saved = SavedModel { saved_model_schema_version: 1, meta_graphs: vec![meta_graph.clone()] };
    let windows = format!("\u{feff}# größe\r\n{}", text::print(&graph).replace('\n', "\r\n"));
    let cases = [
        (graph.encode_to_vec(), ModelKind::GraphDef),
        (text::print(&graph).into(), ModelKind::GraphDef),
        (windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), ModelKind::GraphDef),
        (windows.into(), ModelKind::GraphDef),
        (meta_graph.encode_to_vec(), ModelKind::MetaGraph),
        (text::print(&meta_graph).into(), ModelKind::MetaGraph),
        (saved.encode_to_vec(), ModelKind::SavedModel),
        (text::print(&saved).into(), ModelKind::SavedModel),
    ];
    for (content, kind) in cases {
        fs::write(folder.path().join("model.pb"), content).unwrap();
        let files = open(&folder.path().join("model.pb"));
        assert_eq!((files.kind, files.graph_def()), (kind, &graph));
    }
}

#[test]
fn what_is_not_a_model_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let graph = served().graph_def.unwrap().encode_to_vec();
    let cases: [(&[u8], &str); 7] = [
        (b"", "model.pb is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "is a Git LFS pointer"),
        (b"\n<!DOCTYPE html>", "is a web page"),
        (b"\x89HDF\r\n\x1a\n", "is an HDF5 file"),
        (b"item {\n  id: 1\n}\n", "it is text, but not a graph: it starts with \"item {\""),
        (b"node {\n  name: x\n}\n", "line 2, column 9: expected a quoted string"),
        (&graph[..graph.len() / 2], "damaged or cut short"),
    ];
    for (content, expected) in cases {
        fs::write(folder.path().join("model.pb"), content).unwrap();
        assert_fails(ModelFiles::open(&folder.path().join("model.pb"), None), expected);
    }
    assert_fails(ModelFiles::open(&fixture("v2/model.ckpt.index"), None), "holds weights but no graph");
}

#[test]
fn a_named_checkpoint_wins_then_the_graphs_own_then_the_state_file() {
    let folder = copy_of("trained");
    let path = |name: &str| folder.path().join(name);
    let prefix = |model: &str, named: Option<&Path>| {
        ModelFiles::open(&path(model), named).unwrap().checkpoint.unwrap().prefix().to_owned()
    };
    save_step(&path("model.ckpt-7"), 7);
    fs::write(path("checkpoint"), "model_checkpoint_path: 'model.ckpt-7'").unwrap();
    assert_eq!(prefix("model.ckpt-2.meta", Some(&fixture("v2"))), fixture("v2/model.ckpt"));
    assert_eq!(prefix("model.ckpt-2.meta", None), path("model.ckpt-2"));
    assert_eq!(prefix("model.ckpt-2", None), path("model.ckpt-2"));
    assert_eq!(prefix("", None), path("model.ckpt-7"));
    assert_eq!(open(folder.path()).kind, ModelKind::TrainingFolder);
    fs::rename(path("model.ckpt-2.meta"), path("first.meta")).unwrap();
    assert_eq!(prefix("first.meta", None), path("model.ckpt-7"));
}

#[test]
fn tags_choose_among_the_graphs_of_a_saved_model() {
    let folder = tempfile::tempdir().unwrap();
    let tagged = |tags: &[&str]| {
        let mut meta_graph = served();
        meta_graph.meta_info_def.get_or_insert_default().tags = tags.iter().map(|tag| tag.to_string()).collect();
        meta_graph
    };
    let tags_of = |wanted: Option<&[String]>| {
        ModelFiles::open_tagged(folder.path(), None, wanted).map(|files| files.meta_graph.meta_info_def.unwrap().tags)
    };
    save(folder.path(), vec![tagged(&["serve", "gpu"]), tagged(&["serve"])]);
    assert_eq!(tags_of(None).unwrap(), ["serve"]);
    assert_eq!(tags_of(Some(&["gpu".into(), "serve".into()])).unwrap(), ["serve", "gpu"]);
    assert_fails(tags_of(Some(&["eval".into()])), "try: --tags \"serve,gpu\" or --tags \"serve\"");

    save(folder.path(), vec![tagged(&["train"]), tagged(&[])]);
    fs::write(folder.path().join("tfhub_module.pb"), [8, 3]).unwrap();
    assert!(tags_of(None).unwrap().is_empty());
    assert_eq!(open(folder.path()).kind, ModelKind::HubModule);
}

#[test]
fn an_asset_cannot_lead_out_of_the_models_folder() {
    assert_eq!(open(&fixture("served")).assets().unwrap()[0].path, fixture("served/assets/words.txt"));
    let folder = tempfile::tempdir().unwrap();
    let tensor_info = Some(TensorInfo { encoding: Some(Encoding::Name("vocabulary:0".into())), ..Default::default() });
    let asset_file_def = vec![AssetFileDef { tensor_info, filename: "../../private.txt".into() }];
    save(folder.path(), vec![MetaGraphDef { asset_file_def, ..served() }]);
    assert_fails(open(folder.path()).assets(), "leads outside");
}

fn write_zip(path: &Path, members: &[(&str, &[u8])]) {
    let mut zip = zip::ZipWriter::new(File::create(path).unwrap());
    for (name, content) in members {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap();
}

#[test]
fn archives_open_as_downloaded() {
    let folder = tempfile::tempdir().unwrap();
    let (tarball, zip) = (folder.path().join("model.tar.gz"), folder.path().join("model.zip"));
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(File::create(&tarball).unwrap(), Default::default()));
    tar.append_dir_all("model_2018_01_28", fixture("served")).unwrap();
    tar.into_inner().unwrap().finish().unwrap();
    let files = open(&tarball);
    let asset = files.assets().unwrap().remove(0).path;
    assert_eq!(fs::read_to_string(&asset).unwrap(), "zero\none\ntwo\n");
    drop(files);
    assert!(!asset.exists());
    assert_eq!(Checkpoint::open(&tarball).unwrap().read("embedding").unwrap().shape()[..], [3, 2]);

    let graph = served().graph_def.unwrap().encode_to_vec();
    write_zip(&zip, &[("m/a.pb", &graph), ("m/b.pb", &graph), ("__MACOSX/m/._a.pb", b"")]);
    assert_fails(ModelFiles::open(&zip, None), "several graphs: a.pb, b.pb");
    assert!(open(&zip.join("b.pb")).graph_file.ends_with("m/b.pb"));

    let bytes = fs::read(&tarball).unwrap();
    fs::write(&tarball, &bytes[..bytes.len() - 6]).unwrap();
    assert_fails(ModelFiles::open(&tarball, None), "cannot unpack");
}

#[test]
fn an_archive_cannot_write_elsewhere_or_without_bound() {
    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("model");
    for name in ["../escaped", &folder.path().join("escaped").to_string_lossy()] {
        write_zip(&archive, &[(name, b"x")]);
        assert_fails(ModelFiles::open(&archive, None), "leads outside the archive");
    }
    let mut header = tar::Header::new_gnu();
    header.set_path("model.pb").unwrap();
    header.set_size(1 << 40);
    header.set_cksum();
    fs::write(&archive, header.as_bytes()).unwrap();
    assert_fails(ModelFiles::open(&archive, None), "unpacks to more than 1 GiB");
}
