use serde_json::json;
use tensorferry_formats::{CheckpointWriter, npz};
use tensorferry_tensor::Tensor;

use crate::{Desk, assert_has};

#[test]
fn ls_shows_a_partitioned_variable_once() {
    let desk = Desk::new();
    assert_eq!(desk.json("ckpt ls v1")[1], json!({"name": "columns", "dtype": "float32", "shape": [4, 5, 2]}));
    assert_has(&desk.run("ckpt ls v2").out, "columns    float32    [4, 5, 2]  in 3 slices\n");
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let desk = Desk::new();
    desk.save("odd", &[("a\u{1b}[2J\n", 1)]);
    assert_has(&desk.run("ckpt ls odd").out, r"a\u{1b}[2J\n  float32");
}

#[test]
fn export_and_import_keep_every_bit() {
    let desk = Desk::new();
    for (source, file) in [("v1", "v1.npz"), ("v2", "v2.npz"), ("trained", "trained.safetensors")] {
        desk.run(&format!("ckpt export {source} {file}"));
        desk.run(&format!("ckpt import {file} back/{source}"));
        desk.run(&format!("ckpt diff {source} back/{source} --exit-code"));
    }
    desk.fails("ckpt export v1 v1.npz", "--force");
    desk.fails("ckpt import v1.npz back/v1", "--force");
}

#[test]
fn export_says_what_a_format_cannot_hold() {
    let desk = Desk::new();
    desk.fails("ckpt export v2 out.safetensors", "safetensors has no type for \"string\"");
    desk.fails("ckpt export objects out.npz", "iterator/.ATTRIBUTES/ITERATOR_STATE");
    desk.fails("ckpt export v2 out.bin", ".npz or .safetensors");
    desk.run("ckpt export objects out.npz --drop ITERATOR");
    assert_eq!(npz::read(&desk.path("out.npz")).unwrap().len(), 3);
}

#[test]
fn diff_names_each_kind_of_difference() {
    let desk = Desk::new();
    let (ones, integer) = (Tensor::vector(vec![1f32; 3]), Tensor::vector(vec![1; 3]));
    let first = [("dtype", &ones), ("gone", &ones), ("same", &ones), ("shape", &ones), ("values", &ones)];
    let changed = Tensor::vector(vec![1f32, 1.5, 0.75]);
    let second =
        [("dtype", &integer), ("new", &ones), ("same", &ones), ("shape", &Tensor::scalar(1f32)), ("values", &changed)];
    for (prefix, tensors) in [("first", first), ("second", second)] {
        let mut writer = CheckpointWriter::create(&desk.path(prefix), false).unwrap();
        tensors.iter().for_each(|(name, tensor)| writer.add(name, tensor).unwrap());
        writer.finish().unwrap();
    }
    let differences = json!([
        {"name": "dtype", "change": "dtype", "first": "float32", "second": "int32"},
        {"name": "gone", "change": "only_in_first"},
        {"name": "new", "change": "only_in_second"},
        {"name": "shape", "change": "shape", "first": [3], "second": []},
        {"name": "values", "change": "values", "differing": 2, "of": 3, "largest": 0.5},
    ]);
    assert_eq!(desk.json("ckpt diff first second"), json!({"identical": 1, "differences": differences}));
    desk.fails("ckpt diff first second --exit-code", "differ");
}

#[test]
fn completions_know_the_subcommands_and_their_flags() {
    assert_has(&Desk::new().run("completions bash").out, "--strip-slots");
}

#[test]
fn a_variant_is_listed_but_is_no_difference() {
    let printed = Desk::new().run("ckpt diff objects objects --exit-code").out;
    assert_has(&printed, "0 differences, 3 identical tensors, 1 not compared");
}
