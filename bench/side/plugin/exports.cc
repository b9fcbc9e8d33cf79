#include "bench/side/plugin/exports.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "runtime/error.h"

namespace opperf::bench {

std::vector<Export> exports_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read ", path, ": ", std::strerror(errno));
  const uint64_t size = std::filesystem::file_size(path);
  const auto read = [&]<class T>(std::vector<T>& items, uint64_t offset, uint64_t bytes) {
    if (offset > size || bytes > size - offset) fail("it is not a whole shared library");
    items.resize(bytes / sizeof(T));
    file.seekg(static_cast<std::streamoff>(offset));
    file.read(reinterpret_cast<char*>(items.data()), std::ssize(items) * int64_t{sizeof(T)});
  };
  std::vector<Elf64_Ehdr> header;
  read(header, 0, sizeof(Elf64_Ehdr));
  if (std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      header[0].e_ident[EI_CLASS] != ELFCLASS64)
    fail("it is not a 64-bit shared library");
  std::vector<Elf64_Shdr> sections;
  read(sections, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  const auto table = std::find_if(sections.begin(), sections.end(), [](const Elf64_Shdr& section) {
    return section.sh_type == SHT_DYNSYM;
  });
  if (table == sections.end() || table->sh_link >= sections.size())
    fail("it has no section of dynamic symbols");
  std::vector<Elf64_Sym> symbols;
  std::vector<char> names;
  read(symbols, table->sh_offset, table->sh_size);
  read(names, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
  names.push_back('\0');

  std::vector<Export> exports;
  for (const Elf64_Sym& symbol : symbols) {
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= names.size()) continue;
    const int type = ELF64_ST_TYPE(symbol.st_info);
    exports.push_back({&names[symbol.st_name], type != STT_OBJECT && type != STT_TLS});
  }
  std::sort(exports.begin(), exports.end(),
            [](const Export& a, const Export& b) { return a.name < b.name; });
  return exports;
}

}  // namespace opperf::bench
