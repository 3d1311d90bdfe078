//! LLVM's own allocators, by regcert's names and by LLVM's.

/// One of LLVM's own allocators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// The default when optimising.
    Greedy,
    /// A priority queue with no splitting.
    Basic,
    /// Partitioned Boolean quadratic programming.
    Pbqp,
    /// The default at -O0.
    Fast,
}

impl Peer {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::Greedy, Self::Basic, Self::Pbqp, Self::Fast];

    /// Its name in regcert, such as `llvm-greedy`.
    pub fn name(self) -> &'static str {
        ["llvm-greedy", "llvm-basic", "llvm-pbqp", "llvm-fast"][self as usize]
    }

    /// The one that regcert calls `name`.
    pub fn by_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|peer| peer.name() == name)
    }

    /// The LLVM options that select it. At -O0, LLVM's pipeline suits only the fast allocator
    /// unless `-optimize-regalloc` is given.
    pub(super) fn options(self) -> Vec<String> {
        let mut options = vec![self.name().replace("llvm-", "-regalloc=")];
        options.extend((self != Self::Fast).then(|| "-optimize-regalloc".into()));
        options
    }
}
