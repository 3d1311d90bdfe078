//! What `plugin/export_target.cpp` writes.

use super::{Fault, Reader, Result};

/// A physical register. Number 0 is LLVM's "no register".
#[derive(Default)]
pub(crate) struct TargetRegister {
    pub name: String,
    pub reserved: bool,
    pub constant: bool,
    /// It only gives lanes a name, and no instruction can use it.
    pub artificial: bool,
    /// Every sub-register, after its index.
    pub parts: Vec<(u16, u16)>,
    pub units: Vec<u16>,
}

pub(crate) struct TargetClass {
    pub name: String,
    pub width: u32,
    pub members: Vec<u16>,
    /// With reserved registers still in it. Empty if the class is not allocatable.
    pub order: Vec<u16>,
    /// The number of the largest class to which LLVM may widen a variable of this one.
    pub largest_legal: u16,
}

/// A target as one function sees it. All its register numbers and indices are in range.
pub(crate) struct RawTarget {
    pub triple: String,
    pub architecture: String,
    /// The allocator run leaves scalar registers virtual.
    pub vectors_only: bool,
    pub features: Vec<String>,
    /// Offset and size in bits, by sub-register index less one.
    pub indices: Vec<(u32, u32)>,
    pub registers: Vec<TargetRegister>,
    pub classes: Vec<TargetClass>,
    pub callee_saved: Vec<u16>,
}

impl RawTarget {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let reader = &mut Reader::new(bytes);
        let mut target = Self {
            triple: reader.text()?.into(),
            architecture: reader.text()?.into(),
            vectors_only: reader.bits::<1>()?[0],
            features: reader.list(|reader| Ok(reader.text()?.into()))?,
            indices: reader.list(|reader| Ok((reader.number()?, reader.number()?)))?,
            registers: reader.list(read_register)?,
            classes: reader.list(read_class)?,
            callee_saved: reader.list(Reader::number)?,
        };
        target.registers.insert(0, TargetRegister { artificial: true, ..Default::default() });
        target.in_range().then_some(target).ok_or(Fault::Protocol("a register is out of range"))
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|enabled| enabled == feature)
    }

    fn in_range(&self) -> bool {
        let is_register = |number: &u16| usize::from(*number) < self.registers.len();
        let is_index = |index: u16| (1..=self.indices.len()).contains(&index.into());
        let mut parts = self.registers.iter().flat_map(|register| &register.parts);
        let listed = self.classes.iter().flat_map(|class| class.members.iter().chain(&class.order));
        self.registers.len().max(self.classes.len()) <= regcert_spec::limits::TARGET_ITEMS
            && parts.all(|(index, part)| is_index(*index) && is_register(part))
            && listed.chain(&self.callee_saved).all(is_register)
    }
}

fn read_register(reader: &mut Reader) -> Result<TargetRegister> {
    let name = reader.text()?.to_lowercase();
    let [reserved, constant, artificial] = reader.bits()?;
    let parts = reader.list(|reader| Ok((reader.number()?, reader.number()?)))?;
    let units = reader.list(Reader::number)?;
    Ok(TargetRegister { name, reserved, constant, artificial, parts, units })
}

fn read_class(reader: &mut Reader) -> Result<TargetClass> {
    Ok(TargetClass {
        name: reader.text()?.into(),
        width: reader.number()?,
        members: reader.list(Reader::number)?,
        order: reader.list(Reader::number)?,
        largest_legal: reader.number()?,
    })
}
