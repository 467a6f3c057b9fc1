//! Spawning through PMIx.

use std::ffi::{CString, OsStr, c_char};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::ptr::null;
use std::thread;
use std::time::Duration;

use super::abi::{App, Functions, Info, Value};
use crate::channel::Idle;
use crate::spawn::Program;
use crate::undisturbed;

/// Starts `programs` with the variable `assignment`. The call blocks, so another thread makes it.
pub fn spawn(call: &Functions, programs: &[Program], assignment: &str, mut idle: Idle) -> io::Result<()> {
    let programs = programs.iter().map(|program| Texts::new(program, assignment)).collect::<io::Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let caller = undisturbed(|| thread::Builder::new().spawn_scoped(scope, || request(call, &programs)))?;
        while let Some(work) = idle.as_mut().filter(|_| !caller.is_finished()) {
            if !work() {
                thread::sleep(Duration::from_millis(1));
            }
        }
        caller.join().expect("it does not panic")
    })
}

/// A program in C's strings.
struct Texts {
    count: i32,
    /// The command comes first.
    arguments: Vec<CString>,
    environment: Vec<CString>,
    folder: Option<CString>,
    hosts: Option<CString>,
}

impl Texts {
    fn new(program: &Program, assignment: &str) -> io::Result<Self> {
        let hint = |name: &str| program.info.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_bytes());
        let arguments = [&program.command].into_iter().chain(&program.arguments).map(|text| OsStr::as_bytes(text));
        let variables = hint("env").unwrap_or_default().split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let variables = variables.filter(|line| line.contains(&b'=')).chain([assignment.as_bytes()]);
        Ok(Self {
            count: program.count.try_into().map_err(io::Error::other)?,
            arguments: arguments.map(CString::new).collect::<Result<_, _>>()?,
            environment: variables.map(CString::new).collect::<Result<_, _>>()?,
            folder: hint("wdir").map(CString::new).transpose()?,
            hosts: hint("host").or(hint("hosts")).map(CString::new).transpose()?,
        })
    }
}

fn request(call: &Functions, programs: &[Texts]) -> io::Result<()> {
    let list =
        |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([null()]).collect::<Vec<*const c_char>>();
    let lists = Vec::from_iter(programs.iter().map(|program| {
        let hosts = program.hosts.as_ref().map(|hosts| Info::new(c"pmix.host", Value::string(hosts)));
        (list(&program.arguments), list(&program.environment), hosts)
    }));
    let apps = Vec::from_iter(programs.iter().zip(&lists).map(|(program, (arguments, environment, hosts))| App {
        command: arguments[0],
        arguments: arguments.as_ptr(),
        environment: environment.as_ptr(),
        folder: program.folder.as_ref().map_or(null(), |folder| folder.as_ptr()),
        count: program.count,
        info: hosts.as_ref().map_or(null(), |hosts| hosts),
        info_count: hosts.is_some().into(),
    }));
    // SAFETY: all that the apps point to outlives the call, and there is room for the new job's name.
    call.check("PMIx_Spawn", unsafe { (call.spawn)(null(), 0, apps.as_ptr(), apps.len(), &mut [0; _]) })
}
