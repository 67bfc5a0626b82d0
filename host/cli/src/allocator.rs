//! Staging a file and listing a tool are mostly small allocations, where glibc's allocator is slow. Huge blocks still
//! go to it: mimalloc clears one byte by byte, and FUSE asks for 32 MiB of zeros that it hardly uses.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const HUGE: usize = 16 << 20;

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

#[expect(unsafe_code, reason = "an allocator cannot be written without")]
// SAFETY: a block is freed with the size that it has, so it goes back to the allocator that it came from.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { if layout.size() < HUGE { MiMalloc.alloc(layout) } else { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe {
            if layout.size() < HUGE { MiMalloc.alloc_zeroed(layout) } else { System.alloc_zeroed(layout) }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe {
            if layout.size() < HUGE { MiMalloc.dealloc(block, layout) } else { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            match (layout.size() < HUGE, size < HUGE) {
                (true, true) => MiMalloc.realloc(block, layout, size),
                (false, false) => System.realloc(block, layout, size),
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}
