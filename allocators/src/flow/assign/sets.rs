//! Disjoint sets whose members can be listed.

/// A partition of `0..len`. The root of a set is its least member.
#[derive(Default)]
pub(super) struct Sets {
    parents: Vec<u32>,
    /// The members of each set form a ring.
    next: Vec<u32>,
}

impl Sets {
    /// Makes `len` sets of one member.
    #[inline]
    pub fn reset(&mut self, len: usize) {
        self.parents.clear();
        self.parents.extend(0..len as u32);
        self.next.clone_from(&self.parents);
    }

    /// The root of the set of `member`.
    #[inline]
    pub fn find(&mut self, mut member: u32) -> u32 {
        while self.parents[member as usize] != member {
            let above = self.parents[self.parents[member as usize] as usize];
            self.parents[member as usize] = above;
            member = above;
        }
        member
    }

    /// Whether `member` is a root.
    #[inline]
    pub fn is_root(&self, member: u32) -> bool {
        self.parents[member as usize] == member
    }

    /// Joins two sets, and returns their root.
    #[inline]
    pub fn unite(&mut self, first: u32, second: u32) -> u32 {
        let (first, second) = (self.find(first), self.find(second));
        if first == second {
            return first;
        }
        self.parents[first.max(second) as usize] = first.min(second);
        self.next.swap(first as usize, second as usize);
        first.min(second)
    }

    /// The set of `member`, starting with it.
    #[inline]
    pub fn members(&self, member: u32) -> impl Iterator<Item = u32> + Clone {
        let next = move |&at: &u32| Some(self.next[at as usize]).filter(|&next| next != member);
        std::iter::successors(Some(member), next)
    }
}
