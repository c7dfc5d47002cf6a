//! `poolproof advise`: finds the changes that fix a scenario, and prints them.

use std::num::NonZeroUsize;

use poolproof_verify::report::advice::AdviceReport;
use poolproof_verify::report::html::Page;
use poolproof_verify::report::{Answer, json};

use super::Exit;
use super::options::{Clients, Effort, Input};
use super::output::{self, Failure};
use super::present::{Formats, finish_page, subject};

/// Try the usual fixes on a scenario, and rank the ones that are proved safe
#[derive(clap::Args)]
#[command(mut_arg("timeout", |timeout| timeout.default_value("25")))]
#[command(mut_arg("clients", |clients| clients.help(CLIENTS_HELP)))]
pub struct Args {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    clients: Clients,

    #[command(flatten)]
    effort: Effort,

    #[command(flatten)]
    formats: Formats,

    /// Print only the scenario file as changed by the fix with this number
    #[arg(long, value_name = "NUMBER", conflicts_with = "json")]
    show: Option<NonZeroUsize>,
}

const CLIENTS_HELP: &str =
    "The client table whose load is counted [default: the largest one in the deadlock]";

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let destination = self.formats.destination()?;
        let file = self.input.load()?;
        let clients = self.clients.named(&file.scenario, &self.input)?;
        let outlook = self.effort.spend(|budget| AdviceReport::for_clients(&file, clients, budget));
        let (answer, fixes) = (outlook.answer(), &outlook.advice.fixes);

        if let Some(destination) = destination {
            let badge = answer.name().to_uppercase();
            let mut page = Page::new(subject(&self.input), answer, badge, outlook.headline());
            outlook.warnings().iter().for_each(|warning| page.note(warning));
            page.fixes(&outlook);
            destination.write(&finish_page(page, &self.input, &file))?;
        }
        if let Some(number) = self.show {
            let count = fixes.len();
            let missing = || {
                Failure::new(format!(
                    "--show {number}: there is no such fix; the number of fixes is {count}"
                ))
            };
            let fix = fixes.get(number.get() - 1).ok_or_else(missing)?;
            output::stream(|out| out.write_all(fix.text.as_bytes()))?;
        } else if self.formats.json {
            output::stream(|out| json::line(out, &outlook.json()))?;
        } else {
            output::print(&outlook.full_text())?;
        }
        Ok(match answer {
            Answer::Deadlock if !fixes.is_empty() => Exit::Success,
            _ => answer.into(),
        })
    }
}
