//! A priority queue, most of which is known at the start and is sorted once.

use std::collections::BinaryHeap;

/// Numbers with priorities. The lowest priority leaves first, and of equals the lowest number.
#[derive(Default)]
pub struct Queue {
    /// Both hold the complements of their keys, so that the next to leave is the greatest.
    initial: Vec<u64>,
    later: BinaryHeap<u64>,
    has_started: bool,
}

impl Queue {
    /// Empties the queue.
    pub fn clear(&mut self) {
        self.initial.clear();
        self.later.clear();
        self.has_started = false;
    }

    /// Adds `number`.
    #[inline]
    pub fn push(&mut self, priority: u32, number: u32) {
        let key = !(u64::from(priority) << 32 | u64::from(number));
        if self.has_started { self.later.push(key) } else { self.initial.push(key) }
    }

    /// Removes the next number, and returns it after its priority.
    #[inline]
    pub fn pop(&mut self) -> Option<(u32, u32)> {
        if !std::mem::replace(&mut self.has_started, true) {
            self.initial.sort_unstable();
        }
        let is_later = self.later.peek() > self.initial.last();
        let key = !if is_later { self.later.pop() } else { self.initial.pop() }?;
        Some(((key >> 32) as u32, key as u32))
    }
}
