//! From what a user named to the file that holds the graph.

use std::path::{Path, PathBuf};

use tensorferry_tensor::{Result, error};

use super::decode::may_be_graph;
use crate::checkpoint::locate::{self, listed, meta_graph_path};
use crate::files::{folder_of, name_of, names_in};

const SAVED_MODEL_FILES: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];
/// Links can make folders nest without end.
const MAX_DESCENT: usize = 8;

pub(super) struct Found {
    pub file: PathBuf,
    /// The checkpoint that led to the file.
    pub checkpoint: Option<PathBuf>,
    pub is_folder: bool,
}

/// `named` is the checkpoint that the user chose, if any.
pub(super) fn find_graph(path: &Path, named: Option<&Path>, notes: &mut Vec<String>) -> Result<Found> {
    if path.is_dir() {
        let folder = innermost_folder(path, notes);
        let checkpoint = match named {
            _ if saved_model_in(&folder).is_some() => None,
            Some(prefix) if folder_of(prefix).canonicalize().ok() == folder.canonicalize().ok() => Some(prefix.into()),
            Some(_) => locate::latest_in(&folder, &mut Vec::new()).ok().flatten(),
            None => match locate::latest_in(&folder, notes) {
                // A frozen graph is often published with the state file of a checkpoint that is not.
                Err(error) if error.code() == tensorferry_tensor::Code::NotFound => {
                    notes.push(format!("no checkpoint is used: {}", error.root_cause()));
                    None
                }
                other => other?,
            },
        };
        return in_folder(&folder, checkpoint, notes);
    }
    if name_of(path) == "tfhub_module.pb" {
        return in_folder(folder_of(path), None, notes);
    }
    if !name_of(path).ends_with(".meta")
        && let Ok(prefix) = locate::prefix_of(path, notes)
    {
        return in_folder(folder_of(&prefix), Some(prefix.clone()), notes);
    }
    match [path.to_owned(), meta_graph_path(path)].into_iter().find(|file| file.exists()) {
        Some(file) => Ok(Found { file, checkpoint: None, is_folder: false }),
        None => {
            let error = error!(NotFound, "there is no model at {}", path.display());
            let mut others = names_in(folder_of(path));
            others.retain(|name| name.ends_with(".meta") || may_be_graph(&path.with_file_name(name)));
            Err(if others.is_empty() { error } else { error.hint(format!("its folder has {}", listed(&others))) })
        }
    }
}

fn saved_model_in(folder: &Path) -> Option<PathBuf> {
    SAVED_MODEL_FILES.iter().map(|name| folder.join(name)).find(|file| file.exists())
}

/// Steps into a folder's only subfolder, or into the highest version of a serving folder.
pub(crate) fn innermost_folder(folder: &Path, notes: &mut Vec<String>) -> PathBuf {
    let mut folder = folder.to_owned();
    for _ in 0..MAX_DESCENT {
        let (folders, files): (Vec<String>, Vec<String>) =
            names_in(&folder).into_iter().partition(|name| folder.join(name).is_dir());
        let is_model_file = |name: &String| {
            let file = folder.join(name);
            name == "checkpoint"
                || name.ends_with(".meta")
                || name.ends_with(".index")
                || name.contains(".ckpt")
                || may_be_graph(&file)
        };
        let versions: Option<Vec<u64>> = folders.iter().map(|name| name.parse().ok()).collect();
        let inner = match (&folders[..], versions) {
            _ if files.iter().any(is_model_file) => break,
            ([only], _) => only,
            ([_, ..], Some(versions)) => {
                let highest = folders
                    .iter()
                    .zip(versions)
                    .max_by_key(|(_, version)| *version)
                    .map_or(&folders[0], |(name, _)| name);
                notes.push(format!(
                    "using {}, the highest of {} versions",
                    folder.join(highest).display(),
                    folders.len()
                ));
                highest
            }
            _ => break,
        };
        folder.push(inner);
    }
    folder
}

fn in_folder(folder: &Path, checkpoint: Option<PathBuf>, notes: &mut Vec<String>) -> Result<Found> {
    let found = |file| Ok(Found { file, checkpoint: checkpoint.clone(), is_folder: true });
    if let Some(file) =
        checkpoint.as_deref().map(meta_graph_path).filter(|file| file.exists()).or_else(|| saved_model_in(folder))
    {
        return found(file);
    }
    if name_of(folder) == "variables"
        && let Some(file) = saved_model_in(folder_of(folder))
    {
        return found(file);
    }
    let names = names_in(folder);
    let prefixes: Vec<String> = names.iter().filter_map(|name| Some(name.strip_suffix(".meta")?.to_owned())).collect();
    let mut graphs: Vec<String> = names.iter().filter(|name| may_be_graph(&folder.join(name))).cloned().collect();
    let name = match (locate::latest_of(&prefixes), &graphs[..]) {
        (Some(prefix), _) => format!("{prefix}.meta"),
        (None, [only]) if prefixes.is_empty() => only.clone(),
        (None, _) if checkpoint.is_some() && graphs.iter().any(|name| name == "graph.pbtxt") => "graph.pbtxt".into(),
        (None, []) if prefixes.is_empty() => {
            let error = error!(NotFound, "there is no graph in {}", folder.display());
            return Err(match checkpoint {
                Some(prefix) => {
                    error!(NotFound, "{} is a checkpoint, which holds weights but no graph", prefix.display())
                        .hint("name its .meta, .pb or .pbtxt file, or see the weights with `tensorferry ckpt ls`")
                }
                None if names.is_empty() => error,
                None => {
                    error.hint(format!("name a .meta, .pb or .pbtxt file or a SavedModel; it holds {}", listed(&names)))
                }
            });
        }
        (None, _) => {
            graphs.extend(prefixes.iter().map(|prefix| format!("{prefix}.meta")));
            return Err(error!("{} holds several graphs: {}", folder.display(), listed(&graphs))
                .hint("add the name of one to the path, which works for an archive too"));
        }
    };
    if checkpoint.is_some() || prefixes.len() + graphs.len() > 1 {
        notes.push(format!("using the graph in {}", folder.join(&name).display()));
    }
    found(folder.join(name))
}
