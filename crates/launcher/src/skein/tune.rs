//! `skein tune`: times every algorithm of the collectives on this machine and writes the winners as a table.
//!
//! A job runs one algorithm of each collective, forced as a user would force it, so a few jobs cover them all. Their
//! ranks are this program again, as `skein measure`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use skein_engine::coll::select::{Algorithm, Collective, Rule, Table};
use skein_engine::coll::timing;
use skein_engine::construct::init;
use skein_engine::object::comm::WORLD;

use crate::job;

/// Each size that is measured stands for those up to twice as large, and the next is four times as large.
const SIZES: [usize; 10] = [8, 32, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20];

/// The most memory that a rank's buffer for all blocks may take.
const MOST_BUFFER: usize = 32 << 20;

/// The algorithm of the size before stays unless another is this much faster, so that noise makes no rules.
const SWITCH_BELOW: f64 = 0.93;

#[derive(clap::Args)]
pub struct Arguments {
    /// The numbers of ranks to measure [default: 2, 4, 8... up to the number of CPUs]
    #[arg(short = 'n', long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(2..))]
    ranks: Vec<u16>,
    /// The file to write [default: SKEIN_COLL_TABLE, or else ~/.config/skein/collectives.toml]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Measure briefly, for a rough table
    #[arg(long)]
    quick: bool,
}

#[derive(clap::Args)]
pub struct Measure {
    /// Which of each collective's algorithms is forced.
    pass: usize,
    batch_microseconds: u64,
}

/// The collectives that have an algorithm for this pass.
fn entrants(pass: usize) -> impl Iterator<Item = (Collective, Algorithm)> {
    timing::tunable().filter_map(move |collective| Some((collective, *collective.algorithms().get(pass)?)))
}

fn sizes(collective: Collective, ranks: usize) -> impl Iterator<Item = usize> {
    let count = if collective == Collective::Barrier { 1 } else { SIZES.len() };
    SIZES.into_iter().take(count).filter(move |bytes| bytes * ranks <= MOST_BUFFER)
}

/// A rank of a measuring job. Rank 0 prints a line for each entrant, with the nanoseconds at each size.
pub fn measure(arguments: &Measure, out: &mut impl Write) -> io::Result<()> {
    init::init(init::ThreadLevel::Single).map_err(io::Error::other)?;
    let team = WORLD.get().expect("MPI has started").team.clone();
    for (collective, _) in entrants(arguments.pass) {
        let batch = Duration::from_micros(arguments.batch_microseconds);
        let time = |bytes| timing::time(&team, collective, bytes, batch).map(|time| time.as_nanos().to_string());
        let times: Vec<_> =
            sizes(collective, team.size()).map(time).collect::<Result<_, _>>().map_err(io::Error::other)?;
        if team.rank() == 0 {
            writeln!(out, "{}", times.join(" "))?;
        }
    }
    init::finalize().map_err(io::Error::other)
}

/// For one collective and number of ranks: by size, each algorithm's nanoseconds.
type Times = BTreeMap<usize, Vec<(Algorithm, f64)>>;

/// Runs the jobs for one number of ranks, and calls `report` for each algorithm that has been measured.
fn time_all(
    ranks: usize,
    batch: Duration,
    mut report: impl FnMut(Collective, Algorithm, &str),
) -> io::Result<Vec<Times>> {
    let mut times = vec![Times::new(); Collective::COUNT];
    for pass in (0..).take_while(|&pass| entrants(pass).next().is_some()) {
        let forced: Vec<_> =
            entrants(pass).map(|(collective, way)| format!("{}={}", collective.name(), way.name())).collect();
        let mut job = job::command(["-n", &ranks.to_string()])?
            .args(["measure", &pass.to_string(), &batch.as_micros().to_string()])
            // With selection off no table is read, so a damaged one can be replaced.
            .envs([
                ("SKEIN_COLL_SELECTION", "off"),
                ("SKEIN_COLL_SHARED_AFTER", "0"),
                ("SKEIN_COLL_FORCE", &forced.join(",")),
            ])
            .stdout(Stdio::piped())
            .spawn()
            .map_err(job::unstarted)?;
        let lines = BufReader::new(job.stdout.take().expect("it is piped")).lines();
        for (line, (collective, algorithm)) in lines.zip(entrants(pass)) {
            let line = line?;
            for (bytes, time) in sizes(collective, ranks).zip(line.split(' ')) {
                let time = time.parse().map_err(|_| io::Error::other(format!("a measuring job printed {line:?}")))?;
                times[collective as usize].entry(bytes).or_default().push((algorithm, time));
            }
            report(collective, algorithm, &line);
        }
        if !job.wait()?.success() {
            return Err(io::Error::other(format!("a measuring job of {ranks} ranks failed; no table was written")));
        }
    }
    Ok(times)
}

fn winner(times: impl Iterator<Item = (Algorithm, f64)>, holder: Option<Algorithm>) -> Algorithm {
    let score =
        |&(algorithm, time): &(Algorithm, f64)| if Some(algorithm) == holder { time * SWITCH_BELOW } else { time };
    times.min_by(|a, b| score(a).total_cmp(&score(b))).expect("the plain algorithm was measured").0
}

/// Where shared memory wins, its rule is followed by one for the calls that must use messages.
fn rules(times: &Times, max_ranks: usize) -> Vec<Rule> {
    let mut bands: Vec<(usize, [Algorithm; 2])> = Vec::new();
    for (&bytes, times) in times {
        let holder = |kind: usize| bands.last().map(|(_, winners)| winners[kind]);
        let by_messages = winner(times.iter().copied().filter(|(algorithm, _)| !algorithm.is_shared()), holder(1));
        let best =
            Some(winner(times.iter().copied(), holder(0))).filter(|best| best.is_shared()).unwrap_or(by_messages);
        bands.pop_if(|(_, winners)| *winners == [best, by_messages]);
        bands.push((2 * bytes, [best, by_messages]));
    }
    if let Some((max_bytes, _)) = bands.last_mut() {
        *max_bytes = usize::MAX;
    }
    let of_band = |(max_bytes, winners): (usize, [Algorithm; 2])| {
        let distinct = winners.into_iter().skip(usize::from(winners[0] == winners[1]));
        distinct.map(move |algorithm| Rule { max_ranks, max_bytes, algorithm })
    };
    bands.into_iter().flat_map(of_band).collect()
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> io::Result<()> {
    let path =
        arguments.output.clone().or_else(|| skein_settings::get().coll.coll_table.clone()).or_else(Table::default_path);
    let path = std::path::absolute(path.ok_or_else(|| io::Error::other("there is no home folder; use --output"))?)?;
    let unwritable = |cause| io::Error::other(format!("cannot write {}: {cause}", path.display()));
    // Jobs that start meanwhile see the old table or the new one, and a bad path is found before the long part.
    let folder = path.parent().unwrap_or(&path);
    let draft =
        fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder)).map_err(unwritable)?;

    let cpus = thread::available_parallelism()?.get().max(2);
    let mut rank_counts: Vec<usize> = arguments.ranks.iter().map(|&ranks| ranks.into()).collect();
    if rank_counts.is_empty() {
        rank_counts.extend((1..=cpus.ilog2()).map(|power| 1 << power).chain([cpus]));
    }
    rank_counts.sort();
    rank_counts.dedup();

    let batch = Duration::from_micros(if arguments.quick { 300 } else { 10_000 });
    let total = rank_counts.len() * timing::tunable().map(|collective| collective.algorithms().len()).sum::<usize>();
    let (mut done, mut table) = (0, Table::default());
    eprintln!("nanoseconds for a call of {SIZES:?} bytes");
    for ranks in rank_counts {
        let times = time_all(ranks, batch, |collective, algorithm, times| {
            done += 1;
            eprintln!("[{done}/{total}] {ranks} ranks, {} by {}: {times}", collective.name(), algorithm.name());
        })?;
        for collective in timing::tunable() {
            rules(&times[collective as usize], ranks).into_iter().for_each(|rule| table.push(collective, rule));
        }
    }
    write!(draft.as_file(), "{table}").map_err(unwritable)?;
    draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644)).map_err(unwritable)?;
    draft.persist(&path).map_err(|failure| unwritable(failure.error))?;
    writeln!(out, "wrote {}", path.display())
}

#[cfg(test)]
mod tests {
    use Algorithm::*;

    use super::*;

    #[test]
    fn rules_follow_clear_winners_and_keep_a_way_by_messages() {
        let row = |shared, tree, halving| vec![(Shared, shared), (Tree, tree), (Halving, halving)];
        let times = Times::from([
            (8, row(1.0, 2.0, 3.0)),
            (32, row(2.05, 2.0, 1.99)),
            (256, row(9.0, 4.0, 5.0)),
            (1024, row(9.0, 8.0, 5.0)),
        ]);
        let found: Vec<_> = rules(&times, 4).iter().map(|rule| (rule.max_bytes, rule.algorithm)).collect();
        assert_eq!(found, [(64, Shared), (64, Tree), (512, Tree), (usize::MAX, Halving)]);
    }
}
