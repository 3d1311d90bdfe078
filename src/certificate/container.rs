//! The bytes of a certificate: a line with the version, a line with a hash, and the content.

use super::{Certificate, version_1};
use crate::run::files::{BYTE_LIMIT, sha256};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The version of the format that this release writes.
pub const VERSION: u32 = 2;
/// How the names of certificate files end.
pub const EXTENSION: &str = "cert";

const MAGIC: &str = "regcert certificate ";
/// DEFLATE's fastest level, since a certificate is written at each compilation.
const COMPRESSION_LEVEL: u8 = 1;

/// Why bytes are no certificate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// They do not start as one does.
    #[error("this is not a regcert certificate")]
    NotACertificate,
    /// The first line names this version.
    #[error("this certificate has version {0}, and this regcert reads versions 1 to {VERSION}")]
    Version(String),
    /// They are not what was written.
    #[error("the content does not match its SHA-256: the file was changed or cut short")]
    Hash,
    /// The hash matches, but regcert did not write them.
    #[error("the content cannot be decoded, or is past the limit of {} GiB", BYTE_LIMIT >> 30)]
    Encoding,
}

pub(super) fn serialize(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("every stored list has a known length")
}

pub(super) fn deserialize<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Damage> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(Damage::Encoding),
    }
}

fn hash_line(content: &[u8]) -> String {
    format!("sha256 {}", sha256(content))
}

impl Certificate {
    /// The bytes of its file, in its own version of the format. They depend on nothing else.
    pub fn to_bytes(&self) -> Vec<u8> {
        let version = self.version;
        let content = if version == 1 { version_1::encode(self) } else { serialize(self) };
        let content = miniz_oxide::deflate::compress_to_vec(&content, COMPRESSION_LEVEL);
        [format!("{MAGIC}{version}\n{}\n", hash_line(&content)).into_bytes(), content].concat()
    }

    /// Reads a file's bytes and checks their hash. It replays no proof.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Damage> {
        let rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or(Damage::NotACertificate)?;
        let mut parts = rest.splitn(3, |&byte| byte == b'\n');
        let [version, hash, content] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        let Some(version) = (1..=VERSION).find(|it| it.to_string().as_bytes() == version) else {
            return Err(Damage::Version(
                version[..version.len().min(20)].escape_ascii().to_string(),
            ));
        };
        if hash != hash_line(content).as_bytes() {
            return Err(Damage::Hash);
        }
        let limit = BYTE_LIMIT.try_into().unwrap_or(usize::MAX);
        let content = miniz_oxide::inflate::decompress_to_vec_with_limit(content, limit);
        let content = content.map_err(|_| Damage::Encoding)?;
        if version == 1 {
            return version_1::decode(&content);
        }
        let certificate = Self { version, ..deserialize(&content)? };
        certificate.origin.code.is_well_formed().then_some(certificate).ok_or(Damage::Encoding)
    }
}
