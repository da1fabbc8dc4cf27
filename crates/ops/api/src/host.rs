//! What a kernel may ask of the session that runs it.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tensorferry_cpu::Pool;
use tensorferry_graph::FuncRef;
use tensorferry_tensor::{Opaque, Result, Tensor, bail, ensure};

/// The session, as one run of it.
pub trait Host: Sync {
    fn pool(&self) -> &Pool;

    /// Objects that last as long as the session.
    fn resources(&self) -> &Resources;

    /// Objects that last for this run.
    fn step_resources(&self) -> &Resources;

    fn interrupt(&self) -> &Interrupt;

    /// A function of the graph's library, planned once for the session. One that draws random numbers is planned
    /// for each request, with streams of its own, so a kernel keeps what it gets.
    fn function(&self, function: &FuncRef) -> Result<Arc<dyn Callable>>;

    /// The file that a graph's string names, if the user lets the graph read it. A model is untrusted, so
    /// kernels open no path that did not come from here or from [`Host::writable_path`].
    fn readable_path(&self, path: &[u8]) -> Result<PathBuf>;

    fn writable_path(&self, path: &[u8]) -> Result<PathBuf>;
}

/// A planned function. It may be kept, and called in a later run of the same session.
pub trait Callable: Send + Sync {
    fn call(&self, host: &dyn Host, args: Vec<Tensor>) -> Result<Vec<Tensor>>;
}

/// Shared objects by type, container and name.
#[derive(Default)]
pub struct Resources(Mutex<HashMap<(TypeId, String, String), Opaque>>);

impl Resources {
    pub fn get<T: Any + Send + Sync>(&self, container: &str, name: &str) -> Option<Arc<T>> {
        self.0.lock().get(&key::<T>(container, name))?.shared()
    }

    /// `create` runs without the lock, so it may use other resources. If two threads race, one result is kept.
    pub fn get_or_create<T: Any + Send + Sync>(
        &self,
        container: &str,
        name: &str,
        create: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(object) = self.get(container, name) {
            return Ok(object);
        }
        let created = Arc::new(create()?);
        let mut objects = self.0.lock();
        Ok(objects.entry(key::<T>(container, name)).or_insert(Opaque::new(created.clone())).shared().unwrap_or(created))
    }

    pub fn remove<T: Any + Send + Sync>(&self, container: &str, name: &str) -> Option<Arc<T>> {
        self.0.lock().remove(&key::<T>(container, name))?.shared()
    }
}

fn key<T: Any>(container: &str, name: &str) -> (TypeId, String, String) {
    (TypeId::of::<T>(), container.to_owned(), name.to_owned())
}

/// Stops a run from outside, or at a deadline. Clones share the flags.
#[derive(Clone, Debug, Default)]
pub struct Interrupt {
    own: Arc<AtomicBool>,
    inherited: Vec<Arc<AtomicBool>>,
    deadline: Option<Instant>,
}

impl Interrupt {
    /// How long a blocked op may go without noticing an interruption.
    const POLL: Duration = Duration::from_millis(20);

    /// One that also fires when this one does, or after `timeout`. Cancelling it leaves this one alone.
    #[must_use]
    pub fn child(&self, timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self {
            own: Arc::default(),
            inherited: self.inherited.iter().chain([&self.own]).cloned().collect(),
            deadline: deadline.into_iter().chain(self.deadline).min(),
        }
    }

    pub fn cancel(&self) {
        self.own.store(true, Ordering::Relaxed);
    }

    /// Every loop whose length the model decides calls this.
    #[inline]
    pub fn check(&self) -> Result<()> {
        let cancelled = self.inherited.iter().chain([&self.own]).any(|flag| flag.load(Ordering::Relaxed));
        ensure!(!cancelled, Cancelled, "the run was interrupted");
        ensure!(self.deadline.is_none_or(|deadline| Instant::now() < deadline), DeadlineExceeded, "the run timed out");
        Ok(())
    }

    /// Waits for `changed` for a short while. Call it in a loop that tests the condition.
    pub fn wait<T>(&self, changed: &Condvar, guard: &mut MutexGuard<'_, T>) -> Result<()> {
        self.check()?;
        changed.wait_for(guard, Self::POLL);
        Ok(())
    }
}

/// One that fires when the flag is set, as by a signal handler.
impl From<Arc<AtomicBool>> for Interrupt {
    fn from(own: Arc<AtomicBool>) -> Self {
        Self { own, ..Self::default() }
    }
}

/// A host without a session: one thread, no functions and no files.
#[derive(Default)]
pub struct Detached {
    resources: Resources,
    interrupt: Interrupt,
}

impl Host for Detached {
    fn pool(&self) -> &Pool {
        Pool::serial()
    }

    fn resources(&self) -> &Resources {
        &self.resources
    }

    fn step_resources(&self) -> &Resources {
        &self.resources
    }

    fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    fn function(&self, function: &FuncRef) -> Result<Arc<dyn Callable>> {
        bail!(FailedPrecondition, "function '{}' can be called only in a session", function.name)
    }

    fn readable_path(&self, _: &[u8]) -> Result<PathBuf> {
        bail!(PermissionDenied, "files can be used only in a session")
    }

    fn writable_path(&self, path: &[u8]) -> Result<PathBuf> {
        self.readable_path(path)
    }
}
