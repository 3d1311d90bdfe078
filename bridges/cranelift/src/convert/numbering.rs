//! Variables for vregs. Cranelift uses about one vreg index in four, so they are numbered afresh.

use super::malformed;
use regalloc2::VReg;
use regcert_spec::{Malformed, VarId};
use std::hint::select_unpredictable;

const UNSEEN: u32 = u32::MAX;

/// All that is known of one variable.
#[derive(Clone, Copy)]
struct Seen {
    vreg: VReg,
    defs: u32,
}

#[derive(Default)]
pub(super) struct Numbering {
    /// By vreg index.
    variables: Vec<u32>,
    /// By variable, and then spare room, so that numbering never branches on whether one is new.
    seen: Vec<Seen>,
    count: u32,
    fault: Option<(VReg, &'static str)>,
}

impl Numbering {
    pub(super) fn start(&mut self, vregs: usize) {
        self.variables.clear();
        self.variables.resize(vregs, UNSEEN);
        if self.seen.len() <= vregs {
            self.seen.resize(vregs + 1, Seen { vreg: VReg::invalid(), defs: 0 });
        }
        (self.count, self.fault) = (0, None);
    }

    /// The variable of `vreg`. [`finish`](Self::finish) reports any fault.
    #[inline(always)]
    pub(super) fn number(&mut self, vreg: VReg, is_def: bool) -> VarId {
        let Some(known) = self.variables.get_mut(vreg.vreg()) else {
            self.fault = Some((vreg, "is not below `num_vregs`"));
            return VarId(0);
        };
        let is_new = *known == UNSEEN;
        let var = select_unpredictable(is_new, self.count, *known);
        *known = var;
        self.seen[self.count as usize] = Seen { vreg, defs: 0 };
        self.count += u32::from(is_new);
        let seen = &mut self.seen[var as usize];
        seen.defs += u32::from(is_def);
        if seen.vreg != vreg {
            self.fault = Some((vreg, "appears in two classes"));
        }
        VarId(var)
    }

    /// Says whether some vreg has several defs.
    pub(super) fn finish(&self) -> Result<bool, Malformed> {
        let seen = &self.seen[..self.count as usize];
        if self.fault.is_none() && seen.iter().all(|seen| seen.defs == 1) {
            return Ok(false);
        }
        // The model would let such a use read anything, and so prove any allocation of it.
        let undefined = seen.iter().find(|seen| seen.defs == 0);
        match self.fault.or(undefined.map(|seen| (seen.vreg, "is never defined"))) {
            Some((vreg, fault)) => Err(malformed(format!("{vreg} {fault}"))),
            None => Ok(true),
        }
    }

    /// By variable.
    pub(super) fn vregs(&self) -> impl Iterator<Item = VReg> {
        self.seen[..self.count as usize].iter().map(|seen| seen.vreg)
    }
}
