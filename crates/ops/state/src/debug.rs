//! Assertions and printing.

use std::io::{self, Write};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use tensorferry_ops_api::prelude::*;

pub(crate) fn register(r: &mut Registry) {
    r.with_effects("Assert", Effects::WRITES, shapes::unknown, assert);
    r.add("Print", |node| Ok(Print { first_n: node.attr("first_n")?, calls: AtomicI64::new(0) }));
    r.with_effects("PrintV2", Effects::WRITES, shapes::unknown, print_v2);
    // A model may fail its own run, but not end the process.
    r.with_effects("Abort", Effects::WRITES, shapes::unknown, |cx| {
        bail!(Aborted, "the graph aborted: {}", cx.attr::<String>("error_msg")?)
    });
    r.with_effects("Timestamp", Effects::READS, shapes::scalar, |_| {
        one(Tensor::scalar(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()))
    });
}

/// The first `limit` elements of each tensor; all of them if it is negative.
fn summarize(tensors: &[Tensor], limit: i64) -> Result<String> {
    let one = |tensor: &Tensor| {
        let flat = tensor.clone().reshape([tensor.len()])?;
        let shown = usize::try_from(limit).unwrap_or(usize::MAX).min(flat.len());
        let element = |index: usize| match flat.as_slice::<ByteString>() {
            Ok(strings) => Ok(String::from_utf8_lossy(&strings[index][..]).into_owned()),
            Err(_) => flat.row(index).map(|element| element.to_string()),
        };
        let elements = (0..shown).map(element).collect::<Result<Vec<_>>>()?;
        Ok(format!("[{}{}]", elements.join(" "), if shown < flat.len() { "..." } else { "" }))
    };
    Ok(tensors.iter().map(one).collect::<Result<Vec<_>>>()?.join(" "))
}

fn assert(cx: &mut Cpu) -> Result<Outputs> {
    let condition = cx.input(0);
    ensure!(
        condition.len() == 1 && condition.rank() <= 1,
        "the condition must be a scalar, but has shape {}",
        condition.shape()
    );
    ensure!(condition.item()?, "assertion failed: {}", summarize(&cx.inputs()[1..], cx.attr("summarize")?)?);
    Ok(Outputs::new())
}

struct Print {
    first_n: i64,
    calls: AtomicI64,
}

impl Op for Print {
    fn effects(&self) -> Effects {
        Effects::WRITES
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.forward(0, 0)
    }

    fn grad(&self, _: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        Ok(cx.grads.iter().copied().chain(std::iter::repeat(Grad::None)).take(cx.inputs.len()).collect())
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        if self.first_n < 0 || self.calls.fetch_add(1, Ordering::Relaxed) < self.first_n {
            let data = summarize(&cx.inputs()[1..], cx.attr("summarize")?)?;
            log(format!("{}{data}\n", cx.attr::<String>("message")?).as_bytes());
        }
        one(cx.take(0))
    }
}

/// What a graph prints goes to standard error, since standard output holds the command's own result.
fn log(text: &[u8]) {
    // A closed terminal is no reason to fail the run.
    let _ = io::stderr().write_all(text);
}

fn print_v2(cx: &mut Cpu) -> Result<Outputs> {
    ensure!(cx.input(0).rank() == 0, "the text must be a scalar, but has shape {}", cx.input(0).shape());
    let text = [cx.input(0).item::<ByteString>()?, cx.attr("end")?].concat();
    let stream: String = cx.attr("output_stream")?;
    match stream.strip_prefix("file://") {
        Some(path) => {
            let path = cx.host.writable_path(path.as_bytes())?;
            let append = || std::fs::File::options().append(true).create(true).open(&path)?.write_all(&text);
            append().context(|| format!("cannot write {}", path.display()))?;
        }
        None if ["stdout", "stderr", "log(info)", "log(warning)", "log(error)"].contains(&&stream[..]) => log(&text),
        None => bail!("'{stream}' is not an output stream"),
    }
    Ok(Outputs::new())
}
