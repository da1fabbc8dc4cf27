//! Replays what fixtures/scripts/make_input_cases.py recorded from TensorFlow 1.15.5.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value as Json;
use tensorferry_formats::tfrecord::{Compression, RecordReader};
use tensorferry_graph::{Graph, Node, tensor_from_proto};
use tensorferry_ops::{Facts, evaluate};
use tensorferry_proto::summary::value::Value as Content;
use tensorferry_proto::{Bytes, Example, GraphDef, Message, Summary, TensorProto, feature};
use tensorferry_runtime::{FileAccess, RunOptions, Session, SessionOptions};
use tensorferry_tensor::{DType, Tensor};

use super::fixture;

pub(super) struct Case {
    name: String,
    pub(super) graph: Arc<Graph>,
    steps: Vec<Json>,
    values: Vec<Bytes>,
}

impl Case {
    fn decode(record: Vec<u8>) -> Self {
        let features = Example::decode(Bytes::from(record)).unwrap().features.unwrap().feature;
        let list = |key: &str| match &features[key].kind {
            Some(feature::Kind::BytesList(list)) => list.value.clone(),
            other => panic!("{key} is {other:?}"),
        };
        Self {
            name: String::from_utf8(list("name")[0].to_vec()).unwrap(),
            graph: Arc::new(Graph::from_proto(&GraphDef::decode(list("graph").remove(0)).unwrap()).unwrap()),
            steps: serde_json::from_slice(&list("steps")[0]).unwrap(),
            values: list("values"),
        }
    }

    /// Describes each step that differs from TensorFlow, or from what the shape rules say.
    fn faults(&self) -> Vec<String> {
        let files = FileAccess::default().in_model_folder(fixture("data")).allow_read(fixture(""));
        let options = SessionOptions { files, threads: 1, ..SessionOptions::default() };
        let everything = self.graph.needed(self.graph.nodes().map(|(id, _)| id), |_| false);
        let facts = Facts::infer(&self.graph, &options.registry, &everything, HashMap::new());
        let session = Session::new(self.graph.clone(), options);
        let run = RunOptions { timeout: Some(Duration::from_secs(30)), ..RunOptions::default() };
        let mut expected =
            self.values.iter().map(|bytes| tensor_from_proto(&TensorProto::decode(bytes.clone()).unwrap()).unwrap());
        let mut faults = Vec::new();
        for (number, step) in self.steps.iter().enumerate() {
            let names = |key: &str| step[key].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
            let fetches: Vec<_> = names("fetches").map(|name| self.graph.find_output(name).unwrap()).collect();
            let targets: Vec<_> = names("targets").map(|name| self.graph.find_node(name).unwrap()).collect();
            let wanted: Vec<_> =
                expected.by_ref().take(if step["error"].is_null() { fetches.len() } else { 0 }).collect();
            let fault = match (session.run_with(&run, &[], &fetches, &targets), step["error"].as_str()) {
                (Err(error), Some(code)) if format!("{:?}", error.code()) == code => continue,
                (Err(error), _) => format!("{error:?}"),
                (Ok(values), Some(_)) => format!("gave {values:?}"),
                (Ok(values), None) => {
                    let fits = |(&fetch, value): (_, &Tensor)| {
                        facts.get(fetch).is_none_or(|fact| fact.partial_shape().admits(value.shape()))
                    };
                    match values.iter().zip(&wanted).find(|(value, wanted)| !self.agree(value, wanted)) {
                        Some((value, wanted)) => format!("gave {value:?}, not {wanted:?}"),
                        None if fetches.iter().zip(&values).all(fits) => continue,
                        None => "contradicts a shape rule".to_owned(),
                    }
                }
            };
            faults.push(format!("{}, step {number} {step}: {fault}", self.name));
        }
        faults
    }

    fn agree(&self, value: &Tensor, wanted: &Tensor) -> bool {
        match (self.name.as_str(), wanted.dtype()) {
            ("summaries", _) => summary(value) == summary(wanted),
            ("sound", DType::F32) if value.shape() == wanted.shape() => {
                let mut pairs = value.to_f64s().unwrap().into_iter().zip(wanted.to_f64s().unwrap());
                pairs.all(|(value, wanted)| (value - wanted).abs() <= 1e-6 * (1.0 + wanted.abs()))
            }
            _ => value == wanted,
        }
    }
}

/// A summary with pixels in place of its PNG files, whose bytes depend on the compressor.
fn summary(serialized: &Tensor) -> Summary {
    let mut summary = Summary::decode(serialized.item::<Bytes>().unwrap()).unwrap();
    for entry in &mut summary.value {
        if let Some(Content::Image(image)) = &mut entry.value {
            let node = Node::new("pixels", "DecodePng", []);
            let decoder = tensorferry_ops::builtin().instantiate(&node).unwrap();
            let pixels = evaluate(&*decoder, &node, vec![Tensor::string(&image.encoded_image_string)]).unwrap();
            image.encoded_image_string = Bytes::copy_from_slice(pixels[0].as_bytes().unwrap());
        }
    }
    summary
}

pub(super) fn cases(topic: &str) -> Vec<Case> {
    let records = RecordReader::open(&fixture(&format!("{topic}.cases")), Compression::Gzip).unwrap();
    records.map(|record| Case::decode(record.unwrap())).collect()
}

fn replay(topic: &str) {
    let cases = cases(topic);
    let faults: Vec<_> = cases.iter().flat_map(Case::faults).collect();
    assert!(!cases.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn images_sound_and_summaries() {
    replay("media");
}

#[test]
fn examples_csv_and_raw_bytes() {
    replay("parsing");
}

#[test]
fn datasets() {
    replay("pipelines");
}

#[test]
fn queues_and_readers() {
    replay("queues");
}

#[test]
fn lookup_tables() {
    replay("tables");
}

#[test]
fn strings_and_hashes() {
    replay("text");
}
