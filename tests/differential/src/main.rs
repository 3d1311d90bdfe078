//! `make differential`

use clap::Parser;
use regcert_differential::{Options, run_campaign};
use std::process::ExitCode;

fn main() -> ExitCode {
    match run_campaign(&Options::parse()) {
        Ok(report) => {
            print!("{report}");
            ExitCode::from(u8::from(!report.failures.is_empty()))
        }
        Err(error) => {
            eprintln!("differential: {error}");
            ExitCode::from(2)
        }
    }
}
