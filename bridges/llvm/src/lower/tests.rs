use crate::session::{Ending, Message, serve};
use crate::{ImportError, Importer, Invocation};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Mutex;

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/control.c");

/// What the plugin sends for a real program: for each function, the exports before and after.
fn messages(target: &str) -> Vec<Vec<u8>> {
    let args = [target, "-O2", "-ffreestanding", "-w", "-S", "-o", "/dev/null", PROGRAM];
    let mut invocation =
        Invocation::new(Path::new("clang-22"), &args.map(OsString::from), None).unwrap();
    let messages = Mutex::new(Vec::new());
    let outcome = serve(&mut invocation, &|mut module| {
        loop {
            match module.channel.receive()? {
                Some(Message::Before { export, .. } | Message::After { export, .. }) => {
                    messages.lock().unwrap().push(export)
                }
                _ => break module.channel.reply(&[]),
            }
        }
        Ok(Ending::Accepted)
    });
    outcome.unwrap();
    messages.into_inner().unwrap()
}

fn convert(importer: &mut Importer, before: &[u8], after: &[u8]) -> Result<(), ImportError> {
    importer.before(before)?.after(after).map(drop)
}

fn damage(message: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut damaged = message.to_vec();
    for _ in 0..random.usize(1..3) {
        let byte = &mut damaged[random.usize(..message.len())];
        *byte = [random.u8(..), random.u8(..8), *byte ^ 1 << random.u8(..7)][random.usize(..3)];
    }
    damaged
}

#[test]
fn a_message_that_is_cut_short_or_misplaced_is_an_error() {
    let messages = messages("--target=x86_64-linux-gnu");
    let (before, after) = (&messages[0][..], &messages[1][..]);
    let is_unreadable = |before, after| {
        matches!(convert(&mut Importer::default(), before, after), Err(ImportError::Protocol(_)))
    };
    assert!(!is_unreadable(before, after));
    assert!(is_unreadable(after, before));
    assert!(is_unreadable(before, &messages[3]), "another function's allocation");
    assert!(is_unreadable(&messages[2], &messages[3]), "a target that was never described");
    for tenths in 0..10 {
        assert!(is_unreadable(&before[..before.len() * tenths / 10], after));
        assert!(is_unreadable(before, &after[..after.len() * tenths / 10]));
    }
}

#[test]
fn damaged_messages_never_panic() {
    let rounds = std::env::var("REGCERT_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for target in ["--target=x86_64-linux-gnu", "--target=thumbv7em-none-eabihf"] {
        let (messages, mut importer, mut errors) = (messages(target), Importer::default(), 0);
        let pairs: Vec<&[Vec<u8>]> = messages.chunks(2).collect();
        pairs.iter().for_each(|pair| convert(&mut importer, &pair[0], &pair[1]).unwrap());
        for round in 0..rounds {
            let pair = pairs[random.usize(1..pairs.len())];
            let result = match round % 10 {
                // The first message describes the target.
                0 => convert(
                    &mut Importer::default(),
                    &damage(&messages[0], &mut random),
                    &messages[1],
                ),
                1..5 => convert(&mut importer, &damage(&pair[0], &mut random), &pair[1]),
                _ => convert(&mut importer, &pair[0], &damage(&pair[1], &mut random)),
            };
            errors += usize::from(result.is_err());
        }
        assert!(errors > rounds / 10 && errors < rounds, "{errors} errors");
    }
}
