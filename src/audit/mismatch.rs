//! The reasons for which a certificate does not cover a function of the same name.

/// Why code was not identified as a certified function. Offsets are those of the certified code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("the certificate is for another architecture")]
    Machine,
    #[error(
        "the certified function is defined in `{0}`, and the symbol table does not list this one there"
    )]
    SourceFile(String),
    #[error("the code differs")]
    Hash,
    #[error("the bytes at offset {0:#x} differ, and are no known relaxation")]
    Bytes(usize),
    #[error(
        "bytes were deleted between the branch at offset {0:#x}, which has no relocation, and its target"
    )]
    DisplacedBranch(usize),
    #[error("the relocations at offset {0:#x} differ")]
    Relocations(usize),
    #[error("relocation type {kind} at offset {offset:#x} cannot be checked in a linked image")]
    UnsupportedRelocation { offset: usize, kind: u32 },
    #[error("a dynamic relocation modifies the bytes at address {0:#x}")]
    DynamicRelocation(u64),
    #[error("the reference at offset {offset:#x} does not resolve to {target}")]
    Target { offset: usize, target: String },
    #[error(
        "the reference at offset {offset:#x} cannot be checked: the symbol table has no `{name}`"
    )]
    MissingSymbol { offset: usize, name: String },
    #[error("in {0}, which it refers to, {1}")]
    Dependency(String, Box<Mismatch>),
    #[error(
        "a version-1 certificate does not record what the code refers to; rebuild the object with \
         `regcert compile`"
    )]
    Version1,
}
