//! Sound: WAV files and the features that speech models start from.

mod spectrum;
pub(crate) mod wav;

use tensorferry_ops_api::Registry;

pub(crate) fn register(r: &mut Registry) {
    spectrum::register(r);
    wav::register(r);
}
