//! Makes Z3 start sooner.
//!
//! Each thread's context fills two tables of 8 MB, however small its first formula. In pages of 4 KB
//! their faults take longer than the proofs of a typical source file.

const HUGE_PAGE: usize = 2 << 20;
const TABLES: usize = 18 << 20;

/// Has the next allocations of this thread come from huge pages, where the system offers them.
pub(super) fn prepare_for_z3() {
    let size = HUGE_PAGE + TABLES;
    // SAFETY: the advice is about whole pages of `block` and changes no byte, and `block` is not
    // used after `realloc`. If a call fails, the pages merely stay small.
    unsafe {
        // Blocks of this size are to come from the thread's heap, and to stay there once freed.
        libc::mallopt(libc::M_MMAP_THRESHOLD, (size + HUGE_PAGE) as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * size as i32);
        let block = libc::malloc(size);
        if !block.is_null() {
            let unaligned = block.addr().next_multiple_of(HUGE_PAGE) - block.addr();
            libc::madvise(block.byte_add(unaligned), TABLES, libc::MADV_HUGEPAGE);
            // The unaligned start stays allocated and untouched, so that nothing else is put there.
            std::hint::black_box(libc::realloc(block, unaligned));
        }
    }
}
