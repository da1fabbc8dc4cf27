//! The commands, run as a user runs them.

mod ckpt;
mod convert_rust;
#[cfg(unix)]
mod crashes;
mod exec;
mod inspect;
mod pairing;
mod rename;
mod repack;
mod run;
mod seed;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;
use tensorferry_formats::{Checkpoint, CheckpointWriter, npz};
use tensorferry_tensor::Tensor;

const PROGRAM: &str = env!("CARGO_BIN_EXE_tensorferry");

/// A scratch folder with a copy of the checkpoint fixtures, in which commands run.
struct Desk(TempDir);

/// What a command printed.
struct Printed {
    out: String,
    err: String,
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_tree(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

impl Desk {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        copy_tree(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/checkpoints"), folder.path());
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split at its spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.current_dir(self.0.path()).args(line.split(' ')).env_remove("TENSORFERRY_RUN_SEED");
        command
    }

    #[track_caller]
    fn expect(&self, status: i32, line: &str) -> Printed {
        let Output { status: got, stdout, stderr } = self.command(line).output().unwrap();
        let printed = Printed { out: String::from_utf8(stdout).unwrap(), err: String::from_utf8(stderr).unwrap() };
        assert_eq!(got.code(), Some(status), "{line}\n{}{}", printed.out, printed.err);
        printed
    }

    #[track_caller]
    fn run(&self, line: &str) -> Printed {
        self.expect(0, line)
    }

    #[track_caller]
    fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).out).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, expected: &str) {
        assert_has(&self.expect(1, line).err, expected);
    }

    /// A checkpoint of zeros with these names and lengths.
    fn save(&self, prefix: &str, tensors: &[(&str, usize)]) {
        let mut writer = CheckpointWriter::create(&self.path(prefix), true).unwrap();
        tensors.iter().for_each(|&(name, length)| writer.add(name, &Tensor::vector(vec![0f32; length])).unwrap());
        writer.finish().unwrap();
    }

    fn open(&self, checkpoint: &str) -> Checkpoint {
        Checkpoint::open(&self.path(checkpoint)).unwrap()
    }

    fn keys(&self, checkpoint: &str) -> Vec<String> {
        self.open(checkpoint).entries().iter().map(|entry| entry.name().into()).collect()
    }

    /// Checks that `model` computes what TensorFlow computed with the `trained` fixture.
    #[track_caller]
    fn assert_computes_as_trained(&self, model: &str) {
        let expected = npz::read(&self.path("trained/expected.npz")).unwrap();
        npz::write(&self.path("feeds.npz"), &expected[..1], true).unwrap();
        self.run(&format!("run {model} --feeds feeds.npz --fetch head/y --out y.npz --force"));
        let got = npz::read(&self.path("y.npz")).unwrap()[0].1.to_f64s().unwrap();
        let want = expected[1].1.to_f64s().unwrap();
        assert!(
            got.len() == want.len() && got.iter().zip(&want).all(|(a, b)| (a - b).abs() < 1e-5),
            "{got:?} against {want:?}"
        );
    }
}

#[track_caller]
fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in:\n{text}");
}
