//! What ranks are started with: arguments, variables, folders and CPUs.

use std::fs;

use crate::*;

#[test]
fn ranks_know_their_place_in_every_spelling() {
    let script = "echo $PMI_RANK$MPI_LOCALRANKID$OMPI_COMM_WORLD_RANK$OMPI_COMM_WORLD_LOCAL_RANK \
                  $PMI_SIZE$MPI_LOCALNRANKS$OMPI_COMM_WORLD_SIZE";
    for flags in ["-n 2", "--np=2", "-ppn 2", "-hosts localhost:2", "--host localhost,127.0.0.1 --oversubscribe"] {
        assert_eq!(run(&mut job(flags, script)).lines(), ["0000 222", "1111 222"], "{flags}");
    }
}

#[test]
fn each_program_has_its_own_arguments_variables_and_folder() {
    let script = r#"mkdir -p 'a b/c'; printf '#!/bin/sh\necho "$PMI_RANK $A $B ${PWD##*/} $1"' > 'a b/app'
        cd 'a b'; chmod +x app; C=x $MPIEXEC -genv A 1 -env B 2 app '$C *' : -n 2 -wdir c -x B=3 ./app ''"#;
    assert_eq!(shell(script).lines(), ["0 1 2 a b $C *", "1 1 3 c ", "2 1 3 c "]);
}

#[test]
fn the_initial_error_handler_is_passed_as_a_setting() {
    let outcome = run(&mut job("-initial-errhandler mpi_errors_return", "echo $SKEIN_INITIAL_ERRHANDLER"));
    assert_eq!(outcome.lines(), ["mpi_errors_return"]);
    run(&mut job("-initial-errhandler none", "")).ended(2, &["\"none\"", "mpi_errors_abort"]);
}

#[test]
fn the_inherited_environment_can_be_limited() {
    assert_eq!(
        run(job("-genvlist A -x C", "echo $A/$B/$C").envs([("A", "1"), ("B", "2"), ("C", "3")])).lines(),
        ["1//3"]
    );
}

#[test]
fn files_may_have_comments_blank_lines_tabs_and_crlf() {
    fs::write(folder().join("hosts"), "\u{feff}# mine\r\n\r\nLocalHost:2 # two\r\n\tlocalhost\tslots=1\r\n").unwrap();
    assert_eq!(shell("$MPIEXEC -f hosts echo x").lines(), ["x"; 3]);
    fs::write(folder().join("apps"), "# mine\r\n-n 2\techo 'a  b'\r\n\r\n-n 1 echo $HOME\r\n").unwrap();
    assert_eq!(shell("$MPIEXEC -configfile apps").out.replace("$HOME\n", ""), "a  b\na  b\n");
    fs::write(folder().join("hosts"), "localhost\nlocalhost:many\n").unwrap();
    shell("$MPIEXEC -f hosts true").ended(2, &["hosts, line 2", "\"many\""]);
}

#[test]
fn what_cannot_start_is_named_once() {
    shell("$MPIEXEC -n 4 no-such-program").ended(127, &["no-such-program"]);
    shell("touch plain; $MPIEXEC -n 4 ./plain").ended(126, &["plain", "not an executable"]);
    shell(r"printf '#!/bin/sh\r\n' > dos; chmod +x dos; $MPIEXEC -n 4 ./dos").ended(126, &["dos", "carriage return"]);
    shell("$MPIEXEC -wdir nowhere true").ended(2, &["nowhere"]);
    shell("$MPIEXEC -n 2 --stdin 2 true").ended(2, &["ranks 0 to 1"]);
    shell("ulimit -n 40; $MPIEXEC -n 30 sleep 600").ended(1, &["open files", "ulimit -n"]);
}

#[test]
fn help_manual_and_completions_have_the_same_flags() {
    for flags in ["--help", "--generate man", "--generate bash", "--generate zsh", "--generate fish"] {
        let text = shell(&format!("$MPIEXEC {flags}")).out.replace('\\', "");
        assert!(["hostfile", "ppn", "tag-output", "profile"].iter().all(|flag| text.contains(flag)), "{flags}");
    }
    let complete = |word| {
        shell(&format!("source <($MPIEXEC --generate bash); _mpiexec mpiexec {word}; echo ${{COMPREPLY[*]}}")).out
    };
    assert_eq!([complete("--tag"), complete("s -launcher"), complete("./a")], ["--tag-output\n", "ssh slurm\n", "\n"]);
}

#[test]
fn settings_are_checked_once_before_anything_starts() {
    run(&mut job("-n 3 -genv SKEIN_GRAEC 1", "")).ended(0, &["SKEIN_GRAEC", "did you mean SKEIN_GRACE"]);
    let outcome = run(&mut job("-n 3 -env SKEIN_GRACE soon", "echo started"));
    outcome.ended(2, &["SKEIN_GRACE is \"soon\""]);
    assert_eq!(outcome.out, "");
}

#[test]
fn many_ranks_start_under_a_low_soft_limit_and_keep_it() {
    let outcome = shell("ulimit -Sn 100; $MPIEXEC -n 256 sh -c 'ulimit -n'");
    assert_eq!(outcome.lines(), ["100"; 256]);
}

#[test]
fn a_rank_can_start_a_job_of_its_own() {
    let script = r#"init; $MPIEXEC -n 2 sh -c "echo $PMI_RANK \$PMI_RANK \$PMI_SIZE"; pmi finalize"#;
    assert_eq!(run(&mut job("-n 3", script)).lines(), ["0 0 2", "0 1 2", "1 0 2", "1 1 2", "2 0 2", "2 1 2"]);
}

#[test]
fn ranks_are_bound_only_as_asked() {
    let cpus = |flags| run(&mut job(flags, "env -i nproc"));
    let all = shell("env -i nproc").out;
    assert_eq!(cpus("-n 3 -bind-to hwthread").lines(), ["1"; 3]);
    assert_eq!(cpus("-n 2 -bind-to none").lines(), [all.trim(); 2]);
    assert_eq!(cpus("-n 1").lines(), [all.trim()]);

    let by_setting = |flags| run(job(flags, "env -i nproc").env("SKEIN_BIND", "hwthread"));
    assert_eq!(by_setting("-n 1").lines(), ["1"]);
    assert_eq!(by_setting("-n 1 -bind-to none").lines(), [all.trim()]);
}

#[test]
fn a_second_job_is_not_bound_to_cpus_that_the_first_holds() {
    let mut first = Running::start(&mut job("-bind-to hwthread", "echo started; read -r"));
    first.lines(1);
    let second = run(&mut job("-n 2 --report-bindings", ""));
    drop(first.child.stdin.take());
    first.finish();
    assert_eq!(second.err, "skein: rank 0 is not bound\nskein: rank 1 is not bound\n");
}
