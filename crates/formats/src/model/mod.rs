//! Opening a model: telling its kind by content, and finding the files that go with it.

mod decode;
mod folder;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use decode::Decoded;
pub(crate) use folder::innermost_folder;
use tensorferry_proto::{AssetFileDef, GraphDef, Message, MetaGraphDef, collection_def};
use tensorferry_tensor::{Context, Result, ensure, error};

use crate::Checkpoint;
use crate::archive::unpack_if_needed;
use crate::checkpoint::locate;
use crate::files::{folder_of, resolve_inside};

/// What the user pointed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelKind {
    GraphDef,
    MetaGraph,
    SavedModel,
    /// A TensorFlow Hub 1.x module: a SavedModel without a saver, whose keys are its variables' names.
    HubModule,
    TrainingFolder,
}

impl fmt::Display for ModelKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::GraphDef => "GraphDef",
            Self::MetaGraph => "MetaGraphDef",
            Self::SavedModel => "SavedModel",
            Self::HubModule => "Hub module",
            Self::TrainingFolder => "training folder",
        })
    }
}

/// A model as its files describe it. Keep it for as long as its paths are used: those of an archive go with it.
#[non_exhaustive]
pub struct ModelFiles {
    pub kind: ModelKind,
    /// The file that the graph was read from.
    pub graph_file: PathBuf,
    pub is_text: bool,
    /// A bare GraphDef is wrapped in one. `graph_def` is always there.
    pub meta_graph: MetaGraphDef,
    /// The tags of every graph in a SavedModel, the chosen one included.
    pub tag_sets: Vec<Vec<String>>,
    /// The checkpoint that was named, or else the one that belongs to the model.
    pub checkpoint: Option<Arc<Checkpoint>>,
    /// The folder outside which the model may not read.
    pub folder: PathBuf,
    /// What the user should be told about how the files were found.
    pub notes: Vec<String>,
    given: PathBuf,
    _unpacked: Option<Arc<tempfile::TempDir>>,
}

/// A file that comes with a SavedModel. Its path is fed to `tensor` when the model's init op runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Asset {
    pub tensor: String,
    /// Its name within the assets folder.
    pub name: String,
    pub path: PathBuf,
}

impl ModelFiles {
    /// Opens a GraphDef, a MetaGraphDef, a SavedModel, a Hub module, a training folder, or an archive of one.
    pub fn open(model: &Path, checkpoint: Option<&Path>) -> Result<Self> {
        Self::open_tagged(model, checkpoint, None)
    }

    /// As [`open`](Self::open), choosing the graph of a SavedModel by its tags. Without any, that is the only graph,
    /// or else the one for serving.
    pub fn open_tagged(model: &Path, checkpoint: Option<&Path>, tags: Option<&[String]>) -> Result<Self> {
        let unpacked = unpack_if_needed(model)?;
        let named = checkpoint.map(Checkpoint::open).transpose()?;
        let mut notes = named.as_ref().map_or(Vec::new(), |checkpoint| checkpoint.notes().to_vec());
        let found = folder::find_graph(&unpacked.path, named.as_ref().map(Checkpoint::prefix), &mut notes)?;
        let folder = folder_of(&found.file).to_owned();
        let (decoded, is_text) = decode::read(&found.file, &mut notes)?;

        let mut tag_sets = Vec::new();
        let (mut kind, mut meta_graph) = match decoded {
            Decoded::Graph(graph) => {
                (ModelKind::GraphDef, MetaGraphDef { graph_def: Some(graph), ..Default::default() })
            }
            Decoded::MetaGraph(meta_graph) => (ModelKind::MetaGraph, *meta_graph),
            Decoded::SavedModel(mut saved) => {
                tag_sets = saved
                    .meta_graphs
                    .iter()
                    .map(|graph| graph.meta_info_def.iter().flat_map(|info| info.tags.clone()).collect())
                    .collect();
                let chosen = choose_tags(&tag_sets, tags).context(|| format!("cannot open {}", model.display()))?;
                let is_hub = folder.join("tfhub_module.pb").exists();
                (
                    if is_hub { ModelKind::HubModule } else { ModelKind::SavedModel },
                    saved.meta_graphs.swap_remove(chosen),
                )
            }
        };
        ensure!(
            tags.is_none() || !tag_sets.is_empty(),
            "{} is a {kind}, and only a SavedModel has tags",
            model.display()
        );
        let graph = meta_graph.graph_def.get_or_insert_default();

        let checkpoint = match (named, found.checkpoint) {
            (Some(named), _) => Some(named),
            (None, Some(prefix)) if tag_sets.is_empty() => Some(Checkpoint::open_prefix(&prefix)?),
            (None, _) if tag_sets.is_empty() => checkpoint_beside(&found.file, graph, &mut notes)?,
            (None, _) => {
                let prefix = folder.join("variables").join("variables");
                (!locate::existing_files(&prefix).is_empty()).then(|| Checkpoint::open_prefix(&prefix)).transpose()?
            }
        };
        if found.is_folder && tag_sets.is_empty() && checkpoint.is_some() {
            kind = ModelKind::TrainingFolder;
        }
        Ok(Self {
            kind,
            graph_file: found.file,
            is_text,
            meta_graph,
            tag_sets,
            checkpoint: checkpoint.map(Arc::new),
            folder,
            notes,
            given: model.into(),
            _unpacked: unpacked.temporary,
        })
    }

    /// The graph. It is empty only if it was taken out of [`meta_graph`](Self::meta_graph).
    pub fn graph_def(&self) -> &GraphDef {
        static EMPTY: GraphDef = GraphDef { node: Vec::new(), versions: None, version: 0, library: None };
        self.meta_graph.graph_def.as_ref().unwrap_or(&EMPTY)
    }

    /// Whether loading includes the model's own assets and init op.
    pub fn is_saved_model(&self) -> bool {
        matches!(self.kind, ModelKind::SavedModel | ModelKind::HubModule)
    }

    pub fn assets_folder(&self) -> PathBuf {
        self.folder.join("assets")
    }

    /// The assets that the graph declares. Fails for one whose path leads out of the model's folder.
    pub fn assets(&self) -> Result<Vec<Asset>> {
        let mut declared = self.meta_graph.asset_file_def.clone();
        let collection = self.meta_graph.collection_def.get("saved_model_assets").and_then(|list| list.kind.as_ref());
        if let (true, Some(collection_def::Kind::AnyList(list))) = (declared.is_empty(), collection) {
            for item in &list.value {
                declared.push(AssetFileDef::decode(item.value.clone()).map_err(|cause| error!(DataLoss, "{cause}"))?);
            }
        }
        let asset = |declared: AssetFileDef| {
            let Some(tensorferry_proto::tensor_info::Encoding::Name(tensor)) =
                declared.tensor_info.and_then(|info| info.encoding)
            else {
                return Err(error!(DataLoss, "the asset {:?} names no tensor", declared.filename));
            };
            let path = resolve_inside(&self.folder, &format!("assets/{}", declared.filename))?;
            Ok(Asset { tensor, name: declared.filename, path })
        };
        declared
            .into_iter()
            .map(asset)
            .collect::<Result<_>>()
            .context(|| format!("cannot use the assets of {}", self.given.display()))
    }

    /// The files that an output must not replace; see [`ensure_apart`](crate::output::ensure_apart).
    pub fn input_files(&self) -> Vec<PathBuf> {
        let mut files = vec![self.graph_file.clone()];
        files.extend(self.given.ancestors().find(|path| path.is_file()).map(Path::to_owned));
        files.extend(self.checkpoint.iter().flat_map(|checkpoint| checkpoint.files()));
        files.extend(self.assets().into_iter().flatten().map(|asset| asset.path));
        files
    }
}

fn choose_tags(tag_sets: &[Vec<String>], wanted: Option<&[String]>) -> Result<usize> {
    let position = |wanted: &[String]| {
        let wanted: BTreeSet<_> = wanted.iter().filter(|tag| !tag.is_empty()).collect();
        tag_sets.iter().position(|tags| tags.iter().collect::<BTreeSet<_>>() == wanted)
    };
    let chosen = match wanted {
        Some(wanted) => position(wanted),
        None if tag_sets.len() == 1 => Some(0),
        None => position(&["serve".into()]).or_else(|| position(&[])),
    };
    chosen.ok_or_else(|| {
        let choices: Vec<String> = tag_sets.iter().map(|tags| format!("--tags {:?}", tags.join(","))).collect();
        let error = match wanted {
            Some(wanted) => error!(NotFound, "it has no graph with the tags {wanted:?}"),
            None => error!("it holds {} graphs, and none is tagged just \"serve\"", tag_sets.len()),
        };
        error.hint(choices.join(" or "))
    })
}

/// The graph file's own prefix comes before the state file, which is often wrong.
fn checkpoint_beside(file: &Path, graph: &GraphDef, notes: &mut Vec<String>) -> Result<Option<Checkpoint>> {
    let own = file.with_extension("");
    if file.extension().is_some_and(|ending| ending == "meta") && locate::exists(&own) {
        return Checkpoint::open_prefix(&own).map(Some);
    }
    if !graph.node.iter().any(|node| matches!(&*node.op, "Variable" | "VariableV2" | "VarHandleOp")) {
        return Ok(None);
    }
    let prefix = if locate::exists(&own) { Ok(Some(own)) } else { locate::latest_in(folder_of(file), notes) };
    let prefix = prefix.unwrap_or_else(|error| {
        notes.push(format!("no checkpoint is used: {}", error.root_cause()));
        None
    });
    notes.extend(prefix.iter().map(|prefix| format!("using the checkpoint {} beside the graph", prefix.display())));
    prefix.as_deref().map(Checkpoint::open_prefix).transpose()
}
