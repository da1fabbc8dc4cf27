//! A model's files as a graph, and sessions that start from its checkpoint.

mod restore;
mod save;
mod saver;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use tensorferry_formats::{ModelFiles, ModelKind};
use tensorferry_graph::{Graph, Node, NodeId};
use tensorferry_proto::{collection_def, tensor_info};
use tensorferry_tensor::{Context, Result, Tensor};

pub(crate) use self::restore::Restorer;
pub use self::saver::SavedVariable;
use self::saver::Saver;
use crate::{FileAccess, RunOptions, Session, SessionOptions};

/// The signature under which a 2.x SavedModel names its init op.
const INIT_SIGNATURE: &str = "__saved_model_init_op";

/// Keep it for as long as its sessions: the files of an archive go with it.
pub struct Model {
    pub files: ModelFiles,
    pub graph: Arc<Graph>,
    saver: OnceLock<Saver>,
}

impl Model {
    /// Opens anything that [`ModelFiles::open`] does.
    pub fn open(model: &Path, checkpoint: Option<&Path>) -> Result<Self> {
        Self::from_files(ModelFiles::open(model, checkpoint)?)
    }

    pub fn from_files(files: ModelFiles) -> Result<Self> {
        let graph = Graph::from_proto(files.graph_def());
        let graph = graph.context(|| format!("cannot read the graph in {}", files.graph_file.display()))?;
        Ok(Self { files, graph: Arc::new(graph), saver: OnceLock::new() })
    }

    fn saver(&self) -> &Saver {
        self.saver.get_or_init(|| Saver::find(&self.graph, &self.files))
    }

    /// Where each variable is in a checkpoint, in graph order. The checkpoint at hand may lack some of them.
    /// A variable that the saver computes from several tensors, such as cuDNN's opaque kernel, is not listed.
    pub fn saved_variables(&self) -> &[SavedVariable] {
        &self.saver().variables
    }

    /// The value that the checkpoint gives a variable node.
    pub fn read_variable(&self, node: NodeId) -> Result<Tensor> {
        let variables = self.saved_variables();
        let value = match variables.binary_search_by_key(&node, |saved| saved.node) {
            Ok(at) => restore::read(self.files.checkpoint.as_deref(), &variables[at]),
            Err(_) => self.restored(SessionOptions::default(), &RunOptions::default()).and_then(|session| {
                session.variable(node)?;
                Ok(session.run(&[], &[node.into()], &[])?.remove(0))
            }),
        };
        let value = value.context(|| format!("cannot restore variable '{}'", self.graph[node].name))?;
        match value.handle::<crate::Variable>() {
            Some(variable) => variable.read(),
            None => Ok(value),
        }
    }

    /// A session with the checkpoint's values and the model's assets, after a SavedModel's own init op. Its ops may
    /// read the model's folder. A variable is read from the checkpoint when a job first needs it, and one that
    /// cannot be restored fails only such jobs.
    pub fn session(&self, options: SessionOptions) -> Result<Session> {
        self.session_with(options, &RunOptions::default())
    }

    /// Like [`Model::session`], with a timeout or an interrupt for the ops that it runs.
    pub fn session_with(&self, options: SessionOptions, run: &RunOptions) -> Result<Session> {
        let session = self.restored(options, run)?;
        let init = || session.run_with(run, &[], &[], &self.init_ops()?);
        init().context(|| "cannot run the model's init op")?;
        Ok(session)
    }

    /// Writes a session's variables and tables as a V2 checkpoint, under the keys that the model's saver reads.
    /// `force` allows replacing an existing checkpoint.
    pub fn save(&self, session: &Session, prefix: &Path, force: bool) -> Result<()> {
        save::save(self, session, prefix, force).context(|| format!("cannot save {}", prefix.display()))
    }

    fn restored(&self, mut options: SessionOptions, run: &RunOptions) -> Result<Session> {
        options.files = options.files.in_model_folder(&self.files.folder);
        if let Some(checkpoint) = &self.files.checkpoint {
            options.files = checkpoint
                .files()
                .into_iter()
                .fold(options.files.allow_read(checkpoint.prefix()), FileAccess::allow_read);
        }
        let mut session = Session::new(self.with_assets()?, options);
        restore::attach(&mut session, self.saver(), self.files.checkpoint.clone(), run)?;
        Ok(session)
    }

    /// The graph, with the path of each asset in place of the one on the author's machine.
    fn with_assets(&self) -> Result<Arc<Graph>> {
        let mut graph = self.graph.clone();
        for asset in if self.files.is_saved_model() { self.files.assets()? } else { Vec::new() } {
            let id = graph.find_node(&asset.tensor)?;
            let path = Tensor::string(std::path::absolute(asset.path)?.as_os_str().as_encoded_bytes());
            Arc::make_mut(&mut graph)[id] = Node::constant(&self.graph[id].name, path);
        }
        Ok(graph)
    }

    /// The ops that loading runs: none unless this is a SavedModel or a Hub module.
    pub fn init_ops(&self) -> Result<Vec<NodeId>> {
        let meta = &self.files.meta_graph;
        let collection = |name: &str| match meta.collection_def.get(name)?.kind.as_ref()? {
            collection_def::Kind::NodeList(list) => Some(list.value.clone()),
            _ => None,
        };
        let signature =
            || match meta.signature_def.get(INIT_SIGNATURE)?.outputs.get(INIT_SIGNATURE)?.encoding.as_ref()? {
                tensor_info::Encoding::Name(name) => Some(vec![name.clone()]),
                _ => None,
            };
        let names = match self.files.kind {
            ModelKind::SavedModel => {
                signature().or_else(|| collection("saved_model_main_op")).or_else(|| collection("legacy_init_op"))
            }
            ModelKind::HubModule => collection("table_initializer"),
            _ => None,
        };
        names.iter().flatten().map(|name| self.graph.find_node(name)).collect()
    }
}
