//! What the launcher puts around each line of a rank's output.

use std::ffi::CStr;
use std::time::Instant;

#[derive(PartialEq)]
pub enum Label {
    None,
    /// It starts each line. `%t` stands for the seconds since that instant, and `%d` and `%c` for the date and time.
    Text(String, Instant),
    /// Each line, or part of one, is an element that is named after the stream.
    Xml {
        stream: &'static str,
        rank: usize,
    },
}

impl Label {
    pub fn text(text: String, start: Instant) -> Self {
        if text.is_empty() { Self::None } else { Self::Text(text, start) }
    }

    /// Adds `bytes` to `sink`, and says whether that leaves a line unfinished. If `continues`, they go on with one.
    pub fn write(&self, bytes: &[u8], continues: bool, sink: &mut impl for<'a> Extend<&'a u8>) -> bool {
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        match self {
            Self::None => sink.extend(bytes),
            Self::Text(text, start) => {
                let text = with_times(text, *start);
                for (number, line) in lines.enumerate() {
                    if number > 0 || !continues {
                        sink.extend(text.as_bytes());
                    }
                    sink.extend(line);
                }
            }
            Self::Xml { stream, rank } => {
                for line in lines {
                    sink.extend(format!("<{stream} rank=\"{rank}\">{}</{stream}>\n", escaped(line)).as_bytes());
                }
                return false;
            }
        }
        !bytes.ends_with(b"\n")
    }
}

fn with_times(text: &str, start: Instant) -> String {
    let mut text = text.to_owned();
    for (pattern, format) in [("%d", c"%Y-%m-%d %H:%M:%S"), ("%c", c"%c")] {
        if text.contains(pattern) {
            text = text.replace(pattern, &local_time(format));
        }
    }
    if text.contains("%t") { text.replace("%t", &start.elapsed().as_secs().to_string()) } else { text }
}

fn local_time(format: &CStr) -> String {
    let mut text = [0u8; 64];
    // SAFETY: zeros are a valid `tm`, and each pointer is to as much memory as its call uses.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &parts)
    };
    String::from_utf8_lossy(&text[..length]).into()
}

/// XML has no way to write most control characters.
fn escaped(line: &[u8]) -> String {
    let mut text = String::new();
    for character in String::from_utf8_lossy(line).chars() {
        match character {
            '<' => text += "&lt;",
            '>' => text += "&gt;",
            '&' => text += "&amp;",
            '\t' | '\n' | '\r' => text += &format!("&#{:03};", character as u8),
            '\0'..' ' => text.push(char::REPLACEMENT_CHARACTER),
            _ => text.push(character),
        }
    }
    text
}
