//! Version 1 of the format. It differs from version 2 in the fingerprints of an [`Origin`].

use super::container::{deserialize, serialize};
use super::{Certificate, Damage, Entry, Object, Origin, Unproved};
use crate::audit::Version1Fingerprint;
use regcert_spec::TargetData;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct StoredCertificate {
    equations: u32,
    origin: StoredOrigin,
    targets: Vec<TargetData>,
    entries: Vec<Entry>,
    unproved: Vec<Unproved>,
}

#[derive(Serialize, Deserialize)]
struct StoredOrigin {
    source: String,
    object: Option<Object>,
    code: Vec<Version1Fingerprint>,
    tools: Vec<String>,
    options: Vec<String>,
}

pub(super) fn decode(content: &[u8]) -> Result<Certificate, Damage> {
    let StoredCertificate { equations, origin, targets, entries, unproved } = deserialize(content)?;
    let StoredOrigin { source, object, code, tools, options } = origin;
    let origin = Origin { source, object, code: code.into(), tools, options };
    Ok(Certificate { version: 1, equations, origin, targets, entries, unproved })
}

pub(super) fn encode(certificate: &Certificate) -> Vec<u8> {
    let Certificate { equations, origin, targets, entries, unproved, .. } = certificate.clone();
    let Origin { source, object, code, tools, options } = origin;
    let origin = StoredOrigin { source, object, code: code.version_1, tools, options };
    serialize(&StoredCertificate { equations, origin, targets, entries, unproved })
}
