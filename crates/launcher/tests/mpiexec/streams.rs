//! Standard input, output and error.

use std::io::{Read, Write};

use crate::*;

#[test]
fn lines_written_in_pieces_arrive_whole() {
    let script = "for i in {1..500}; do printf $PMI_RANK; printf -- -; echo $PMI_RANK; done";
    assert_eq!(run(&mut job("-n 4", script)).lines(), ["0-0", "1-1", "2-2", "3-3"].map(|line| [line; 500]).concat());
}

#[test]
fn very_long_lines_arrive_whole() {
    let outcome = run(&mut job("-n 3", r"head -c 3000000 /dev/zero | tr '\0' $PMI_RANK; echo"));
    assert!(outcome.lines() == ["0", "1", "2"].map(|rank| rank.repeat(3_000_000)));
}

#[test]
fn binary_input_and_output_pass_unchanged() {
    let script = "head -c 5000000 /dev/urandom > in; cat in | $MPIEXEC -n 3 cat | cmp - in && echo same";
    assert_eq!(shell(script).lines(), ["same"]);
}

#[test]
fn a_prompt_appears_before_its_answer_is_given() {
    let script = r#"init; if [ $PMI_RANK = 0 ]; then printf 'name? '; read -r name; echo "hello $name"; fi
        pmi barrier_in; pmi finalize"#;
    let mut running = Running::start(&mut job("-n 2 -l", script));
    let mut prompt = [0; 10];
    running.out.read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"[0] name? ");
    running.child.stdin.take().unwrap().write_all(b"you\n").unwrap();
    assert_eq!(running.finish().lines(), ["hello you"]);
}

#[test]
fn an_unfinished_line_does_not_hold_up_the_others_for_ever() {
    let script = "init; if [ $PMI_RANK = 0 ]; then printf working; read -r; pmi barrier_in; read -r
        else pmi barrier_in; echo news; fi; pmi finalize";
    let mut running = Running::start(&mut job("-n 2 -l", script));
    running.out.read_exact(&mut [0; "[0] working".len()]).unwrap();
    running.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    assert_eq!(running.lines(2), ["", "[1] news"]);
    drop(running.child.stdin.take());
    assert!(running.finish().lines().is_empty());
}

#[test]
fn only_the_chosen_rank_reads_input() {
    assert_eq!(shell("echo x | $MPIEXEC -n 3 -l cat").lines(), ["[0] x"]);
    assert_eq!(shell("echo x | $MPIEXEC -n 3 -l --stdin 2 cat").lines(), ["[2] x"]);
    assert_eq!(shell("echo x | { $MPIEXEC --stdin none cat; sed s/x/left/; }").lines(), ["left"]);
}

#[test]
fn a_terminal_is_relayed() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = std::fs::File::from(terminal.master);
    keyboard.write_all(b"typed\n\x04").unwrap();
    assert_eq!(run(job("-n 2", "cat").stdin(terminal.slave)).lines(), ["typed"]);
}

#[test]
fn output_and_error_stay_apart_or_keep_their_order() {
    let outcome = run(&mut job("--tag-output", "echo a; echo b >&2"));
    assert_eq!((&*outcome.out, &*outcome.err), ("[1,0]<stdout>:a\n", "[1,0]<stderr>:b\n"));
    assert_eq!(shell("$MPIEXEC sh -c 'echo a; echo b >&2; echo c' 2>&1").out, "a\nb\nc\n");
}

#[test]
fn output_can_go_to_a_file_for_each_rank() {
    let script = "$MPIEXEC -n 2 -outfile-pattern out.%r sh -c 'echo $PMI_RANK'; grep . out.*";
    assert_eq!(shell(script).lines(), ["out.0:0", "out.1:1"]);
    let script = "rm -rf logs; $MPIEXEC -n 2 --output-filename logs sh -c 'echo x >&$((PMI_RANK + 1))'; grep -r . logs";
    assert_eq!(shell(script).lines(), ["logs/rank.0/stdout:x", "logs/rank.1/stderr:x"]);
}

#[test]
fn a_reader_that_leaves_ends_the_job_quietly() {
    assert_eq!(shell("$MPIEXEC -n 2 yes | head -1; echo ${PIPESTATUS[0]}").lines(), ["141", "y"]);
}

#[test]
fn lost_output_is_not_a_success() {
    shell("$MPIEXEC -n 2 echo x > /dev/full").ended(1, &["No space left"]);
}

#[test]
fn a_reader_that_stalls_does_not_keep_a_signal_from_the_job() {
    let mut running = Running::start(job("-n 2", "exec yes").env("SKEIN_GRACE", "0"));
    running.lines(1);
    running.signal(Signal::SIGTERM);
    assert!(!running.child.wait().unwrap().success());
}
