//! Faults and a saboteur at once. No record may fail to fit, no job may stop, and each sink ends equal to its table.

use fastrand::Rng;
use hana_engine::api::admin::suspend;
use hana_rig::{Checkpoint, Exactness, Hana, Job, Options, Sandbox, Writers, is_full};

use crate::faults::{impatient, random_fault};

struct Saboteur {
    options: Options,
    /// Jobs that start, stop and are restored meanwhile.
    others: Vec<Job>,
    stopped: Vec<Checkpoint>,
    deeds: [usize; 9],
}

impl Saboteur {
    fn resume(&self) {
        let entries = suspend::resume(&self.options.admin(), false, false).unwrap();
        assert_eq!(entries.iter().find_map(|entry| entry.problem.as_ref()), None);
    }

    fn strike(&mut self, sandbox: &mut Sandbox, deed: usize, random: &mut Rng) {
        sandbox.db.await_server();
        let mut object = |suffix| sandbox.capture_object("W", suffix);
        let (trigger, sequence) =
            (object(random.choice(["MARKER", "INSERT", "UPDATE", "DELETE"]).unwrap()), object("SEQ"));
        let script = match deed {
            0 => "TRUNCATE TABLE W".to_owned(),
            1 => "ALTER TABLE W DROP PARTITION (ID) 100 <= VALUES < 200; ALTER TABLE W ADD PARTITION (ID) 100 <= VALUES < 200".to_owned(),
            2 => "ALTER TABLE W DISABLE TRIGGER".to_owned(),
            3 => "ALTER TABLE W DISABLE TRIGGER; UPDATE W SET V = 'unlogged' WHERE MOD(ID, 7) = 0; ALTER TABLE W ENABLE TRIGGER".to_owned(),
            4 => format!("DROP TRIGGER {trigger}"),
            5 => format!("DROP SEQUENCE {sequence} {}", random.choice(["", "", "CASCADE"]).unwrap()),
            6 => format!("UPDATE {}.CEILINGS SET LAST_NUMBER = 0", sandbox.capture_schema),
            7 => format!("RENAME TABLE W TO OLD; {}; INSERT INTO W SELECT * FROM OLD WHERE MOD(ID, 5) > 0; DROP TABLE OLD", Writers::CREATE),
            _ => "ALTER TABLE W ENABLE TRIGGER".to_owned(),
        };
        // The object may be gone already, and a writer may be in the way.
        let succeeded = Vec::from_iter(script.split("; ").map(|statement| sandbox.db.try_run(statement).is_ok()));
        // A table is recreated even if its copy collides with a writer.
        let needed = if deed == 7 { 2 } else { succeeded.len() };
        self.deeds[deed] += usize::from(succeeded[..needed].iter().all(|is_ok| *is_ok));
        if deed == 7 || random.u8(..3) == 0 {
            self.resume();
        }
    }

    fn shuffle_jobs(&mut self, random: &mut Rng) {
        match (random.u8(..12), self.stopped.pop()) {
            (0..6, Some(saved)) => self.others.push(Job::restore(&self.options, random.usize(1..3), &saved).unwrap()),
            (_, Some(saved)) => self.stopped.push(saved),
            (0, None) if self.others.len() < 2 => self.others.push(Job::start(&self.options, 1)),
            (1, None) => self.stopped.extend(self.others.pop().map(|mut job| job.checkpoint())),
            _ => {}
        }
        for job in &mut self.others {
            (0..50).for_each(|_| _ = job.step().unwrap());
            job.checkpoint();
        }
    }
}

#[test]
#[ignore = "takes half a minute or more"]
fn a_saboteur_and_random_faults_under_writers() {
    // The job lags ever further and so keeps every log, which makes one run of a thousand rounds slower than five of 200.
    let (seeds, rounds) = if is_full() { (9..14, 200) } else { (9..10, 54) };
    seeds.for_each(|seed| sabotage(seed, rounds));
}

fn sabotage(seed: u64, rounds: usize) {
    let hana = Hana::start(&[]);
    let mut sandbox = Sandbox::on(&hana);
    let options = impatient(&sandbox.table("W")).with(&[
        ("socket.timeout", "5000"),
        ("heartbeat.interval", "300 ms"),
        ("capture.retention", "0"),
        ("capture.count-check-interval", "2 s"),
    ]);
    let for_others = options.columns(&Writers::DECLARED).spec("checkpointing", true.into());
    let mut saboteur = Saboteur { options: for_others, others: Vec::new(), stopped: Vec::new(), deeds: [0; 9] };
    let mut numbers = 0..;
    let mut harm = |sandbox: &mut Sandbox, random: &mut Rng| {
        let round: usize = numbers.next().unwrap();
        random_fault(sandbox, random);
        saboteur.shuffle_jobs(random);
        if round % 3 == 2 {
            let undone = saboteur.deeds.iter().position(|count| *count == 0);
            let deed = if round < 27 { round / 3 } else { undone.unwrap_or(random.usize(..9)) };
            saboteur.strike(sandbox, deed, random);
        }
        if round + 1 == rounds {
            saboteur.resume();
        }
    };
    Exactness { seed, rounds, harm: &mut harm }.run_with_failing_writes(&mut sandbox, &options);
    let restored = saboteur.stopped.iter().map(|saved| Job::restore(&saboteur.options, 1, saved).unwrap());
    for mut job in saboteur.others.into_iter().chain(restored) {
        job.converge(&mut sandbox.db, "SELECT * FROM W");
    }
    assert!(saboteur.deeds.iter().all(|count| *count > 0), "{:?}", saboteur.deeds);
}
