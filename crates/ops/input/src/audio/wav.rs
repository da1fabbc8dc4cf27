//! WAV files of 16-bit PCM, the only kind that TensorFlow reads and writes.

use tensorferry_ops_api::prelude::*;

use crate::strings::{quoted, scalar};

const FULL_SCALE: f32 = 32768.0;
const PCM: u16 = 1;

pub(super) fn register(r: &mut Registry) {
    r.pure("DecodeWav", infer_decode, decode);
    r.pure("EncodeWav", shapes::scalar, |cx| {
        let rate: i32 = scalar(cx.input(1), "sample_rate")?;
        one(Tensor::scalar(encode(cx.input(0), rate.into())?))
    });
}

/// The counts of samples and channels that the node asks for.
fn desired(node: &Node) -> Result<[Option<usize>; 2]> {
    let size = |name| node.attr::<i64>(name).map(|size| usize::try_from(size).ok());
    Ok([size("desired_samples")?, size("desired_channels")?])
}

fn infer_decode(cx: &mut Infer) -> Result<()> {
    cx.set_shape(0, desired(cx.node)?.map(Dim::from).to_vec())?;
    cx.set_shape(1, Vec::new())
}

struct Wav<'a> {
    channels: usize,
    rate: u32,
    samples: &'a [[u8; 2]],
}

fn parse(file: &[u8]) -> Result<Wav<'_>> {
    let is_wav = file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE");
    ensure!(is_wav, "this is not a WAV file: it starts with {}", quoted(&file[..file.len().min(12)]));
    let (mut rest, mut format, mut data) = (&file[12..], None, None);
    while data.is_none()
        && let Some(([id @ .., a, b, c, d], body)) = rest.split_first_chunk::<8>()
    {
        let length = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        let chunk = body.get(..length).ok_or_else(|| {
            error!("the WAV file is cut short: chunk {} declares {length} bytes, but {} follow", quoted(id), body.len())
        })?;
        match id {
            b"fmt " => format = chunk.first_chunk::<16>(),
            b"data" => data = Some(chunk),
            _ => {}
        }
        rest = body.get(length.next_multiple_of(2)..).unwrap_or_default();
    }
    let (format, data) = format.zip(data).ok_or_else(|| error!("the WAV file lacks its format or its data"))?;
    let field = |at: usize| u16::from_le_bytes([format[at], format[at + 1]]);
    let (coding, channels, bits) = (field(0), field(2).into(), field(14));
    ensure!(
        coding == PCM && bits == 16,
        "only 16-bit PCM can be read, but this WAV file has format {coding} and {bits} bits"
    );
    ensure!(channels > 0, "the WAV file has no channels");
    Ok(Wav { channels, rate: u32::from(field(4)) | u32::from(field(6)) << 16, samples: data.as_chunks().0 })
}

fn decode(cx: &mut Cpu) -> Result<Outputs> {
    let file: ByteString = scalar(cx.input(0), "contents")?;
    let wav = parse(&file)?;
    let [frames, channels] = desired(cx.node)?;
    let (frames, channels) = (frames.unwrap_or(wav.samples.len() / wav.channels), channels.unwrap_or(wav.channels));
    let mut audio = Tensor::zeros(DType::F32, [frames, channels])?;
    for (frame, source) in
        audio.as_slice_mut::<f32>()?.chunks_mut(channels.max(1)).zip(wav.samples.chunks_exact(wav.channels))
    {
        for (channel, sample) in frame.iter_mut().enumerate() {
            *sample = f32::from(i16::from_le_bytes(source[channel.min(wav.channels - 1)])) / FULL_SCALE;
        }
    }
    Ok(smallvec![audio, Tensor::scalar(wav.rate as i32)])
}

/// A file from a matrix of frames by channels.
pub(crate) fn encode(audio: &Tensor, rate: i64) -> Result<ByteString> {
    const HEADER: u32 = 44;
    let [frames, channels] = audio.dims()?;
    let rate =
        u32::try_from(rate).ok().filter(|&rate| rate > 0).ok_or_else(|| error!("the sample rate cannot be {rate}"))?;
    ensure!(frames > 0 && (1..1 << 15).contains(&channels), "a WAV file cannot hold audio of shape {}", audio.shape());
    let length = u32::try_from(2 * audio.len()).ok().filter(|&length| length <= u32::MAX - HEADER);
    let length = length.ok_or_else(|| error!("audio of shape {} is too long for a WAV file", audio.shape()))?;
    let frame_bytes = 2 * channels as u16;
    let header: [&[u8]; 12] = [
        b"RIFF",
        &(HEADER - 8 + length).to_le_bytes(),
        b"WAVEfmt ",
        &16u32.to_le_bytes(),
        &PCM.to_le_bytes(),
        &(channels as u16).to_le_bytes(),
        &rate.to_le_bytes(),
        &rate.wrapping_mul(frame_bytes.into()).to_le_bytes(),
        &frame_bytes.to_le_bytes(),
        &16u16.to_le_bytes(),
        b"data",
        &length.to_le_bytes(),
    ];
    let mut file = header.concat();
    file.extend(
        audio.as_slice::<f32>()?.iter().flat_map(|sample| ((sample * FULL_SCALE).round() as i16).to_le_bytes()),
    );
    Ok(file.into())
}
