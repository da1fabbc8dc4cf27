use std::fs;

use tensorferry_runtime::FileAccess;
use tensorferry_tensor::Code;

use super::*;

/// Runs an op of the saver on the key `key` under a prefix.
fn run(op: &str, prefix: &Path, files: &FileAccess) -> Result<Vec<Tensor>> {
    let mut net = Net::default();
    let path = net.constant(Tensor::string(prefix.to_str().unwrap()));
    let [names, slices] = ["key", ""].map(|text| net.constant(Tensor::string(text).reshape([1]).unwrap()));
    let value = net.float(4.0);
    let node = match op {
        "Save" => net.op(op, &[path, names, value]),
        "SaveV2" => net.op(op, &[path, names, slices, value]),
        "Restore" => net.with(op, &[path, names], &[("dt", DType::F32.into())]),
        _ => net.with(op, &[path, names, slices], &[("dtypes", vec![DType::F32].into())]),
    };
    let fetches = if op.starts_with("Restore") { vec![node] } else { Vec::new() };
    net.session_with(SessionOptions { files: files.clone(), ..Default::default() }).run(&[], &fetches, &[node.node])
}

#[track_caller]
fn assert_denied(op: &str, prefix: &Path, files: &FileAccess) {
    assert_eq!(run(op, prefix, files).unwrap_err().code(), Code::PermissionDenied, "{op} {}", prefix.display());
}

#[test]
fn ops_touch_only_the_folders_that_are_allowed() {
    let root = tempfile::tempdir().unwrap();
    let (inside, outside) = (root.path().join("in"), root.path().join("in-name-only"));
    let (reading, writing) =
        (FileAccess::default().in_model_folder(&inside), FileAccess::default().allow_write(&inside));
    for (save, restore) in [("SaveV2", "RestoreV2"), ("Save", "Restore")] {
        assert_denied(save, &inside.join(save), &FileAccess::default());
        assert_denied(save, &inside.join(save), &reading);
        run(save, &inside.join(save), &writing).unwrap();
        assert_eq!(run(restore, &inside.join(save), &writing).unwrap(), [float(4.0)]);
        assert_eq!(run(restore, Path::new(save), &reading).unwrap(), [float(4.0)]);
        assert_denied(restore, &inside.join(save), &FileAccess::default());

        run(save, &outside.join(save), &FileAccess::unrestricted()).unwrap();
        for folder in [outside.clone(), inside.join("../in-name-only"), inside.join("absent/../../in-name-only")] {
            assert_denied(restore, &folder.join(save), &reading);
            assert_denied(save, &folder.join("new"), &writing);
        }
    }
    // The folder as a prefix would put `in.index` beside it.
    assert_denied("SaveV2", &inside, &writing);
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2);
}

#[cfg(unix)]
#[test]
fn links_do_not_lead_outside() {
    use std::os::unix::fs::symlink;
    let root = tempfile::tempdir().unwrap();
    let (inside, outside) = (root.path().join("in"), root.path().join("out"));
    run("SaveV2", &outside.join("private"), &FileAccess::unrestricted()).unwrap();
    fs::create_dir(&inside).unwrap();
    symlink(&outside, inside.join("folder")).unwrap();
    symlink(outside.join("absent"), inside.join("dangling")).unwrap();
    for ending in ["index", "data-00000-of-00001"] {
        symlink(outside.join("private").with_extension(ending), inside.join("files").with_extension(ending)).unwrap();
    }
    let files = FileAccess::default().allow_write(&inside);
    for prefix in ["folder/private", "files"] {
        assert_denied("RestoreV2", &inside.join(prefix), &files);
        assert_denied("SaveV2", &inside.join(prefix), &files);
    }
    assert_denied("Save", &inside.join("dangling"), &files);
}
