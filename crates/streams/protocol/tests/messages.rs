//! Every message round-trips, has the bytes on record for its version, and no damage to it panics or decodes to other bytes.

use veilsum_common::Reason;
use veilsum_core::codec::{Decode, DecodeError, Encode};
use veilsum_core::noise::{Noise, Scale};
use veilsum_core::{Role, Secret};
use veilsum_party::Identity;
use veilsum_protocol::*;

fn check(bytes: &[u8], reencode: impl Fn(&[u8]) -> Result<Vec<u8>, DecodeError>) {
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let recorded = [
        include_str!("data/messages-v1.hex"),
        include_str!("data/messages-v2.hex"),
        include_str!("data/messages-v3.hex"),
        include_str!("data/messages-v4.hex"),
    ];
    assert!(recorded.iter().flat_map(|file| file.lines()).any(|line| line == hex), "{hex}");
    assert_eq!(reencode(bytes).unwrap(), bytes);
    assert_eq!(reencode(&[bytes, &[0]].concat()), Err(DecodeError::Trailing(1)));
    assert!(matches!(reencode(&[&bytes[..1], &[9], &bytes[2..]].concat()), Err(DecodeError::Version { found: 9, .. })));
    for position in 0..bytes.len() {
        assert_eq!(reencode(&bytes[..position]), Err(DecodeError::Truncated));
        for flip in [0x01, 0x80, 0xff] {
            let mut damaged = bytes.to_vec();
            damaged[position] ^= flip;
            assert!(reencode(&damaged).ok().is_none_or(|again| again == damaged));
        }
    }
}

fn upload(runs: &[(u16, i64, usize)]) -> Vec<u8> {
    revision(runs, 0)
}

fn revision(runs: &[(u16, i64, usize)], generation: u32) -> Vec<u8> {
    let run = |&(measure, first, len)| EncryptedRun {
        measure,
        generation,
        first,
        width: 1,
        ciphertexts: vec![u64::MAX; len],
    };
    Upload { enrolment: [1; 16], runs: runs.iter().map(run).collect() }.encode()
}

fn plan() -> Plan {
    let classes = vec![Class { group: 0, profile: 0 }, Class { group: 0, profile: 1 }];
    let statistics = [
        Statistic::Sum(1),
        Statistic::Buckets(0, [1, 3]),
        Statistic::Rows,
        Statistic::Streams(None),
        Statistic::Streams(Some(1)),
    ];
    Plan {
        task: [1; 32],
        index: 1,
        leaves: vec![Leaf { depth: 3, point: 2, class: 1 }, Leaf { depth: 3, point: 5, class: 0 }],
        leaf_classes: classes.clone(),
        segments: vec![Segment { rounds: -3..4, class: 0 }, Segment { rounds: 4..9, class: 1 }],
        time_classes: classes,
        totals: statistics.map(|statistic| Total::new(statistic, vec![1, 0, -2, 1])).into(),
        protection: Protection::CountThresholds(gates()),
        earlier: Vec::new(),
    }
}

fn gates() -> CountThresholds {
    CountThresholds { min_streams: 10, bits: 4, gate_of: vec![1, 1, 0], row_gate: Some(0) }
}

fn price() -> Price {
    Price { cost: 7, periods: [-2..1, 4..5].into_iter().collect() }
}

fn noise(totals: usize) -> Protection {
    let scale = Scale::new(5, 2).unwrap();
    let noise = [Noise::Laplace(scale), Noise::Gaussian(scale)].into_iter().cycle().take(totals).collect();
    Protection::Noise { noise, price: price(), lifetime: None }
}

#[test]
fn every_message_is_strict() {
    for supplement in [None, Some(Secret::new(vec![8; 5]))] {
        let enrolment =
            Enrolment { task: [1; 32], id: [2; 16], stream: "é".into(), key: Secret::new(vec![9; 40]), supplement };
        check(enrolment.encode_secret().expose(), |bytes| {
            Ok(Enrolment::decode(bytes)?.encode_secret().expose().clone())
        });
    }
    check(&upload(&[(0, -1, 2), (0, 5, 1), (1, 0, 1)]), |bytes| Ok(Upload::decode(bytes)?.encode()));
    check(&revision(&[(0, -1, 2)], 7), |bytes| Ok(Upload::decode(bytes)?.encode()));
    let earlier = vec![Walk { version: 0, index: 0, leaves: vec![Leaf { depth: 2, point: 1, class: 1 }] }];
    check(&Plan { earlier, ..plan() }.encode(), |bytes| Ok(Plan::decode(bytes)?.encode()));
    let mut over_cells = plan();
    over_cells.totals[1].further_measures = vec![2, 5];
    check(&over_cells.encode(), |bytes| Ok(Plan::decode(bytes)?.encode()));
    let coverage = Coverage { streams: 2, readings: 9, rounds: [-1..3, 5..6].into_iter().collect() };
    check(&coverage.encode(), |bytes| Ok(Coverage::decode(bytes)?.encode()));
    for protection in [Protection::None, Protection::CountThresholds(gates()), noise(5)] {
        check(&Plan { protection, ..plan() }.encode(), |bytes| Ok(Plan::decode(bytes)?.encode()));
    }
    let work = Work { nodes: 1, boundaries: 2, aes_blocks: 3, additions: 4, is_from_rollups: true };
    check(&work.encode(), |bytes| Ok(Work::decode(bytes)?.encode()));
    let share = Share { role: Role::Helper, plan: [2; 32], witness: [3; 32], words: vec![1, 2] };
    check(&share.encode(), |bytes| Ok(Share::decode(bytes)?.encode()));
}

fn joint_plan() -> JointPlan {
    let cell = |class: u32| (Cell { leaf_classes: vec![class], time_classes: vec![0, 1] }, Some(1));
    let census = Plan { totals: Vec::new(), protection: Protection::Census(vec![cell(0), cell(1)]), ..plan() };
    JointPlan {
        parts: vec![plan().into(), Plan { index: 0, ..plan() }.into()],
        censuses: vec![census.into()],
        pooling: Pooling { stages: vec![vec![vec![0, 1]]], vetoes: vec![(1, 0), (3, 2)] },
    }
}

#[test]
fn a_joint_plan_round_trips_and_one_part_is_a_plain_plan() {
    check(&joint_plan().encode(), |bytes| Ok(JointPlan::decode(bytes)?.encode()));
    let one = JointPlan { parts: vec![plan().into()], censuses: Vec::new(), pooling: Pooling::default() };
    assert_eq!((one.encode(), JointPlan::decode(&plan().encode())), (plan().encode(), Ok(one)));
}

#[test]
fn joint_plans_whose_parts_do_not_fit_are_refused() {
    let refusal = |change: fn(&mut JointPlan)| {
        let mut joint = joint_plan();
        change(&mut joint);
        JointPlan::decode(&joint.encode()).unwrap_err()
    };
    assert_eq!(refusal(|joint| joint.parts.clear()), DecodeError::Invalid("number of parts"));
    let unprotected = refusal(|joint| joint.parts[1] = Plan { protection: Protection::None, ..plan() }.into());
    assert_eq!(unprotected, DecodeError::Invalid("protection"));
    assert_eq!(refusal(|joint| joint.parts = joint.censuses.clone()), DecodeError::Invalid("protection"));
    assert_eq!(refusal(|joint| joint.censuses.push(plan().into())), DecodeError::Invalid("census"));
    assert_eq!(refusal(|joint| joint.pooling.stages[0][0].push(2)), DecodeError::Invalid("member of a pool"));
    assert_eq!(refusal(|joint| joint.pooling.vetoes.push((4, 0))), DecodeError::Invalid("veto"));
    assert_eq!(refusal(|joint| joint.pooling.vetoes.push((0, 3))), DecodeError::Invalid("veto"));
}

#[test]
fn a_value_takes_eight_bytes() {
    assert_eq!(upload(&[(0, 0, 1001)]).len() - upload(&[(0, 0, 1)]).len(), 8 * 1000);
}

#[test]
fn uploads_with_overlapping_empty_or_endless_runs_are_refused() {
    assert_eq!(Upload::decode(&upload(&[(0, 0, 2), (0, 1, 1)])), Err(DecodeError::Invalid("order of runs")));
    assert_eq!(Upload::decode(&upload(&[(0, 0, 0), (0, 1, 2)])), Err(DecodeError::Invalid("run")));
    assert_eq!(Upload::decode(&revision(&[(0, 0, 1)], 1 << 30)), Err(DecodeError::Invalid("generation")));
    assert_eq!(Upload::decode(&upload(&[(0, i64::MAX, 1)])), Err(DecodeError::Invalid("run")));
}

#[test]
fn plans_whose_parts_do_not_fit_are_refused() {
    let refusal = |change: fn(&mut Plan)| {
        let mut plan = plan();
        change(&mut plan);
        Plan::decode(&plan.encode()).unwrap_err()
    };
    assert_eq!(refusal(|plan| plan.leaves[1].point = 2), DecodeError::Invalid("order of leaves"));
    assert_eq!(refusal(|plan| plan.leaves[1].class = 2), DecodeError::Invalid("leaf class"));
    assert_eq!(refusal(|plan| plan.segments[1].rounds.start = 3), DecodeError::Invalid("order of segments"));
    assert_eq!(refusal(|plan| plan.time_classes[0].group = u32::MAX), DecodeError::Invalid("class"));
    assert_eq!(refusal(|plan| plan.totals[0].weights.push(1)), DecodeError::Invalid("number of weights"));
    assert_eq!(refusal(|plan| plan.totals[0].further_measures.push(1)), DecodeError::Invalid("further measures"));
    assert_eq!(refusal(|plan| plan.totals[4].further_measures.push(2)), DecodeError::Invalid("further measures"));
    assert_eq!(refusal(|plan| drop(plan.totals.pop())), DecodeError::Invalid("gate"));
    assert_eq!(
        refusal(|plan| plan.protection = Protection::CountThresholds(CountThresholds { bits: 3, ..gates() })),
        DecodeError::Invalid("size of a count")
    );
    assert_eq!(refusal(|plan| plan.protection = noise(4)), DecodeError::Invalid("number of scales"));
}

#[test]
fn every_message_of_the_service_is_strict() {
    let (identity, set) = (Identity::new([1; 32], Secret::new([2; 32])), || [-5..3, 7..9].into_iter().collect());
    let setting = Setting { now: 5, available: -9..9 };
    let terms = Terms { id: [1; 16], stream: "m".into(), from: -1, replaces: Some([2; 16]) };
    let (head, zone) = (Head { position: 3, digest: [6; 32] }, ZoneRules { times: -1..8, digest: [3; 16] });
    let charge = Charge { plan: [1; 32], price: price(), lifetime: None, data: [2; 32], answered: None };
    let answered = Some(Answered { position: 4, time: 5, reply_key: [6; 32], analyst: [7; 32], sql: "SELECT".into() });
    let (amendment, erasure) =
        (Amendment { version: 1, start: 9, text: "name".into() }, Erasure { enrolment: [1; 16], requested: 8 });
    let signature = identity.sign(&amendment.encode());
    let signed =
        SignedAmendment { amendment: amendment.clone(), leaders: signature.clone(), helpers: signature.clone() };
    let lost = Commitments {
        sealed: set(),
        charges: vec![charge.clone()],
        endings: vec![Ending { id: [1; 16], from: -5, dropped: set() }],
        erasures: vec![ErasureMark { erasure: erasure.clone(), is_complete: true }],
        amendments: vec![signed.clone()],
    };
    let admission =
        |version| Statement::Admission { terms: terms.clone(), envelopes: [(1, vec![3; 5]), (2, vec![4; 6])], version };
    let statements = [
        admission(0),
        admission(2),
        Statement::Erasure(erasure),
        Statement::DueErasures(7),
        Statement::LostErasures(lost.erasures.clone()),
        Statement::Admit(3),
        Statement::Amendment(signed.clone()),
        Statement::Withdrawal { enrolment: [1; 16], from: 4 },
        Statement::Expulsion { stream: "m".into(), from: 4 },
        Statement::AuditFailures(vec![[1; 16], [2; 16]]),
        Statement::Purge(4),
        Statement::Charge(charge.clone()),
        Statement::Charge(Charge { answered, lifetime: Some(8), ..charge }),
        Statement::Balance,
        Statement::Preview("SELECT".into()),
        Statement::Question(Question {
            inquiry: Inquiry::from("SELECT").with_epsilon("0.5".parse().ok()).with_request("study"),
            setting: setting.clone(),
            window: set(),
            reply_key: [5; 32],
            zone: Some(zone.clone()),
            version: 1,
        }),
        Statement::Recovery(lost.clone()),
        Statement::Survey(Survey {
            heads: vec![head],
            zone: [1; 16],
            refilled: Some([2; 32]),
            wants_ciphertexts: true,
            lookups: vec![Lookup { stream: "m".into(), enrolment: [3; 16], proof: Tag([4; 16]), rounds: set() }],
        }),
    ];
    for statement in statements.iter() {
        check(&statement.encode(), |bytes| Ok(Statement::decode(bytes)?.encode()));
    }

    let proven = Entry::new(vec![1, 2]).signed(&identity).tagged(&[3, 4].map(|seed| Secret::new([seed; 32])));
    let batch = Batch { task: [1; 32], entries: vec![proven, Entry::new(vec![3])] }.encode();
    check(&batch, |bytes| Ok(Batch::decode(bytes)?.encode()));
    assert_eq!(Batch::claimed_entries(&batch), 2);
    let verified =
        Entry { evidence: Some(vec![5; 3]), ..Entry::new(vec![1]) }.tagged(&[3, 4].map(|seed| Secret::new([seed; 32])));
    check(&Batch { task: [1; 32], entries: vec![verified] }.encode(), |bytes| Ok(Batch::decode(bytes)?.encode()));
    let outcomes = vec![Outcome::Accepted, Outcome::Held, Outcome::Received, Outcome::Refused(Reason::Late)];
    let receipt = Receipt { outcomes: outcomes.clone(), helper_is_up: true, sealed: set(), head: Some(head) };
    check(&receipt.encode(), |bytes| Ok(Receipt::decode(bytes)?.encode()));

    let (run, mut stored) =
        (EncryptedRun { measure: 0, generation: 2, first: 7, width: 1, ciphertexts: vec![5, 6] }, Stretches::default());
    stored.set(run.stretch());
    let finding = Finding {
        first: Some([1; 16]),
        enrolments: vec![HeldEnrolment {
            id: [2; 16],
            version: 1,
            rounds: -9..9,
            ends: vec![9],
            readings_end: 4,
            generation: 2,
        }],
        barred: Some(Reason::Revoked),
        is_erased: false,
        stored,
        runs: vec![run],
        received: set(),
    };
    let holdings = Holdings {
        head,
        has_heads: true,
        enrolments_changed: 2,
        refill: Some([1; 32]),
        offsets: Some(veilsum_task::Offsets::of(&veilsum_common::time::Zone::utc())),
        first_kept: -7,
        first_future: 8,
        now: 3,
        version: 1,
        findings: vec![finding],
    };
    check(&holdings.encode(), |bytes| Ok(Holdings::decode(bytes)?.encode()));

    let verdicts = Verdicts { outcomes, mac: Tag([7; 16]) };
    let record = Append { after: head, batch, mac: Tag([8; 16]), verdicts: Some(verdicts.clone()) };
    let checks = vec![
        EntryCheck { entry: 0, evidence: None, share: Some(veilsum_validity::Share([4; 64])) },
        EntryCheck { entry: 1, evidence: Some(vec![5; 3]), share: None },
    ];
    check(&Proposal { record: record.clone(), checks }.encode(), |bytes| Ok(Proposal::decode(bytes)?.encode()));
    check(&AuditDigests { witness: [1; 32], digests: vec![0, 7] }.encode(), |bytes| {
        Ok(AuditDigests::decode(bytes)?.encode())
    });
    let short = Reply::Short(Loss { id: [1; 32], needs_refill: true }, lost);
    for reply in [Reply::Judged(verdicts), Reply::At(head), Reply::Ahead(record), short] {
        check(&reply.encode(), |bytes| Ok(Reply::decode(bytes)?.encode()));
    }
    let preview = QueryPreview {
        setting,
        zone,
        version: 1,
        unsealed: set(),
        held: 16,
        earlier: Some(EarlierAnswer { time: Some(4), is_outdated: true }),
        coverage: vec![1],
        work: vec![2],
        microseconds: 3,
        budget_status: Some(BudgetStatus { periods: 1, left: 2, due: 3, lost: 4, lifetime_due: 5, cap: Some(6) }),
        is_first_release: false,
    };
    let purchases = vec![Purchase { price: price(), lifetime: 1, time: Some(2), analyst: "a".into(), sql: "b".into() }];
    check(&Spending { periods: vec![(-1, 5), (4, 6)], lifetime: 7, purchases, unlisted: 8 }.encode(), |bytes| {
        Ok(Spending::decode(bytes)?.encode())
    });
    check(&TwoPartyMessage { session: [1; 32], step: vec![2], envelope: Some(vec![3]) }.encode(), |bytes| {
        Ok(TwoPartyMessage::decode(bytes)?.encode())
    });
    check(&preview.encode(), |bytes| Ok(QueryPreview::decode(bytes)?.encode()));
    check(&ShareOrder { position: 1, request: vec![2], repeats: Some([3; 32]), is_long: true }.encode(), |bytes| {
        Ok(ShareOrder::decode(bytes)?.encode())
    });
    check(&Answer { coverage: vec![1], envelopes: [vec![2], vec![3]] }.encode(), |bytes| {
        Ok(Answer::decode(bytes)?.encode())
    });
    check(&Amendments(vec![signed]).encode(), |bytes| Ok(Amendments::decode(bytes)?.encode()));
    check(&ApprovalRequest(Some(amendment)).encode(), |bytes| Ok(ApprovalRequest::decode(bytes)?.encode()));
    let approvals = Approvals { admits_through: 3, has_amendment: true, signature: Some(signature) };
    check(&approvals.encode(), |bytes| Ok(Approvals::decode(bytes)?.encode()));
    let request = EarlierAnswerRequest { question: [1; 32], data: [2; 32], window: set() };
    check(&request.encode(), |bytes| Ok(EarlierAnswerRequest::decode(bytes)?.encode()));
    let keys = Announcements(vec![Announcement::new(&identity, 1, [9; 32])]).encode();
    check(&keys, |bytes| Ok(Announcements::decode(bytes)?.encode()));
}

#[test]
fn a_question_that_the_first_release_logged_is_still_read() {
    let line = include_str!("data/messages-v1.hex").lines().find(|line| line.starts_with("5101")).unwrap();
    let bytes = Vec::from_iter((0..line.len()).step_by(2).map(|at| u8::from_str_radix(&line[at..at + 2], 16).unwrap()));
    let question = Question::decode(&bytes).unwrap();
    assert_eq!((question.window, question.zone), ([-5..3, 7..9].into_iter().collect(), None));
}
