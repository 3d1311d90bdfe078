//! Runs each generated Rust program and prints its checksum. It is compiled plainly, as a library.

use std::arch::x86_64::__m128i;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The inputs and the results of a program.
#[repr(C)]
pub struct State {
    pub u8_values: [u8; 32],
    pub u16_values: [u16; 32],
    pub u32_values: [u32; 32],
    pub u64_values: [u64; 32],
    pub u128_values: [u128; 32],
    pub u32x4_values: [__m128i; 32],
    pub f32_values: [f32; 32],
    pub f64_values: [f64; 32],
}

pub static TABLE: [u32; 16] = [3, 14, 15, 92, 65, 35, 89, 79, 32, 38, 46, 26, 43, 383, 279, 502];
static CHECKSUM: AtomicU32 = AtomicU32::new(0);

#[inline(never)]
pub fn record_value(value: u32) -> u32 {
    let mixed = (CHECKSUM.load(Relaxed) ^ value).wrapping_mul(0x0100_0193).wrapping_add(1);
    CHECKSUM.store(mixed ^ mixed >> 15, Relaxed);
    mixed ^ mixed >> 15
}

#[inline(never)]
pub fn record_arguments(
    a: u32,
    b: u8,
    c: u64,
    d: u16,
    e: u32,
    f: u32,
    g: u64,
    h: u32,
    i: u8,
    j: u32,
) -> u32 {
    let halves = [c as u32, (c >> 32) as u32, g as u32, (g >> 32) as u32];
    let words = [a, b.into(), d.into(), e, f, h, i.into(), j].into_iter().chain(halves);
    words.fold(0, |_, word| record_value(word))
}

#[inline(never)]
pub fn average_floats(first: f32, second: f32) -> f32 {
    (first + second) * 0.5
}

#[inline(never)]
pub fn throw_sometimes(value: u32) -> u32 {
    let checksum = record_value(value);
    assert!(checksum & 7 > 2);
    checksum
}

pub struct Guard(pub u32);

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        record_value(self.0);
    }
}

#[inline(never)]
pub fn run_programs(programs: &[(&str, u32, unsafe fn(*mut State))]) {
    set_hook(Box::new(|_| {}));
    for &(name, seed, run) in programs {
        CHECKSUM.store(seed, Relaxed);
        let bytes: [u8; size_of::<State>()] = std::array::from_fn(|_| record_value(0) as u8);
        // SAFETY: `State` has no padding, and every bit pattern is valid for its fields.
        let mut state: State = unsafe { std::mem::transmute(bytes) };
        state.f32_values.fill_with(|| (record_value(0) as u16).into());
        state.f64_values.fill_with(|| (record_value(0) as u16).into());
        // SAFETY: a program accesses only the fields of `state`.
        let result = catch_unwind(AssertUnwindSafe(|| unsafe { run(&raw mut state) }));
        record_value(result.is_err().into());
        // SAFETY: as above.
        let bytes: [u8; size_of::<State>()] = unsafe { std::mem::transmute(state) };
        println!("{name} {:08x}", bytes.iter().fold(0, |_, &byte| record_value(byte.into())));
    }
}
