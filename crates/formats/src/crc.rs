//! CRC-32C as TensorFlow stores it.

/// Stored checksums are rotated and offset, so that data which itself holds checksums is still well covered.
pub(crate) fn mask(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

pub(crate) fn masked(bytes: &[u8]) -> u32 {
    mask(crc32c::crc32c(bytes))
}
