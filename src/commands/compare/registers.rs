//! `--registers` and `--reserve`: targets with fewer registers for allocators to choose from.

use crate::run::{Error, Result};
use regcert_spec::{CellId, Class, Constraint, Function, Operand, RegId, Target, TargetData, Unit};
use std::collections::BTreeSet;
use std::sync::Arc;

/// A sweep has at most this many points.
const MAX_SETTINGS: usize = 1024;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Limits {
    /// Leave a class only N registers. A list or a range sweeps, as in gr64=8,10..12; may be repeated
    #[arg(long, value_name = "CLASS=N", value_parser = sweep)]
    registers: Vec<Sweep>,
    /// Let no allocator choose these registers, or any that overlap them
    #[arg(long, value_name = "REGISTERS", value_delimiter = ',')]
    reserve: Vec<String>,
}

#[derive(Clone, Debug)]
struct Sweep {
    class: String,
    counts: BTreeSet<usize>,
}

fn sweep(text: &str) -> std::result::Result<Sweep, &'static str> {
    const FORM: &str = "expected CLASS=N, CLASS=N,M or CLASS=N..M, with numbers from 1 to 1024";
    let (class, list) = text.split_once('=').ok_or(FORM)?;
    let number = |text: &str| {
        text.trim().parse().ok().filter(|count| (1..=MAX_SETTINGS).contains(count)).ok_or(FORM)
    };
    let mut counts = BTreeSet::new();
    for item in list.split(',') {
        let (first, last) = item.split_once("..").unwrap_or((item, item));
        let (first, last) = (number(first)?, number(last)?);
        counts.extend(first.min(last)..=first.max(last));
    }
    Ok(Sweep { class: class.trim().to_owned(), counts })
}

/// One point of a sweep.
#[derive(Clone)]
pub struct Setting {
    counts: Vec<(String, usize)>,
    reserved: Vec<String>,
}

impl Limits {
    pub fn is_limited(&self) -> bool {
        !self.registers.is_empty() || !self.reserve.is_empty()
    }

    /// Every combination of the sweeps.
    pub fn settings(&self) -> Result<Vec<Setting>> {
        let reserved = self
            .reserve
            .iter()
            .map(|name| name.trim().trim_start_matches('$').to_owned())
            .collect();
        self.registers.iter().try_fold(
            vec![Setting { counts: Vec::new(), reserved }],
            |settings, sweep| {
                if settings.len() * sweep.counts.len() > MAX_SETTINGS {
                    return Err(Error::input(format_args!(
                        "--registers gives more than {MAX_SETTINGS} settings"
                    )));
                }
                let extend = |setting: &Setting, count: usize| {
                    let counts = setting
                        .counts
                        .iter()
                        .cloned()
                        .chain([(sweep.class.clone(), count)])
                        .collect();
                    Setting { counts, ..setting.clone() }
                };
                Ok(settings
                    .iter()
                    .flat_map(|setting| sweep.counts.iter().map(|&count| extend(setting, count)))
                    .collect())
            },
        )
    }
}

/// The position of the one of `names` that is `wanted`, in any letter case if none is exactly.
fn find<'a>(mut names: impl Iterator<Item = &'a String> + Clone, wanted: &str) -> Option<usize> {
    names
        .clone()
        .position(|name| name == wanted)
        .or_else(|| names.position(|name| name.eq_ignore_ascii_case(wanted)))
}

fn cells(target: &Target, register: RegId) -> impl Iterator<Item = CellId> {
    target.registers[register].pieces.iter().map(|piece| piece.cell)
}

impl Setting {
    /// What records call it, unless it changes nothing.
    pub fn name(&self) -> Option<String> {
        let counts = self.counts.iter().map(|(class, count)| format!("{class}={count}"));
        let words: Vec<_> =
            counts.chain(self.reserved.iter().map(|name| format!("-{name}"))).collect();
        (!words.is_empty()).then(|| words.join(" "))
    }

    /// The target of `unit`, with fewer registers in its allocation orders.
    pub fn apply(&self, unit: &Unit) -> std::result::Result<Arc<Target>, String> {
        let target = &unit.target;
        if self.name().is_none() {
            return Ok(target.clone());
        }
        let mut removed = BTreeSet::new();
        for name in &self.reserved {
            let register = find(target.registers.iter().map(|register| &register.name), name);
            removed.extend(cells(
                target,
                RegId::new(
                    register
                        .ok_or_else(|| format!("`{}` has no register `{name}`", target.name))?,
                ),
            ));
        }
        let needed = needed(target, &unit.function);
        for (name, count) in &self.counts {
            let class =
                find(target.classes.iter().map(|class| &class.name), name).ok_or_else(|| {
                    let used: BTreeSet<_> = unit
                        .function
                        .vars
                        .iter()
                        .map(|variable| target.classes[variable.class].name.as_str())
                        .collect();
                    format!(
                        "`{}` has no class `{name}`; this function uses {}",
                        target.name,
                        Vec::from_iter(used).join(", ")
                    )
                })?;
            let surplus = surplus(target, &target.classes[class], *count, &needed, &removed)?;
            removed.extend(surplus.into_iter().flat_map(|register| cells(target, register)));
        }
        let mut data = TargetData::clone(target);
        for class in &mut data.classes {
            class
                .order
                .retain(|&register| !cells(target, register).any(|cell| removed.contains(&cell)));
        }
        Target::new(data).map(Arc::new).map_err(|error| error.to_string())
    }
}

/// The cells that `function` cannot do without: those that it names, and the first of each class
/// of its operands that has none of those.
fn needed(target: &Target, function: &Function) -> BTreeSet<CellId> {
    let constraints = || {
        function
            .insts
            .iter()
            .flat_map(|inst| &function.ops[inst.op].operands)
            .map(|spec| spec.constraint)
    };
    let fixed = constraints().filter_map(|constraint| {
        if let Constraint::Fixed(register) = constraint { Some(register) } else { None }
    });
    let named = function.operands.iter().filter_map(|operand| {
        if let Operand::Reg(register) = operand { Some(*register) } else { None }
    });
    let mut needed: BTreeSet<_> =
        fixed.chain(named).flat_map(|register| cells(target, register)).collect();
    let classes = constraints().filter_map(|constraint| {
        if let Constraint::Class(class) = constraint { Some(class) } else { None }
    });
    for class in
        classes.chain(function.vars.iter().map(|variable| variable.class)).collect::<BTreeSet<_>>()
    {
        let order = &target.classes[class].order;
        if !order.iter().any(|&register| cells(target, register).all(|cell| needed.contains(&cell)))
        {
            needed.extend(order.iter().take(1).flat_map(|&register| cells(target, register)));
        }
    }
    needed
}

/// The registers of `class` beyond the `count` that stay: the needed ones, then callee-saved ones
/// in the share that the whole class has, then the others, each in allocation order.
fn surplus(
    target: &Target,
    class: &Class,
    count: usize,
    needed: &BTreeSet<CellId>,
    removed: &BTreeSet<CellId>,
) -> std::result::Result<Vec<RegId>, String> {
    let touches = |register: RegId, set: &BTreeSet<CellId>| {
        cells(target, register).any(|cell| set.contains(&cell))
    };
    let mut order: Vec<_> =
        class.order.iter().copied().filter(|&register| !touches(register, removed)).collect();
    if count > order.len() {
        return Err(format!("class `{}` has only {} registers", class.name, order.len()));
    }
    let saved_cells =
        target.callee_saved.iter().flat_map(|&register| cells(target, register)).collect();
    let mut saved: Vec<_> =
        order.iter().copied().filter(|&register| touches(register, &saved_cells)).collect();
    saved.sort_by_key(|&register| !touches(register, needed));
    let share = (count * saved.len() + order.len() / 2) / order.len();
    order.sort_by_key(|&register| {
        (!touches(register, needed), !saved[..share].contains(&register), saved.contains(&register))
    });
    Ok(order.into_iter().skip(count).filter(|&register| !touches(register, needed)).collect())
}
