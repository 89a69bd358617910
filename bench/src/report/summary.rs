//! What every form of report says of a run as a whole.

use super::units;
use crate::peers::PEERS;
use crate::results::Run;

/// Every peer that the run asked for, present or not, in the order of the columns.
pub(super) fn peer_names(run: &Run) -> Vec<&str> {
    let mut names: Vec<&str> = run.peer_versions.keys().chain(run.absent_peers.keys()).map(String::as_str).collect();
    names.sort_by_key(|name| PEERS.iter().position(|peer| peer.name == *name).unwrap_or(usize::MAX));
    names
}

/// The machine and the settings, in a sentence.
pub(super) fn conditions(run: &Run) -> String {
    let Run { platform, settings, .. } = run;
    let revision = settings.revision.as_ref().map(|revision| format!(" ({revision})")).unwrap_or_default();
    format!(
        "LaneVM {}{revision}, engine {}, {} on {}, {}, {}, {}{}",
        settings.version,
        settings.engine,
        units::count(settings.threads, "thread"),
        platform.cpu,
        units::count(platform.cores, "core"),
        platform.os,
        run.timestamp,
        if settings.debug_build { ". This is a debug build, whose times mean little" } else { "" },
    )
}

/// Each peer with its version, or with why it is absent.
pub(super) fn roster(run: &Run) -> Vec<String> {
    let entry = |name: &str| match run.absent_peers.get(name) {
        Some(reason) => format!("{name} is absent: {reason}"),
        None => format!("{name} {}", run.peer_versions[name]),
    };
    peer_names(run).into_iter().map(entry).collect()
}

/// Each wrong result, error or refusal: LaneVM's, then the peers'.
pub(super) fn problems(run: &Run) -> Vec<String> {
    let ours = run.failures.iter().map(|(id, error)| format!("{id} failed: {error}"));
    let refused = run.refusals.iter().map(|(id, reason)| format!("{id} was refused: {reason}"));
    let theirs = run.benchmarks().flat_map(|(id, benchmark)| {
        benchmark.peer_errors.iter().map(move |(peer, error)| format!("{peer} has no time for {id}: {error}"))
    });
    ours.chain(refused).chain(theirs).collect()
}

/// LaneVM's time over the fastest peer's, for each benchmark that has a peer.
pub(super) fn standings(run: &Run) -> Vec<f64> {
    run.benchmarks().filter_map(|(_, benchmark)| Some(benchmark.median_ns / benchmark.fastest_peer()?.1)).collect()
}

pub(crate) fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// How LaneVM stands against its peers, in a sentence, if any ran.
pub(super) fn standing(run: &Run) -> Option<String> {
    let ratios = standings(run);
    let (won, all, mean) =
        (ratios.iter().filter(|&&ratio| ratio <= 1.0).count(), ratios.len(), geometric_mean(&ratios));
    (all > 0).then(|| {
        format!("LaneVM is the fastest in {won} of {all}; the geometric mean of its time over the fastest peer's is {mean:.2}")
    })
}
