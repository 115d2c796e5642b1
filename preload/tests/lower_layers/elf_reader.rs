//! The ELF reader and the lock-free list of objects, against the loader's own answers.

use std::ffi::CString;
use std::path::Path;

use crate::Library;
use crate::sys::{MappedObject, Object, elf, probe};

fn with_object<R>(library: &Library, work: impl Fn(&Object) -> R) -> R {
    elf::find_map(|it| (it.path() == Path::new(&library.path)).then(|| work(it))).unwrap()
}

#[test]
fn both_kinds_of_hash_table_give_the_loaders_addresses() {
    for style in ["gnu", "sysv"] {
        let library = Library::load(style, &[&format!("-Wl,--hash-style={style}")]);
        let extent = |name: &str| with_object(&library, |it| it.extent_of(name.as_bytes()));
        for name in ["table", "weak_address", "own_pid", "small_frame", "realigned_frame"] {
            let expected = library.address_of(&CString::new(name).unwrap());
            assert_eq!(extent(name).unwrap().start, expected, "{name} by {style}");
        }
        assert_eq!(extent("table").unwrap().len(), 400);
        // Neither an import nor a part of a name is a definition.
        for name in ["getpid", "absent", "tabl", "tables", ""] {
            assert_eq!(extent(name), None, "{name} by {style}");
        }
    }
}

#[test]
fn references_have_what_the_loader_bound() {
    let library = Library::load("references", &[]);
    let getpid = library.address_of(c"getpid");
    with_object(&library, |object| {
        let value_of = |name: &[u8]| object.imports().find(|it| it.name == name).map(|it| it.value);
        assert_eq!([value_of(b"getpid"), value_of(b"absent")], [Some(getpid), Some(0)]);
        assert!(object.references().any(|it| it.name == b"getpid"));
        let weak = Vec::from_iter(object.weak_references().map(|it| it.name));
        assert!(weak.contains(&&b"absent"[..]) && !weak.contains(&&b"getpid"[..]));
    });
}

#[test]
fn a_read_only_word_is_overwritten_and_stays_read_only() {
    let library = Library::load("sealed", &["-Wl,-z,relro,-z,now"]);
    let slot = with_object(&library, |object| {
        let slot = object.weak_references().find(|it| it.name == b"absent").unwrap().slot;
        unsafe { object.overwrite(vec![(slot, 0x1234)]) };
        slot
    });
    let address = library.address_of(c"weak_address");
    let read = unsafe { crate::sys::function_at::<extern "C" fn() -> usize>(address) }.unwrap();
    assert_eq!(read(), 0x1234);
    // The kernel refuses to write where the program may not.
    assert_eq!(unsafe { libc::syscall(libc::SYS_getrandom, slot, 8, 0) }, -1);
}

#[test]
fn a_zeroed_symbol_is_hidden_from_the_loader() {
    let library = Library::load("hidden", &[]);
    with_object(&library, |it| unsafe {
        it.overwrite(vec![(it.definition(b"own_pid").unwrap(), 0)])
    });
    assert_eq!(library.address_of(c"own_pid"), 0);
    assert!(with_object(&library, |it| !it.defines(b"own_pid") && it.defines(b"table")));
}

#[test]
fn code_belongs_to_one_object_and_data_is_no_code() {
    let library = Library::load("segments", &[]);
    let [code, data] = [c"own_pid", c"table"].map(|name| library.address_of(name));
    let holders = elf::with_objects(|all| all.iter().filter(|it| it.has_code_at(code)).count());
    assert_eq!(holders, Some(1));
    with_object(&library, |it| {
        assert!(it.has_code_at(code) && !it.has_code_at(data) && it.span().contains(&data));
        assert!(it.is_named("libsegments") && !it.is_this_library());
    });
}

#[test]
fn the_lock_free_search_finds_the_code_of_every_object() {
    let starts =
        elf::with_objects(|all| Vec::from_iter(all.iter().flat_map(|it| it.code().next())));
    let mut found = Vec::new();
    for code in starts.unwrap() {
        let [first, last] = [code.start, code.end - 1].map(|it| MappedObject::holding(it as u64));
        assert!(first.is_some() && first == last && !found.contains(&first), "{code:x?}");
        found.push(first);
    }
    assert!(found.len() >= 3 && MappedObject::holding(&raw const found as u64).is_none());
}

#[test]
fn a_read_that_reaches_an_unreadable_page_gives_nothing() {
    let page = rustix::param::page_size();
    let (access, kind) = (libc::PROT_READ, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let end = unsafe {
        let end = libc::mmap(std::ptr::null_mut(), 2 * page, access, kind, -1, 0).add(page);
        assert_eq!(libc::mprotect(end, page, libc::PROT_NONE), 0);
        end as u64
    };
    let words = [end - 8, end - 7, end, 0, u64::MAX].map(probe::read::<u64>);
    assert_eq!(words, [Some(0), None, None, None, None]);
}
