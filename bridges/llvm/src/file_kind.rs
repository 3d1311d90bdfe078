//! Classifies files by their content, and finds the bitcode in objects and archives.

use object::elf::{FileHeader32, FileHeader64, SHF_EXECINSTR};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The length of ELF's identification and file type, which is more than the other magic numbers.
const HEADER_SIZE: u64 = 18;

/// The section in which a fat LTO object has its bitcode.
const BITCODE_SECTION: &[u8] = b".llvm.lto";

/// What a file is, by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    /// A relocatable ELF object.
    Object,
    /// Any other ELF file.
    Image,
    /// An archive, which may be thin, or an rlib.
    Archive,
    /// LLVM bitcode, with or without a wrapper header.
    Bitcode,
    /// Anything else, or a file that cannot be read.
    Other,
}

impl FileKind {
    pub fn read(path: &Path) -> Self {
        // Opening a pipe would block.
        let file = path.is_file().then(|| File::open(path).ok()).flatten();
        file.and_then(|file| Self::read_file(&file).ok()).unwrap_or(Self::Other)
    }

    /// Reads from the current offset of `file`.
    pub fn read_file(file: &File) -> std::io::Result<Self> {
        let mut header = Vec::new();
        file.take(HEADER_SIZE).read_to_end(&mut header)?;
        Ok(Self::classify(&header))
    }

    fn classify(header: &[u8]) -> Self {
        match header {
            [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => Self::Bitcode,
            [0x7f, b'E', b'L', b'F', rest @ ..] => match rest.get(12..14) {
                Some([1, 0] | [0, 1]) => Self::Object,
                _ => Self::Image,
            },
            _ if header.starts_with(b"!<arch>\n") || header.starts_with(b"!<thin>\n") => {
                Self::Archive
            }
            _ => Self::Other,
        }
    }
}

/// Whether `path` is an ELF file that may hold instructions. A precompiled header of `-gmodules` is
/// an ELF object with none.
pub(crate) fn has_instructions(path: &Path) -> bool {
    fn search_sections<Header: FileHeader>(data: &[u8]) -> object::Result<bool> {
        let header = Header::parse(data)?;
        let endian = header.endian()?;
        Ok(header.section_headers(endian, data)?.iter().any(|section| {
            section.sh_flags(endian).contains(SHF_EXECINSTR) && section.sh_size(endian).into() > 0
        }))
    }
    matches!(FileKind::read(path), FileKind::Object | FileKind::Image)
        && std::fs::read(path).map_or(true, |data| {
            search_sections::<FileHeader64<Endianness>>(&data)
                .or_else(|_| search_sections::<FileHeader32<Endianness>>(&data))
                .unwrap_or(true)
        })
}

/// Where `file` has LLVM bitcode: `Some("")` if it is bitcode, or `Some("(member)")` in an archive.
/// With `includes_fat_objects`, an object with a section of bitcode counts too. The members of a
/// thin archive are files of their own, and are not read.
pub(crate) fn find_bitcode(
    file: &File,
    includes_fat_objects: bool,
) -> Result<Option<String>, String> {
    let size = file.metadata().map_err(|error| error.to_string())?.len();
    let search = BitcodeSearch { cache: ReadCache::new(file), includes_fat_objects };
    search.search_range(0, size, true).map_err(|error| error.to_string())
}

struct BitcodeSearch<'a> {
    cache: ReadCache<&'a File>,
    includes_fat_objects: bool,
}

impl BitcodeSearch<'_> {
    /// No linker takes members from an archive that is itself a member of a regular archive.
    fn search_range(
        &self,
        offset: u64,
        size: u64,
        is_whole_file: bool,
    ) -> object::Result<Option<String>> {
        let data = self.cache.range(offset, size);
        let header = data.read_bytes_at(0, size.min(HEADER_SIZE)).unwrap_or_default();
        let has_bitcode = match FileKind::classify(header) {
            FileKind::Bitcode => true,
            FileKind::Object if self.includes_fat_objects => match header[4] {
                1 => has_bitcode_section::<FileHeader32<Endianness>>(data)?,
                _ => has_bitcode_section::<FileHeader64<Endianness>>(data)?,
            },
            FileKind::Archive if is_whole_file => return self.search_archive(),
            _ => false,
        };
        Ok(has_bitcode.then(String::new))
    }

    fn search_archive(&self) -> object::Result<Option<String>> {
        let archive = ArchiveFile::parse(&self.cache)?;
        for member in archive.members().filter(|_| !archive.is_thin()) {
            let member = member?;
            let (offset, size) = member.file_range();
            if self.search_range(offset, size, false)?.is_some() {
                return Ok(Some(format!("({})", String::from_utf8_lossy(member.name()))));
            }
        }
        Ok(None)
    }
}

fn has_bitcode_section<'a, Header: FileHeader>(data: impl ReadRef<'a>) -> object::Result<bool> {
    let header = Header::parse(data)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, data)?;
    Ok(sections.section_by_name(endian, BITCODE_SECTION).is_some())
}
