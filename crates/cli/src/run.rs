//! `tensorferry run`.

use clap::{ArgGroup, Args};
use serde_json::{Map, Value, json};
use tensorferry_tensor::{ByteString, Complex32, Complex64, Context, DType, Result, Tensor};

use crate::common::{print, print_json};
use crate::job::{Job, JobArgs};

#[derive(Args)]
#[command(group(ArgGroup::new("work").required(true).multiple(true).args(["fetch", "target", "init", "save"])))]
pub struct RunArgs {
    #[command(flatten)]
    job: JobArgs,
}

pub fn run(RunArgs { job: args }: RunArgs) -> Result<()> {
    let job = Job::load(&args)?;
    job.prepare(&job.fetches, &[])?;
    for step in 1..=if job.targets.is_empty() { 0 } else { args.steps } {
        match job.step(&[], &job.targets) {
            result if args.steps > 1 => result.context(|| format!("step {step} of {} failed", args.steps)),
            result => result,
        }?;
    }
    let values = job.finish(job.step(&job.fetches, &[])?)?;
    if args.json {
        let describe = |(name, value): (String, Tensor)| {
            let mut entry = json!({"dtype": value.dtype().name(), "shape": &value.shape()[..]});
            if args.out.is_none() {
                entry["values"] = elements(&value)?.into();
            }
            Ok((name, entry))
        };
        return print_json(&values.into_iter().map(describe).collect::<Result<Map<_, _>>>()?);
    }
    if args.out.is_some() {
        return Ok(());
    }
    values.iter().try_for_each(|(name, value)| print(&format!("{name} {} {}\n{value}\n", value.dtype(), value.shape())))
}

/// In row-major order. JSON has no NaN or infinity, so those are strings; a complex number is a pair.
fn elements(tensor: &Tensor) -> Result<Vec<Value>> {
    let real = |value: f64| if value.is_finite() { json!(value) } else { json!(value.to_string()) };
    let pair = |re: f64, im: f64| json!([real(re), real(im)]);
    Ok(match tensor.dtype().representation() {
        DType::String => {
            tensor.as_slice::<ByteString>()?.iter().map(|bytes| json!(String::from_utf8_lossy(bytes))).collect()
        }
        DType::Bool => tensor.as_slice::<bool>()?.iter().map(|value| json!(value)).collect(),
        DType::U64 => tensor.as_slice::<u64>()?.iter().map(|value| json!(value)).collect(),
        DType::C64 => tensor.as_slice::<Complex32>()?.iter().map(|z| pair(z.re.into(), z.im.into())).collect(),
        DType::C128 => tensor.as_slice::<Complex64>()?.iter().map(|z| pair(z.re, z.im)).collect(),
        dtype if dtype.is_integer() => {
            tensor.clone().reinterpret(dtype)?.to_i64s()?.into_iter().map(Value::from).collect()
        }
        _ => tensor.to_f64s()?.into_iter().map(real).collect(),
    })
}
