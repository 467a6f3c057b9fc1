//! The code that a process has mapped. See proc_pid_maps(5).

use std::ops::Range;

/// The name that the dynamic loader gives to the kernel's own library.
pub const VDSO: &str = "linux-vdso.so.1";

#[derive(Debug, PartialEq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// Where it starts in the file.
    pub offset: u64,
    pub file: String,
}

pub fn code(pid: u32) -> Vec<Mapping> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(parse).collect()
}

fn parse(line: &str) -> Option<Mapping> {
    let [range, rights, offset, _, _, file] = Vec::from_iter(line.splitn(6, ' '))[..] else { return None };
    let (hex, (start, end)) = (|text| u64::from_str_radix(text, 16).ok(), range.split_once('-')?);
    let file = Some(file.trim_start()).map(|file| if file == "[vdso]" { VDSO } else { file });
    let file = file.filter(|file| rights.contains('x') && (file.starts_with('/') || *file == VDSO))?;
    Some(Mapping { addresses: hex(start)?..hex(end)?, offset: hex(offset)?, file: file.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_from_files_counts() {
        let expected = Mapping { addresses: 0x1000..0x3000, offset: 0x2000, file: "/my lib/a.so".into() };
        assert_eq!(parse("1000-3000 r-xp 00002000 fe:00 17     /my lib/a.so"), Some(expected));
        for line in ["1000-3000 r--p 00002000 fe:00 17   /a.so", "1000-3000 rwxp 00000000 00:00 0 ", ""] {
            assert_eq!(parse(line), None);
        }
    }
}
