"""Links an x86-64 ELF object file into this process, sparing it the 30 ms and 50 MB of loading LLVM.

Kernels are compiled for the large code model, in which each reference is one absolute 64-bit address.
Linking is then only filling those in. Any other object file is left to LLVM.
"""

import ctypes
import mmap
import struct
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian.
_HEADER = struct.Struct("<18xH20xQ12xH")
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<I2xHQ8x")
_RELOCATION = struct.Struct("<QIIq")

_EM_X86_64 = 62
_SHT_PROGBITS, _SHT_SYMTAB, _SHT_RELA, _SHT_X86_64_UNWIND = 1, 2, 4, 0x70000001
_SHF_WRITE, _SHF_ALLOC = 1, 2
_R_X86_64_64 = 1


class _Section(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int

    @property
    def is_needed(self) -> bool:
        # Nothing unwinds through a kernel: its errors are return values.
        return bool(self.flags & _SHF_ALLOC) and self.kind != _SHT_X86_64_UNWIND

    @property
    def can_run_in_place(self) -> bool:
        is_aligned = self.offset % max(self.alignment, 1) == 0 and self.alignment <= mmap.PAGESIZE
        return self.kind == _SHT_PROGBITS and not self.flags & _SHF_WRITE and is_aligned

    def of(self, file: bytes) -> bytes:
        return file[self.offset : self.offset + self.size]


def link(file: bytes, entry: str, helpers: dict[str, int]) -> int | None:
    """The address of `entry`, or None if the file needs a full linker.

    Undefined symbols are looked up in `helpers`, then in the process.
    """
    machine, table, count = _HEADER.unpack_from(file)
    if not file.startswith(_MAGIC) or machine != _EM_X86_64 or not hasattr(mmap, "PROT_EXEC"):
        return None
    sections = [_Section(*_SECTION.unpack_from(file, table + i * _SECTION.size)) for i in range(count)]
    if not all(section.can_run_in_place for section in sections if section.is_needed):
        return None

    memory = mmap.mmap(-1, len(file), mmap.MAP_PRIVATE)
    memory.write(file)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    symbols = _symbols(file, sections, base, helpers)
    for section in sections:
        if section.kind == _SHT_RELA and (target := sections[section.info]).is_needed:
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(section.of(file)):
                _, address = symbols[symbol]
                if kind != _R_X86_64_64 or address is None:
                    return None
                struct.pack_into("<Q", memory, target.offset + offset, address + addend)

    # Never writable and executable at once.
    protection = mmap.PROT_READ | mmap.PROT_EXEC
    if ctypes.pythonapi.mprotect(ctypes.c_void_p(base), ctypes.c_size_t(len(file)), protection):
        return None
    # Never freed: a daemon thread may be inside a kernel while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
    return dict(symbols)[entry]


def _symbols(
    file: bytes, sections: list[_Section], base: int, helpers: dict[str, int]
) -> list[tuple[str, int | None]]:
    """Each symbol's name and address, for the file mapped at `base`."""
    (table,) = (section for section in sections if section.kind == _SHT_SYMTAB)
    names = sections[table.link].of(file)
    symbols = []
    for start, home, value in _SYMBOL.iter_unpack(table.of(file)):
        name, address = names[start : names.index(0, start)].decode(), None
        if name and not home:
            address = (
                helpers.get(name) or ctypes.cast(getattr(ctypes.pythonapi, name, 0), ctypes.c_void_p).value
            )
        elif home < len(sections) and sections[home].is_needed:
            address = base + sections[home].offset + value
        symbols.append((name, address))
    return symbols
