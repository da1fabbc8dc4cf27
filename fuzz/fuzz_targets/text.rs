//! The protobuf text format, and the saver's slice specifications.

#![no_main]

use tensorferry_formats::Slice;
use tensorferry_proto::{CheckpointState, GraphDef, SavedModel, text};

fn survives_printing<M: text::TextMessage>(data: &[u8]) {
    if let Ok(message) = text::parse::<M>(data) {
        let printed = text::print(&message);
        let again: M = text::parse(&printed).expect("what was printed parses");
        assert_eq!(text::print(&again), printed);
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    survives_printing::<GraphDef>(data);
    survives_printing::<SavedModel>(data);
    survives_printing::<CheckpointState>(data);
    let _ = Slice::parse_spec(&String::from_utf8_lossy(data));
});
