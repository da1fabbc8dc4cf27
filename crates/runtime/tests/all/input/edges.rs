//! Damaged input, and what TensorFlow 1.15 itself gets wrong and so cannot be recorded.

use std::sync::Arc;

use tensorferry_graph::{Graph, Node, Output};
use tensorferry_ops::{Outputs, Philox, Sampler, evaluate};
use tensorferry_runtime::{Session, SessionOptions};
use tensorferry_tensor::{ByteString, Code, DType, Result, Tensor};

use super::recorded::cases;

fn run(node: Node, inputs: Vec<Tensor>) -> Result<Outputs> {
    let node = node.with_input_types(&inputs.iter().map(Tensor::dtype).collect::<Vec<_>>())?;
    evaluate(&*tensorferry_ops::builtin().instantiate(&node)?, &node, inputs)
}

fn op(name: &str) -> Node {
    Node::new("node", name, [])
}

/// Cuts or changes strings, and replaces integers with small ones.
fn damage(tensor: &Tensor, random: &mut Sampler) -> Tensor {
    let mut tensor = tensor.clone();
    let at = random.below(tensor.len());
    if let Some(string) = tensor.as_slice_mut::<ByteString>().ok().and_then(|strings| strings.get_mut(at)) {
        let (mut bytes, at) = (string.to_vec(), random.below(string.len()));
        match bytes.get_mut(at) {
            Some(byte) if random.below(4) > 0 => *byte ^= 1 << random.below(8),
            _ => bytes.truncate(at),
        }
        *string = bytes.into();
    } else if let Some(mut values) = tensor.to_i64s().ok().filter(|values| !values.is_empty()) {
        values[at] = random.below(12) as i64 - 3;
        return Tensor::from_i64s(tensor.dtype(), tensor.shape(), &values).unwrap_or(tensor);
    }
    tensor
}

#[test]
fn damaged_input_gives_a_value_or_a_plain_error() {
    let (mut random, mut refused) = (Sampler::from(Philox::seeded(1, 2)), 0);
    for case in ["media", "parsing", "text"].into_iter().flat_map(cases) {
        for (_, node) in case.graph.nodes().filter(|(_, node)| !node.inputs.is_empty()) {
            let constant = |input: &Output| case.graph[input.node].attr::<Tensor>("value").ok();
            let Some(inputs) = node.inputs.iter().map(constant).collect::<Option<Vec<_>>>() else { continue };
            for _ in 0..12 {
                let (mut inputs, victim) = (inputs.clone(), random.below(inputs.len()));
                inputs[victim] = damage(&inputs[victim], &mut random);
                if let Err(error) = run(node.clone(), inputs) {
                    assert_ne!(error.code(), Code::Internal, "{node}: {error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(refused > 500, "only {refused} inputs were refused");
}

#[test]
fn an_absurd_declared_size_is_refused() {
    let jpeg = [&b"\xff\xd8\xff\xc0\0\x0b\x08\xff\0\xff\0\x01\x01\x11\0"[..], b"\xff\xda\0\x08\x01\x01\0\0\x3f\0"];
    let bmp =
        [&b"BM\0\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0"[..], &[0xff, 0xff, 0xff, 0x7f].repeat(2), b"\x01\0\x18\0\0\0\0\0"];
    let gif = [&b"GIF89a\xff\xff\xff\xff\x80\0\0\0\0\0\xff\xff\xff"[..], b",\0\0\0\0\xff\xff\xff\xff\0\x02\x01\x44\0;"];
    for (file, cause) in [(jpeg.concat(), "2^29"), (bmp.concat(), "2^29"), (gif.concat(), "GIF")] {
        let error = run(op("DecodeGif"), vec![Tensor::string(file)]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn each_channel_has_its_own_spectrogram() {
    let spectrogram = |channels: usize, samples: Vec<f32>| {
        let audio = Tensor::from_vec([samples.len() / channels, channels], samples).unwrap();
        run(op("AudioSpectrogram").with("window_size", 6i64).with("stride", 3i64), vec![audio]).unwrap().remove(0)
    };
    let samples = || (0..40).map(|index| (index as f32).sin());
    let stereo = spectrogram(2, samples().collect());
    for channel in 0..2 {
        assert_eq!(
            stereo.rows(channel..channel + 1).unwrap(),
            spectrogram(1, samples().skip(channel).step_by(2).collect())
        );
    }
}

#[test]
fn a_table_may_be_initialized_again_with_the_same_entries_only() {
    let table =
        run(op("HashTableV2").with("key_dtype", DType::I32).with("value_dtype", DType::I32), vec![]).unwrap().remove(0);
    let initialize = |keys: [i32; 2], values: [i32; 2]| {
        run(op("InitializeTableV2"), vec![table.clone(), Tensor::vector(keys.into()), Tensor::vector(values.into())])
    };
    initialize([1, 2], [3, 4]).unwrap();
    initialize([2, 1], [4, 3]).unwrap();
    assert_eq!(initialize([1, 2], [3, 5]).unwrap_err().code(), Code::FailedPrecondition);
}

#[test]
fn a_deep_pipeline_runs_or_is_refused_without_overflowing_the_stack() {
    let only_element = |stages: usize| {
        let mut graph = Graph::default();
        let one = graph.add_renamed(Node::constant("one", Tensor::scalar(1i64))).output(0);
        let mut add = |op, inputs: &[Output]| {
            let typed = Node::new(op, op, inputs.iter().copied()).with("output_types", vec![DType::I64]);
            let shapes = vec![tensorferry_graph::PartialShape::UNKNOWN];
            graph.add_renamed(typed.with("Toutput_types", vec![DType::I64]).with("output_shapes", shapes)).output(0)
        };
        let source = add("TensorDataset", &[one]);
        let dataset = (0..stages).fold(source, |dataset, _| add("ShuffleDataset", &[dataset, one, one, one]));
        let element = add("DatasetToSingleElement", &[dataset]);
        Session::new(Arc::new(graph), SessionOptions::default()).run(&[], &[element], &[])
    };
    assert_eq!(only_element(500).unwrap(), [Tensor::scalar(1i64)]);
    assert_eq!(only_element(600).unwrap_err().code(), Code::ResourceExhausted);
}
