//! The stack of a thread of another process, unwound by `framehop` from the tables in its files.

pub mod maps;
mod registers;

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use framehop::{CacheNative, ExplicitModuleSectionInfo, MayAllocateDuringUnwind, Module, Unwinder, UnwinderNative};
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSection, ObjectSegment};
use skein_engine::diagnosis::{Frame, RankState, Sieve, Stack};

use maps::Mapping;
use registers::Snapshot;

/// The thread is held while it is unwound, so a deep recursion is not followed to its end.
const DEEPEST: usize = 2000;

type Bytes = &'static [u8];

/// It keeps the files that it has read, since ranks share them.
#[derive(Default)]
pub struct Sampler(HashMap<String, Option<Image>>);

struct Image {
    sections: ExplicitModuleSectionInfo<Bytes>,
    /// Where the file has each segment of code, and the address that it gives it.
    segments: Vec<(Range<u64>, u64)>,
}

impl Sampler {
    /// That of the thread that initialised MPI. It is empty if the kernel does not let us look.
    pub fn stack(&mut self, rank: &RankState) -> Stack {
        let Ok(memory) = File::open(format!("/proc/{}/mem", rank.pid)) else { return Stack::default() };
        let mut unwinder = UnwinderNative::<Bytes, MayAllocateDuringUnwind>::new();
        let mut code = Vec::new();
        for mapping in maps::code(rank.pid) {
            let image = self.0.entry(mapping.file.clone()).or_insert_with(|| Image::read(&mapping, &memory));
            if let Some((image, bias)) = image.as_ref().and_then(|image| Some((image, image.bias(&mapping)?))) {
                unwinder.add_module(Module::new(
                    String::new(),
                    mapping.addresses.clone(),
                    bias,
                    image.sections.clone(),
                ));
                code.push((mapping, bias));
            }
        }
        let Some(snapshot) = Snapshot::take(rank.pid, rank.thread) else { return Stack::default() };
        let (mut frames, mut cache) = (Vec::new(), CacheNative::new());
        let mut keep = |frame: Frame<&str>| frames.push(frame.owned());
        let mut sieve = Sieve::new(rank.script.map(|thread| (thread, &memory)), &mut keep);
        let mut read = |address| {
            let mut word = [0; 8];
            memory.read_exact_at(&mut word, address).map(|()| u64::from_ne_bytes(word)).map_err(drop)
        };
        let mut walk = unwinder.iter_frames(snapshot.instruction, snapshot.registers, &mut cache, &mut read);
        let mut last = 0;
        for address in std::iter::from_fn(|| Some(walk.next().ok()??.address_for_lookup())).take(DEEPEST) {
            let found = code.iter().find(|(mapping, _)| mapping.addresses.contains(&address));
            if let Some((mapping, bias)) = found.filter(|_| std::mem::replace(&mut last, address) != address)
                && !sieve.take(&mapping.file, address.wrapping_sub(*bias) as usize)
            {
                break;
            }
        }
        Stack(frames)
    }
}

impl Image {
    /// The bytes stay until this short-lived process ends.
    fn read(mapping: &Mapping, memory: &File) -> Option<Self> {
        let bytes: Bytes = if mapping.file == maps::VDSO {
            let mut bytes = vec![0; (mapping.addresses.end - mapping.addresses.start) as usize];
            memory.read_exact_at(&mut bytes, mapping.addresses.start).ok()?;
            bytes.leak()
        } else {
            // SAFETY: a file that is changed while it is being run crashes its ranks too, and only this look is lost.
            Box::leak(Box::new(unsafe { memmap2::Mmap::map(&File::open(&mapping.file).ok()?) }.ok()?))
        };
        let file = ElfFile64::<NativeEndian>::parse(bytes).ok()?;
        let addresses = |name| file.section_by_name(name).map(|it| it.address()..it.address() + it.size());
        let data = |name| file.section_by_name(name)?.data().ok();
        let sections = ExplicitModuleSectionInfo {
            text_svma: addresses(".text"),
            got_svma: addresses(".got"),
            eh_frame_svma: addresses(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..ExplicitModuleSectionInfo::default()
        };
        let segments = file.segments().filter(|segment| segment.permissions().executable()).map(|segment| {
            let (start, length) = segment.file_range();
            (start..start + length, segment.address())
        });
        Some(Self { sections, segments: segments.collect() })
    }

    /// What the loader has added to the file's addresses.
    fn bias(&self, mapping: &Mapping) -> Option<u64> {
        let end = mapping.offset + (mapping.addresses.end - mapping.addresses.start);
        let (place, address) =
            self.segments.iter().find(|(place, _)| place.start < end && mapping.offset < place.end)?;
        Some(mapping.addresses.start.wrapping_sub(mapping.offset).wrapping_add(place.start).wrapping_sub(*address))
    }
}
