//! `-gpus-per-proc`, on a pretend machine with a stand-in for nvidia-smi.

use std::os::unix::fs::PermissionsExt;

use crate::*;

/// Two sockets of two NUMA nodes of two cores. GPUs 0 and 1 hang from the last node, and 2 and 3 from the first.
fn on_machine(flags: &str, script: &str) -> Command {
    let write = |path: String, text: &str| {
        let file = folder().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, text).unwrap();
        file
    };
    let mut lister = String::from("#!/bin/sh\n");
    for (index, cpus) in ["6-7\n", "6-7\n", "0-1\n", "0-1\n"].into_iter().enumerate() {
        write(format!("sys/bus/pci/devices/0000:{index}b:00.0/local_cpulist"), cpus);
        lister += &format!("echo '{index}, GPU-{index}abc-def, 00000000:{index}B:00.0'\n");
    }
    for cpu in 0..8 {
        write(format!("sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"), &format!("{}\n", cpu / 4));
    }
    let lister = write("bin/nvidia-smi".into(), &lister);
    fs::set_permissions(&lister, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = job(flags, script);
    command.env("PATH", format!("{}:/usr/bin:/bin", lister.parent().unwrap().display()));
    command.env("HWLOC_SYNTHETIC", "pack:2 numa:2 core:2 pu:1").env("HWLOC_FSROOT", folder());
    command.env_remove("CUDA_VISIBLE_DEVICES").env_remove("CUDA_DEVICE_ORDER");
    command
}

const SHOW: &str = "echo $PMI_RANK $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER";

#[test]
fn each_rank_gets_its_nearest_gpus_and_all_are_used_alike() {
    let dealt = |flags| {
        let outcome = run(&mut on_machine(flags, SHOW));
        let gpus = outcome.lines().into_iter().map(|line| line[2..].strip_suffix(" PCI_BUS_ID").unwrap());
        Vec::from_iter(gpus).join(" ")
    };
    assert_eq!(dealt("-n 4 -gpus-per-proc 1"), "2 3 1 0");
    assert_eq!(dealt("-n 2 -gpus-per-proc auto"), "2,3 0,1");
    assert_eq!(dealt("-n 8 -gpus-per-proc 1"), "2 3 2 3 0 1 0 1");
    assert_eq!(dealt("-n 3 -bind-to none -gpus-per-proc 1"), "0 1 2");
    let report = run(&mut on_machine("-gpus-per-proc 2 -bind-to core --report-bindings", "")).err;
    assert_eq!(report, "skein: rank 0 is bound to CPUs [0] of a pretend machine, and sees GPUs 2,3\n");
}

#[test]
fn only_the_gpus_that_the_job_has_are_dealt() {
    let among = |names, flags| run(on_machine(flags, SHOW).env("CUDA_VISIBLE_DEVICES", names));
    assert_eq!(among("1, GPU-3abc,-1,2", "-n 2 -gpus-per-proc 1").lines(), ["0 GPU-3abc", "1 1"]);
    assert_eq!(among("MIG-a,MIG-b", "-n 2 -gpus-per-proc 1").lines(), ["0 MIG-a", "1 MIG-b"]);
    assert_eq!(among("1,2", "-gpus-per-proc 0").lines(), ["0 1,2"]);
    among("1", "-gpus-per-proc 2").ended(2, &["asks for 2", "CUDA_VISIBLE_DEVICES=\"1\" lists 1"]);
    let mut without = on_machine("-gpus-per-proc 1", SHOW);
    fs::write(folder().join("bin/nvidia-smi"), "#!/bin/sh\necho no driver; exit 9\n").unwrap();
    run(&mut without).ended(2, &["nvidia-smi fails: no driver"]);
}

#[test]
fn scripts_find_their_local_rank_under_each_name() {
    let script = "echo $MV2_COMM_WORLD_LOCAL_RANK $PMI_LOCAL_RANK $PMI_LOCAL_SIZE $SLURM_LOCALID";
    assert_eq!(run(job("-n 2", script).env_remove("SLURM_LOCALID")).lines(), ["0 0 2", "1 1 2"]);
    assert_eq!(run(job("-n 2", script).env("SLURM_LOCALID", "0")).lines(), ["0 0 2 0", "1 1 2 1"]);
}

#[test]
fn other_launchers_flags_for_gpus_become_settings() {
    let script = "echo $SKEIN_GPU $SKEIN_MEMORY_ALLOC_KINDS";
    assert_eq!(
        run(&mut job("--gpu-support false -memory-alloc-kinds cuda:device", script)).lines(),
        ["off cuda:device"]
    );
}
