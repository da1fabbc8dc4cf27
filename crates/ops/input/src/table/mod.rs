//! Lookup tables.

mod entries;
mod store;
mod text_file;

use std::sync::Arc;

use tensorferry_ops_api::prelude::*;

use store::Table;

pub(crate) fn register(r: &mut Registry) {
    r.with_effects(
        "HashTable HashTableV2 MutableHashTable MutableHashTableV2 MutableHashTableOfTensors \
         MutableHashTableOfTensorsV2 MutableDenseHashTable MutableDenseHashTableV2",
        Effects::WRITES,
        infer_table,
        |cx| {
            let table = cx.shared_resource(|| Table::new(cx))?;
            table.check_dtypes(cx.attr("key_dtype")?, cx.attr("value_dtype")?)?;
            one(Tensor::resource(table))
        },
    );
    r.with_effects(
        "AnonymousHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors AnonymousMutableDenseHashTable",
        Effects::WRITES,
        infer_table,
        |cx| one(Tensor::resource(Arc::new(Table::new(cx)?))),
    );
    r.with_effects("LookupTableFind LookupTableFindV2", Effects::READS, infer_find, |cx| {
        one(cx.handle::<Table>(0)?.find(cx.input(1), cx.input(2))?)
    });
    r.with_effects("LookupTableSize LookupTableSizeV2", Effects::READS, shapes::scalar, |cx| {
        one(Tensor::scalar(cx.handle::<Table>(0)?.len() as i64))
    });
    r.with_effects("LookupTableExport LookupTableExportV2", Effects::READS, shapes::unknown, |cx| {
        let table = cx.handle::<Table>(0)?;
        table.check_dtypes(cx.attr("Tkeys")?, cx.attr("Tvalues")?)?;
        Ok(table.export()?.into())
    });
    r.with_effects("LookupTableInsert LookupTableInsertV2", Effects::WRITES, shapes::unknown, |cx| {
        cx.handle::<Table>(0)?.insert(cx.input(1), cx.input(2)).map(|()| smallvec![])
    });
    r.with_effects("LookupTableRemoveV2", Effects::WRITES, shapes::unknown, |cx| {
        cx.handle::<Table>(0)?.remove(cx.input(1)).map(|()| smallvec![])
    });
    r.with_effects("LookupTableImport LookupTableImportV2", Effects::WRITES, shapes::unknown, |cx| {
        cx.handle::<Table>(0)?.import(cx.input(1), cx.input(2)).map(|()| smallvec![])
    });
    r.with_effects("InitializeTable InitializeTableV2", Effects::WRITES, shapes::unknown, |cx| {
        let [_, keys, values] = cx.args();
        ensure!(keys.rank() == 1, "the keys must be a vector, but have shape {}", keys.shape());
        cx.handle::<Table>(0)?.initialize(keys, values).map(|()| smallvec![])
    });
    text_file::register(r);
}

/// The handle's content is the value of one key, where keys are scalars.
fn infer_table(cx: &mut Infer) -> Result<()> {
    if cx.inputs().first().is_none_or(|empty_key| empty_key.rank() == Some(0)) {
        let shape = cx.node.optional_attr("value_shape")?.unwrap_or(PartialShape(Some(Vec::new())));
        cx.outputs()[0].content = Some(Box::new(Fact::declared(cx.attr("value_dtype")?, &shape)));
    }
    if cx.outputs()[0].dtype == DType::Resource { shapes::scalar(cx) } else { Ok(()) }
}

fn infer_find(cx: &mut Infer) -> Result<()> {
    let value = cx.input(0).content.as_deref().and_then(Fact::dims);
    cx.set_shape(0, cx.input(1).dims().zip(value).map(|(keys, value)| [keys, value].concat()))
}
