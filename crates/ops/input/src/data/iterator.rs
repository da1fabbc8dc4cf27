//! Iterators: the resources that hold a position in a dataset.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tensorferry_ops_api::prelude::*;

use super::dataset::{Cursor, Dataset, Item, Scope, Signature};
use crate::queue::lock_interruptibly;
use crate::strings::{quoted, scalar};

/// The container in which string handles name their iterators.
const HANDLES: &str = "<iterator handles>";

struct Iterator {
    /// Unique in the process. It is also the iterator's string handle.
    handle: String,
    name: String,
    /// `None` until it is initialised.
    cursor: Mutex<Option<Cursor>>,
}

impl Iterator {
    fn new(node: &Node, cursor: Option<Cursor>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let handle = format!("{}#{}", node.name, COUNT.fetch_add(1, Ordering::Relaxed));
        Self { handle, name: node.name.clone(), cursor: Mutex::new(cursor) }
    }
}

/// What a string handle leads to.
struct Named(Arc<Iterator>);

pub(super) fn register(r: &mut Registry) {
    r.with_effects("Iterator IteratorV2", Effects::WRITES, shapes::scalar, |cx| {
        one(Tensor::resource(cx.shared_resource(|| Ok(Iterator::new(cx.node, None)))?))
    });
    r.with_effects(
        "AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3",
        Effects::WRITES,
        shapes::scalar,
        |cx| {
            let handle = Tensor::resource(Arc::new(Iterator::new(cx.node, None)));
            let deleter = (cx.node.op() == "AnonymousIteratorV2").then(|| Tensor::variant(Arc::new(())));
            Ok([handle].into_iter().chain(deleter).collect())
        },
    );
    r.with_effects("OneShotIterator", Effects::WRITES, shapes::scalar, |cx| {
        one(Tensor::resource(cx.shared_resource(|| {
            let made = cx.host.function(&cx.attr("dataset_factory")?)?.call(cx.host, Vec::new())?;
            let dataset = Dataset::from_tensor(made.first().ok_or_else(|| error!("the factory returns no dataset"))?)?;
            Ok(Iterator::new(cx.node, Some(dataset.start(&Scope::default()))))
        })?))
    });
    r.with_effects("MakeIterator", Effects::WRITES, shapes::unknown, |cx| {
        set_cursor(cx, 1, Some(Dataset::input(cx)?.start(&Scope::default())))
    });
    r.with_effects("DeleteIterator", Effects::WRITES, shapes::unknown, |cx| set_cursor(cx, 0, None));
    r.add("IteratorGetNext IteratorGetNextSync IteratorGetNextAsOptional", |node| {
        Ok(GetNext { signature: Signature::of(node)?, optional: node.op() == "IteratorGetNextAsOptional" })
    });
    r.with_effects("IteratorToStringHandle", Effects::WRITES, shapes::scalar, |cx| {
        let iterator = cx.handle::<Iterator>(0)?;
        cx.host.resources().get_or_create(HANDLES, &iterator.handle, || Ok(Named(iterator.clone())))?;
        one(Tensor::string(&iterator.handle))
    });
    r.with_effects("IteratorFromStringHandle IteratorFromStringHandleV2", Effects::READS, shapes::scalar, |cx| {
        let handle: ByteString = scalar(cx.input(0), "string_handle")?;
        let named = cx.host.resources().get::<Named>(HANDLES, &String::from_utf8_lossy(&handle));
        let named =
            named.ok_or_else(|| error!("{} is not the handle of an iterator of this session", quoted(&handle)))?;
        one(Tensor::resource(named.0.clone()))
    });
}

fn set_cursor(cx: &Cpu, input: usize, cursor: Option<Cursor>) -> Result<Outputs> {
    *lock_interruptibly(&cx.handle::<Iterator>(input)?.cursor, cx.host)? = cursor;
    Ok(smallvec![])
}

struct GetNext {
    signature: Signature,
    optional: bool,
}

impl Op for GetNext {
    fn effects(&self) -> Effects {
        Effects::WRITES
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        if self.optional { shapes::scalar(cx) } else { Signature::infer(cx) }
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let iterator = cx.handle::<Iterator>(0)?;
        let mut cursor = lock_interruptibly(&iterator.cursor, cx.host)?;
        let Some(cursor) = &mut *cursor else {
            let error = error!(FailedPrecondition, "iterator '{}' is not initialized", iterator.name);
            return Err(error.hint("run its initializer first, usually named MakeIterator"));
        };
        let item: Option<Item> = cursor.next(cx.host)?.map(|item| self.signature.check(item)).transpose()?;
        if self.optional {
            return one(Tensor::variant(Arc::new(item)));
        }
        Ok(item.ok_or_else(|| error!(OutOfRange, "iterator '{}' is at the end of its sequence", iterator.name))?.into())
    }
}
