//! Ops that write files, and the limits on which files a model may touch.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tensorferry_formats::tfrecord::{Compression, RecordReader};
use tensorferry_graph::{Graph, Node, Output, PartialShape};
use tensorferry_proto::summary::value::Value as Content;
use tensorferry_proto::{Event, Message, event};
use tensorferry_runtime::{FileAccess, Session, SessionOptions};
use tensorferry_tensor::{Code, DType, Result, Tensor};

/// Builds a graph in which each op waits for the one before.
#[derive(Default)]
struct Program(Graph);

impl Program {
    fn value(&mut self, value: Tensor) -> Output {
        self.0.add_renamed(Node::constant("value", value)).into()
    }

    fn text(&mut self, text: impl AsRef<Path>) -> Output {
        self.value(Tensor::string(text.as_ref().to_str().unwrap()))
    }

    fn op(&mut self, op: &str, inputs: &[Output]) -> Output {
        let dtypes: Vec<_> = inputs.iter().map(|&input| self.0.dtype(input).unwrap()).collect();
        let mut node = Node::new(op, op, inputs.iter().copied()).with_input_types(&dtypes).unwrap();
        if op.contains("Dataset") {
            node = node.with("output_types", vec![DType::String]).with("output_shapes", vec![PartialShape::UNKNOWN]);
        }
        node.control.extend(self.0.nodes().map(|(id, _)| id));
        self.0.add_renamed(node).into()
    }

    fn run(&self, files: FileAccess) -> Result<()> {
        let session = Session::new(Arc::new(self.0.clone()), SessionOptions { files, ..SessionOptions::default() });
        session.run(&[], &[], &[self.0.nodes().next_back().unwrap().0]).map(drop)
    }
}

#[test]
fn files_are_written_only_where_that_is_allowed() {
    let folder = tempfile::tempdir().unwrap();
    let (note, records) = (folder.path().join("new/note.txt"), folder.path().join("lines.gz"));
    let mut program = Program::default();
    let [name, content, plain, target, gzip] =
        [&*note, "a\nb".as_ref(), "".as_ref(), &records, "GZIP".as_ref()].map(|text| program.text(text));
    let buffer = program.value(Tensor::scalar(0i64));
    program.op("WriteFile", &[name, content]);
    let lines = program.op("TextLineDataset", &[name, plain, buffer]);
    program.op("DatasetToTFRecord", &[lines, target, gzip]);

    assert_eq!(
        program.run(FileAccess::default().allow_read(folder.path())).unwrap_err().code(),
        Code::PermissionDenied
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    program.run(FileAccess::default().allow_write(folder.path())).unwrap();
    assert_eq!(fs::read(note).unwrap(), b"a\nb");
    assert_eq!(
        RecordReader::open(&records, Compression::Gzip).unwrap().map(Result::unwrap).collect::<Vec<_>>(),
        [b"a", b"b"]
    );
}

#[test]
fn a_refused_file_is_neither_read_nor_listed_nor_ignored() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("model/inner")).unwrap();
    fs::write(folder.path().join("other.txt"), "text").unwrap();
    for op in ["ReadFile", "MatchingFiles", "TextLineDataset"] {
        let mut program = Program::default();
        let name = program.text(folder.path().join(if op == "MatchingFiles" { "model/../*.txt" } else { "other.txt" }));
        if op == "TextLineDataset" {
            let (plain, buffer) = (program.text(""), program.value(Tensor::scalar(0i64)));
            let lines = program.op(op, &[name, plain, buffer]);
            let lenient = program.op("IgnoreErrorsDataset", &[lines]);
            program.op("DatasetToSingleElement", &[lenient]);
        } else {
            program.op(op, &[name]);
        }
        let error = program.run(FileAccess::default().allow_read(folder.path().join("model"))).unwrap_err();
        assert_eq!(error.code(), Code::PermissionDenied, "{op}: {error}");
        program.run(FileAccess::default().allow_read(folder.path())).unwrap();
    }
}

#[test]
fn the_summary_writer_makes_an_event_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut program = Program::default();
    let [logs, suffix, tag] = [folder.path(), ".v2".as_ref(), "loss".as_ref()].map(|text| program.text(text));
    let [limit, step, loss] =
        [Tensor::scalar(10), Tensor::scalar(7i64), Tensor::scalar(0.5f32)].map(|value| program.value(value));
    let writer = program.op("SummaryWriter", &[]);
    program.op("CreateSummaryFileWriter", &[writer, logs, limit, limit, suffix]);
    program.op("WriteScalarSummary", &[writer, step, tag, loss]);
    program.run(FileAccess::default().allow_write(folder.path())).unwrap();

    let file = folder.path().read_dir().unwrap().next().unwrap().unwrap();
    assert!(
        file.file_name().to_str().is_some_and(|name| name.starts_with("events.out.tfevents.") && name.ends_with(".v2"))
    );
    let records = RecordReader::open(&file.path(), Compression::None).unwrap();
    let events: Vec<_> = records.map(|record| Event::decode(&record.unwrap()[..]).unwrap()).collect();
    assert_eq!(events[0].what, Some(event::What::FileVersion("brain.Event:2".into())));
    let Some(event::What::Summary(summary)) = &events[1].what else { panic!("{events:?}") };
    assert_eq!(
        (events[1].step, &*summary.value[0].tag, &summary.value[0].value),
        (7, "loss", &Some(Content::SimpleValue(0.5)))
    );
}
