//! Finds the certificates that cover each piece of code in one ELF file.

use super::fingerprint::Version1Fingerprint;
use super::identity::{Catalog, Checker};
use super::image::{Code, Image, Kind, SECURE_ENTRY_PREFIX};
use super::mismatch::Mismatch;
use super::{Evidence, generated};
use crate::run::files::sha256;
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

/// A proved function of a certificate.
#[derive(Clone, Copy)]
enum Fingerprint<'a> {
    /// The indices of its module in the [`Catalog`], and of the function in that.
    Current((usize, usize)),
    Version1(&'a Version1Fingerprint),
}

/// The result of comparing code with a proved function of the same name.
pub struct Attempt {
    /// An index into the evidence.
    pub certificate: usize,
    /// An index into the names of the code.
    pub name: usize,
    pub result: Result<(), Mismatch>,
}

/// The proved functions of all certificates.
pub struct Index<'a> {
    evidence: &'a [Evidence],
    catalog: Catalog<'a>,
    /// Each with the index of its certificate.
    by_name: HashMap<&'a str, Vec<(usize, Fingerprint<'a>)>>,
}

impl<'a> Index<'a> {
    pub fn new(evidence: &'a [Evidence]) -> Self {
        let (mut modules, mut by_name) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (certificate, Evidence { origin, replayed, .. }) in evidence.iter().enumerate() {
            let proved: HashSet<_> =
                replayed.functions.iter().map(|name| generated::symbol(name)).collect();
            let mut add = |name: &'a str, fingerprint| {
                if proved.contains(name) {
                    by_name.entry(name).or_default().push((certificate, fingerprint));
                }
            };
            for module in &origin.code.modules {
                for (index, function) in module.functions.iter().enumerate() {
                    let fingerprint = Fingerprint::Current((modules.len(), index));
                    function.names.iter().for_each(|name| add(name, fingerprint));
                }
                modules.push(module);
            }
            origin
                .code
                .version_1
                .iter()
                .for_each(|it| add(&it.function, Fingerprint::Version1(it)));
        }
        Self { evidence, catalog: Catalog::new(modules), by_name }
    }

    /// The code of `image`, whose file is `bytes`, with the attempts to identify each piece.
    pub fn identify_code<'i>(
        &self,
        image: &'i Image,
        bytes: &[u8],
    ) -> Vec<(Code<'i>, Vec<Attempt>)> {
        let listing = image.list_code(|name| self.get_size(name));
        let (mut checker, hash) =
            (Checker::new(image, &self.catalog), LazyCell::new(|| sha256(bytes)));
        let compare = |checker: &mut Checker, code: &Code| -> Vec<Attempt> {
            let attempt = |(name, certificate, fingerprint): (usize, usize, Fingerprint)| {
                let result = match fingerprint {
                    Fingerprint::Current(function) => checker
                        .check_source_file(function, &code.names[name], code.address)
                        .and_then(|()| {
                            checker.check_function(function, code.address, code.bytes.len())
                        }),
                    Fingerprint::Version1(fingerprint) => {
                        let object = self.evidence[certificate].origin.object.as_ref();
                        // In a linked file, the name may have gone to another object's function.
                        match !image.is_linked && object.is_some_and(|it| it.sha256 == *hash) {
                            true => fingerprint.check_hash(code.bytes),
                            false => check_version_1(fingerprint, image, code),
                        }
                    }
                };
                Attempt { certificate, name, result }
            };
            self.list_namesakes(code).into_iter().map(attempt).collect()
        };
        let mut attempts: Vec<_> = listing.iter().map(|code| compare(&mut checker, code)).collect();
        if checker.reject_ambiguous_sections() {
            attempts = listing.iter().map(|code| compare(&mut checker, code)).collect();
        }
        listing.into_iter().zip(attempts).collect()
    }

    /// The index of a name of `code`, and the certificate and fingerprint of a function so named.
    fn list_namesakes(&self, code: &Code) -> Vec<(usize, usize, Fingerprint<'a>)> {
        let names = code.names.iter().enumerate().filter(|_| code.kind != Kind::Thunk);
        let namesakes = names.flat_map(|(index, name)| {
            let name = name.strip_prefix(SECURE_ENTRY_PREFIX).unwrap_or(name);
            let entries = self.by_name.get(name).into_iter().flatten();
            entries.map(move |(certificate, fingerprint)| (index, *certificate, *fingerprint))
        });
        namesakes.collect()
    }

    /// The greatest size of a proved function called `name`.
    fn get_size(&self, name: &str) -> Option<u64> {
        let sizes = self.by_name.get(name)?.iter().map(|(_, fingerprint)| match *fingerprint {
            Fingerprint::Current((module, function)) => {
                self.catalog.modules[module].functions[function].code.bytes.len()
            }
            Fingerprint::Version1(fingerprint) => fingerprint.size,
        });
        sizes.max().map(|size| size as u64)
    }
}

fn check_version_1(
    fingerprint: &Version1Fingerprint,
    image: &Image,
    code: &Code,
) -> Result<(), Mismatch> {
    let module = fingerprint.reconstruct_module(image, code)?;
    let catalog = Catalog::new(vec![&module]);
    let result =
        Checker::new(image, &catalog).check_function((0, 0), code.address, code.bytes.len());
    // Version 1 has no holes for the relocation types that its release did not know.
    result
        .map_err(|it| if matches!(it, Mismatch::Relocations(_)) { Mismatch::Version1 } else { it })
}
