//! The whole family of limited servers: ranges of seeds that nothing was tuned to, and a few rare draws.

use reqflow_core::testing::{Case, Limit, Trial};

/// The smallest jobs, which are also the hardest: they have the lowest rates and least time to learn.
const MAX_ROWS: usize = 2500;

fn draws(seeds: std::ops::Range<u64>) -> Vec<(Case, Trial)> {
    let cases = seeds.map(|seed| Case::draw(seed, MAX_ROWS));
    cases.map(|case| (case.clone(), case.run())).collect()
}

fn check(draws: &[(Case, Trial)]) {
    for (case, trial) in draws {
        assert!(trial.lost == 0 && trial.time < 3.0, "{case:?}\n{trial:?}");
    }
    let most = |share: f64, holds: &dyn Fn(&Case, &Trial) -> Option<bool>| {
        let results: Vec<_> = draws
            .iter()
            .filter_map(|(case, trial)| holds(case, trial))
            .collect();
        let met = results.iter().filter(|&&holds| holds).count();
        assert!(
            met as f64 >= share * results.len() as f64,
            "{met} of {}",
            results.len()
        );
    };
    // A ban hides the limit, and each try at finding it costs another.
    let is_ban = |case: &Case| matches!(case.limit, Limit::Ban(..)) && !case.hint.states_limit();
    most(0.45, &|_, trial| Some(trial.time <= 1.05));
    most(0.85, &|case, trial| {
        (!is_ban(case)).then_some(trial.time <= 1.25)
    });
    most(0.75, &|_, trial| Some(trial.refused_later <= 0.03));
    most(0.85, &|case, trial| {
        Some(trial.recovery? <= case.time_to_recover()?)
    });
}

#[test]
fn clients_that_share_a_limit_lose_no_row_and_none_is_starved() {
    let cases = (70_000..70_060).map(|seed| Case::draw(seed, 8000));
    let shared = cases.filter(|case| case.clients > 1);
    let trials: Vec<_> = shared.map(|case| (case.run(), case)).collect();

    for (trial, case) in &trials {
        assert_eq!(trial.lost, 0, "{case:?}");
    }
    let fair = trials.iter().filter(|(trial, _)| trial.least_share >= 0.5);
    assert!(3 * fair.count() >= 2 * trials.len(), "{trials:?}");
}

#[test]
fn no_client_is_shut_out_of_a_tiny_limit_for_its_whole_patience() {
    for (seed, what) in [
        (
            27_776,
            "a cap of one, with replies far slower than the round trip",
        ),
        (38_983, "a stated window of one"),
        (77_950, "a stated window of two"),
        (3389, "a stated window of ten that slides"),
        (215_575, "a stated window of one, whose losers go in step"),
        (217_306, "a stated window that one client can spend at once"),
        (222_739, "a stated ban, which two clients meet in step"),
        (11_278, "a bucket that probes alone can keep empty"),
        (19_287, "the same, behind bare 503s"),
        (3_001_406, "a sliding log that counts its bare 503s"),
        (71_147, "a ban that each return brings on again"),
        (95_516, "a ban whose start one row keeps meeting"),
    ] {
        let case = Case::draw(seed, if seed == 3_001_406 { 300_000 } else { 8000 });
        assert_eq!((case.clients, case.run().lost), (4, 0), "{what}: {case:?}");
    }
}

#[test]
fn rare_servers_cost_no_row_and_little_time() {
    // Bare 503s to nine in ten for minutes; a cap with a spell of 429; a cap with `Retry-After`.
    for seed in [3_000_233, 3_001_301, 4_000_233] {
        let case = Case::draw(seed, 300_000);
        let trial = case.run();
        assert!(trial.lost == 0 && trial.time < 1.25, "{case:?}\n{trial:?}");
    }
}

// Two tests, so that they run side by side.

#[test]
fn no_row_is_lost_and_most_jobs_are_near_their_ideal_time() {
    check(&draws(50_000..50_120));
}

#[test]
fn and_so_on_other_seeds() {
    check(&draws(60_000..60_120));
}
