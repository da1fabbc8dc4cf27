use serde_json::json;
use tensorferry_formats::tfrecord::{Compression, RecordReader};
use tensorferry_proto::{Event, GraphDef, Message, event::What};

use crate::{Desk, assert_has};

#[test]
fn describes_a_saved_model() {
    let document = Desk::new().json("inspect served");
    assert_eq!((&document["kind"], &document["tags"]), (&json!("SavedModel"), &json!(["serve"])));
    assert_eq!(document["outputs"], json!([{"name": "vectors:0", "dtype": "float32", "shape": [null, 2]}]));
    assert_eq!(document["convert"], "tensorferry convert served --input words:0 --output vectors:0 -o converted");
}

#[test]
fn counts_parameters_by_scope_and_finds_what_a_checkpoint_lacks() {
    let desk = Desk::new();
    let text = desk.run("inspect trained").out;
    assert_has(&text, "training folder");
    assert_has(&text, "training switch\n  training:0\n");
    assert_has(&text, "norm/ ");
    assert_has(&text, "36 parameters, 20 trainable");
    desk.run("ckpt rename trained other/m --drop norm/beta");
    assert_has(&desk.run("inspect trained --checkpoint other").out, "norm/beta  float32  [3]  the checkpoint lacks it");
}

#[test]
fn names_stay_text_and_unknown_ops_are_listed() {
    let desk = Desk::new();
    let name = "<script>&\\\"\\001";
    desk.write(
        "odd.pbtxt",
        format!(
            "node {{ name: \"{name}/a\" op: \"<Op>\" }} node {{ name: \"{name}/b\" op: \"<Op>\" input: \"{name}/a\" }}"
        ),
    );
    assert_eq!(desk.json("inspect odd.pbtxt")["unsupported_ops"][0]["op"], "<Op>");
    for file in ["odd.svg", "odd.html"] {
        assert!(!desk.run(&format!("inspect odd.pbtxt --draw {file}")).out.contains('\u{1}'));
        let drawing = desk.read(file);
        assert_has(&drawing, "&#60;script&#62;&#38;&#34;\u{fffd}");
        assert!(!drawing.contains("<script") && !drawing.contains("<Op"));
    }
}

#[test]
fn the_page_links_each_scope_to_its_picture() {
    let desk = Desk::new();
    desk.run("inspect trained --draw model.html");
    let page = desk.read("model.html");
    assert_has(&page, "<h2>hidden/ ");
    for link in page.split("href=\"#").skip(1) {
        assert_has(&page, &format!("<section id=\"{}\">", link.split('"').next().unwrap()));
    }
    desk.fails("inspect trained --draw model.html", "--force");
}

#[test]
fn the_event_file_holds_the_graph() {
    let desk = Desk::new();
    let nodes = desk.json("inspect served --events logs")["nodes"].clone();
    let records = RecordReader::open(&desk.path("logs/events.out.tfevents.0.tensorferry"), Compression::None).unwrap();
    let events: Vec<_> = records.map(|record| Event::decode(&record.unwrap()[..]).unwrap().what.unwrap()).collect();
    let [What::FileVersion(version), What::GraphDef(graph)] = &events[..] else { panic!("{events:?}") };
    assert_eq!((version.as_str(), json!(GraphDef::decode(&graph[..]).unwrap().node.len())), ("brain.Event:2", nodes));
}
