//! Reading a topology through hwloc 2, whose ABI is the same in all its releases.

use std::collections::HashMap;
use std::ffi::{CString, OsString, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;

use crate::cpus::Cpus;
use crate::machine::{Level, NONE, Topology, bare_thread};
use crate::nic::{Nic, PciAddress};

/// Without this, ids would count only what this process's control group allows.
const INCLUDE_DISALLOWED: c_ulong = 1 << 0;
const IS_THIS_SYSTEM: c_ulong = 1 << 1;
/// No distances, memory attributes or kinds of CPU. Releases before 2.8 refuse these.
const LESS_DETAIL: c_ulong = 0b111 << 7;
const BLACKLIST: c_ulong = 1;

const PCI_DEVICE: c_int = 15;
const KEEP_IMPORTANT: c_int = 3;

/// PCI's class of network controllers, and its older code for InfiniBand.
const NETWORK_CLASS: u16 = 0x02;
const INFINIBAND: u16 = 0x0c06;

fn object_type(level: Level) -> c_int {
    match level {
        Level::Machine => 0,
        Level::Package => 1,
        Level::Core => 2,
        Level::Thread => 3,
        Level::L1 => 4,
        Level::L2 => 5,
        Level::L3 => 6,
        Level::Numa => 13,
    }
}

type Handle = *mut c_void;
type Bitmap = *const c_void;

/// `struct hwloc_obj`, as far as we use it.
#[repr(C)]
struct Object {
    _type_to_total_memory: [u64; 5],
    attributes: *const PciAttributes,
    _depth: c_int,
    logical_index: c_uint,
    _cousins: [usize; 2],
    parent: *const Object,
    _sibling_rank_to_misc_first_child: [usize; 13],
    /// Null for a device.
    cpuset: Bitmap,
}

/// The start of a PCI device's attributes.
#[repr(C)]
struct PciAttributes {
    address: PciAddress,
    class: u16,
}

macro_rules! functions {
    ($($field:ident = $symbol:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Functions {
            $($field: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            /// # Safety
            /// The library is hwloc 2, and outlives the result.
            unsafe fn of(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: the caller's promise.
                unsafe { Ok(Self { $($field: *library.get(stringify!($symbol).as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    init = hwloc_topology_init(*mut Handle) -> c_int;
    set_flags = hwloc_topology_set_flags(Handle, c_ulong) -> c_int;
    set_filter = hwloc_topology_set_type_filter(Handle, c_int, c_int) -> c_int;
    set_synthetic = hwloc_topology_set_synthetic(Handle, *const c_char) -> c_int;
    set_xml = hwloc_topology_set_xml(Handle, *const c_char) -> c_int;
    load = hwloc_topology_load(Handle) -> c_int;
    destroy = hwloc_topology_destroy(Handle);
    is_this_system = hwloc_topology_is_thissystem(Handle) -> c_int;
    depth = hwloc_get_type_depth(Handle, c_int) -> c_int;
    object = hwloc_get_obj_by_depth(Handle, c_int, c_uint) -> *const Object;
    next_bit = hwloc_bitmap_next(Bitmap, c_int) -> c_int;
}

/// Where a topology comes from, by hwloc's own variables. An agent follows the job's, which it does not have itself.
#[derive(Debug)]
pub struct Source {
    synthetic: Option<OsString>,
    xml_file: Option<OsString>,
    /// hwloc finds this only in the process's own environment.
    root: Option<OsString>,
    is_this_system: bool,
}

impl Source {
    pub fn new(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let get = |name| variable(name).filter(|value| !value.is_empty());
        Self {
            synthetic: get("HWLOC_SYNTHETIC"),
            xml_file: get("HWLOC_XMLFILE"),
            root: get("HWLOC_FSROOT"),
            is_this_system: get("HWLOC_THISSYSTEM").is_some_and(|value| value != "0"),
        }
    }

    /// Whether the user has described a machine, so that the size of this one says nothing.
    pub fn is_described(&self) -> bool {
        self.synthetic.is_some() || self.xml_file.is_some() || self.root.is_some()
    }

    /// Looking for network cards takes several times as long as the rest.
    pub fn read(&self, library: &Path, with_nics: bool) -> Result<Topology, String> {
        let unusable = |why| format!("hwloc 2 cannot be loaded: {why}");
        // SAFETY: the user trusts the library, and its version is checked before anything else is called.
        unsafe {
            let library = Library::new(library).map_err(unusable)?;
            // Its calls of its own functions go to the program's copy, if there is one.
            let of_program = major_version(&libloading::os::unix::Library::this().into());
            if major_version(&library) != Some(2) || of_program.is_some_and(|major| major != 2) {
                return Err("the hwloc of this process is not of version 2".into());
            }
            let call = Functions::of(&library).map_err(unusable)?;
            let mut handle = null_mut();
            if (call.init)(&mut handle) != 0 {
                return Err("hwloc cannot start".into());
            }
            let session = Session { call, handle };
            // That component binds the calling thread to each CPU in turn. Release 2.0 cannot leave it out.
            type SetComponents = unsafe extern "C" fn(Handle, c_ulong, *const c_char) -> c_int;
            if let Ok(set_components) = library.get::<SetComponents>(b"hwloc_topology_set_components") {
                set_components(handle, BLACKLIST, c"x86".as_ptr());
            }
            session.load(self, with_nics)?;
            Ok(session.topology(with_nics))
        }
    }
}

fn major_version(library: &Library) -> Option<c_uint> {
    // SAFETY: every hwloc has this function, with this type.
    unsafe { Some(library.get::<unsafe extern "C" fn() -> c_uint>(b"hwloc_get_api_version").ok()?() >> 16) }
}

/// One of hwloc's topologies. It must not outlive the library.
struct Session {
    call: Functions,
    handle: Handle,
}

impl Session {
    fn load(&self, source: &Source, with_nics: bool) -> Result<(), String> {
        let Self { call, handle } = self;
        let flags = INCLUDE_DISALLOWED | if source.is_this_system { IS_THIS_SYSTEM } else { 0 };
        let given = [
            ("HWLOC_SYNTHETIC", &source.synthetic, call.set_synthetic),
            ("HWLOC_XMLFILE", &source.xml_file, call.set_xml),
        ];
        let given = given.into_iter().find_map(|(name, value, set)| Some((name, value.as_ref()?, set)));
        // SAFETY: the topology is initialised and not yet loaded, and hwloc copies the text.
        let is_loaded = unsafe {
            if (call.set_flags)(*handle, flags | LESS_DETAIL) != 0 {
                (call.set_flags)(*handle, flags);
            }
            if with_nics {
                (call.set_filter)(*handle, PCI_DEVICE, KEEP_IMPORTANT);
            }
            let is_taken = given.is_none_or(|(_, value, set)| {
                CString::new(value.as_bytes().trim_ascii()).is_ok_and(|text| set(*handle, text.as_ptr()) == 0)
            });
            is_taken && (call.load)(*handle) == 0
        };
        match given {
            _ if is_loaded => Ok(()),
            Some((name, value, _)) => Err(format!("hwloc cannot read {name}={value:?}")),
            None => Err("hwloc cannot read this host's topology".into()),
        }
    }

    /// In their logical order.
    fn objects(&self, kind: c_int) -> impl Iterator<Item = &Object> {
        // SAFETY: the topology is loaded, and has its objects until it is destroyed. Any depth and index may be asked for.
        (0..).map_while(move |index| unsafe {
            (self.call.object)(self.handle, (self.call.depth)(self.handle, kind), index).as_ref()
        })
    }

    /// A device has those of the nearest object above it that is no device.
    fn cpus(&self, mut object: &Object) -> Cpus {
        // SAFETY: the machine, at the top, has a set, and an object's set is finite.
        unsafe {
            while object.cpuset.is_null() {
                object = &*object.parent;
            }
            let next = |&last: &c_int| Some((self.call.next_bit)(object.cpuset, last)).filter(|&bit| bit >= 0);
            std::iter::successors(next(&-1), next).map(|bit| bit as usize).collect()
        }
    }

    fn topology(&self, with_nics: bool) -> Topology {
        let order = Vec::from_iter(self.objects(object_type(Level::Thread)).flat_map(|thread| self.cpus(thread)));
        let positions = HashMap::<_, usize>::from_iter(order.iter().zip(0..));
        let mut threads = Vec::from_iter(order.iter().copied().map(bare_thread));
        for level in Level::ALL.into_iter().filter(|level| ![Level::Machine, Level::Thread].contains(level)) {
            let objects = self.objects(object_type(level)).map(|object| (object.logical_index, self.cpus(object)));
            // A CPU may have several NUMA nodes, as with HBM or CXL memory. The first of the most local ones counts.
            let mut objects = Vec::from_iter(objects);
            objects.sort_by_key(|(_, cpus)| cpus.len());
            for (id, cpus) in objects {
                for &position in cpus.iter().filter_map(|cpu| positions.get(cpu)) {
                    let place = &mut threads[position][level as usize];
                    *place = if *place == NONE { id } else { *place };
                }
            }
        }
        // SAFETY: the topology is loaded.
        let is_pretend = unsafe { (self.call.is_this_system)(self.handle) } == 0;
        Topology { threads, nics: with_nics.then(|| self.nics()), is_pretend }
    }

    fn nics(&self) -> Vec<Nic> {
        let nic = |device: &Object| {
            // SAFETY: these are the attributes of an object of that type.
            let PciAttributes { address, class } = *unsafe { &*device.attributes };
            (class >> 8 == NETWORK_CLASS || class == INFINIBAND).then(|| Nic { address, cpus: self.cpus(device) })
        };
        self.objects(PCI_DEVICE).filter_map(nic).collect()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: it was initialised, and no object of it is borrowed any more.
        unsafe { (self.call.destroy)(self.handle) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_read_is_named() {
        let read = |library: &str, variable: &str| {
            Source::new(|name| (name == variable).then(|| "nonsense".into())).read(library.as_ref(), false).unwrap_err()
        };
        assert!(read("absent.so", "").contains("absent.so"));
        assert!(read("libm.so.6", "").contains("version 2"));
        assert!(read("libhwloc.so.15", "HWLOC_SYNTHETIC").contains("HWLOC_SYNTHETIC=\"nonsense\""));
        assert!(read("libhwloc.so.15", "HWLOC_XMLFILE").contains("HWLOC_XMLFILE=\"nonsense\""));
    }

    #[test]
    fn memory_that_serves_the_whole_machine_is_nobodys_numa_node() {
        let machine = crate::synthetic("[numa] pack:2 [numa] [numa] core:2 pu:1");
        assert_eq!(machine.objects(Level::Numa, &machine.cpus().collect()), [[0, 1].into(), [2, 3].into()]);
    }
}
