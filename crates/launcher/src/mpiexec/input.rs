//! The standard input of the one rank that reads it.

use std::io::{self, IsTerminal, Read, Write};
use std::process::Stdio;
use std::time::Duration;

/// How often a launcher in the background looks whether the terminal has become its own.
const RETRY: Duration = Duration::from_millis(200);

/// A file or a pipe is handed over as it is. A terminal is relayed, since ranks are not in its foreground group.
pub fn for_reader() -> io::Result<Stdio> {
    if !io::stdin().is_terminal() {
        return Ok(Stdio::inherit());
    }
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || {
        let mut bytes = [0; 4096];
        loop {
            match io::stdin().read(&mut bytes) {
                Ok(length) if length > 0 && writer.write_all(&bytes[..length]).is_ok() => {}
                Err(error) if matches!(error.raw_os_error(), Some(libc::EIO | libc::EAGAIN)) => {
                    std::thread::sleep(RETRY)
                }
                _ => break,
            }
        }
    })?;
    Ok(reader.into())
}
