use std::fs;
use std::path::Path;

use tensorferry_formats::Checkpoint;

use crate::{assert_fails, copy_of, fixture, save_step};

/// The step of the checkpoint that `path` leads to, and whether the user is told something.
fn found(path: &Path) -> (i64, bool) {
    let checkpoint = Checkpoint::open(path).unwrap();
    (checkpoint.read("step").unwrap().to_i64().unwrap(), !checkpoint.notes().is_empty())
}

#[test]
fn every_spelling_gives_the_prefix() {
    let spellings = [
        "v2",
        "v2/checkpoint",
        "v2/model.ckpt",
        "v2/model.ckpt.",
        "v2/model.ckpt.index",
        "v2/model.ckpt.data-00001-of-00003",
    ];
    let v1 = ["v1", "v1/model.ckpt", "v1/model.ckpt-00002-of-00003", "v1/model.ckpt-?????-of-00003"];
    for spelling in spellings.into_iter().chain(v1) {
        assert_eq!(Checkpoint::open(&fixture(spelling)).unwrap().prefix(), fixture(&spelling[..2]).join("model.ckpt"));
    }
    assert_eq!(
        Checkpoint::open(&fixture("trained/model.ckpt-2.meta")).unwrap().prefix(),
        fixture("trained/model.ckpt-2")
    );
    assert_eq!(Checkpoint::open(&fixture("served")).unwrap().prefix(), fixture("served/variables/variables"));
}

#[test]
fn state_files_work_as_people_have_them() {
    let folder = tempfile::tempdir().unwrap();
    for step in [9, 10] {
        save_step(&folder.path().join(format!("größe-{step}")), step);
    }
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let state = |path: &str| format!("model_checkpoint_path: \"{path}\"\n").into_bytes();
    let cases = [
        (state("größe-9"), (9, false)),
        (state(r"gr\303\266\303\237e-9"), (9, false)),
        (state(&folder.path().join("größe-9").to_string_lossy()), (9, false)),
        ("\u{feff}# mine\r\nmodel_checkpoint_path: './größe-9'\r\n".into(), (9, false)),
        (utf16("\u{feff}model_checkpoint_path: \"größe-9\"\r\n"), (9, false)),
        (state("/home/author/run/größe-9"), (9, true)),
        (state(r"C:\\Users\\author\\gr\303\266\303\237e-9"), (9, true)),
        (state(r"C:\Users\author\größe-9"), (9, true)),
        (state(r"C:\new\train/größe-9"), (9, true)),
        (state("another-model"), (10, true)),
        ("model_checkpoint_path: {".into(), (10, true)),
    ];
    for (content, expected) in cases {
        fs::write(folder.path().join("checkpoint"), &content).unwrap();
        assert_eq!(found(folder.path()), expected, "{}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn a_state_file_cannot_lead_out_of_its_folder() {
    let root = tempfile::tempdir().unwrap();
    let (private, model) = (root.path().join("private/ckpt"), root.path().join("model"));
    save_step(&private, 1);
    fs::create_dir(&model).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(root.path().join("private"), model.join("link")).unwrap();
    for path in ["../private/ckpt", "link/ckpt", &private.to_string_lossy()] {
        fs::write(model.join("checkpoint"), format!("model_checkpoint_path: {path:?}")).unwrap();
        assert_fails(Checkpoint::open(&model), "which is not in its folder");
    }
}

#[test]
fn unrelated_checkpoints_in_one_folder_need_a_choice() {
    let folder = tempfile::tempdir().unwrap();
    ["generator", "discriminator"].iter().for_each(|name| save_step(&folder.path().join(name), 1));
    assert_fails(Checkpoint::open(folder.path()), "several checkpoints: discriminator, generator");
    assert_fails(Checkpoint::open(&folder.path().join("typo")), "its folder has discriminator, generator");
}

#[test]
fn a_missing_or_false_file_is_named() {
    let (v1, v2) = (copy_of("v1"), copy_of("v2"));
    fs::remove_file(v1.path().join("model.ckpt-00001-of-00003")).unwrap();
    assert_fails(Checkpoint::open(v1.path()), "model.ckpt-00001-of-00003");

    fs::write(v2.path().join("model.ckpt.data-00001-of-00003"), "version https://git-lfs.github.com/spec/v1\n")
        .unwrap();
    assert_fails(Checkpoint::open(v2.path()).unwrap().read("rows"), "00001-of-00003 is a Git LFS pointer");
    fs::remove_file(v2.path().join("model.ckpt.index")).unwrap();
    assert_fails(Checkpoint::open(&v2.path().join("model.ckpt")), "model.ckpt.index is missing");
}
