//! Decides whether SIGQUIT would reach HotSpot's handler, and so do nothing but start the attach listener.
//!
//! Linux shows that a process handles a signal, but not with which function. Java code cannot take SIGQUIT from
//! HotSpot, and native code must import a function of the C library to do so. The handler is therefore HotSpot's if
//! HotSpot installed one, and neither the executable nor a library from outside the JDK imports such a function.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use elf::ElfStream;
use elf::endian::AnyEndian;

use super::options::Options;
use super::{Process, Refusal};

/// The functions of the C library that replace a signal's handler.
const HANDLER_SETTERS: [&str; 7] =
    ["sigaction", "__sigaction", "signal", "sigset", "bsd_signal", "sysv_signal", "__sysv_signal"];

/// Returns an error unless the signal is safe to send.
pub(super) fn check(process: &Process) -> Result<(), Refusal> {
    let options = Options::of(process)?;
    if options.is_on("DisableAttachMechanism") {
        return Err(Refusal::Disabled);
    }
    if !process.catches_sigquit() || options.contains("-Xrs") || options.is_on("ReduceSignalUsage")
    {
        return Err(Refusal::NoHandler);
    }
    let foreign = |file: &Path| Refusal::ForeignHandler {
        file: file.to_owned(),
        inner_pid: process.inner_pid,
    };
    let executable = process.entry("exe");
    if open(process, &executable).and_then(sets_handlers) != Some(false) {
        return Err(foreign(&executable.read_link().unwrap_or(executable)));
    }
    let code = process.mapped_code()?;
    // The JDK's own libraries lie beside the folder that holds `libjvm.so`.
    let jvm = code.iter().find(|mapping| mapping.name_starts_with("libjvm.so"));
    let jdk = jvm.and_then(|jvm| jvm.path.ancestors().nth(2)).ok_or(Refusal::NotJvm)?;
    // The C library loads its `libnss_` plug-ins by itself, to look names up.
    for mapping in
        code.iter().filter(|it| !it.path.starts_with(jdk) && !it.name_starts_with("libnss_"))
    {
        // The first path finds even a library that has been deleted, but only root may read it.
        let copies =
            [process.entry("map_files").join(&mapping.range), process.resolve(&mapping.path)];
        // A file that cannot be read may set a handler. A file without imports, such as generated code, cannot.
        let library = copies.iter().find_map(|file| open(process, file));
        if library.is_none_or(|file| sets_handlers(file) == Some(true)) {
            return Err(foreign(&mapping.path));
        }
    }
    Ok(())
}

/// Opens a regular file as this process's user, or else as the JVM's user.
fn open(process: &Process, path: &Path) -> Option<File> {
    let open = || if path.is_file() { File::open(path) } else { Err(ErrorKind::NotFound.into()) };
    open().or_else(|_| process.user.run_as(open)).ok()
}

/// Whether a file imports a function that replaces a signal's handler, or `None` if the file has no ELF imports.
fn sets_handlers(file: File) -> Option<bool> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
    let (symbols, names) = elf.dynamic_symbol_table().ok()??;
    let imports = symbols.iter().filter(|symbol| symbol.is_undefined());
    let mut imports = imports.filter_map(|symbol| names.get(symbol.st_name as usize).ok());
    Some(imports.any(|name| HANDLER_SETTERS.contains(&name)))
}
