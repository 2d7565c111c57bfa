//! Tries the interleavings of jobs, commands and DDL on one capture.
//!
//! A case is a start, an actor and a rival. A clean run lists the actor's statements. A run of the case holds the actor
//! before one of them, lets the rival go to its end or until it meets a lock, and lets all settle.
//! `docs/testing.md` says how to choose the runs.

mod cases;
mod three_jobs;
mod world;

use std::{
    collections::BTreeMap,
    env,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use hana_rig::{Hana, is_full};

use self::{
    cases::{ACTORS, Case, Deed, HARMS, STARTS},
    world::World,
};

/// How often a job's statement is tried where it recurs, as its checks do.
const MOST_REPEATS: usize = 5;
/// A rival that goes on for this long waits for the actor, in a way that shows as no lock.
const LONGEST_RIVAL: Duration = Duration::from_secs(2);
/// The most statements that a command may take. One that goes on trying a lost cause takes more.
const STATEMENT_BUDGET: i64 = 3000;

/// A request of the actor's: a piece of its text that has no random name in it, and how many such come before it.
#[derive(Clone, Debug)]
struct Point(String, usize);

fn aim(world: &mut World, name: &str, deed: &Deed, matching: &str, action: &str, skip: usize, times: i64) {
    let (application, matching) = (deed.application, matching.replace('\'', "''"));
    let call = format!("CALL SIM.FAULT('{name}', '*/{application}', '{matching}', '{action}', {skip}, {times})");
    // `run` would split it at a semicolon in a trigger's text.
    world.sandbox.db.try_run(&call).unwrap();
}

fn fired(world: &mut World, fault: &str) -> i64 {
    world.sandbox.db.number(&format!("SELECT FIRED FROM SIM.FAULTS WHERE NAME = '{fault}'"))
}

fn is_blocked(world: &mut World) -> bool {
    world.sandbox.db.number("SELECT COUNT(*) FROM SIM.BLOCKED") > 0
}

/// Lets the start's unfinished work go on once the actor waits for its lock.
fn make_way(world: &mut World) {
    if is_blocked(world) {
        world.sandbox.release("first");
    }
}

/// The longest piece of a statement that is the same in every run.
fn stable_piece(text: &str) -> &str {
    let is_random = |word: &str| word.split('_').any(|part| part.len() == 8 && u32::from_str_radix(part, 16).is_ok());
    let mut pieces = Vec::from_iter(std::iter::once(0..0));
    for word in text.split_inclusive(['"', '\'']) {
        let last = pieces.last_mut().unwrap();
        let end = last.end + word.len();
        if is_random(word.trim_end_matches(['"', '\''])) { pieces.push(end..end) } else { last.end = end }
    }
    &text[pieces.into_iter().max_by_key(|piece| piece.len()).unwrap()]
}

fn points(hana: &Hana, case: Case) -> Vec<Point> {
    let (mut world, actor) = (case.set_up(hana), Deed::new(case.actor, "actor"));
    aim(&mut world, "clean", &actor, "REQUEST", "record", 0, -1);
    actor.begin(&mut world);
    world.until("the clean run ends", |world| {
        make_way(world);
        actor.has_ended(world)
    });
    let texts = world.sandbox.db.rows("SELECT TEXT FROM SIM.REQUESTS WHERE FAULT = 'clean' ORDER BY NUMBER").concat();
    let point = |(at, text): (usize, &String)| {
        let piece = stable_piece(text);
        Point(piece.to_owned(), texts[..at].iter().filter(|earlier| earlier.contains(piece)).count())
    };
    let recurs = !world.commands.contains_key(actor.application);
    let matters = |Point(piece, earlier): &Point| {
        !piece.starts_with("SET TRANSACTION") && (!recurs || *earlier < MOST_REPEATS || piece == "COMMIT")
    };
    texts.iter().enumerate().map(point).filter(matters).collect()
}

fn run(hana: &Hana, case: Case, Point(piece, earlier): &Point) {
    let mut world = case.set_up(hana);
    let (actor, rival) = (Deed::new(case.actor, "actor"), Deed::new(case.rival, "rival"));
    aim(&mut world, "all", &actor, "REQUEST", "record", 0, -1);
    aim(&mut world, "point", &actor, piece, if case.rival == "cut" { "cut-after" } else { "hold" }, *earlier, 1);
    actor.begin(&mut world);
    // A job's threads do not take the same turns in each run, so it can pass a point by.
    world.until("the actor is held", |world| {
        make_way(world);
        fired(world, "point") > 0 || actor.has_ended(world)
    });
    match case.rival {
        "cut" => {}
        "death" => {
            aim(&mut world, "death", &actor, "REQUEST", "cut-before", 0, -1);
            actor.kill(&mut world);
            world.sandbox.db.run("CALL SIM.CLEAR('death')");
        }
        _ => {
            let began = Instant::now();
            rival.begin(&mut world);
            world.until("the rival ends", |world| {
                rival.has_ended(world) || is_blocked(world) || began.elapsed() > LONGEST_RIVAL
            });
        }
    }
    let has_stopped = world.jobs.get(actor.application).is_some_and(|member| member.failure.is_some());
    if has_stopped && fired(&mut world, "point") > 0 {
        world.stopped_unheard = Some(actor.application);
    }
    world.sandbox.db.run("CALL SIM.RELEASE('point'); CALL SIM.RELEASE('first')");
    world.until("the actor ends", |world| {
        let is_command = world.commands.contains_key(actor.application);
        assert!(!is_command || fired(world, "all") < STATEMENT_BUDGET, "the actor goes on for ever");
        world.has_ended(actor.application)
    });
    world.settle_and_check();
}

/// Runs `work` for each item, on a few threads that have a server each. Gives what failed, by its item's name.
fn in_parallel<T: Send>(items: Vec<T>, work: impl Fn(&Hana, T, &mut String) + Sync) -> Vec<String> {
    let (items, failures) = (Mutex::new(items.into_iter()), Mutex::new(Vec::new()));
    let threads = env::var("HANA_CDC_SWEEP_THREADS").map_or(2, |threads| threads.parse().unwrap());
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let (hana, next) = (Hana::start(&[]), || items.lock().unwrap().next());
                while let Some(item) = next() {
                    let mut name = String::new();
                    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(&hana, item, &mut name))) {
                        let failure = format!("{name}: {}", panic.downcast_ref::<String>().map_or("", String::as_str));
                        eprintln!("FAILED {failure}");
                        failures.lock().unwrap().push(failure);
                    }
                }
            });
        }
    });
    failures.into_inner().unwrap()
}

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|value| value.parse().unwrap())
}

/// The cases and the statement that `HANA_CDC_SWEEP` names, as `start actor k rival` with `*` for any.
fn chosen() -> (Vec<Case>, Option<usize>) {
    let pattern = env::var("HANA_CDC_SWEEP").unwrap_or("* * * *".to_owned());
    let [start, actor, k, rival] = Vec::from_iter(pattern.split(' '))[..] else {
        panic!("{pattern} is not four words")
    };
    let among = |all: &[&'static str], wanted: &str| {
        Vec::from_iter(all.iter().copied().filter(|name| wanted == "*" || wanted.split(',').any(|one| one == *name)))
    };
    let (actors, rivals) = (among(&ACTORS, actor), among(&[&ACTORS[..], &HARMS].concat(), rival));
    let mut cases = Vec::new();
    for start in among(&STARTS, start) {
        for actor in &actors {
            cases.extend(rivals.iter().map(|rival| Case { start, actor, rival }).filter(Case::makes_sense));
        }
    }
    (cases, k.parse().ok())
}

#[test]
fn every_interleaving_ends_as_some_serial_order_would() {
    let (mut cases, only) = chosen();
    let is_named = env::var_os("HANA_CDC_SWEEP").is_some();
    let sample = number("HANA_CDC_SWEEP_SAMPLE").or((!is_named).then_some(if is_full() { 2000 } else { 10 }));
    let mut random = fastrand::Rng::with_seed(number("HANA_CDC_SWEEP_SEED").unwrap_or(1));
    if let Ok(shard) = env::var("HANA_CDC_SWEEP_SHARD") {
        let (index, count) = shard.split_once('/').expect("a shard is written as 3/8");
        cases = cases.into_iter().skip(index.parse::<usize>().unwrap() - 1).step_by(count.parse().unwrap()).collect();
    }
    assert!(!cases.is_empty(), "no case is chosen");
    // Each case of a sample has one run, at a statement that its number picks.
    let runs: Vec<(Case, Option<usize>)> = match sample {
        Some(count) => (0..count).map(|_| (*random.choice(&cases).unwrap(), Some(random.usize(..)))).collect(),
        None => cases.iter().map(|case| (*case, only)).collect(),
    };
    type Clean = Arc<OnceLock<Vec<Point>>>;
    let (clean, count) = (Mutex::new(BTreeMap::<_, Clean>::new()), Mutex::new(0));
    let points_of = |hana: &Hana, case: Case| {
        let known = clean.lock().unwrap().entry((case.start, case.actor, case.shape())).or_default().clone();
        known.get_or_init(|| points(hana, case)).clone()
    };
    let listed = Mutex::new(Vec::new());
    let mut failures = in_parallel(runs, |hana, (case, pick), name| {
        *name = format!("the clean run of '{} {} * {}'", case.start, case.actor, case.rival);
        let points = points_of(hana, case);
        let is_picked = |(k, _): &(usize, Point)| pick.is_none_or(|pick| pick % points.len() == *k);
        listed.lock().unwrap().extend(points.iter().cloned().enumerate().filter(is_picked).map(|point| (case, point)));
    });
    failures.extend(in_parallel(listed.into_inner().unwrap(), |hana, (case, (k, point)), name| {
        let piece = String::from_iter(point.0.chars().take(70));
        *name = format!("HANA_CDC_SWEEP='{} {} {k} {}' ({piece} #{})", case.start, case.actor, case.rival, point.1);
        println!("{name}");
        *count.lock().unwrap() += 1;
        run(hana, case, &point);
    }));
    println!("{} runs of {} cases", count.lock().unwrap(), cases.len());
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}
