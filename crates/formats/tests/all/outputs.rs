use std::fs;
use std::io::Write;

use tensorferry_formats::output::{OutputFile, OutputFolder, ensure_apart, write_file};

use crate::{assert_fails, names_in};

#[test]
fn an_output_that_is_given_up_leaves_nothing() {
    let root = tempfile::tempdir().unwrap();
    OutputFile::create(&root.path().join("new/deep/file"), false).unwrap().write_all(&[1; 1 << 20]).unwrap();
    OutputFolder::create(&root.path().join("new/folder"), false).unwrap().write("file", "x").unwrap();
    assert!(names_in(root.path()).is_empty());
}

#[test]
fn a_file_is_replaced_only_by_force() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("file");
    let late = OutputFile::create(&path, false).unwrap();
    write_file(&path, b"first", false).unwrap();
    assert_fails(late.commit(), "already exists");
    assert_fails(write_file(&path, b"second", false), "--force");
    assert_eq!(fs::read(&path).unwrap(), b"first");
    write_file(&path, b"third", true).unwrap();
    assert_eq!((fs::read(&path).unwrap(), names_in(root.path()).len()), (b"third".into(), 1));
    assert_fails(write_file(root.path(), b"", true), "not a regular file");
}

#[test]
fn a_folder_is_replaced_only_by_force_or_when_empty() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("out");
    let write = |name: &str, force: bool| {
        let folder = OutputFolder::create(&path, force)?;
        folder.write(name, "x")?;
        folder.commit()
    };
    fs::create_dir(&path).unwrap();
    write("first", false).unwrap();
    assert_fails(write("second", false), "already exists");
    write("third", true).unwrap();
    assert_eq!((names_in(root.path()), names_in(&path)), (vec!["out".into()], vec!["third".into()]));
}

#[test]
fn force_does_not_extend_to_the_inputs() {
    let root = tempfile::tempdir().unwrap();
    let inputs = [root.path().join("model/graph.pb")];
    write_file(&inputs[0], b"", false).unwrap();
    for output in ["", "model", "model/../model/graph.pb"] {
        assert_fails(ensure_apart(&root.path().join(output), &inputs), "would replace the input");
    }
    ensure_apart(&root.path().join("model/other.pb"), &inputs).unwrap();
}
