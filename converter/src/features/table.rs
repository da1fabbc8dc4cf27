//! The contents of immutable lookup tables, which exist only once their initializers have run.

use tensorferry_graph::{Node, NodeId};
use tensorferry_runtime::Session;
use tensorferry_tensor::{ByteString, Context, DType, Result, Tensor, ensure};

use super::Table;
use super::data::Shelf;
use super::forward::{gather, run};
use crate::job::Job;
use crate::original::Original;

pub(super) fn is_table(node: &Node) -> bool {
    matches!(node.op(), "HashTable" | "HashTableV2")
}

/// Initializes the tables that the outputs need, where loading the model did not.
pub fn fill_tables(original: &Original, job: &Job, session: &Session) -> Result<()> {
    let is_fed = |value| job.inputs.iter().any(|input| input.tensor == value);
    let needed = original.graph.needed(job.outputs.iter().map(|output| output.node), is_fed);
    let mut tables = needed.into_iter().filter(|&id| is_table(&original.graph[id]));
    tables.try_for_each(|id| contents(original, session, id).map(drop))
}

/// The keys and the values.
fn contents(original: &Original, session: &Session, id: NodeId) -> Result<Vec<Tensor>> {
    let (graph, node) = (original.graph, &original.graph[id]);
    let export = Node::new("", "LookupTableExportV2", [])
        .with("Tkeys", node.attr::<DType>("key_dtype")?)
        .with("Tvalues", node.attr::<DType>("value_dtype")?);
    let handle = session.run(&[], &[id.into()], &[])?;
    if let Ok(contents) = run(&export, handle.clone()) {
        return Ok(contents);
    }
    let fills = |op: &str| op.starts_with("InitializeTable") || op.starts_with("LookupTableImport");
    let initializers: Vec<NodeId> =
        original.flow.consumers(id).iter().copied().filter(|&reader| fills(graph[reader].op())).collect();
    ensure!(
        initializers.len() == 1,
        "the graph has {} initializers of table '{}', so its content is unknown",
        initializers.len(),
        node.name
    );
    session.run(&[], &[], &initializers).context(|| format!("cannot initialize table '{}'", node.name))?;
    run(&export, handle)
}

pub(super) fn read(original: &Original, session: &Session, id: NodeId, shelf: &mut Shelf) -> Result<Table> {
    let contents = contents(original, session, id)?;
    let (keys, values) = (&contents[0], &contents[1]);
    ensure!(!keys.is_empty(), Unimplemented, "an empty table is unsupported");
    ensure!(!keys.dtype().is_float(), Unimplemented, "a table with {} keys is unsupported", keys.dtype());

    let mut order: Vec<usize> = (0..keys.len()).collect();
    let ids = values.as_slice::<i64>().unwrap_or_default();
    match keys.as_slice::<ByteString>() {
        _ if !ids.is_empty() => order.sort_by_key(|&at| ids[at]),
        Ok(words) => order.sort_by_key(|&at| &words[at]),
        Err(_) => {
            let numbers = keys.to_i64s()?;
            order.sort_by_key(|&at| numbers[at]);
        }
    }
    let is_vocabulary = !ids.is_empty() && order.iter().map(|&at| ids[at]).eq(0..ids.len() as i64);
    let name = &original.graph[id].name;
    let owner = name.rsplit('/').find(|part| !part.starts_with("hash_table")).unwrap_or("table");
    Ok(Table {
        keys: shelf.add(owner, "keys", gather(keys, &order)?)?,
        values: if is_vocabulary { None } else { Some(shelf.add(owner, "values", gather(values, &order)?)?) },
    })
}
