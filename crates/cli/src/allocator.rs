//! The command's allocator. A step frees and allocates the same buffers again and again; the system's allocator
//! hands large ones back to the kernel each time and then pays a fault for every page, which mimalloc avoids.

#![allow(unsafe_code, reason = "an allocator is an unsafe trait")]

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

/// mimalloc grants any size, so an absurd shape in a model would get the process killed. The system's allocator
/// refuses what the machine cannot hold, and that becomes an error.
const SYSTEM_FROM: usize = 1 << 30;

pub struct Allocator;

fn for_size(size: usize) -> &'static dyn GlobalAlloc {
    if size < SYSTEM_FROM { &MiMalloc } else { &System }
}

// SAFETY: a block is always handled by the allocator that its size selects, and callers pass back the same size.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { for_size(layout.size()).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { for_size(layout.size()).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from the allocator for this size.
        unsafe { for_size(layout.size()).dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises a live block of `layout` and a valid new size. When the block changes
        // allocator, both hold the bytes that are copied, and they are distinct.
        unsafe {
            if (layout.size() < SYSTEM_FROM) == (size < SYSTEM_FROM) {
                return for_size(size).realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::SYSTEM_FROM;

    #[test]
    fn a_block_keeps_its_bytes_when_it_changes_allocator() {
        let mut bytes = b"kept".to_vec();
        bytes.reserve_exact(SYSTEM_FROM);
        bytes.push(b'!');
        bytes.shrink_to_fit();
        assert_eq!(bytes, b"kept!");
    }
}
