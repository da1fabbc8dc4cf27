//! Writes `docs/ops.md` from the registry when `UPDATE_DOCS` is set, and otherwise checks that it is current.

use std::path::Path;
use std::{env, fs};

use tensorferry_ops::{Registry, builtin};

const WIDTH: usize = 120;

type Register = fn(&mut Registry);

const FAMILIES: [(&str, Register); 7] = [
    ("Sources, variables, control flow, containers and checkpoints", tensorferry_ops_state::register),
    ("Arithmetic, reductions, random numbers and optimizers", tensorferry_ops_math::register),
    ("Moving data, dense and sparse", tensorferry_ops_array::register),
    ("Neural networks and images", tensorferry_ops_nn::register),
    ("Linear algebra and Fourier transforms", tensorferry_ops_linalg::register),
    ("Quantized graphs", tensorferry_ops_math::register_quantized),
    ("Input pipelines, strings, tables and codecs", tensorferry_ops_input::register),
];

fn paragraph(names: &[&str]) -> String {
    let mut lines = vec![String::new()];
    for name in names {
        match lines.last_mut() {
            Some(line) if line.len() + name.len() + 3 <= WIDTH => line.push_str(&format!(" `{name}`")),
            _ => lines.push(format!(" `{name}`")),
        }
    }
    lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_list_of_ops_is_current() {
    let all = builtin().names();
    let mut page = format!(
        "# Ops\n\n\
         The runtime has {} of TensorFlow's ops. `tensorferry inspect` lists those that a model uses and the runtime\n\
         lacks; they fail only the jobs that need them. A dtype or attribute that a listed op does not handle is an\n\
         error that says \"unsupported\".\n\n\
         This page is generated: `UPDATE_DOCS=1 cargo test -p tensorferry-ops --test docs`.\n",
        all.len()
    );
    let mut listed = Vec::new();
    for (title, register) in FAMILIES {
        let mut family = Registry::default();
        register(&mut family);
        page += &format!("\n## {title}\n\n{}\n", paragraph(&family.names()));
        listed.extend(family.names());
    }
    listed.sort_unstable();
    let twice: Vec<_> = listed.windows(2).filter(|pair| pair[0] == pair[1]).collect();
    assert!(twice.is_empty(), "in two families: {twice:?}");
    assert!(listed == all, "a family of the registry is missing from FAMILIES");

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs/ops.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    let current = fs::read_to_string(path).unwrap().replace('\r', "") == page;
    assert!(current, "docs/ops.md is out of date: run this test with UPDATE_DOCS=1");
}
