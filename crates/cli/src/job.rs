//! What `run` and `bench` share: their flags, and a model loaded and ready for its steps.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::Args;
use signal_hook::consts::SIGINT;
use tensorferry_converter::checkpoint::check_prefix;
use tensorferry_formats::{CheckpointWriter, ModelFiles, checkpoint, npy, npz, output};
use tensorferry_graph::{Graph, NodeId, Output};
use tensorferry_runtime::{
    Device, FileAccess, Interrupt, Model, QueueRunners, RunOptions, Session, SessionOptions, Unsupported, Variable,
    unsupported_ops,
};
use tensorferry_tensor::{Context, DType, Result, Tensor, ensure};

use crate::model::ModelArgs;

#[derive(Args)]
pub struct JobArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// Arrays to feed, keyed by tensor name
    #[arg(long, value_name = "FEEDS.npz")]
    feeds: Option<PathBuf>,
    /// One array to feed; it overrides --feeds
    #[arg(long, value_name = "NAME=FILE.npy", value_parser = parse_feed)]
    feed: Vec<(String, PathBuf)>,
    /// An op to run once, after restoring
    #[arg(long, value_name = "OP")]
    init: Vec<String>,
    /// An op to run in each step
    #[arg(long, value_name = "OP")]
    target: Vec<String>,
    /// How many times to run the targets
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub steps: u64,
    /// A tensor to evaluate
    #[arg(long, value_name = "NAME")]
    pub fetch: Vec<String>,
    /// Write the fetches here instead of printing them
    #[arg(long, value_name = "OUT.npz")]
    pub out: Option<PathBuf>,
    /// Write the variables as a checkpoint at the end
    #[arg(long, value_name = "PREFIX")]
    save: Option<PathBuf>,
    /// Replace existing outputs
    #[arg(long)]
    force: bool,
    /// Where to compute
    #[arg(long, value_name = "cpu|cuda[:N]", default_value = "cpu", value_parser = parse_device)]
    device: String,
    /// The most threads to compute on [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Seed the random ops that have no seed of their own, so that the command repeats its results
    #[arg(long, value_name = "N", env = "TENSORFERRY_RUN_SEED")]
    seed: Option<u64>,
    /// Fail if one step takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// Let the model's ops read this folder, besides the model's own
    #[arg(long, value_name = "DIR")]
    allow_read: Vec<PathBuf>,
    /// Let the model's ops write in this folder
    #[arg(long, value_name = "DIR")]
    allow_write: Vec<PathBuf>,
    /// Run every needed node as written, without folding or merging
    #[arg(long)]
    no_optimize: bool,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

fn parse_feed(text: &str) -> Result<(String, PathBuf), String> {
    let (name, file) = text.split_once('=').ok_or("expected NAME=FILE.npy")?;
    Ok((name.into(), file.into()))
}

fn parse_device(text: &str) -> Result<String, String> {
    let is_gpu = text == "cuda" || text.strip_prefix("cuda:").is_some_and(|index| index.parse::<u16>().is_ok());
    if text == "cpu" || is_gpu { Ok(text.into()) } else { Err("expected cpu, cuda or cuda:N".into()) }
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds".into())
}

/// A model after its checkpoint and its `--init` ops.
pub struct Job<'a> {
    args: &'a JobArgs,
    /// Before the model, so that they stop before an archive's files go.
    runners: QueueRunners,
    model: Model,
    session: Arc<Session>,
    options: RunOptions,
    feeds: Vec<(Output, Tensor)>,
    pub fetches: Vec<Output>,
    pub targets: Vec<NodeId>,
}

impl<'a> Job<'a> {
    pub fn load(args: &'a JobArgs) -> Result<Self> {
        tensorferry_ops::set_default_seed(args.seed);
        let session_options = args.session_options()?;
        let model = args.model.open()?;
        args.check_outputs(&model.files)?;
        let graph = &model.graph;
        let nodes = |names: &[String]| names.iter().map(|name| graph.find_node(name)).collect::<Result<Vec<_>>>();
        let (inits, targets) = (nodes(&args.init)?, nodes(&args.target)?);
        let fetches = args.fetch.iter().map(|name| graph.find_output(name)).collect::<Result<Vec<_>>>()?;
        let feeds = args.read_feeds(graph)?;

        let is_fed = |output| feeds.iter().any(|feed| feed.0 == output);
        let fetched = fetches.iter().filter(|&&fetch| !is_fed(fetch)).map(|fetch| fetch.node);
        let roots = fetched.chain(model.init_ops()?).chain(inits.iter().chain(&targets).copied());
        let unsupported = unsupported_ops(graph, &session_options.registry, &graph.needed(roots, is_fed));
        if let Some(error) = Unsupported::into_error(&unsupported) {
            return Err(error.context(format!("cannot run {}", model.files.graph_file.display())));
        }

        let mut options = RunOptions { timeout: args.timeout, interrupt: on_ctrl_c()? };
        let session = Arc::new(model.session_with(session_options, &options)?);
        let runners = QueueRunners::new(&model, session.clone(), feeds.clone(), &options.interrupt);
        options.interrupt = runners.interrupt().clone();
        let mut job = Self { args, runners, model, session, options, feeds, fetches, targets };
        for init in inits {
            job.runners.start_for(&[], &[init])?;
            job.step(&[], &[init])?;
        }
        job.runners.start_for(&job.fetches, &job.targets)?;
        Ok(job)
    }

    /// Finds a missing feed or a damaged variable now, rather than after the training steps.
    pub fn prepare(&self, fetches: &[Output], targets: &[NodeId]) -> Result<()> {
        self.session.prepare(&self.feeds.iter().map(|feed| feed.0).collect::<Vec<_>>(), fetches, targets)
    }

    pub fn step(&self, fetches: &[Output], targets: &[NodeId]) -> Result<Vec<Tensor>> {
        self.session.run_with(&self.options, &self.feeds, fetches, targets).map_err(|error| self.runners.explain(error))
    }

    /// Opens a further output of the command, under the rules for `--out`.
    pub fn create_output(&self, path: &Path) -> Result<output::OutputFile> {
        output::ensure_apart(path, &self.args.inputs(&self.model.files))?;
        ensure!(self.args.out.as_deref() != Some(path), "{} is also given as --out", path.display());
        output::OutputFile::create(path, self.args.force)
    }

    /// Writes `--out` and `--save`, and returns the fetched values by name.
    pub fn finish(&self, values: Vec<Tensor>) -> Result<Vec<(String, Tensor)>> {
        let mut named: Vec<(String, Tensor)> = Vec::new();
        for (name, value) in self.args.fetch.iter().zip(values) {
            let value = value.handle::<Variable>().map_or(Ok(value.clone()), Variable::read)?;
            ensure!(
                !value.dtype().is_opaque(),
                "cannot fetch '{name}': it is a handle, which has no value outside the run"
            );
            if named.iter().all(|(earlier, _)| earlier != name) {
                named.push((name.clone(), value));
            }
        }
        if let Some(out) = &self.args.out {
            npz::write(out, &named, self.args.force)?;
        }
        if let Some(prefix) = &self.args.save {
            self.model.save(&self.session, prefix, self.args.force)?;
        }
        Ok(named)
    }
}

impl JobArgs {
    fn session_options(&self) -> Result<SessionOptions> {
        let files = self.allow_read.iter().fold(FileAccess::default(), FileAccess::allow_read);
        Ok(SessionOptions {
            device: Device::open(&self.device)?,
            threads: self.threads.map_or(0, usize::from),
            files: self.allow_write.iter().fold(files, FileAccess::allow_write),
            optimize: !self.no_optimize,
            // Nodes of one name, in functions on different branches, would race for their streams.
            parallel_branches: self.seed.map(|_| false),
            ..SessionOptions::default()
        })
    }

    fn inputs(&self, files: &ModelFiles) -> Vec<PathBuf> {
        let mut inputs = self.model.inputs(files);
        inputs.extend(self.feeds.iter().chain(self.feed.iter().map(|(_, file)| file)).cloned());
        inputs
    }

    fn check_outputs(&self, files: &ModelFiles) -> Result<()> {
        let inputs = self.inputs(files);
        self.save.as_deref().map(check_prefix).transpose()?;
        let saved = self.save.as_deref().map(checkpoint::existing_files).unwrap_or_default();
        for path in self.out.iter().chain(&saved) {
            output::ensure_apart(path, &inputs)?;
            output::ensure_free(path, self.force)?;
        }
        // Opened and dropped, which leaves no trace, so that a bad path fails before the training and not after it.
        self.out.as_deref().map(|out| output::OutputFile::create(out, self.force)).transpose()?;
        self.save.as_deref().map(|prefix| CheckpointWriter::create(prefix, self.force)).transpose()?;
        Ok(())
    }

    fn read_feeds(&self, graph: &Graph) -> Result<Vec<(Output, Tensor)>> {
        let mut arrays = self.feeds.as_deref().map_or(Ok(Vec::new()), npz::read)?;
        for (name, file) in &self.feed {
            arrays.push((name.clone(), npy::read(file)?));
        }
        let mut feeds: Vec<(Output, Tensor)> = Vec::new();
        for (name, value) in arrays {
            let adapted =
                graph.find_output(&name).and_then(|output| Ok((output, adapt(value, wanted_dtype(graph, output))?)));
            let (output, value) = adapted.context(|| format!("cannot feed '{name}'"))?;
            feeds.retain(|feed| feed.0 != output);
            feeds.push((output, value));
        }
        Ok(feeds)
    }
}

/// The first Ctrl-C stops the run at its next step, which says where it was. A second ends the process.
fn on_ctrl_c() -> Result<Interrupt> {
    let pressed = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, pressed.clone())?;
    signal_hook::flag::register(SIGINT, pressed.clone())?;
    Ok(pressed.into())
}

fn wanted_dtype(graph: &Graph, output: Output) -> Option<DType> {
    let node = &graph[output.node];
    if node.op() == "VarHandleOp" { node.attr("dtype").ok() } else { graph.dtype(output).ok() }
}

/// NumPy makes float64 and int64 by default, and has no bfloat16 or quantized types. As TensorFlow's Python API
/// does, this converts them; but not a fraction to an integer, nor an integer that does not fit.
fn adapt(value: Tensor, wanted: Option<DType>) -> Result<Tensor> {
    let given = value.dtype();
    match wanted {
        Some(wanted) if wanted == given => Ok(value),
        Some(wanted) if wanted.is_float() && (given.is_float() || given.is_integer()) => {
            Tensor::from_f64s(wanted, value.shape(), &value.to_f64s()?)
        }
        Some(wanted) if wanted.representation().is_integer() && given.is_integer() && given != DType::U64 => {
            Tensor::from_i64s(wanted.representation(), value.shape(), &value.to_i64s()?)?.reinterpret(wanted)
        }
        _ => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        job: JobArgs,
    }

    #[test]
    fn a_seeded_job_never_runs_branches_side_by_side() {
        let mut job = Line::parse_from(["run", "model.pb", "--seed", "0"]).job;
        assert_eq!(job.session_options().unwrap().parallel_branches, Some(false));
        job.seed = None;
        assert_eq!(job.session_options().unwrap().parallel_branches, None);
    }
}
