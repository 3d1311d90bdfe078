//! Collections, sorting, text, floats, wide integers and unwinding, from Rust's standard library.

use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
use std::hint::black_box;
use std::panic;

struct Random(u128);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
        (self.0 >> 64) as u64 % limit
    }

    fn word(&mut self) -> String {
        let letters = ['a', 'b', 'é', 'ß', 'Z', '7', '語'];
        (0..=self.below(4)).map(|_| letters[self.below(7) as usize]).collect()
    }
}

struct Noisy(usize);

impl Drop for Noisy {
    fn drop(&mut self) {
        println!("unwound {:#06x}", self.0);
    }
}

fn descend(path: &[usize], depth: usize) -> usize {
    let noisy = Noisy(depth);
    black_box(descend as fn(&[usize], usize) -> usize)(path, path[depth]) + noisy.0
}

fn count_words(random: &mut Random) {
    let text = (0..20_000).map(|_| random.word()).collect::<Vec<_>>().join(" ");
    let mut counts = HashMap::<_, u32>::new();
    for word in text.split_whitespace() {
        *counts.entry(word.to_uppercase()).or_default() += 1;
    }
    let mut ordered: BTreeMap<_, _> = counts.into_iter().collect();
    ordered.retain(|word, count| !word.contains("SS7") && *count % 3 != 0);
    let mut ranked: Vec<_> = ordered.split_off("B").into_iter().collect();
    ranked.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    println!("{} {:?} {}", ordered.len(), &ranked[..20], text.replace("ab", "").len());
}

fn measure(random: &mut Random) {
    let (mut heap, mut window) = (BinaryHeap::new(), VecDeque::new());
    for _ in 0..5_000 {
        let text = format!("{:e}", random.below(1 << 50) as f64 / (1 + random.below(999)) as f64);
        window.push_back(text.parse::<f64>().unwrap().sqrt());
        if window.len() > 40 {
            heap.push(window.drain(..7).sum::<f64>() as i128 * i128::from(random.below(1 << 60)));
        }
    }
    window.make_contiguous().sort_unstable_by(f64::total_cmp);
    println!("{window:9.3?} {:?}", &heap.into_sorted_vec()[..10]);
}

fn main() {
    let mut random = Random(black_box(1));
    count_words(&mut random);
    measure(&mut random);
    panic::set_hook(Box::new(|_| {}));
    let caught = panic::catch_unwind(|| descend(black_box(&[2, 3, 1, 9]), 0));
    println!("{:?}", caught.unwrap_err().downcast_ref::<String>());
}
