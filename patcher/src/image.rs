//! What is read from a module's file. Addresses are those that it was linked at.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail};
use gimli::{BaseAddresses, CieOrFde, EhFrame, EndianSlice, LittleEndian, UnwindSection, Vendor};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, ReadCache, ReadRef,
    RelocationTarget, SectionKind, SymbolKind,
};
use rexec_analysis::recording::symbols::debug_file;

pub type Elf<'a> = object::File<'a, &'a ReadCache<File>>;
pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;
/// Of the unwind tables. It covers a function, or a piece of one.
pub type Entry<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;

const ENTRY_HOOK: &str = "__cyg_profile_func_enter";

pub struct Function {
    pub address: u64,
    pub size: u64,
    /// Mangled.
    pub names: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cpu {
    X86_64,
    Aarch64,
}

pub struct Image<'a> {
    pub file: Elf<'a>,
    cpu: Cpu,
    /// In the order of their addresses.
    pub functions: Vec<Function>,
    pub is_stripped: bool,
}

pub struct Code<'a> {
    pub cpu: Cpu,
    /// Each with its address, and whether it is code.
    sections: Vec<(u64, &'a [u8], bool)>,
    pub table: EhFrame<Bytes<'a>>,
    pub bases: BaseAddresses,
    /// In the order of their addresses.
    pub entries: Vec<Entry<'a>>,
    /// Addresses that the loader writes into data, and those of the symbols.
    pub pointers: Vec<u64>,
    /// Where the loader puts the address of the hook of `-finstrument-functions`.
    pub hook_slots: Vec<u64>,
}

pub fn open(path: &Path) -> Result<ReadCache<File>> {
    Ok(ReadCache::new(File::open(path)?))
}

fn add_functions<'a, R: ReadRef<'a>>(
    file: &object::File<'a, R>,
    functions: &mut BTreeMap<u64, Function>,
) {
    let is_code = |symbol: &object::Symbol<'a, '_, R>| {
        symbol.kind() == SymbolKind::Text && symbol.is_definition() && symbol.size() > 0
    };
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(is_code) {
        let (address, size) = (symbol.address(), symbol.size());
        let name = String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default());
        let name = name.split('@').next().unwrap_or_default().into();
        let function = Function { address, size, names: Vec::new() };
        let names = &mut functions.entry(address).or_insert(function).names;
        // A linker that folds equal functions can give one thousands of names.
        if names.len() > 16 || !names.contains(&name) {
            names.push(name);
        }
    }
}

impl<'a> Image<'a> {
    /// Without its `functions`.
    pub fn unnamed(content: &'a ReadCache<File>) -> Result<Self> {
        let file = Elf::parse(content)?;
        let cpu = match file.architecture() {
            Architecture::X86_64 => Cpu::X86_64,
            Architecture::Aarch64 => Cpu::Aarch64,
            _ => bail!("it is for neither x86-64 nor aarch64"),
        };
        Ok(Self { is_stripped: file.symbol_table().is_none(), file, cpu, functions: Vec::new() })
    }

    /// `debug` may be a second file with symbols for the same addresses.
    pub fn parse(content: &'a ReadCache<File>, debug: Option<&Path>) -> Result<Self> {
        let (image, mut functions) = (Self::unnamed(content)?, BTreeMap::new());
        let (file, mut is_stripped) = (&image.file, image.is_stripped);
        add_functions(file, &mut functions);
        if let Some(debug) = debug.filter(|_| is_stripped) {
            add_functions(&Elf::parse(&open(debug)?)?, &mut functions);
            is_stripped = false;
        } else if let Some(bytes) = is_stripped.then(|| debug_file::embedded(file)).flatten()
            && let Ok(embedded) = object::File::parse(&*bytes)
        {
            add_functions(&embedded, &mut functions);
            is_stripped = false;
        }
        Ok(Self { functions: functions.into_values().collect(), is_stripped, ..image })
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.file.section_by_name(name).is_some()
    }

    pub fn code(&self) -> Result<Code<'a>> {
        let (file, mut sections) = (&self.file, Vec::new());
        for section in file.sections().filter(|it| it.address() != 0) {
            if let SectionKind::Text | SectionKind::ReadOnlyData | SectionKind::Data =
                section.kind()
            {
                let is_code = section.kind() == SectionKind::Text;
                sections.push((section.address(), section.data()?, is_code));
            }
        }
        let table = file.section_by_name(".eh_frame");
        let bases =
            BaseAddresses::default().set_eh_frame(table.as_ref().map_or(0, |it| it.address()));
        let mut table = EhFrame::new(table.map_or(Ok(&[][..]), |it| it.data())?, LittleEndian);
        table.set_vendor(if self.cpu == Cpu::Aarch64 { Vendor::AArch64 } else { Vendor::Default });
        let (mut all, mut entries) = (table.entries(&bases), Vec::new());
        while let Some(entry) = all.next()? {
            if let CieOrFde::Fde(entry) = entry {
                entries.push(entry.parse(EhFrame::cie_from_offset)?);
            }
        }
        entries.sort_by_key(Entry::initial_address);

        let symbols = file.symbols().chain(file.dynamic_symbols());
        let mut pointers: Vec<_> = symbols.map(|symbol| symbol.address()).collect();
        let mut hook_slots = Vec::new();
        for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let RelocationTarget::Symbol(index) = relocation.target() else {
                pointers.push(relocation.addend() as u64);
                continue;
            };
            let symbol = file.dynamic_symbol_table().and_then(|it| it.symbol_by_index(index).ok());
            hook_slots.extend(symbol.filter(|it| it.name() == Ok(ENTRY_HOOK)).map(|_| slot));
        }
        Ok(Code { cpu: self.cpu, sections, table, bases, entries, pointers, hook_slots })
    }
}

impl<'a> Code<'a> {
    fn section_at(&self, address: u64) -> Option<(&'a [u8], bool)> {
        self.sections.iter().find_map(|&(start, bytes, is_code)| {
            let rest = bytes.get(address.checked_sub(start)? as usize..)?;
            (!rest.is_empty()).then_some((rest, is_code))
        })
    }

    /// Up to the end of the section.
    pub fn bytes_from(&self, address: u64) -> &'a [u8] {
        self.section_at(address).unwrap_or_default().0
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.section_at(address).unwrap_or_default().1
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<u64>> {
        let code = self.sections.iter().filter(|(.., is_code)| *is_code);
        code.map(|(start, bytes, _)| *start..start.saturating_add(bytes.len() as u64))
    }

    /// As many of them as one section has.
    pub fn bytes_in(&self, Range { start, end }: Range<u64>) -> &'a [u8] {
        let bytes = self.bytes_from(start);
        &bytes[..bytes.len().min(end.saturating_sub(start) as usize)]
    }

    /// The first that begins inside the function.
    pub fn entry_in(&self, function: &Function) -> Option<&Entry<'a>> {
        let place = self.entries.partition_point(|it| it.initial_address() < function.address);
        self.entries.get(place).filter(|it| it.initial_address() - function.address < function.size)
    }
}
