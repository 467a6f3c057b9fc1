//! Uses every request of the client and checks the answers. Run it under any launcher, with `spawn` as its argument
//! to start a second job too.

use std::io;

use skein_pmi::Client;
use skein_pmi::spawn::Program;

/// Long enough to be split, and with every awkward byte.
fn value_of(rank: usize) -> Vec<u8> {
    (0..rank * 700).map(|index| (index + rank) as u8).collect()
}

fn main() -> io::Result<()> {
    let client = Client::from_environment()?.expect("a launcher started this");
    let (rank, size) = (client.rank(), client.size());
    if client.is_spawned() {
        assert_eq!(client.get("parent")?, Some(value_of(1)));
        assert_eq!(std::env::args().nth(1).as_deref(), Some("two words"));
    }
    assert_eq!(client.allgather(&value_of(rank), None)?, (0..size).map(value_of).collect::<Vec<_>>());
    client.put(&format!("key{rank}"), &value_of(rank))?;
    let service = format!("service of {}", client.kvsname());
    if rank == 0 {
        assert!(client.publish(service.as_bytes(), b"a port")?);
    }
    client.barrier(Some(&mut || client.get("absent").unwrap().is_some()))?;
    assert_eq!(client.get(&format!("key{}", (rank + 1) % size))?, Some(value_of((rank + 1) % size)));
    assert_eq!(client.get("absent")?, None);
    assert_eq!(client.lookup(service.as_bytes())?.as_deref(), Some(&b"a port"[..]));
    client.barrier(None)?;
    if rank == 0 {
        assert!(client.unpublish(service.as_bytes())?);
        assert_eq!(client.lookup(service.as_bytes())?, None);
        if std::env::args().nth(1).as_deref() == Some("spawn") {
            let command = std::env::current_exe()?.into();
            let program = Program { count: 1, command, arguments: vec!["two words".into()], info: Vec::new() };
            client.spawn(&[program.clone(), program], "parent", &value_of(1), None)?;
        }
    }
    println!("rank {rank} of {size}, program {:?}, spawned: {}", client.appnum(), client.is_spawned());
    client.finalize()
}
