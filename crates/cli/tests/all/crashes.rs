//! After a kill or a full disk, the input is intact and the output is whole or absent.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::{Desk, PROGRAM, assert_has};

fn with_large_checkpoint() -> Desk {
    let desk = Desk::new();
    desk.save("large/model", &[("a", 1 << 18), ("b", 1 << 19), ("c", 1 << 18)]);
    desk.run("ckpt export large large.npz");
    desk
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        if path.is_dir() {
            contents(&path).into_iter().chain([(path, Vec::new())]).collect()
        } else {
            vec![(path.clone(), fs::read(path).unwrap())]
        }
    };
    entries.flat_map(read).collect()
}

/// A limit on the size of files fails a write as a full disk does, and needs no privilege.
#[test]
fn a_full_disk_changes_nothing() {
    let desk = with_large_checkpoint();
    let before = contents(&desk.path(""));
    for line in [
        "ckpt rename large out/model --regex a z",
        "ckpt rename large --in-place --regex a z",
        "ckpt rename trained --in-place --preset slim --meta --state",
        "ckpt rename large v2/model.ckpt --force",
        "ckpt export large out.safetensors",
        "ckpt export large large.npz --force",
        "ckpt import large.npz out/model",
        "freeze trained --output head/y -o out.pb",
        "export trained --output head/y -o v1 --force",
    ] {
        let mut limited = Command::new("sh");
        limited.current_dir(desk.path("")).args(["-c", "trap '' XFSZ; ulimit -f 2; exec \"$@\"", "sh", PROGRAM]);
        let output = limited.args(line.split(' ')).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{line}: {message}");
        assert_has(&message, "cannot write");
        assert!(message.starts_with("error:") && contents(&desk.path("")) == before, "{line}: {message}");
    }
}

/// The kills are spread over the length of one whole run. What is asserted holds wherever they land.
#[test]
fn a_kill_leaves_the_old_or_the_new_checkpoint() {
    const KILLS: u32 = 20;
    let desk = with_large_checkpoint();
    let start = Instant::now();
    desk.run("ckpt rename large --in-place");
    let length = start.elapsed();
    for round in 0..KILLS {
        for target in ["--in-place".into(), format!("out{round}/model")] {
            let old = desk.keys("large/model");
            let mut command = desk.command(&format!("ckpt rename large/model {target} --regex $ x"));
            let mut child = command.stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(length * round / KILLS);
            child.kill().unwrap();
            child.wait().unwrap();

            let new: Vec<String> = old.iter().map(|key| format!("{key}x")).collect();
            let now = desk.keys("large/model");
            assert!(now == old || (now == new && target == "--in-place"), "{now:?}");
            let written = desk.path(&format!("{target}.index")).exists().then_some(target.as_str());
            assert!(written.is_none_or(|prefix| desk.keys(prefix) == new));
            for checkpoint in written.into_iter().chain(["large/model"]).map(|prefix| desk.open(prefix)) {
                checkpoint.entries().iter().for_each(|entry| drop(checkpoint.read(entry.name()).unwrap()));
            }
        }
    }
}
