//! Writing a SavedModel.
//!
//! Reference variables become resource variables, which are the only kind that TensorFlow 2 shows as variables.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use tensorferry_formats::output::{OutputFolder, ensure_apart};
use tensorferry_formats::{CheckpointWriter, ModelKind, resolve_inside};
use tensorferry_graph::{Graph, Node, NodeId, Output, PartialShape};
use tensorferry_proto::collection_def::{BytesList, Kind, NodeList};
use tensorferry_proto::meta_graph_def::MetaInfoDef;
use tensorferry_proto::saver_def::CheckpointFormatVersion;
use tensorferry_proto::tensor_info::Encoding;
use tensorferry_proto::{
    AssetFileDef, CollectionDef, Message, MetaGraphDef, SavedModel, SaverDef, SignatureDef, TensorInfo, VariableDef,
};
use tensorferry_runtime::Model;
use tensorferry_tensor::{ByteString, Context, DType, Result, Tensor, ensure};

use super::cut::{Cut, redirect};
use super::values::updates_moving_average;
use super::{Endpoint, Selection, Summary};
use crate::overview::{shape_of, trainable_variables};

const DEFAULT_SIGNATURE: &str = "serving_default";
const PREDICT: &str = "tensorflow/serving/predict";

/// Writes a SavedModel tagged `serve`. Named outputs make one signature, `serving_default` unless `signature` names
/// it; otherwise the model keeps its own.
pub fn export(
    model: Model,
    selection: &Selection,
    signature: Option<&str>,
    path: &Path,
    force: bool,
) -> Result<Summary> {
    ensure_apart(path, &model.files.input_files())?;
    let folder = OutputFolder::create(path, force)?;
    let mut cut = Cut::new(model, selection)?;
    if !selection.outputs.is_empty() {
        read_references(&mut cut);
    }
    let signature_def = signatures(&cut, selection, signature)?;
    make_resource_variables(&mut cut, selection.drop_updates)?;
    cut.use_values(Vec::new(), selection.drop_updates)?;

    let mut meta_graph = MetaGraphDef { signature_def, ..Default::default() };
    meta_graph.meta_info_def = Some(MetaInfoDef { tags: vec!["serve".into()], ..Default::default() });
    let roots = if cut.variables.is_empty() { Vec::new() } else { add_saver(&mut cut, &mut meta_graph)? };
    if let Some(init) = cut.table_init {
        let kind = Some(Kind::NodeList(NodeList { value: vec![cut.graph[init].name.clone()] }));
        meta_graph.collection_def.insert("saved_model_main_op".into(), CollectionDef { kind });
    }
    write_variables(&cut, folder.path())?;
    meta_graph.asset_file_def = copy_assets(&cut, folder.path())?;
    let graph = cut.to_proto(&roots)?;
    let summary = cut.summary(&graph);
    meta_graph.graph_def = Some(graph);
    folder.write(
        "saved_model.pb",
        SavedModel { saved_model_schema_version: 1, meta_graphs: vec![meta_graph] }.encode_to_vec(),
    )?;
    folder.commit()?;
    Ok(summary)
}

/// TensorFlow 2 makes a function of each signature, and a function cannot return a reference.
fn read_references(cut: &mut Cut) {
    for output in &mut cut.outputs {
        let node = &cut.graph[output.node];
        if let Some(port) =
            node.output_ports().ok().and_then(|ports| ports.get(output.index).copied()).filter(|port| port.is_ref)
        {
            let value = Node::new(format!("{}/value", node.name), "Identity", [*output]).with("T", port.dtype);
            *output = cut.graph.add_renamed(value).into();
        }
    }
}

fn tensor_info(graph: &Graph, tensor: Output) -> Result<TensorInfo> {
    Ok(TensorInfo {
        encoding: Some(Encoding::Name(graph.tensor_name(tensor))),
        dtype: graph.dtype(tensor)?.number(),
        tensor_shape: Some((&shape_of(graph, tensor)).into()),
    })
}

fn signatures(cut: &Cut, selection: &Selection, name: Option<&str>) -> Result<BTreeMap<String, SignatureDef>> {
    if selection.outputs.is_empty() {
        ensure!(
            selection.inputs.is_empty() && name.is_none(),
            "a new signature needs its outputs: name them with --output"
        );
        let mut signatures = cut.signatures.clone();
        if cut.model.files.kind == ModelKind::HubModule {
            signatures.values_mut().for_each(|signature| signature.method_name = PREDICT.into());
            signatures.extend(cut.signatures.get("default").map(|default| {
                (DEFAULT_SIGNATURE.into(), SignatureDef { method_name: PREDICT.into(), ..default.clone() })
            }));
        }
        return Ok(signatures);
    }
    let keyed = |tensors: &[Output], named: &[Endpoint]| {
        let mut infos = BTreeMap::new();
        for (at, &tensor) in tensors.iter().enumerate() {
            let given = named.get(at).and_then(|endpoint| endpoint.key.clone());
            ensure!(given.as_ref().is_none_or(|key| !infos.contains_key(key)), "the key {given:?} is used twice");
            let key = given.unwrap_or_else(|| default_key(&cut.graph[tensor.node].name, &infos));
            infos.insert(key, tensor_info(&cut.graph, tensor)?);
        }
        Ok(infos) as Result<_>
    };
    let (inputs, outputs) = (keyed(&cut.inputs, &selection.inputs)?, keyed(&cut.outputs, &selection.outputs)?);
    let signature = SignatureDef { inputs, outputs, method_name: PREDICT.into(), ..Default::default() };
    Ok([(name.unwrap_or(DEFAULT_SIGNATURE).into(), signature)].into())
}

/// TensorFlow 2 passes inputs as keyword arguments, so a key should be an identifier.
fn default_key(node: &str, taken: &BTreeMap<String, TensorInfo>) -> String {
    let identifier = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let (short, long) = (identifier(node.rsplit('/').next().unwrap_or(node)), identifier(node));
    let numbered = (1..).map(|number| format!("{long}_{number}"));
    [short, long.clone()].into_iter().chain(numbered).find(|key| !taken.contains_key(key)).unwrap_or_default()
}

/// Converts every reference variable but those that the outputs change for good, such as a counter.
fn make_resource_variables(cut: &mut Cut, drop_updates: bool) -> Result<()> {
    let graph = &cut.graph;
    let (mut origin, mut kept) = (HashMap::<NodeId, NodeId>::new(), HashSet::new());
    kept.extend(cut.outputs.iter().map(|output| output.node).filter(|&id| graph[id].op().starts_with("Variable")));
    for id in cut.needed(&[]) {
        let node = &graph[id];
        let ports = node.input_ports().unwrap_or_default();
        for (_, input) in ports.iter().zip(&node.inputs).filter(|(port, _)| port.is_ref) {
            let variable = origin.get(&input.node).copied().unwrap_or(input.node);
            origin.insert(id, variable);
            let only_reads = node.op().starts_with("Ref") || node.op() == "IsVariableInitialized";
            if !only_reads && !drop_updates && !updates_moving_average(graph, node) {
                kept.insert(variable);
            }
        }
    }
    let (count, mut reads) = (graph.len(), HashMap::new());
    for (id, value) in &cut.variables {
        let name = cut.graph[*id].name.clone();
        if cut.graph[*id].op() != "VarHandleOp" && !kept.contains(id) {
            let handle = Node::new(&name, "VarHandleOp", []).with("shared_name", name.as_str());
            cut.graph[*id] = handle.with("dtype", value.dtype()).with("shape", PartialShape::from(value.shape()));
            reads.insert(id.output(0), add_read(&mut cut.graph, *id, value.dtype()));
        }
    }
    redirect(&mut cut.graph, &reads, count);
    Ok(())
}

fn add_read(graph: &mut Graph, variable: NodeId, dtype: DType) -> Output {
    let (op, type_attr) =
        if graph[variable].op() == "VarHandleOp" { ("ReadVariableOp", "dtype") } else { ("Identity", "T") };
    let read = Node::new(format!("{}/Read/{op}", graph[variable].name), op, [variable.into()]);
    graph.add_renamed(read.with(type_attr, dtype)).into()
}

/// Adds a saver whose keys are the variables' names, and the collections of variables. Returns its two last nodes.
fn add_saver(cut: &mut Cut, meta_graph: &mut MetaGraphDef) -> Result<Vec<NodeId>> {
    let trainable = trainable_variables(&cut.model.files.meta_graph).unwrap_or_default();
    let (graph, variables) = (&mut cut.graph, &cut.variables);
    let keys = variables.iter().map(|(id, _)| ByteString::from(graph[*id].name.clone())).collect();
    let mut constant =
        |name: &str, value: Tensor| Output::from(graph.add_renamed(Node::constant(format!("saver/{name}"), value)));
    let (default, keys) = (constant("default_prefix", Tensor::string("model")), constant("keys", Tensor::vector(keys)));
    let slices = constant("slices", Tensor::vector(vec![ByteString::new(); variables.len()]));
    let prefix = Node::new("saver/prefix", "PlaceholderWithDefault", [default]).with("dtype", DType::String);
    let prefix = graph.add_renamed(prefix.with("shape", PartialShape::from_signed(&[]))).into();

    let dtypes: Vec<DType> = variables.iter().map(|(_, value)| value.dtype()).collect();
    let restore = graph
        .add_renamed(Node::new("saver/RestoreV2", "RestoreV2", [prefix, keys, slices]).with("dtypes", dtypes.clone()));
    let mut save = Node::new("saver/SaveV2", "SaveV2", [prefix, keys, slices]).with("dtypes", dtypes.clone());
    let mut restore_all = Node::new("saver/restore_all", "NoOp", []);
    for (at, (&(id, _), dtype)) in variables.iter().zip(dtypes).enumerate() {
        let is_resource = graph[id].op() == "VarHandleOp";
        let (op, type_attr) = if is_resource { ("AssignVariableOp", "dtype") } else { ("Assign", "T") };
        let assign = graph
            .add_renamed(Node::new(format!("saver/{op}"), op, [id.into(), restore.output(at)]).with(type_attr, dtype));
        if !is_resource {
            graph[assign].attrs.insert("validate_shape".into(), false.into());
        }
        let read = add_read(graph, id, dtype);
        restore_all.control.push(assign);
        save.inputs.push(read);
        let variable_name = graph.tensor_name(id.into());
        let def = VariableDef {
            trainable: trainable.contains(&variable_name),
            variable_name,
            initializer_name: graph[assign].name.clone(),
            snapshot_name: graph.tensor_name(read),
            is_resource,
            ..Default::default()
        };
        for name in &["variables", "trainable_variables"][..1 + usize::from(def.trainable)] {
            let collection = meta_graph.collection_def.entry(name.to_string()).or_default();
            if let Kind::BytesList(list) = collection.kind.get_or_insert(Kind::BytesList(BytesList::default())) {
                list.value.push(def.encode_to_vec().into());
            }
        }
    }
    let mut saved = Node::new("saver/saved_prefix", "Identity", [prefix]).with("T", DType::String);
    saved.control.push(graph.add_renamed(save));
    let (saved, restore_all) = (graph.add_renamed(saved), graph.add_renamed(restore_all));
    meta_graph.saver_def = Some(SaverDef {
        filename_tensor_name: graph.tensor_name(prefix),
        save_tensor_name: graph.tensor_name(saved.into()),
        restore_op_name: graph[restore_all].name.clone(),
        version: CheckpointFormatVersion::V2.into(),
        ..Default::default()
    });
    Ok(vec![saved, restore_all])
}

fn write_variables(cut: &Cut, folder: &Path) -> Result<()> {
    fs::create_dir(folder.join("variables"))?;
    if cut.variables.is_empty() {
        return Ok(());
    }
    let mut writer = CheckpointWriter::create(&folder.join("variables").join("variables"), false)?;
    cut.variables.iter().try_for_each(|(id, value)| writer.add(&cut.graph[*id].name, value))?;
    writer.finish()
}

fn copy_assets(cut: &Cut, folder: &Path) -> Result<Vec<AssetFileDef>> {
    let copy = |asset: &tensorferry_formats::Asset| {
        let path = resolve_inside(folder, &format!("assets/{}", asset.name))?;
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::copy(&asset.path, &path).context(|| format!("cannot copy the asset {}", asset.path.display()))?;
        let tensor_info = Some(tensor_info(&cut.graph, cut.graph.find_output(&asset.tensor)?)?);
        Ok(AssetFileDef { tensor_info, filename: asset.name.clone() })
    };
    cut.assets.iter().map(copy).collect()
}
